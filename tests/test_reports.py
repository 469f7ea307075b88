import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_pcprior as pcp
from pymc_pcprior._arviz import to_arviz

GROUPS = ["a", r"$\nope$"]


@pytest.fixture(scope="module")
def fitted():
    with pm.Model(coords={"group": GROUPS}) as model:
        pm.Normal("mu")
        pcp.PCSkewShape("alpha", [1.0, 8.0], dims="group")
        pm.Truncated("nu", pcp.PCStudentDF.dist(), upper=100)
    rng = np.random.default_rng(1)
    draws = {
        "mu": rng.normal(size=(4, 500)),
        "alpha": rng.normal([-2, 3], 0.5, size=(4, 500, 2)),
        "nu": 4 + rng.gamma(3, size=(4, 500)),
    }
    return draws, model


def as_idata(draws):
    return to_arviz({"posterior": draws}, {"group": GROUPS}, {"alpha": ["group"]})


@pytest.mark.filterwarnings("error::UserWarning")
def test_summary_has_quantiles_derived_rows_and_no_mean(fitted):
    draws, model = fitted
    table = pcp.summary(as_idata(draws), model=model, prob=0.9)
    assert list(table) == ["median", "5%", "95%", "mcse_median", "ess_bulk", "ess_tail", "r_hat"]
    alpha = draws["alpha"][..., 0]
    np.testing.assert_allclose(
        table.loc["alpha[a]"].iloc[:3], np.quantile(alpha, [0.5, 0.05, 0.95])
    )
    assert table.loc["alpha[a]", "ess_bulk"] == pytest.approx(
        az.ess(as_idata(draws))["alpha"][0].item()
    )
    assert table.loc["skewness(alpha)[a]", "median"] == pytest.approx(
        np.median(stats.skewnorm.stats(alpha, moments="s"))
    )
    assert table.loc["delta(alpha)[a]", "median"] == pytest.approx(
        np.median(np.sin(np.arctan(alpha)))
    )
    assert table.loc["1/nu", "95%"] == pytest.approx(np.quantile(1 / draws["nu"], 0.95))
    assert list(pcp.summary(as_idata(draws), model, var_names="mu").index) == ["mu"]
    assert len(pcp.summary(as_idata(draws))) == 4  # With no model, there are no derived rows.


def test_summary_says_when_nu_piles_up(fitted):
    draws, model = fitted
    with pytest.warns(UserWarning, match="nu piles up at 2"):
        table = pcp.summary(as_idata(draws | {"nu": 2 + draws["nu"] / 20}), model)
    assert "heavier tails" in table.loc["nu", "note"]


def test_plot_shows_each_elements_own_prior_and_keeps_text(fitted):
    draws, model = fitted
    axes = pcp.plot_prior_posterior(as_idata(draws), model=model)
    axes[0].figure.canvas.draw()
    assert [ax.get_xlabel().split(" (")[0] for ax in axes] == ["alpha[a]", r"alpha[$\nope$]", "nu"]
    [ax] = pcp.plot_prior_posterior(
        as_idata(draws), model, var_names="alpha", coords={"group": GROUPS[1]}
    )
    u, density = ax.lines[0].get_data()
    np.testing.assert_allclose(
        density, pcp.PCSkewShape.frozen(8).pdf(np.sinh(u)) * np.cosh(u), rtol=0.02
    )
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.005)
    with pytest.raises(ValueError, match="'mu' has no PC prior"):
        pcp.plot_prior_posterior(as_idata(draws), model, var_names="mu")


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_reports_find_the_priors_of_a_dims_model(fitted):
    import pymc.dims as pmd

    from pymc_pcprior import dims

    with pm.Model(coords={"group": GROUPS}):
        dims.PCSkewShape("alpha", theta=pmd.HalfNormal("theta", 3), dims="group")
        assert "delta(alpha)[a]" in pcp.summary(as_idata(fitted[0])).index
        assert len(pcp.plot_prior_posterior(as_idata(fitted[0]))) == 2
