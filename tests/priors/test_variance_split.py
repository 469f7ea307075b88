import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, linalg, special, stats

import pymc_pcprior as pcp
from tests.helpers import DEFAULT, assert_close
from tests.priors.families import scaled_icar_cov

GROUPS = np.repeat(np.arange(10), 5)
AR = linalg.toeplitz(0.5 ** np.arange(10))
ROWS, COLUMNS = np.random.default_rng(0).integers([[6], [4]], size=(2, 90))
SMOOTH = np.exp(-np.abs(np.subtract.outer(*[np.linspace(0, 3, 90)] * 2)))
split = pcp.PCVarianceSplit.frozen


def dense(effect):
    if effect is None:
        return np.eye(90)
    return np.equal.outer(effect, effect) * 1.0 if effect.ndim == 1 else effect


@pytest.mark.parametrize(
    ("A", "B", "base"),
    [
        (ROWS, None, 0),
        (ROWS, None, 0.3),
        (None, ROWS, 0.3),
        (ROWS, COLUMNS, 0.5),
        (ROWS // 2, ROWS, 0),
        (SMOOTH, None, 0),
        (SMOOTH, ROWS, 0.8),
    ],
)
def test_distance_is_that_between_the_two_normals(A, B, base):
    span = linalg.orth(dense(A) + dense(B), rcond=1e-10)

    def cov(w):
        return span.T @ (w * dense(A) + (1 - w) * dense(B)) @ span

    for w in (0.01, 0.29, 0.6, 0.999):
        ratio = np.linalg.solve(cov(base), cov(w))
        expected = np.sqrt(np.trace(ratio) - len(ratio) - np.linalg.slogdet(ratio)[1])
        assert split(1, A=A, B=B, base=base).distance(w) == pytest.approx(expected, rel=1e-8)


def test_values_computed_by_brute_force():
    assert_close(split(A=GROUPS).distance(0.25), 2.139114558, 1e-9)
    assert_close(split(A=GROUPS, base=0.25).distance(0.5), 1.957196952, 1e-9)
    assert_close(split(A=7 * AR).distance(1), 1.609080, 1e-6)
    rates = [
        split(A=GROUPS).theta,
        split(A=GROUPS, base=0.25).theta,
        split(A=AR).theta,
        split(A=ROWS, B=COLUMNS, threshold=0.1, tail_prob=0.5).theta,
    ]
    assert_close(rates, [0.323595, 0.229226, 1.509903, 1.621914], 1e-6)


def test_spatial_mixing_is_the_special_case():
    W, phi = np.eye(12, k=1) + np.eye(12, k=-1), np.array([0.01, 0.5, 0.99])
    prior = split(A=scaled_icar_cov(W), threshold=0.5, tail_prob=1 / 3)
    assert_close([prior.theta, prior.distance(0.5)], [0.537194, 1.769994], 1e-6)
    assert_close(prior.logpdf(phi), pcp.PCSpatialMixing.frozen(W=W).logpdf(phi), 1e-9)


def test_statement_about_a_base_inside_holds_by_quadrature():
    prior = split(A=GROUPS, base=0.25, concentration=0.8)

    def mass(low, high):
        def density(u):
            return prior.pdf(special.expit(u)) * special.expit(u) * special.expit(-u)

        return integrate.fixed_quad(density, low, high, n=200)[0]

    centre = special.logit(0.25)
    assert_close([mass(-40, centre), mass(centre, 12)], 0.5, 1e-6)
    assert_close(mass(centre - np.log(3), centre) + mass(centre, centre + np.log(3)), 0.8, 1e-6)


def test_singular_base_has_a_uniform_root_by_default():
    w = np.array([1e-6, 0.25, 0.9])
    for prior in (split(A=ROWS, B=COLUMNS), split(0, A=None, B=ROWS)):
        assert_close(prior.logpdf(w), stats.beta(0.5, 1).logpdf(w), 1e-9)
        assert_close([prior.cdf(w), prior.ppf(np.sqrt(w))], [np.sqrt(w), w], 1e-9)


@pytest.mark.parametrize("mode", [DEFAULT, "JAX"])
def test_compiled_gradient(mode):
    w, at, options = pt.dvector(), np.array([0.01, 0.2499, 0.9]), {"A": GROUPS, "base": 0.25}
    prior, logp = split(**options), pm.logp(pcp.PCVarianceSplit.dist(**options), w)
    values, slopes = pytensor.function([w], [logp, pt.grad(logp.sum(), w)], mode=mode)(at)
    assert_close(values, prior.logpdf(at), 1e-10)
    assert_close(slopes, (prior.logpdf(at + 1e-6) - prior.logpdf(at - 1e-6)) / 2e-6, 1e-5)
    assert_close(prior.cdf(prior.ppf(at)), at, 1e-10)


def test_labels_as_people_hold_them():
    names = pd.Series(GROUPS).map("site {}".format)
    with_unused = pd.Categorical(names, categories=["none", *names.unique(), "other"])
    for A in (names, names.to_list(), with_unused, names.to_frame(), GROUPS * 1.5, dense(GROUPS)):
        assert split(A=A).theta == pytest.approx(split(A=GROUPS).theta)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give A"),
        ({"A": np.arange(9)}, "same covariance"),
        ({"A": GROUPS, "B": ROWS}, "have 50 and 90"),
        ({"A": [1, 1, np.nan]}, "A .*missing"),
        ({"A": AR - 1}, "semi-definite"),
        ({"A": np.arange(6000), "B": np.arange(6000) // 2}, "limit is 5000"),
        ({"A": GROUPS, "base": 1}, "swap A and B"),
        ({"A": GROUPS, "concentration": 0.5}, "base above 0"),
        (
            {"A": GROUPS, "base": 0.25, "concentration": 0.1},
            r"concentration must lie in \(0\.\d+, 1",
        ),
        ({"A": ROWS, "B": COLUMNS, "threshold": 0.3, "tail_prob": 0.5}, "tail_prob must lie in"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        pcp.PCVarianceSplit.dist(**arguments)
