"""PC priors for a standard deviation, a precision and a Matérn length scale."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._inputs.limits import check_count
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.pc import PCPrior


class _PowerLaw(PCPrior):
    """A distance that is a power of the parameter."""

    support = (0.0, np.inf)
    max_distance = np.inf
    power: float

    def distance(self, x: TensorVariable) -> Distance:
        if self.power == 1:
            return Distance(x, pt.ones_like(x), 0 * x)
        value = x**self.power
        log_slope = np.log(abs(self.power)) + (self.power - 1) * pt.log(x)
        return Distance(value, self.power * value / x, log_slope)

    def inverse(
        self, distance: TensorVariable, headroom: TensorVariable, above: TensorVariable
    ) -> TensorVariable:
        return distance ** (1 / self.power)


class PCSigma(_PowerLaw):
    r"""PC prior for the standard deviation of a Gaussian effect, shrinking towards no effect.

    The distance is :math:`\sigma` itself, so the prior is exponential. There is no default, because
    :math:`\sigma` has the units of the effect.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(sigma > threshold) = tail_prob``.
    """

    parameter, base, power = "sigma", 0.0, 1.0


class PCPrecision(_PowerLaw):
    r"""PC prior for the precision :math:`\tau = \sigma^{-2}`: :class:`PCSigma` on another scale.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate, for the distance :math:`\tau^{-1/2}`.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(tau < threshold) = tail_prob``. The threshold is a precision.
    """

    parameter, base, power, reciprocal_power = "tau", np.inf, -0.5, 0.5


class PCLengthScale(_PowerLaw):
    r"""PC prior for the length scale or range of a Matérn field, shrinking towards a constant one.

    The distance is :math:`\ell^{-D/2}` (Fuglstad, Simpson, Lindgren and Rue, 2019). A statement in
    ``threshold`` and ``tail_prob`` holds for whichever of the two the variable stands for. R-INLA's
    range is twice PyMC's ``ls`` in ``Matern12``, ``Matern32`` and ``Matern52``.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(ls < threshold) = tail_prob``.
    input_dim : int
        The dimension :math:`D` of the field's domain.
    """

    parameter, base = "ls", np.inf

    def configure(self, *, input_dim: int | None = None) -> None:
        self.reciprocal_power = check_count(input_dim, "input_dim") / 2
        self.power = -self.reciprocal_power
