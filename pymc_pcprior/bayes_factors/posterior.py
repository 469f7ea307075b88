"""The marginal posterior of the shape and the Bayes factor, refined until both are accurate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.grid import Grid, ShapePrior, grid_for
from pymc_pcprior.bayes_factors.integral import Integral
from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood


class ShapePosterior:
    """The marginal posterior of a shape, with the methods of a frozen SciPy distribution."""

    def __init__(self, likelihood: ShapeLikelihood, prior: ShapePrior) -> None:
        self._errors, self._likelihood, self._prior = likelihood.errors, likelihood, prior
        grid, parts, prior_error = grid_for(likelihood, prior)
        with progress_bar("Integrating", None, delay=DELAY) as advance:
            while True:
                integral = Integral(likelihood, grid)
                to_sharpen, to_add = integral.improvements()
                if not (to_sharpen or to_add):
                    break
                for improve, places in [(likelihood.sharpen, to_sharpen), (likelihood.add, to_add)]:
                    for u in places:
                        improve(u)
                        advance(1)
                if to_add:
                    grid = Grid(likelihood, prior, parts)
        if integral.unresolved > 0.05:
            raise ValueError(
                f"The integral over the {likelihood.data.p} coefficients did not converge. That "
                "happens with many columns and one-sided errors, or when many rows tie at the edge, "
                "as counts do. Use fewer columns, or a PyMC model."
            )
        self.log_bf10, self.error = integral.log_bf10, integral.error + prior_error
        self._log_prior_mass, self._edges = grid.log_mass, grid.edges
        self._levels, self._prior_levels = map(_levels, (integral.mass, np.exp(grid.log_prior)))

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


def _levels(mass: Floats) -> Floats:
    """The CDF at the edges of the cells."""
    sums = np.r_[0, mass.sum(1).cumsum()]
    return sums / sums[-1]
