import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import pymc_pcprior as pcp
from tests.helpers import DEFAULT, assert_close

SHAPES = np.array([-1e12, -40, -1, 0, 1e-6, 0.4, 3, 1e4])
EXACT = pcp.JeffreysSkewShape.frozen()


def log_root_information(alpha):
    scale = max(1, abs(alpha))
    integral = mp.quad(
        lambda s: (
            s**2 * mp.npdf(s / scale) * mp.npdf(alpha * s / scale) ** 2 / mp.ncdf(alpha * s / scale)
        ),
        [-14, -3, 0, 3, 14],
    )
    return mp.log(integral / mp.mpf(scale) ** 3) / 2


@pytest.mark.parametrize("mode", [DEFAULT, "JAX"])
def test_density_is_the_root_of_the_information(mode):
    x = pt.dvector()
    logp = pm.logp(pcp.JeffreysSkewShape.dist(), x)
    values, slopes = pytensor.function([x], [logp, pt.grad(logp.sum(), x)], mode=mode)(SHAPES)
    expected = np.array([float(log_root_information(alpha)) for alpha in SHAPES])
    assert_close(values - values[3], expected - expected[3], 1e-9)
    assert_close(slopes, (EXACT.logpdf(SHAPES + 1e-5) - EXACT.logpdf(SHAPES - 1e-5)) / 2e-5, 1e-8)
    draws = pm.draw(pcp.JeffreysSkewShape.dist(size=2000), random_seed=1, mode=mode)
    assert stats.kstest(draws, EXACT.cdf).pvalue > 1e-3


def test_cdf_is_the_integral_of_the_density():
    for x in (-40, 0, 3, np.inf):
        mass = integrate.quad(
            lambda u: EXACT.pdf(np.sinh(u)) * np.cosh(u), -80, min(np.arcsinh(x), 80)
        )[0]
        assert EXACT.cdf(x) == pytest.approx(mass, abs=1e-9)
    levels = np.array([1e-30, 0.01, 0.5, 0.7])
    assert_close(EXACT.logsf(EXACT.isf(levels)), np.log(levels), 1e-11)


def test_approximation_is_the_papers_t():
    prior, t = pcp.JeffreysSkewShape.frozen(approximate=True), stats.t(0.5, scale=np.pi / 2)
    assert_close(prior.logpdf(SHAPES), t.logpdf(SHAPES), 1e-12)
    assert_close(prior.logcdf(SHAPES), t.logcdf(SHAPES), 1e-10)
