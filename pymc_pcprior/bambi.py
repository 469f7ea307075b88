"""The priors and the skew-normal for Bambi, which this module needs installed."""

from typing import Any

import bambi as bmb
from bambi.families.univariate import Gaussian

from pymc_pcprior._distribution.law import Law
from pymc_pcprior.likelihoods.skew_normal import SkewNormal
from pymc_pcprior.priors.skew_shape import PCSkewShape


def prior(distribution: type[Law], **arguments: Any) -> bmb.Prior:
    """One of this package's priors as a ``bambi.Prior``."""
    return bmb.Prior(distribution.__name__, auto_scale=False, dist=distribution, **arguments)


class _CentredSkewNormal(SkewNormal):
    @classmethod
    def resolve(cls, mu: Any, sigma: Any, alpha: Any) -> tuple[Any, dict[str, Any]]:  # type: ignore[override]
        return SkewNormal.resolve(mean=mu, sd=sigma, alpha=alpha)


def skew_normal_family(link: str = "identity") -> bmb.Family:
    """A skew-normal family, in which ``mu`` is the mean and ``sigma`` the standard deviation.

    The shape ``alpha`` has the default :class:`PCSkewShape` prior. The other priors are scaled to
    the data as in Bambi's Gaussian family, so the coefficients of the two mean the same.
    """
    likelihood = bmb.Likelihood(
        "SkewNormal", params=["mu", "sigma", "alpha"], parent="mu", dist=_CentredSkewNormal
    )
    family = _SkewNormalFamily(
        "skew_normal", likelihood, {"mu": link, "sigma": "log", "alpha": "identity"}
    )
    family.set_default_priors(
        {"sigma": bmb.Prior("HalfNormal", sigma=1), "alpha": prior(PCSkewShape)}
    )
    return family


class _SkewNormalFamily(Gaussian):
    # Bambi scales the prior of sigma only for its Gaussian and Student-t families.
    SUPPORTED_LINKS = Gaussian.SUPPORTED_LINKS | {"alpha": ["identity"]}
