"""EP and the two variational fits, as solutions."""

import numpy as np

from pymc_pcprior._latent_gaussian.evidence import Evidence
from pymc_pcprior._latent_gaussian.gibbs import positive_normals
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._latent_gaussian.linear import LinearFrame
from pymc_pcprior._latent_gaussian.solution import Settings, Solution
from pymc_pcprior._latent_gaussian.stationary import maximise
from pymc_pcprior._numba.normal import log_cdf_terms
from pymc_pcprior._typing import Floats


class _Gaussian(Solution):
    gaussian, exact = True, False
    centre: Floats

    def new_centres(self, count: int, rng: np.random.Generator, *, reuse: bool = False) -> Floats:
        return np.broadcast_to(self.centre[:, None], (self.centre.size, count))


class EPSolution(_Gaussian):
    method = "ep"

    def __init__(self, latent: Latent, settings: Settings) -> None:
        super().__init__(latent, settings)
        self.frame, self.centre, self.converged = (
            self.ep.frame,
            self.ep.frame.state_mean,
            self.ep.converged,
        )
        self.diagnostics = {"iterations": self.ep.iterations}
        self.evidence = Evidence(float(self.ep.log_evidence), np.nan, "EP approximation")


def _optimise(solution: Solution, widths: Floats) -> tuple[Floats, Floats]:
    """Maximise the ELBO over independent utilities with these widths. Return margins and mean."""
    latent, frame = solution.latent, solution.frame
    optimum = maximise(latent, widths)
    # The frame's mass is that of utilities at 0, which holds the log-determinant of their covariance.
    elbo = optimum.value + np.log(widths).sum() + frame.log_mass + latent.mean @ frame.mean / 2
    solution.evidence = Evidence(float(elbo), np.nan, "lower bound (ELBO)")
    solution.converged = optimum.converged
    solution.diagnostics = {"iterations": optimum.iterations, "elbo": float(elbo)}
    return optimum.margins, optimum.frame.state_mean


class MeanFieldSolution(_Gaussian):
    """The state and the utilities are independent."""

    method = "mf"

    def __init__(self, latent: Latent, settings: Settings) -> None:
        super().__init__(latent, settings)
        self.frame = latent.given_utilities
        _, self.centre = _optimise(self, np.ones(latent.size))


class PartiallyFactorisedSolution(Solution):
    """The utilities are independent, and the state is exact given them (Fasano, Durante and Zanella)."""

    method, exact = "pfm", False

    def __init__(self, latent: Latent, settings: Settings) -> None:
        super().__init__(latent, settings)
        self.frame = latent.given_utilities
        self._widths = 1 / np.sqrt(np.maximum(1 - self.frame.variances(), 1e-15))
        self._margins, self.mean = _optimise(self, self._widths)

    def new_centres(self, count: int, rng: np.random.Generator, *, reuse: bool = False) -> Floats:
        batch = max(2**21 // self.latent.size, 1)
        parts = []
        for size in np.diff(np.r_[0:count:batch, count]):
            margins = np.repeat(self._margins[:, None], size, axis=1)
            parts.append(
                self.latent.centres(self._widths[:, None] * positive_normals(margins, rng))
            )
        return np.hstack(parts)

    def spread(self, which: slice = slice(None)) -> Floats:
        if not isinstance(self.frame, LinearFrame):
            return super().spread(which)
        sds = self._widths * np.sqrt(1 - log_cdf_terms(self._margins)[2])
        return self.frame.state_root[which] @ (self.frame.loadings.T * sds)
