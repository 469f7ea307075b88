"""Integrate over the common scale of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_pcprior._fit.axis import log_axis
from pymc_pcprior._fit.grid import Grid, Node, Point
from pymc_pcprior._fit.marginal import MarginalPosterior
from pymc_pcprior._latent_gaussian.inference.ep import expectation_propagation
from pymc_pcprior._latent_gaussian.inference.evidence import Evidence
from pymc_pcprior._latent_gaussian.methods import solve
from pymc_pcprior._latent_gaussian.protocols import Model
from pymc_pcprior._latent_gaussian.solution import Settings, Solution

#: The standard error that the log evidence aims for.
_TOLERANCE = 0.003
#: A generous bound on the error of EP's log evidence, once its neighbours' corrections are added.
_EP_ERROR = 0.5


class ScaleMixture(NamedTuple):
    solutions: list[Solution]
    #: The posterior probability of each scale on the grid.
    weights: pd.Series
    marginal: MarginalPosterior
    evidence: Evidence


@dataclass(frozen=True)
class _GivenScale:
    """The fits on the grid: each is EP's sites, with a solution once it is accurate."""

    model_at: Callable[[float], Model]
    settings: Settings

    def rough_fit(self, point: Point, near: Node[Any] | None) -> Node[Any]:
        model, start = self.model_at(np.exp(point[0])), near.fit[0] if near else None
        ep = expectation_propagation(model, 0.03, start=start, max_iterations=50)
        return Node((ep.sites, None), ep.log_evidence, _EP_ERROR, rough=True)

    def improved_fit(
        self, point: Point, node: Node[Any], near: Node[Any] | None, share: float
    ) -> Node[Any]:
        settings = replace(
            self.settings,
            seed=int(self.settings.generator(f"{point[0]:.4f}").integers(2**63)),
            draws=max(int(2 * share * self.settings.draws), 200),
            evidence_error=_TOLERANCE / np.sqrt(share),
            progressbar=False,
        )
        solution = solve(self.model_at(np.exp(point[0])), settings)
        log_evidence, error, _ = solution.evidence
        return Node((node.fit[0], solution), log_evidence, error if solution.exact else 0.0)


def integrate_scale(
    model_at: Callable[[float], Model], prior: Any, settings: Settings
) -> ScaleMixture:
    """Solve the model at each scale of a grid, and weigh the solutions by their evidence."""
    grid = Grid([log_axis("scale", prior.median())], _GivenScale(model_at, settings), _TOLERANCE)
    integral = grid.integrate([prior], progressbar=settings.progressbar)
    points, weights = integral.mixture()
    solutions = [grid.nodes[point].fit[1] for point in points]
    table = pd.Series(weights, pd.Index(np.exp(points).ravel(), name="scale"), name="probability")
    main = solutions[weights.argmax()]
    error = integral.error / 2 if main.exact else np.nan  # From a 95% bound to a standard error.
    evidence = Evidence(integral.log_evidence, error, main.evidence.kind)
    return ScaleMixture(solutions, table, integral.marginal(), evidence)
