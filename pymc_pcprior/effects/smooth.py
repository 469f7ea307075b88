"""Penalised B-splines."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pymc.pytensorf import rvs_in_graph
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_pcprior._inputs.columns import real_column
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._typing import Floats
from pymc_pcprior.effects._terms import coefficients, constant, length, one_dim, scale, typical_sd

MAX_BASIS = 1000
#: Row j has the coefficients of u ** j in the four cubic B-splines that cover 0 <= u <= 1.
_CUBIC_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def spline(
    name: str,
    x: Any,
    *,
    sigma: Any,
    n_basis: int = 20,
    linear: bool = True,
    centered: bool = False,
    dims: Any = None,
) -> TensorVariable:
    r"""A smooth function of ``x``: a penalised cubic B-spline [1]_ with a typical sd of ``sigma``.

    .. math:: f(x) = \sum_j \beta_j B_j(x), \qquad \Delta^2 \beta_j \sim N(0, \sigma^2 / c),

    where :math:`c` makes :math:`\sigma` the geometric mean of the standard deviations at ``x``.
    The values there sum to 0, so the model needs an intercept. The knots are equally spaced over
    the range of ``x``, and beyond it the function is a straight line.

    Parameters
    ----------
    name : str
        The name of the effect.
    x : array_like or pm.Data
        The covariate. Its present values fix the knots, the constraints and the scale, so after
        ``pm.set_data`` the same function is evaluated at the new ones.
    sigma : float, variable or unnamed distribution
        The typical standard deviation. A distribution joins the model as ``{name}_sigma``.
    n_basis : int, default 20
        The number of B-splines, from 4 to 1,000. It limits how fast the function can turn.
    linear : bool, default True
        Whether the function has a least-squares slope, which then takes half of its mean variance.
        If False, add a linear term to the model; ``sigma`` then measures only the curvature.
    centered : bool, default False
        Sample in the form that suits data with little noise. The model is the same.
    dims : str, optional
        The dimension of ``x``.

    Returns
    -------
    TensorVariable
        The function at ``x``, a deterministic variable of the model.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            sigma = pcp.PCSigma.dist(threshold=3, tail_prob=0.05)
            f = pcp.effects.spline("f", pm.Data("age", age), sigma=sigma)
            pm.Bernoulli("y", logit_p=pm.Normal("intercept") + f, observed=y, shape=f.shape)
            idata = pm.sample()

            pm.set_data({"age": np.linspace(20, 80, 61)})
            curves = pm.sample_posterior_predictive(idata, var_names=["f"])

    References
    ----------
    .. [1] Lang, S. and Brezger, A. (2004). Bayesian P-splines. *Journal of Computational and
       Graphical Statistics* 13, 183-212.
    """
    if check_count(n_basis, "n_basis", least=4) > MAX_BASIS:
        raise ValueError(f"n_basis is {n_basis}, and the limit is {MAX_BASIS}.")
    if isinstance(x, Variable):
        x = x.values if hasattr(x, "dims") else x
        if rvs_in_graph(x):
            raise ValueError("x must be data, but depends on a random variable.")
    values = real_column(x.eval() if isinstance(x, Variable) else x, "x")
    if np.unique(values).size < 3:
        raise ValueError("x must have at least 3 different values.")
    check_memory(4 * values.size * n_basis, "spline", "Lower n_basis.")
    dim = one_dim(dims)
    length(values.size, dim, least=3)

    low, spacing = values.min(), np.ptp(values) / (n_basis - 3)
    position = (values - low) / spacing
    design = scipy.interpolate.BSpline.design_matrix(
        position, np.arange(-3.0, n_basis + 1), 3, extrapolate=True
    )
    root = _covariance_root(design, position, linear)
    weights = coefficients(name, scale(name, sigma), root.shape[1], centered)
    if isinstance(x, Variable):
        curve = _evaluate(constant(root) @ weights, (x.ravel() - low) / spacing, n_basis - 3)
    else:
        curve = constant(design @ root) @ weights
    return pm.Deterministic(name, curve.astype(weights.dtype), dims=dim)


def _covariance_root(design: Any, position: Floats, linear: bool) -> Floats:
    """The map from standard normals to the coefficients of a function with a typical sd of 1."""
    index = np.arange(design.shape[1])
    root = np.maximum(index[:, None] - index[1:-1], 0.0)  # Each column has one second difference.
    # The spline with the coefficients `index - 1` is the position itself.
    lines = np.column_stack([index**0, (index - 1 - position.mean()) / position.std()])
    root -= lines @ ((design @ lines).T @ design @ root) / position.size
    if linear:
        slope_sd = np.linalg.norm(design @ root) / np.sqrt(position.size)
        root = np.column_stack([root, slope_sd * lines[:, 1]])
    # Columns that are orthogonal at the data are nearly independent in the posterior too.
    at_data = design @ root
    rotation = np.linalg.eigh(at_data.T @ at_data)[1][:, ::-1]
    return root @ rotation / typical_sd(np.sum(at_data**2, axis=1))


def _evaluate(spline: TensorVariable, position: TensorVariable, pieces: int) -> TensorVariable:
    """The spline with these coefficients and knots at 0, ..., pieces, continued as a line."""
    piece = pt.clip(pt.floor(position).astype("int64"), 0, pieces - 1)
    offset = position - piece
    u = pt.clip(offset, 0, 1)
    beyond = offset - u
    powers = [1, offset, u * (u + 2 * beyond), u**2 * (u + 3 * beyond)]
    polynomials = constant(_CUBIC_PIECES) @ spline[np.arange(4)[:, None] + np.arange(pieces)]
    return sum(polynomials[j][piece] * power for j, power in enumerate(powers))
