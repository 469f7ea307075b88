"""Stationary autoregressions, given by their partial autocorrelations."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_pcprior._inputs.columns import real_column
from pymc_pcprior._inputs.limits import check_count
from pymc_pcprior._pytensor.recursion import linear_recursion
from pymc_pcprior.effects._terms import length, one_dim, parameter, scale
from pymc_pcprior.priors.correlation import PCCorrelation

#: Each lag adds to the graph, and so to the time to compile it.
MAX_ORDER = 30
_STATIONARY = (-1 + 1e-15, 1 - 1e-15)


def ar(
    name: str,
    n: int | None = None,
    *,
    sigma: Any,
    order: int | None = None,
    pacf: Any = None,
    mu: Any = None,
    centered: bool = False,
    observed: Any = None,
    dims: Any = None,
) -> TensorVariable:
    r"""An autoregression that is stationary from its first value, with a marginal sd of ``sigma``.

    .. math:: x_t = \rho_1 x_{t-1} + \dots + \rho_p x_{t-p} + \epsilon_t.

    Any partial autocorrelations in (-1, 1) give a stationary process. Each has a PC prior that
    shrinks its lag away [1]_. The coefficients are recorded as ``{name}_rho``.

    Parameters
    ----------
    name : str
        The name of the effect.
    n : int, optional
        The number of equally spaced times. By default, the length of ``observed`` or ``dims``.
    sigma : float, variable or unnamed distribution
        The standard deviation of each value, not of the innovations. A distribution joins the
        model as ``{name}_sigma``.
    order : int, optional
        The number of lags, up to 30. By default, the length of ``pacf``, or 1.
    pacf : array_like, variable or unnamed distribution, optional
        The partial autocorrelations. A distribution joins the model as ``{name}_pacf``. The default
        is :class:`~pymc_pcprior.PCCorrelation` with ``P(|pacf| > 0.5)`` = 0.5, 0.4, 0.3 and 0.2
        at the first four lags, and 0.1 after, as in R-INLA.
    mu : tensor_like of float, optional
        The mean, for all times or for each. By default 0.
    centered : bool, default False
        Sample in the form that suits data with little noise. The model is the same.
    observed : array_like, optional
        The series itself, if it is seen without noise. It must have no gaps.
    dims : str, optional
        The dimension of the times.

    Returns
    -------
    TensorVariable
        The effect at each time: a deterministic variable of the model, or an observed one.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            sigma = pcp.PCSigma("sigma", threshold=1, tail_prob=0.01)
            u = pcp.effects.ar("u", n=len(counts), order=2, sigma=sigma)
            pm.Poisson("y", pm.math.exp(pm.Normal("intercept", 0, 5) + u), observed=counts)

    References
    ----------
    .. [1] Sørbye, S. H. and Rue, H. (2017). Penalised complexity priors for stationary
       autoregressive processes. *Journal of Time Series Analysis* 38, 923-935.
    """
    model, dim = pm.modelcontext(None), one_dim(dims)
    order = _order(order, pacf)
    if observed is not None:
        values = real_column(observed.eval() if isinstance(observed, Variable) else observed, name)
        if n not in (None, values.size):
            raise ValueError(f"n is {n}, but observed has {values.size} values.")
        n, observed = values.size, observed if isinstance(observed, Variable) else values
    n = length(n, dim, least=order + 1)

    if pacf is None:
        tail_prob = np.maximum(0.5 - 0.1 * np.arange(order), 0.1)
        pacf = PCCorrelation.dist(threshold=0.5, tail_prob=tail_prob)
    lag = f"{model.name_for(name)}_lag"
    model.add_coord(lag, range(1, order + 1))
    pacf = parameter(name, "pacf", pacf, _STATIONARY, order, (lag,))
    sigma = scale(name, sigma)
    mu = parameter(name, "mu", 0 if mu is None else mu, (-np.inf, np.inf), n)
    process = _Process.from_pacf(pacf, order)
    pm.Deterministic(f"{name}_rho", process.predictors[-1], dims=lag)

    if observed is not None:
        return _series(name, mu, sigma, pacf, observed=observed, dims=dim)
    if centered:
        return pm.Deterministic(name, _series(f"{name}_aux", mu, sigma, pacf), dims=dim)
    series = process.colour(pm.Normal(f"{name}_aux", shape=n))
    return pm.Deterministic(name, mu + sigma * series, dims=dim)


def _order(order: Any, pacf: Any) -> int:
    if order is None:
        if isinstance(pacf, Variable):
            order = int(pacf.size.eval())
        else:
            order = len(pacf) if isinstance(pacf, list | tuple) else np.size(pacf)
    if check_count(order, "order") > MAX_ORDER:
        raise ValueError(f"order is {order}, and the limit is {MAX_ORDER}.")
    return order


class _Process(NamedTuple):
    """An autoregression with a variance of 1. Entry k is for a value with k earlier ones."""

    #: The coefficients of those values in its mean, the latest first.
    predictors: list[TensorVariable]
    #: The sd that they leave.
    sds: list[TensorVariable]

    @classmethod
    def from_pacf(cls, pacf: TensorVariable, order: int) -> "_Process":
        """By the Durbin-Levinson recursion."""
        rho = reverse = pacf[:1]  # The reverse is carried along, as PyTensor mishandles [::-1].
        predictors, sds = [pacf[:0], rho], [pt.ones((), pacf.dtype)]
        for k in range(1, order):
            rho, reverse = (
                pt.concatenate([rho - pacf[k] * reverse, [pacf[k]]]),
                pt.concatenate([[pacf[k]], reverse - pacf[k] * rho]),
            )
            predictors.append(rho)
        for k in range(order):
            sds.append(sds[-1] * pt.sqrt((1 - pacf[k]) * (1 + pacf[k])))
        return cls(predictors, sds)

    def colour(self, noise: TensorVariable) -> TensorVariable:
        """The series with these standardised innovations."""
        order, rho = len(self.sds) - 1, self.predictors[-1]
        # The first values follow shorter predictors, so their inputs make up the difference.
        past, inputs = noise[:1], [noise[0]]
        for k in range(1, order):
            value = (self.predictors[k] * past).sum() + self.sds[k] * noise[k]
            inputs.append(value - (rho[:k] * past).sum())
            past = pt.concatenate([[value], past])
        rho = pt.specify_shape(rho, order)
        series = linear_recursion(rho, (self.sds[-1] * noise)[:order].set(pt.stack(inputs)))
        return series.astype(noise.dtype)

    def log_density(self, series: TensorVariable, sigma: TensorVariable) -> TensorVariable:
        order, total = len(self.sds) - 1, 0
        for k, (rho, sd) in enumerate(zip(self.predictors, self.sds, strict=True)):
            stop = k + 1 if k < order else series.shape[-1]
            mean = sum(rho[j] * series[..., k - j - 1 : stop - j - 1] for j in range(k))
            total += pm.logp(pm.Normal.dist(mean, sigma * sd), series[..., k:stop]).sum(-1)
        return total


def _series(
    name: str, mu: TensorVariable, sigma: TensorVariable, pacf: TensorVariable, **kwargs: Any
) -> TensorVariable:
    """The series as one random variable."""
    [n], [order] = mu.type.shape, pacf.type.shape

    def dist(mu: Any, sigma: Any, pacf: Any, size: Any) -> TensorVariable:
        noise = pm.Normal.dist(shape=n if rv_size_is_none(size) else (*size, n))
        colour = pt.vectorize(_Process.from_pacf(pacf.ravel(), order).colour, "(n)->(n)")
        return mu + sigma * colour(noise)

    def logp(value: Any, mu: Any, sigma: Any, pacf: Any) -> TensorVariable:
        result = _Process.from_pacf(pacf.ravel(), order).log_density(value - mu, sigma)
        return check_parameters(result, pt.abs(pacf) < 1, msg="-1 < pacf < 1")

    def support_point(rv: Any, size: Any, mu: Any, *_: Any) -> TensorVariable:
        return pt.full(rv.shape, mu)

    return pm.CustomDist(
        name,
        mu,
        sigma,
        pacf,
        dist=dist,
        logp=logp,
        support_point=support_point,
        signature="(n),(),(p)->(n)",
        class_name="StationaryAR",
        **kwargs,
    )
