"""The law of each state of a time series, given the outcomes up to its own time."""

from dataclasses import replace

import numpy as np

from pymc_pcprior._latent_gaussian.clock import check_clock, time_limit
from pymc_pcprior._latent_gaussian.methods import solve
from pymc_pcprior._latent_gaussian.models.state_space import StateSpaceModel
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._numba.kalman import assumed_density_filter
from pymc_pcprior._numba.truncated_normal import draws_above
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats

#: Independent filters, whose disagreement measures their error.
_ISLANDS = 16
#: Particles for each of the fit's draws, and the least that a draw's worth of them must be worth.
_PARTICLES_PER_DRAW, _MIN_EFFICIENCY = 3, 1 / 8


def approximate_filter(model: StateSpaceModel) -> tuple[Floats, Floats, Floats]:
    """Means, variances and one-step log-probabilities, by EP's forward pass."""
    return assumed_density_filter(model.rows, model.G, model.W, model.m0[:, None].copy(), model.P0)


def _fresh_particles(
    model: StateSpaceModel, length: int, settings: Settings, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The last state of a fit to the first outcomes: particles, and the covariance around each."""
    each = -(-settings.draws // _ISLANDS)
    own = replace(
        settings,
        method="auto",
        draws=each * _ISLANDS,
        seed=int(rng.integers(2**63)),
        progressbar=False,
    )
    solution = solve(
        StateSpaceModel(model.rows[:length], model.G, model.W, model.m0, model.P0), own
    )
    last = solution.component_means[-model.m0.size :, : own.draws].reshape(-1, _ISLANDS, each)
    return np.tile(last, _PARTICLES_PER_DRAW), solution.component_covariance[-1]


def particle_filter(model: StateSpaceModel, settings: Settings) -> tuple[Floats, Floats, Floats]:
    """The same, exact in the limit: the utilities are drawn, and Kalman's filter does the rest.

    Particles die out if the states barely move or the prior is vague. Whenever the islands
    disagree, all are replaced by draws given the outcomes so far, as in Chopin (2002).
    """
    rng, count = settings.generator("filter"), _PARTICLES_PER_DRAW * -(-settings.draws // _ISLANDS)
    G, cov = model.G, model.P0
    particles = np.tile(model.m0[:, None, None], (_ISLANDS, count))
    weights = np.full((_ISLANDS, count), 1 / count)
    means, variances = np.empty((2, *model.rows.shape))
    log_masses = np.empty(model.size)
    bar = progress_bar("Filtering", model.size, show=settings.progressbar, delay=DELAY)
    with bar as advance, time_limit(settings.max_seconds):
        for t, row in enumerate(model.rows):
            flat, cov = G @ particles.reshape(len(G), -1), G @ cov @ G.T + model.W
            sd = np.sqrt(1 + row @ cov @ row)
            innovations, log_chances = draws_above(row / sd @ flat, rng.random(weights.size))
            gain = cov @ row / sd
            flat += gain[:, None] * innovations
            particles, cov = flat.reshape(particles.shape), cov - np.outer(gain, gain)

            log_chances = log_chances.reshape(weights.shape)
            tops = log_chances.max(1)
            weights *= np.exp(log_chances - tops[:, None]) + 1e-100
            totals = weights.sum(1)
            weights /= totals[:, None]
            log_masses[t] = np.logaddexp.reduce(tops + np.log(totals / _ISLANDS))
            means[t], variances[t], errors = _moments(particles, weights, cov)
            if np.any(errors > variances[t] / (_MIN_EFFICIENCY * settings.draws)):
                particles, cov = _fresh_particles(model, t + 1, settings, rng)
                weights[:] = 1 / count
                means[t], variances[t], _ = _moments(particles, weights, cov)
            elif np.vdot(weights, weights) * count > 1.3 * _ISLANDS:
                # Each island weighs the same, so a systematic resample keeps them apart.
                levels = np.floor(
                    (weights.ravel().cumsum() * count + rng.random()).clip(max=weights.size)
                )
                levels[-1] = weights.size
                copies = np.diff(levels.astype(int), prepend=0)
                particles = flat.repeat(copies, axis=1).reshape(particles.shape)
                weights[:] = 1 / count
            advance(1)
            check_clock()
    return means, variances, log_masses


def _moments(particles: Floats, weights: Floats, cov: Floats) -> tuple[Floats, Floats, Floats]:
    """Each state's mean and variance, and the squared standard error of that mean."""
    # Around one particle, so that a state which is known has no variance by rounding.
    offsets = particles - particles[:, :1, :1]
    by_island = np.vecdot(offsets, weights)
    mean = by_island.mean(1)
    variances = np.vecdot(offsets**2, weights).mean(1) - mean**2 + cov.diagonal()
    return particles[:, 0, 0] + mean, variances.clip(0), by_island.var(1, ddof=1) / _ISLANDS
