"""Running moments and histograms."""

from typing import Any

from pymc_pcprior._numba.elementary import kernel
from pymc_pcprior._typing import Floats

#: Bins are equal steps of ``z / (BEND + |z|)``, so they cover the line and are narrowest near 0.
BEND = 4.0


@kernel
def add_to_tally(z: Floats, sums: Floats, counts: Any) -> None:
    """Add each row of standardised values to its sum, its sum of squares and its histogram."""
    bins = counts.shape[1]
    for i in range(len(z)):
        for value in z[i]:
            sums[0, i] += value
            sums[1, i] += value * value
            place = (1 + value / (BEND + abs(value))) * bins / 2
            counts[i, max(min(int(place), bins - 1), 0)] += 1
