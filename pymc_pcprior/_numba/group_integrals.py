"""The likelihood of each group, with its intercept integrated out by the trapezoid rule."""

import math
from typing import Any

import numpy as np

from pymc_pcprior._numba.elementary import exp, kernel, log
from pymc_pcprior._numba.normal import bend, log_cdf_and_hazard
from pymc_pcprior._typing import Floats

#: The rule ends where the log integrand is this far below its top.
_DROP = 12.0
_MAX_NEWTON_STEPS, _MAX_NODES = 200, 20_000


@kernel
def _mode(sites: Floats, signs: Floats, counts: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    """One group's most likely intercept for each draw, roughly, and the curvature there."""
    mode, slope, curvature = np.zeros(sigma.size), np.empty(sigma.size), np.empty(sigma.size)
    for _ in range(_MAX_NEWTON_STEPS):
        for c in range(sigma.size):
            curvature[c] = 1 / sigma[c] ** 2
            slope[c] = -mode[c] * curvature[c]
        for i in range(len(sites)):
            sign, count = signs[i], counts[i]
            for c in range(sigma.size):
                f = sites[i, c] + sign * mode[c]
                hazard = log_cdf_and_hazard(f)[1]
                slope[c] += count * sign * hazard
                curvature[c] += count * bend(f, hazard)
        unsettled = 0
        for c in range(sigma.size):
            mode[c] += slope[c] / curvature[c]
            unsettled += slope[c] ** 2 > 0.3 * curvature[c]
        if not unsettled:
            break
    return mode, curvature


@kernel
def group_integrals(
    sites: Floats, signs: Floats, counts: Floats, starts: Any, sigma: Floats, held_out: bool
) -> tuple[Floats, Floats]:
    """The log of the product over groups of ``E[prod_i Phi(sites[i] + signs[i] u)^counts[i]]``.

    Columns are draws, ``u`` is N(0, sigma^2), and each group's rows begin at one of ``starts``. With
    ``held_out``, the second result has the log probability of one observation of each site, given
    the rest of its group.
    """
    draws = sigma.size
    totals, left_out = np.zeros(draws), np.zeros((len(sites) * held_out, draws))
    values, widest = np.empty(sites.shape), np.empty(draws)
    top, height, mass, step = np.empty(draws), np.empty(draws), np.empty(draws), np.empty(draws)
    for group in range(starts.size - 1):
        start, end = starts[group], starts[group + 1]
        mode, curvature = _mode(sites[start:end], signs[start:end], counts[start:end], sigma)
        # Outcomes that are all alike make a cliff, which is steeper than the mode shows.
        cliff = 1 + math.log(counts[start:end].sum()) ** 2 / 3
        for c in range(draws):
            step[c], mass[c] = 0.9 / math.sqrt(max(curvature[c], cliff)), 0.0
        for side in (1, -1):
            for node in range(0 if side > 0 else 1, _MAX_NODES):
                for c in range(draws):
                    height[c] = -(((mode[c] + side * node * step[c]) / sigma[c]) ** 2) / 2
                    widest[c] = 0.0
                for i in range(start, end):
                    sign, count = signs[i], counts[i]
                    for c in range(draws):
                        f = sites[i, c] + sign * (mode[c] + side * node * step[c])
                        values[i - start, c] = value = log_cdf_and_hazard(f)[0]
                        height[c] += count * value
                if node == 0:
                    for c in range(draws):
                        top[c] = height[c]
                for i in range(start, end if held_out else start):
                    for c in range(draws):
                        left_out[i, c] += exp(min(height[c] - top[c] - values[i - start, c], 690.0))
                        widest[c] = max(widest[c], -values[i - start, c])
                remaining = 0
                for c in range(draws):
                    mass[c] += exp(min(height[c] - top[c], 690.0))
                    remaining += height[c] + widest[c] > top[c] - _DROP
                if not remaining:
                    break
        for c in range(draws):
            totals[c] += top[c] + log(mass[c] * step[c] / (sigma[c] * math.sqrt(2 * math.pi)))
        for i in range(start, end if held_out else start):
            for c in range(draws):
                left_out[i, c] = log(mass[c] / left_out[i, c])
    return totals, left_out
