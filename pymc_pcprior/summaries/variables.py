"""Find a model's PC priors, and walk over the elements of its variables."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.util import is_transformed_name
from pytensor.graph import Apply, Op, Variable

from pymc_pcprior._distribution.family import Family
from pymc_pcprior._distribution.frozen import FrozenDistribution
from pymc_pcprior._typing import Floats


class ModelPrior(NamedTuple):
    """A variable's family, with parameters and truncation bounds that broadcast to its shape."""

    #: A PC family, or Jeffreys' prior for the shape.
    family: Any
    params: list[Variable]
    bounds: list[Variable]

    @property
    def is_two_sided(self) -> bool:
        """Whether the base value lies inside the support."""
        lower, upper = self.family.support
        return lower < self.family.base < upper

    def frozen(self, *params: Any) -> FrozenDistribution:
        """The untruncated prior at these values of its parameters."""
        return FrozenDistribution(self.family, {str(i): param for i, param in enumerate(params)})

    def cdf(self, x: Any, setting: Sequence[Any]) -> Floats:
        """The truncated prior's CDF, where ``setting`` holds the parameters and then the bounds."""
        *params, lower, upper = setting
        cdf = self.frozen(*params).cdf
        return np.clip((cdf(x) - cdf(lower)) / (cdf(upper) - cdf(lower)), 0, 1)

    def ppf(self, q: Any, setting: Sequence[Any]) -> Floats:
        """The inverse of :meth:`cdf`."""
        *params, lower, upper = setting
        prior = self.frozen(*params)
        return prior.ppf(prior.cdf(lower) + (prior.cdf(upper) - prior.cdf(lower)) * np.asarray(q))


class Distribution(NamedTuple):
    """The node of a random variable, taken apart."""

    op: Op
    params: list[Variable]
    bounds: list[Variable]


def distribution_at(node: Apply) -> Distribution | None:
    """The distribution that a node draws from, truncated or not, if it is a random variable."""
    op = getattr(node.op, "base_rv_op", getattr(node.op, "core_op", node.op))
    if getattr(op, "ndims_params", None) is None:
        return None
    inputs, bounds = node.inputs, [pt.as_tensor(-np.inf), pt.as_tensor(np.inf)]
    if hasattr(node.op, "base_rv_op"):
        inputs, bounds = inputs[:-2], inputs[-2:]
    # PyTensor's and this package's nodes put the generator first, and some of PyMC's put it last.
    inputs = [variable for variable in inputs if hasattr(variable.type, "dtype")]
    return Distribution(op, inputs[len(inputs) - len(op.ndims_params) :], bounds)


def find_priors(model: pm.Model) -> dict[str, ModelPrior]:
    """The free variables that have one of this package's priors, truncated or not."""
    found = {}
    for rv in model.free_RVs:
        node = rv.owner
        while node.op.__class__.__name__ == "Transpose":  # In `pymc.dims` models.
            node = node.inputs[0].owner
        if (distribution := distribution_at(node)) is None:
            continue
        op, params, bounds = distribution
        if not (isinstance(getattr(op, "family", None), Family) and hasattr(op.family, "base")):
            continue
        if hasattr(rv, "dims"):
            params = [
                p.expand_dims([d for d in rv.dims if d not in p.dims]).transpose(*rv.dims).values
                for p in params
            ]
        found[rv.name] = ModelPrior(op.family, params, bounds)
    return found


def posterior_of(idata: Any, var_names: str | Sequence[str] | None, coords: Any) -> xr.Dataset:
    """The chosen part of the posterior group, with chain and draw as the last dimensions."""
    if not hasattr(idata, "posterior"):
        raise TypeError(
            f"idata must hold posterior draws, as from pm.sample() or a fit's sample(), but this "
            f"{type(idata).__name__} has none."
        )
    posterior = xr.Dataset(idata.posterior.data_vars)
    if var_names is None:  # Some samplers also store the transformed values.
        var_names = [str(name) for name in posterior if not is_transformed_name(str(name))]
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    if missing := [name for name in names if name not in posterior]:
        raise KeyError(f"{missing[0]!r} is not in the posterior, which has {list(posterior)}.")
    posterior = posterior[names]
    # Lists keep a dimension that is cut to one label.
    chosen = {
        dim: np.atleast_1d(labels)
        for dim, labels in (coords or {}).items()
        if dim in posterior.dims or dim not in idata.posterior.dims
    }
    return posterior.sel(chosen).transpose(..., "chain", "draw")


def element_labels(name: str, variable: xr.DataArray) -> Iterator[str]:
    """``name[a, b]`` for each element, in row-major order, as ArviZ labels them."""
    labels = [variable[dim].values for dim in variable.dims[:-2]]
    for index in np.ndindex(variable.shape[:-2]):
        inside = ", ".join(str(values[i]) for values, i in zip(labels, index, strict=True))
        yield f"{name}[{inside}]" if index else name


def element_positions(whole: xr.DataArray, part: xr.DataArray) -> np.ndarray:
    """The row-major position in a whole variable of each element of a selection from it."""
    whole = whole.isel(chain=0, draw=0, drop=True)
    numbered = whole.copy(data=np.arange(whole.size).reshape(whole.shape))
    return numbered.sel({dim: part[dim] for dim in whole.dims}).values.ravel()
