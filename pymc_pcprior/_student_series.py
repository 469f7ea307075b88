"""A branch-free series for the tail of a Student t, for every number of degrees of freedom from 1."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from pymc_pcprior._typing import Floats


def _scaled_tail(y: Floats, nu: Floats) -> Floats:
    """``T(-x) (1 + x^2 / nu)^(nu / 2)`` at ``y = x / sqrt(1 + x^2 / nu)``."""
    share = y * y / nu
    exponent = -nu / 2 * np.log1p(-share)
    scaled = special.betaincc(0.5, nu / 2, share) / 2 * np.exp(np.minimum(exponent, 300))
    # Where the tail itself underflows, its hypergeometric series converges at once.
    far, k = exponent > 300, np.arange(20)[:, None]
    terms = np.cumprod((k + 0.5) / (nu[far] / 2 + 1 + k) * (1 - 1 / share[far]), axis=0)
    peak = special.poch(nu[far] / 2, 0.5) / np.sqrt(np.pi * nu[far])
    scaled[far] = peak / y[far] * (1 + terms.sum(0))
    return scaled


@cache
def tail_table(order: int, shift: float = 0) -> Floats:
    """Coefficients with ``T(-x) = (1 + x^2 / nu)^(-nu / 2) / (2 + y) * sum c[i, j] v^i T_j(2s - 1)``.

    Here ``x >= 0``, ``s = nu^(-1/2)``, ``y = x / sqrt(1 + x^2 / nu)``, ``T_j`` is Chebyshev's
    polynomial, and ``v = 2y (1 + 2s) / (2 + y) - 1`` runs over [-1, 1]. The relative error is below
    2e-8 at order 14, and 1e-11 at order 20.

    A ``shift`` is added to ``nu`` in ``s``, and scales ``y`` to match, so that ``y s`` stays
    ``x / sqrt(nu + x^2)``. A shift of 1 covers every ``nu > 0``.
    """
    nodes = chebyshev.chebpts1(order)
    points = np.append(-1, nodes[1:]) if shift else nodes  # Exact at x = 0.
    fraction, s = np.meshgrid((points + 1) / 2, (nodes + 1) / 2, indexing="ij")
    y = 2 * fraction / (1 + 2 * s - fraction)
    nu = s**-2 - shift
    values = _scaled_tail(y * s * np.sqrt(nu), nu) * (2 + y)
    by_power = np.linalg.solve(np.vander(points, increasing=True), values)
    return chebyshev.chebfit(nodes, by_power.T, order - 1).T.astype(float)
