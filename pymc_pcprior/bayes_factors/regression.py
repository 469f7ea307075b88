"""A sample or a regression, checked and put in units in which nothing depends on the caller's."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._inputs.columns import as_column, numbers, real_column
from pymc_pcprior._inputs.design import check_same_rows, design_matrix
from pymc_pcprior._typing import Floats

MAX_COLUMNS = 100


class Regression:
    """``y = offset + sign * unit * (basis @ b + error)``, with ``residual`` as the data for ``b``.

    The basis is orthonormal, and the residual is that of least squares, scaled to unit variance
    and signed to have positive skewness.
    """

    def __init__(
        self, y: Any, X: Any, loc: Any, scale: float | None, intercept: bool | None
    ) -> None:
        column = as_column(y, "y")
        self.y, self.rows = numbers(column, "y").copy(), column.index
        self.n = self.y.size
        self.has_predictors, self.free_scale = X is not None, scale is None
        if scale is not None and not (np.ndim(scale) == 0 and 0 < scale < np.inf):
            raise ValueError(f"scale must be a single number in (0, inf), got {scale}.")
        self.intercept = 0 if X is None and loc is None else None
        design, self.names, self.offset = self._design(y, X, loc, intercept)
        self.p = design.shape[1]
        needed = self.p + self.free_scale + 1
        if self.n < needed:
            raise ValueError(
                f"y has too few rows: {self.n}, where this model needs at least {needed}."
            )

        self.basis, self.to_coefficients = self._orthonormalise(design)
        self.row_norms = np.linalg.norm(self.basis, axis=1)
        centred = self.y - self.offset
        self.coefficients = np.zeros(self.p)
        for _ in range(2):  # The second pass removes the rounding that a large mean leaves.
            step = self.to_coefficients @ (self.basis.T @ centred)
            centred = centred - design @ step
            self.coefficients += step
        self.offset = self.y - centred
        size = np.abs(centred).max()
        if self.free_scale and size <= 8 * np.spacing(np.abs(self.y).max()):
            cause = "X fits y exactly" if self.has_predictors else "y is constant"
            raise ValueError(f"{cause}, so there are no errors to model.")
        self.unit = (
            size * np.sqrt(np.mean((centred / size) ** 2)) if scale is None else float(scale)
        )
        self.sign = -1.0 if np.sum((centred / self.unit) ** 3) < 0 else 1.0
        self.residual = centred / (self.sign * self.unit)

    def _design(
        self, y: Any, X: Any, loc: Any, intercept: bool | None
    ) -> tuple[Floats, list[str], Floats]:
        if loc is not None:
            if X is not None:
                raise ValueError(
                    "Give X or loc, but not both: the coefficients of X set the location."
                )
            if np.ndim(loc):
                check_same_rows(loc, y, ("loc", "y"))
            return np.empty((self.n, 0)), [], real_column(np.atleast_1d(loc), "loc")
        if X is None:
            return np.ones((self.n, 1)), ["mu"], np.zeros(1)
        check_same_rows(X, y)
        design, columns = design_matrix(X, intercept)
        if design.shape[1] > MAX_COLUMNS:
            raise ValueError(
                f"X has {design.shape[1]} columns, and this fit integrates over at most {MAX_COLUMNS}. "
                "Use a PyMC model with the same prior."
            )
        self.intercept = columns.intercept
        return design, columns.names, np.zeros(1)

    def _orthonormalise(self, design: Floats) -> tuple[Floats, Floats]:
        """An orthonormal basis, and the matrix that turns its coefficients into the design's."""
        mixing = np.eye(self.p)
        if (constant := self.intercept) is not None:
            # Centre the others, so that a column such as a timestamp keeps its digits.
            means = design.mean(0) * (np.arange(self.p) != constant)
            mixing[constant] -= means / design[0, constant]
            design = design - means
        sizes = np.abs(design).max(0, initial=np.finfo(float).tiny)
        basis, triangle = np.linalg.qr(design / sizes)
        dependent = np.abs(np.diag(triangle)) <= 1e-10 * np.linalg.norm(triangle, axis=0)
        if dependent.any():
            raise ValueError(
                f"X is collinear: column {self.names[dependent.argmax()]!r} is a linear combination "
                "of the others. Drop it."
            )
        orientation = np.sign(np.diag(triangle))
        return basis * orientation, mixing @ (
            np.linalg.inv(triangle) * orientation / sizes[:, None]
        )

    @property
    def dimension(self) -> int:
        """The number of parameters that are integrated out."""
        return self.p + self.free_scale

    def refuse_ties(self, tied: Any, lowest_nu: float) -> None:
        """Refuse if so many rows can be fitted exactly that the posterior of the scale is improper."""
        count = int(np.sum(tied))
        if self.free_scale and count - self.p >= lowest_nu * (self.n - count):
            rows = ", ".join(map(repr, self.rows[tied][:3].tolist()))
            how = (
                "lie exactly on one fit of X"
                if self.has_predictors
                else f"are tied at {self.y[tied][0]:g}"
            )
            raise ValueError(
                f"{count} of the {self.n} values of y {how} (rows {rows}, ...). With so many ties the "
                "Student-t posterior is improper. Model the rounding, or give scale."
            )

    def largest_tie(self) -> Any:
        """The rows that hold the commonest value of a sample with no predictors."""
        return self.residual == (pd.Series(self.residual).mode()[0] if self.p else 0)
