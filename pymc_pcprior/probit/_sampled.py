"""What the models share whose coefficients are sampled together with other parameters."""

from typing import Any, NamedTuple, Self

import numpy as np

from pymc_pcprior._inputs.design import dense
from pymc_pcprior._latent_gaussian.clock import TooCostlyError
from pymc_pcprior._latent_gaussian.inference.chains import Chains
from pymc_pcprior._latent_gaussian.inference.smooth import AdaptiveHMC, Target
from pymc_pcprior._latent_gaussian.methods import make_settings
from pymc_pcprior._latent_gaussian.models.coefficients import ConstrainedGaussian
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._numba.normal import log_cdf_terms
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._priors import ScaledPrior

#: The samplers factorise dense matrices of this size several times.
MAX_PARAMETERS = 2000


def sampler_settings(method: str, random_seed: Any, options: Any, hint: str = "") -> Settings:
    """The settings of a model that only Markov chains can fit."""
    if method not in ("auto", "mcmc"):
        raise ValueError(f"For this model, method must be 'auto' or 'mcmc', got {method!r}.{hint}")
    return make_settings("auto", random_seed, **options)


def check_size(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The model has {parameters} parameters, and the limit is {MAX_PARAMETERS}."
        )


def check_cost(cost: float, settings: Settings) -> None:
    """Refuse at once if the draws, at this forecast for each, would take too long."""
    if cost * settings.draws > settings.max_seconds:
        raise TooCostlyError(
            f"{settings.draws} draws would take at least {cost * settings.draws:.2g} seconds, and "
            f"max_seconds is {settings.max_seconds:g}. Raise that limit, or ask for fewer draws."
        )


def hamiltonian_chains(target: Target, centre: Floats, root: Floats, settings: Settings) -> Chains:
    """Chains from near a point, given a square root of a rough covariance."""
    kernel = AdaptiveHMC(target, root)
    check_cost(kernel.cost, settings)
    state = kernel.warm_up(centre, settings.generator("start"))
    check_cost(kernel.cost, settings)
    return Chains(kernel, state, settings, warm_up=False, watched=range(centre.size))


class WhitenedPrior(NamedTuple):
    """Coefficients ``mean + root @ w``, with a standard normal ``w`` times any skewing factors."""

    mean: Floats
    root: Floats
    #: Each row, with its offset, multiplies the density by ``Phi(offset + row @ w)``.
    rows: Floats
    offsets: Floats

    @classmethod
    def of(cls, law: ConstrainedGaussian | ScaledPrior) -> Self:
        if isinstance(law, ScaledPrior):
            raise ValueError("This model needs numbers for prior_sd.")
        root = np.diag(law.root) if law.root.ndim == 1 else dense(law.root)
        if not law.constraints:
            return cls(law.mean, root, root[:0], law.mean[:0])
        offsets, rows, noise = law.whitened()
        if any(not np.allclose(blocks, np.eye(blocks.shape[1])) for _, blocks in noise):
            raise ValueError("This model takes a SUN as prior only if its noise is independent.")
        return cls(law.mean, root, rows, offsets)

    def log_density(self, w: Floats) -> tuple[Floats, Floats]:
        """For ``w`` in rows, with its gradient."""
        values = -np.vecdot(w, w) / 2
        if not self.offsets.size:
            return values, -w
        margins = self.offsets + w @ self.rows.T
        logs, hazards, _ = (own.reshape(margins.shape) for own in log_cdf_terms(margins.ravel()))
        return values + logs.sum(1), hazards @ self.rows - w

    def coefficients(self, w: Floats) -> Floats:
        return self.mean + w @ self.root.T


def covariance_root(precision_rows: Floats) -> Floats:
    """A square root of the inverse of ``I + rows' rows``, without squaring the rows."""
    stack = np.vstack([precision_rows, np.eye(precision_rows.shape[1])])
    return np.linalg.inv(np.linalg.qr(stack, mode="r"))
