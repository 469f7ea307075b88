"""The log-probability of the orthant, by importance sampling with checked weights."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pymc_pcprior._diagnostics import pareto_k
from pymc_pcprior._latent_gaussian.blockwise import blockwise_log_weights
from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.ep import Propagated
from pymc_pcprior._latent_gaussian.guided import Guided
from pymc_pcprior._latent_gaussian.hmc import Hamiltonian
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._latent_gaussian.linear import LinearFrame
from pymc_pcprior._latent_gaussian.tilting import Tilting, can_tilt
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats

#: Gives a batch of log weights and roughly the seconds that they took.
Weigher = Callable[[np.random.Generator], tuple[Floats, float]]

_FEWEST, _PILOT = 48, 1000
_MAX_ANNEALING_COST = 60.0


class UnreliableEvidenceError(RuntimeError):
    """No proposal's weights passed their checks."""


class Evidence(NamedTuple):
    log: float
    #: The standard error; NaN for an approximation.
    error: float
    kind: str


class _Sample:
    """Log weights from one proposal."""

    def __init__(
        self,
        weigher: Weigher,
        rng: np.random.Generator,
        kind: str,
        advance: Callable[[float], None],
    ) -> None:
        self._weigher, self._rng, self.kind, self._advance = weigher, rng, kind, advance
        self.log_weights, self.cost = np.empty(0), 0.0
        #: The log of the largest possible weight.
        self.log_bound = np.inf

    def grow(self, count: float, budget: float) -> "_Sample":
        parts, total = [self.log_weights], self.log_weights.size
        while total < count and (self.cost < budget or total < _FEWEST):
            log_weights, cost = self._weigher(self._rng)
            parts.append(log_weights)
            total, self.cost = total + log_weights.size, self.cost + cost
            self._advance(1)
            check_clock()
        self.log_weights = np.concatenate(parts)
        weights = np.exp(self.log_weights - self.log_weights.max())
        self.log_mean = float(self.log_weights.max() + np.log(weights.mean()))
        #: The weights' coefficient of variation.
        self.spread = float(weights.std() / weights.mean())
        self.error = self.spread / np.sqrt(total)
        return self

    def is_tame(self, max_spread: float) -> bool:
        """Whether the weights' spread can be believed."""
        count = self.log_weights.size
        if np.log(count / 20) > self.log_bound - self.log_mean:
            return True  # Enough of them to see the effect of weights at the bound.
        # The tail's shape is too noisy to judge by if the weights are few or nearly equal.
        if count < _PILOT or self.log_weights.max() - self.log_mean < 0.7:
            return self.spread < min(max_spread, 0.8)
        return self.spread < max_spread and pareto_k(self.log_weights) < 0.5


#: Takes a first sample from a weigher, under the name of its kind.
Pilot = Callable[[Weigher, str], _Sample]
#: Pilot samples, each with the spread that its weights may have.
Candidates = Iterator[tuple[_Sample, float]]


def _annealed(sampler: Hamiltonian, stages: int) -> Weigher:
    """Draw from EP's Gaussian, and move to the posterior in stages (Neal, 2001)."""
    frame = sampler.frame
    count = int(np.clip(2**19 // max(frame.width, frame.mean.size), 16, 256))
    if count * stages * sampler.cost > 0.2:  # One batch should not be more than is needed.
        count = min(count, _FEWEST)
    heats = np.linspace(0, 1, stages + 1) ** 2

    def weigh(rng: np.random.Generator) -> tuple[Floats, float]:
        w = rng.standard_normal((frame.width, count))
        if stages == 1:
            return frame.log_mass + sampler.log_ratio(w), count * sampler.step_cost / 2
        point = sampler.at(w)
        log_weights = frame.log_mass + heats[1] * point.log_ratio
        for heat, rise in zip(heats[1:-1], np.diff(heats)[1:], strict=True):
            point = sampler.transition(point, rng, heat)[0]
            log_weights += rise * point.log_ratio
        return log_weights, count * stages * sampler.cost

    return weigh


def _islands(run: Callable[..., tuple[Floats, float]]) -> Weigher:
    """Resample within each batch, which then counts as one independent weight."""

    def weigh(rng: np.random.Generator) -> tuple[Floats, float]:
        log_weights, cost = run(rng, resample=True)
        return np.array([logsumexp(log_weights) - np.log(log_weights.size)]), cost

    return weigh


def _sequential(latent: Latent, ep: Propagated, pilot: Pilot) -> Candidates:
    if not can_tilt(latent):
        return
    run = partial(Guided(ep.frame, ep.sites, latent.low_rank).log_weights, 512)
    guided = pilot(run, "EP-guided sequential sampling")
    yield guided, 1.0
    with suppress(FloatingPointError):
        tilting = Tilting(latent)
        tilted = pilot(partial(tilting.log_weights, 512), "minimax tilting")
        tilted.log_bound = tilting.log_bound
        yield tilted, 1.5
    # Resampling cures a moderate variance that builds up over many sites, but not one heavy tail.
    if 1 < guided.log_weights.std() < 6:
        yield pilot(_islands(run), "EP-guided sequential Monte Carlo"), 0.7


def _blockwise(ep: Propagated, pilot: Pilot) -> Candidates:
    if isinstance(ep.frame, LinearFrame) and ep.frame.local:
        for points in (24, 96, 384):
            weigher = partial(blockwise_log_weights, ep.frame, ep.sites, points)
            yield pilot(weigher, "importance sampling from EP, block by block"), 0.7


def _candidates(
    latent: Latent, ep: Propagated, rng: np.random.Generator, pilot: Pilot
) -> Candidates:
    """From the cheapest proposal to the most robust."""
    sampler = Hamiltonian(latent, ep)
    plain = pilot(_annealed(sampler, 1), "importance sampling from EP")
    yield plain, 0.15
    # The sequential proposals are the more precise, but with many sites they are slow to set up.
    middle = [_sequential(latent, ep, pilot), _blockwise(ep, pilot)]
    yield from chain(*(middle if latent.size <= 1000 else middle[::-1]))
    yield plain, 0.5
    sampler.tune(16, rng, max_steps=64)
    stages = 4
    while _FEWEST * stages * sampler.cost < _MAX_ANNEALING_COST:
        annealed = pilot(_annealed(sampler, stages), "annealed importance sampling")
        yield annealed, 1.0
        stages = int(stages * np.clip(2.5 * annealed.log_weights.var(), 2, 8))


def estimate_evidence(
    latent: Latent,
    ep: Propagated,
    rng: np.random.Generator,
    *,
    target: float = 8e-4,
    budget: float = 0.5,
    show_progress: bool = False,
) -> Evidence:
    """Sample until the standard error is ``target``, or for about ``budget`` seconds.

    A proposal built on EP is the most precise, but under a vague prior its weights can be so
    heavy-tailed that their spread hides the error. So each is used only while its weights are tame.
    """
    with progress_bar("Evidence", None, show=show_progress, delay=DELAY) as advance:

        def pilot(weigher: Weigher, kind: str) -> _Sample:
            return _Sample(weigher, rng, kind, advance).grow(_PILOT, budget / 4)

        for sample, max_spread in _candidates(latent, ep, rng, pilot):
            if sample.is_tame(max_spread):
                sample.grow(max((sample.spread / target) ** 2, 4 * _PILOT), budget)
                if sample.is_tame(max_spread):
                    return Evidence(sample.log_mean, float(sample.error), sample.kind)
    raise UnreliableEvidenceError(
        "The evidence could not be estimated with an error that can be trusted. "
        "method='ep' gives an approximation."
    )
