"""The skew-symmetric approximation of a posterior (Pozza, Durante and Szabó)."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import gradient, join_nonshared_inputs, rewrite_pregrad
from pymc.util import get_default_varnames
from scipy import optimize
from scipy.special import expit

from pymc_pcprior._arviz import as_chains, to_arviz
from pymc_pcprior._diagnostics import pareto_k
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._inputs.model import as_model
from pymc_pcprior._typing import Floats

Density = Callable[[Floats], tuple[float, Floats]]

MAX_DIMENSION = 5000


def _differences(density: Density, centre: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The slope and minus the Hessian along the columns of ``steps``, from one step to each side."""
    values, slopes = np.empty((2, centre.size)), np.empty((2, centre.size, centre.size))
    for side, sign in enumerate((1, -1)):
        for k, step in enumerate(steps.T):
            values[side, k], slopes[side, k] = density(centre + sign * step)
    curvature = (slopes[1] - slopes[0]) @ steps / 2
    return (values[0] - values[1]) / 2, (curvature + curvature.T) / 2


def _whiten(
    density: Density, centre: Floats, root: Floats, width: float, rounds: int
) -> tuple[Floats, Floats, bool]:
    """Newton steps, with differences over ``width`` standard deviations, until both settle."""
    for _ in range(rounds):
        slope, curvature = _differences(density, centre, width * root)
        if not np.isfinite(curvature).all() or not np.isfinite(slope).all():
            root = root / 4
            continue
        values, vectors = np.linalg.eigh(curvature / width**2)
        damping = 1.0 if width < 1 else 0.7
        update = vectors * np.abs(values).clip(1e-2, None) ** (-damping / 2)
        step = update.T @ slope / width
        root, size = root @ update, np.linalg.norm(step)
        centre = centre + damping * root @ step / max(size, 1)
        if size < 0.02 and np.abs(values - 1).max() < 0.1:
            return centre, root, True
    return centre, root, False


def _gaussian(density: Density, start: Floats) -> tuple[Floats, Floats]:
    """A centre and a square root of the covariance."""

    def objective(x: Floats) -> tuple[float, Floats]:
        value, slope = density(x)
        return (
            (-value, -slope)
            if np.isfinite(value) and np.isfinite(slope).all()
            else (1e300, np.zeros(x.size))
        )

    if objective(start)[0] == 1e300:
        raise ValueError(
            "The log-density or its gradient is not finite at the model's initial point."
        )
    # BFGS learns the scales, which may differ by many orders; it is too slow in many dimensions.
    options = (
        {"method": "BFGS"}
        if start.size <= 200
        else {"method": "L-BFGS-B", "options": {"ftol": 1e-14}}
    )
    mode = optimize.minimize(objective, start, jac=True, **options).x
    scales = np.diag(1e-2 * np.maximum(np.abs(mode), 1e-2))
    centre, root, smooth = _whiten(density, mode, scales, 0.01, rounds=15)
    # At a kink the curvature depends on the width over which it is measured.
    if (
        smooth
        and np.abs(_differences(density, centre, 0.1 * root)[1] / 0.01 - np.eye(mode.size)).max()
        < 0.2
    ):
        return centre, root
    # Over sqrt(2) standard deviations, a double-exponential gets its own variance.
    centre, root, settled = _whiten(
        density, mode, root if smooth else scales, np.sqrt(2), rounds=100
    )
    if not settled:
        raise ValueError(
            "The posterior has no mode with a Gaussian shape around it. Use pm.sample."
        )
    return centre, root


def fit_skew_laplace(
    model: pm.Model | None = None, draws: int = 4000, *, skew: bool = True, random_seed: Any = None
) -> Any:
    r"""Approximate a posterior by Laplace's method with the skew-symmetric correction.

    A draw from the Gaussian :math:`q_0` at the mode :math:`\hat\theta` of the unconstrained
    posterior :math:`\pi` is kept with probability
    :math:`\pi(\theta) / (\pi(\theta) + \pi(2\hat\theta - \theta))`, and otherwise reflected through
    the mode. The result is never further from the posterior than :math:`q_0` is. If the mode is a
    kink, as the shape prior has at 0, the Gaussian is fitted over its own width instead.

    Parameters
    ----------
    model : Model, optional
        A model whose free variables are all continuous, with at most 5,000 dimensions.
    draws : int, default 4000
        The number of independent draws.
    skew : bool, default True
        If false, return the plain Laplace approximation.

    Returns
    -------
    InferenceData or DataTree
        The draws. ``posterior.attrs["pareto_k"]`` measures the fit; above 0.7 there is a warning.
    """
    model = as_model(model)
    if model.discrete_value_vars or not model.value_vars:
        raise ValueError(
            f"All free variables must be continuous, but these are not: {model.discrete_value_vars}."
        )
    rng, point = np.random.default_rng(random_seed), model.initial_point(random_seed=0)
    start = np.concatenate([np.ravel(point[value.name]) for value in model.value_vars]).astype(
        float
    )
    if start.size > MAX_DIMENSION:
        raise ValueError(
            f"The model has {start.size} dimensions, and the limit is {MAX_DIMENSION}."
        )
    check_memory(4 * check_count(draws) * start.size, "draws")
    reported = get_default_varnames(model.unobserved_value_vars, include_transformed=False)
    logp = rewrite_pregrad(model.logp())
    outputs = [logp, gradient(logp, model.value_vars), *reported]
    (logp, slope, *values), flat = join_nonshared_inputs(point, outputs, model.value_vars)
    density, report = (
        pm.compile([flat], graph, trust_input=True) for graph in ([logp, slope], values)
    )

    with np.errstate(all="ignore"):
        centre, root = _gaussian(density, start)
        normal = rng.standard_normal((draws, start.size))
        offsets = normal @ root.T
        heights = np.array(
            [[density(x)[0] for x in centre + sign * offsets] for sign in (1, -1)[: 1 + skew]]
        )
        heights[np.isnan(heights)] = -np.inf
        if skew:
            offsets[rng.random(draws) < expit(heights[1] - heights[0])] *= -1
    k = pareto_k(np.logaddexp.reduce(heights) + (normal**2).sum(1) / 2) if draws >= 100 else np.nan
    if k > 0.7:
        warnings.warn(
            f"The approximation is poor: Pareto k is {k:.2f}, above 0.7. Use pm.sample.",
            stacklevel=2,
        )

    columns = zip(
        *([np.array(value) for value in report(x)] for x in centre + offsets), strict=True
    )
    posterior = {
        variable.name: as_chains(np.array(column))
        for variable, column in zip(reported, columns, strict=True)
    }
    coords = {dim: list(labels) for dim, labels in model.coords.items() if labels is not None}
    dims = {
        name: list(names) for name, names in model.named_vars_to_dims.items() if None not in names
    }
    observed = pm.backends.arviz.find_observations(model)
    idata = to_arviz(
        {"posterior": posterior} | ({"observed_data": observed} if observed else {}), coords, dims
    )
    idata.posterior.attrs["pareto_k"] = k
    return idata
