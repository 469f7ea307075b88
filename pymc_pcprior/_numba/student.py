"""The Student-t log-likelihood, over arrays."""

import numpy as np

from pymc_pcprior._numba.elementary import kernel, log
from pymc_pcprior._typing import Floats


@kernel
def log_kernel_row_sums(z: Floats, nu: Floats) -> Floats:
    """``sum_j log(1 + z[i, j]^2 / nu[i])`` for each row, exact even for a huge ``nu``."""
    sums = np.empty(len(z))
    for i in range(len(z)):
        total, inverse = 0.0, 1 / nu[i]
        for j in range(z.shape[1]):
            s = z[i, j] * z[i, j] * inverse
            total += s * (1 - s * (1 / 2 - s * (1 / 3 - s / 4))) if s < 1e-3 else log(1 + s)
        sums[i] = total
    return sums
