"""One side of a base value, along which the distance grows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.elementary import TINY
from pymc_pcprior._pytensor.numpy_function import numpy_function


class Side(NamedTuple):
    """The stretch of the support from ``base`` to ``end``."""

    base: float
    end: float
    max_distance: float

    def point(self, u: TensorVariable) -> TensorVariable:
        """Map the real line onto the side, outwards, on a log scale at both ends.

        Distances follow power laws at the ends, so their logs are nearly linear in ``u``.
        """
        if np.isinf(self.end):
            return self.base + np.sign(self.end) * pt.exp(u)
        if np.isinf(self.base):
            return self.end + np.sign(self.base) * pt.exp(-u)
        return self.base * pt.sigmoid(-u) + self.end * pt.sigmoid(u)

    def coordinate(self, x: TensorVariable) -> TensorVariable:
        """The inverse of :meth:`point`, kept finite at the ends."""
        from_base, from_end = (
            0 if np.isinf(mark) else pt.log(pt.maximum(pt.abs(x - mark), TINY))
            for mark in (self.base, self.end)
        )
        return from_base - from_end

    def log_stretch(self, u: TensorVariable) -> TensorVariable:
        """The log of ``|d point / du|``."""
        if np.isinf(self.end):
            return u
        if np.isinf(self.base):
            return -u
        return np.log(abs(self.end - self.base)) - pt.abs(u) + 2 * pt.log(pt.sigmoid(pt.abs(u)))


def probe_bound(
    distance: Callable[[TensorVariable], TensorVariable], base: float, end: float
) -> float:
    """The distance at the end of a side, after checking that it grows from 0 on the way there."""
    u = np.arange(-8.0, 29)
    x = numpy_function(Side(base, end, np.inf).point, 1)(u)
    *values, at_end = numpy_function(distance, 1)(np.append(x, end))
    falls = np.flatnonzero(np.diff(values) < -1e-6 * np.abs(values[1:]) - 1e-7)
    if falls.size:
        raise ValueError(
            f"The distance must grow away from the base value, but falls near {x[falls[0]]:.4g}."
        )
    if np.isfinite(base) and (at_base := numpy_function(distance, 1)(base)) > 1e-6:
        raise ValueError(f"The distance must be 0 at the base value, but is {at_base:.4g}.")
    if np.isfinite(at_end) and at_end >= values[-1]:
        return float(at_end)
    # An end that cannot be evaluated: extrapolate the rises if they die out geometrically.
    with np.errstate(invalid="ignore"):
        earlier, later = np.diff(values[-13::4])[[0, -1]]
    if later <= 1e-12 * values[-1] < np.inf:
        return float(values[-1])
    return (
        float(values[-1] + later / (np.sqrt(earlier / later) - 1))
        if later < 0.2 * earlier
        else np.inf
    )
