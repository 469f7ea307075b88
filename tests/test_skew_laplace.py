import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_pcprior as pcp
from tests.helpers import draws_of


def gaps(model, name, grid, log_density):
    """The Kolmogorov distances from the truth of the skewed and the plain approximation."""
    cdf = special.softmax(log_density).cumsum()
    fits = (pcp.fit_skew_laplace(model, 10_000, skew=skew, random_seed=1) for skew in (True, False))
    return [
        stats.kstest(draws_of(fit, name), lambda x: np.interp(x, grid, cdf)).statistic
        for fit in fits
    ]


@pytest.mark.filterwarnings("ignore:The approximation is poor")
def test_closer_than_laplace_for_a_small_probit():
    x, grid = np.array([-1.5, -0.7, -0.2, 0.3, 0.6, 1.4]), np.linspace(-5, 15, 4000)
    y = np.array([0, 0, 1, 0, 1, 1])
    with pm.Model() as model:
        pcp.Probit("y", pm.Normal("beta", 0, 3) * x, observed=y)
    skewed, plain = gaps(
        model, "beta", grid, special.log_ndtr(np.outer(grid, (2 * y - 1) * x)).sum(1) - grid**2 / 18
    )
    assert skewed < plain / 2


@pytest.mark.filterwarnings("ignore:The approximation is poor")
def test_closer_than_laplace_under_a_pc_prior():
    y, grid = np.array([0.3, -1.2, 0.8]), np.linspace(0.01, 20, 8000)
    with pm.Model() as model:
        pm.Normal("y", 0, pcp.PCSigma("sigma", theta=0.5), observed=y)
    skewed, plain = gaps(
        model, "sigma", grid, stats.norm.logpdf(y, 0, grid[:, None]).sum(1) - grid / 2
    )
    assert skewed < plain / 2


@pytest.mark.filterwarnings("ignore:The approximation is poor")
def test_mode_at_the_kink_and_badly_scaled_neighbours():
    y, grid = np.array([0.9, -0.4, 0.2, -1.1, 0.7]), np.linspace(-4, 4, 4001)
    with pm.Model(coords={"k": ["a", "b"]}) as model:
        pcp.SkewNormal("y", alpha=pcp.PCSkewShape("alpha", 5), observed=y)
        pm.Deterministic("double", 2 * pm.Normal("x", [1e4, 1e-3], [1e3, 1e-4], dims="k"), dims="k")
    posterior = pcp.fit_skew_laplace(model, random_seed=1).posterior
    cdf = special.softmax(
        pcp.PCSkewShape.frozen(5).logpdf(grid) + special.log_ndtr(np.outer(grid, y)).sum(1)
    ).cumsum()
    assert (
        stats.kstest(posterior["alpha"].values.ravel(), lambda x: np.interp(x, grid, cdf)).statistic
        < 0.08
    )
    assert posterior["double"].sel(k="b").mean() == pytest.approx(2e-3, rel=0.01)
    assert posterior["x"].std(("chain", "draw")).values == pytest.approx([1e3, 1e-4], rel=0.06)


def test_warns_when_poor_and_refuses_what_it_cannot_do():
    with pm.Model(), pytest.warns(UserWarning, match="Pareto k"):  # noqa: PT031
        pm.Cauchy("x", 0, 1, shape=40)
        pcp.fit_skew_laplace(random_seed=1)
    with pm.Model():
        pm.Flat("x")
        with pytest.raises(ValueError, match="no mode"):
            pcp.fit_skew_laplace()
        pm.Poisson("k", 1)
        with pytest.raises(ValueError, match="continuous"):
            pcp.fit_skew_laplace()
