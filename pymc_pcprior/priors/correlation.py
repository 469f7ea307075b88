"""The PC priors for a correlation."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.pc import PCPrior


class PCCorrelation(PCPrior):
    r"""PC prior for a correlation, such as ``rho`` of a stationary AR(1) process.

    The distance is :math:`\sqrt{-\log(1 - \rho^2)}` from independence, and :math:`\sqrt{1 - \rho}`
    from no change over time (Sørbye and Rue, 2017).

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default gives ``P(|rho| > 0.9) = 0.1`` for base 0, and
        ``P(rho < 0.7) = 0.3`` for base 1.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(|rho| > threshold) = tail_prob`` for base 0, and
        ``P(rho < threshold) = tail_prob`` for base 1.
    base : {0, 1}, default 0
        The correlation to shrink towards.
    """

    parameter, support = "rho", (-1.0, 1.0)

    def configure(self, *, base: float = 0) -> None:
        if base not in (0, 1):
            raise ValueError(f"base must be 0 or 1, got {base!r}.")
        self.base, self.max_distance = float(base), np.sqrt(2) if base else np.inf
        self.default = (
            {"threshold": 0.7, "tail_prob": 0.3} if base else {"threshold": 0.9, "tail_prob": 0.1}
        )

    def kld(self, rho: TensorVariable) -> TensorVariable:
        return -(pt.log1p(-rho) + pt.log1p(rho)) / 2

    def distance(self, rho: TensorVariable) -> TensorVariable | Distance:
        if not self.base:
            return super().distance(rho)
        value = pt.sqrt(1 - rho)
        return Distance(value, -0.5 / value, -pt.log(2 * value), (1 + rho) / (np.sqrt(2) + value))

    def inverse(
        self, distance: TensorVariable, headroom: TensorVariable, above: TensorVariable
    ) -> TensorVariable:
        if self.base:
            return 1 - distance**2
        return pt.where(above, 1.0, -1.0) * pt.sqrt(-pt.expm1(-(distance**2)))
