"""The PC prior for the tail index of an extreme-value distribution."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior.priors.pc import PCPrior


class PCTailIndex(PCPrior):
    r"""PC prior for the tail index ``xi`` in [0, 1), shrinking towards an exponential tail.

    .. math:: d(\xi) = \xi \sqrt{2 / (1 - \xi)}

    It suits the generalised Pareto and extreme-value distributions when the tail is not bounded
    (Opitz, Huser, Bakka and Rue, 2018).

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default gives ``P(xi > 0.5) = 0.01``, where the variance ceases to exist.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(xi > threshold) = tail_prob``.
    """

    parameter = "xi"
    support, base, max_distance = (0.0, 1.0), 0.0, np.inf
    default = {"threshold": 0.5, "tail_prob": 0.01}

    def distance(self, xi: TensorVariable) -> TensorVariable:
        return xi * pt.sqrt(2 / (1 - xi))

    def inverse(
        self, distance: TensorVariable, headroom: TensorVariable, above: TensorVariable
    ) -> TensorVariable:
        return 2 / (1 + pt.sqrt(1 + 8 / distance**2))
