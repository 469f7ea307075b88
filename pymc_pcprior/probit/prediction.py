"""Predictive probabilities, averaged over a posterior's Gaussian components."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.stats import qmc

from pymc_pcprior._numba.prediction import mean_cdf, mean_orthant
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit.parts import LinearPart


def averaged(
    parts: Sequence[LinearPart],
    weights: Floats,
    rows: Floats,
    predict: Callable[[LinearPart, Floats], Floats],
) -> Floats:
    """The weighted mean over the parts of a prediction, made for a few hundred rows at a time."""
    chunks = np.array_split(rows, -(-len(rows) // 256))
    by_part = [np.concatenate([predict(part, chunk) for chunk in chunks]) for part in parts]
    # The weights sum to 1 only up to rounding, which must not take a probability above 1.
    return np.minimum(np.tensordot(weights, by_part, 1), np.max(by_part, axis=0))


def positive_share(means: Floats, variances: Floats) -> Floats:
    """``P(N(mean, variance) > 0)``, averaged along each row of means."""
    return mean_cdf(np.ascontiguousarray(means), np.sqrt(variances))


def probability_of_one(part: LinearPart, rows: Floats) -> Floats:
    means, root = part.predictive(rows)
    return positive_share(means, 1 + np.vecdot(root, root))


def stacked(design: Floats, mixing: Floats) -> Floats:
    """Rows for ``mixing[i] @ (beta @ design[i])``, where ``beta`` has a row for each outcome."""
    rows = mixing[..., None] * design[:, None, None, :]
    return rows.reshape(len(design) * mixing.shape[-2], -1)


def utilities(
    part: LinearPart, design: Floats, selection: Floats, noise: Floats, *, thinned: bool = True
) -> tuple[Floats, Floats]:
    """The utilities of new rows: means (row, outcome, centre) and covariances (row, outcome, outcome)."""
    means, root = part.predictive(stacked(design, selection), thinned=thinned)
    shape = len(design), len(selection)
    root = root.reshape(*shape, root.shape[1])
    return means.reshape(*shape, -1), noise + root @ root.mT


def orthant_share(means: Floats, cov: Floats) -> Floats:
    """``P(N(mean, cov) > 0)`` for each row, averaged over its centres."""
    _, size, centres = means.shape
    power = max(int(np.ceil(np.log2(centres))), 10)
    margins = means.take(np.arange(2**power) % centres, axis=2)
    return mean_orthant(margins, np.linalg.cholesky(cov), _levels(size, power))


@lru_cache(maxsize=4)
def _levels(size: int, power: int) -> Floats:
    return np.ascontiguousarray(qmc.Sobol(size, rng=0).random_base2(power).T)
