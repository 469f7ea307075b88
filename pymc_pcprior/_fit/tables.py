"""The four columns in which every table describes a posterior."""

import numpy as np

from pymc_pcprior._typing import Floats


def interval_levels(prob: float) -> Floats:
    """The levels of the quantiles that end an equal-tailed interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie in (0, 1), got {prob}.")
    return np.array([1 - prob, 1 + prob]) / 2


def summary_columns(levels: Floats) -> list[str]:
    return ["mean", "sd", *(f"{100 * level:g}%" for level in levels)]


def describe(draws: Floats, levels: Floats) -> Floats:
    """The mean, the sd and the quantiles in place of the last axis. The draws may be infinite."""
    ordered = np.sort(draws)
    positions = np.round(levels * (draws.shape[-1] - 1)).astype(int)
    with np.errstate(invalid="ignore"):
        mean = ordered.mean(-1, keepdims=True).clip(ordered[..., :1], ordered[..., -1:])
        # Squares would overflow for columns in extreme units.
        reach = np.maximum(ordered[..., -1:] - ordered[..., :1], np.finfo(float).tiny)
        scaled = (ordered - mean) / reach
        sd = reach * np.sqrt(np.vecdot(scaled, scaled)[..., None] / draws.shape[-1])
    return np.concatenate([mean, sd, ordered[..., positions]], axis=-1)
