r"""The divergence of a skew-normal from the normal, by a rescaled Gauss-Hermite rule.

The plain rule fails because :math:`\Phi(\alpha x)` becomes a step. With
:math:`c = (1 + \alpha^2)^{-1/2}`, :math:`t = \alpha c z`, :math:`z` standard normal and :math:`H`
the binary entropy, these integrands are even and smooth for every shape:

.. math::

    \log 2 - \mathrm{KLD} = c \, E[H(\Phi(t)) e^{t^2/2}], \qquad
    \mathrm{KLD}' = c^2 E[z \operatorname{logit} \Phi(t)] / \sqrt{2\pi}.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.elementary import leading, polynomial
from pymc_pcprior._pytensor.opaque import Stage, opaque, staged
from pymc_pcprior._special.normal import scaled_tail
from pymc_pcprior._special.skew_normal import delta_of
from pymc_pcprior._typing import Floats
from pymc_pcprior.priors.distance import Distance

MAX_DISTANCE = float(np.sqrt(2 * np.log(2)))


def _even_rule(order: int, width: float) -> tuple[Floats, Floats]:
    """Positive nodes and weights for the normal expectation of an even function."""
    nodes, weights = (array[order // 2 :] for array in np.polynomial.hermite_e.hermegauss(order))
    return width * nodes, weights * width * np.sqrt(2 / np.pi) * np.exp(
        (1 - width**2) * nodes**2 / 2
    )


# With the nodes drawn in, 20 points give 1e-12. Plain ones would need 28.
NODES, WEIGHTS = _even_rule(20, width=0.84)

# Below this shape `log 2 - KLD` cancels, and the Taylor series of pi KLD / alpha^2 takes over.
_SERIES_BELOW = 0.02
_SERIES = np.array([1.0, 1 / np.pi - 1, 0.510918447290048847, -0.398554837940759991])
_SLOPE_SERIES = _SERIES * np.arange(1, 5)


def skew_normal_distance(alpha: TensorVariable) -> Distance:
    """``sqrt(2 KLD)`` for any shape."""
    nodes, weights = leading(alpha, NODES, WEIGHTS)
    delta = opaque(pt.abs(delta_of(alpha)))
    shrink = opaque(delta[None])
    growth = staged(pt.exp(opaque(shrink * (nodes / np.sqrt(2))) ** 2))
    q = opaque(staged(scaled_tail(opaque(shrink * nodes), limit=NODES[-1])) / growth)
    log_p = pt.log(opaque(1 - q))  # Faster than log1p; the weights hide the difference.
    logit = log_p - pt.log(q)
    entropy = ((q * logit - log_p) * growth * weights).sum(0)
    moment = (logit * (weights * nodes)).sum(0)
    # By Stein's lemma, delta times the derivative of `moment` in delta needs only other weights.
    moment_slope = (logit * (weights * (nodes**3 - 2 * nodes))).sum(0)

    signed = Stage()(alpha)  # What follows then joins the last loop, and not the first.
    sign = pt.where(signed < 0, -1.0, 1.0)
    size = sign * signed
    small = size < _SERIES_BELOW
    c = opaque(delta / pt.where(small, 1.0, size))
    deficit = c * entropy
    square = pt.where(small, size, 0.0) ** 2
    near = polynomial(square, _SERIES * (2 / np.pi))
    far = 2 * (np.log(2) - deficit)
    root = pt.sqrt(pt.where(small, near, far))
    distance = pt.where(small, size * root, root)
    scaled_slope = (
        pt.where(
            small, polynomial(square, _SLOPE_SERIES * (2 / np.pi)), moment / np.sqrt(2 * np.pi)
        )
        / root
    )
    decay = pt.where(small, 1.0, c)
    log_slope = pt.log(scaled_slope) + 2 * pt.log(decay)

    # The derivative of `log_slope`; near 0, from the series of log(slope_series / sqrt(series)).
    first = 3 * _SERIES[1]
    second = 10 * _SERIES[2] - 7 * _SERIES[1] ** 2
    third = 21 * _SERIES[3] - 33 * _SERIES[1] * _SERIES[2] + 15 * _SERIES[1] ** 3
    bend = pt.where(
        small,
        size * polynomial(square, [first, second, third]),
        c
        * (
            c * c * moment_slope / pt.where(small, 1.0, moment * delta)
            - 2 * delta
            - c * scaled_slope / root
        ),
    )
    return Distance(
        value=distance,
        slope=sign * scaled_slope * decay * decay,
        log_slope=with_derivatives(log_slope, (alpha, sign * bend)),
        headroom=pt.where(small, MAX_DISTANCE - distance, 2 * deficit / (MAX_DISTANCE + distance)),
    )
