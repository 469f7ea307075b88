"""Tails of the standard normal."""

from functools import cache

import numpy as np
import scipy
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_pcprior.graph.elementary import polynomial
from pymc_pcprior.graph.opaque import opaque

_SHIFT = 5.5


@cache
def _tail_series(limit: float) -> NDArray[np.float64]:
    def scaled(u: NDArray[np.float64]) -> NDArray[np.float64]:
        return scipy.special.erfcx((1 / u - _SHIFT) / np.sqrt(2)) / (2 * u)

    degree = 13 if limit <= 7 else 18
    series = Chebyshev.interpolate(scaled, degree, domain=[1 / (limit + _SHIFT), 1 / _SHIFT])
    return series.convert(kind=Polynomial).coef


def scaled_tail(t: TensorVariable, limit: float = np.inf) -> TensorVariable:
    """``Phi(-t) exp(t^2 / 2)`` for ``0 <= t <= limit``, to a relative 1e-13.

    A Chebyshev series has no branches, so it beats ``erfcx``, which older JAX lacks as well.
    """
    u = opaque(1 / (t + _SHIFT))
    return u * polynomial(u, _tail_series(limit))
