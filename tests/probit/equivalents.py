"""Data for the four extensions, with the same models written for NUTS."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import pymc_pcprior as pcp
from pymc_pcprior import probit
from pymc_pcprior._special.bivariate_normal import log_bivariate_cdf


class Case(NamedTuple):
    fit: Callable
    model: pm.Model
    name: str


def _design(n, p, outcomes, rng):
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return X, X @ rng.normal(size=(p, outcomes)) / np.sqrt(p)


def multivariate(n, p):
    """Two outcomes, so that NUTS has the likelihood itself and needs no latent variables."""
    rng, cov = np.random.default_rng(0), np.array([[1, 0.5], [0.5, 1]])
    X, means = _design(n, p, 2, rng)
    Y = means + rng.multivariate_normal([0, 0], cov, n) > 0
    with pm.Model() as model:
        margins = (2.0 * Y - 1) * (X @ pm.Normal("beta", 0, 2, shape=(2, p)).T)
        pm.Potential(
            "y",
            log_bivariate_cdf(
                margins[:, 0], margins[:, 1], pt.as_tensor(np.where(Y[:, 0] == Y[:, 1], 0.5, -0.5))
            ).sum(),
        )
    return Case(partial(probit.fit_multivariate, X, Y, cov, prior_sd=2), model, "beta")


def multinomial(n, p, classes=3):
    """Given the chosen class's error, the others are independent: one Gauss-Hermite rule."""
    rng = np.random.default_rng(0)
    X, means = _design(n, p, classes, rng)
    y = (means + rng.normal(size=means.shape)).argmax(1)
    others, rows = (y[:, None] + np.arange(1, classes)) % classes, np.arange(n)[:, None]
    nodes, weights = np.polynomial.hermite_e.hermegauss(14)
    with pm.Model() as model:
        utilities = X @ pm.Normal("beta", 0, 2, shape=(classes, p)).T
        leads = utilities[rows, y[:, None]] - utilities[rows, others]
        terms = pm.logp(pcp.Probit.dist(leads[..., None] + nodes), 1).sum(1)
        pm.Potential("y", pm.math.logsumexp(terms + np.log(weights), axis=1).sum())
    return Case(partial(probit.fit_multinomial, X, y, prior_sd=2), model, "beta")


def gp(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (n, 2))
    y = 2 * np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(size=n) > 0
    gaps = np.sqrt(5) * np.linalg.norm(X[:, None] - X, axis=2)
    root = np.linalg.cholesky(2 * (1 + gaps + gaps**2 / 3) * np.exp(-gaps) + 1e-9 * np.eye(n))
    with pm.Model() as model:
        pcp.Probit("y", pm.Deterministic("f", root @ pm.Normal("w", shape=n)), observed=y)
    return Case(partial(probit.fit_gp, X, y, 2 * pm.gp.cov.Matern52(2, ls=1.0)), model, "f")


def dynamic(length):
    rng = np.random.default_rng(0)
    F, states = (
        np.column_stack([np.ones(length), rng.normal(size=length)]),
        np.sin(np.arange(length)[:, None] / [30, 50]),
    )
    y = np.vecdot(F, states) + rng.normal(size=length) > 0
    with pm.Model() as model:
        steps = np.sqrt(np.r_[3.01, np.full(length - 1, 0.01)])[:, None] * pm.Normal(
            "w", shape=(length, 2)
        )
        pcp.Probit("y", (F * pm.Deterministic("theta", steps.cumsum(0))).sum(1), observed=y)
    return Case(partial(probit.fit_dynamic, F, y, W=0.01, P0=3), model, "theta")
