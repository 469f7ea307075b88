"""Tails of the standard normal."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor.tensor as pt
import scipy
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_pcprior.graph.derivatives import with_derivatives
from pymc_pcprior.graph.elementary import polynomial
from pymc_pcprior.graph.opaque import opaque, staged

SQRT_2PI = float(np.sqrt(2 * np.pi))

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


def bell(x: TensorVariable) -> TensorVariable:
    """``exp(-x^2 / 2)``, floored at 1e-87 because subnormal numbers are slow."""
    return pt.exp(-pt.minimum(x * x / 2, 200))


def log_ndtr_and_slope(x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """``log Phi(x)`` and its derivative, from one exponential and one logarithm."""
    # The series, the exponential and the logarithm each run best in a loop of their own.
    decay = staged(bell(staged(x)))
    x = opaque(x)
    left = x < 0
    tail = scaled_tail(pt.where(left, -x, x))
    scaled = pt.where(left, tail, 1 - tail * decay)
    slope = pt.where(left, 1.0, decay) / (SQRT_2PI * scaled)
    return pt.log(staged(scaled)) - staged(pt.where(left, x * x / 2, 0.0)), staged(slope)


def log_ndtr(x: TensorVariable) -> TensorVariable:
    """``log Phi(x)``, with value and derivative good to 1e-13 (relative above 1) for any ``x``."""
    value, slope = log_ndtr_and_slope(x)
    return with_derivatives(value, (x, slope))


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(18)


def tail_integrals(
    start: TensorVariable, integrands: Callable[[TensorVariable], list[TensorVariable]]
) -> list[TensorVariable]:
    """Integrate ``f(w) exp((start^2 - w^2) / 2)`` over ``w > start >= 0``, for slowly varying ``f``.

    The Gauss-Legendre rule spans the stretch over which the weight falls by ``exp(-27)``, so its
    relative error stays near 1e-11 however far out ``start`` is. Nodes run along a new first axis.
    """
    nodes, weights = (array.reshape(-1, *[1] * start.ndim) for array in (_NODES, _WEIGHTS))
    length = opaque(54 / (start + pt.sqrt(start * start + 54)))
    step = opaque(length * ((nodes + 1) / 2))
    weight = staged(pt.exp(staged(-step * (start + step / 2)))) * (weights / 2)
    return [length * (weight * value).sum(0) for value in integrands(opaque(start + step))]
