"""Expectation propagation (Minka, 2001), with all sites updated at once."""

from typing import NamedTuple

import numpy as np

from pymc_pcprior._latent_gaussian import policy
from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.protocols import (
    ConditionalGaussian,
    Model,
    variances_given_state,
)
from pymc_pcprior._numba.grouped_sites import propagate_whole
from pymc_pcprior._numba.sites import largest_move, propagate
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._threads import threads_for
from pymc_pcprior._typing import Floats


class Sites(NamedTuple):
    """The Gaussian stand-ins ``exp(shifts f - precisions f^2 / 2)``."""

    precisions: Floats
    shifts: Floats


class EPFit(NamedTuple):
    conditional: ConditionalGaussian
    sites: Sites
    log_evidence: float
    iterations: int
    converged: bool


def _first_sites(model: Model, tolerance: float) -> Sites:
    if not (coarse := model.coarse()):
        return Sites(2 / np.pi * model.counts, np.sqrt(2 / np.pi) * model.counts)
    (precisions, shifts), shrinkage = expectation_propagation(coarse[0], tolerance).sites, coarse[1]
    # Hand back the variance that the coarse model counted as noise.
    share = 1 / (1 - precisions * (1 - shrinkage**2))
    return Sites(share * shrinkage**2 * precisions, share * shrinkage * shifts)


def _update(model: Model, means: Floats, variances: Floats, sites: Sites, step: float) -> float:
    """Move the sites in place, and return their part of the log evidence."""
    if not model.grouped:
        return propagate(means, variances, *sites, model.counts, step)
    total, whole = 0.0, (model.counts > 1) & (variances > policy.WHOLE_SITE_VARIANCE)
    for update, chosen in [(propagate, ~whole), (propagate_whole, whole)]:
        own = sites.precisions[chosen], sites.shifts[chosen]
        total += update(means[chosen], variances[chosen], *own, model.counts[chosen], step)
        sites.precisions[chosen], sites.shifts[chosen] = own
    return total


def expectation_propagation(
    model: Model,
    tolerance: float = 1e-3,
    max_iterations: int = 500,
    *,
    start: Sites | None = None,
    given_state: bool = False,
    show_progress: bool = False,
) -> EPFit:
    """Sweep until no site's mean or standard deviation moves by ``tolerance`` standard deviations.

    With ``given_state``, the state is held at its mode, and only correlated noise is integrated out.
    """
    sites = Sites(*map(np.copy, start)) if start else _first_sites(model, tolerance)
    step, move = 1.0, np.inf
    previous: tuple[Floats, Floats] | None = None
    direction = np.zeros(model.size)
    with (
        threads_for(model.rank),
        progress_bar("EP", None, show=show_progress, delay=DELAY) as advance,
    ):
        for iteration in range(1, max_iterations + 1):
            conditional = model.condition(*sites)
            variances = (
                variances_given_state(conditional) if given_state else conditional.variances()
            )
            if previous:
                last_move, move = move, largest_move(conditional.mean, variances, *previous) / step
                last_direction, direction = direction, conditional.mean - previous[0]
                # Parallel updates overshoot where many sites say the same thing.
                oscillating = direction @ last_direction < 0 and move > 0.4 * last_move
                step = max(0.7 * step, 0.05) if oscillating else min(1.1 * step, 1.0)
            done = move < tolerance or iteration == max_iterations
            site_terms = _update(model, conditional.mean, variances, sites, 0.0 if done else step)
            if done:
                break
            previous = conditional.mean, variances
            advance(1)
            check_clock()
    return EPFit(conditional, sites, conditional.log_mass + site_terms, iteration, move < tolerance)
