"""Steps of Hamiltonian Monte Carlo around a standard normal, for a batch of columns."""

import math

import numpy as np

from pymc_pcprior._numba.elementary import kernel
from pymc_pcprior._typing import Floats


@kernel
def kick_and_rotate(
    w: Floats, momentum: Floats, gradient: Floats, kick: float, angle: float
) -> Floats:
    """Return the new positions, and update the momenta in place."""
    moved, cosine, sine = np.empty(w.shape), math.cos(angle), math.sin(angle)
    for i in range(len(w)):
        for j in range(w.shape[1]):
            kicked = momentum[i, j] + kick * gradient[i, j]
            moved[i, j] = cosine * w[i, j] + sine * kicked
            momentum[i, j] = cosine * kicked - sine * w[i, j]
    return moved


@kernel
def gaussian_energy(w: Floats, momentum: Floats, gradient: Floats, kick: float) -> Floats:
    """Half the squared length of each position and its momentum, after a kick."""
    totals = np.zeros(w.shape[1])
    for i in range(len(w)):
        for j in range(w.shape[1]):
            totals[j] += (w[i, j] ** 2 + (momentum[i, j] + kick * gradient[i, j]) ** 2) / 2
    return totals
