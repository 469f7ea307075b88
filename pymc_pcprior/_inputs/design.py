"""Design matrices."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_pcprior._inputs.columns import as_frame, numbers
from pymc_pcprior._typing import Floats

INTERCEPT = "intercept"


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

    def matrix(self, X: Any, name: str = "X") -> Floats:
        """The design matrix of new rows. Named columns are matched by name."""
        width = len(self.names) - self.added_intercept
        if isinstance(X, dict) and all(map(np.isscalar, X.values())):
            X = pd.DataFrame([X])
        if isinstance(X, pd.Series) and self.given and set(self.given) <= set(map(str, X.index)):
            X = X.to_frame().T.infer_objects()
        frame = as_frame(X, name)
        if np.ndim(X) == 1 and len(frame) == width > 1:  # A single row.
            frame = pd.DataFrame(frame.to_numpy().T)
        offered = _column_names(frame)
        if self.given and offered and offered != self.given:
            position = {label: i for i, label in enumerate(offered)}
            if missing := [label for label in self.given if label not in position]:
                raise ValueError(f"{name} lacks the column {missing[0]!r}, which the fit has.")
            if len(position) < len(offered) or len(set(self.given)) < width:
                raise ValueError(
                    f"Column names repeat, so {name} must have the fit's column order."
                )
            frame = frame.iloc[:, [position[label] for label in self.given]]
        if frame.shape[1] != width:
            raise ValueError(f"{name} has {frame.shape[1]} columns, but the fit has {width}.")
        return self.with_intercept(_read(frame, name)[0])

    def with_intercept(self, values: Floats) -> Floats:
        """A copy, which the caller's later changes cannot reach, with any added intercept first."""
        design = np.ones((len(values), len(self.names)))
        design[:, int(self.added_intercept) :] = values
        return design


def constant_columns(values: Floats) -> NDArray[np.intp]:
    """The positions of the columns that hold a single non-zero value."""
    candidates = np.flatnonzero((values[:16] == values[0]).all(0) & (values[0] != 0))
    return candidates[(values[:, candidates] == values[0, candidates]).all(0)]


def design_matrix(X: Any, intercept: bool, name: str = "X") -> tuple[Floats, Columns]:
    """Check ``X``, and add an intercept if one is wanted and it has no constant column."""
    values, given = _read(X, name)
    added = intercept and not constant_columns(values).size
    names = [INTERCEPT] * added + (given or _numbered(values.shape[1]))
    if not names:
        raise ValueError(f"{name} has no columns.")
    columns = Columns(_distinct(names) if given else names, given, added)
    return columns.with_intercept(values), columns


@lru_cache(maxsize=4)
def _numbered(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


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
