"""The PC prior for the shape of a skew-normal."""

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_pcprior._special.skew_normal import delta_of, skewness_of
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.pc import PCPrior
from pymc_pcprior.priors.quintic_kld import quintic_distance, quintic_peak
from pymc_pcprior.priors.skew_normal_kld import MAX_DISTANCE, skew_normal_distance


class PCSkewShape(PCPrior):
    r"""PC prior for the shape ``alpha`` of a skew-normal, shrinking towards the normal.

    .. math:: d(\alpha)^2 = 2 \int 2 \phi(x) \Phi(\alpha x) \log\{2 \Phi(\alpha x)\} \, dx

    The prior is symmetric, with a kink at 0. Its tails fall like :math:`\alpha^{-2}`, so it has
    no mean: summarise ``alpha`` by quantiles. It is sampled as :math:`\operatorname{asinh}\alpha`.

    ========  ==========================================
    Support   :math:`\alpha \in \mathbb{R}`
    Base      :math:`\alpha = 0`
    Distance  at most :math:`\sqrt{2 \log 2}`
    ========  ==========================================

    Parameters
    ----------
    theta : tensor_like of float, default 0.5
        The rate. Battagliese and Liseo suggest 0.5 for estimation and 2 for testing.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(|alpha| > threshold) = tail_prob``.
    kld : {"gauss-hermite", "quintic"}, default "gauss-hermite"
        The exact divergence, or the paper's polynomial approximation. That one stops growing at
        ``|alpha| = 3.72``, so its prior has no mass beyond.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            alpha = pcp.PCSkewShape("alpha", threshold=5, tail_prob=0.05)
    """

    parameter = "alpha"
    support = (-np.inf, np.inf)
    base = 0.0
    max_distance = MAX_DISTANCE
    default = {"theta": 0.5}
    solver_steps = 5

    def configure(self, *, kld: str = "gauss-hermite") -> None:
        if kld not in ("gauss-hermite", "quintic"):
            raise ValueError(f"kld must be 'gauss-hermite' or 'quintic', got {kld!r}.")
        self.quintic = kld == "quintic"
        if self.quintic:
            limit, self.max_distance = quintic_peak()
            self.support, self.solver_steps = (-limit, limit), 20

    def distance(self, alpha: TensorVariable) -> TensorVariable | Distance:
        return quintic_distance(alpha) if self.quintic else skew_normal_distance(alpha)

    def derived(self, alpha: TensorVariable) -> dict[str, TensorVariable]:
        return {"delta({})": delta_of(alpha), "skewness({})": skewness_of(alpha)}
