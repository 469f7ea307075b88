"""A prior for the shape, as masses on a grid."""

from typing import Any, Protocol

import numpy as np
from scipy.special import logsumexp

from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood

_FAR = 70.0


class ShapePrior(Protocol):
    """Anything with a log-density, such as a frozen prior or a ``scipy.stats`` distribution."""

    def logpdf(self, x: Any, /) -> Any: ...


class Grid:
    """Cells of the coordinate, fine enough to hold a prior, with a two-point Gauss rule in each."""

    def __init__(self, likelihood: ShapeLikelihood, prior: ShapePrior, parts: int) -> None:
        places, _ = likelihood.table()
        errors = likelihood.errors
        reach = np.geomspace(1, _FAR, 9)
        near_base = np.outer([-1, 1], np.geomspace(1e-7, 0.25, 12)).ravel()
        outer = (
            [places[-1] + reach]
            if places[0] > -1
            else [places[-1] + reach, places[0] - reach, near_base]
        )
        ends = prior.support() if hasattr(prior, "support") else ()
        with np.errstate(all="ignore"):
            ends = errors.coordinate(np.ravel(ends))
        marks = np.unique(np.concatenate([places, *outer]))
        marks = np.union1d(marks, ends[(ends > marks[0]) & (ends < marks[-1])])
        self.edges = np.interp(
            np.arange((marks.size - 1) * parts + 1) / parts, np.arange(marks.size), marks
        )
        widths = np.diff(self.edges)[:, None]
        self.points = self.edges[:-1, None] + widths * (0.5 + np.array([-1, 1]) / np.sqrt(12))
        with np.errstate(all="ignore"):
            log_density = np.reshape(prior.logpdf(errors.shape(self.points.ravel())), (-1, 2))
        if np.isnan(log_density).any() or not np.isfinite(log_density.max()):
            raise ValueError(
                f"The prior's logpdf is NaN, or has no mass on the range of {errors.parameter}."
            )
        self.log_prior = log_density + errors.log_stretch(self.points) + np.log(widths / 2)
        self.log_mass = logsumexp(self.log_prior)
        self.log_prior -= self.log_mass


def grid_for(likelihood: ShapeLikelihood, prior: ShapePrior) -> tuple[Grid, int, float]:
    """A grid on which the prior's mass has settled, its fineness, and the last change in mass."""
    parts, change = 16, 0.0
    grid = Grid(likelihood, prior, parts)
    while parts < 4096 and abs(grid.log_mass) > 1e-6:
        parts *= 4
        coarse, grid = grid, Grid(likelihood, prior, parts)
        change = abs(grid.log_mass - coarse.log_mass)
        if change < 1e-6:
            break
    if np.exp(grid.log_prior[np.abs(grid.points) > _FAR - 5]).sum() > 1e-4:
        raise ValueError(
            "The prior must be proper for a Bayes factor, but its tails do not fall off."
        )
    return grid, parts, change
