"""A sparse design gives the results of a dense one, and is never made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import pymc_pcprior as pcp
from pymc_pcprior import probit


def generate(n, p, density=0.1):
    rng = np.random.default_rng(n + p)
    X = sparse.random_array((n, p), density=density, rng=rng, format="csr")
    return X, X @ rng.normal(size=p) + rng.normal(size=n) > 0


def awkward(n, p):
    """With powers of a year, an interaction, a full set of dummies and a column of zeros."""
    X, y = generate(n, p)
    year, dummies = 2000.0 + np.arange(n) % 17, np.eye(3)[np.arange(n) % 3]
    more = np.column_stack([year, year**2, year * dummies[:, 0], dummies, np.zeros(n)])
    return sparse.hstack([X, more], format="csr"), y


def assert_same(fit, X, tolerance=1e-4):
    post, dense = fit(X), fit(X.toarray())
    for name in ("mean", "mode", "sd"):
        difference = getattr(post, name) - getattr(dense, name)
        np.testing.assert_allclose(difference / dense.sd, 0, atol=tolerance, err_msg=name)
    np.testing.assert_allclose(post.prior_sensitivity, dense.prior_sensitivity, atol=10 * tolerance)
    assert post.log_evidence == pytest.approx(dense.log_evidence, abs=tolerance)
    new = X[:5] + X[5:10] / 100 if X.max() < 100 else X[:5]
    expected = dense.predict_proba(new.toarray())
    for own, rows in [(post, new), (post, new.toarray()), (dense, new)]:
        np.testing.assert_allclose(own.predict_proba(rows), expected, atol=tolerance)
    return post, dense


SHAPES = {"tall": (150, 8), "wide": (25, 90)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("make", [generate, awkward])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"prior_sd": 3, "prior_mean": 1e-7},
        {"prior_sd": "pc"},
        {"method": "pfm"},
        {"trials": 10**6},
        {"prior": pcp.SkewNormal.frozen(mu=0, sigma=0.1, alpha=2)},
    ],
    ids=lambda options: "-".join(options),
)
def test_approximations_agree(shape, make, options):
    X, y = make(*SHAPES[shape])
    y = y * 1000 + 10 if "trials" in options else y
    options = {"method": "ep", "tolerance": 1e-5, "random_seed": 1} | options
    assert_same(lambda X: probit.fit(X, y, **options), X, 1e-3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["exact", "mcmc", "gibbs"])
def test_samplers_agree(shape, method):
    X, y = generate(*SHAPES[shape])
    post, dense = assert_same(
        lambda X: probit.fit(X, y, prior_sd=1, method=method, random_seed=1, draws=10_000), X, 0.12
    )
    draws = post.draw(10_000)
    np.testing.assert_allclose((draws.mean(0) - dense.mean) / dense.sd, 0, atol=0.12)
    np.testing.assert_allclose(draws.std(0) / dense.sd, 1, atol=0.1)
    np.testing.assert_allclose(
        np.subtract(post.interval(0.5), dense.interval(0.5)) / dense.sd, 0, atol=0.15
    )
    for own, expected in zip(post.sun, dense.sun, strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_other_regressions_agree(shape):
    X, y = awkward(*SHAPES[shape])
    Y = np.column_stack([y, np.where(np.arange(y.size) % 4, np.roll(y, 1), np.nan)])
    assert_same(lambda X: probit.fit_multivariate(X, Y, [[1, 0.5], [0.5, 1]], method="ep"), X, 1e-3)
    assert_same(lambda X: probit.fit_multinomial(X, 1 * y + np.roll(y, 2), method="ep"), X, 1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_batches_agree(shape):
    X, y = generate(*SHAPES[shape])
    assert_same(
        lambda X: probit.fit(
            X[12:], y[12:], method="ep", prior=probit.fit(X[:12], y[:12], method="ep")
        ),
        X,
    )


@pytest.mark.parametrize("prior_sd", [None, 5])
def test_a_cubic_in_the_year_beside_dummies_for_the_constant(prior_sd):
    rows = np.arange(300)
    X = np.column_stack([np.eye(4)[rows % 4], (2000.0 + rows % 17)[:, None] ** [1, 2, 3]])
    y = np.random.default_rng(1).random(300) < 0.5
    options = {"prior_sd": prior_sd, "method": "ep", "intercept": False, "tolerance": 1e-5}
    assert_same(lambda X: probit.fit(X, y, **options), sparse.csr_array(X), 1e-3)


def test_balanced_factors_have_one_default_prior():
    levels = np.indices((11, 11)).reshape(2, -1)
    X = sparse.csr_array(np.hstack([np.eye(11)[own][:, 1:] for own in levels]))
    y = np.random.default_rng(1).random(121) < 0.5
    post, _ = assert_same(lambda X: probit.fit(X, y, method="ep"), X)
    assert probit.fit(X[::-1], y[::-1], method="ep").log_evidence == pytest.approx(
        post.log_evidence
    )


@pytest.mark.parametrize(("n", "p"), [(200_000, 300), (400, 150_000)])
def test_memory_is_far_below_that_of_a_dense_copy(n, p):
    def use(X, y):
        post = probit.fit(X, y, method="ep", progressbar=False)
        return str(post), post.mode, post.predict_proba(X[:300])

    use(*generate(*SHAPES["tall" if n > p else "wide"]))  # Compile.
    X, y = generate(n, p, density=0.003)
    tracemalloc.start()
    try:
        use(X, y)
        assert tracemalloc.get_traced_memory()[1] < 8 * n * p / 4
    finally:
        tracemalloc.stop()


def test_the_callers_matrix_is_left_alone():
    X = sparse.coo_matrix(([1, 2, 0, 3, 4], ([2, 2, 0, 1, 3], [0, 0, 1, 1, 0])), shape=(5, 2))
    post = probit.fit(X, [0, 1, 1, 0, 1], method="ep")
    np.testing.assert_allclose(
        post.mean, probit.fit(X.toarray(), [0, 1, 1, 0, 1], method="ep").mean
    )
    assert X.data.tolist() == [1, 2, 0, 3, 4]
