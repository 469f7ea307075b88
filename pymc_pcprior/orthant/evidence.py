"""The log-probability of the orthant, by importance sampling with checked weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_pcprior.diagnostics import pareto_k
from pymc_pcprior.kernels.normal import Floats
from pymc_pcprior.orthant.ep import Propagated
from pymc_pcprior.orthant.hmc import Hamiltonian
from pymc_pcprior.orthant.latent import Latent
from pymc_pcprior.orthant.sequential import OrderedFactor, Rules
from pymc_pcprior.orthant.tilting import Tilting
from pymc_pcprior.progress import DELAY, progress_bar

#: Gives a batch of log weights and roughly the seconds that they took.
Weigher = Callable[[np.random.Generator], tuple[Floats, float]]

_SEQUENTIAL_ROWS = 1500
_PILOT = 1000
_MAX_ANNEALING_COST = 60.0


class Evidence(NamedTuple):
    log: float
    #: The standard error; NaN for an approximation.
    error: float
    kind: str


class _Sample:
    """Log weights from one proposal."""

    def __init__(self, weigher: Weigher, rng: np.random.Generator, kind: str, advance: Callable[[float], None]) -> None:
        self._weigher, self._rng, self.kind, self._advance = weigher, rng, kind, advance
        self.log_weights, self.cost = np.empty(0), 0.0

    def grow(self, count: float, budget: float) -> "_Sample":
        parts, total = [self.log_weights], self.log_weights.size
        while total < count and (self.cost < budget or total < 128):
            log_weights, cost = self._weigher(self._rng)
            parts.append(log_weights)
            total, self.cost = total + log_weights.size, self.cost + cost
            self._advance(1)
        self.log_weights = np.concatenate(parts)
        weights = np.exp(self.log_weights - self.log_weights.max())
        self.log_mean = float(self.log_weights.max() + np.log(weights.mean()))
        #: The weights' coefficient of variation.
        self.spread = float(weights.std() / weights.mean())
        self.error = self.spread / np.sqrt(total)
        return self

    def is_tame(self, max_spread: float) -> bool:
        # The tail's shape is noisy, and means little, while all weights are nearly equal.
        nearly_equal = self.log_weights.max() - self.log_mean < 0.7
        return self.spread < max_spread and (nearly_equal or pareto_k(self.log_weights) < 0.5)


def _guided(latent: Latent, ep: Propagated) -> Weigher:
    """Draw each utility from EP's conditional law, with its own site swapped for the truncation."""
    free = np.maximum(1 - ep.precisions, 1e-12)
    shifts = ep.shifts / np.sqrt(free)
    mean = np.sqrt(free) * ep.frame.mean + shifts
    factor = OrderedFactor(mean, np.sqrt(free)[:, None] * ep.frame.factor(), latent.low_rank)
    log_mass = ep.frame.log_mass + (np.log(free) + shifts**2).sum() / 2
    sds, mean, shifts = factor.sds, mean[factor.order], shifts[factor.order]
    # How much wider a conditional law is without its site.
    ratio = 1 / np.sqrt(np.maximum(1 - ep.precisions[factor.order] * sds**2, 1e-12))
    rules = Rules(
        offset=ratio * (mean / sds - sds * shifts),
        reach=ratio,
        gain=ratio,
        feedback=ratio - 1 / ratio,
        shift=-sds * shifts,
        constant=np.log(ratio) - (sds * shifts) ** 2 / 2,
        linear=-sds * shifts / ratio,
        quadratic=(1 - ratio**-2) / 2,
    ).table()

    def weigh(rng: np.random.Generator) -> tuple[Floats, float]:
        result = factor.run(rules, 512, rng, reject=False)
        return result.log_weights + log_mass, result.cost

    return weigh


def _annealed(sampler: Hamiltonian, stages: int) -> Weigher:
    """Draw from EP's Gaussian, and move to the posterior in stages (Neal, 2001)."""
    frame = sampler.frame
    count = int(np.clip(2**19 // max(frame.width, frame.mean.size), 16, 256))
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


def estimate_evidence(
    latent: Latent,
    ep: Propagated,
    rng: np.random.Generator,
    *,
    target: float = 8e-4,
    budget: float = 1.0,
    show_progress: bool = False,
) -> Evidence:
    """Sample until the standard error is ``target``, or for about ``budget`` seconds.

    A proposal built on EP is the most precise, but under a vague prior its weights can be so
    heavy-tailed that their spread hides the error. So it is used only while they are tame. Next come
    the bounded weights of tilting, and then annealing, with as many stages as it takes.
    """
    with progress_bar("Evidence", None, show=show_progress, delay=DELAY) as advance:

        def attempt(weigher: Weigher, kind: str, max_spread: float) -> tuple[_Sample, bool]:
            sample = _Sample(weigher, rng, kind, advance).grow(_PILOT, budget)
            if not sample.is_tame(max_spread):
                return sample, False
            return sample.grow(max((sample.spread / target) ** 2, 4 * _PILOT), budget), sample.is_tame(max_spread)

        sampler = Hamiltonian(latent, ep)
        sample, trusted = attempt(_annealed(sampler, 1), "importance sampling from EP", 0.15)
        if not trusted and latent.size <= _SEQUENTIAL_ROWS:
            sample, trusted = attempt(_guided(latent, ep), "EP-guided sequential sampling", 0.5)
            if not trusted:
                tilting = Tilting(latent)
                sample = _Sample(lambda rng: tilting.log_weights(512, rng), rng, "minimax tilting", advance)
                sample.grow(_PILOT, budget)
                # Weights are at most the bound, so this many guarantee that their variance is seen.
                needed = 30 * np.exp(min(tilting.log_bound - sample.log_mean, 50))
                trusted = needed * sample.cost / sample.log_weights.size < 2 * budget or sample.is_tame(1.5)
                if trusted:
                    sample.grow(max(needed, (sample.spread / target) ** 2), 2 * budget)
        if not trusted:
            sample, trusted = attempt(_annealed(sampler, 1), "importance sampling from EP", 0.5)
        if not trusted:
            sampler.tune(16, rng, max_steps=64)
        stages = 2
        while not trusted and 128 * stages * sampler.cost < _MAX_ANNEALING_COST:
            sample, trusted = attempt(_annealed(sampler, stages), "annealed importance sampling", 1.0)
            stages *= 3
    if not trusted:
        raise RuntimeError(
            "The evidence could not be estimated with an error that can be trusted. "
            "method='ep' gives an approximation."
        )
    return Evidence(sample.log_mean, float(sample.error), sample.kind)
