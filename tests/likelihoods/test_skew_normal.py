import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymc_pcprior as pcp
from tests.helpers import BACKENDS, PYTHON, assert_close, assert_follows, evaluate
from tests.likelihoods import oracles

POINTS = list(
    itertools.product(
        [-1e6, -40, -3, -2, -1, -1e-3, -1e-12, 0, 1e-12, 0.3, 2, 9, 1e3],
        [-1e15, -40, -1, 0, 1e-3, 0.7, 3, 5, 40, 1e5, 1e15],
    )
)


def check_against_oracle(function, mode, oracle):
    x, alpha = pt.dvectors("x", "alpha")
    value = function(pcp.SkewNormal.dist(alpha=alpha), x)
    compiled = pytensor.function([x, alpha], [value, *pt.grad(value.sum(), [x, alpha])], mode=mode)
    assert_close(np.transpose(compiled(*np.transpose(POINTS))), [oracle(*p) for p in POINTS], 1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
def test_values_and_gradients_in_the_tails(backend):
    check_against_oracle(pm.logp, BACKENDS[backend], oracles.skew_normal_logpdf)
    check_against_oracle(pm.logcdf, BACKENDS[backend], oracles.skew_normal_logcdf)


def test_jax_differentiates_the_graphs_itself():
    import jax
    from pymc.sampling.jax import get_jaxified_graph

    x, alpha = pt.dvectors("x", "alpha")
    for function, oracle in [
        (pm.logp, oracles.skew_normal_logpdf),
        (pm.logcdf, oracles.skew_normal_logcdf),
    ]:
        graph = get_jaxified_graph(
            [x, alpha], [function(pcp.SkewNormal.dist(alpha=alpha), x).sum()]
        )
        gradient = jax.jit(jax.grad(lambda *inputs: graph(*inputs)[0], (0, 1)))(
            *np.transpose(POINTS)
        )
        assert_close(np.transpose(gradient), [oracle(*point)[1:] for point in POINTS], 1e-8)


def test_the_short_tail_that_owens_t_loses():
    assert pcp.SkewNormal.frozen(alpha=5).logcdf(-2) == pytest.approx(-59.42685, abs=1e-5)


@given(level=st.floats(1e-300, 0.999), alpha=st.floats(-35, 35).map(np.sinh))
def test_quantiles_invert_both_tails(level, alpha):
    law = pcp.SkewNormal.frozen(alpha=alpha)
    assert_close([law.logcdf(law.ppf(level)), law.logsf(law.isf(level))], np.log(level), 1e-9)


@pytest.mark.parametrize("alpha", [-20, -0.3, 0, 2])
def test_parameterisations_agree_with_scipy(alpha):
    reference = stats.skewnorm(alpha, 3, 2)
    mean, variance, skewness = reference.stats("mvs")
    x = reference.ppf([0.01, 0.4, 0.9])
    for arguments in [
        {"mu": 3, "sigma": 2, "alpha": alpha},
        {"mu": 3, "tau": 0.25, "alpha": alpha},
        {"mean": mean, "sd": variance**0.5, "alpha": alpha},
        {"mean": mean, "sd": variance**0.5, "skewness": skewness},
        {"mu": 3, "sigma": 2, "skewness": skewness},
    ]:
        law = pcp.SkewNormal.frozen(**arguments)
        assert_close(law.logpdf(x), reference.logpdf(x), 1e-9)
        assert_close(law.sf(x), [0.99, 0.6, 0.1], 1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
def test_draws(backend):
    draws = pm.draw(pcp.SkewNormal.dist(-4, 1, 2, size=4000), random_seed=1, mode=BACKENDS[backend])
    assert stats.kstest(draws, stats.skewnorm(-4, 1, 2).cdf).pvalue > 1e-3


def test_gradient_in_skewness_at_zero():
    # The Edgeworth expansion gives (x^3 - 3x) / 6.
    skewness = pt.dscalar()
    gradient = pt.grad(pm.logp(pcp.SkewNormal.dist(mean=0, sd=1, skewness=skewness), 2.0), skewness)
    assert gradient.eval({skewness: 0.0}, mode=PYTHON) == pytest.approx(1 / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mu": 0, "sd": 1}, "not one of each pair"),
        ({"mean": 0, "sigma": 1}, "not one of each pair"),
        ({"alpha": 1, "skewness": 0.1}, "alpha or skewness"),
        ({"skewness": 1}, r"skewness must lie in \(-0.995"),
        ({"sd": -1}, r"sd must lie in \(0, inf\)"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        pcp.SkewNormal.dist(**arguments)


def test_censored_truncated_and_icdf_have_gradients():
    point = pt.dvector()

    def dist():
        return pcp.SkewNormal.dist(mean=point[0], sd=point[1], alpha=point[2])

    terms = [
        pm.logp(pm.Censored.dist(dist(), lower=-1, upper=2), np.array([-1, 0.5, 2])).sum(),
        pm.logp(pm.Truncated.dist(dist(), lower=-1, upper=2), 0.5),
        pm.icdf(dist(), 0.8),
    ]

    def reference(mean, sd, alpha):
        unit = stats.skewnorm(alpha)
        law = stats.skewnorm(alpha, mean - sd * unit.mean() / unit.std(), sd / unit.std())
        censored = law.logcdf(-1) + law.logpdf(0.5) + law.logsf(2)
        return np.array(
            [censored, law.logpdf(0.5) - np.log(law.cdf(2) - law.cdf(-1)), law.ppf(0.8)]
        )

    at = np.array([0.2, 1.3, 2.5])
    outputs = [pt.stack(terms), pt.stack([pt.grad(term, point) for term in terms], axis=1)]
    values, gradients = evaluate(lambda: outputs, {point: at})
    assert_close(values, reference(*at), 1e-9)
    assert_close(
        gradients,
        [(reference(*at + h) - reference(*at - h)) / 2e-5 for h in 1e-5 * np.eye(3)],
        1e-7,
    )


@pytest.mark.slow
def test_truncated_draws_far_in_the_upper_tail():
    # Beyond 50 the probability underflows. This far out the density is twice the normal's.
    lower = np.array([10, 50])
    truncated = pm.Truncated.dist(pcp.SkewNormal.dist(alpha=3), lower=lower, size=(4000, 2))
    for levels in stats.truncnorm(lower, np.inf).cdf(pm.draw(truncated, random_seed=1)).T:
        assert_follows(levels, lambda level: level, 0.04)
