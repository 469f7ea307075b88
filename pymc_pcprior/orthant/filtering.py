"""The law of each state of a time series, given the outcomes up to its own time."""

import numpy as np

from pymc_pcprior.floats import Floats
from pymc_pcprior.kernels.kalman import assumed_density_filter
from pymc_pcprior.kernels.normal import log_cdf_terms
from pymc_pcprior.orthant.gibbs import positive_normals
from pymc_pcprior.orthant.sequential import resampled
from pymc_pcprior.orthant.state_space import StateSpaceLatent


def approximate_filter(latent: StateSpaceLatent) -> tuple[Floats, Floats, Floats]:
    """Means, variances and one-step log-probabilities, by EP's forward pass."""
    return assumed_density_filter(
        latent.rows, latent.G, latent.W, latent.m0[:, None].copy(), latent.P0
    )


def particle_filter(
    latent: StateSpaceLatent, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """The same, exact in the limit: the utilities are drawn, and Kalman's filter does the rest."""
    G, cov, particles = latent.G, latent.P0, np.tile(latent.m0[:, None], count)
    means, variances, log_masses = (
        np.empty(latent.rows.shape),
        np.empty(latent.rows.shape),
        np.empty(latent.size),
    )
    for t, row in enumerate(latent.rows):
        particles, cov = G @ particles, G @ cov @ G.T + latent.W
        sd = np.sqrt(1 + row @ cov @ row)
        margins, gain = row @ particles / sd, cov @ row / sd
        parents, log_masses[t] = resampled(log_cdf_terms(margins)[0], rng)
        margins, particles = margins[parents], particles[:, parents]
        particles += np.outer(gain, positive_normals(margins, rng) - margins)
        cov = cov - np.outer(gain, gain)
        means[t], variances[t] = particles.mean(1), particles.var(1) + cov.diagonal()
    return means, variances, log_masses
