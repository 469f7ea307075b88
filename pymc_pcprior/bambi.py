"""The priors and the skewed likelihoods for Bambi, which this module needs installed."""

from functools import partial
from typing import Any

import bambi as bmb
from bambi.families.univariate import Gaussian
from pytensor.tensor import TensorVariable

from pymc_pcprior._distribution.distribution import ScalarDistribution
from pymc_pcprior.likelihoods.arguments import parameter
from pymc_pcprior.likelihoods.skew_normal import SkewNormal
from pymc_pcprior.priors.skew_shape import PCSkewShape


def prior(distribution: type[ScalarDistribution], **arguments: Any) -> bmb.Prior:
    """One of this package's priors as a ``bambi.Prior``."""
    # Bambi turns every number into a float array, which a count or a flag must not be.
    options = {
        key: arguments.pop(key)
        for key, value in list(arguments.items())
        if isinstance(value, int) and key not in ("theta", "threshold")
    }
    dist = partial(distribution, **options)
    return bmb.Prior(distribution.__name__, auto_scale=False, dist=dist, **arguments)


class _CentredSkewNormal:
    # For a weighted response, Bambi reads the parameters' names from the signature of `dist`.

    def __new__(cls, name: str, mu: Any, sigma: Any, alpha: Any, **kwargs: Any) -> TensorVariable:
        return SkewNormal(name, mean=mu, sd=sigma, alpha=alpha, **kwargs)

    @classmethod
    def dist(cls, mu: Any, sigma: Any, alpha: Any, **kwargs: Any) -> TensorVariable:
        return SkewNormal.dist(mean=mu, sd=sigma, alpha=alpha, **kwargs)


class _SkewedFamily(Gaussian):
    # Bambi scales the prior of sigma only for its Gaussian and Student-t families.
    SUPPORTED_LINKS = Gaussian.SUPPORTED_LINKS | {"alpha": ["identity"]}

    def transform_backend_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        # A weighted response hides the priors from the likelihood's own check.
        return kwargs | {name: parameter(name, kwargs[name]) for name in self.auxiliary_parameters}


def skew_normal_family(link: str = "identity") -> bmb.Family:
    """A skew-normal family, in which ``mu`` is the mean and ``sigma`` the standard deviation.

    The shape ``alpha`` has the default :class:`PCSkewShape` prior. The other priors are scaled to
    the data as in Bambi's Gaussian family, so the coefficients of the two mean the same.
    """
    likelihood = bmb.Likelihood(
        "SkewNormal", params=["mu", "sigma", "alpha"], parent="mu", dist=_CentredSkewNormal
    )
    family = _SkewedFamily(
        "skew_normal", likelihood, {"mu": link, "sigma": "log", "alpha": "identity"}
    )
    family.set_default_priors(
        {"sigma": bmb.Prior("HalfNormal", sigma=1), "alpha": prior(PCSkewShape)}
    )
    return family
