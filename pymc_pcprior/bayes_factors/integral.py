"""The Bayes factor on a grid, its numerical error, and where more work would reduce that."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.grid import Grid
from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood
from pymc_pcprior.bayes_factors.proposal import REPLICATES

_TARGET_ERROR = 3.5e-4
_MAX_NODES = 200


class Integral:
    """The prior times the likelihood as it stands. Private arrays have an entry for each node."""

    def __init__(self, likelihood: ShapeLikelihood, grid: Grid) -> None:
        places, nodes = self._places, self._nodes = likelihood.table()
        fine, rough = (likelihood.log_ratio(degree)(grid.points) for degree in (5, 3))
        self.log_bf10 = logsumexp(grid.log_prior + fine)
        #: The posterior mass at each point of the grid.
        self.mass = np.exp(grid.log_prior + fine - self.log_bf10)

        position = np.interp(grid.points, places, np.arange(places.size))
        left = np.minimum(position.astype(int), places.size - 2)

        def total(values: Floats, index: Any = left) -> Floats:
            return np.bincount(index.ravel(), values.ravel(), places.size).astype(float)

        onwards = self.mass * (position - left)
        self._mass_after = total(self.mass)
        self._mass_near = total(self.mass - onwards) + total(onwards, left + 1)
        # A node's share of the Bayes factor is the mass around it, less 1 for the normal's.
        self._share = self._mass_near - (places == likelihood.base)
        departures = np.array([node.departures for node in nodes])
        self._noise = departures.std(1, ddof=1) / np.sqrt(REPLICATES)
        self._sampling_error = (self._share @ departures).std(ddof=1) / np.sqrt(REPLICATES)
        possible = np.exp(np.minimum(grid.log_prior + np.maximum(fine, rough) - self.log_bf10, 0))
        self._spline_error = total(possible * -np.expm1(-np.abs(fine - rough)))

        # Very uneven weights err on the low side at every node alike, and their spread hides it.
        effective = np.array([REPLICATES * node.count * node.efficiency for node in nodes])
        uneven = np.array([node.efficiency < 0.02 for node in nodes])
        hidden = 2 * (self._mass_near[uneven] / np.sqrt(effective[uneven])).sum()
        #: Where a few weights dominate, what was missed may be as much as lies next door.
        self.unresolved = np.convolve(self._mass_near, np.ones(3), "same")[
            uneven & (effective < 10)
        ].sum()
        # 2.4 standard errors make a 95% bound with 7 degrees of freedom.
        self.error = (
            2.4 * self._sampling_error + self._spline_error.sum() + hidden + self.unresolved
        )

    def improvements(self) -> tuple[list[float], list[float]]:
        """The nodes that need more points, and the places that need a node."""
        places, nodes = self._places, self._nodes
        nearby_noise = np.convolve(self._noise, np.ones(6))[3:-3]
        between = self._mass_after[:-1]
        resolvable = self._spline_error[:-1] > 3e-5 + nearby_noise * between / 3
        split = (resolvable | (between > 0.3)) & (places.size < _MAX_NODES)
        rough = np.array([not node.count for node in nodes]) & (self._mass_near > 1e-8)
        if not split.any() and not rough.any():
            rough = self._noisiest() & [node.can_sharpen for node in nodes]
        return places[rough].tolist(), ((places[:-1] + places[1:]) / 2)[split].tolist()

    def _noisiest(self) -> Any:
        in_evidence = self._noise * np.abs(self._share) * (self._sampling_error > _TARGET_ERROR)
        in_quantiles = self._noise * np.sqrt(self._mass_near.clip(0))
        return (in_evidence > max(in_evidence.max() / 3, _TARGET_ERROR / 8)) | (
            in_quantiles > max(in_quantiles.max() / 3, 1.5 * _TARGET_ERROR)
        )
