"""Time series whose noise is learned: speed beside nutpie, calibration, and memory."""

import time
import tracemalloc

import numpy as np
import nutpie
import pymc as pm

import pymc_pcprior as pcp
from benchmarks.timing import min_ess, report
from pymc_pcprior import probit
from tests.calibration import smallest_p_value
from tests.probit import dynamic_calibration


def generate(length, states):
    """Random walks whose steps add up to an sd of 1.5."""
    rng = np.random.default_rng(0)
    F = np.c_[np.ones(length), rng.normal(size=(length, states - 1))]
    paths = 1.5 / np.sqrt(length) * rng.normal(size=F.shape).cumsum(0)
    return F, np.vecdot(F, paths - paths.mean(0)) + rng.normal(size=length) > 0


def _rate(run):
    """The smallest ESS of the sds and the states for a second of CPU time, and the sds' means."""
    start = time.process_time()
    draws = run()
    seconds, sigma, theta = (
        time.process_time() - start,
        draws["sigma"].values,
        draws["theta"].values,
    )
    some = theta[:, :, :: theta.shape[2] // 50].reshape(*sigma.shape[:2], -1)
    return min_ess(np.dstack([sigma, some])) / seconds, sigma.mean((0, 1)).round(3)


def beside_nutpie(length, states):
    F, y = generate(length, states)

    def fit():
        return probit.fit_dynamic(F, y, P0=4, random_seed=1, progressbar=False)

    with pm.Model() as model:
        sigma = pcp.PCSigma("sigma", theta=fit().priors["sigma"].theta, shape=states)
        steps = sigma * pm.Normal("steps", shape=F.shape)
        theta = pm.Deterministic("theta", pm.Normal("first", 0, 2, shape=states) + steps.cumsum(0))
        pcp.Probit("y", (F * theta).sum(1), observed=y)
    compiled = nutpie.compile_pymc_model(model, var_names=["sigma", "theta"])
    options = {"chains": 2, "cores": 1, "seed": 1, "progress_bar": False, "save_warmup": False}
    fit().sample(16)
    nutpie.sample(compiled, draws=10, tune=10, **options)
    ours, our_sds = _rate(lambda: fit().sample().posterior)
    theirs, their_sds = _rate(lambda: nutpie.sample(compiled, **options).posterior)
    report(
        f"{length} x {states} ({ours:.0f} ESS/s) / nutpie ({theirs:.3g})",
        ours / theirs,
        "x",
        at_least=50,
    )
    print(f"    sigma: {our_sds}, and by nutpie {their_sds}")


def sampling():
    for size in [(100, 2), (200, 4), (500, 2)]:
        beside_nutpie(*size)


def calibration():
    report("smallest p-value of 6", smallest_p_value(dynamic_calibration.levels(1000)), "")


def memory():
    F, y = generate(100_000, 1)
    for label, options in {
        "W given": {"W": 2e-5},
        "W learned": {},
        "W learned, ep": {"method": "ep"},
    }.items():
        tracemalloc.start()
        start = time.process_time()
        probit.fit_dynamic(F, y, random_seed=1, progressbar=False, **options).interval()
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        report(f"100,000 times, {label} ({seconds:.0f} s): peak memory", peak / 1e6, "MB")


def main():
    sampling()
    calibration()
    memory()
