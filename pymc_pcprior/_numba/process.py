"""Loops for Gaussian processes: Matern kernels, and sums over the stencils of a lattice."""

import math
from typing import Any

import numpy as np

from pymc_pcprior._numba.elementary import exp, kernel
from pymc_pcprior._typing import Floats


@kernel
def matern(points: Floats, others: Floats, form: Floats, variance: float, level: float) -> Floats:
    """``level + variance (1 + a r + b r^2) exp(-c r - d r^2)``, with ``others`` in columns."""
    a, b, c, d = form[0], form[1], form[2], form[3]
    values = np.zeros((len(points), others.shape[1]))
    for i in range(len(points)):
        row = values[i]
        for k in range(len(others)):
            x, other = points[i, k], others[k]
            for j in range(row.size):
                row[j] += (x - other[j]) ** 2
        for j in range(row.size):
            square = min(row[j], 1e12)
            r = math.sqrt(square)
            row[j] = level + variance * (1 + a * r + b * square) * exp(-c * r - d * square)
    return values


@kernel
def add_products(
    band: Floats, columns: Any, stride: int, stencils: Any, table: Floats, factors: Floats
) -> Floats:
    """Add ``factors[0, i] a a'`` to a band, for each row ``a`` of some :class:`Stencils`.

    Entry (i, j) of the band is at ``i * stride + columns[j]``. Returns the sums of the rows weighted
    by ``factors[1]`` and by ``factors[2]``.
    """
    offsets, corners, starts, rows, codes = stencils
    size, sums = offsets.size, np.zeros((2, columns.size))
    local, first, second = np.empty((size, size)), np.empty(size), np.empty(size)
    for cell in range(corners.size):
        local[:], first[:], second[:] = 0.0, 0.0, 0.0
        for k in range(starts[cell], starts[cell + 1]):
            code, row = codes[k], rows[k]
            factor, one, two = factors[0, row], factors[1, row], factors[2, row]
            for p in range(size):
                weight = table[code, p]
                first[p] += one * weight
                second[p] += two * weight
                weight *= factor
                for q in range(size):
                    local[p, q] += weight * table[code, q]
        for p in range(size):
            i = corners[cell] + offsets[p]
            sums[0, i] += first[p]
            sums[1, i] += second[p]
            for q in range(p + 1):
                band[i * stride + columns[corners[cell] + offsets[q]]] += local[p, q]
    return sums


@kernel
def row_forms(
    band: Floats, columns: Any, stride: int, stencils: Any, table: Floats, vectors: Floats
) -> Floats:
    """For each row ``a``: ``a' band a``, and its products with two vectors."""
    offsets, corners, starts, rows, codes = stencils
    size, forms = offsets.size, np.empty((3, rows.size))
    local, first, second = np.empty((size, size)), np.empty(size), np.empty(size)
    for cell in range(corners.size):
        for p in range(size):
            i = corners[cell] + offsets[p]
            first[p], second[p] = vectors[0, i], vectors[1, i]
            for q in range(p + 1):
                local[p, q] = local[q, p] = band[i * stride + columns[corners[cell] + offsets[q]]]
        for k in range(starts[cell], starts[cell + 1]):
            code, form, one, two = codes[k], 0.0, 0.0, 0.0
            for p in range(size):
                weight, inner = table[code, p], 0.0
                for q in range(size):
                    inner += local[p, q] * table[code, q]
                form += weight * inner
                one += weight * first[p]
                two += weight * second[p]
            forms[0, rows[k]], forms[1, rows[k]], forms[2, rows[k]] = form, one, two
    return forms
