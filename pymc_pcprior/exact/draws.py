"""Independent draws of the shape, the location and the scale."""

import numpy as np

from pymc_pcprior.exact.likelihood import ShapeLikelihood
from pymc_pcprior.exact.posterior import ShapePosterior
from pymc_pcprior.exact.weights import weigh
from pymc_pcprior.kernels.normal import Floats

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
    rows = []
    for left, wanted in enumerate(rng.multinomial(count, np.diff(levels))):
        if wanted:
            rows.append(_fill(likelihood, posterior, left, levels[left : left + 2], wanted, rng))
    shape, log_precision, *b = rng.permutation(np.concatenate(rows)).T
    shift = data.sign * data.unit * np.reshape(b, (data.p, count)).T @ data.to_coefficients.T
    return shape, data.coefficients + shift, data.unit * np.exp(-log_precision)


def _fill(
    likelihood: ShapeLikelihood,
    posterior: ShapePosterior,
    left: int,
    levels: Floats,
    wanted: int,
    rng: np.random.Generator,
) -> Floats:
    data, errors = likelihood.data, likelihood.errors
    kept, tickets = np.empty((0, data.p + 2)), np.empty(0)
    bound, proposed = -np.inf, 0
    while len(kept) < wanted:
        rate = (len(kept) + 1) / (proposed + 1.6)
        size = int(np.clip(1.1 * (wanted - len(kept)) / rate + 100, 200, _BATCH))
        shape = posterior.ppf(rng.uniform(levels[0], levels[1], size))
        u = errors.coordinate(shape)
        normal = rng.standard_normal((size, data.dimension))
        points, log_weights = weigh(
            data, errors, likelihood.shape(u), likelihood.mixture_at(u, left), normal
        )
        # The components share their random numbers, so only one of them may offer each point.
        offer = rng.integers(len(log_weights), size=size), np.arange(size)
        log_weights = log_weights[offer] - likelihood.log_ratio(u)
        if not data.dimension:
            log_weights[:] = 0
        bound, proposed = max(bound, log_weights.max()), proposed + size
        # A proposal survives while its ticket is above the bound, which can only rise.
        kept = np.vstack(
            [kept, np.column_stack([shape, points.log_precision[offer], points.b[offer]])]
        )
        tickets = np.r_[tickets, log_weights + rng.standard_exponential(size)]
        kept, tickets = kept[tickets > bound], tickets[tickets > bound]
    return kept[:wanted]
