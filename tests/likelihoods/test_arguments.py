import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_pcprior as pcp
from tests.helpers import PYTHON

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental")


@pytest.mark.parametrize(
    ("likelihood", "others", "name", "prior"),
    [
        (pcp.SkewNormal, {}, "alpha", pcp.PCSkewness),
        (pcp.SkewNormal, {}, "alpha", pcp.PCNegBinomialAlpha),
        (pcp.SkewNormal, {}, "skewness", pcp.PCSkewShape),
        (pcp.SkewNormal, {}, "sd", pcp.PCPrecision),
        (pcp.SkewProbit, {"eta": 0}, "alpha", pcp.PCSkewness),
        (pcp.Robit, {"eta": 0}, "nu", pcp.PCSigma),
    ],
)
def test_a_prior_for_another_parameter_is_refused(likelihood, others, name, prior):
    with pm.Model():
        plain, truncated = prior("a", 1.0), pm.Truncated("b", prior.dist(1.0), lower=0.1)
        named = getattr(pcp.dims, prior.__name__)("c", 1.0)
    for variable in (plain, truncated, named):
        with pytest.raises(ValueError, match=f"{prior.__name__} is a prior for another parameter"):
            likelihood.dist(**others, **{name: variable})


def observe(values, kind):
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(3)}) as model:
        if kind == "Data":
            pcp.Probit("y", 0.3, observed=pm.Data("data", np.array(values)))
        elif kind == "dims.Data":
            pcp.dims.Probit("y", 0.3, observed=pmd.Data("data", np.array(values), dims="row"))
        else:
            pcp.dims.Probit("y", 0.3, observed=xr.DataArray(values, dims="row"))
    return model


@pytest.mark.parametrize("kind", ["Data", "dims.Data", "DataArray"])
def test_a_fractional_outcome_is_never_truncated(kind):
    with pytest.raises(ValueError, match=r"0\.5"):
        observe([1, 0.5, 0], kind)
    model = observe([1.0, 1, 0], kind)
    logp = model.compile_logp(mode=PYTHON)
    assert logp({}) == pytest.approx(stats.norm.logcdf([0.3, 0.3, -0.3]).sum())
    assert list(pm.backends.arviz.find_observations(model)["y"]) == [1, 1, 0]
    if kind != "DataArray":
        model.set_data("data", np.array([1, 0.5, 0]))
        assert logp({}) == -np.inf


def test_labelled_outcomes_with_dims():
    logp = observe(["yes", "yes", "no"], "DataArray").compile_logp(mode=PYTHON)({})
    assert logp == pytest.approx(stats.norm.logcdf([0.3, 0.3, -0.3]).sum())
    with pytest.raises(ValueError, match="cannot impute"):
        observe([1, np.nan, 0], "DataArray")
