"""The probit link's inverse and its derivative, over vectors. SciPy's take five times as long."""

import numpy as np

from pymc_pcprior._normal_series import SQRT_2PI
from pymc_pcprior._numba.elementary import exp, kernel
from pymc_pcprior._numba.normal import cdf
from pymc_pcprior._typing import Floats


@kernel
def normal_cdf(x: Floats) -> Floats:
    values = np.empty(x.size)
    for i in range(x.size):
        values[i] = cdf(x[i])
    return values


@kernel
def normal_pdf(x: Floats) -> Floats:
    values = np.empty(x.size)
    for i in range(x.size):
        values[i] = exp(-x[i] * x[i] / 2) / SQRT_2PI
    return values
