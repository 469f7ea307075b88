"""A solution of the core, read as the quantities that a model reports."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas

from pymc_pcprior._latent_gaussian.coefficients import Basis
from pymc_pcprior._latent_gaussian.solution import Solution
from pymc_pcprior._threads import threads_for
from pymc_pcprior._typing import Floats


class Part:
    """The posterior under one Gaussian prior. By itself it reports the core's state."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution

    def locate(self, state: Floats) -> Floats:
        """The mean of the reported quantities, given the state."""
        return state

    def values(self, states: Floats, rng: np.random.Generator) -> Floats:
        """Joint draws in rows, given columns of states."""
        return states.T

    def marginal_values(self, states: Floats, which: slice, rng: np.random.Generator) -> Floats:
        """Draws, in columns, that need only have the right marginals."""
        return states[which]

    @cached_property
    def mean(self) -> Floats:
        return self.locate(self.solution.mean)

    @property
    def variances(self) -> Floats:
        raise NotImplementedError


class LinearPart(Part):
    """Quantities that are linear in the state of a ``LinearLatent``."""

    def __init__(self, solution: Solution, basis: Basis) -> None:
        super().__init__(solution)
        self.basis = basis
        frame: Any = solution.frame
        self._noise_root = frame.state_root if solution.noisy else frame.state_root[:, :0]

    def locate(self, state: Floats) -> Floats:
        return self.basis.mean + self.basis.lift @ state

    def values(self, states: Floats, rng: np.random.Generator) -> Floats:
        return self.basis.values(states, rng)

    def marginal_values(self, states: Floats, which: slice, rng: np.random.Generator) -> Floats:
        values = self.basis.mean[which, None] + self.basis.lift[which] @ states
        unseen = np.sqrt(self.basis.unseen_variances[which, None])
        return values + unseen * rng.standard_normal(values.shape) if unseen.any() else values

    @cached_property
    def variances(self) -> Floats:
        spread = self.solution.spread()
        with threads_for(len(self._noise_root)):
            cov = self._noise_root @ self._noise_root.T + spread @ spread.T
            cov.flat[:: len(cov) + 1] *= 1 + 1e-12  # There may be fewer draws than dimensions.
            lifted = blas.dtrmm(1.0, np.linalg.cholesky(cov), self.basis.lift, side=1, lower=True)
        return self.basis.unseen_variances + np.einsum("ij,ij->i", lifted, lifted)

    @cached_property
    def _thinned(self) -> Floats:
        """About a quarter of the centres. Given the mean of all, they predict nearly as well."""
        centres = self.solution.centres
        few = centres[:, : 2 ** max(round(np.log2(centres.shape[1] / 4)), 10)]
        return few + (self.solution.mean - few.mean(1))[:, None]

    def predictive(self, rows: Floats, *, thinned: bool = False) -> tuple[Floats, Floats]:
        """The law of new linear predictors: a mean for each centre, and a root of the covariance."""
        mean, seen, unseen = self.basis.at(rows)
        means = seen @ (self._thinned if thinned else self.solution.centres)
        means += mean[:, None]
        return means, np.hstack([seen @ self._noise_root, unseen])
