"""Weighted draws of the utilities, guided by EP."""

import numpy as np

from pymc_pcprior._latent_gaussian.ep import Sites
from pymc_pcprior._latent_gaussian.latent import Frame
from pymc_pcprior._latent_gaussian.sequential import OrderedFactor, Rules
from pymc_pcprior._typing import Floats


class Guided:
    """Each utility comes from EP's conditional law, with its own site swapped for the truncation.

    ``frame`` is the model under the Gaussian sites. The mean of the weights is the evidence.
    """

    def __init__(self, frame: Frame, sites: Sites, low_rank: bool) -> None:
        precisions, shifts = sites
        # Under the sites, a utility given f has this variance. It is rescaled to 1.
        free = np.maximum(1 - precisions, 1e-12)
        shifts = shifts / np.sqrt(free)
        mean = np.sqrt(free) * frame.mean + shifts
        self._factor = OrderedFactor(mean, np.sqrt(free)[:, None] * frame.factor(), low_rank)
        self._log_mass = frame.log_mass + (np.log(free) + shifts**2).sum() / 2
        order, sds = self._factor.order, self._factor.sds
        mean, shifts = mean[order], shifts[order]
        # How much wider a conditional law is without its site.
        ratio = 1 / np.sqrt(np.maximum(1 - precisions[order] * sds**2, 1e-12))
        self._scales = ratio * sds * np.sqrt(free[order])
        self._rules = Rules(
            offset=ratio * (mean / sds - sds * shifts),
            reach=ratio,
            gain=ratio,
            feedback=ratio - 1 / ratio,
            shift=-sds * shifts,
            constant=np.log(ratio) - (sds * shifts) ** 2 / 2,
            linear=-sds * shifts / ratio,
            quadratic=(1 - ratio**-2) / 2,
        ).table()

    def log_weights(
        self, count: int, rng: np.random.Generator, resample: bool = False
    ) -> tuple[Floats, float]:
        """The log weights of a batch, and roughly the seconds that it takes."""
        log_weights, cost = self._factor.weigh(self._rules, count, rng, resample)
        return log_weights + self._log_mass, cost

    def utilities(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Utilities in columns, and their log weights."""
        excess, log_weights = self._factor.propose(self._rules, count, rng)
        utilities = np.empty(excess.shape)
        utilities[self._factor.order] = excess * self._scales[:, None]
        return utilities, log_weights + self._log_mass
