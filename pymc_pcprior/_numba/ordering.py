"""Cholesky factors of ``F F' + I`` that take the most constrained coordinate first."""

import math

import numpy as np
from numpy.typing import NDArray

from pymc_pcprior._numba.elementary import kernel
from pymc_pcprior._numba.normal import log_cdf_and_hazard
from pymc_pcprior._typing import Floats


@kernel
def _choose(
    means: Floats, variances: Floats, order: NDArray[np.int64], first: int
) -> tuple[int, float]:
    """Swap the tightest remaining coordinate to ``first``. Return its old place and mean innovation."""
    best, lowest = first, np.inf
    for i in range(first, means.size):
        key = means[i] * abs(means[i]) / max(variances[i], 1.0)
        if key < lowest:
            best, lowest = i, key
    means[first], means[best] = means[best], means[first]
    variances[first], variances[best] = variances[best], variances[first]
    order[first], order[best] = order[best], order[first]
    return best, log_cdf_and_hazard(means[first] / math.sqrt(max(variances[first], 1.0)))[1]


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def ordered_dense(gram: Floats, means: Floats) -> tuple[NDArray[np.int64], Floats]:
    """The order and the lower factor, from ``gram = F F'``."""
    n = means.size
    order, means, variances, lower = np.arange(n), means.copy(), np.empty(n), np.zeros((n, n))
    for i in range(n):
        variances[i] = gram[i, i] + 1
    for k in range(n):
        chosen, innovation = _choose(means, variances, order, k)
        for j in range(k):
            lower[k, j], lower[chosen, j] = lower[chosen, j], lower[k, j]
        lower[k, k] = math.sqrt(max(variances[k], 1.0))
        for i in range(k + 1, n):
            entry = (gram[order[k], order[i]] - _dot(lower[i, :k], lower[k, :k])) / lower[k, k]
            lower[i, k] = entry
            means[i] += entry * innovation
            variances[i] -= entry * entry
    return order, lower


@kernel
def ordered_low_rank(
    rows: Floats, means: Floats, root: Floats, state: Floats
) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Order one pool of the rows of ``F``. Return the order, the factor's diagonal and the gains.

    Below its diagonal the factor is ``row[i] @ gain[k]``. ``root`` and ``state`` are a square root
    of the covariance, and the mean, of a Kalman filter that runs on from pool to pool. Potter's
    update of the root stays accurate under vague priors.
    """
    n, rank = rows.shape
    order, means, variances = np.arange(n), means.copy(), np.ones(n)
    diagonal, gains, seen = np.empty(n), np.zeros((n, rank)), np.empty(rank)
    for i in range(n):
        means[i] += _dot(rows[i], state)
        for j in range(rank):
            variances[i] += _dot(root[j], rows[i]) ** 2
    for k in range(n):
        innovation = _choose(means, variances, order, k)[1]
        gain = gains[k]
        for j in range(rank):
            seen[j] = _dot(root[j], rows[order[k]])
        diagonal[k] = math.sqrt(1 + _dot(seen, seen))
        for j in range(rank):
            for i in range(rank):
                gain[i] += seen[j] / diagonal[k] * root[j, i]
        for j in range(rank):
            state[j] += gain[j] * innovation
            for i in range(rank):
                root[j, i] -= seen[j] / (diagonal[k] + 1) * gain[i]
        for i in range(k + 1, n):
            entry = _dot(rows[order[i]], gain)
            means[i] += entry * innovation
            variances[i] -= entry * entry
    return order, diagonal, gains
