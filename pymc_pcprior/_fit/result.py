"""The result of every one-call fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_pcprior._arviz import as_chains, label_text, to_arviz
from pymc_pcprior._inputs.design import Columns
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._typing import Floats

Coords = Mapping[str, Sequence[Any]]

#: A printout shows at most this many rows of a variable, and otherwise the first ten.
_PRINTED_ROWS = 30


class Data(NamedTuple):
    """What a model was fitted to."""

    #: The outcomes, with classes coded as 0, 1, ...
    y: Any
    #: The labels along each axis of ``y``. The first are those of the caller's rows.
    coords: Coords
    #: The predictors, with any intercept, and how new rows are matched to them.
    design: Floats
    columns: Columns


class Variable(NamedTuple):
    """An unknown of a model, or a function of its unknowns."""

    #: The labels along each axis.
    coords: Coords = {}
    #: The labels of its first rows in a summary, if they are not its name or coordinates.
    #: None leaves a row out.
    rows: Sequence[Any] | None = None
    #: Under a prior with very heavy tails, the posterior has no mean either.
    has_mean: bool = True

    @property
    def size(self) -> int:
        return prod(map(len, self.coords.values()))


class Fit:
    """The posterior of a fitted model. Summaries are computed when they are first used.

    Attributes
    ----------
    variables : dict
        The variables that :meth:`sample` draws, in the order of :meth:`summary`.
    """

    def __init__(self, title: str, data: Data, variables: dict[str, Variable]) -> None:
        self._title, self._data, self.variables = title, data, variables

    # A model defines the first of these, and may know better than the others.

    def _draw(self, count: int, random_seed: Any) -> dict[str, Floats]:
        """Joint draws of every variable, along the first axis."""
        raise NotImplementedError

    @cached_property
    def _summary_draws(self) -> dict[str, Floats]:
        return self._draw(4000, 0)

    def _describe(self, name: str, levels: Floats, count: int) -> Floats:
        """In four rows: the mean, sd and two quantiles of a variable's first ``count`` elements."""
        draws = self._summary_draws[name]
        return describe(draws.reshape(len(draws), -1)[:, :count], levels)

    def _header(self) -> list[str]:
        """The lines of the printout above its table."""
        return [self._title]

    def _footer(self) -> list[str]:
        return []

    def sample(self, draws: int = 4000, random_seed: Any = None) -> Any:
        """Draw every variable from the posterior.

        Parameters
        ----------
        draws : int, default 4000
            They come as four chains if this is a multiple of four from 16 up.
        random_seed : int or Generator, optional
            Makes the draws reproducible.

        Returns
        -------
        InferenceData or DataTree
            The groups ``posterior`` and ``observed_data``, as from ``pm.sample``.
        """
        size = sum(variable.size for variable in self.variables.values())
        check_memory(4.0 * check_count(draws) * size, "draws")
        posterior = {name: as_chains(x) for name, x in self._draw(draws, random_seed).items()}
        axes = {name: v.coords for name, v in self.variables.items()} | {"y": self._data.coords}
        return to_arviz(
            {"posterior": posterior, "observed_data": {"y": self._data.y.copy()}},
            {dim: labels for coords in axes.values() for dim, labels in coords.items()},
            {name: list(coords) for name, coords in axes.items()},
        )

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Summarise every parameter.

        Parameters
        ----------
        prob : float, default 0.95
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            The ``mean``, the ``sd`` and the two ends of the interval. The first two are NaN for a
            shape or degrees of freedom, whose tails are too heavy to have them.
        """
        return self._table(prob, {name: v.size for name, v in self.variables.items()})

    def _table(self, prob: float, counts: dict[str, int]) -> pd.DataFrame:
        levels, labels, blocks = interval_levels(prob), [], []
        for name, count in counts.items():
            coords, rows, has_mean = self.variables[name]
            if rows is None:
                rows = list(islice(product(*coords.values()), count)) if coords else [name]
            shown = [i for i, label in enumerate(rows[:count]) if label is not None]
            if shown:
                labels += [rows[i] if isinstance(rows[i], tuple) else (rows[i],) for i in shown]
                blocks.append(self._describe(name, levels, shown[-1] + 1).T[shown])
                if not has_mean:
                    blocks[-1][:, :2] = np.nan
        names: list[Any] = list(next(iter(self.variables.values())).coords) or [None]
        index = pd.MultiIndex.from_tuples(
            [(*label, *[""] * (len(names) - len(label))) for label in labels], names=names
        )
        index, columns = index if names[1:] else index.get_level_values(0), summary_columns(levels)
        return pd.DataFrame(np.vstack(blocks), index, columns)

    def plot(self, ax: Any = None, *, prob: float = 0.95, max_rows: int = 30) -> Any:
        """Draw the posterior.

        A regression shows its coefficients, a time series the path of each state, and a fit of a
        shape the data with the shape's prior and posterior.

        Parameters
        ----------
        ax : Axes or sequence of them, optional
            Where to draw. By default a new figure is made.
        prob : float, default 0.95
            The mass of the intervals and bands.
        max_rows : int, default 30
            The most coefficients or states to show; of coefficients, those clearest from 0.

        Returns
        -------
        Axes or array of them
        """
        return self._plot(ax, prob, check_count(max_rows, "max_rows"))

    def _plot(self, ax: Any, prob: float, max_rows: int) -> Any:
        import matplotlib.pyplot as plt

        name, variable = next(iter(self.variables.items()))
        table = self._table(prob, {name: variable.size})
        clearest = np.argsort(-np.abs(table["mean"] / table["sd"]).to_numpy())[:max_rows]
        shown = table.iloc[np.sort(clearest)]
        ax = ax or plt.subplots(figsize=(6, 1.2 + 0.25 * len(shown)), layout="constrained")[1]
        heights = -np.arange(len(shown))
        ax.axvline(0, color="0.6", linewidth=0.8)
        ax.hlines(heights, shown.iloc[:, 2], shown.iloc[:, 3], color="C0")
        ax.plot(shown["mean"], heights, "o", color="C0", markersize=4)
        ax.set_yticks(heights, list(map(label_text, shown.index)), parse_math=False)
        note = f" ({len(shown)} of {len(table)})" if len(shown) < len(table) else ""
        ax.set_xlabel(f"{name}: mean and {100 * prob:g}% interval{note}")
        return ax

    def __repr__(self) -> str:
        sizes = {name: variable.size for name, variable in self.variables.items()}
        counts = {name: size if size <= _PRINTED_ROWS else 10 for name, size in sizes.items()}
        table = self._table(0.95, counts).to_string(float_format="{:.3g}".format, na_rep="-")
        lines = [*self._header(), table]
        if left_out := sum(sizes.values()) - sum(counts.values()):
            lines.append(f"... and {left_out} more: see summary()")
        return "\n".join(lines + self._footer())


def interval_levels(prob: float) -> Floats:
    """The levels of the quantiles that end an equal-tailed interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie in (0, 1), got {prob}.")
    return np.array([1 - prob, 1 + prob]) / 2


def summary_columns(levels: Floats) -> list[str]:
    return ["mean", "sd", *(f"{100 * level:g}%" for level in levels)]


def describe(draws: Floats, levels: Floats) -> Floats:
    """In rows: the mean, the sd and the quantiles of each column of draws, which may be infinite."""
    ordered = np.sort(draws.T)
    positions = np.round(levels * (len(draws) - 1)).astype(int)
    with np.errstate(invalid="ignore"):
        mean = ordered.mean(1)
        reach = np.maximum(ordered[:, -1] - ordered[:, 0], np.finfo(float).tiny)
        sd = reach * ((ordered - mean[:, None]) / reach[:, None]).std(1)
    return np.vstack([mean, sd, ordered[:, positions].T])
