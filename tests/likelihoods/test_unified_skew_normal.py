import itertools

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_pcprior as pcp
from pymc_pcprior import probit
from pymc_pcprior._special.bivariate_normal import log_bivariate_cdf
from tests.helpers import assert_close, evaluate, sample
from tests.probit.reference import Weighted, simulate

OMEGA = np.array([[4.0, -1.2], [-1.2, 1.0]])
TWO = probit.SUN([0.5, -1], OMEGA, [[0.5, 0.1], [0.0, 0.4]], [0.3, -0.5], [[1, 0.4], [0.4, 1]])
X, Y = simulate(12, 2)


def test_one_latent_variable_is_the_skew_normal():
    x, delta = np.array([[-3.0], [0], [2]]), pt.dscalar()
    logp = pm.logp(pcp.UnifiedSkewNormal.dist([1.0], [[4.0]], delta[None, None]), x)
    assert_close(
        evaluate(lambda: logp, {delta: 0.8}), stats.skewnorm(4 / 3, 1, 2).logpdf(x[:, 0]), 1e-12
    )


def test_bivariate_cdf_in_the_tails():
    points = np.array(list(itertools.product([-12, -1, 0, 3], [-4, 0, 0.5, 9], [-0.9, 0, 0.6])))

    def exact(h, k, rho):
        def log_integrand(x):
            return mp.log(mp.ncdf((k - rho * x) / mp.sqrt(1 - rho**2)) * mp.npdf(x))

        marks = [min(h, k) - 9, *(h - gap for gap in (7, 5, 3, 1, 0.3, 0.03, 0))]
        top = max(map(log_integrand, marks))
        return float(
            top
            + mp.log(
                mp.quad(lambda x: mp.exp(log_integrand(x) - top), marks, method="gauss-legendre")
            )
        )

    assert_close(
        evaluate(lambda: log_bivariate_cdf(*map(pt.as_tensor, points.T))),
        [exact(*p) for p in points],
        1e-8,
    )


def test_density_is_normalised_and_draws_follow_it():
    axis = np.linspace(-11, 11, 221)
    points = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    truth = Weighted(
        points,
        evaluate(lambda: pm.logp(pcp.UnifiedSkewNormal.dist(*TWO), points)) + 2 * np.log(0.1),
    )
    assert truth.log_evidence == pytest.approx(0, abs=1e-5)
    draws = pm.draw(pcp.UnifiedSkewNormal.dist(*TWO, size=20_000), random_seed=1)
    assert_close([draws.mean(0), draws.std(0)], [truth.mean, truth.sd], 0.025)


def test_probit_posterior_has_its_density_and_gradient():
    posterior = probit.fit(X, Y, prior_cov=OMEGA, random_seed=1)
    beta, at = pt.dvector(), np.array([0.3, -0.7])
    logp = pm.logp(pcp.UnifiedSkewNormal.dist(*posterior.sun), beta)
    value, gradient = evaluate(lambda: [logp, pt.grad(logp, beta)], {beta: at})
    D = (2 * Y - 1)[:, None] * X
    assert value == pytest.approx(
        stats.multivariate_normal(cov=OMEGA).logpdf(at)
        + special.log_ndtr(D @ at).sum()
        - posterior.log_evidence,
        abs=5e-3,
    )
    assert_close(
        gradient,
        stats.norm.pdf(D @ at) / special.ndtr(D @ at) @ D - np.linalg.solve(OMEGA, at),
        1e-9,
    )


@pytest.mark.slow
def test_as_a_prior_under_nuts():
    first, whole = (probit.fit(X[:n], Y[:n], prior_cov=OMEGA, random_seed=1) for n in (6, 12))
    with pm.Model(coords={"coefficient": ["a", "b"]}):
        beta = pcp.UnifiedSkewNormal("beta", **first.sun._asdict(), dims="coefficient")
        pcp.Probit("y", (X[6:] * beta).sum(1), observed=Y[6:])
        groups = [sample(1500).posterior, pm.sample_prior_predictive(1000, random_seed=1).prior]
    for group, expected in zip(groups, (whole, first), strict=True):
        assert_close((group["beta"].mean(("chain", "draw")) - expected.mean) / expected.sd, 0, 0.12)


def test_general_case_draws_but_refuses_a_density():
    dist = pcp.UnifiedSkewNormal.dist(0, np.eye(2), np.full((2, 3), 0.3), 0, 0.5 + 0.5 * np.eye(3))
    # Each latent variable of an exchangeable orthant with correlation 1/2 has a known mean.
    expected = 3 * 0.3 * stats.norm.pdf(0) * (0.25 + np.arcsin(1 / 3) / (2 * np.pi)) / 0.25
    assert_close(pm.draw(dist, 4000, random_seed=1).mean(0), expected, 0.05)
    with pytest.raises(NotImplementedError, match="3 dimensions"):
        pm.logp(dist, np.zeros(2))
    with pytest.raises(ValueError, match="positive definite"):
        pcp.UnifiedSkewNormal.dist(0, np.eye(2), [0.9, 0.9])
