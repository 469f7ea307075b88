"""Hamiltonian Monte Carlo in the coordinates that EP whitens.

EP's Gaussian is integrated exactly, as a rotation. Only what the true sites add to it needs
leapfrog kicks, so a few steps give a nearly independent draw.
"""

from typing import NamedTuple

import numpy as np

from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.ep import Propagated
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._numba.leapfrog import gaussian_energy, kick_and_rotate
from pymc_pcprior._numba.sites import remainder
from pymc_pcprior._typing import Floats


class Position(NamedTuple):
    """A batch of points, with the log-ratio of the posterior to EP's Gaussian and its gradient."""

    w: Floats
    log_ratio: Floats
    gradient: Floats


class Hamiltonian:
    name = "hmc"
    #: Its draws are states themselves, with no Gaussian noise still to add.
    noisy = False

    def __init__(self, latent: Latent, ep: Propagated) -> None:
        self.frame, self._sites, self.steps = ep.frame.rounded(), (ep.frame.mean, *ep.sites), 1
        self.step_cost = 2 * latent.pass_cost + 2e-9 * latent.size + 4e-9 * self.frame.width + 1e-6

    @property
    def cost(self) -> float:
        return self.steps * self.step_cost

    def log_ratio(self, w: Floats) -> Floats:
        return remainder(self.frame.project(w), *self._sites)

    def at(self, w: Floats) -> Position:
        check_clock()
        work = self.frame.project(w)
        return Position(w, remainder(work, *self._sites), self.frame.pull(work))

    def transition(
        self, start: Position, rng: np.random.Generator, heat: float = 1.0
    ) -> tuple[Position, Floats]:
        """One update that keeps ``Gaussian * ratio^heat`` invariant, and its acceptance probabilities."""
        # A quarter turn is independent under the Gaussian. Jitter breaks resonances.
        angle = np.pi / 2 * rng.uniform(0.75, 1.25) / self.steps
        kick, point, momentum = heat * angle / 2, start, rng.standard_normal(start.w.shape)

        def energy(point: Position, kick: float) -> Floats:
            return gaussian_energy(point.w, momentum, point.gradient, kick) - heat * point.log_ratio

        before = energy(point, 0.0)
        with np.errstate(all="ignore"):  # An unstable trajectory is simply rejected.
            for size in [kick, *[2 * kick] * (self.steps - 1)]:
                point = self.at(kick_and_rotate(point.w, momentum, point.gradient, size, angle))
            chance = np.nan_to_num(np.exp(np.minimum(before - energy(point, kick), 0)))
        rejected = np.flatnonzero(rng.random(chance.size) >= chance)
        for new, old in zip(point, start, strict=True):
            new[..., rejected] = old[..., rejected]
        return point, chance

    def tune(self, chains: int, rng: np.random.Generator, max_steps: int) -> Position | None:
        """Warm up, and set the number of steps. Give up if ``max_steps`` are too few."""
        point, settled = self.at(0.5 * rng.standard_normal((self.frame.width, chains))), 0
        while settled < 6:
            chances = []
            for _ in range(3):
                point, chance = self.transition(point, rng)
                chances.append(chance)
            if np.mean(chances) > 0.75 and np.max(chances, axis=0).min() > 0.05:
                settled += 1
            elif self.steps >= max_steps:
                return None
            else:
                self.steps = min(
                    int(np.ceil(self.steps * (2 if np.mean(chances) < 0.1 else 1.25))), max_steps
                )
        return point

    def advance(self, point: Position, rng: np.random.Generator) -> Position:
        return self.transition(point, rng)[0]

    def centres(self, point: Position) -> Floats:
        return self.frame.state(point.w)
