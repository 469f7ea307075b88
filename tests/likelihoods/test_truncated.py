import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from scipy import stats

import pymc_pcprior as pcp
from tests.helpers import assert_close, evaluate

# In most of these the probability between the bounds underflows, or the CDF rounds to 1.
CASES = {
    "short upper tail": (pcp.SkewNormal, {"mu": -1, "sigma": 0.2, "alpha": -8}, 0, 2),
    "short lower tail": (pcp.SkewNormal, {"alpha": 20}, None, -2),
    "far from the data": (pcp.SkewNormal, {"mean": 0, "sd": 1, "alpha": 0.5}, 500, 510),
    "sigma": (pcp.PCSigma, {"theta": 10}, 100, 100.2),
    "precision": (pcp.PCPrecision, {"theta": 10}, -1, 1e-4),
    "correlation": (pcp.PCCorrelation, {"theta": 900}, 0.8, None),
    "nu": (pcp.PCStudentDF, {"theta": 500}, None, 2.2),
}


def quantiles(truncated, levels):
    """What the draws are made from. Real ones would need a compiler."""
    return truncated.owner.op.truncation(*truncated.owner.inputs).quantile(pt.as_tensor(levels))


@pytest.mark.parametrize(("distribution", "arguments", "lower", "upper"), CASES.values(), ids=CASES)
def test_density_tail_and_quantiles_match_quadrature(distribution, arguments, lower, upper):
    levels = np.array([1e-10, 0.01, 0.5, 0.99, 1 - 1e-10])

    def graphs():
        truncated = pm.Truncated.dist(distribution.dist(**arguments), lower, upper)
        x = quantiles(truncated, levels)
        return [x, pm.logp(truncated, x), pm.logcdf(truncated, x)]

    x, logp, logcdf = evaluate(graphs)
    frozen = distribution.frozen(**arguments)
    # Gauss-Legendre rules between the quantiles, and on to the bounds or well past all the mass.
    reach = x[-1] - x[0]
    low = max(x[0] - reach, frozen.support()[0], -np.inf if lower is None else lower)
    knots = np.array([low, *x, min(x[-1] + reach, np.inf if upper is None else upper)])
    nodes, weights = np.polynomial.legendre.leggauss(40)
    peak = frozen.logpdf(x[2])
    density = np.exp(frozen.logpdf(knots[:-1] + np.diff(knots) * (nodes[:, None] + 1) / 2) - peak)
    mass = np.cumsum(weights @ density * np.diff(knots) / 2)
    assert_close(logp, frozen.logpdf(x) - peak - np.log(mass[-1]), 1e-7)
    assert_close([levels, np.exp(logcdf)], mass[:-1] / mass[-1], 1e-7)


def test_value_in_the_short_tail():
    plain = pcp.SkewNormal.dist(mu=-1, sigma=0.2, alpha=-8)
    logp = evaluate(lambda: pm.logp(pm.Truncated.dist(plain, 0, 2), [0.03, -0.1, 2.1]))
    assert_close(logp, [-42.1163, -np.inf, -np.inf], 2e-6)


def test_gradient_far_from_the_data_and_with_infinite_bounds():
    lower, upper = np.array([[500, -510, 500, -np.inf, 1], [510, -500, np.inf, np.inf, np.inf]])
    y, mu = np.array([505, -505, 501, 0, 1.0]), pt.dvector()

    def gradient():
        plain = pcp.SkewNormal.dist(mu=mu, alpha=0)
        return pt.grad(pm.logp(pm.Truncated.dist(plain, lower, upper), y).sum(), mu)

    # For a normal it is the observation less the truncated mean.
    mills = 500 + 1 / 500 - 2 / 500**3
    means = [mills, -mills, mills, 0, stats.truncnorm(1, np.inf).mean()]
    assert_close(evaluate(gradient, {mu: np.zeros(5)}), y - means, 1e-7)


@pytest.mark.parametrize(("distribution", "shape"), [(pcp.Probit, ()), (pcp.Robit, (4,))])
def test_binary_outcomes_keep_their_lower_bound(distribution, shape):
    lower, upper = [0, 1, 0, 0.5, -3], [1, 1, 0, 4, 0.5]
    p = np.array([distribution.frozen(0.3, *shape).pdf(1), 1, 0, 1, 0])

    def graphs():
        x = pm.Truncated.dist(distribution.dist(0.3, *shape), lower, upper)
        many = quantiles(x, np.linspace(1e-4, 1 - 1e-4, 1000)[:, None])
        return [many, pm.logp(x, 1), pm.logp(x, 0), pm.logcdf(x, 0), pm.logp(x, support_point(x))]

    draws, one, zero, below, at_start = evaluate(graphs)
    assert_close(draws.mean(0), p, 0.002)
    assert_close(np.exp([one, zero, below]), [p, 1 - p, 1 - p], 1e-12)
    assert np.isfinite(at_start).all()
    with pm.Model() as model:
        x = pm.Truncated("x", distribution.dist(0.3, *shape), lower=0)
    assert model.rvs_to_transforms[x] is None


@pytest.mark.parametrize(("lower", "upper"), [(None, -1), (3, 2), (np.nan, None)])
def test_empty_intervals_are_refused(lower, upper):
    with pytest.raises(ValueError, match="No value of PCSigma"):
        pm.Truncated.dist(pcp.PCSigma.dist(1.0), lower, upper)


@pytest.mark.parametrize(
    ("distribution", "name", "at", "y"),
    [
        (pcp.SkewNormal, "alpha", -8.0, [-40, 0.5, 5]),
        (pcp.PCSigma, "theta", 10.0, [1e-30, 1, 100]),
        (pcp.PCStudentDF, "theta", 500.0, [2.2, 5, 1e7]),
        (pcp.PCSkewShape, "theta", 2.0, [-1e6, 0, 1e6]),
    ],
)
def test_censoring_far_in_the_tails(distribution, name, at, y):
    def expected(value):
        frozen = distribution.frozen(**{name: value})
        return np.array([frozen.logcdf(y[0]), frozen.logpdf(y[1]), frozen.logsf(y[2])])

    def graphs():
        logp = pm.logp(pm.Censored.dist(distribution.dist(**{name: x}), y[0], y[2]), np.array(y))
        return [logp, pt.grad(logp.sum(), x)]

    x = pt.dscalar()
    logp, gradient = evaluate(graphs, {x: at})
    assert_close(logp, expected(at), 1e-12)
    assert_close(gradient, (expected(at + 1e-4) - expected(at - 1e-4)).sum() / 2e-4, 1e-6)


def test_censoring_a_binary_or_a_truncated_variable():
    def graphs():
        binary = pm.logp(pm.Censored.dist(pcp.Probit.dist(x), 0, 1), np.array([0, 1]))
        truncated = pm.Truncated.dist(pcp.SkewNormal.dist(alpha=0, mu=x), lower=40)
        both = pm.logp(pm.Censored.dist(truncated, None, 41), np.array([40.0, 41]))
        return [binary, both, pt.grad(binary.sum() + both.sum(), x)]

    def expected(x):
        tail = stats.truncnorm(40 - x, np.inf, x)
        return np.array([*stats.norm.logcdf([-x, x]), tail.logpdf(40), tail.logsf(41)])

    x = pt.dscalar()
    *logp, gradient = evaluate(graphs, {x: 9.0})
    assert_close(np.ravel(logp), expected(9.0), 1e-9)
    assert_close(gradient, (expected(9.001) - expected(8.999)).sum() / 0.002, 1e-6)
