"""Design matrices."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._inputs.columns import as_frame, numbers
from pymc_pcprior._typing import Floats

INTERCEPT = "intercept"
#: What statsmodels, patsy, R and Stata call a constant column, without case or punctuation.
_INTERCEPT_NAMES = {"intercept", "xintercept", "const", "constant", "cons", "ones"}


def _real_matrix(frame: pd.DataFrame, name: str = "X") -> Floats:
    """The finite numbers of a table. The result may be a view of it."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        values = frame.to_numpy(dtype=float)
        if np.isfinite(values.sum()):
            return values
    columns = [numbers(column, f"Column {label!r} of {name}") for label, column in frame.items()]
    return np.column_stack(columns)


def _is_plain(table: Any) -> bool:
    """Whether it is an array of numbers, for which pandas would take longer than a small fit."""
    return type(table) is np.ndarray and table.ndim in (1, 2) and table.dtype.kind in "biuf"


def _read(X: Any, name: str) -> tuple[Floats, list[str] | None]:
    """A copy-free view of a table's numbers where possible, and its column names if it has any."""
    if _is_plain(X) and len(X) and np.isfinite(X.sum()):
        return X.reshape(len(X), -1).astype(float, copy=False), None
    frame = as_frame(X, name)
    if not len(frame):
        raise ValueError(f"{name} has no rows.")
    return _real_matrix(frame, name), _column_names(frame)


def _column_names(frame: pd.DataFrame) -> list[str] | None:
    numbered = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    return None if numbered else [str(label) for label in frame.columns]


def check_same_rows(X: Any, y: Any, names: tuple[str, str] = ("X", "y")) -> None:
    """Rows pair up by position, so lengths must agree, and so must pandas' row labels."""
    lengths = [
        len(table if _is_plain(table) else as_frame(table, name))
        for table, name in zip((X, y), names, strict=True)
    ]
    if lengths[0] != lengths[1]:
        raise ValueError(f"{names[0]} has {lengths[0]} rows, but {names[1]} has {lengths[1]}.")
    if all(isinstance(table, pd.Series | pd.DataFrame) for table in (X, y)) and not X.index.equals(
        y.index
    ):
        pairs = enumerate(zip(X.index.tolist(), y.index.tolist(), strict=True))
        for position, (left, right) in pairs:
            if left != right:
                raise ValueError(
                    f"The row labels of {names[0]} and {names[1]} differ at position {position} "
                    f"({left!r} against {right!r}). Align them, or pass arrays to pair rows by position."
                )


@dataclass(frozen=True)
class Columns:
    """The columns of a fitted design, which new data must match."""

    #: One name for each coefficient, the added intercept included.
    names: list[str]
    #: The caller's own names, if the table had any.
    given: list[str] | None
    added_intercept: bool
    #: The position of the constant column, if the design has one.
    intercept: int | None = None
    #: Its value, if it is one of the caller's columns and was taken for the intercept unasked.
    assumed_constant: float | None = None

    def matrix(self, X: Any, name: str = "X") -> Floats:
        """The design matrix of new rows. Labelled columns are matched by label."""
        width = len(self.names) - self.added_intercept
        if isinstance(X, dict) and all(map(np.isscalar, X.values())):
            X = pd.DataFrame([X])
        if isinstance(X, pd.Series) and (width > 1 or self.names[-1] in X.index):
            X = X.to_frame().T.infer_objects()
        frame = as_frame(X, name)
        if np.ndim(X) == 1 and len(frame) == width > 1:  # A single row.
            frame = pd.DataFrame(frame.to_numpy().T)
        elif isinstance(X, pd.DataFrame) or _column_names(frame):
            frame = self._in_fitted_order(frame, width, name)
        if frame.shape[1] != width:
            raise ValueError(f"{name} has {frame.shape[1]} columns, but the fit has {width}.")
        design = self.with_intercept(_read(frame, name)[0])
        if self.intercept is not None and self.assumed_constant is not None:
            self._check_constant(design[:, self.intercept], frame.index, self.names[self.intercept])
        return design

    def _in_fitted_order(self, frame: pd.DataFrame, width: int, name: str) -> pd.DataFrame:
        offered = [str(label) for label in frame.columns]
        wanted = self.given
        if wanted is None:  # Columns without names answer to their numbers, or to x0, x1, ...
            wanted = _numbered(width, "" if all(map(str.isdigit, offered)) else "x")
            if not (set(wanted) & set(offered) or offered[0].isdigit()):
                return frame
        elif _column_names(frame) is None and not all(map(str.isdigit, wanted)):
            return frame
        if offered == wanted:
            return frame
        position = {label: i for i, label in enumerate(offered)}
        if missing := [label for label in wanted if label not in position]:
            raise ValueError(f"{name} lacks the column {missing[0]!r}, which the fit has.")
        if len(position) < len(offered) or len(set(wanted)) < width:
            raise ValueError(f"Column names repeat, so {name} must have the fit's column order.")
        if self.given is None and len(offered) > width:
            return frame
        return frame.iloc[:, [position[label] for label in wanted]]

    def _check_constant(self, column: Floats, rows: pd.Index, label: str) -> None:
        if (differs := column != self.assumed_constant).any():
            raise ValueError(
                f"Column {label!r} was constant in the fitted rows and was taken for the intercept, "
                f"but is {column[differs][0]:g} in row {rows[differs].tolist()[0]!r}. If it is a "
                "predictor, give it a name in a frame and refit with intercept=True."
            )

    def with_intercept(self, values: Floats) -> Floats:
        """A copy, which the caller's later changes cannot reach, with any added intercept first."""
        design = np.ones((len(values), len(self.names)))
        design[:, int(self.added_intercept) :] = values
        return design


def _constant_columns(values: Floats) -> list[int]:
    """The positions of the columns that hold a single non-zero value."""
    candidates = np.flatnonzero((values[:16] == values[0]).all(0) & (values[0] != 0))
    return candidates[(values[:, candidates] == values[0, candidates]).all(0)].tolist()


def _is_intercept(label: str, value: float) -> bool:
    if label.removeprefix("column_").isdigit():  # How pandas and polars label unnamed columns.
        return value == 1
    return "".join(filter(str.isalpha, label)).casefold() in _INTERCEPT_NAMES


def design_matrix(X: Any, intercept: bool | None, name: str = "X") -> tuple[Floats, Columns]:
    """Check ``X``, and add an intercept unless it has one or ``intercept`` is false.

    By default a constant column that may be either an intercept or a predictor is an error.
    """
    values, given = _read(X, name)
    names = given or _numbered(values.shape[1])
    constants = _constant_columns(values)
    own = [j for j in constants if _is_intercept(given[j] if given else str(j), values[0, j])][:1]
    if intercept is None and (unclear := [j for j in constants if j not in own]):
        raise ValueError(
            f"Column {names[unclear[0]]!r} of {name} is {values[0, unclear[0]]:g} in every row. Pass "
            "intercept=True if it is a predictor that happens not to vary, and intercept=False if "
            "it is the intercept."
        )
    if intercept is not None and not intercept:
        columns = Columns(names, given, False, next(iter(own or constants), None))
    elif own:
        columns = Columns(names, given, False, own[0], float(values[0, own[0]]))
    else:
        columns = Columns([INTERCEPT, *names], given, True, 0)
    if not columns.names:
        raise ValueError(f"{name} has no columns.")
    if given:
        columns = replace(columns, names=_distinct(columns.names))
    return columns.with_intercept(values), columns


@lru_cache(maxsize=4)
def _numbered(count: int, prefix: str = "x") -> list[str]:
    return [f"{prefix}{j}" for j in range(count)]


def _distinct(names: list[str]) -> list[str]:
    # ArviZ selects by label, so repeated names get a suffix, as when pandas reads a file.
    taken: dict[str, None] = {}
    for name in names:
        label, repeats = name, 0
        while label in taken:
            repeats += 1
            label = f"{name}.{repeats}"
        taken[label] = None
    return list(taken)
