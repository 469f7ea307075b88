"""Independent draws from the posterior, with a forecast of what they cost."""

from contextlib import closing

import numpy as np

from pymc_pcprior._latent_gaussian.clock import TooCostlyError, check_clock, time_limit
from pymc_pcprior._latent_gaussian.ep import Propagated
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._latent_gaussian.solution import Settings, Solution
from pymc_pcprior._latent_gaussian.tilting import MAX_DENSE_ROWS, Tilting, can_tilt
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats

_ALTERNATIVE = "method='auto' switches to MCMC, and method='ep' is a fast approximation."


def _duration(seconds: float) -> str:
    for unit, length in {"years": 3.156e7, "days": 86400, "hours": 3600, "minutes": 60}.items():
        if seconds > 2 * length:
            return f"{seconds / length:.2g} {unit}"
    return f"{seconds:.2g} seconds"


class ExactSolution(Solution):
    """Nothing is drawn until a draw or a summary is asked for."""

    method = "exact"

    def __init__(self, latent: Latent, settings: Settings, ep: Propagated | None = None) -> None:
        if not can_tilt(latent):
            raise TooCostlyError(
                f"Exact draws are out of reach with {latent.size} latent utilities: beyond "
                f"{MAX_DENSE_ROWS}, they need a regression with few columns. {_ALTERNATIVE}"
            )
        super().__init__(latent, settings, ep)
        try:
            self._tilting = Tilting(latent)
        except FloatingPointError:
            raise TooCostlyError(
                "Exact draws would be spoiled by rounding, because the prior is over 10,000 times wider "
                f"than the posterior. Rescale the columns, or use the default prior. {_ALTERNATIVE}"
            ) from None
        self._acceptance = float(
            np.exp(np.clip(self.ep.log_evidence - self._tilting.log_bound, -600, 0))
        )
        #: Roughly the seconds that one draw takes.
        self.cost = self._tilting.proposal_cost() / self._acceptance
        self.frame, self.diagnostics = latent.given_utilities, {"acceptance": self._acceptance}

    def check_cost(self, count: int, acceptance: float | None = None) -> None:
        """Refuse draws that would take too long, at the forecast acceptance rate or at this one."""
        acceptance = acceptance or self._acceptance
        seconds = count * self.cost * self._acceptance / acceptance
        if seconds > self.settings.max_seconds:
            raise TooCostlyError(
                f"{count} exact draws would take about {_duration(seconds)}, because only "
                f"{acceptance:.1e} of the proposals are accepted; max_seconds is "
                f"{self.settings.max_seconds:g}. {_ALTERNATIVE}"
            )

    def new_centres(self, count: int, rng: np.random.Generator, *, reuse: bool = False) -> Floats:
        self.check_cost(count)
        size = int(min(self._tilting.factor.batch_size, 1.15 * count / self._acceptance + 16))
        parts, accepted, proposed = [], 0, 0
        batches = self._tilting.batches(size, rng, threaded=count * self.cost > 0.1)
        bar = progress_bar("Exact draws", count, show=self.settings.progressbar, delay=DELAY)
        with bar as advance, closing(batches), time_limit(self.settings.max_seconds):
            while accepted < count:
                check_clock()
                # The forecast rests on EP, and may prove too hopeful.
                self.check_cost(count, 2 * (accepted + 10) / (proposed + 1))
                utilities = next(batches)[:, : count - accepted]
                accepted, proposed = accepted + utilities.shape[1], proposed + size
                if utilities.size:
                    parts.append(self.latent.centres(utilities))
                advance(utilities.shape[1])
        return np.hstack(parts)
