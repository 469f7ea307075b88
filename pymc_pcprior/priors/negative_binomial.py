"""The PC prior for the overdispersion of counts."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._special.gamma import digamma_gaps
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.pc import PCPrior


class PCNegBinomialAlpha(PCPrior):
    r"""PC prior for ``alpha`` of ``pm.NegativeBinomial``, shrinking towards the Poisson.

    .. math:: d(\alpha)^2 = 2 (\log\alpha - \psi(\alpha))

    The variance of a count is :math:`\mu + \mu^2 / \alpha`. Samplers stay below
    :math:`\alpha = 10^8`, beyond which rounding spoils ``pm.NegativeBinomial``.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default gives ``P(alpha < 1) = 0.05``.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(alpha < threshold) = tail_prob``.
    """

    parameter = "alpha"
    support, base, max_distance = (0.0, np.inf), np.inf, np.inf
    default = {"threshold": 1.0, "tail_prob": 0.05}
    capped = True
    reciprocal_power, solver_steps = 0.5, 5

    def distance(self, alpha: TensorVariable) -> Distance:
        level, fall = digamma_gaps(alpha)
        root = pt.sqrt(2 * level)
        log_slope = pt.log(fall / root) - 1.5 * pt.log(alpha)
        return Distance(root / pt.sqrt(alpha), -pt.exp(log_slope), log_slope)

    def start(self, theta: TensorVariable) -> TensorVariable:
        # Near the median, with no solver to compile.
        return pt.minimum(1 + 2 * theta**2, self.sampling_cap / 2)

    def derived(self, alpha: TensorVariable) -> dict[str, TensorVariable]:
        return {"1/{}": 1 / alpha}
