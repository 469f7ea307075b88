"""Tails of the standard normal."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._normal_series import SHIFT, SQRT_2PI, tail_series
from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.elementary import magnitude, polynomial
from pymc_pcprior._pytensor.opaque import staged


def scaled_tail(t: TensorVariable, limit: float = np.inf) -> TensorVariable:
    """``Phi(-t) exp(t^2 / 2)`` for ``0 <= t <= limit``, to a relative 1e-13.

    A Chebyshev series has no branches, so it beats ``erfcx``, which older JAX lacks as well.
    """
    return staged(polynomial(1 / (staged(t) + SHIFT), [0, *tail_series(limit)]))


def log_ndtr(x: TensorVariable) -> TensorVariable:
    """``log Phi(x)``, with value and derivative good to 1e-13 (relative above 1) for any ``x``."""
    left, exponent = x < 0, x * x / 2
    tail = scaled_tail(magnitude(x))
    # The floor keeps out subnormal numbers, which are slow.
    decay = pt.exp(pt.where(left, 0.0, -pt.minimum(exponent, 200)))
    scaled = pt.where(left, tail, 1 - tail * decay)
    value = pt.log(scaled) - pt.where(left, exponent, 0.0)
    return with_derivatives(value, (x, decay / (SQRT_2PI * scaled)))
