"""Truncated normal draws by a branch-free inverse CDF, singly and in sequence."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtri_exp

from pymc_pcprior._normal_series import SQRT_2PI
from pymc_pcprior._numba.elementary import exp, horner, kernel, log, scalar
from pymc_pcprior._numba.normal import log_cdf_and_hazard, scaled_tail
from pymc_pcprior._typing import Floats

# The quantile with upper tail exp(-r^2 / 2) is r minus this series in r^(-1/2), to about 1e-6.
_QUANTILE_SERIES = tuple(
    Chebyshev.interpolate(lambda v: v**-2 + ndtri_exp(-(v**-4) / 2), 14, domain=[0.02, 0.925])
    .convert(kind=Polynomial)
    .coef
)


@scalar
def _rough_quantile(log_tail: float) -> float:
    """The point with this log-probability, of at most ``log(1/2)``, above it."""
    root = math.sqrt(-2 * log_tail)
    return root - horner(max(1 / math.sqrt(root), 0.02), _QUANTILE_SERIES) * min(1.0, 2500 / root)


@scalar
def quantile_above(mass: float, level: float) -> float:
    """A quantile, good to 1e-6, of a standard normal that is cut to its top ``mass``."""
    tail = mass * (1 - level)
    t = _rough_quantile(log(max(min(tail, 1 - tail), 1e-300)))
    return t if tail < 0.5 else -t


@scalar
def _upper_quantile(log_tail: float) -> float:
    upper = log_tail < -math.log(2)
    other = log(max(1 - exp(log_tail), 1e-17))
    level = log_tail if upper else other
    t = _rough_quantile(level)
    tail = scaled_tail(t)
    t += (log(tail) - t * t / 2 - level) * tail * SQRT_2PI  # One Newton step gives 1e-12.
    return t if upper else -t


@scalar
def _draw(margin: float, uniform: float) -> tuple[float, float]:
    """A standard normal above ``-margin``, and the log-probability of that event."""
    log_mass = log_cdf_and_hazard(margin)[0]
    return max(_upper_quantile(log_mass + log(1 - uniform)), -margin), log_mass


@kernel
def draws_above(margins: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
    """Standard normals above ``-margins``, and those events' log-probabilities, for a vector."""
    draws, log_masses = np.empty(margins.size), np.empty(margins.size)
    for i in range(margins.size):
        draws[i], log_masses[i] = _draw(margins[i], uniforms[i])
    return draws, log_masses


@kernel
def advance_block(
    margins: Floats, x: Floats, coupling: Floats, rules: Floats, log_weights: Floats
) -> None:
    """Draw a block of coordinates (rows) in turn, for a batch of proposals (columns).

    On entry ``margins`` holds what earlier blocks contribute and ``x`` holds uniforms. On return
    they hold each coordinate's excess over its bound, and its innovation. The columns of ``rules``
    are those of ``sequential_importance.Rules``.
    """
    for k in range(len(x)):
        row, innovations = margins[k], x[k]
        for j in range(k):
            factor, earlier = coupling[k, j], x[j]
            for i in range(row.size):
                row[i] += factor * earlier[i]
        offset, reach, gain, feedback, shift, constant, linear, quadratic = rules[k]
        for i in range(row.size):
            margin = offset + reach * row[i]
            t, log_mass = _draw(margin, innovations[i])
            log_weights[i] += log_mass + constant + margin * (linear + quadratic * margin)
            row[i], innovations[i] = margin + t, gain * t + feedback * margin + shift
