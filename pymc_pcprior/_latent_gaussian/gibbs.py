"""Albert and Chib's (1993) Gibbs sampler, with one factorisation."""

import numpy as np

from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._numba.truncated_normal import draws_above
from pymc_pcprior._typing import Floats


def positive_normals(means: Floats, rng: np.random.Generator) -> Floats:
    """Unit-variance normal draws around ``means``, given that they are positive."""
    check_clock()
    return means + draws_above(means.ravel(), rng.random(means.size))[0].reshape(means.shape)


class Gibbs:
    """The chain's position is the mean of ``w`` given the utilities."""

    name, noisy = "gibbs", True

    def __init__(self, latent: Latent) -> None:
        self.frame = latent.given_utilities
        self.cost = 2 * latent.pass_cost + 7e-9 * (latent.size + self.frame.width) + 1e-6

    def start(self, f: Floats, rng: np.random.Generator) -> Floats:
        """The position that follows these values of the sites."""
        return self.frame.pull(positive_normals(f, rng))

    def advance(self, centres: Floats, rng: np.random.Generator) -> Floats:
        w = centres + rng.standard_normal(centres.shape)
        return self.start(self.frame.mean[:, None] + self.frame.project(w), rng)

    def centres(self, centres: Floats) -> Floats:
        return self.frame.state(centres)
