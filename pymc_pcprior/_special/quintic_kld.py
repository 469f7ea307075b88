"""Battagliese and Liseo's closed form for the skew-normal KLD (their equations 7 and 8).

They regress ``log Phi`` on a quintic, so that the KLD needs only five skew-normal moments.
"""

from functools import cache

import numpy as np
import pytensor.tensor as pt
import scipy
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import derivative
from pymc_pcprior._pytensor.numpy_function import numpy_function
from pymc_pcprior._special.skew_normal import B
from pymc_pcprior._typing import Floats

_FITTING_RANGE = 3.0


@cache
def quintic_coefficients() -> Floats:
    """The least-squares quintic through ``log Phi`` on [-3, 3], constant term first."""
    points, weights = np.polynomial.legendre.leggauss(40)
    x = _FITTING_RANGE * points
    return np.polynomial.polynomial.polyfit(x, scipy.special.log_ndtr(x), 5, w=np.sqrt(weights))


def quintic_distance(alpha: TensorVariable) -> TensorVariable:
    """``sqrt(2 KLD)``. The intercept is taken as its limit, ``-log 2``, so that it is 0 at 0."""
    _, first, second, third, fourth, fifth = quintic_coefficients()
    square = alpha**2
    delta2 = square / (1 + square)
    odd = (
        first
        + third * square * (3 - delta2)
        + fifth * square**2 * (15 - 10 * delta2 + 3 * delta2**2)
    )
    per_square = B * odd / pt.sqrt(1 + square) + second + 3 * fourth * square
    return pt.where(alpha < 0, -alpha, alpha) * pt.sqrt(2 * per_square)


@cache
def quintic_peak() -> tuple[float, float]:
    """The shape at which the quintic distance stops growing, and its value there."""
    slope = numpy_function(lambda alpha: derivative(quintic_distance(alpha), alpha), 1)
    shape = scipy.optimize.brentq(slope, 1, 4.5, xtol=1e-14)
    return shape, float(numpy_function(quintic_distance, 1)(shape))
