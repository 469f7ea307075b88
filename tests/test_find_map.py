import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import optimize, stats

import pymc_pcprior as pcp
from tests.helpers import PYTHON

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("error:The optimizer did not converge"),
]


def quantiles(alpha, n):
    return stats.skewnorm(alpha).ppf((np.arange(n) + 0.5) / n)


def profile_mode(y, theta):
    """The shape at the mode, for a flat mean and sd, by SciPy's density and a grid of shapes."""
    prior = pcp.PCSkewShape.frozen(theta)

    def loss(v, alpha):
        return -stats.skewnorm.logpdf(y, alpha, v[0], np.exp(v[1])).sum() - prior.logpdf(alpha)

    start = [y.mean(), np.log(y.std())]
    grid = np.sinh(np.linspace(-3, 3, 13))
    fits = [optimize.minimize(loss, start, args=(alpha,)) for alpha in grid]
    best = np.argmin([fit.fun for fit in fits])
    if grid[best] == 0:
        return 0.0
    return optimize.minimize(lambda v: loss(v, v[2]), [*fits[best].x, grid[best]]).x[2]


@pytest.mark.slow
def test_each_of_many_shapes_gets_its_own_side():
    shapes, thetas = [5, -5, 0, 0.7, -3, 5], np.array([0.5, 0.5, 0.5, 2, 0.5, 15])
    samples = [500 + 20 * quantiles(alpha, 400) for alpha in shapes]
    expected = [profile_mode(y, theta) for y, theta in zip(samples, thetas, strict=True)]
    assert list(np.sign(expected)) == [1, -1, 0, 0, -1, 1]
    with pm.Model() as model:
        mean, sd = pm.Flat("mean", shape=12), pm.HalfFlat("sd", shape=12)
        alpha = pcp.PCSkewShape("alpha", np.tile(thetas, 2))
        pcp.SkewNormal("y", mean=mean, sd=sd, alpha=alpha, observed=np.tile(samples, (2, 1)).T)
        mode = pcp.find_MAP(progressbar=False)
    np.testing.assert_allclose(mode["alpha"], np.tile(expected, 2), rtol=0.01, atol=1e-6)
    assert set(mode) == {"mean", "sd", "alpha", "sd_log__", "alpha_asinh__"}
    assert all(value is None for value in model.rvs_to_initial_values.values())


def test_opposite_sides_truncation_and_held_variables():
    with pm.Model(), pytensor.config.change_flags(mode=PYTHON):
        a = pm.Truncated("a", pcp.PCCorrelation.dist(), lower=-0.1, upper=0.7)
        b, held = pcp.PCCorrelation("b"), pcp.PCCorrelation("held")
        pm.Poisson("count", 3)
        pm.Normal("y", a * b + 0 * held, 0.01, observed=-0.3)
        mode = pcp.find_MAP({"held": 0.2}, vars=[a, b], progressbar=False)
    assert mode["a"] > 0
    assert mode["a"] * mode["b"] == pytest.approx(-0.3, abs=0.002)
    assert mode["held"] == pytest.approx(0.2)


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_a_dims_model():
    import pymc.dims as pmd

    from pymc_pcprior import dims

    with pm.Model(coords={"k": [0, 1]}), pytensor.config.change_flags(mode=PYTHON):
        rho = dims.PCCorrelation("rho", dims="k")
        pmd.Normal("y", rho**3, 0.001, observed=pmd.as_xtensor([0.216, -0.125], dims=("k",)))
        assert pcp.find_MAP()["rho"] == pytest.approx([0.6, -0.5], abs=0.001)
