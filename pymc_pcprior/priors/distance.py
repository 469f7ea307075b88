"""What a family tells the PC law about a point."""

from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import derivative, with_derivatives

#: Stands in for an infinite largest distance, where inf would make gradients NaN.
UNBOUNDED = 1e150


class Distance(NamedTuple):
    """A distance, with any parts that a family can compute better than the generic formulas."""

    #: The distance from the base model.
    value: TensorVariable
    #: Its derivative; from the right at the base value. By default, by automatic differentiation.
    slope: TensorVariable = None
    #: ``log |slope|``, for where the slope itself would overflow or underflow.
    log_slope: TensorVariable = None
    #: ``max_distance - value``, which the far tail needs free of cancellation.
    headroom: TensorVariable = None

    def completed(self, x: TensorVariable, max_distance: TensorVariable) -> Self:
        """Fill in the missing parts of the distance at ``x``."""
        value, slope, log_slope, headroom = self
        if slope is None:
            slope = derivative(value, x)
        else:
            value = with_derivatives(value, (x, slope))
        if log_slope is None:
            # A slope that overflows belongs to a distance that leaves no density anyway.
            log_slope = pt.where(pt.abs(slope) < np.inf, pt.log(pt.abs(slope)), 0.0)
        if headroom is None:
            headroom = pt.maximum(max_distance - value, 0)
        return type(self)(value, slope, log_slope, with_derivatives(headroom, (x, -slope)))
