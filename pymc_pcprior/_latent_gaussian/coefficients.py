"""Gaussian coefficients under linear constraints, reduced to at most one dimension for each row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._latent_gaussian.linear import LinearLatent, Noise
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

    def given(self, constraints: Constraints) -> Self:
        return replace(self, constraints=(*self.constraints, constraints))

    def times_root(self, rows: Floats) -> Floats:
        return rows * self.root if self.root.ndim == 1 else rows @ self.root

    def root_times(self, w: Floats) -> Floats:
        return self.root[:, None] * w if self.root.ndim == 1 else self.root @ w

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


class Basis:
    """What a fit reports, as ``mean + lift @ state`` plus a part that the data say nothing about."""

    latent: LinearLatent
    mean: Floats
    lift: Floats
    #: The variances of the unseen part.
    unseen_variances: Floats

    def values(self, states: Floats, rng: np.random.Generator) -> Floats:
        """Draws in rows, one for each column of states."""
        return (self.mean[:, None] + self.lift @ states).T

    def at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """For new rows: the prior mean, the loadings on the state, and those on the unseen part."""
        raise NotImplementedError


class Coefficients(Basis):
    """The coefficients of a :class:`ConstrainedGaussian`. The state is ``w`` in the rows' span."""

    def __init__(self, model: ConstrainedGaussian) -> None:
        n, p = sum(len(constraints.rows) for constraints in model.constraints), model.mean.size
        check_memory(
            (2 + (p > n)) * n * p + 8 * min(n, p) ** 2, "fit", "Use fewer rows or columns."
        )
        self._model, self.mean = model, model.mean
        means, matrix, noise = model.whitened()
        typical_variance = np.einsum("ij,ij->", matrix, matrix) / n
        if not typical_variance < 1e24:
            raise ValueError(
                "The prior lets the linear predictor exceed 1e12, which double precision cannot "
                "resolve. Rescale the columns, or use the default prior, which adapts to their units."
            )
        self._span: Floats | None = None
        if typical_variance > 1e7:  # Products of columns this large would round the prior away.
            self._span = np.linalg.svd(matrix, full_matrices=False)[2].T
            matrix = matrix @ self._span
        elif p > n:
            with threads_for(n):
                root, pivots = pivoted_root(matrix @ matrix.T)
                self._span, matrix = pivot_solver(root, pivots)(matrix[pivots].T), root
        self._partial = self._span is not None and p > self._span.shape[1]
        self.latent = LinearLatent(means, matrix, noise)

    @cached_property
    def lift(self) -> Floats:  # type: ignore[override]
        return self._model.root_times(np.eye(self.mean.size) if self._span is None else self._span)

    @cached_property
    def unseen_variances(self) -> Floats:  # type: ignore[override]
        if not self._partial:
            return np.zeros(self.mean.size)
        root = self._model.root
        prior = root**2 if root.ndim == 1 else (root * root).sum(1)
        return np.maximum(prior - np.einsum("ij,ij->i", self.lift, self.lift), 0)

    def values(self, states: Floats, rng: np.random.Generator) -> Floats:
        if self._span is None or not self._partial:
            return super().values(states, rng)
        # Draw from the prior, and replace the part in the span.
        w = rng.standard_normal((states.shape[1], self.mean.size))
        with threads_for(len(states)):
            w = blas.dgemm(
                1.0, self._span, states - (w @ self._span).T, beta=1.0, c=w.T, overwrite_c=True
            )
        values = self._model.root_times(w).T
        values += self.mean
        return values

    def at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        whitened = self._model.times_root(rows)
        seen = whitened if self._span is None else whitened @ self._span
        unseen = (
            whitened - seen @ self._span.T
            if self._span is not None and self._partial
            else seen[:, :0]
        )
        return rows @ self.mean, seen, unseen
