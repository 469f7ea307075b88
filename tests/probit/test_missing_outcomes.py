"""Missing outcomes are integrated out."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from pymc_pcprior import probit
from tests.probit.reference import by_rejection

COV = np.array([[1, 0.6, -0.3], [0.6, 2, 0.2], [-0.3, 0.2, 0.7]])
SERIES = np.array([np.nan, 1, 1, np.nan, np.nan, 0, 1, np.nan])
STATES = {"W": [0.3, 0.05], "P0": 1, "G": [0.9, 1], "m0": [0.4, -0.2]}
F = np.column_stack([np.ones(8), np.cos(np.arange(8))])


def agrees(simulated, observed):
    return (simulated == observed) | np.isnan(observed)


@pytest.fixture(scope="module")
def series():
    """Paths from the prior, their outcomes, and whether those match up to each time."""
    rng, count = np.random.default_rng(1), 600_000
    paths = [STATES["m0"] + rng.normal(size=(count, 2))]
    for _ in SERIES:
        paths.append(STATES["G"] * paths[-1] + np.sqrt(STATES["W"]) * rng.normal(size=(count, 2)))
    paths = np.stack(paths[1:], axis=1)
    y = np.vecdot(paths, F) + rng.normal(size=(count, 8)) > 0
    return paths, y, np.logical_and.accumulate(agrees(y, SERIES), axis=1)


@pytest.mark.parametrize("method", ["exact", "mcmc", "gibbs", "ep"])
def test_smoother_filter_and_evidence(series, method):
    paths, y, matches = series
    post = probit.fit_dynamic(F, SERIES, **STATES, method=method, random_seed=1, draws=10_000)
    by_rejection(paths, matches[:, -1]).check(post, evidence_slack=0.025)
    for t in range(8):
        kept, before = paths[matches[:, t], t], matches[:, t - 1] if t else slice(None)
        np.testing.assert_allclose(post.filtered.mean[t], kept.mean(0), atol=0.03)
        np.testing.assert_allclose(post.filtered.sd[t], kept.std(0), atol=0.03)
        assert post.filtered.proba[t] == pytest.approx(y[before, t].mean(), abs=0.012)
    assert "4 missing outcomes" in str(post)


@pytest.mark.parametrize("method", ["ep", "pfm", "mf"])
def test_a_gap_in_a_random_walk_is_one_longer_step(method):
    y = np.array([1, 0, 1, 1, 0, 0])
    spaced = np.column_stack([np.full((6, 2), np.nan), y]).ravel()
    options = {"P0": 2, "method": method, "tolerance": 1e-9}
    gaps = probit.fit_dynamic(np.ones(18), spaced, W=0.1, **options)
    steps = probit.fit_dynamic(np.ones(6), y, W=0.3, **options)
    np.testing.assert_allclose(gaps.mean[2::3], steps.mean, atol=1e-6)
    assert gaps.log_evidence == pytest.approx(steps.log_evidence, abs=1e-6)


def test_a_state_is_not_pulled_across_a_gap_of_20():
    y = np.r_[np.ones(10), np.full(20, np.nan), np.zeros(10)]
    post = probit.fit_dynamic(np.ones(40), y, W=0.3, P0=1, random_seed=1)
    # The forward and backward passes of a hidden Markov model, on a grid.
    x = np.linspace(-15, 15, 601)
    step = np.exp(-((x[:, None] - x) ** 2) / 0.6)
    likelihoods = np.where(np.isnan(y)[:, None], 1, special.ndtr((2 * y[:, None] - 1) * x))
    before, after = np.exp(-(x**2) / 2), np.ones(x.size)
    for likelihood in likelihoods[:10]:
        before = step @ before * likelihood
    for likelihood in likelihoods[:9:-1]:
        after = step @ (after * likelihood)
    assert post.mean[9, 0] == pytest.approx(np.average(x, weights=before * after), abs=0.12)
    closed_up = probit.fit_dynamic(np.ones(20), y[~np.isnan(y)], W=0.3, P0=1, method="ep")
    assert post.mean[9, 0] > closed_up.mean[9, 0] + 1
    assert post.loo().n_data_points == 20


def test_a_time_without_predictors_keeps_its_place():
    frame = pd.DataFrame({"x": [1, 2, np.nan, 1, -1], "y": ["yes", None, "no", "no", "yes"]})
    options = {"W": 0.2, "P0": 1, "method": "ep"}
    post = probit.fit_dynamic("y ~ x", frame, missing="drop", **options)
    same = probit.fit_dynamic(
        "y ~ x", frame.assign(x=[1, 2, 7, 1, -1], y=[1, None, None, 0, 1]), **options
    )
    np.testing.assert_allclose(post.mean, same.mean)
    np.testing.assert_allclose(post.filtered.proba, same.filtered.proba * [1, 1, np.nan, 1, 1])


@pytest.fixture(scope="module")
def table():
    rng, nan = np.random.default_rng(2), np.nan
    x = np.array([-1, 0.5, 1, 2, -0.3])
    Y = np.array([[1, nan, 0], [nan, nan, nan], [nan, 1, nan], [1, 1, 1], [nan, 0, 1]])
    beta = rng.normal(size=(1_200_000, 3, 1))
    errors = rng.normal(size=(len(beta), 5, 3)) @ np.linalg.cholesky(COV).T
    matches = agrees(x[:, None] * beta.mT + errors > 0, Y).all((1, 2))
    return x, Y, by_rejection(beta, matches)


@pytest.mark.parametrize("method", ["exact", "mcmc", "gibbs", "ep"])
def test_several_outcomes(table, method):
    x, Y, reference = table
    post = probit.fit_multivariate(x, Y, COV, 0, 1, method, 1, intercept=False, draws=10_000)
    reference.check(post, tolerance=0.1, evidence_slack=0.06)
    assert post.sun.gamma.size == 8


@pytest.mark.parametrize("method", ["exact", "ep"])
def test_several_outcomes_in_batches(table, method):
    x, Y, _ = table
    options = {"cov": COV, "method": method, "random_seed": 1, "intercept": False}
    whole = probit.fit_multivariate(x, Y, prior_sd=1, **options)
    first = probit.fit_multivariate(x[:2], Y[:2], prior_sd=1, **options)
    second = probit.fit_multivariate(x[2:], Y[2:], prior=first, **options)
    np.testing.assert_allclose(second.mean, whole.mean, atol=0.06)
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, abs=0.01)


@pytest.mark.parametrize("method", ["ep", "pfm", "mf"])
def test_independent_outcomes_each_use_their_own_rows(table, method):
    x, Y, _ = table
    options = {"prior_sd": 1, "method": method, "intercept": False, "tolerance": 1e-9}
    post = probit.fit_multivariate(x, Y, 1, **options)
    each = [probit.fit(x, y, missing="drop", **options) for y in Y.T]
    np.testing.assert_allclose(post.mean, [own.mean for own in each], atol=1e-6)
    assert post.log_evidence == pytest.approx(sum(own.log_evidence for own in each))


def test_an_outcome_that_is_missing_at_random_given_another():
    rng, cov = np.random.default_rng(3), [[1, 0.8], [0.8, 1]]
    x = rng.normal(size=2000)
    Y = 1.0 * (0.1 + 0.5 * x[:, None] + rng.multivariate_normal([0, 0], cov, x.size) > 0)
    Y[(Y[:, 0] == 0) & (rng.random(x.size) < 0.8), 1] = np.nan
    post = probit.fit_multivariate(x, Y, cov, method="ep")
    assert np.abs((post.mean - [0.1, 0.5]) / post.sd).max() < 4.5
    complete = ~np.isnan(Y[:, 1])
    assert probit.fit_multivariate(x[complete], Y[complete], cov, method="ep").mean[1, 0] > 0.4


def test_rows_without_outcomes_change_nothing(table):
    x, Y, _ = table
    post = probit.fit_multivariate(x, Y, COV, method="ep")
    without = probit.fit_multivariate(np.delete(x, 1), np.delete(Y, 1, 0), COV, method="ep")
    np.testing.assert_allclose([post.mean, post.sd], [without.mean, without.sd])


def test_some_outcome_must_be_known():
    with pytest.raises(ValueError, match="Every value of y is missing"):
        probit.fit_dynamic([1, 1], [np.nan, np.nan], W=1, P0=1)
    with pytest.raises(ValueError, match="Every value of Y is missing"):
        probit.fit_multivariate([1, 2], np.full((2, 2), np.nan), 1)
