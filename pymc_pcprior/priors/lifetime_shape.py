"""The PC priors for the shapes that extend the exponential distribution."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._special.gamma import digamma, log_gamma
from pymc_pcprior.priors.pc import PCPrior


class _ExponentialExtension(PCPrior):
    parameter = "alpha"
    support, base, max_distance = (0.0, np.inf), 1.0, np.inf
    solver_steps = 20


class PCWeibullShape(_ExponentialExtension):
    r"""PC prior for the shape ``alpha`` of ``pm.Weibull``, shrinking towards a constant hazard.

    .. math:: \mathrm{KLD}(k) = \Gamma(1 + 1/k) + \log k - \gamma (1 - 1/k) - 1,

    where :math:`\gamma` is Euler's constant. Half the mass lies on each side of 1.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default is 2.5.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: the probability of being further from 1, in distance and on either
        side, than ``threshold`` is.
    """

    default = {"theta": 2.5}

    def kld(self, k: TensorVariable) -> TensorVariable:
        return pt.exp(log_gamma(1 + 1 / k)) + pt.log(k) - np.euler_gamma * (1 - 1 / k) - 1


class PCGammaShape(_ExponentialExtension):
    r"""PC prior for the shape ``alpha`` of ``pm.Gamma``, shrinking towards the exponential.

    .. math:: \mathrm{KLD}(a) = (a - 1) \psi(a) - \log\Gamma(a)

    Half the mass lies on each side of 1. The rate of the gamma is held fixed, so the distance grows
    like :math:`\sqrt{2a}`, and large shapes are penalised hard.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default is 1.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: the probability of being further from 1, in distance and on either
        side, than ``threshold`` is.
    """

    default = {"theta": 1.0}

    def kld(self, a: TensorVariable) -> TensorVariable:
        return (a - 1) * digamma(a) - log_gamma(a)
