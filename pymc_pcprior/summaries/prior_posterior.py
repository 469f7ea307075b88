"""Plot a model's PC priors against their posteriors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.compile.mode import Mode

from pymc_pcprior._distribution.frozen import FrozenLaw
from pymc_pcprior._distribution.law import Law
from pymc_pcprior.summaries.panel import draw_panel, new_axes
from pymc_pcprior.summaries.variables import element_labels, find_priors, posterior_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 60
_HYPERPRIOR_DRAWS = 200


def plot_prior_posterior(
    idata: Any,
    model: pm.Model | None = None,
    *,
    var_names: str | Sequence[str] | None = None,
    coords: Mapping[str, Any] | None = None,
    ax: Any = None,
) -> NDArray[Any]:
    """Plot prior, posterior and base model for each variable that has a PC prior.

    A shape is shown on the asinh scale and degrees of freedom on the reciprocal scale, which puts
    the normal at a finite place. Areas are probabilities. A random ``theta`` is averaged over its
    own prior.

    Parameters
    ----------
    idata : InferenceData or DataTree
        The result of ``pm.sample``.
    model : Model, optional
        The sampled model. It is optional inside a ``with model:`` block.
    var_names, coords : optional
        The variables, and the labels along their dimensions, to include: at most 60 panels.
    ax : Axes or array of Axes, optional
        Where to draw, with one for each panel.

    Returns
    -------
    ndarray of Axes
    """
    priors = find_priors(model)
    posterior = (
        posterior_of(idata, list(priors) if var_names is None else var_names, coords)
        if priors
        else {}
    )
    if others := [name for name in posterior if name not in priors]:
        raise ValueError(f"{others[0]!r} has no PC prior; these have: {list(priors)}.")
    count = sum(int(np.prod(variable.shape[:-2])) for variable in posterior.values())
    if not count:
        raise ValueError("The model has no variable with a PC prior.")
    if count > MAX_PANELS:
        raise ValueError(
            f"{count} panels are more than {MAX_PANELS}: choose some with var_names or coords."
        )
    axes = new_axes(count, ax)

    free_axes = iter(axes)
    for name, variable in posterior.items():
        family, params, bounds = priors[str(name)]
        whole = idata.posterior[name].isel(chain=0, draw=0, drop=True)
        chosen = {dim: variable[dim] for dim in whole.dims}
        drawn = pm.draw(
            [*params, *bounds], _HYPERPRIOR_DRAWS, random_seed=0, mode=Mode("py", "fast_compile")
        )
        # Axes: element, setting (parameters, then bounds), draw from the hyperprior.
        position = (
            whole.copy(data=np.arange(whole.size).reshape(whole.shape)).sel(chosen).values.ravel()
        )
        settings = np.array(
            [[np.broadcast_to(one, whole.shape).flat[position] for one in many] for many in drawn]
        ).transpose(2, 0, 1)
        draws = variable.values.reshape(position.size, -1)
        for label, values, setting in zip(
            element_labels(str(name), variable), draws, settings, strict=True
        ):
            _draw_element(
                next(free_axes), family, label, np.sort(values), np.unique(setting, axis=1)
            )
    axes[0].legend(frameon=False)
    return axes


def _draw_element(ax: Axes, family: Law, label: str, draws: Any, setting: Any) -> None:
    *params, lower, upper = setting[..., None]
    prior = FrozenLaw(family, {str(i): param for i, param in enumerate(params)})
    below, mass = prior.cdf(lower), prior.cdf(upper) - prior.cdf(lower)
    bulk = np.median(prior.ppf(below + mass * [0.1, 0.9]), axis=0)
    draw_panel(
        ax,
        family,
        label,
        prior_cdf=lambda x: np.clip((prior.cdf(x) - below) / mass, 0, 1).mean(0),
        posterior_cdf=lambda x: np.searchsorted(draws, x, side="right") / draws.size,
        span=[*bulk, *np.quantile(draws, [0.002, 0.998])],
        bins=70,
    )
