"""Several outcomes, or one of several classes, given draws of the parameters."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from pymc_pcprior._fit.data import Data
from pymc_pcprior._fit.response import Draws, Response
from pymc_pcprior._numba.link import argmax_probabilities
from pymc_pcprior._numba.prediction import mean_orthant
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._responses import BinaryResponse

#: Points of the rule for each draw's orthant probability, which is then right to about 0.001.
_ORTHANT_POINTS = 32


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
