"""The default prior of a probit regression's coefficients.

The linear predictor is a sum of terms with independent N(0, 2.5^2) weights: a constant, each column
on a robust scale, and each direction in which the columns are nearly collinear. A standard deviation
would be the wrong scale: it is tiny for a rare dummy, and huge for a column with one wild value.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pymc_pcprior._typing import Floats

DEFAULT_SD = 2.5
#: Below this eigenvalue of the correlation matrix, as for `year` with `year^2` or an interaction,
#: a plausible predictor needs large coefficients that cancel.
_COLLINEAR = 0.1


@dataclass(frozen=True)
class DefaultPrior:
    """The terms of the linear predictor, which do not depend on the columns' units."""

    #: Column ``j``'s term is ``(x[j] - centres[j]) / spreads[j]``.
    centres: Floats
    spreads: Floats
    #: The columns that have not varied yet, so that their spread is only a guess.
    idle: NDArray[np.bool]
    intercept: int | None
    #: The nearly collinear directions, as columns of weights on those terms.
    components: Floats
    #: A square root of the correlation between the outcomes' coefficients.
    across_outcomes: Floats

    @classmethod
    def for_design(cls, design: Floats, intercept: int | None, across_outcomes: Floats) -> Self:
        """The prior for these rows. Without an intercept, nothing is centred."""
        centres, spreads = _centres_and_spreads(design, centred=intercept is not None)
        idle = spreads == 0
        spreads[idle] = np.where(centres[idle] == 0, 1, np.abs(centres[idle]))
        components = np.empty((idle.size, 0))
        if 1 < (~idle).sum() < len(design):
            components = _collinear_terms(design, centres, spreads, idle, intercept)
        if intercept is not None:
            centres[intercept], spreads[intercept] = 0, design[0, intercept]
            idle[intercept] = False
        return cls(centres, spreads, idle, intercept, components, across_outcomes)

    def extended(self, design: Floats) -> Self:
        """The prior once later rows show the spread of a column that had not varied.

        That column's term was 0 in every earlier row, so its scale changes no earlier inference.
        """
        spreads = self.spreads.copy()
        deviations = np.abs(design[:, self.idle] - self.centres[self.idle])
        found = _median_of_nonzero(np.sort(deviations.T))
        idle = self.idle.copy()
        spreads[self.idle], idle[self.idle] = np.where(found, found, spreads[idle]), found == 0
        return replace(self, spreads=spreads, idle=idle)

    def root(self, slope_sd: float = DEFAULT_SD) -> Any:
        """A square root of the coefficients' covariance, if all weights but the constant's have this sd."""
        p = self.spreads.size
        sds, to_coefficients = np.full(p, slope_sd), sparse.diags_array(1 / self.spreads)
        if (k := self.intercept) is not None:
            sds[k] = DEFAULT_SD
            centring = -self.centres / self.spreads / self.spreads[k]
            to_coefficients += sparse.coo_array((centring, (np.full(p, k), np.arange(p))), (p, p))
        if not self.components.size:
            root = to_coefficients @ sparse.diags_array(sds)
            return sparse.csr_array(sparse.kron(self.across_outcomes, root, format="csr"))
        weights = np.linalg.qr(np.vstack([slope_sd * self.components.T, np.diag(sds)]), "r").T
        return np.kron(self.across_outcomes, to_coefficients @ weights)


def _median_of_nonzero(ordered: Floats) -> Floats:
    """For sorted rows of non-negative values; 0 if a row has nothing else."""
    last, rows = ordered.shape[1] - 1, np.arange(len(ordered))
    twice_middle = np.minimum((ordered == 0).sum(1), last) + last
    return ordered[rows, twice_middle // 2] / 2 + ordered[rows, -(-twice_middle // 2)] / 2


def _centres_and_spreads(design: Floats, *, centred: bool) -> tuple[Floats, Floats]:
    """Medians, and the range of a two-valued column or else the median nonzero deviation."""
    n, p = design.shape
    centres, spreads = np.zeros(p), np.empty(p)
    width = max(2**22 // n, 8)
    for chunk in (slice(start, start + width) for start in range(0, p, width)):
        columns = np.array(design[:, chunk].T, order="C")
        columns.sort()
        if centred:
            centres[chunk] = columns[:, (n - 1) // 2] / 2 + columns[:, n // 2] / 2
        low, high = columns[:, :1], columns[:, -1:]
        two_valued = centred & ((columns == low) | (columns == high)).all(1)
        typical = _median_of_nonzero(np.sort(np.abs(columns - centres[chunk, None])))
        spreads[chunk] = np.where(two_valued, (high - low)[:, 0], typical)
    return centres, spreads


def _collinear_terms(
    design: Floats, centres: Floats, spreads: Floats, idle: Any, intercept: int | None
) -> Floats:
    """The small principal components, each centred and over half its range."""
    terms = design - centres
    terms /= spreads
    means = np.zeros(idle.size) if intercept is None else terms.mean(0)
    terms -= means
    gram = (terms.T @ terms)[np.ix_(~idle, ~idle)]
    norms = np.sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    weights = np.zeros((idle.size, (values < _COLLINEAR).sum()))
    if not weights.size:
        return weights
    weights[~idle] = vectors[:, values < _COLLINEAR] / norms[:, None]
    # The Gram matrix has lost half the digits, which the powers of a year need.
    weights = weights @ np.linalg.svd(np.linalg.qr(terms @ weights, "r"))[2].T
    scores = terms @ weights
    reach = np.abs(scores).max(0) if intercept is None else np.ptp(scores, axis=0) / 2
    rounding = 1e3 * np.finfo(float).eps * (np.abs(design).max(0) / spreads) @ np.abs(weights)
    weights = weights[:, reach > rounding] / reach[reach > rounding]
    if intercept is not None:
        weights[intercept] = -means @ weights
    return weights
