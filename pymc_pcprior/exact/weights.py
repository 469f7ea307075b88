"""Importance weights for the location and scale, given a shape."""

import numpy as np

from pymc_pcprior.exact.errors import ErrorLaw
from pymc_pcprior.exact.proposal import Points, Proposal
from pymc_pcprior.exact.regression import Regression
from pymc_pcprior.floats import Floats


def weigh(
    data: Regression, errors: ErrorLaw, shape: Floats, mixture: list[Proposal], normal: Floats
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


def _log_target(data: Regression, errors: ErrorLaw, shapes: Floats, points: Points) -> Floats:
    columns = np.vstack([data.residual, -data.basis.T])
    factors = (
        np.column_stack([np.ones(len(shapes)), points.b]) * np.exp(points.log_precision)[:, None]
    )
    rows = max(4, 2**16 // data.n)
    chunks = (slice(start, start + rows) for start in range(0, len(shapes), rows))
    likelihood = [
        errors.log_likelihood(factors[chunk] @ columns, shapes[chunk]) for chunk in chunks
    ]
    return np.concatenate(likelihood) + (data.n - data.p) * points.log_precision
