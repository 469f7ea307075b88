"""Numerical arguments: vectors and covariance matrices."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._typing import Floats


def by_label(name: str, value: Any, labels: list[Any]) -> Any:
    """Put a dict, series or frame in the order of ``labels``. Anything unlabelled stays as it is."""
    if isinstance(value, dict):
        value = pd.Series(value)
    if not isinstance(value, pd.Series | pd.DataFrame) or isinstance(value.axes[-1], pd.RangeIndex):
        return value
    order = [str(label) for label in labels]
    if sorted(map(str, value.axes[-1])) != sorted(order):
        raise ValueError(
            f"The labels of {name} must be {labels[:10]}{', ...' * (len(labels) > 10)}."
        )
    if value.ndim == 1:
        return value.rename(str)[order]
    value = value.rename(index=str, columns=str)
    return value.loc[order, order] if set(value.index) == set(order) else value[order]


def as_array(name: str, value: Any) -> Floats:
    """A copy of an argument that must be numbers."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        hint = " To combine a column with a PyMC variable, use its to_numpy() first."
        raise ValueError(
            f"{name} must be a number or an array of them, got {reprlib.repr(value)}."
            + hint * isinstance(value, pd.Series)
        ) from None


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    """A finite array of this shape, from one that broadcasts to it."""
    array, result = as_array(name, value), np.empty(shape)
    try:
        result[...] = array
    except ValueError:
        raise ValueError(
            f"{name} must be a number or have shape {shape}, but has shape {array.shape}."
        ) from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return result


def square(name: str, value: Any, size: int) -> Floats:
    """A square matrix. A number or a vector stands for its diagonal."""
    if np.ndim(value) < 2:
        return np.diag(shaped(name, value, (size,)))
    if np.shape(value) != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)}, but has shape {np.shape(value)}.")
    return shaped(name, value, (size, size))


def covariance(name: str, value: Any, size: int, *, singular: bool = False) -> Floats:
    """A symmetric matrix that is positive definite or, if it may be ``singular``, semi-definite."""
    matrix = square(name, value, size)
    sds = np.sqrt(np.abs(np.diag(matrix)))
    scales = np.outer(*[np.where(sds > 0, sds, 1)] * 2)
    if np.abs((matrix - matrix.T) / scales).max() > 1e-6:
        raise ValueError(f"{name} must be symmetric.")
    matrix = (matrix + matrix.T) / 2
    try:
        np.linalg.cholesky(matrix / scales + np.eye(size) * (1e-10 if singular else -1e-14))
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive {'semi-' * singular}definite.") from None
    return matrix
