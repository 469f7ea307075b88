"""Priors for the coefficients of the regression models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_pcprior._distribution.frozen import FrozenLaw
from pymc_pcprior._inputs.design import constant_columns
from pymc_pcprior._inputs.parameters import by_label, covariance, shaped
from pymc_pcprior._latent_gaussian.coefficients import ConstrainedGaussian, Constraints
from pymc_pcprior._latent_gaussian.sun import SUN
from pymc_pcprior._pytensor.numpy_function import numpy_function
from pymc_pcprior._typing import Floats
from pymc_pcprior.likelihoods.skew_normal import SkewNormal
from pymc_pcprior.priors.scale import PCSigma

#: The default prior's standard deviation for the effect of one standard deviation of a column.
DEFAULT_SD = 2.5


class PriorArguments(NamedTuple):
    """A caller's ``prior_mean``, ``prior_sd``, ``prior_cov`` and ``prior``."""

    mean: Any
    sd: Any
    cov: Any
    prior: Any
    #: Whether the default prior makes each column's coefficients sum to 0 over the outcomes.
    sum_to_zero: bool = False


class ScaledPrior(NamedTuple):
    """A Gaussian prior for each value of an unknown scale, and the prior of that scale."""

    at: Callable[[float], ConstrainedGaussian]
    scale_prior: Any


def _unit_free_root(design: Floats, across_outcomes: Floats) -> Callable[[float], Any]:
    """Slopes are scaled by their columns, and the intercept is the predictor's value at the means."""
    p, constant = design.shape[1], constant_columns(design)[:1]
    means = design.mean(0) if constant.size else np.zeros(p)
    spreads = np.sqrt(((design - means) ** 2).mean(0))
    flat = spreads <= 1e-14 * np.abs(means)
    spreads[flat] = np.where(means[flat] == 0, 1, np.abs(means[flat]))
    centring = sparse.eye_array(p, format="csr")
    for k in constant:
        row = -means / design[0, k] * (np.arange(p) != k)
        centring += sparse.csr_array((row, (np.full(p, k), np.arange(p))), shape=(p, p))

    def root(slope_sd: float) -> Any:
        sds = np.where(np.isin(np.arange(p), constant), DEFAULT_SD, slope_sd) / spreads
        return sparse.csr_array(sparse.kron(across_outcomes, centring * sds, format="csr"))

    return root


def _direct(prior: FrozenLaw) -> list[Floats]:
    """A frozen skew-normal's location, scale and shape."""
    family: Any = prior.family
    return [
        numpy_function(lambda *params, k=k: family.direct(*params)[k], 3)(*prior.params.values())
        for k in range(3)
    ]


def _skew_normal(prior: FrozenLaw, shape: tuple[int, ...]) -> ConstrainedGaussian:
    mu, sigma, alpha = (shaped("prior", value, shape).ravel() for value in _direct(prior))
    skewed = np.flatnonzero(alpha)
    rows = np.zeros((skewed.size, mu.size))
    rows[np.arange(skewed.size), skewed] = (alpha / sigma)[skewed]
    return ConstrainedGaussian(mu, sigma, (Constraints(rows, -rows @ mu),) * bool(skewed.size))


def _conjugate(prior: Any, shape: tuple[int, ...]) -> ConstrainedGaussian:
    if isinstance(prior, FrozenLaw) and isinstance(prior.family, SkewNormal):
        return _skew_normal(prior, shape)
    if isinstance(prior, SUN):
        prior = prior.checked().constrained()
    if not isinstance(prior, ConstrainedGaussian):
        raise TypeError(
            "prior must be an earlier result of this model, a probit.SUN, or pcp.SkewNormal.frozen(...)."
        )
    if prior.mean.size != np.prod(shape):
        raise ValueError(
            f"The prior has {prior.mean.size} coefficients, but the model has {np.prod(shape)}."
        )
    return prior


def coefficient_prior(
    design: Floats, names: list[str], shape: tuple[int, ...], arguments: PriorArguments
) -> ConstrainedGaussian | ScaledPrior:
    """The prior that a caller's arguments describe, for coefficients of this shape."""
    mean, sd, cov, prior, sum_to_zero = arguments
    forms = sum(form is not None for form in (sd, cov, prior))
    if forms > 1 or (prior is not None and mean is not None):
        raise ValueError("Give prior_sd or prior_cov, either with prior_mean; or give prior alone.")
    if prior is not None:
        return _conjugate(prior, shape)
    hint = f"(the coefficients are {names[:3]}{', ...' * (len(names) > 3)})"
    centre = shaped(
        f"prior_mean {hint}", 0.0 if mean is None else by_label("prior_mean", mean, names), shape
    ).ravel()
    copies = centre.size // len(names)
    if cov is not None:
        cov = by_label("prior_cov", cov, names)
        if np.ndim(cov) < 2:
            sd = np.sqrt(np.maximum(shaped(f"prior_cov {hint}", cov, shape), 0))
        else:  # One matrix for all the coefficients, or one that each outcome shares.
            size = centre.size if len(cov) == centre.size else len(names)
            root = np.linalg.cholesky(covariance(f"prior_cov {hint}", cov, size))
            return ConstrainedGaussian(centre, np.kron(np.eye(centre.size // size), root))
    if sd is None or isinstance(sd, str):
        root_at = _unit_free_root(design, np.eye(copies) - sum_to_zero / copies)
        if sd is None:
            return ConstrainedGaussian(centre, root_at(DEFAULT_SD))
        if sd != "pc":
            raise ValueError(
                f"prior_sd must be numbers, 'pc' or a frozen distribution, got {sd!r}."
            )
        scale_prior = PCSigma.frozen(threshold=DEFAULT_SD, tail_prob=0.05)
        return ScaledPrior(lambda scale: ConstrainedGaussian(centre, root_at(scale)), scale_prior)
    if hasattr(sd, "logpdf"):
        return ScaledPrior(
            lambda scale: ConstrainedGaussian(centre, np.full(centre.size, scale)), sd
        )
    sds = shaped(f"prior_sd {hint}", by_label("prior_sd", sd, names), shape).ravel()
    if not sds.min() > 0:
        raise ValueError(f"{'prior_sd' if cov is None else 'prior_cov'} must be positive.")
    return ConstrainedGaussian(centre, sds)
