"""Tails of the standard normal."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._normal_series import SHIFT, SQRT_2PI, tail_series
from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.elementary import leading, polynomial
from pymc_pcprior._pytensor.opaque import opaque, staged


def scaled_tail(t: TensorVariable, limit: float = np.inf) -> TensorVariable:
    """``Phi(-t) exp(t^2 / 2)`` for ``0 <= t <= limit``, to a relative 1e-13.

    A Chebyshev series has no branches, so it beats ``erfcx``, which older JAX lacks as well.
    """
    u = opaque(1 / (t + SHIFT))
    return u * polynomial(u, tail_series(limit))


def log_ndtr(x: TensorVariable) -> TensorVariable:
    """``log Phi(x)``, with value and derivative good to 1e-13 (relative above 1) for any ``x``."""
    x = staged(x)
    left, exponent = x < 0, x * x / 2
    tail = scaled_tail(pt.where(left, -x, x))
    # The floor keeps out subnormal numbers, which are slow.
    decay = staged(pt.exp(staged(pt.where(left, 0.0, -pt.minimum(exponent, 200)))))
    right = staged(x) >= 0
    scaled = staged(pt.where(right, 1 - staged(tail) * decay, staged(tail)))
    value = staged(pt.log(scaled)) - pt.where(right, 0.0, staged(x) ** 2 / 2)
    return with_derivatives(value, (x, decay / (SQRT_2PI * scaled)))


def tail_integrals(
    start: TensorVariable,
    integrands: Callable[[TensorVariable], list[TensorVariable]],
    order: int = 18,
) -> list[TensorVariable]:
    """Integrate ``f(w) exp((start^2 - w^2) / 2)`` over ``w > start >= 0``, for slowly varying ``f``.

    The Gauss-Legendre rule spans the stretch over which the weight falls by ``exp(-27)``, so its
    relative error stays near 1e-11 however far out ``start`` is. Nodes run along a new first axis.
    """
    nodes, weights = leading(start, *np.polynomial.legendre.leggauss(order))
    length = opaque(54 / (start + pt.sqrt(start * start + 54)))
    step = opaque(length * ((nodes + 1) / 2))
    weight = staged(pt.exp(staged(-step * (start + step / 2)))) * (weights / 2)
    return [length * (weight * value).sum(0) for value in integrands(opaque(start + step))]
