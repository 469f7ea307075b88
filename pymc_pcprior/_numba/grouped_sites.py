"""EP's update of a site whose likelihood is ``Phi(f)^count``, by quadrature."""

import math

import numpy as np

from pymc_pcprior._numba.elementary import exp, kernel, log
from pymc_pcprior._numba.normal import bend, log_cdf_and_hazard
from pymc_pcprior._numba.sites import cavity
from pymc_pcprior._typing import Floats

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
#: The integral ends where the log density is this far below its top.
_DROP = 30.0
_MAX_STEPS = 200


@kernel
def _log_tilted(f: float, mean: float, variance: float, count: float) -> tuple[float, float, float]:
    """The log of the cavity times the likelihood, its slope, and minus its curvature."""
    log_mass, hazard = log_cdf_and_hazard(f)
    return (
        count * log_mass - (f - mean) ** 2 / (2 * variance),
        count * hazard - (f - mean) / variance,
        count * bend(f, hazard) + 1 / variance,
    )


@kernel
def tilted_moments(
    mean: float, variance: float, count: float, guess: float
) -> tuple[float, float, float]:
    """The log mass, mean and variance of ``N(f; mean, variance) Phi(f)^count``.

    It is log-concave but may end in a cliff, so each side of the mode has its own rule. Newton's
    method cannot fail: the slope is convex, and each end is approached from outside.
    """
    mode = guess
    for _ in range(_MAX_STEPS):
        top, slope, curvature = _log_tilted(mode, mean, variance, count)
        if slope * slope < 1e-6 * curvature:
            break
        mode += slope / curvature
    mass, first, second = 0.0, 0.0, 0.0
    for side in (-1.0, 1.0):
        reach = side * math.sqrt(2 * _DROP * variance)
        for _ in range(_MAX_STEPS):
            value, slope, _ = _log_tilted(mode + reach, mean, variance, count)
            if value > top - _DROP - 0.1:
                break
            reach += (top - _DROP - value) / slope
        for k in range(_NODES.size):
            x = reach * (1 + _NODES[k]) / 2
            value = _log_tilted(mode + x, mean, variance, count)[0]
            weight = abs(reach) / 2 * _WEIGHTS[k] * exp(value - top)
            mass, first, second = mass + weight, first + weight * x, second + weight * x * x
    log_mass = top + log(mass) - log(2 * math.pi * variance) / 2
    return log_mass, mode + first / mass, second / mass - (first / mass) ** 2


@kernel
def propagate_whole(
    means: Floats,
    variances: Floats,
    precisions: Floats,
    shifts: Floats,
    counts: Floats,
    step: float,
) -> float:
    """As ``sites.propagate``, but a cavity lacks the whole site."""
    total = 0.0
    for i in range(means.size):
        precision, shift = precisions[i], shifts[i]
        mean, variance, stand_in = cavity(means[i], variances[i], precision, shift)
        log_mass, new_mean, new_variance = tilted_moments(mean, variance, counts[i], means[i])
        total += log_mass - stand_in
        new_precision = max(1 / new_variance - 1 / variance, 0.0)
        new_shift = new_precision * new_mean + (new_mean - mean) / variance
        precisions[i] += step * (new_precision - precision)
        shifts[i] += step * (new_shift - shift)
    return total
