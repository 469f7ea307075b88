"""The outcome of a Gaussian-process classifier, given draws of its function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg

from pymc_pcprior._fit.data import Data
from pymc_pcprior._fit.response import Draws, Predictive, Shift
from pymc_pcprior._latent_gaussian.models.coefficients import pivoted_root
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit import _kernels, _plots
from pymc_pcprior.probit._responses import BinaryResponse

#: The most points at which a Gaussian process is drawn jointly.
_JOINT_POINTS = 2500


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
