"""Random intercepts: against nutpie, at scale, and by simulation-based calibration."""

import time
import tracemalloc

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

import pymc_pcprior as pcp
from benchmarks.timing import min_ess, report, run_nutpie
from pymc_pcprior import probit
from tests.probit import group_oracles
from tests.probit.group_oracles import clustered

FORMULA = "y ~ x + (1 | g)"


def _fitted(data, seed=1):
    """A fit with its summary, and their CPU seconds."""
    start = time.process_time()
    fit = probit.fit(FORMULA, data, 0, 2.5, random_seed=seed, progressbar=False)
    fit.summary()
    return fit, time.process_time() - start


def _parameters(posterior):
    return np.dstack([posterior["beta"], posterior["sigma"]])


def _nutpie(data):
    """The draws of the non-centred model, and their CPU seconds."""
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2.5, shape=2)
        sigma = pcp.PCSigma("sigma", threshold=2.5, tail_prob=0.05)
        effects = sigma * pm.Normal("z", shape=data.g.nunique())
        latent = beta[0] + beta[1] * data.x.to_numpy() + effects[data.g.to_numpy()]
        # Bernoulli(invprobit(...)) rounds to 1 in the tail, and then diverges for a large sd.
        signs = 2 * data.y.to_numpy() - 1
        pm.Potential("y", pm.logcdf(pm.Normal.dist(), signs * latent))
    compiled, start = nutpie.compile_pymc_model(model), time.process_time()
    return _parameters(run_nutpie(compiled)[0]), time.process_time() - start


def against_nutpie():
    _fitted(clustered(5, 4, 1.0))
    for size, sd in [(4, 1.5), (2, 3.0)]:
        data, label = clustered(500, size, sd), f"500 groups of {size}"
        fits, seconds = zip(*(_fitted(data, seed) for seed in range(5)), strict=True)
        draws = [_parameters(fit.sample().posterior) for fit in fits]
        theirs, their_seconds = _nutpie(data)
        ours, peer = sum(map(min_ess, draws)) / sum(seconds), min_ess(theirs) / their_seconds
        report(f"{label}: fit and summary, median of 5", np.median(seconds), "s")
        report(f"{label}: ESS a second", ours, "")
        report(f"{label}: times nutpie's {peer:.3g}", ours / peer, "x", at_least=10)
        gaps = (np.mean(draws, (0, 1, 2)) - theirs.mean((0, 1))) / theirs.std((0, 1))
        report(f"{label}: largest gap to nutpie's means, in sds", np.abs(gaps).max(), "")


def scale():
    repr(_fitted(clustered(5, 4, 1.0))[0])
    for count in (1000, 10_000):
        tracemalloc.start()
        fit, seconds = _fitted(clustered(count, 10, 1.0))
        start = time.process_time()
        repr(fit)
        label = f"{10 * count:,} rows in {count:,} groups"
        report(f"{label}: fit and summary", seconds, "s")
        report(f"{label}: Bayes factor", time.process_time() - start, "s")
        report(f"{label}: peak memory", tracemalloc.get_traced_memory()[1] / 1e6, "MB")
        tracemalloc.stop()


def calibration():
    p_values = stats.kstest(group_oracles.calibration(900), "uniform").pvalue
    report(f"random intercepts: smallest p-value of {p_values.size}", p_values.min(), "")


def main():
    against_nutpie()
    scale()
    calibration()
