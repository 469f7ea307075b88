import datetime

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import pymc_pcprior as pcp
from tests.helpers import PYTHON, draws_of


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


def test_finds_the_mode_beyond_the_kink():
    y = stats.skewnorm(5).ppf((np.arange(1000) + 0.5) / 1000)
    with pm.Model():
        mean, sd = pm.Normal("mean", 0, 10), pm.HalfNormal("sd", 10)
        pcp.SkewNormal("y", mean=mean, sd=sd, alpha=pcp.PCSkewShape("alpha"), observed=y)
        alpha = draws_of(pcp.fit_skew_laplace(random_seed=1), "alpha")
    exact = pcp.fit_skew_normal(y).shape.ppf([0.05, 0.5, 0.95])
    assert np.quantile(alpha, [0.05, 0.5, 0.95]) == pytest.approx(exact, rel=0.03)


@pytest.mark.slow
def test_a_bym2_model_is_refused():
    path = np.eye(7, k=1) + np.eye(7, k=-1)
    W = np.kron(path, np.eye(7)) + np.kron(np.eye(7), path)
    basis, rng = pcp.icar_structure(W).basis, np.random.default_rng(1)
    y = rng.poisson(5 * np.exp(0.35 * (basis @ rng.normal(size=49) + rng.normal(size=49))))
    with pm.Model():
        sigma, phi = pcp.PCSigma("sigma", theta=2), pm.Beta("phi", 1, 2)
        spatial, noise = basis @ pm.Normal("u", shape=49), pm.Normal("v", shape=49)
        effect = sigma * (phi**0.5 * spatial + (1 - phi) ** 0.5 * noise)
        pm.Poisson("y", 5 * (pm.Normal("level") + effect).exp(), observed=y)
        with pytest.raises(ValueError, match=r"approximation is poor.*pm.sample"):
            pcp.fit_skew_laplace(draws=50, random_seed=1)
        with pytest.warns(UserWarning, match="approximation is poor"):
            idata = pcp.fit_skew_laplace(draws=200, check=False, random_seed=1)
        with pytest.warns(UserWarning, match="approximation is poor"):
            table = pcp.summary(idata, var_names="sigma")
    assert table["r_hat"].isna().all()
    assert table.loc["sigma", "note"] == "poor approximation"


@pytest.mark.slow
def test_a_second_mode_is_refused():
    with pm.Model():
        pm.Normal("y", pcp.PCCorrelation("rho") ** 2, 0.01, observed=0.4)
        with pytest.raises(ValueError, match="second mode"):
            pcp.fit_skew_laplace(random_seed=1)


def test_predictions_use_the_posterior_whatever_the_coordinates_and_data():
    coords = {
        "date": [datetime.date(2020, 1, day) for day in (1, 2)],
        "stamp": pd.date_range("2020", periods=2),
        "zoned": pd.date_range("2020", periods=2, tz="Europe/Rome"),
        "month": pd.period_range("2020-01", periods=2, freq="M"),
        "band": pd.cut([1, 5], 2),
    }
    with pm.Model(coords=coords), pytensor.config.change_flags(mode=PYTHON):
        scale = pm.Data("scale", 100.0)
        for dim in coords:
            pm.Normal(f"y_{dim}", pm.Normal(f"x_{dim}", 0, scale, dims=dim), 0.1, observed=[5, 5])
        idata = pcp.fit_skew_laplace(draws=50, random_seed=1)
        predicted = pm.sample_posterior_predictive(idata, progressbar=False, random_seed=1)
    for dim in coords:
        np.testing.assert_allclose(predicted.posterior_predictive[f"y_{dim}"], 5, atol=1)


def test_plain_laplace_only_warns_and_other_models_are_refused():
    with pm.Model(), pytest.warns(UserWarning, match="Pareto k"):  # noqa: PT031
        pm.Cauchy("x", 0, 1, shape=40)
        pcp.fit_skew_laplace(skew=False, random_seed=1)
    with pm.Model():
        pm.Flat("x")
        with pytest.raises(ValueError, match="no mode"):
            pcp.fit_skew_laplace()
        pm.Poisson("k", 1)
        with pytest.raises(ValueError, match="continuous"):
            pcp.fit_skew_laplace()
