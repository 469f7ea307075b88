"""Priors that users build: by subclassing, and from a PyMC family."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import pymc_pcprior as pcp
from tests.helpers import DEFAULT, assert_close, assert_follows, draws_of, evaluate, sample

POSITIVE, REAL = (0, np.inf), (-np.inf, np.inf)


class ScaleRatio(pcp.PCPrior):
    support, base = POSITIVE, 1.0

    def kld(self, ratio):
        return (ratio**2 - 1) / 2 - pt.log(ratio)


class Lopsided(pcp.PCPrior):
    """Bounded below the base and unbounded above it, with no slope at the base."""

    support, base = REAL, 0.0

    def distance(self, x):
        return pt.abs(x) / (1 + pt.maximum(-x, 0))


class Weighted(pcp.PCPrior):
    support, base = POSITIVE, 0.0

    def configure(self, *, weights=1.0):
        self.total = np.sum(weights)

    def distance(self, x):
        return self.total * x


def test_options_inheritance_and_pickling_of_a_subclass():
    class WithDefault(Weighted):
        default = {"theta": 2}

    for weights in (3, np.array([1, 2]), np.array([1, 4])):
        priors = [Weighted.frozen(2, weights=weights), WithDefault.frozen(weights=weights)]
        priors += [
            pickle.loads(pickle.dumps(priors[0])),
            pickle.loads(cloudpickle.dumps(priors[1])),
        ]
        assert_close([prior.logsf(1) for prior in priors], -2 * np.sum(weights), 1e-12)
    assert repr(WithDefault.frozen(weights=3)) == "WithDefault(theta=2, weights=3)"
    assert_close(evaluate(lambda: pm.logccdf(WithDefault.dist(weights=3, shape=2), 1)), -6, 1e-12)


def test_unequal_sides_are_normalised_and_calibrated():
    prior = Lopsided.frozen(threshold=0.5, tail_prob=0.3)
    assert [side.max_distance for side in prior.family.sides] == pytest.approx([1, np.inf])
    assert [
        integrate.quad(prior.pdf, *ends)[0] for ends in [(-np.inf, 0), (0, np.inf)]
    ] == pytest.approx([0.5, 0.5])
    assert prior.cdf(-1) + prior.sf(0.5) == pytest.approx(0.3)
    assert_close(prior.cdf(prior.ppf([0.01, 0.4, 0.9])), [0.01, 0.4, 0.9], 1e-10)
    start = evaluate(lambda: pm.distributions.distribution.support_point(Lopsided.dist(1)))
    assert np.isfinite(prior.logpdf(start))


def test_a_divergence_is_enough_even_at_the_base():
    # The distance is sqrt(2) |ratio - 1| to first order.
    assert_close(ScaleRatio.frozen(3).pdf([1 - 1e-13, 1, 1 + 1e-13]), 3 * np.sqrt(2) / 2, 1e-10)


def test_mistakes_in_a_subclass_are_named():
    class Wavy(pcp.PCPrior):
        support, base = POSITIVE, 0.0

        def distance(self, x):
            return x * pt.exp(-x)

    with pytest.raises(ValueError, match="falls near 1"):
        Wavy.frozen(1).pdf(1)
    with pytest.raises(ValueError, match="Give threshold and tail_prob"):
        ScaleRatio.dist()


@pytest.mark.parametrize(
    ("family", "base", "support", "known"),
    [
        (lambda k: pm.Weibull.dist(k, 1), 1, POSITIVE, pcp.PCWeibullShape),
        (lambda k: pm.Gamma.dist(k, 1), 1, POSITIVE, pcp.PCGammaShape),
        (lambda k: pm.SkewNormal.dist(k, 0, 1), 0, REAL, pcp.PCSkewShape),
        (lambda k: pm.Normal.dist(3, k), 1, POSITIVE, ScaleRatio),
    ],
    ids=["weibull", "gamma", "skew-normal", "normal"],
)
def test_derived_priors_reproduce_known_ones(family, base, support, known):
    derived, levels = pcp.derive_pc_prior(family, base, support), np.linspace(0.0005, 0.9995, 1001)
    for theta in (1, 10):
        x = known.frozen(theta).ppf(levels)
        np.testing.assert_allclose(
            derived.frozen(theta).logpdf(x), known.frozen(theta).logpdf(x), atol=1e-6, rtol=0
        )
        assert_close(derived.frozen(theta).ppf(levels), x, 1e-6)


def test_derived_prior_with_a_limiting_base_model():
    derived = pcp.derive_pc_prior(
        lambda nu: pm.StudentT.dist(nu, sigma=1), np.inf, (2, np.inf), base_model=pm.Normal.dist()
    )
    x, prior = np.array([2.1, 5, 40, 1000]), pickle.loads(pickle.dumps(derived.frozen(4)))
    assert_close(prior.logpdf(x), pcp.PCStudentDF.frozen(4).logpdf(x), 1e-6)


@pytest.mark.slow
def test_derived_prior_under_nuts_and_jax():
    derived = pcp.derive_pc_prior(lambda k: pm.Beta.dist(k, k), 1, POSITIVE, name="PCBeta")
    x, at = pt.dvector(), np.array([0.2, 0.99, 1.7, 50])
    gradient = pt.grad(pm.logp(derived.dist(2), x).sum(), x)
    prior = derived.frozen(2)
    for mode in (DEFAULT, "JAX"):
        assert_close(
            gradient.eval({x: at}, mode=mode),
            (prior.logpdf(at + 1e-6) - prior.logpdf(at - 1e-6)) / 2e-6,
            1e-5,
        )
    assert prior.distance(3) == pytest.approx(np.sqrt(-2 * stats.beta(3, 3).entropy()), rel=1e-7)
    with pm.Model() as model:
        derived("k", theta=2)
        assert_follows(draws_of(sample(1500), "k"), prior.cdf, 0.07)
    assert "PCBeta(2)" in model.str_repr()


@pytest.mark.parametrize(
    ("family", "base", "support", "options", "message"),
    [
        (
            lambda nu: pm.StudentT.dist(nu, sigma=1),
            np.inf,
            POSITIVE,
            {"base_model": pm.Normal.dist()},
            r"diverges between 1\.8\d+ and 2\.1",
        ),
        (
            lambda k: pm.Normal.dist(pt.sin(k), 1),
            0,
            POSITIVE,
            {},
            r"not monotone: it falls between 1\.\d+ and 1\.",
        ),
        (lambda k: pm.Uniform.dist(0, k), 1, (1, np.inf), {}, "diverges between 1"),
        (
            lambda k: pm.Normal.dist(k, 1),
            0,
            POSITIVE,
            {"base_model": pm.Normal.dist(-1)},
            "does not vanish",
        ),
        (lambda k: pm.Poisson.dist(k), 1, POSITIVE, {}, "continuous"),
        (lambda k: pm.Normal.dist(k, 1), -1, POSITIVE, {}, "base must lie in"),
    ],
)
def test_unusable_divergences_say_where(family, base, support, options, message):
    with pytest.raises(ValueError, match=message):
        pcp.derive_pc_prior(family, base, support, **options)
