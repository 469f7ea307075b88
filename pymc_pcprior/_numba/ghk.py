"""The Geweke-Hajivassiliou-Keane simulator of correlated binary outcomes, with its gradient."""

import numpy as np

from pymc_pcprior._normal_series import SQRT_2PI
from pymc_pcprior._numba.elementary import exp, kernel, log
from pymc_pcprior._numba.normal import scaled_tail
from pymc_pcprior._numba.truncated_normal import quantile_above
from pymc_pcprior._typing import Floats

#: This many rows' intermediate values stay in cache.
_BLOCK = 256


@kernel
def ghk(
    predictors: Floats, signs: Floats, factors: Floats, levels: Floats, differentiate: bool
) -> tuple[Floats, Floats]:
    """The log of an unbiased estimate of ``P(signs * (predictors + factor @ noise) > 0)``.

    ``predictors`` and the uniform ``levels`` have axes (chain, outcome, row), and the estimates
    (chain, row). The last outcome needs no level. A sign of 0 leaves an outcome free. If
    ``differentiate``, the gradient of the sum over rows overwrites ``predictors``, and that in the
    lower triangular ``factors`` is returned too.
    """
    chains, size, rows = predictors.shape
    logs, gradient = np.zeros((chains, rows)), np.zeros(factors.shape)
    margins, noise = np.empty((size, _BLOCK)), np.zeros((size, _BLOCK))
    hazards, slopes = np.empty((size, _BLOCK)), np.zeros((size, _BLOCK))
    masses, products = np.empty(_BLOCK), np.empty(_BLOCK)
    for chain in range(chains):
        factor = factors[chain]
        for start in range(0, rows, _BLOCK):
            count, total = min(_BLOCK, rows - start), logs[chain, start:]
            products[:] = 1.0
            for k in range(size):
                margin, hazard, sign = margins[k], hazards[k], signs[k, start:]
                own, inverse = predictors[chain, k, start:], 1 / factor[k, k]
                for i in range(count):
                    margin[i] = own[i] * inverse
                for j in range(k):
                    weight, earlier = factor[k, j] * inverse, noise[j]
                    for i in range(count):
                        margin[i] += weight * earlier[i]
                for i in range(count):
                    t = sign[i] * margin[i] if sign[i] else 40.0
                    tail, decay = scaled_tail(abs(t)), exp(-t * t / 2)
                    scaled = tail if t < 0 else 1 - tail * decay
                    products[i] *= scaled
                    total[i] -= t * t / 2 if t < 0 else 0.0
                    masses[i] = tail * decay if t < 0 else scaled
                    hazard[i] = (1.0 if t < 0 else decay) / (SQRT_2PI * scaled)
                if k == size - 1:
                    break
                level, drawn, slope = levels[chain, k, start:], noise[k], slopes[k]
                for i in range(count):
                    x = quantile_above(masses[i], level[i])
                    drawn[i] = -x if sign[i] < 0 else x
                if differentiate:  # Minus the derivative of the noise in the margin.
                    for i in range(count):
                        above = masses[i] * (1 - level[i])
                        slope[i] = hazard[i] * above * SQRT_2PI * exp(drawn[i] * drawn[i] / 2)
            for i in range(count):
                total[i] += log(products[i])
            if not differentiate:
                continue
            for k in range(size - 1, -1, -1):
                own, sign, inverse = (
                    predictors[chain, k, start:],
                    signs[k, start:],
                    1 / factor[k, k],
                )
                masses[:] = 0.0  # Now the derivative in this outcome's noise.
                for later in range(k + 1, size):
                    weight, other = factor[later, k], predictors[chain, later, start:]
                    drawn, moment = noise[k], 0.0
                    for i in range(count):
                        masses[i] += weight * other[i]
                        moment += other[i] * drawn[i]
                    gradient[chain, later, k] += moment
                margin, hazard, slope, moment = margins[k], hazards[k], slopes[k], 0.0
                for i in range(count):
                    own[i] = (sign[i] * hazard[i] - masses[i] * slope[i]) * inverse
                    moment += own[i] * margin[i]
                gradient[chain, k, k] -= moment
    return logs, gradient
