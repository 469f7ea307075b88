"""Importance weights for a model whose noise is correlated in blocks."""

from functools import cache

import numpy as np

from pymc_pcprior._latent_gaussian.ep import Sites
from pymc_pcprior._latent_gaussian.linear import LinearFrame
from pymc_pcprior._normal_series import SQRT_2PI
from pymc_pcprior._numba.sites import averaged_remainder
from pymc_pcprior._typing import Floats

_SHIFTS, _BATCH = 64, 16


@cache
def _shifted_rules(points: int) -> tuple[Floats, Floats]:
    """Trapezoid rules for a normal expectation, with tails stretched, that interleave evenly."""
    t = 5.0 * ((np.arange(_SHIFTS * points) + 0.5) / (_SHIFTS * points) - 0.5)
    nodes = 2.5 * np.sinh(t)
    log_weights = np.log(2.5 * np.cosh(t) * 5.0 / (points * SQRT_2PI)) - nodes**2 / 2
    return nodes.reshape(points, -1).T.copy(), log_weights.reshape(points, -1).T.copy()


def _random_rules(spread: Floats, points: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """An unbiased rule for each block: nodes (block, variable, point) and their log weights."""
    blocks, _, width = spread.shape
    if width == 1:
        chosen = rng.integers(_SHIFTS, size=blocks)
        nodes, log_weights = _shifted_rules(points)
        return nodes[chosen, None], log_weights[chosen]
    half = rng.standard_normal((blocks, width, points // 2))
    return np.dstack([half, -half]), np.full((blocks, points), -np.log(points))


def blockwise_log_weights(
    frame: LinearFrame, sites: Sites, points: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Log weights for states from EP's Gaussian, and roughly the seconds that they take.

    Given the state, the blocks are independent. So each one's own variables are integrated out by
    a rule with this many points, and its noise no longer multiplies the others'.
    """
    alone = np.ones(frame.mean.size, bool)
    for rows, _, _ in frame.local:
        alone[rows] = False
    count = alone.sum()
    no_rule = np.empty((count, 1, 0)), np.empty((count, 0, 1)), np.zeros((count, 1))
    normals = rng.standard_normal((_BATCH, len(frame.state_root)))
    log_weights = np.full(_BATCH, frame.log_mass)
    for k, f in enumerate(frame.mean + normals @ frame.loadings.T):
        log_weights[k] += averaged_remainder(*(x[alone] for x in (f, *sites)), *no_rule)
        for rows, _, spread in frame.local:
            rules = _random_rules(spread, points, rng)
            log_weights[k] += averaged_remainder(*(x[rows] for x in (f, *sites)), spread, *rules)
    return log_weights, _BATCH * (4e-9 * points * (frame.mean.size + frame.width) + 5e-5)
