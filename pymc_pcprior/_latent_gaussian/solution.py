"""What every method returns: an equal mixture of Gaussians over the state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_pcprior._latent_gaussian.clock import time_limit
from pymc_pcprior._latent_gaussian.ep import Propagated, expectation_propagation
from pymc_pcprior._latent_gaussian.evidence import Evidence, estimate_evidence
from pymc_pcprior._latent_gaussian.latent import Frame, Latent
from pymc_pcprior._latent_gaussian.linear import LinearLatent
from pymc_pcprior._latent_gaussian.stationary import maximise
from pymc_pcprior._typing import Floats


@dataclass(frozen=True)
class Settings:
    """The options that all probit models share."""

    method: str = "auto"
    #: The draws behind the summaries of a method that samples.
    draws: int = 4000
    seed: int = 0
    #: A run that is forecast to take longer is refused.
    max_seconds: float = 300.0
    tolerance: float = 1e-3
    progressbar: bool = True
    evidence_error: float = 8e-4

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that results do not depend on the order of the calls."""
        return np.random.default_rng([self.seed, *purpose.encode()])


class Solution:
    """The state is one of the ``centres``, plus the noise of ``frame`` if ``noisy``.

    Keeping the two apart lets summaries integrate the noise exactly.
    """

    method: str
    frame: Frame
    noisy: bool = True
    #: Whether there is one centre, so that the solution is a Gaussian.
    gaussian: bool = False
    #: Whether it is exact, at least in the limit of many draws.
    exact: bool = True
    converged: bool = True

    def __init__(self, latent: Latent, settings: Settings, ep: Propagated | None = None) -> None:
        self.latent, self.settings = latent, settings
        self.diagnostics: dict[str, Any] = {}
        if ep:
            self.ep = ep

    @cached_property
    def ep(self) -> Propagated:
        settings = self.settings
        return expectation_propagation(
            self.latent, settings.tolerance, show_progress=settings.progressbar
        )

    def new_centres(self, count: int, rng: np.random.Generator, *, reuse: bool = False) -> Floats:
        """Centres for new draws. With ``reuse``, those of ``centres`` may be handed out, once."""
        raise NotImplementedError

    @cached_property
    def centres(self) -> Floats:
        """The centres, in columns, that the summaries rest on."""
        return self.new_centres(
            1 if self.gaussian else self.settings.draws, self.settings.generator("centres")
        )

    def states(self, centres: Floats, rng: np.random.Generator) -> Floats:
        """One draw around each centre."""
        return centres + self.frame.state_noise(centres.shape[1], rng) if self.noisy else centres

    @cached_property
    def mean(self) -> Floats:
        """The mean of the state."""
        return self.centres.mean(1)

    def spread(self, which: slice = slice(None)) -> Floats:
        """Rows of a matrix ``D`` for which ``D D'`` is the covariance of the centres."""
        return (self.centres[which] - self.mean[which, None]) / np.sqrt(self.centres.shape[1])

    @cached_property
    def mode(self) -> Floats:
        """The posterior mode of the state."""
        if isinstance(self.latent, LinearLatent) and self.latent.local:
            # With the state held at a point, EP integrates over the correlated noise alone.
            fit = expectation_propagation(
                self.latent, 1e-6, variances_of=lambda frame: frame.local_variances()
            )
            return fit.frame.state_mean
        return maximise(self.latent, np.ones(self.latent.size)).frame.state_mean

    @cached_property
    def evidence(self) -> Evidence:
        settings = self.settings
        rng = settings.generator("evidence")
        with time_limit(settings.max_seconds):
            return estimate_evidence(
                self.latent,
                self.ep,
                rng,
                target=settings.evidence_error,
                show_progress=settings.progressbar,
            )
