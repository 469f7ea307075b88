"""Markov chains that run until their diagnostics pass, and Albert and Chib's (1993) sampler."""

from typing import Any

import numpy as np

from pymc_pcprior._diagnostics import r_hat_and_ess
from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._latent_gaussian import policy
from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.inference.ep import EPFit
from pymc_pcprior._latent_gaussian.protocols import Model, Sampler
from pymc_pcprior._latent_gaussian.solution import Settings, Solution
from pymc_pcprior._numba.truncated_normal import draws_above
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats

#: Chains advance together, so that each step is a matrix product.
CHAINS = 16
_MIN_LENGTH, _PROBES = 64, 32


class ChainSolution(Solution):
    """Chains that are doubled in length, and thinned, until the kept draws pass their checks."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        ep: EPFit,
        sampler: Sampler,
        position: Any,
        warm_up: bool,
    ) -> None:
        super().__init__(model, settings, ep)
        self.method, self.conditional = sampler.name, sampler.conditional
        self.point_masses = sampler.point_masses
        self._sampler, self._thin, self._handed_out = sampler, 1, 0
        length = max(-(-settings.draws // CHAINS), _MIN_LENGTH)
        advice = "Ask for fewer draws, or use method='ep'."
        size = self.conditional.state_mean.size
        check_memory(1.3 * size * CHAINS * length, "chains", advice)
        rng, kept = settings.generator("chains"), np.empty((length, CHAINS, size))
        if warm_up:
            position = self._run(position, kept[: length // 2], rng)
        position = self._run(position, kept, rng)
        # An R-hat of 1.01 is what nearly independent draws give at the default length.
        r_hat_limit = 1 + max(0.01, 2.5 / length)
        while True:
            r_hat, ess = r_hat_and_ess(_probes(kept))
            self.converged = r_hat < r_hat_limit and ess > CHAINS * length / 4
            doubled_cost = 2 * self._thin * CHAINS * length * sampler.cost
            if self.converged or doubled_cost > settings.max_seconds:
                break
            for new, old in enumerate(range(1 + length % 2, length, 2)):
                kept[new] = kept[old]
            self._thin *= 2
            position = self._run(position, kept[length // 2 :], rng)
        self._kept, self.component_means = kept, kept.reshape(-1, size).T
        self._position = self._latest = position
        self.diagnostics = {"r_hat": r_hat, "ess": ess, "thinning": self._thin}

    def _run(self, position: Any, kept: Floats, rng: np.random.Generator) -> Any:
        """Fill ``kept``, whose axes are (draw, chain, state), and return the last position."""
        label, show = f"Sampling ({self.method})", self.settings.progressbar
        with progress_bar(label, len(kept), show=show, delay=DELAY) as advance:
            for draw in kept:
                for _ in range(self._thin):
                    position = self._sampler.advance(position, rng)
                draw[:] = self._sampler.component_means(position).T
                advance(1)
        return position

    def draw_component_means(
        self, count: int, rng: np.random.Generator, *, reuse: bool = False
    ) -> Floats:
        length = -(-count // CHAINS)
        stored = self._kept[self._handed_out : self._handed_out + length * reuse]
        by_chain = np.empty((CHAINS, length, stored.shape[2]))
        draws = by_chain.swapaxes(0, 1)
        draws[: len(stored)] = stored
        position = self._run(self._latest if reuse else self._position, draws[len(stored) :], rng)
        if reuse:
            self._latest, self._handed_out = position, self._handed_out + len(stored)
        return by_chain.reshape(CHAINS * length, -1)[:count].T


def _probes(kept: Floats) -> Floats:
    """Some coordinates of the state, its length, and their spreads. Axes: (probe, chain, draw)."""
    chosen = kept[..., np.unique(np.linspace(0, kept.shape[2] - 1, _PROBES).astype(int))]
    chosen = (chosen - chosen.mean((0, 1))) / (chosen.std((0, 1)) + 1e-300)
    radius = np.sqrt(np.vecdot(kept, kept))
    return np.ascontiguousarray(np.dstack([chosen, np.abs(chosen[..., ::4]), radius]).T)


def positive_normals(means: Floats, rng: np.random.Generator) -> Floats:
    """Unit-variance normal draws around ``means``, given that they are positive."""
    check_clock()
    return means + draws_above(means.ravel(), rng.random(means.size))[0].reshape(means.shape)


class Gibbs(Sampler):
    """The chain's position is the mean of ``w`` given the utilities."""

    name = "gibbs"
    cost = np.inf

    def __init__(self, model: Model) -> None:
        self.conditional = model.given_utilities
        self.cost = policy.gibbs_cost(model.matvec_cost, model.size, self.conditional.width)

    def start(self, f: Floats, rng: np.random.Generator) -> Floats:
        """The position that follows these values of the sites."""
        return self.conditional.rmatvec(positive_normals(f, rng))

    def advance(self, position: Floats, rng: np.random.Generator) -> Floats:
        w = position + rng.standard_normal(position.shape)
        return self.start(self.conditional.mean[:, None] + self.conditional.matvec(w), rng)

    def component_means(self, position: Floats) -> Floats:
        return self.conditional.state(position)
