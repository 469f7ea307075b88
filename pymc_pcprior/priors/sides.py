"""One side of a base value, along which the distance grows."""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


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

    def log_stretch(self, u: TensorVariable) -> TensorVariable:
        """The log of ``|d point / du|``."""
        if np.isinf(self.end):
            return u
        if np.isinf(self.base):
            return -u
        return np.log(abs(self.end - self.base)) - pt.abs(u) + 2 * pt.log(pt.sigmoid(pt.abs(u)))
