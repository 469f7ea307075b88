"""Predictive probabilities, averaged over a posterior's Gaussian components."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import qmc

from pymc_pcprior.floats import Floats
from pymc_pcprior.kernels.normal import log_cdf_terms
from pymc_pcprior.kernels.truncated_normal import draws_above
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
    return np.tensordot(weights, by_part, 1)


def positive_share(means: Floats, variances: Floats) -> Floats:
    """``P(N(mean, variance) > 0)``, averaged along each row of means."""
    margins = means / np.sqrt(variances)[:, None]
    return np.exp(log_cdf_terms(margins.ravel())[0]).reshape(margins.shape).mean(1)


def probability_of_one(part: LinearPart, rows: Floats) -> Floats:
    means, root = part.predictive(rows)
    return positive_share(means, 1 + np.vecdot(root, root))


def stacked(design: Floats, mixing: Floats) -> Floats:
    """Rows for ``mixing[i] @ (beta @ design[i])``, where ``beta`` has a row for each outcome."""
    rows = mixing[..., None] * design[:, None, None, :]
    return rows.reshape(len(design) * mixing.shape[-2], -1)


def utilities(
    part: LinearPart, design: Floats, selection: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """The utilities of new rows: means (row, outcome, centre) and covariances (row, outcome, outcome)."""
    means, root = part.predictive(stacked(design, selection))
    shape = len(design), len(selection)
    root = root.reshape(*shape, root.shape[1])
    return means.reshape(*shape, -1), noise + root @ root.mT


def orthant_share(means: Floats, cov: Floats) -> Floats:
    """``P(N(mean, cov) > 0)`` for each row, averaged over its centres, by Genz's conditioning."""
    rows, size, centres = means.shape
    count = max(centres, 2048)
    uniforms = qmc.Sobol(size, rng=0).random_base2(int(np.ceil(np.log2(count))))[:count].T
    lower = np.linalg.cholesky(cov)
    margins, log_share = means[..., np.arange(count) % centres], np.zeros(rows * count)
    for k in range(size):
        draws, log_masses = draws_above(
            (margins[:, k] / lower[:, k, k, None]).ravel(), np.tile(uniforms[k], rows)
        )
        margins[:, k + 1 :] += lower[:, k + 1 :, k, None] * draws.reshape(rows, 1, count)
        log_share += log_masses
    return np.exp(log_share).reshape(rows, count).mean(1)
