"""Simulation-based calibration of the effects. The truth comes from dense covariance matrices."""

import numpy as np
import nutpie
import pymc as pm

import pymc_pcprior as pcp
from pymc_pcprior import effects
from tests.effects.oracles import ar_cov
from tests.priors.families import MAP, MAP_COV

SIGMA, EXPECTED = pcp.PCSigma.frozen(threshold=1, tail_prob=0.01), 20


def _levels(replicates, size, effect, name, prior, covariance):
    with pm.Model() as model:
        f = effect(pcp.PCSigma.dist(SIGMA.theta))
        pm.Poisson("y", EXPECTED * pm.math.exp(f), observed=pm.Data("counts", np.zeros(size, int)))
    compiled, rng, levels = nutpie.compile_pymc_model(model), np.random.default_rng(1), []
    for seed in range(replicates):
        sigma, shape = SIGMA.rvs(random_state=rng), prior.rvs(random_state=rng)
        f = sigma * rng.multivariate_normal(np.zeros(size), covariance(shape))
        data = compiled.with_data(counts=rng.poisson(EXPECTED * np.exp(f)))
        draws = nutpie.sample(
            data, draws=500, chains=1, seed=seed + 1, progress_bar=False
        ).posterior
        found = [draws["f_sigma"][0], draws[name][0], draws["f"][0, :, [0, 3, -1]]]
        levels.append(np.mean(np.column_stack(found) < np.r_[sigma, shape, f[[0, 3, -1]]], axis=0))
    return np.array(levels)


def bym2(replicates):
    return _levels(
        replicates,
        8,
        lambda sigma: effects.bym2("f", MAP, sigma=sigma),
        "f_phi",
        pcp.PCSpatialMixing.frozen(W=MAP),
        lambda phi: phi * MAP_COV + (1 - phi) * np.eye(8),
    )


def ar(replicates):
    return _levels(
        replicates,
        30,
        lambda sigma: effects.ar("f", 30, order=2, sigma=sigma),
        "f_pacf",
        pcp.PCCorrelation.frozen(threshold=0.5, tail_prob=[0.5, 0.4]),
        lambda pacf: ar_cov(30, pacf),
    )


STUDIES = [bym2, ar]
