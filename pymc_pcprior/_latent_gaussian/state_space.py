"""Sites that each see one state of a Gaussian time series. Every step is linear in its length."""

from functools import cached_property

import numpy as np

from pymc_pcprior._latent_gaussian.latent import Frame, Latent
from pymc_pcprior._numba import kalman
from pymc_pcprior._typing import Floats


def square_root(cov: Floats) -> Floats:
    """A square root of a covariance that may be singular."""
    sds = np.sqrt(np.diag(cov))
    safe = np.where(sds > 0, sds, 1)
    values, vectors = np.linalg.eigh(cov / np.outer(safe, safe))
    return sds[:, None] * vectors * np.sqrt(values.clip(0))


class StateSpaceLatent(Latent):
    """``f[t] = rows[t] @ theta[t]``, with ``theta[t] ~ N(G theta[t-1], W)`` and ``theta[-1] ~ N(m0, P0)``."""

    def __init__(self, rows: Floats, G: Floats, W: Floats, m0: Floats, P0: Floats) -> None:
        self.rows, self.G, self.W, self.m0, self.P0 = map(
            np.ascontiguousarray, (rows, G, W, m0, P0)
        )
        self.roots = np.array([square_root(G @ P0 @ G.T + W), square_root(W)])
        self.mean = self.condition(np.zeros(len(rows)), np.zeros(len(rows))).mean
        self.pass_cost = rows.size * (1 + 0.4 * len(G)) * 1e-9

    def condition(self, precisions: Floats, shifts: Floats) -> "StateSpaceFrame":
        return StateSpaceFrame(self, precisions, shifts)


class StateSpaceFrame(Frame):
    """The state is the whole series, flattened with time as the slow index."""

    def __init__(self, latent: StateSpaceLatent, precisions: Floats, shifts: Floats) -> None:
        self._rows, m0 = latent.rows, latent.m0
        self._M, drift, self._R, log_mass, linear, information = kalman.absorb_sites(
            latent.rows, precisions, shifts, latent.G, latent.roots
        )
        self.log_mass = log_mass + m0 @ (linear[:, 0] - information @ m0 / 2)
        drift[0, :, 0] += self._M[0] @ m0
        identities = np.tile(np.eye(m0.size), (len(drift), 1, 1))
        states = kalman.run_forwards(self._M, identities, drift)[..., 0]
        self.mean, self.state_mean = np.vecdot(self._rows, states), states.ravel()
        self.width = states.size

    @cached_property
    def state_covariances(self) -> Floats:
        """The covariance of the state at each time."""
        return kalman.covariances(self._M, self._R)

    def variances(self) -> Floats:
        return np.einsum("ti,tij,tj->t", self._rows, self.state_covariances, self._rows).clip(0)

    def _series(self, w: Floats) -> Floats:
        return kalman.run_forwards(
            self._M, self._R, np.ascontiguousarray(w).reshape(*self._rows.shape, -1)
        )

    def project(self, w: Floats) -> Floats:
        return np.einsum("ti,tik->tk", self._rows, self._series(w))

    def pull(self, weights: Floats) -> Floats:
        return kalman.run_backwards(
            self._M, self._R, self._rows, np.ascontiguousarray(weights)
        ).reshape(self.width, -1)

    def state_deviation(self, w: Floats) -> Floats:
        return self._series(w).reshape(self.width, -1)
