"""Gaussian coefficients under linear constraints, reduced to at most one dimension for each row."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._latent_gaussian import policy
from pymc_pcprior._latent_gaussian.models.linear import LinearModel, Noise
from pymc_pcprior._threads import threads_for
from pymc_pcprior._typing import Floats


class Constraints(NamedTuple):
    """``offset + signs * (rows @ beta) + noise > 0``, with unit noise unless it has covariance blocks."""

    rows: Floats
    offset: Any = 0.0
    signs: Any = 1.0
    noise: Floats | None = None


@dataclass(frozen=True)
class ConstrainedGaussian:
    """``beta = mean + root @ w`` for a standard normal ``w``, given some constraints.

    This is the unified skew-normal family, in a form that needs no matrix over pairs of rows.
    ``root`` is a vector (a diagonal), a matrix or a sparse matrix.
    """

    mean: Floats
    root: Any
    constraints: tuple[Constraints, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of constraints and of coefficients."""
        return sum(len(constraints.rows) for constraints in self.constraints), self.mean.size

    def given(self, constraints: Constraints) -> Self:
        return replace(self, constraints=(*self.constraints, constraints))

    def times_root(self, rows: Floats) -> Floats:
        return rows * self.root if self.root.ndim == 1 else rows @ self.root

    def whitened(self) -> tuple[Floats, Floats, list[Noise]]:
        """The constraints on ``w``: their means, their matrix and their noise."""
        means, matrices, noise, first = [], [], [], 0
        for rows, offset, signs, blocks in self.constraints:
            means.append(offset + signs * (rows @ self.mean))
            matrices.append(self.times_root(rows))
            matrices[-1] *= np.reshape(signs, (-1, 1))
            noise += [] if blocks is None else [(first, blocks)]
            first += len(rows)
        return (
            np.concatenate(means),
            np.vstack(matrices) if len(matrices) > 1 else matrices[0],
            noise,
        )


def pivoted_root(gram: Floats) -> tuple[Floats, Any]:
    """``F`` with ``F F' = gram`` and as few columns as rounding allows, and the pivot rows.

    ``F[pivots]`` is lower triangular.
    """
    largest = gram.diagonal().max()
    if largest == 0:
        return np.zeros((len(gram), 1)), np.empty(0, int)
    upper, order, rank, _ = lapack.dpstrf(gram.T, tol=1e-11 * largest)
    root = np.empty((len(gram), rank))
    root[order - 1] = np.triu(upper[:rank]).T
    return root, order[:rank] - 1


def pivot_solver(root: Floats, pivots: Any) -> Callable[[Floats], Floats]:
    """The map from ``rows`` to ``rows @ inv(root[pivots]).T``, which overwrites them."""
    return partial(
        _times_transpose, lapack.dtrtri(root[pivots], lower=True)[0] if pivots.size else None
    )


def _times_transpose(lower: Floats | None, rows: Floats) -> Floats:
    if lower is None:
        return np.zeros((len(rows), 1))
    return blas.dtrmm(1.0, lower, rows, side=1, lower=True, trans_a=True, overwrite_b=True)


class ReducedModel(LinearModel):
    """Parameters ``prior_mean + units * (lift @ state + unseen)``; no site depends on the last term.

    The units keep squares in range, whatever the scale of the caller's columns.
    """

    prior_mean: Floats
    units: Floats
    lift: Floats
    unseen_variances: Floats

    @abstractmethod
    def at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """For new rows: the prior mean, the loadings on the state, and those on the unseen part."""

    def expected_parameters(self, state: Floats) -> Floats:
        return self.prior_mean + self.units * (self.lift @ state)

    def parameter_sds(self, state_covariance: Floats) -> Floats:
        cov = state_covariance[0].copy()
        cov.flat[:: len(cov) + 1] *= 1 + 1e-12  # There may be fewer draws than dimensions.
        with threads_for(self.rank):
            lifted = blas.dtrmm(1.0, np.linalg.cholesky(cov), self.lift, side=1, lower=True)
        return self.units * np.sqrt(self.unseen_variances + np.einsum("ij,ij->i", lifted, lifted))

    def draw_parameters(self, states: Floats, rng: np.random.Generator) -> Floats:
        return self.prior_mean + self.units * (self.lift @ states).T

    def draw_marginals(self, states: Floats, which: slice, rng: np.random.Generator) -> Floats:
        values, unseen = self.lift[which] @ states, np.sqrt(self.unseen_variances[which, None])
        if unseen.any():
            values += unseen * rng.standard_normal(values.shape)
        return self.prior_mean[which, None] + self.units[which, None] * values


class CoefficientModel(ReducedModel):
    """The coefficients of a :class:`ConstrainedGaussian`. The state is ``w`` in the rows' span."""

    def __init__(self, law: ConstrainedGaussian) -> None:
        n, p = law.shape
        check_memory(
            (2 + (p > n)) * n * p + 8 * min(n, p) ** 2, "fit", "Use fewer rows or columns."
        )
        self._law, self.prior_mean = law, law.mean
        means, matrix, noise = law.whitened()
        typical_variance = np.einsum("ij,ij->", matrix, matrix) / n
        if not typical_variance < 1e24:
            raise ValueError(
                "The prior lets the linear predictor exceed 1e12, which double precision cannot "
                "resolve. Rescale the columns, or use the default prior, which adapts to their units."
            )
        self._span: Floats | None = None
        if typical_variance > policy.MAX_GRAM_VARIANCE:
            self._span = np.linalg.svd(matrix, full_matrices=False)[2].T
            matrix = matrix @ self._span
        elif p > n:
            with threads_for(n):
                root, pivots = pivoted_root(matrix @ matrix.T)
                self._span, matrix = pivot_solver(root, pivots)(matrix[pivots].T), root
        super().__init__(means, matrix, noise)

    @cached_property
    def units(self) -> Floats:  # type: ignore[override]
        root = self._law.root
        return root if root.ndim == 1 else np.maximum(abs(root).sum(1), np.finfo(float).tiny)

    @cached_property
    def _unit_root(self) -> Any:
        """The prior's root in those units, or None for the identity."""
        root = self._law.root
        return None if root.ndim == 1 else sparse.diags_array(1 / self.units) @ root

    def _from_whitened(self, w: Floats) -> Floats:
        return w if self._unit_root is None else self._unit_root @ w

    @cached_property
    def lift(self) -> Floats:  # type: ignore[override]
        return self._from_whitened(np.eye(self.rank) if self._span is None else self._span)

    @cached_property
    def unseen_variances(self) -> Floats:  # type: ignore[override]
        if self.rank == self.prior_mean.size:
            return np.zeros(self.rank)
        prior = 1 if self._unit_root is None else (self._unit_root**2).sum(1)
        return np.maximum(prior - np.einsum("ij,ij->i", self.lift, self.lift), 0)

    def draw_parameters(self, states: Floats, rng: np.random.Generator) -> Floats:
        if (span := self._span) is None or self.rank == self.prior_mean.size:
            return super().draw_parameters(states, rng)
        # Draw from the prior, and replace the part in the span (Bhattacharya et al., 2016).
        w = rng.standard_normal((states.shape[1], self.prior_mean.size))
        with threads_for(self.rank):
            w = blas.dgemm(1.0, span, states - (w @ span).T, beta=1.0, c=w.T, overwrite_c=True)
        values = self._from_whitened(w).T
        values *= self.units
        values += self.prior_mean
        return values

    def at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        seen = whitened = self._law.times_root(rows)
        unseen = whitened[:, :0]
        if self._span is not None:
            seen = whitened @ self._span
            if self.rank < self.prior_mean.size:
                unseen = whitened - seen @ self._span.T
        return rows @ self.prior_mean, seen, unseen

    def prior_sensitivity(self, state_mean: Floats, state_covariance: Floats) -> Floats:
        """The derivative of ``|mean| + 2 sd`` in the log of the prior's variance, over the sd."""
        # The state's prior precision is I, so the derivatives are cov @ cov and cov @ mean.
        response = self.lift @ state_covariance[0]
        variances = np.vecdot(response, self.lift) + self.unseen_variances
        widening = (np.vecdot(response, response) + self.unseen_variances) / variances
        return widening + np.abs(response @ state_mean) / np.sqrt(variances)
