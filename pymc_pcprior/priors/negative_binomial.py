"""The PC prior for the overdispersion of counts."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._special.gamma import digamma_gaps
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.pc import PCFamily, PCPrior


@dataclass(frozen=True)
class PCNegBinomialAlphaFamily(PCFamily):
    parameter = "alpha"
    support, base, max_distance = (0.0, np.inf), np.inf, np.inf
    default = {"threshold": 1.0, "tail_prob": 0.05}
    capped, solver_steps = True, 5

    def distance(self, alpha: TensorVariable) -> Distance:
        level, fall = digamma_gaps(alpha)
        root = pt.sqrt(2 * level)
        log_slope = pt.log(fall / root) - 1.5 * pt.log(alpha)
        return Distance(root / pt.sqrt(alpha), -pt.exp(log_slope), log_slope)

    def start(self, theta: TensorVariable) -> TensorVariable:
        # Near the median, with no solver to compile.
        return pt.minimum(1 + 2 * theta**2, self.sampling_cap / 2)


class PCNegBinomialAlpha(PCPrior):
    r"""PC prior [1]_ for ``alpha`` of ``pm.NegativeBinomial``, shrinking towards the Poisson.

    .. math:: d(\alpha)^2 = 2 (\log\alpha - \psi(\alpha))

    The variance of a count is :math:`\mu + \mu^2 / \alpha`. Samplers stay below
    :math:`\alpha = 10^8`, beyond which rounding spoils ``pm.NegativeBinomial``. In single precision
    they stay below 1,000.

    .. plot::
        :context: close-figs

        import pymc_pcprior as pcp

        for theta in (2, 3):
            pcp.PCNegBinomialAlpha.frozen(theta).plot(mass=0.6)

    ========  ==============================
    Support   :math:`\alpha \in (0, \infty)`
    Base      :math:`\alpha = \infty`
    Distance  unbounded
    ========  ==============================

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default gives ``P(alpha < 1) = 0.05``.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(alpha < threshold) = tail_prob``.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            pm.NegativeBinomial("y", mu=4, alpha=pcp.PCNegBinomialAlpha("alpha"), observed=y)

    References
    ----------
    .. [1] Simpson, D., Rue, H., Riebler, A., Martins, T. G. and Sørbye, S. H. (2017). Penalising
       model component complexity: a principled, practical approach to constructing priors.
       *Statistical Science* 32, 1-28.
    """

    family = PCNegBinomialAlphaFamily
