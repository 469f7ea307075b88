"""Designs from a formula, or from a frame that holds factors, through formulaic."""

import warnings
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term

from pymc_pcprior._inputs.columns import new_rows, refuse_rows
from pymc_pcprior._inputs.design import CONSTANT_TERM, INTERCEPT, distinct
from pymc_pcprior._inputs.factors import as_variable, factor_levels, is_factor
from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._inputs.terms import (
    Terms,
    declared_factors,
    functions_for,
    unknown_code,
    variables_in,
)
from pymc_pcprior._typing import Floats

_BEYOND_KNOTS = (
    " A B-spline ends at the range of the fitted rows. To go beyond it, refit with "
    "bs(..., extrapolation='extend'), or with cr(...), which continues as a line."
)


class FormulaColumns:
    """The encoding of a fitted design, with its levels, knots and centres, which new rows reuse."""

    def __init__(
        self, terms: Terms, frame: pd.DataFrame, functions: Mapping[str, Any], constant: bool = True
    ) -> None:
        """``frame`` holds the checked variables. Without ``constant``, an intercept is left out."""
        self.terms, self.functions, self.constant, self._frame = terms, functions, constant, frame
        self.variables, self._first_frame = list(frame.columns), frame
        categorical = frame.select_dtypes("category").items()
        self.levels = {str(name): column.cat.categories.tolist() for name, column in categorical}
        width = sum(np.prod([len(self.levels.get(expr, [0])) for expr, _ in t]) for t in terms)
        check_memory(3.0 * len(frame) * width, "design", "Use fewer levels or interactions.")
        self._terms = [Term([Factor(expr, eval_method=how) for expr, how in t]) for t in terms]
        matrix = self._materialised(SimpleFormula(self._terms, _ordering="none"), frame)
        self._spec = matrix.model_spec
        names = list(self._spec.column_names)
        has_intercept = CONSTANT_TERM in terms
        self._skipped = int(has_intercept and not constant)
        self.intercept = 0 if has_intercept and constant else None
        self.names = distinct([INTERCEPT, *names[1:]] if has_intercept else names)[self._skipped :]
        if not self.names:
            raise ValueError("The formula has no terms on its right.")
        self.design = self._checked(np.array(matrix, float)[:, self._skipped :], frame.index)

    @classmethod
    def fitted(
        cls, terms: Terms, table: pd.DataFrame, functions: Mapping[str, Any], constant: bool = True
    ) -> Self:
        """The encoding of a caller's complete rows."""
        declared, variables = declared_factors(terms), {}
        for name in variables_in(terms, table.columns):
            column, label, levels = table[name], f"Column {name!r}", None
            if name in declared or is_factor(column):
                levels = factor_levels(column.dropna(), label, declared=name in declared)
            variables[name] = as_variable(column, label, levels)
        return cls(terms, pd.DataFrame(variables, table.index, copy=True), functions, constant)

    @property
    def frame(self) -> pd.DataFrame:
        """The fitted rows' variables."""
        return self._frame

    def _materialised(self, spec: Any, frame: pd.DataFrame) -> Any:
        frame = frame.reset_index(drop=True)
        # Comparisons and arithmetic need a numeric factor's own values.
        for name, levels in self.levels.items():
            if not isinstance(levels[0], str) and name in declared_factors(self.terms):
                frame[name] = np.asarray(frame[name])
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                return spec.get_model_matrix(
                    frame, context=self.functions, output="numpy", na_action="ignore"
                )
            except (FormulaicError, DataMismatchWarning) as error:
                advice = _BEYOND_KNOTS if "extrapolation" in str(error) else ""
                message = f"The formula cannot be applied to these rows. {error}{advice}"
                raise ValueError(message) from None

    def _checked(self, design: Floats, rows: pd.Index) -> Floats:
        for j in np.flatnonzero(~np.isfinite(design).all(0))[:1]:
            refuse_rows(~np.isfinite(design[:, j]), rows, f"{self.names[j]} is infinite or NaN")
        return design

    @cached_property
    def _row_dependent(self) -> list[str]:
        """The columns, such as ``I(x - x.mean())``, whose value changes with the other rows."""
        computed = [term for term in self.terms if any(how == "python" for _, how in term)]
        # A row that is alone is its own mean, median and extreme, which an extreme row is not.
        rows = set()
        for name in variables_in(computed, self.variables):
            values = self._frame[name].cat.codes if name in self.levels else self._frame[name]
            rows |= {values.to_numpy().argmin(), values.to_numpy().argmax()}
        changes, sizes = np.zeros(len(self.names), bool), np.abs(self.design).max(0)
        for row in rows:
            try:
                alone = np.asarray(self._materialised(self._spec, self._frame.iloc[[row]]), float)
            except ValueError:
                return ["A term of the formula"]
            changes |= ~(np.abs(alone[0, self._skipped :] - self.design[row]) <= 1e-9 * sizes)
        return np.compress(changes, self.names).tolist()

    def _refuse_row_dependence(self) -> None:
        if self._row_dependent:
            raise ValueError(
                f"{self._row_dependent[0]} depends on the other rows, so it would change its meaning "
                "on new ones. Use center() or scale(), or add it to the data as a column."
            )

    def matrix(self, X: Any, name: str = "X") -> Floats:
        """The design matrix of new rows."""
        return self.for_rows(X, name)[0]

    def for_rows(self, X: Any, name: str) -> tuple[Floats, Self]:
        """The design of other rows, and the same encoding with those as its fitted ones."""
        self._refuse_row_dependence()
        table, other = new_rows(X, name).rename(columns=str), copy(self)
        if missing := [label for label in self.variables if label not in table]:
            raise ValueError(f"{name} lacks the column {missing[0]!r}, which the fit has.")
        other._frame = pd.DataFrame(
            {v: as_variable(table[v], f"Column {v!r}", self.levels.get(v)) for v in self.variables},
            table.index,
        )
        matrix = np.array(self._materialised(self._spec, other._frame), float)
        other.design = self._checked(matrix[:, self._skipped :], table.index)
        return other.design, other

    def columns_of(self, variable: str, changes: Mapping[str, Any]) -> tuple[list[int], Floats]:
        """The positions of a variable's columns, and their values in the fitted rows after ``changes``."""
        self._refuse_row_dependence()
        pairs = zip(self._terms, self.terms, strict=True)
        terms = [term for term, plain in pairs if variable in variables_in([plain], [variable])]
        spec, frame = self._spec.subset(terms), self._frame.copy(deep=False)
        for name, values in changes.items():
            frame[name] = values
        positions = [
            j - self._skipped for term in spec.terms for j in self._spec.term_indices[term]
        ]
        return positions, np.asarray(self._materialised(spec, frame), float)

    def to_plain(self) -> dict[str, Any]:
        """The terms and the rows, from which the knots and centres can be found again."""
        frames = [self._first_frame, self._frame][: 1 + (self._frame is not self._first_frame)]
        values = [
            {v: (f[v].cat.codes if v in self.levels else f[v]).to_numpy() for v in self.variables}
            for f in frames
        ]
        rows = [[len(frame), list(own.values())] for frame, own in zip(frames, values, strict=True)]
        variables = [[name, self.levels.get(name)] for name in self.variables]
        return {
            "terms": self.terms,
            "constant": self.constant,
            "variables": variables,
            "rows": rows,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], scope: Any) -> Self:
        """The inverse. Unless the caller's ``scope`` is given, the terms may hold no code."""
        terms, levels = (
            [list(map(tuple, term)) for term in plain["terms"]],
            dict(plain["variables"]),
        )
        if scope is None and (code := unknown_code(terms, levels)):
            raise ValueError(
                f"The file's formula uses {code!r}, which is more than columns, arithmetic and known "
                "transforms. If you trust its author, load it with trusted=True."
            )
        first, *later = (
            pd.DataFrame(
                {
                    name: own
                    if levels[name] is None
                    else pd.Categorical.from_codes(own, levels[name])
                    for name, own in zip(levels, values, strict=True)
                },
                pd.RangeIndex(count),
            )
            for count, values in plain["rows"]
        )
        columns = cls(terms, first, functions_for(terms, scope or {}), plain["constant"])
        return columns.for_rows(later[0], "X")[1] if later else columns
