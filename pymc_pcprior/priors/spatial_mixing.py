"""The PC prior for the mixing parameter of the BYM2 model."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.elementary import leading
from pymc_pcprior.priors.icar import icar_structure
from pymc_pcprior.priors.pc import PCPrior

_MAX_TERMS = 64


def _compressed(variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights that reproduce a sum over ``variances`` of anything smooth in their log."""
    logs = np.log(variances)
    if logs.size <= _MAX_TERMS:
        return variances, np.ones(logs.size)
    centre, half = (logs.max() + logs.min()) / 2, np.ptp(logs) / 2 + 0.01
    nodes, basis = np.polynomial.chebyshev.chebpts1(_MAX_TERMS), np.polynomial.chebyshev.chebvander
    sums = basis((logs - centre) / half, _MAX_TERMS - 1).sum(0)
    return np.exp(centre + half * nodes), np.linalg.solve(basis(nodes, _MAX_TERMS - 1).T, sums)


class PCSpatialMixing(PCPrior):
    r"""PC prior for the share ``phi`` of a BYM2 effect's variance that is spatial.

    .. math:: d(\phi)^2 = \sum_i \phi (g_i - 1) - \log(1 + \phi (g_i - 1)),

    over the eigenvalues :math:`g_i` of the scaled ICAR covariance (Riebler, Sørbye, Simpson and
    Rue, 2016). It shrinks towards independent areas. As in R-INLA, the support ends at
    :math:`\operatorname{logit}\phi = 12`. :func:`icar_structure` gives the matching scaling.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. The default gives ``P(phi > 0.5) = 1/3``.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: ``P(phi > threshold) = tail_prob``.
    W : array_like or sparse matrix
        The adjacency matrix. It may have islands and several components.
    calibration : {"exact", "inla"}, default "exact"
        R-INLA finds the rate before it ends the support, so its ``tail_prob`` is only nominal.
    """

    parameter = "phi"
    support, base = (0.0, 1 / (1 + np.exp(-12))), 0.0
    default = {"threshold": 0.5, "tail_prob": 1 / 3}
    solver_steps = 25

    def configure(self, *, W: Any = None, calibration: str = "exact") -> None:
        if calibration not in ("exact", "inla"):
            raise ValueError(f"calibration must be 'exact' or 'inla', got {calibration!r}.")
        self.calibrate_truncated = calibration == "exact"
        variances = icar_structure(W).variances
        nodes, weights = _compressed(variances[variances > 0])
        self._excess, self._weights = (
            np.append(nodes, 0) - 1,
            np.append(weights, np.sum(variances == 0)),
        )

    def kld(self, phi: TensorVariable) -> TensorVariable:
        excess, weights = leading(phi, self._excess, self._weights)
        return (weights * (phi * excess - pt.log1p(phi * excess))).sum(0) / 2
