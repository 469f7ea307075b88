"""A posterior summary that makes sense under heavy-tailed priors."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from pymc_pcprior._distribution.law import Law
from pymc_pcprior._pytensor.numpy_function import numpy_function
from pymc_pcprior.summaries.variables import element_labels, find_priors, posterior_of


def summary(
    idata: Any,
    model: pm.Model | None = None,
    *,
    var_names: str | Sequence[str] | None = None,
    coords: Mapping[str, Any] | None = None,
    prob: float = 0.95,
) -> pd.DataFrame:
    """Medians, equal-tailed intervals and ArviZ's rank-based diagnostics.

    There are no means or standard deviations, because under these priors a shape or a number of
    degrees of freedom often has none. A shape gets extra rows for delta and the skewness, and
    degrees of freedom one for their reciprocal. If degrees of freedom pile up at 2, a ``note``
    column and a warning say so.

    Parameters
    ----------
    idata : InferenceData or DataTree
        The result of ``pm.sample``.
    model : Model, optional
        The sampled model, or by default the current one. The extra rows and the note need it.
    var_names, coords : optional
        The variables, and the labels along their dimensions, to include.
    prob : float, default 0.95
        The mass of the intervals.
    """
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie in (0, 1), got {prob}.")
    model = model or pm.Model.get_context(error_if_none=False)
    priors = {} if model is None else find_priors(model)
    tables = []
    for name, variable in posterior_of(idata, var_names, coords).items():
        table = _table(str(name), variable, prob)
        tables.append(table)
        if name in priors:
            family = priors[str(name)].family
            table["note"] = [
                family.remark(draws) for draws in variable.values.reshape(len(table), -1)
            ]
            for label, note in table["note"][table["note"] != ""].items():
                warnings.warn(f"{label} {note}.", stacklevel=2)
            for template, derived in _derived(family, variable).items():
                tables.append(_table(template.format(name), derived, prob))
    result = pd.concat(tables)
    notes = result.pop("note").fillna("") if "note" in result else pd.Series()
    return result.assign(note=notes) if (notes != "").any() else result


def _derived(family: Law, variable: xr.DataArray) -> dict[str, xr.DataArray]:
    def draws(template: str) -> xr.DataArray:
        function = numpy_function(lambda x: family.derived(x)[template], 1)
        return variable.copy(data=function(variable.values))

    return {template: draws(template) for template in family.derived(pt.dvector())}


def _table(name: str, variable: xr.DataArray, prob: float) -> pd.DataFrame:
    import arviz as az  # PyMC 6 does not import it, and it takes a second or two.

    draws = variable.values.astype(float)
    tail = (1 - prob) / 2
    levels = {"median": 0.5, f"{100 * tail:g}%": tail, f"{100 * (1 - tail):g}%": 1 - tail}
    columns = dict(
        zip(levels, np.quantile(draws, list(levels.values()), axis=(-2, -1)), strict=True)
    )
    dataset = xr.Dataset(
        {
            "x": (
                ("chain", "draw", "element"),
                np.moveaxis(draws.reshape(-1, *draws.shape[-2:]), 0, -1),
            )
        }
    )
    with np.errstate(all="ignore"):  # A constant has no diagnostics.
        diagnostics = {
            "mcse_median": az.mcse(dataset, method="median"),
            "ess_bulk": az.ess(dataset, method="bulk"),
            "ess_tail": az.ess(dataset, method="tail", prob=(0.05, 0.95)),
            "r_hat": az.rhat(dataset),
        }
    columns |= {key: value["x"].values for key, value in diagnostics.items()}
    return pd.DataFrame(
        {key: np.ravel(value) for key, value in columns.items()},
        index=list(element_labels(name, variable)),
    )
