"""Exact Hamiltonian motion of a Gaussian vector that is reflected at ``z = 0``."""

import math

import numpy as np

from pymc_pcprior._numba.elementary import kernel
from pymc_pcprior._typing import Floats


@kernel
def travel(
    z: Floats, velocity: Floats, mean: Floats, cov: Floats, duration: float, max_hits: int
) -> int:
    """Move ``z`` in place for ``duration < pi``, unless that takes ``max_hits``. Return the hits."""
    position, times = z.copy(), np.empty(z.size)
    for hits in range(max_hits):
        # With s = tan(t / 2), a boundary is reached where a quadratic in s vanishes.
        for i in range(z.size):
            speed, lead = velocity[i], position[i] - 2 * mean[i]
            discriminant = speed * speed + lead * position[i]
            root = math.sqrt(max(discriminant, 0.0)) + abs(speed)
            numerator, denominator = (position[i], root) if speed < 0 else (root, lead)
            times[i] = numerator / denominator if discriminant >= 0 and denominator > 0 else np.inf
        hit, s = -1, math.tan(duration / 2)
        for i in range(z.size):
            if times[i] < s:
                hit, s = i, times[i]
        cosine, sine = (1 - s * s) / (1 + s * s), 2 * s / (1 + s * s)
        for i in range(z.size):
            offset = position[i] - mean[i]
            position[i] = max(mean[i] + offset * cosine + velocity[i] * sine, 0.0)
            velocity[i] = velocity[i] * cosine - offset * sine
        if hit < 0:
            for i in range(z.size):
                z[i] = position[i]
            return hits
        duration -= 2 * math.atan(s)
        kick, normal = 2 * velocity[hit] / cov[hit, hit], cov[hit]
        for i in range(z.size):
            velocity[i] -= kick * normal[i]
    return max_hits
