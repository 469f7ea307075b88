"""The log-CDF of the standard Student t."""

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.opaque import opaque, staged
from pymc_pcprior._special.normal import tail_integrals


def _scaled_tail(start: TensorVariable, nu: TensorVariable) -> list[TensorVariable]:
    """The tail integral beyond ``start`` on the Gaussian scale, and its derivative in log nu."""

    def integrands(w: TensorVariable) -> list[TensorVariable]:
        s = staged(w * w / nu)
        squared = s / staged(-pt.expm1(-s))
        jacobian = pt.sqrt(squared)
        return [jacobian, jacobian * (squared - s - 1) / 2]

    return tail_integrals(start, integrands, order=24)


def log_cdf(x: TensorVariable, nu: TensorVariable) -> TensorVariable:
    """The log-CDF, right to 1e-10 (relative above 1) in both tails for ``nu >= 1``.

    With ``w^2 = nu log(1 + t^2 / nu)`` the density is a Gaussian in ``w`` times a slowly varying
    Jacobian. That avoids the incomplete beta function, whose gradient in ``nu`` is slow, fails for
    large ``nu`` and is missing from JAX.
    """
    nu = opaque(pt.minimum(nu, 1e30))
    left = x < 0
    h = opaque(pt.where(left, -x, x) + 1e-30)
    log_ratio = opaque(2 * pt.log(h) - pt.log(nu))
    s = opaque(pt.softplus(log_ratio))
    integral, integral_slope = _scaled_tail(pt.sqrt(nu * s), nu)
    whole, whole_slope = _scaled_tail(pt.zeros_like(nu), nu)
    log_tail = pt.log(integral / (2 * whole)) - nu * s / 2

    share = opaque(-pt.expm1(-s))  # h^2 / (nu + h^2)
    per_log_nu = (
        integral_slope / integral
        - whole_slope / whole
        - pt.sqrt(nu / share) * (s - share) / (2 * integral)
    )
    odds = pt.where(left, -1.0, 1 / pt.expm1(-pt.maximum(log_tail, -700)))
    value = pt.where(left, log_tail, pt.log1p(-pt.exp(log_tail)))
    slope = pt.where(left, 1.0, odds) * pt.exp(-s / 2) / integral
    return with_derivatives(value, (x, slope), (nu, -odds * per_log_nu / nu))
