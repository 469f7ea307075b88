"""The unified skew-normal's usual parameters, to and from constrained Gaussians."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._inputs.parameters import covariance, shaped
from pymc_pcprior._latent_gaussian.coefficients import ConstrainedGaussian, Constraints
from pymc_pcprior._typing import Floats


class SUN(NamedTuple):
    """The parameters of a unified skew-normal (Arellano-Valle and Azzalini, 2006).

    ``xi`` has length p and ``gamma`` length q. ``Omega`` is a p by p covariance, ``Delta`` is p by
    q, and ``Gamma`` is a q by q correlation matrix.
    """

    xi: Any
    Omega: Any
    Delta: Any
    gamma: Any
    Gamma: Any

    def checked(self) -> Self:
        """The parameters as arrays of the right shapes, or an error that says what is wrong."""
        Delta = np.asarray(self.Delta, float)
        p, q = (Delta := Delta.reshape(-1, 1) if Delta.ndim < 2 else Delta).shape
        result = type(self)(
            shaped("xi", self.xi, (p,)),
            covariance("Omega", self.Omega, p),
            shaped("Delta", Delta, (p, q)),
            shaped("gamma", self.gamma, (q,)),
            covariance("Gamma", self.Gamma, q),
        )
        if not np.allclose(np.diag(result.Gamma), 1):
            raise ValueError("Gamma must be a correlation matrix, with ones on its diagonal.")
        covariance("Gamma - Delta' inv(corr(Omega)) Delta", result.conditional()[1], q)
        return result

    def conditional(self) -> tuple[Floats, Floats]:
        """The slopes of the latent variables on ``beta``, and their covariance given it."""
        sds = np.sqrt(np.diag(self.Omega))
        slopes = linalg.solve(self.Omega / np.outer(sds, sds), self.Delta, assume_a="pos").T
        cov = self.Gamma - slopes @ self.Delta
        return slopes / sds, (cov + cov.T) / 2

    def constrained(self) -> ConstrainedGaussian:
        slopes, cov = self.conditional()
        constraints = tuple(
            Constraints(
                slopes[group.ravel()],
                (self.gamma - slopes @ self.xi)[group.ravel()],
                noise=cov[group[:, :, None], group[:, None, :]],
            )
            for group in independent_groups(cov)
        )
        return ConstrainedGaussian(self.xi, np.linalg.cholesky(self.Omega), constraints)

    @classmethod
    def of(cls, model: ConstrainedGaussian) -> Self:
        n, p = sum(len(constraints.rows) for constraints in model.constraints), model.mean.size
        check_memory(
            2 * (n + p) ** 2, "SUN parameters", "To update a posterior, pass it as the prior."
        )
        means, matrix, noise = model.whitened()
        cov = np.eye(n)
        for first, blocks in noise:
            rows = slice(first, first + blocks.shape[0] * blocks.shape[1])
            cov[rows, rows] = linalg.block_diag(*blocks)
        cov += matrix @ matrix.T
        root = model.root_times(np.eye(p))
        Omega, sds = root @ root.T, np.sqrt(np.diag(cov))
        Delta = root @ matrix.T / np.outer(np.sqrt(np.diag(Omega)), sds)
        return cls(model.mean, Omega, Delta, means / sds, cov / np.outer(sds, sds))


def independent_groups(cov: Floats) -> list[Any]:
    """Split variables into independent blocks. For each size of block, an array of their indices."""
    sds = np.sqrt(np.diag(cov))
    # Entries are differences of numbers up to 1, so anything smaller than this is rounding.
    linked = np.abs(cov) > 1e-9 * np.outer(sds, sds) + 1e-13
    labels = connected_components(linked, directed=False)[1]
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    return [order[sizes[labels[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
