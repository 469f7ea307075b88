"""Integrate over the common scale of the coefficients."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from pymc_pcprior._latent_gaussian.coefficients import Coefficients, Constraints
from pymc_pcprior._latent_gaussian.ep import expectation_propagation
from pymc_pcprior._latent_gaussian.evidence import Evidence
from pymc_pcprior._latent_gaussian.methods import solve
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior.probit.parts import LinearPart
from pymc_pcprior.probit.priors import ScaledPrior

#: The grid covers the scales whose log-density is within this much of the highest.
_DEPTH = 8.0


class ScaleMixture(NamedTuple):
    parts: list[LinearPart]
    #: The posterior probability of each scale on the grid.
    weights: pd.Series
    evidence: Evidence


def _grid(prior: ScaledPrior, data: Constraints) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced log scales that resolve the posterior, and its rough log-density there.

    The trapezoid rule converges so fast that a spacing of one standard deviation is enough.
    """
    known: dict[float, float] = {}

    def height(u: float) -> float:
        if u not in known:
            known[u] = float(prior.scale_prior.logpdf(np.exp(u))) + u
            if np.isfinite(known[u]):
                latent = Coefficients(prior.at(np.exp(u)).given(data)).latent
                known[u] += expectation_propagation(latent, 0.03, max_iterations=50).log_evidence
        return known[u]

    step, points = 0.75, [float(np.log(prior.scale_prior.median()))]
    while True:
        for direction in (-1, 1):
            u = max(points, key=lambda point: direction * point)
            while height(u) > max(known.values()) - _DEPTH:
                u += direction * step
                points.append(u)
        heights = np.array([height(u) for u in sorted(points)])
        kept = np.sort(points)[heights > heights.max() - _DEPTH]
        if softmax(heights).max() < 0.42:
            return kept, np.array([known[u] for u in kept])
        step /= 2
        points = list(np.arange(kept[0], kept[-1] + step / 2, step))


def integrate_scale(prior: ScaledPrior, data: Constraints, settings: Settings) -> ScaleMixture:
    """Solve the model at each scale of a grid, and weigh the solutions by their evidence."""
    log_scales, rough = _grid(prior, data)
    parts = []
    with progress_bar("Scales", rough.size, show=settings.progressbar, delay=DELAY) as advance:
        for k, (u, share) in enumerate(zip(log_scales, softmax(rough), strict=True)):
            basis = Coefficients(prior.at(np.exp(u)).given(data))
            own = replace(
                settings,
                seed=settings.seed + k,
                draws=max(int(2 * share * settings.draws), 200),
                evidence_error=0.003 / np.sqrt(share),
                progressbar=False,
            )
            parts.append(LinearPart(solve(basis.latent, own), basis))
            _ = parts[-1].solution.evidence
            advance(1)
    logs, errors, kinds = zip(*(part.solution.evidence for part in parts), strict=True)
    heights = logs + prior.scale_prior.logpdf(np.exp(log_scales)) + log_scales
    weights = softmax(heights)
    log_evidence = logsumexp(heights) + np.log(log_scales[1] - log_scales[0])
    # The second term bounds the mass beyond the grid.
    error = np.hypot(np.linalg.norm(weights * errors), 2 * (weights[0] + weights[-1]))
    table = pd.Series(weights, pd.Index(np.exp(log_scales), name="scale"), name="probability")
    return ScaleMixture(
        parts, table, Evidence(float(log_evidence), float(error), kinds[weights.argmax()])
    )
