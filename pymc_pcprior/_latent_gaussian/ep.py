"""Expectation propagation, with all sites updated at once."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.latent import Frame, Latent
from pymc_pcprior._numba.sites import largest_move, propagate
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._threads import threads_for
from pymc_pcprior._typing import Floats


class Sites(NamedTuple):
    """The Gaussian stand-ins ``exp(shifts f - precisions f^2 / 2)``."""

    precisions: Floats
    shifts: Floats


class Propagated(NamedTuple):
    frame: Frame
    sites: Sites
    log_evidence: float
    iterations: int
    converged: bool


def _first_sites(latent: Latent, tolerance: float) -> Sites:
    if not (coarse := latent.coarse()):
        return Sites(np.full(latent.size, 2 / np.pi), np.full(latent.size, np.sqrt(2 / np.pi)))
    (precisions, shifts), shrinkage = expectation_propagation(coarse[0], tolerance).sites, coarse[1]
    # Hand back the variance that the coarse model counted as noise.
    share = 1 / (1 - precisions * (1 - shrinkage**2))
    return Sites(share * shrinkage**2 * precisions, share * shrinkage * shifts)


def expectation_propagation(
    latent: Latent,
    tolerance: float = 1e-3,
    *,
    start: Sites | None = None,
    variances_of: Callable[[Any], Floats] = methodcaller("variances"),
    show_progress: bool = False,
    max_iterations: int = 500,
) -> Propagated:
    """Sweep until no site's mean or standard deviation moves by ``tolerance`` standard deviations."""
    sites = Sites(*map(np.copy, start)) if start else _first_sites(latent, tolerance)
    step, move = 1.0, np.inf
    previous: tuple[Floats, Floats] | None = None
    direction = np.zeros(latent.size)
    with (
        threads_for(latent.rank),
        progress_bar("EP", None, show=show_progress, delay=DELAY) as advance,
    ):
        for iteration in range(1, max_iterations + 1):
            frame = latent.condition(*sites)
            variances = variances_of(frame)
            if previous:
                last_move, move = move, largest_move(frame.mean, variances, *previous) / step
                last_direction, direction = direction, frame.mean - previous[0]
                # Parallel updates overshoot where many sites say the same thing.
                oscillating = direction @ last_direction < 0 and move > 0.4 * last_move
                step = max(0.7 * step, 0.05) if oscillating else min(1.1 * step, 1.0)
            done = move < tolerance or iteration == max_iterations
            site_terms = propagate(frame.mean, variances, *sites, 0.0 if done else step)
            if done:
                break
            previous = frame.mean, variances
            advance(1)
            check_clock()
    return Propagated(frame, sites, frame.log_mass + site_terms, iteration, move < tolerance)
