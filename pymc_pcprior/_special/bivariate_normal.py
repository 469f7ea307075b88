"""Normal orthant probabilities in one and two dimensions, in logs."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._normal_series import SQRT_2PI
from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._special import skew_normal
from pymc_pcprior._special.normal import log_ndtr


def log_bivariate_cdf(h: TensorVariable, k: TensorVariable, rho: TensorVariable) -> TensorVariable:
    """``log P(X < h, Y < k)`` for standard normals with correlation ``rho``.

    Owen's formula writes it with two skew-normal CDFs, which are accurate in both tails.
    """
    spread = pt.sqrt(1 - rho**2)
    low, high = pt.where(h < k, h, k), pt.where(h < k, k, h)
    low, high = (x + pt.where(pt.abs(x) < 1e-10, 2e-10, 0.0) for x in (low, high))
    opposite = (low < 0) & (high > 0)
    # With opposite signs the formula has "+ F - 1", which is minus an upper tail.
    flip = pt.where(opposite, -1.0, 1.0)
    first = skew_normal.log_cdf(low, (high - rho * low) / (low * spread))
    second = skew_normal.log_cdf(flip * high, flip * (low - rho * high) / (high * spread))
    top = pt.maximum(first, second)
    value = top + pt.log(pt.maximum(pt.exp(first - top) + flip * pt.exp(second - top), 1e-17) / 2)

    def slope(x: TensorVariable, other: TensorVariable) -> TensorVariable:
        return pt.exp(log_ndtr((other - rho * x) / spread) - x**2 / 2 - value) / SQRT_2PI

    density = pt.exp(-(((k - rho * h) / spread) ** 2 + h**2) / 2 - value) / (2 * np.pi * spread)
    return with_derivatives(value, (h, slope(h, k)), (k, slope(k, h)), (rho, density))


def log_orthant(means: TensorVariable, cov: TensorVariable, groups: list[Any]) -> TensorVariable:
    """``log P(N(means, cov) > 0)`` along the last axis, for independent singles and pairs."""
    sds = pt.sqrt(pt.diag(cov))
    margins, total = means / sds, 0
    for group in groups:
        if group.shape[1] == 1:
            total += log_ndtr(margins[..., group[:, 0]]).sum(-1)
        else:
            i, j = group.T
            total += log_bivariate_cdf(
                margins[..., i], margins[..., j], cov[i, j] / (sds[i] * sds[j])
            ).sum(-1)
    return total
