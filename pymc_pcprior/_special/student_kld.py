r"""The divergence of a Student t from the normal, free of cancellation.

The textbook formula subtracts terms of order :math:`\log\nu` to leave one of order
:math:`\nu^{-2}`. Instead, write the entropy of the t as that of the normal plus
:math:`1/\nu + R(\nu)/\nu^2`. The integrals for the log-gamma and digamma functions give

.. math::

    R(\nu) / \nu^2 = \int_0^\infty e^{-\nu t} \, \tfrac12 (T' + T + T/t - 1) \, dt,
    \qquad T = \tanh(t/2).

:math:`R` is so smooth that a short Chebyshev series in :math:`1/(\nu + 2)` covers all
:math:`\nu \ge 2`, on every backend and with no special function.
"""

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import Chebyshev, Polynomial
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.elementary import polynomial
from pymc_pcprior._pytensor.opaque import staged
from pymc_pcprior._typing import Floats


def _remainder_series(power: int, degree: int) -> Chebyshev:
    """The series of R (power 0), or of ``-nu^3 (R / nu^2)'`` (power 1)."""
    nodes, weights = np.polynomial.laguerre.laggauss(60)

    def remainder(w: Floats) -> Floats:
        nu = 1 / w - 2
        t = nodes / nu[:, None]
        tanh = np.tanh(t / 2)
        return nu * ((tanh + tanh / t - (1 + tanh**2) / 2) @ (weights * nodes**power)) / 2

    return Chebyshev.interpolate(remainder, degree, domain=[0, 0.25])


_LEVEL, _FALL, _FALL_SLOPE = (
    series.convert(kind=Polynomial).coef
    for series in (
        _remainder_series(0, degree=11),
        _remainder_series(1, degree=12),
        _remainder_series(1, degree=12).deriv().cutdeg(9),
    )
)


def student_distance(nu: TensorVariable, standardized: bool) -> tuple[TensorVariable, ...]:
    """``sqrt(2 KLD)`` for ``nu > 2``, its slope, and ``log |slope|``."""
    nu = staged(nu)
    inverse, w, pole = ((1 / (nu + shift)) for shift in (0, 2, -2))
    variance = 1 + 2 * pole
    # `level` is nu^2 KLD and `fall` is -nu^3 KLD'. Both tend to constants.
    if standardized:
        # Rounding `variance` and taking its plain log costs 1e-16 nu^2, so the series starts early.
        moderate = pt.minimum(nu, 200)
        level = pt.where(
            nu > 100,
            polynomial(inverse, [2 ** (k + 1) / (k + 2) for k in range(7)]),
            moderate * (moderate * staged(pt.log(staged(variance))) / 2 - 1),
        )
        fall, fall_slope = 2 * variance, -4 * pole**2
    else:
        level = 2 * variance
        fall, fall_slope = 4 * variance * (1 + pole), -4 * pole**2 * (3 + 4 * pole)
    level -= polynomial(w, _LEVEL)
    fall -= polynomial(w, _FALL)
    fall_slope += w**2 * polynomial(w, _FALL_SLOPE)

    root = pt.sqrt(2 * level)
    rate = fall / root  # Minus the slope times nu^2. The slope itself can underflow.
    bend = fall_slope / fall + inverse * (rate / root - 3)
    distance, slope, root_slope, bend = map(
        staged, [root * inverse, -rate * inverse**2, pt.sqrt(rate) * inverse, bend]
    )
    return distance, slope, with_derivatives(2 * pt.log(root_slope), (nu, bend))
