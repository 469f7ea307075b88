"""The marginal posterior of the shape and the Bayes factor, refined until both are accurate."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pymc_pcprior.exact.errors import ErrorLaw
from pymc_pcprior.exact.likelihood import ShapeLikelihood
from pymc_pcprior.exact.proposal import REPLICATES
from pymc_pcprior.floats import Floats

_TARGET_ERROR = 3.5e-4
_MAX_NODES = 200
_MAX_POINTS = 2**17
#: Likelihood terms after which the error is reported as it stands; a few seconds' worth.
_MAX_TERMS = 2**31
_FAR = 70.0


class ShapePrior(Protocol):
    """Anything with a log-density, such as a frozen prior or a ``scipy.stats`` distribution."""

    def logpdf(self, x: Any, /) -> Any: ...


class _Grid:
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
        self.log_mass = _log_sum(self.log_prior)
        self.log_prior -= self.log_mass


def _log_sum(terms: Floats) -> float:
    return terms.max() + np.log(np.exp(terms - terms.max()).sum())


def _grid_for(likelihood: ShapeLikelihood, prior: ShapePrior) -> tuple[_Grid, int, float]:
    """A grid on which the prior's mass has settled, its fineness, and the last change in mass."""
    parts, change = 16, 0.0
    grid = _Grid(likelihood, prior, parts)
    while parts < 4096 and abs(grid.log_mass) > 1e-6:
        parts *= 4
        coarse, grid = grid, _Grid(likelihood, prior, parts)
        change = abs(grid.log_mass - coarse.log_mass)
        if change < 1e-6:
            break
    if np.exp(grid.log_prior[np.abs(grid.points) > _FAR - 5]).sum() > 1e-4:
        raise ValueError(
            "The prior must be proper for a Bayes factor, but its tails do not fall off."
        )
    return grid, parts, change


class ShapePosterior:
    """The marginal posterior of a shape, with the methods of a frozen SciPy distribution."""

    def __init__(self, likelihood: ShapeLikelihood, prior: ShapePrior) -> None:
        self._errors: ErrorLaw = likelihood.errors
        self._likelihood, self._prior = likelihood, prior
        grid, parts, prior_error = _grid_for(likelihood, prior)
        while True:
            n_nodes = len(likelihood.nodes)
            if not self._refine(grid):
                break
            if len(likelihood.nodes) > n_nodes:
                grid = _Grid(likelihood, prior, parts)
        self.error += prior_error
        if self._unresolved > 0.05:
            raise ValueError(
                f"X has too many columns ({likelihood.data.p}) for errors this one-sided: the integral "
                "over its coefficients did not converge. Use fewer, or a PyMC model with the same prior."
            )
        self._log_prior_mass = grid.log_mass
        self._edges = grid.edges
        self._prior_levels = np.r_[0, np.exp(grid.log_prior).sum(1).cumsum()]

    def _refine(self, grid: _Grid) -> bool:
        """Integrate, then improve the likelihood where that would help. Say whether it did."""
        likelihood = self._likelihood
        places, nodes = likelihood.table()
        fine, rough = (likelihood.log_ratio(degree)(grid.points) for degree in (5, 3))
        self.log_bf10 = _log_sum(grid.log_prior + fine)
        mass = np.exp(grid.log_prior + fine - self.log_bf10)
        self._levels = np.r_[0, mass.sum(1).cumsum()]
        self._levels /= self._levels[-1]

        # A node's share of the Bayes factor: the posterior mass around it, less 1 for the normal's.
        position = np.interp(grid.points, places, np.arange(places.size)).ravel()
        left = np.minimum(position.astype(int), places.size - 2)
        onwards = position - left

        def total(values: Floats, index: Any = left) -> Floats:
            return np.bincount(index, values.ravel(), places.size).astype(float)

        near = total(mass.ravel() * (1 - onwards)) + total(mass.ravel() * onwards, left + 1)
        share = near - (places == likelihood.base)
        departures = np.array([node.departures for node in nodes])
        noise = departures.std(1, ddof=1) / np.sqrt(REPLICATES)
        sampling_error = (share @ departures).std(ddof=1) / np.sqrt(REPLICATES)

        gap = np.abs(fine - rough).ravel()
        possible = np.exp(
            np.minimum(grid.log_prior + np.maximum(fine, rough) - self.log_bf10, 0)
        ).ravel()
        spline_error = total(possible * -np.expm1(-gap))
        # 2.4 standard errors make a 95% bound with 7 degrees of freedom.
        self.error = 2.4 * sampling_error + spline_error.sum()
        # Very uneven weights err on the low side at every node alike, and their spread hides it.
        effective = np.array([REPLICATES * node.count * node.efficiency for node in nodes])
        uneven = np.array([node.efficiency < 0.02 for node in nodes])
        self.error += 2 * (near[uneven] / np.sqrt(effective[uneven])).sum()
        # Where a few weights dominate, what was missed may be as much as lies next door.
        self._unresolved = np.convolve(near, np.ones(3), "same")[uneven & (effective < 10)].sum()
        self.error += self._unresolved

        nearby_noise = np.convolve(noise, np.ones(6))[3:-3]
        resolvable = spline_error[:-1] > 3e-5 + nearby_noise * total(mass)[:-1] / 3
        crowded = total(mass)[:-1] > 0.3
        splits = np.flatnonzero((resolvable | crowded) & (places.size < _MAX_NODES)).tolist()
        rough_nodes = [i for i, node in enumerate(nodes) if not node.count and near[i] > 1e-8]
        if not splits and not rough_nodes and likelihood.terms < _MAX_TERMS:
            errors = noise * np.abs(share) * (sampling_error > _TARGET_ERROR)
            spoils_evidence = errors > max(errors.max() / 3, _TARGET_ERROR / 8)
            spoils_quantiles = noise * np.sqrt(near) > 1.5 * _TARGET_ERROR
            worst = np.flatnonzero(spoils_evidence | spoils_quantiles).tolist()
            rough_nodes = [i for i in worst if REPLICATES * nodes[i].count < _MAX_POINTS]
        for i in rough_nodes:
            likelihood.sharpen(places[i])
        for i in splits:
            likelihood.add((places[i] + places[i + 1]) / 2)
        return bool(splits or rough_nodes)

    def _coordinate(self, x: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            u = self._errors.coordinate(np.asarray(x, float))
        return np.where(np.isnan(u) & ~np.isnan(x), -np.inf, u)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log-density."""
        u = self._coordinate(x)
        log_density = self._prior.logpdf(x) + self._likelihood.log_ratio()(u)
        return np.where(
            u < self._edges[0], -np.inf, log_density - self.log_bf10 - self._log_prior_mass
        )[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability of a value below ``x``."""
        return np.interp(self._coordinate(x), self._edges, self._levels)

    def sf(self, x: ArrayLike) -> Floats:
        """The probability of a value above ``x``."""
        return 1 - self.cdf(x)

    def ppf(self, q: ArrayLike) -> Floats:
        """The quantiles."""
        return self._errors.shape(
            np.interp(np.asarray(q, float), self._levels, self._edges, left=np.nan, right=np.nan)
        )

    def median(self) -> float:
        """The median."""
        return float(self.ppf(0.5))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval that holds this much probability."""
        if not 0 <= confidence <= 1:
            raise ValueError(f"confidence must lie in [0, 1], got {confidence}.")
        return float(self.ppf((1 - confidence) / 2)), float(self.ppf((1 + confidence) / 2))

    def rvs(self, size: Any = None, random_state: Any = None) -> Floats:
        """Independent draws."""
        return self.ppf(np.random.default_rng(random_state).random(size))

    def prior_cdf(self, x: ArrayLike) -> Floats:
        """The prior's CDF, which the prior itself need not have."""
        return np.interp(self._coordinate(x), self._edges, self._prior_levels)

    def prior_ppf(self, q: ArrayLike) -> Floats:
        """The prior's quantiles."""
        return self._errors.shape(np.interp(np.asarray(q, float), self._prior_levels, self._edges))
