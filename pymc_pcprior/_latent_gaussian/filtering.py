"""The law of each state of a time series, given the outcomes up to its own time."""

import numpy as np

from pymc_pcprior._latent_gaussian.sequential import resampled
from pymc_pcprior._latent_gaussian.state_space import StateSpaceLatent
from pymc_pcprior._numba.kalman import assumed_density_filter
from pymc_pcprior._numba.truncated_normal import draws_above
from pymc_pcprior._progress import DELAY, progress_bar
from pymc_pcprior._typing import Floats


def approximate_filter(latent: StateSpaceLatent) -> tuple[Floats, Floats, Floats]:
    """Means, variances and one-step log-probabilities, by EP's forward pass."""
    return assumed_density_filter(
        latent.rows, latent.G, latent.W, latent.m0[:, None].copy(), latent.P0
    )


def particle_filter(
    latent: StateSpaceLatent, count: int, rng: np.random.Generator, show_progress: bool
) -> tuple[Floats, Floats, Floats]:
    """The same, exact in the limit: the utilities are drawn, and Kalman's filter does the rest."""
    G, cov, particles = latent.G, latent.P0, np.tile(latent.m0[:, None], count)
    means, variances = np.empty((2, *latent.rows.shape))
    log_masses, log_weights = np.empty(latent.size), np.full(count, -np.log(count))
    with progress_bar("Filtering", latent.size, show=show_progress, delay=DELAY) as advance:
        for t, row in enumerate(latent.rows):
            particles, cov = G @ particles, G @ cov @ G.T + latent.W
            sd = np.sqrt(1 + row @ cov @ row)
            innovations, log_chances = draws_above(row / sd @ particles, rng.random(count))
            gain = cov @ row / sd
            particles += gain[:, None] * innovations
            cov = cov - np.outer(gain, gain)

            log_weights += log_chances
            weights = np.exp(log_weights - (top := log_weights.max()))
            log_masses[t] = top + np.log(total := weights.sum())
            log_weights -= log_masses[t]
            means[t] = particles @ weights / total
            variances[t] = (particles - means[t, :, None]) ** 2 @ weights / total + cov.diagonal()
            if weights @ weights * count > 1.3 * total**2:
                particles = particles.take(resampled(log_weights, rng)[0], axis=1)
                log_weights[:] = -np.log(count)
            advance(1)
    return means, variances, log_masses
