"""Single columns: numbers, binary outcomes and class labels."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_pcprior._typing import Floats

_NUMERIC_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
_SPELLINGS = {
    **dict.fromkeys(["0", "-0", "-1", "f", "false", "n", "no"], 0),
    **dict.fromkeys(["1", "+1", "t", "true", "y", "yes"], 1),
}


def _from_polars(column: Any) -> Any:
    # Polars' own `to_pandas` needs pyarrow. An enum keeps the order of its categories.
    values = column.to_numpy()
    return (
        pd.Categorical(values, list(column.dtype.categories))
        if str(column.dtype).startswith("Enum")
        else values
    )


def as_frame(table: Any, name: str) -> pd.DataFrame:
    """View a list, an array, or a pandas or polars object as a frame. A vector is one column."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return table.to_frame()
    if isinstance(table, str):
        raise TypeError(f"{name} must be the data themselves, not a name or a formula: {table!r}.")
    if type(table).__module__.startswith("polars"):
        columns = [table] if hasattr(table, "to_frame") else table.get_columns()
        return pd.DataFrame({column.name: _from_polars(column) for column in columns})
    if not isinstance(table, dict | list | tuple | pd.api.extensions.ExtensionArray):
        table = np.asanyarray(table)
        if table.ndim not in (1, 2):
            raise ValueError(
                f"{name} must have one or two dimensions, but has shape {table.shape}."
            )
    return pd.DataFrame(table, copy=False)


def as_column(values: Any, name: str) -> pd.Series:
    """View one column as a series, which must be complete."""
    frame = as_frame(values, name)
    if not len(frame):
        raise ValueError(f"{name} has no rows.")
    if frame.shape[1] != 1:
        raise ValueError(f"{name} must be a single column, but has shape {frame.shape}.")
    column = frame.iloc[:, 0]
    refuse_rows(column.isna(), column.index, f"{name} is missing")
    return column


def refuse_rows(bad: Any, labels: pd.Index, problem: str) -> None:
    """Raise an error that names the first bad row, if there is one."""
    rows = np.flatnonzero(bad)
    if rows.size:
        others = f" and {rows.size - 1} more" if rows.size > 1 else ""
        raise ValueError(
            f"{problem} in row {labels[rows[:1]].tolist()[0]!r}{others}. Fill in or drop such rows."
        )


def numbers(column: pd.Series, name: str) -> Floats:
    """The finite numbers of a column."""
    kind = pd.api.types.infer_dtype(column)
    if kind not in _NUMERIC_KINDS:
        unreadable = pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()
        [(row, value)] = column.iloc[[int(unreadable.argmax())]].items()
        raise ValueError(
            f"{name} must hold numbers, but holds {'text' if kind == 'string' else kind} values such "
            f"as {value!r} in row {row!r}. Convert it, or code categories with pandas.get_dummies."
        )
    refuse_rows(column.isna(), column.index, f"{name} is missing")
    values = column.to_numpy(dtype=float)
    refuse_rows(~np.isfinite(values), column.index, f"{name} is infinite or NaN")
    return values


def real_column(values: Any, name: str = "y") -> Floats:
    """One column of finite numbers."""
    return numbers(as_column(values, name), name)


class Classes(NamedTuple):
    """A column of labels, as positions in ``labels``."""

    codes: NDArray[np.int64]
    labels: list[Any]


def _spelling(label: Any) -> str:
    return str(label).strip().casefold().removesuffix(".0")


def class_column(
    values: Any, name: str = "y", *, known: list[Any] | None = None, unseen: bool = False
) -> Classes:
    """Code labels as ``known``, or in category order, or sorted. Case and outer spaces do not count.

    With ``unseen``, declared categories that never occur are classes too.
    """
    column = as_column(values, name)
    if unseen and isinstance(column.dtype, pd.CategoricalDtype):
        codes, found = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, found = pd.factorize(column, sort=True)
    labels = found.tolist()
    if all(isinstance(label, str) for label in labels):
        spellings = np.array([_spelling(label) for label in labels])
        refuse_rows((spellings == "")[codes], column.index, f"{name} is blank")
        merged, _ = pd.factorize(spellings, sort=not isinstance(column.dtype, pd.CategoricalDtype))
        codes = merged[codes]
        labels = [labels[i].strip() for i in np.unique(merged, return_index=True)[1]]
    if known is None:
        return Classes(codes.astype(np.int64), labels)
    positions = pd.Index(map(_spelling, known)).get_indexer(list(map(_spelling, labels)))
    if (positions < 0).any():
        raise ValueError(
            f"{name} has the label {labels[positions.argmin()]!r}, but the prior knows only {known}."
        )
    return Classes(positions[codes], known)


def binary_column(
    values: Any, name: str = "y", *, any_labels: bool = False, known: list[Any] | None = None
) -> Classes:
    """Code a binary outcome as 0 and 1.

    0/1, -1/1, false/true and no/yes have their usual meanings. With ``any_labels``, the later of
    any other two labels counts as 1, or the second of the ``known`` ones.
    """
    if known and not {_spelling(label) for label in known} <= _SPELLINGS.keys():
        return class_column(values, name, known=known)
    # pandas' checks would take longer than a small fit.
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        codes = (values == 1).astype(np.int64)
        if values.size and (codes == values).all():
            return Classes(codes, [False, True] if values.dtype == bool else [0, 1])
    codes, labels = class_column(values, name)
    meanings = [_SPELLINGS.get(_spelling(label)) for label in labels]
    three_levels = {"-1", "0"} <= {_spelling(label) for label in labels}
    if None not in meanings and not three_levels:
        shown = dict(zip(meanings, labels, strict=True))
        return Classes(np.array(meanings)[codes], [shown.get(0, 0), shown.get(1, 1)])
    if any_labels and len(labels) == 2:
        return Classes(codes, labels)
    examples = ", ".join(map(repr, labels[:4])) + (", ..." if len(labels) > 4 else "")
    if len(labels) > 2:
        rarest = int(np.bincount(codes).argmin())
        [row] = as_column(values, name).index[codes == rarest][:1].tolist()
        raise ValueError(
            f"{name} must be binary, but has {len(labels)} values ({examples}); "
            f"the rarest is {labels[rarest]!r}, in row {row!r}."
        )
    raise ValueError(
        f"It is not clear which value of {name} ({examples}) counts as 1. "
        f"Give 0 and 1, or booleans such as {name} == {labels[-1]!r}."
    )
