"""The standard skew-normal: its parameters, tails and quantiles."""

from functools import cache

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import Chebyshev, Polynomial
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.polynomial import polyfit
from pytensor.tensor import TensorVariable
from scipy.special import erfcx

from pymc_pcprior._normal_series import SHIFT
from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.elementary import leading, magnitude, polynomial, rows
from pymc_pcprior._pytensor.opaque import staged
from pymc_pcprior._special.normal import log_ndtr, scaled_tail
from pymc_pcprior._special.skewed_cdf import log_tail_from_parts, skewed_quantile
from pymc_pcprior._typing import Floats

#: The mean of a half-normal.
B = float(np.sqrt(2 / np.pi))
SKEWNESS_FACTOR = (4 - np.pi) / 2
MAX_SKEWNESS = float(SKEWNESS_FACTOR * (2 / (np.pi - 2)) ** 1.5)


def delta_of(alpha: TensorVariable) -> TensorVariable:
    """``alpha / sqrt(1 + alpha^2)``, without overflow."""
    capped = pt.maximum(pt.minimum(alpha, 2.0**30), -(2.0**30))
    return capped / pt.sqrt(1 + capped**2)


def mean_and_sd(alpha: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """The mean and standard deviation at location 0 and scale 1."""
    mean = B * delta_of(alpha)
    return mean, pt.sqrt(1 - mean**2)


def shape_of(skewness: TensorVariable, floor: float = 1e-150) -> TensorVariable:
    """The shape with this Pearson skewness; NaN if there is none.

    The cube root has no derivative at 0, so a skewness below ``floor`` is moved away by that much.
    """
    sign = pt.where(skewness < 0, -1.0, 1.0)
    size = sign * skewness + pt.where(sign * skewness < np.float64(floor), np.float64(floor), 0.0)
    ratio = (size / SKEWNESS_FACTOR) ** (1 / 3)
    return sign * ratio / pt.sqrt(B**2 - (1 - B**2) * ratio**2)


def log_pdf(x: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """The log-density."""
    return log_ndtr(alpha * x) - x * x / 2 + float(np.log(B))


@cache
def _short_tail_table() -> Floats:
    """``int_h^inf Phi(-delta w) exp((delta^2 w^2 + h^2 - w^2) / 2) dw / u^2``, to a relative 1e-10.

    The table is in powers of ``1 - delta``, for ``delta^2 >= 1/2``, and then of ``u = 1 / (h + SHIFT)``.
    """
    nodes, weights = np.polynomial.legendre.leggauss(40)

    def integral(u: Floats, gap: float) -> Floats:
        h = 1 / u - SHIFT
        length = 80 / (h + np.sqrt(h * h + 80))  # Over this stretch the weight falls by exp(-40).
        step = length * (nodes[:, None] + 1) / 2
        tail = erfcx((1 - gap) * (h + step) / np.sqrt(2)) / 2
        return weights @ (tail * np.exp(-step * (h + step / 2))) * length / (2 * u**2)

    gaps = (chebpts1(14) + 1) / 2 * (1 - np.sqrt(0.5))
    series = [Chebyshev.interpolate(integral, 20, [0, 1 / SHIFT], (gap,)) for gap in gaps]
    return polyfit(gaps, [row.convert(kind=Polynomial).coef for row in series], 13).astype(float)


def log_tail_and_slopes(
    x: TensorVariable, alpha: TensorVariable, *, upper: bool | TensorVariable
) -> tuple[TensorVariable, ...]:
    """The log-probability below ``x``, or above it, and its derivatives in ``x`` and ``alpha``."""
    h, a = pt.minimum(magnitude(x), np.float64(1e100)), magnitude(alpha)
    stretch = pt.sqrt(1 + a * a)
    tail, edge = scaled_tail(h), scaled_tail(a * h)
    # The short tails at (h, a) and (a h, 1 / a) add up to 2 Phi(-h) Phi(-a h). The table gives the
    # smaller one, and rows that share a shape share its coefficients.
    steep = a >= 1
    gap, factor = 1 - pt.where(steep, a, 1.0) / stretch, pt.where(steep, 1.0, a) / stretch
    coefficients = rows(polynomial(gap, leading(gap, *_short_tail_table())))
    smaller = (
        B * factor * staged(polynomial(1 / (staged(h * stretch) + SHIFT), [0, 0, *coefficients]))
    )
    value, x_slope, alpha_slope, _ = log_tail_from_parts(
        x,
        alpha,
        upper=upper,
        exponents=(h * h / 2, (a * h) ** 2 / 2),
        masses=(2 * tail, pt.where(steep, smaller, 2 * tail * edge - smaller)),
        densities=(B, B * edge),
        centre=pt.erf(h / np.sqrt(2)),
    )
    return with_derivatives(value, (x, x_slope), (alpha, alpha_slope)), x_slope, alpha_slope


def log_cdf(x: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """The log-CDF, right to 1e-10 (relative above 1) in both tails."""
    return log_tail_and_slopes(x, alpha, upper=False)[0]


def quantile(below: TensorVariable, above: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """The point with these probabilities on each side."""
    return skewed_quantile(
        log_tail_and_slopes, lambda exponent: pt.sqrt(2 * exponent), below, above, alpha
    )
