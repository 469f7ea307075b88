"""Exact Hamiltonian Monte Carlo on the truncated utilities (Pakman and Paninski, 2014).

Separated data under a vague prior turn the sites into walls, which leapfrog steps cannot follow.
This sampler has no step size, and its cost does not depend on how steep they are.
"""

import numpy as np

from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.ep import Propagated
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._numba.bounce import travel
from pymc_pcprior._typing import Floats

MAX_ROWS = 5000


class Bouncing:
    name, noisy = "bouncing hmc", True

    def __init__(self, latent: Latent) -> None:
        self._latent, self.frame = latent, latent.given_utilities
        self._cov = latent.factor @ latent.factor.T + np.eye(latent.size)
        self._hit_cost = 1.5e-9 * latent.size + 5e-8
        self.cost, self._max_hits = np.inf, 0

    def tune(
        self, ep: Propagated, chains: int, rng: np.random.Generator, max_cost: float
    ) -> Floats | None:
        """Warm up. Give up if a draw would take longer than ``max_cost``."""
        z = np.abs(ep.frame.mean + rng.standard_normal((chains, self._latent.size)))
        self._max_hits = int(2 * max_cost / self._hit_cost) + 1
        for _ in range(12):
            z, hits = self._move(z, rng)
            self.cost = hits * self._hit_cost + self._latent.pass_cost + 3e-6
            if self.cost > max_cost:
                return None
        # Staying put after too many hits is reversible, so the limit biases nothing.
        self._max_hits = int(50 * hits) + 1000
        return z

    def _move(self, z: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        z, factor = z.copy(), self._latent.factor
        velocities = rng.standard_normal(
            (len(z), factor.shape[1])
        ) @ factor.T + rng.standard_normal(z.shape)
        hits = []
        for position, velocity in zip(z, velocities, strict=True):
            check_clock()
            hits.append(
                travel(position, velocity, self._latent.mean, self._cov, np.pi / 2, self._max_hits)
            )
        return z, float(np.mean(hits))

    def advance(self, z: Floats, rng: np.random.Generator) -> Floats:
        return self._move(z, rng)[0]

    def centres(self, z: Floats) -> Floats:
        return self._latent.centres(z.T)
