"""Run Markov chains until their diagnostics pass."""

from typing import Any, Protocol

import numpy as np

from pymc_pcprior.diagnostics import r_hat_and_ess
from pymc_pcprior.floats import Floats
from pymc_pcprior.inputs.limits import check_memory
from pymc_pcprior.orthant.ep import Propagated
from pymc_pcprior.orthant.latent import Frame, Latent
from pymc_pcprior.orthant.solution import Settings, Solution
from pymc_pcprior.progress import DELAY, progress_bar

#: Chains advance together, so that each step is a matrix product.
CHAINS = 16
_MIN_LENGTH, _PROBES = 64, 32


class Sampler(Protocol):
    name: str
    noisy: bool
    frame: Frame

    @property
    def cost(self) -> float:
        """Roughly the seconds that one step of one chain takes."""

    def advance(self, position: Any, rng: np.random.Generator, /) -> Any: ...

    def centres(self, position: Any, /) -> Floats: ...


class ChainSolution(Solution):
    """Chains that are doubled in length, and thinned, until the kept draws pass their checks."""

    def __init__(
        self,
        latent: Latent,
        settings: Settings,
        ep: Propagated,
        sampler: Sampler,
        position: Any,
        warm_up: bool,
    ) -> None:
        super().__init__(latent, settings, ep)
        self.method, self.frame, self.noisy = sampler.name, sampler.frame, sampler.noisy
        self._sampler, self._position, self._thin, self._handed_out = sampler, position, 1, 0
        length = max(-(-settings.draws // CHAINS), _MIN_LENGTH)
        advice = "Ask for fewer draws, or use method='ep'."
        check_memory(3 * self.frame.state_mean.size * CHAINS * length, "chains", advice)
        rng = settings.generator("chains")
        if warm_up:
            self._position, _ = self._run(self._position, length // 2, rng)
        self._position, kept = self._run(self._position, length, rng)
        # An R-hat of 1.01 is what nearly independent draws give at the default length.
        r_hat_limit = 1 + max(0.01, 2.5 / length)
        while True:
            r_hat, ess = r_hat_and_ess(self._probes(kept))
            self.converged = r_hat < r_hat_limit and ess > CHAINS * length / 4
            if (
                self.converged
                or 2 * self._thin * CHAINS * length * sampler.cost > settings.max_seconds
            ):
                break
            self._position, more = self._run(self._position, length, rng)
            kept, self._thin = (
                np.concatenate([kept, more], axis=2)[..., 1::2].copy(),
                2 * self._thin,
            )
        self._kept, self.centres = kept, kept.reshape(len(kept), -1)
        self._latest = self._position
        self.diagnostics = {"r_hat": r_hat, "ess": ess, "thinning": self._thin}

    @staticmethod
    def _probes(kept: Floats) -> Floats:
        """Some coordinates of the state, its distance from the mean, and their spreads."""
        chosen = kept[np.unique(np.linspace(0, len(kept) - 1, _PROBES).astype(int))]
        chosen = (chosen - chosen.mean((1, 2), keepdims=True)) / (
            chosen.std((1, 2), keepdims=True) + 1e-300
        )
        radius = np.einsum("ijk,ijk->jk", kept, kept)
        return np.concatenate([chosen, np.abs(chosen[::4]), np.sqrt(radius)[None]])

    def _run(self, position: Any, length: int, rng: np.random.Generator) -> tuple[Any, Floats]:
        """The last position, and centres with axes (state, chain, draw)."""
        kept = np.empty((length, self.frame.state_mean.size, CHAINS))
        with progress_bar(
            f"Sampling ({self.method})", length, show=self.settings.progressbar, delay=DELAY
        ) as advance:
            for draw in kept:
                for _ in range(self._thin):
                    position = self._sampler.advance(position, rng)
                draw[:] = self._sampler.centres(position)
                advance(1)
        return position, np.ascontiguousarray(kept.transpose(1, 2, 0))

    def new_centres(self, count: int, rng: np.random.Generator, *, reuse: bool = False) -> Floats:
        length = -(-count // CHAINS)
        stored = self._kept[..., self._handed_out : self._handed_out + length * reuse]
        start = self._latest if reuse else self._position
        position, more = self._run(start, length - stored.shape[2], rng)
        if reuse:
            self._latest, self._handed_out = position, self._handed_out + stored.shape[2]
        return np.concatenate([stored, more], axis=2).reshape(len(stored), -1)[:, :count]
