"""Independent draws of the shape, the location and the scale."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.between import Between
from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood
from pymc_pcprior.bayes_factors.posterior import ShapePosterior
from pymc_pcprior.bayes_factors.weights import weigh

_BATCH = 8192


def joint_draws(
    likelihood: ShapeLikelihood, posterior: ShapePosterior, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Shapes, coefficients and scales, in the caller's units.

    Each stretch between two nodes gets its multinomial share of the draws, and fills it by
    rejection, with the largest weight seen in that stretch as the bound.
    """
    data, errors = likelihood.data, likelihood.errors
    places, _ = likelihood.table()
    levels = np.r_[0, posterior.cdf(errors.shape(places[1:-1])), 1]
    mixtures, log_ratio = Between(likelihood), likelihood.log_ratio()

    def propose(left: int, size: int) -> tuple[Floats, Floats]:
        shape = posterior.ppf(rng.uniform(levels[left], levels[left + 1], size))
        u, normal = errors.coordinate(shape), rng.standard_normal((size, data.dimension))
        points, log_weights = weigh(data, errors, likelihood.shape(u), mixtures(u, left), normal)
        # The components share their random numbers, so only one of them may offer each point.
        offer = rng.integers(len(log_weights), size=size), np.arange(size)
        rows = np.column_stack([shape, points.log_precision[offer], points.b[offer]])
        return rows, log_weights[offer] - log_ratio(u) if data.dimension else np.zeros(size)

    rows, shares = [], rng.multinomial(count, np.diff(levels))
    with progress_bar("Drawing", count, delay=DELAY) as advance:
        for left in np.flatnonzero(shares).tolist():
            rows.append(_by_rejection(partial(propose, left), shares[left], rng))
            advance(shares[left])
    shape, log_precision, *b = rng.permutation(np.concatenate(rows)).T
    shift = data.sign * data.unit * np.reshape(b, (data.p, count)).T @ data.to_coefficients.T
    return shape, data.coefficients + shift, data.unit * np.exp(-log_precision)


def _by_rejection(
    propose: Callable[[int], tuple[Floats, Floats]], wanted: int, rng: np.random.Generator
) -> Floats:
    kept = np.empty(0)
    tickets, bound, proposed = np.empty(0), -np.inf, 0
    while tickets.size < wanted:
        rate = (tickets.size + 1) / (proposed + 1.3)
        size = int(np.clip(1.1 * (wanted - tickets.size) / rate + 100, 200, _BATCH))
        rows, log_weights = propose(size)
        bound, proposed = max(bound, log_weights.max()), proposed + size
        # A proposal survives while its ticket is above the bound, which can only rise.
        tickets = np.r_[tickets, log_weights + rng.standard_exponential(size)]
        kept = np.vstack([kept.reshape(-1, rows.shape[1]), rows])
        kept, tickets = kept[tickets > bound], tickets[tickets > bound]
    return kept[:wanted]
