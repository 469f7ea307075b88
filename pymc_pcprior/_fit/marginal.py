"""The marginal posterior of a hyperparameter."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_pcprior._fit.axis import Axis, Cells, Prior
from pymc_pcprior._typing import Floats


class MarginalPosterior:
    """The marginal posterior of a hyperparameter, with the methods of a frozen SciPy distribution."""

    def __init__(self, axis: Axis, prior: Prior, cells: Cells, log_ratios: Floats) -> None:
        self._axis, self._prior, self._cells, self._log_ratios = axis, prior, cells, log_ratios
        masses = np.exp(cells.log_prior + log_ratios)
        self._below, self._above = _cumulative(masses), _cumulative(masses[::-1])[::-1]

    def without_data(self) -> "MarginalPosterior":
        """The prior in the same form, for it need not have a CDF of its own."""
        return type(self)(self._axis, self._prior, self._cells, np.zeros_like(self._log_ratios))

    def _coordinate(self, x: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            u = self._axis.coordinate(np.asarray(x, float))
        return np.where(np.isnan(u) & ~np.isnan(x), -np.inf, u)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log-density."""
        u, cells = self._coordinate(x), self._cells
        log_density = self._prior.logpdf(x) + np.interp(u, cells.points, self._log_ratios)
        return np.where(u < cells.edges[0], -np.inf, log_density - cells.log_total)[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability of a value below ``x``."""
        return np.interp(self._coordinate(x), self._cells.edges, self._below)

    def sf(self, x: ArrayLike) -> Floats:
        """The probability of a value above ``x``."""
        return np.interp(self._coordinate(x), self._cells.edges, self._above)

    def ppf(self, q: ArrayLike) -> Floats:
        """The quantiles."""
        u = np.interp(np.asarray(q, float), self._below, self._cells.edges, np.nan, np.nan)
        return self._axis.value(u)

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


def _cumulative(masses: Floats) -> Floats:
    sums = np.r_[0, masses.cumsum()]
    return sums / sums[-1]
