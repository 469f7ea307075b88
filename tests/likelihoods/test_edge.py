import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_pcprior as pcp
from tests.helpers import PYTHON, assert_follows, draws_of, sample


@pytest.mark.parametrize("alpha", [-300.0, 0.0, 2.0, 15.0])
def test_offset_carries_the_prior_of_the_mean(alpha):
    with pm.Model() as model:
        mean = pcp.skew_normal_mean(
            "mean",
            [0.1, 2, 0.5],
            sd=1.5,
            alpha=pt.constant(alpha, dtype="float64"),
            prior=pm.Normal.dist(1, 2),
        )
    [mean], [offset] = model.replace_rvs_by_values([mean]), model.value_vars
    function = pytensor.function([offset], [mean, pt.grad(mean, offset), model.logp()], mode=PYTHON)
    value, slope, logp = function(0.7)
    assert logp == pytest.approx(stats.norm(1, 2).logpdf(value) + np.log(slope))


@pytest.mark.slow
def test_half_normal_data_give_the_whole_tail_without_divergences():
    y = stats.halfnorm.ppf((np.arange(40) + 0.5) / 40)
    with pm.Model():
        alpha, sd = pcp.PCSkewShape("alpha"), pm.math.exp(pm.Flat("log_sd"))
        mean = pcp.skew_normal_mean("mean", y, sd=sd, alpha=alpha)
        pcp.SkewNormal("y", mean=mean, sd=sd, alpha=alpha, observed=y)
        idata = sample(5000, nuts_sampler="nutpie", target_accept=0.9)
    exact = pcp.fit_skew_normal(y).shape
    assert_follows(draws_of(idata, "alpha"), exact.cdf, 0.035)
    assert np.mean(draws_of(idata, "alpha") > exact.ppf(0.975)) == pytest.approx(0.025, abs=0.01)
    assert idata.sample_stats["diverging"].mean() < 0.002
