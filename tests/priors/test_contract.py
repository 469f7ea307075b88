"""What every PC family must do."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from tests.helpers import DEFAULT, PYTHON, assert_close, evaluate
from tests.priors.families import FAMILIES

pytestmark = pytest.mark.parametrize("name", FAMILIES)

EXTREMES = np.outer([-1, 1], [0, 5e-324, 1e-300, 1e-160, 1e-20, 1, 2, 1e20, 1e160, 1.7e308]).ravel()


@pytest.fixture
def family(name):
    return FAMILIES[name]


def test_frozen_form_matches_the_oracle(family):
    x, theta, logp, _, logcdf, logccdf = family.table
    prior = family.frozen(theta)
    assert_close(prior.logpdf(x), logp, family.tolerance)
    assert_close(prior.logcdf(x), logcdf, family.tolerance)
    assert_close(prior.logsf(x), logccdf, family.tolerance)


def test_scalars_give_what_arrays_give(family):
    prior, points = family.frozen(family.theta), np.r_[family.table[0], EXTREMES]
    for method, values in [
        (prior.logpdf, points),
        (prior.logsf, points),
        (prior.ppf, [0, 1e-9, 0.3, 1]),
    ]:
        assert_close(list(map(method, values)), method(values), 1e-9)


def check_backend(family, mode):
    x, theta = pt.dvectors("x", "theta")
    rv = family.dist(theta)
    logp = pm.logp(rv, x)
    outputs = [logp, pt.grad(logp.sum(), x), pm.logcdf(rv, x), pm.logccdf(rv, x)]
    function = pytensor.function([x, theta], outputs, mode=mode)
    tolerances = [family.tolerance, 1e-8, family.tolerance, family.tolerance]
    for actual, expected, tolerance in zip(
        function(*family.table[:2]), family.table[2:], tolerances, strict=True
    ):
        assert_close(actual, expected, tolerance)

    # The same length as before, or JAX would compile again.
    for points in np.resize(EXTREMES, (2, family.table.shape[1])):
        logp, _, logcdf, logccdf = function(points, np.full(points.size, family.theta))
        # XLA treats subnormal numbers as 0 in some operations and not in others.
        assert not np.isnan([logp, logcdf, logccdf])[:, np.abs(points) != 5e-324].any()

    draws = pm.draw(family.dist(family.theta, size=2000), random_seed=1, mode=mode)
    assert stats.kstest(draws, family.frozen(family.theta).cdf).pvalue > 1e-3


@pytest.mark.parametrize("mode", [DEFAULT, pytest.param("JAX", marks=pytest.mark.slow)])
def test_compiled_graphs_match_the_oracle(family, mode):
    check_backend(family, mode)


@pytest.mark.slow
def test_jax_differentiates_the_logp_itself(family):
    # NumPyro and BlackJAX never see PyTensor's gradient.
    import jax
    from pymc.sampling.jax import get_jaxified_graph

    x, theta = pt.dvectors("x", "theta")
    logp = get_jaxified_graph([x, theta], [pm.logp(family.dist(theta), x).sum()])
    gradient = jax.jit(jax.grad(lambda *inputs: logp(*inputs)[0]))(*family.table[:2])
    assert_close(gradient, family.table[3], 1e-8)


@given(x=st.floats(allow_nan=False), theta=st.floats(1e-3, 1e3))
def test_tails_add_up_and_nothing_is_nan(name, x, theta):
    prior = FAMILIES[name].frozen(theta)
    assert not np.isnan(prior.logpdf(x))
    assert prior.cdf(x) + prior.sf(x) == pytest.approx(1, abs=1e-9)


def test_density_integrates_to_one(family):
    prior = family.frozen(family.theta)
    total = 0
    for side in family.law.sides:
        u = np.linspace(-34, 34, 13601)
        x, log_stretch = evaluate(
            lambda: [side.point(pt.as_tensor(u)), side.log_stretch(pt.as_tensor(u))]
        )
        total += integrate.trapezoid(np.exp(prior.logpdf(x) + log_stretch), u)
    assert total == pytest.approx(1, abs=1e-6)


def test_quantiles_invert_both_tails(family):
    x, theta, _, _, logcdf, logccdf = family.table
    prior = family.frozen(theta)
    recovered = np.where(logcdf < logccdf, prior.ppf(np.exp(logcdf)), prior.isf(np.exp(logccdf)))
    representable = np.minimum(logcdf, logccdf) > -700
    assert_close(recovered[representable], x[representable], 1e-7)
    np.testing.assert_array_equal(family.frozen(1).ppf([0, 1, 1.1]), [*family.law.support, np.nan])


def test_icdf_inverts_logcdf(family):
    levels = np.array([1e-4, 0.1, 0.49, 0.5, 0.8, 1 - 1e-4])
    rv = family.dist(family.theta)
    assert_close(evaluate(lambda: pm.logcdf(rv, pm.icdf(rv, levels))), np.log(levels), 1e-7)


def test_tail_prob_holds_exactly(family):
    threshold, tail_prob = family.statement
    prior = family.frozen(threshold=threshold, tail_prob=tail_prob)
    levels = (np.arange(20_000) + 0.5) / 20_000
    further = prior.distance(prior.ppf(levels)) > prior.distance(threshold)
    assert further.mean() == pytest.approx(tail_prob, abs=1e-4)
    if np.ndim(family.law.max_distance) == 0:
        beyond = prior.sf(threshold) if threshold > family.law.base else prior.cdf(threshold)
        assert beyond * len(family.law.sides) == pytest.approx(tail_prob, rel=1e-11)


def test_model_starts_at_a_finite_point_and_pickles(family):
    with pm.Model(coords={"group": list("abc")}) as model:
        family.prior("x", theta=[1.0, 2.0, 3.0], dims="group", **family.options)
    rv, value = model["x"], model.value_vars[0]
    start = evaluate(lambda: pm.distributions.distribution.support_point(rv))
    transform = model.rvs_to_transforms[rv]
    point = {value.name: evaluate(lambda: transform.forward(pt.as_tensor(start), *rv.owner.inputs))}
    assert start.shape == (3,)
    assert np.isfinite(model.compile_logp(mode=PYTHON)(point))
    assert np.isfinite(model.compile_dlogp(mode=PYTHON)(point)).all()
    prior = family.frozen(2.0)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(prior)).logpdf(start), prior.logpdf(start)
    )
