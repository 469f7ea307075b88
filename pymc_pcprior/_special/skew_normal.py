"""The standard skew-normal: its parameters, tails and quantiles."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._normal_series import SQRT_2PI
from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.opaque import opaque, staged
from pymc_pcprior._pytensor.roots import increasing_root
from pymc_pcprior._special.normal import log_ndtr, scaled_tail, tail_integrals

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
    mean = opaque(B * delta_of(alpha))
    return mean, opaque(pt.sqrt(1 - mean**2))


def skewness_of(alpha: TensorVariable) -> TensorVariable:
    """Pearson's skewness."""
    mean, sd = mean_and_sd(alpha)
    return SKEWNESS_FACTOR * (mean / sd) ** 3


def shape_of(skewness: TensorVariable, floor: float = 1e-150) -> TensorVariable:
    """The shape with this Pearson skewness; NaN if there is none.

    The cube root has no derivative at 0, so a skewness below ``floor`` is moved away by that much.
    """
    sign = pt.where(skewness < 0, -1.0, 1.0)
    size = sign * skewness + pt.where(sign * skewness < floor, np.float64(floor), 0.0)
    ratio = (size / SKEWNESS_FACTOR) ** (1 / 3)
    return sign * ratio / pt.sqrt(B**2 - (1 - B**2) * ratio**2)


def log_pdf(x: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """The log-density."""
    return log_ndtr(alpha * x) - x * x / 2 + float(np.log(B))


def log_cdf_and_slope(
    x: TensorVariable, alpha: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """The log-CDF and its derivative in ``x``.

    The usual ``Phi(x) - 2 T(x, alpha)`` cancels in the short tail. Here every case is built from
    the short tail ``F(-h; a)``, with ``h = |x|`` and ``a = |alpha|``, integrated directly.
    """
    left, short = x < 0, pt.eq(x < 0, alpha >= 0)
    h = opaque(pt.minimum(pt.where(left, -x, x), np.float64(1e100)))
    a = pt.where(alpha < 0, -alpha, alpha)
    stretch = opaque(pt.sqrt(1 + a * a))
    delta, steep = opaque(a / stretch), opaque(a * h)
    [integral] = tail_integrals(h * stretch, lambda w: [staged(scaled_tail(delta * w))])

    # The tail beyond x is `mass * exp(-exponent)`. The derivatives carry the same factor.
    wedge, edge = B * integral / stretch, scaled_tail(steep)
    fade = pt.exp(-steep * steep / 2)
    exponent = (h * h + pt.where(short, steep * steep, 0.0)) / 2
    mass = pt.where(short, wedge, 2 * scaled_tail(h) - fade * wedge)
    density = B * pt.where(short, edge, 1 - fade * edge)
    shape_slope = -pt.where(short, 1.0, fade) / (np.pi * stretch * stretch)

    factor = pt.exp(-exponent)
    beyond = opaque(mass * factor)
    mostly_beyond = ~left & ~short & (beyond > 0.5)
    rest = pt.where(left, 0.0, pt.minimum(beyond, 0.75))
    direct = pt.where(left, mass, pt.erf(h / np.sqrt(2)) + factor * fade * wedge)
    use_direct = left | mostly_beyond
    direct = pt.where(use_direct, direct, 1.0)
    value = pt.where(use_direct, pt.log(direct) - pt.where(left, exponent, 0.0), pt.log1p(-rest))
    per_mass = opaque(pt.where(left, 1.0, factor) / pt.where(use_direct, direct, 1 - rest))
    slope = density * per_mass
    value = with_derivatives(value, (x, slope), (alpha, shape_slope * per_mass))
    return value, slope


def log_cdf(x: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """The log-CDF, right to 1e-10 (relative above 1) in both tails."""
    return log_cdf_and_slope(x, alpha)[0]


def quantile(below: TensorVariable, above: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """The point with these probabilities on each side."""
    sign = pt.where(below <= above, 1.0, -1.0)
    level, shape = pt.where(below <= above, below, above), sign * alpha
    level, shape = pt.broadcast_arrays(level, shape)
    log_level = pt.log(pt.where(level > 0, level, 0.5))
    # The log-CDF is concave, so Newton's method climbs straight up from these lower bounds.
    at_zero = pt.arctan2(np.float64(1), shape) / np.pi
    depth = pt.sqrt(
        2 * pt.maximum(pt.log(at_zero) - log_level, 1e-300) / (1 + pt.maximum(shape, 0) ** 2)
    )
    start = pt.where(level < at_zero, -depth, (level - at_zero) * SQRT_2PI / 2)

    def residual_and_slope(
        x: TensorVariable, log_level: TensorVariable, shape: TensorVariable
    ) -> tuple[TensorVariable, TensorVariable]:
        value, slope = log_cdf_and_slope(x, shape)
        return value - log_level, slope

    root = increasing_root(residual_and_slope, start, [log_level, shape], limit=40, n_steps=8)
    slope = log_cdf_and_slope(root, shape)[1]
    spread = 1 + shape**2
    shape_slope = pt.exp(-root * root * spread / 2 - log_level) / (np.pi * spread * slope)
    root = with_derivatives(root, (log_level, 1 / slope), (shape, shape_slope))
    return sign * pt.where(level > 0, root, -np.inf)
