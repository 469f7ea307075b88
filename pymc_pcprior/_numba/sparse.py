"""Dense results of products with sparse matrices, each given by its three CSR arrays."""

from typing import Any

import numpy as np

from pymc_pcprior._numba.elementary import kernel
from pymc_pcprior._typing import Floats

#: ``data``, ``indices`` and ``indptr``.
CSR = tuple[Floats, Any, Any]


@kernel
def cross_product(a: CSR, weights: Floats, b: CSR, width: int) -> Floats:
    """``a' diag(weights) b``."""
    (a_values, a_columns, a_starts), (b_values, b_columns, b_starts) = a, b
    result = np.zeros((width, width))
    for i in range(weights.size):
        values, columns = (
            b_values[b_starts[i] : b_starts[i + 1]],
            b_columns[b_starts[i] : b_starts[i + 1]],
        )
        for j in range(a_starts[i], a_starts[i + 1]):
            row, factor = result[a_columns[j]], weights[i] * a_values[j]
            for k in range(values.size):
                row[columns[k]] += factor * values[k]
    return result


@kernel
def row_forms(a: CSR, middle: Floats) -> Floats:
    """The diagonal of ``a middle a'``, for a symmetric ``middle``."""
    all_values, all_columns, starts = a
    result = np.zeros(starts.size - 1)
    for i in range(result.size):
        values, columns = (
            all_values[starts[i] : starts[i + 1]],
            all_columns[starts[i] : starts[i + 1]],
        )
        for j in range(values.size):
            row, earlier = middle[columns[j]], 0.0
            for k in range(j):
                earlier += row[columns[k]] * values[k]
            result[i] += values[j] * (2 * earlier + row[columns[j]] * values[j])
    return result
