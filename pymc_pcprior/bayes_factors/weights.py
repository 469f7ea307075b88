"""Importance weights for the location and scale, given a shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.errors import ErrorLaw
from pymc_pcprior.bayes_factors.proposal import Points
from pymc_pcprior.bayes_factors.regression import Regression


def weigh(
    data: Regression, errors: ErrorLaw, shape: Floats, mixture: list[Any], normal: Floats
) -> tuple[Points, Floats]:
    """Points from an equal mixture, and their log importance weights. Axes: component, point."""
    placed = [proposal.place(normal) for proposal in mixture]
    shapes = np.broadcast_to(shape, len(normal)).copy()
    log_weights = []
    for own, (points, log_density) in enumerate(placed):
        for other in mixture[:own] + mixture[own + 1 :]:
            log_density = np.logaddexp(log_density, other.log_density(points))
        log_weights.append(
            _log_target(data, errors, shapes, points) - log_density + np.log(len(mixture))
        )
    stacked = Points(
        *(np.stack(field) for field in zip(*(points for points, _ in placed), strict=True))
    )
    return stacked, np.stack(log_weights)


def normal_rows(
    data: Regression, errors: ErrorLaw, shapes: Floats, points: Points
) -> NDArray[np.bool]:
    """The rows so far from a wall that, at all these points, their density is twice the normal's."""
    if not errors.has_walls or data.n < 1000:
        return np.zeros(data.n, bool)
    centre = points.b.mean(0)
    radius = np.sqrt(np.vecdot(points.b - centre, points.b - centre).max())
    gaps = np.sign(shapes.sum()) * (data.residual - data.basis @ centre) - radius * data.row_norms
    return gaps * (np.abs(shapes) * np.exp(points.log_precision)).min() > 8


def _log_target(data: Regression, errors: ErrorLaw, shapes: Floats, points: Points) -> Floats:
    columns = np.vstack([data.residual, -data.basis.T])
    factors = (
        np.column_stack([np.ones(len(shapes)), points.b]) * np.exp(points.log_precision)[:, None]
    )
    total = (data.n - data.p) * points.log_precision
    if (normal := normal_rows(data, errors, shapes, points)).any():
        far, columns = columns[:, normal], columns[:, ~normal]
        total += far.shape[1] * np.log(2) - np.vecdot(factors @ (far @ far.T), factors) / 2
    rows = max(4, 2**16 // max(columns.shape[1], 1))
    for chunk in (slice(start, start + rows) for start in range(0, len(shapes), rows)):
        total[chunk] += errors.log_likelihood(factors[chunk] @ columns, shapes[chunk])
    return total
