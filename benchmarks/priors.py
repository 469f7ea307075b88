"""The priors beside a ``pm.StudentT`` prior (gradient) and a ``pm.Normal`` prior (compilation)."""

from functools import partial
from itertools import product

import numpy as np
import pymc as pm
from scipy import sparse, stats

import pymc_pcprior as pcp
from benchmarks.timing import best_times, fresh_process, gradient_call, report, timed

PRIORS = {
    "PCSkewShape": (pcp.PCSkewShape, 45),
    "PCStudentDF": (pcp.PCStudentDF, 6),
    "PCStudentDF, standardized": (partial(pcp.PCStudentDF, standardized=True), 6),
}

OTHERS = [
    *[
        (name, {})
        for name in ("PCSkewness", "PCNegBinomialAlpha", "PCCorrelation", "PCWeibullShape")
    ],
    *[(name, {}) for name in ("PCGammaShape", "PCTailIndex", "PCConcentration")],
    *[(name, {"theta": 1}) for name in ("PCSigma", "PCPrecision")],
    ("PCLengthScale", {"theta": 1, "input_dim": 2}),
    ("PCCorrelation", {"base": 1}),
    ("PCConcentration", {"base": float("inf")}),
]

IMPORT = """
import time, pymc
start = time.perf_counter()
import pymc_pcprior
print(time.perf_counter() - start)
"""

COMPILE = """
import time, numpy as np, pymc as pm, pymc_pcprior as pcp
start = time.perf_counter()
with pm.Model() as model:
    mu, sigma, shape = pm.Normal("mu"), pm.HalfNormal("sigma"), {prior}
    pm.{likelihood}, mu=mu, sigma=sigma, observed=np.linspace(-2, 2, 50))
function = model.logp_dlogp_function(ravel_inputs=True)
function.set_extra_values({{}})
function(np.array(list(model.initial_point().values())))
print(time.perf_counter() - start)
"""

FIRST_CALL = """
import time, pymc, pymc_pcprior as pcp
start = time.perf_counter()
pcp.{prior}.frozen().{method}(0.3)
print(time.perf_counter() - start)
"""


def prior_call(prior, shape):
    with pm.Model() as model:
        prior("x", shape=shape)
    return gradient_call(model)


def gradient():
    for shape in [(), (10_000,)]:
        peer = prior_call(partial(pm.StudentT, nu=4), shape)
        for name, (prior, vector_limit) in PRIORS.items():
            ours, theirs = best_times(prior_call(prior, shape), peer)
            label = (
                f"{name}, {'10,000 values' if shape else 'scalar'} ({ours * 1e6:.1f} us) / StudentT"
            )
            report(label, ours / theirs, "x", at_most=vector_limit if shape else 1.5)


def catalogue():
    peer = prior_call(partial(pm.StudentT, nu=4), ())
    for name, options in OTHERS:
        ours, theirs = best_times(prior_call(partial(getattr(pcp, name), **options), ()), peer)
        report(f"{name} {options or ''}, scalar / StudentT", ours / theirs, "x", at_most=1.5)


def frozen():
    ours, theirs = pcp.SkewNormal.frozen(alpha=3), stats.skewnorm(3)
    for method, size in product(("logpdf", "cdf", "ppf"), (1, 100_000)):
        x = np.random.default_rng(0).random(size)
        times = best_times(*(partial(getattr(law, method), x) for law in (ours, theirs)), rounds=3)
        label = f"SkewNormal.frozen().{method}, {size} points ({times[0] * 1e3:.2g} ms) / SciPy"
        report(label, times[0] / times[1], "x")


def set_up():
    paths = [sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1) for n in (50, 60)]
    _, seconds = timed(lambda: pcp.PCSpatialMixing.dist(W=sparse.kronsum(*paths)))
    report("PCSpatialMixing, 3,000 areas", seconds, "s")
    _, seconds = timed(
        lambda: pcp.derive_pc_prior(lambda k: pm.Weibull.dist(k, 1), 1, (0, float("inf")))
    )
    report("derive_pc_prior, Weibull", seconds, "s")


def compilation():
    for name, likelihood, peer in [
        ("PCSkewShape", 'SkewNormal("y", alpha=shape', 'pm.Normal("shape")'),
        ("PCStudentDF", 'StudentT("y", nu=shape', 'pm.Normal("shape", 20)'),
    ]:
        ours, theirs = (
            fresh_process(COMPILE.format(prior=prior, likelihood=likelihood), cold_cache=True)
            for prior in (f'pcp.{name}("shape")', peer)
        )
        report(f"{name}, cold compile ({ours:.1f} s) / Normal", ours / theirs, "x", at_most=1.5)


def first_calls():
    report("import pymc_pcprior, after pymc", fresh_process(IMPORT), "s", at_most=0.3)
    for prior, method in [
        ("PCSkewShape", "logpdf"),
        ("PCSkewShape", "ppf"),
        ("PCStudentDF", "ppf"),
    ]:
        seconds = fresh_process(FIRST_CALL.format(prior=prior, method=method), cold_cache=True)
        report(f"{prior}.frozen().{method}, first call, cold cache", seconds, "s", at_most=1)


def main():
    gradient()
    catalogue()
    frozen()
    set_up()
    compilation()
    first_calls()
