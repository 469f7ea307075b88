"""Random walks of the first and second order."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pytensor.tensor import TensorVariable

from pymc_pcprior._typing import Floats
from pymc_pcprior.effects._terms import coefficients, constant, length, one_dim, scale, typical_sd

#: Dense products of this size cost about as much as a likelihood of 2,000 counts.
_BLOCKS = 128
MAX_LENGTH = 100_000


def random_walk(
    name: str,
    n: int | None = None,
    *,
    sigma: Any,
    order: int = 1,
    centered: bool = False,
    dims: Any = None,
) -> TensorVariable:
    r"""A random walk over equally spaced times, scaled to a typical sd of ``sigma`` [1]_.

    .. math:: \Delta^k x_t \sim N(0, \sigma^2 / c),

    where :math:`k` is the order, and :math:`c` makes :math:`\sigma` the geometric mean of the
    marginal standard deviations. The walk sums to 0, so the model needs an intercept. That of
    order 2 has no least-squares slope either, so the model needs a linear term too.

    Parameters
    ----------
    name : str
        The name of the effect.
    n : int, optional
        The number of times, up to 100,000. By default, the length of ``dims``.
    sigma : float, variable or unnamed distribution
        The typical standard deviation. A distribution joins the model as ``{name}_sigma``.
    order : {1, 2}, default 1
        Whether the steps or their changes are independent. Order 2 is smooth.
    centered : bool, default False
        Sample in the form that suits data with little noise. The model is the same.
    dims : str, optional
        The dimension of the times.

    Returns
    -------
    TensorVariable
        The effect at each time, a deterministic variable of the model.

    Examples
    --------
    .. code-block:: python

        with pm.Model(coords={"year": years}):
            sigma = pcp.PCSigma("sigma", threshold=1, tail_prob=0.01)
            trend = pcp.effects.random_walk("trend", sigma=sigma, dims="year")
            pm.Poisson("y", pm.math.exp(pm.Normal("intercept", 0, 5) + trend), observed=counts)

    References
    ----------
    .. [1] Sørbye, S. H. and Rue, H. (2014). Scaling intrinsic Gaussian Markov random field priors
       in spatial modelling. *Spatial Statistics* 8, 39-51.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, got {order!r}.")
    dim = one_dim(dims)
    n = length(n, dim, least=order + 1)
    if n > MAX_LENGTH:
        raise ValueError(f"The walk has {n} times, and the limit is {MAX_LENGTH}.")
    trends = np.linalg.qr(np.vander(np.linspace(-1, 1, n), order))[0].T
    step_sd = scale(name, sigma) / constant(typical_sd(_variances(trends)))

    if n - order <= _BLOCKS:
        basis = _walks(np.eye(n - order), trends)
        basis = np.linalg.svd(basis)[0].T @ basis
        walk = coefficients(name, step_sd, n - order, centered) @ constant(basis)
    else:
        walk = pt.concatenate([pt.zeros(order), _steps(name, step_sd, trends, centered)])
        for _ in range(order):
            walk = pt.cumsum(walk)
        for trend in map(constant, trends):
            walk -= (walk @ trend) * trend
    return pm.Deterministic(name, walk, dims=dim)


def _walks(steps: Floats, trends: Floats) -> Floats:
    """The walk that each row of differences gives, less its projection on the trends."""
    walks = np.pad(steps, [(0, 0), (len(trends), 0)])
    for _ in trends:
        walks = walks.cumsum(axis=1)
    return walks - walks @ trends.T @ trends


def _variances(trends: Floats) -> Floats:
    """The marginal variances of a walk whose differences are standard normal."""
    order, n = trends.shape
    # With A the map from differences to the free walk, these are the diagonal of P A A' P.
    free, loadings = np.pad(np.arange(1.0, n - order + 1) ** (2 * order - 2), (order, 0)), trends
    for _ in range(order):
        loadings = loadings[:, ::-1].cumsum(axis=1)[:, ::-1]
    loadings = loadings[:, order:]
    cross = _walks(loadings, trends) + loadings @ loadings.T @ trends / 2
    return free.cumsum() - 2 * np.sum(trends * cross, axis=0)


def _steps(name: str, sd: TensorVariable, trends: Floats, centered: bool) -> TensorVariable:
    """Independent normal differences, from coefficients that each act at one frequency.

    Data fix slow changes far better than fast ones, and a sampler's diagonal mass matrix can allow
    for that only in such a basis. Rotating within blocks, and then their means, keeps it cheap.
    """
    size = trends.shape[1] - len(trends)
    width = math.ceil(size / _BLOCKS)
    blocks = math.ceil(size / width)
    within = scipy.fft.dct(np.eye(width), norm="ortho", axis=0)
    levels = np.repeat(np.eye(blocks), width, axis=1)[:, :size]
    between = np.linalg.svd(_walks(levels, trends), full_matrices=False)[0].T

    values = coefficients(name, sd, blocks * width, centered)
    means = values[:blocks] @ constant(between * within[0, 0])
    details = values[blocks:].reshape((blocks, width - 1)) @ constant(within[1:])
    return (means[:, None] + details).ravel()[:size]
