"""The PC priors for the shapes that extend the exponential distribution."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._special.gamma import digamma, log_gamma
from pymc_pcprior.priors.pc import PCFamily, PCPrior


class _ExponentialExtension(PCFamily):
    parameter = "alpha"
    support, base, max_distance = (0.0, np.inf), 1.0, np.inf
    solver_steps = 20


@dataclass(frozen=True)
class PCWeibullShapeFamily(_ExponentialExtension):
    default = {"theta": 2.5}

    def kld(self, k: TensorVariable) -> TensorVariable:
        return pt.exp(log_gamma(1 + 1 / k)) + pt.log(k) - np.euler_gamma * (1 - 1 / k) - 1


class PCWeibullShape(PCPrior):
    r"""PC prior [1]_ for the shape ``alpha`` of ``pm.Weibull``, shrinking towards a constant hazard.

    .. math:: \mathrm{KLD}(k) = \Gamma(1 + 1/k) + \log k - \gamma (1 - 1/k) - 1,

    where :math:`\gamma` is Euler's constant [2]_. Half the mass lies on each side of 1.

    .. plot::
        :context: close-figs

        import pymc_pcprior as pcp

        for theta in (2.5, 5):
            pcp.PCWeibullShape.frozen(theta).plot()

    ========  =========================
    Support   :math:`k \in (0, \infty)`
    Base      :math:`k = 1`
    Distance  unbounded
    ========  =========================

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default is 2.5.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: the probability of being further from 1, in distance and on either
        side, than ``threshold`` is.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            pm.Weibull("y", pcp.PCWeibullShape("alpha"), 1, observed=times)

    References
    ----------
    .. [1] Simpson, D., Rue, H., Riebler, A., Martins, T. G. and Sørbye, S. H. (2017). Penalising
       model component complexity: a principled, practical approach to constructing priors.
       *Statistical Science* 32, 1-28.
    .. [2] van Niekerk, J., Bakka, H. and Rue, H. (2021). A principled distance-based prior for the
       shape of the Weibull model. *Statistics & Probability Letters* 174, 109098.
    """

    family = PCWeibullShapeFamily


@dataclass(frozen=True)
class PCGammaShapeFamily(_ExponentialExtension):
    default = {"theta": 1.0}

    def kld(self, a: TensorVariable) -> TensorVariable:
        return (a - 1) * digamma(a) - log_gamma(a)


class PCGammaShape(PCPrior):
    r"""PC prior [1]_ for the shape ``alpha`` of ``pm.Gamma``, shrinking towards the exponential.

    .. math:: \mathrm{KLD}(a) = (a - 1) \psi(a) - \log\Gamma(a)

    Half the mass lies on each side of 1. The rate of the gamma is held fixed, so the distance grows
    like :math:`\sqrt{2a}`, and large shapes are penalised hard.

    .. plot::
        :context: close-figs

        import pymc_pcprior as pcp

        for theta in (1, 3):
            pcp.PCGammaShape.frozen(theta).plot()

    ========  =========================
    Support   :math:`a \in (0, \infty)`
    Base      :math:`a = 1`
    Distance  unbounded
    ========  =========================

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default is 1.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: the probability of being further from 1, in distance and on either
        side, than ``threshold`` is.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            pm.Gamma("y", pcp.PCGammaShape("alpha"), 1, observed=times)

    References
    ----------
    .. [1] Simpson, D., Rue, H., Riebler, A., Martins, T. G. and Sørbye, S. H. (2017). Penalising
       model component complexity: a principled, practical approach to constructing priors.
       *Statistical Science* 32, 1-28.
    """

    family = PCGammaShapeFamily
