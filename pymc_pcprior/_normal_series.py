"""The normal tail: a branch-free series for the graphs and the Numba kernels, and normal scores."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtr

from pymc_pcprior._typing import Floats

SQRT_2PI = math.sqrt(2 * math.pi)
SHIFT = 5.5


def _scaled_tail(t: float) -> float:
    if t < 4:
        return math.erfc(t / math.sqrt(2)) * math.exp(t * t / 2) / 2
    fraction = t  # Laplace's continued fraction.
    for k in range(60, 0, -1):
        fraction = t + k / fraction
    return 1 / (SQRT_2PI * fraction)


@cache
def tail_series(limit: float = np.inf) -> Floats:
    """Coefficients ``c`` with ``Phi(-t) exp(t^2 / 2) = u (c[0] + c[1] u + ...)``.

    Here ``u = 1 / (t + SHIFT)``. The relative error is below 1e-13 for ``0 <= t <= limit``.
    """
    series = Chebyshev.interpolate(
        np.vectorize(lambda u: _scaled_tail(1 / u - SHIFT) / u),
        13 if limit <= 7 else 18,
        domain=[1 / (limit + SHIFT), 1 / SHIFT],
    )
    return series.convert(kind=Polynomial).coef.astype(float)


def at_normal_scores(distribution: Any, scores: Floats) -> Floats:
    """The quantiles at these normal scores, each taken from its own tail."""
    tails = ndtr(-np.abs(scores))
    return np.where(scores < 0, distribution.ppf(tails), distribution.isf(tails))
