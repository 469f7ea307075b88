"""The outcome of each probit model, given draws of its parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.stats import qmc

from pymc_pcprior._fit.data import DATED, Data
from pymc_pcprior._fit.response import Draws, Predictive, Response, Shift
from pymc_pcprior._latent_gaussian.models.coefficients import pivoted_root
from pymc_pcprior._latent_gaussian.models.state_space import square_root
from pymc_pcprior._numba.link import argmax_probabilities, normal_cdf, normal_pdf
from pymc_pcprior._numba.normal import log_cdf_terms
from pymc_pcprior._numba.prediction import mean_orthant
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit import _kernels, _plots

#: Points of the rule for each draw's orthant probability, which is then right to about 0.001.
_ORTHANT_POINTS = 32
#: The most points at which a Gaussian process is drawn jointly.
_JOINT_POINTS = 2500


@dataclass(frozen=True)
class BinaryResponse(Response):
    kind = "binary"

    #: The label that counts as 1.
    success: Any

    def label(self, outcome: str) -> str:
        plain = self.success in (1, "True")
        return f"P({outcome})" if plain and outcome != "y" else f"P({outcome} = {self.success})"

    def mean(self, draws: Draws, predictor: Floats) -> Floats:
        return normal_cdf(predictor.ravel()).reshape(predictor.shape)

    def slope(self, predictor: Floats) -> Floats | None:
        return normal_pdf(predictor.ravel()).reshape(predictor.shape)

    def log_likelihood(self, draws: Draws, predictor: Floats, y: Any) -> Floats:
        margins = (2.0 * y - 1)[:, None] * predictor[:, 0]
        return log_cdf_terms(margins.ravel())[0].reshape(margins.shape)


@lru_cache(maxsize=4)
def _midpoints(dimension: int) -> Floats:
    points = qmc.Sobol(dimension, scramble=False).random(_ORTHANT_POINTS)
    return np.ascontiguousarray(points.T + 0.5 / _ORTHANT_POINTS)


def _orthants(margins: Floats, cov: Floats) -> Floats:
    """``P(N(margins, cov) > 0)`` for axes (row, coordinate, draw), with a matrix for each row."""
    rows, size, draws = margins.shape
    lower = np.broadcast_to(np.linalg.cholesky(cov), (rows, size, size))
    values = np.empty((rows, draws))
    for i in range(rows):
        points = np.repeat(margins[i].T[:, :, None], _ORTHANT_POINTS, axis=2)
        values[i] = mean_orthant(points, np.tile(lower[i], (draws, 1, 1)), _midpoints(size))
    return values


@dataclass(frozen=True)
class MultivariateResponse(BinaryResponse):
    kind, cost = "multivariate", 10.0

    outcomes: list[Any]
    cov: list[list[float]]

    @property
    def outputs(self) -> pd.Index:
        return pd.Index(self.outcomes, name="outcome", tupleize_cols=False)

    def label(self, outcome: str) -> str:
        return "probability"

    def _sds(self, predictor: Floats) -> Floats:
        return np.sqrt(np.diag(self.cov))[: predictor.shape[1], None]

    def mean(self, draws: Draws, predictor: Floats) -> Floats:
        return super().mean(draws, predictor / self._sds(predictor))

    def slope(self, predictor: Floats) -> Floats | None:
        return super().slope(predictor / self._sds(predictor)) / self._sds(predictor)  # type: ignore[operator]

    def log_likelihood(self, draws: Draws, predictor: Floats, y: Any) -> Floats:
        signs = np.where(y == 0, -1.0, 1.0)[..., None]
        # An outcome that is missing is sure to be on some side.
        margins = np.where(y[..., None] < 0, 40 * self._sds(predictor), signs * predictor)
        return np.log(_orthants(margins, signs * self.cov * signs.mT))


def contrasts(size: int) -> Floats:
    """For each class, the differences between its utility and each other's."""
    identity = np.eye(size)
    return np.array([identity[k] - np.delete(identity, k, axis=0) for k in range(size)])


@dataclass(frozen=True)
class MultinomialResponse(Response):
    kind, cost = "multinomial", 50.0

    classes: list[Any]
    #: Whether each class has coefficients. Those of a reference class are 0.
    free: list[bool]
    cov: list[list[float]]

    @property
    def outputs(self) -> pd.Index:
        return pd.Index(self.classes, name="class", tupleize_cols=False)

    def label(self, outcome: str) -> str:
        return "probability"

    def mean(self, draws: Draws, predictor: Floats) -> Floats:
        variance, identity = self.cov[0][0], np.eye(len(self.classes))
        if np.array_equal(self.cov, variance * identity):
            shares = argmax_probabilities(identity[:, self.free] / np.sqrt(variance) @ predictor)
        else:
            each = contrasts(len(self.classes))
            shares = np.stack(
                [_orthants(c[:, self.free] @ predictor, c @ self.cov @ c.T) for c in each], axis=1
            )
        return shares / shares.sum(1, keepdims=True)

    def log_likelihood(self, draws: Draws, predictor: Floats, y: Any) -> Floats:
        own = contrasts(len(self.classes))[y]
        return np.log(_orthants(own[..., self.free] @ predictor, own @ self.cov @ own.mT))

    def observed(self, data: Data) -> Floats:
        return np.eye(len(self.classes))[data.y]


@dataclass(frozen=True)
class DynamicResponse(BinaryResponse):
    """New rows are the times after the last, unless they have the dates of fitted ones."""

    kind = "dynamic"

    G: list[list[float]]
    W: list[list[float]]

    def positions_of(self, data: Data, new: pd.Index) -> Any:
        following, dates = super().positions_of(data, new), data.rows
        if not (isinstance(new, DATED) and isinstance(dates, type(new))):
            return following
        if new[0] > dates[-1] and new.is_monotonic_increasing:
            return following
        if dates.is_unique and new.isin(dates).all():
            return dates.get_indexer(new)
        raise ValueError(
            f"New dates must all be fitted ones, or else increase from after the last, {dates[-1]}."
        )

    def prepared(self, data: Data, draws: Draws, new_rows: int) -> Draws:
        states, rng = [draws["theta"][:, -1]], np.random.default_rng(0)
        G, root = np.array(self.G), square_root(np.array(self.W))
        for _ in range(new_rows):
            states.append(states[-1] @ G.T + rng.standard_normal(states[-1].shape) @ root.T)
        return draws | {"future": np.stack(states, axis=1)[:, 1:]}

    def predictor(
        self, draws: Draws, design: Any, positions: Any, columns: Any = slice(None)
    ) -> Floats:
        times = draws["theta"].shape[1]
        past = positions[0] < times
        states = draws["theta"][:, positions] if past else draws["future"][:, positions - times]
        return np.einsum("tk,stk->ts", design, states[..., columns])[:, None]

    def slope(self, predictor: Floats) -> None:
        return None

    def plot(self, predictive: Predictive, table: Any, ax: Any, prob: float, max_rows: int) -> Any:
        return _plots.draw_series(predictive, table, ax, prob, max_rows)


@dataclass(frozen=True)
class GPResponse(BinaryResponse):
    kind, simulated, cost, chunk = "gp", True, 30.0, 2**19

    cov_func: Any
    mean_func: Any
    #: The rows that determine the function at all the fitted ones.
    pivots: list[int]

    def to_plain(self) -> dict[str, Any]:
        functions = {name: _kernels.to_plain(getattr(self, name)) for name in _GP_FUNCTIONS}
        return functions | {"success": self.success, "pivots": self.pivots}

    @classmethod
    def from_plain(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields | {name: _kernels.from_plain(fields[name]) for name in _GP_FUNCTIONS})

    @cached_property
    def _kernel(self) -> Any:
        return _kernels.centred(self.cov_func)

    def prepared(self, data: Data, draws: Draws, new_rows: int) -> Draws:
        anchors = data.design[self.pivots]
        lower = np.linalg.cholesky(_kernels.evaluate(self._kernel, anchors))
        deviations = draws["f"][:, self.pivots] - _kernels.evaluate(self.mean_func, anchors)
        whitened = linalg.solve_triangular(lower, deviations.T, lower=True)
        return draws | {"anchors": anchors, "lower": lower, "whitened": whitened}

    def predictor(
        self, draws: Draws, design: Any, positions: Any, columns: Any = slice(None)
    ) -> Floats:
        points, which = np.unique(design, axis=0, return_inverse=True)
        cross = _kernels.evaluate(self._kernel, points, draws["anchors"])
        seen = linalg.solve_triangular(draws["lower"], cross.T, lower=True).T
        unseen = pivoted_root(_kernels.evaluate(self._kernel, points) - seen @ seen.T)[0]
        rng = np.random.default_rng(positions[0])
        f = seen @ draws["whitened"] + _kernels.evaluate(self.mean_func, points)[:, None]
        f += unseen @ rng.standard_normal((unseen.shape[1], f.shape[1]))
        return f[which.ravel(), None]

    def shifted_means(
        self, draws: Draws, design: Any, positions: Any, offset: Floats, shifts: Sequence[Shift]
    ) -> Iterator[Floats]:
        designs = np.repeat(design[None], len(shifts), axis=0)
        for own, (columns, amounts) in zip(designs, shifts, strict=True):
            own[:, columns] += amounts
        # A difference between two changes needs the function jointly at both.
        together = max(_JOINT_POINTS // len(np.unique(designs[0].round(12), axis=0)), 2)
        for start in range(0, len(shifts), together):
            stacked = np.concatenate(designs[start : start + together])
            f = self.predictor(draws, stacked, positions)
            yield from self.mean(draws, f).reshape(-1, len(design), *f.shape[1:])

    def slope(self, predictor: Floats) -> None:
        return None

    def plot(self, predictive: Predictive, table: Any, ax: Any, prob: float, max_rows: int) -> Any:
        return _plots.draw_function(predictive, ax, prob, max_rows)


_GP_FUNCTIONS = ("cov_func", "mean_func")
