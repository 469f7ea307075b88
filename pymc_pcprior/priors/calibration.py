"""Find the rate that gives a tail probability."""

from collections.abc import Sequence

import numpy as np
import scipy

from pymc_pcprior._typing import Floats


def rate_for_tail(distance: float, tail_prob: float, max_distances: Sequence[float]) -> float:
    """Solve ``P(d > distance) = tail_prob`` for a prior with equal mass on each of its sides."""
    bounds = np.asarray(max_distances)
    headroom = np.maximum(bounds - distance, 0)
    # As the rate falls to 0, a bounded distance becomes uniform.
    reachable = np.mean(np.maximum(1 - distance / bounds, 0))
    if not 0 < tail_prob < reachable:
        raise ValueError(
            f"tail_prob must lie in (0, {reachable:.6g}) for this threshold, got {tail_prob:g}."
            + (" A threshold nearer the base model allows more." if reachable < 1 else "")
        )
    untruncated = -np.log(tail_prob) / distance
    if np.isinf(bounds).all():
        return float(untruncated)

    def excess(log_rate: float) -> Floats:
        rate = np.exp(log_rate)
        truncation = np.mean(np.expm1(-rate * headroom) / np.expm1(-rate * bounds))
        return np.log(truncation / tail_prob) - rate * distance

    # Truncation only removes tail mass, so the untruncated rate is an upper bound.
    highest = np.log(untruncated) + 1
    return float(np.exp(scipy.optimize.brentq(excess, highest - 100, highest, xtol=1e-15)))
