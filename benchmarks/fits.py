"""The one-call fits beside nutpie on the same model."""

from functools import partial

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

import pymc_pcprior as pcp
from benchmarks.likelihoods import skew_model
from benchmarks.timing import best_times, fresh_process, min_ess, report, run_nutpie, timed

FIRST_CALL = """
import time, numpy as np, pymc_pcprior as pcp
start = time.perf_counter()
pcp.{}(np.random.default_rng(0).gamma(4, size=200))
print(time.perf_counter() - start)
"""


def student_model(y):
    with pm.Model() as model:
        location, scale = pm.Flat("location"), pm.math.exp(pm.Flat("log_scale"))
        pm.StudentT("y", nu=pcp.PCStudentDF("nu"), mu=location, sigma=scale, observed=y)
    return model


def one_sided():
    """The hardest regressions: half-normal errors, with many predictors."""
    pcp.fit_skew_normal(
        np.arange(20) ** 4, np.random.default_rng(0).normal(size=(20, 4))
    )  # Compile.
    for n, p in [(200, 20), (300, 40), (500, 99)]:
        X, y = (
            np.random.default_rng(p).normal(size=(n, p)),
            stats.halfnorm.rvs(size=n, random_state=1),
        )
        fit, seconds = timed(partial(pcp.fit_skew_normal, y, X))
        report(
            f"fit_skew_normal, {n} x {p}, half-normal errors (error {fit.error:.2g})", seconds, "s"
        )


def sampling():
    skewed, heavy = stats.skewnorm(3).rvs(200, random_state=0), stats.t(4).rvs(200, random_state=0)
    for label, fit, y, model, shape in [
        ("pm.SkewNormal", pcp.fit_skew_normal, skewed, skew_model(skewed, ours=False), "alpha"),
        ("pcp.SkewNormal", pcp.fit_skew_normal, skewed, skew_model(skewed, ours=True), "alpha"),
        ("pm.StudentT", pcp.fit_student_t, heavy, student_model(heavy), "nu"),
    ]:
        compiled = nutpie.compile_pymc_model(model)
        for draws in (4000, 40_000):
            posterior, seconds = run_nutpie(compiled, draws=draws // 4)
            peer = (
                min_ess(
                    np.stack([posterior[name] for name in ("location", "log_scale", shape)], -1)
                )
                / seconds
            )
            rate = draws / best_times(lambda: fit(y).sample(draws), rounds=3)[0]  # noqa: B023
            report(
                f"{fit.__name__}, {draws} draws ({rate:.0f}/s) / nutpie, {label}",
                rate / peer,
                "x",
                at_least=10,
            )


def sizes():
    for fit, law in [(pcp.fit_skew_normal, stats.skewnorm(3)), (pcp.fit_student_t, stats.t(4))]:
        for n in (200, 10_000, 100_000):
            [seconds] = best_times(partial(fit, law.rvs(n, random_state=0)), rounds=1)
            report(f"{fit.__name__}, n = {n}", seconds, "s", at_most=0.2 if n == 200 else None)
        for cold in (False, True):
            seconds = fresh_process(FIRST_CALL.format(fit.__name__), cold_cache=cold)
            report(f"{fit.__name__}, first call{', cold cache' * cold}", seconds, "s", at_most=3)


def main():
    sampling()
    sizes()
    one_sided()
