"""Turn a divergence into a distance that stays accurate at the base value.

There the divergence is a difference of larger terms, and its root is 0 / 0 in the slope. The
divergence's *derivative* loses few digits, so a short series is fitted to that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import Chebyshev, Polynomial
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import derivative
from pymc_pcprior._pytensor.elementary import polynomial
from pymc_pcprior._pytensor.numpy_function import numpy_function
from pymc_pcprior._pytensor.opaque import opaque
from pymc_pcprior._typing import Floats
from pymc_pcprior.priors.distance import Distance

Divergence = Callable[[TensorVariable], TensorVariable]


class BaseSeries(NamedTuple):
    """Within ``radius`` of the base, ``KLD'(x) / t`` is this polynomial in ``t = x - base``."""

    radius: float
    coefficients: Floats


def fit_base_series(
    kld: Divergence, base: float, support: tuple[float, float]
) -> BaseSeries | None:
    """The series, or None if the divergence is not smooth and quadratic at the base."""
    if np.isinf(base):
        return None
    slope = numpy_function(lambda x: derivative(kld(x), x), 1)
    sides = np.sign(np.subtract(support, base))
    room = np.abs(np.subtract(support, base))[sides != 0].min()
    for radius in 0.08 * min(room, max(abs(base), 1)) * 0.25 ** np.arange(12):
        series = Chebyshev.interpolate(lambda t: slope(base + t) / t, 9, domain=radius * sides)
        if series.coef[0] > 0 and np.abs(series.coef[-2:]).max() < 1e-9 * series.coef[0]:
            return BaseSeries(radius, series.convert(kind=Polynomial).coef.astype(float))
    return None


def distance_from_kld(
    kld: Divergence, x: TensorVariable, base: float, series: BaseSeries | None, outwards: float
) -> Distance:
    """``sqrt(2 kld(x))``. ``outwards`` is the sign of a side of the base that lies in the support."""
    point = opaque(
        x
        if series is None
        else pt.where(pt.abs(x - base) < series.radius, base + outwards * series.radius, x)
    )
    divergence = kld(point)
    # Far out, a formula can reach inf - inf before its value overflows.
    value = pt.sqrt(
        2 * pt.where(pt.isnan(divergence) & ~pt.isnan(x), np.inf, pt.maximum(divergence, 0))
    )
    slope = derivative(divergence, point) / value
    if series is None:
        return Distance(value, slope)
    near = pt.abs(x - base) < series.radius
    t = opaque(pt.where(near, x - base, 0.0))
    sign = pt.where(pt.eq(t, 0), outwards, pt.sign(t))
    root = pt.sqrt(
        2 * polynomial(t, series.coefficients / np.arange(2, series.coefficients.size + 2))
    )
    return Distance(
        pt.where(near, sign * t * root, value),
        pt.where(near, sign * polynomial(t, series.coefficients) / root, slope),
    )
