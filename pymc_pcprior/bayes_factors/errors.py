"""The two extensions of the normal, as the integrator sees them."""

from typing import Protocol

import numpy as np
from scipy.special import poch

from pymc_pcprior._numba.normal import log_cdf_row_sums, log_cdf_terms
from pymc_pcprior._numba.student import log_kernel_row_sums
from pymc_pcprior._typing import Floats


class ErrorLaw(Protocol):
    """A law for standardised errors whose shape is a function of a coordinate ``u``."""

    name: str
    parameter: str
    #: Whether the log-likelihood has a single mode in the location and scale.
    log_concave: bool
    #: Whether a large shape cuts off the errors on one side.
    has_walls: bool

    def shape(self, u: Floats) -> Floats:
        """The shape at a coordinate."""

    def coordinate(self, shape: Floats) -> Floats:
        """The coordinate of a shape."""

    def log_stretch(self, u: Floats) -> Floats:
        """``log(d shape / du)``."""

    def paths(self, n: int) -> list[Floats]:
        """First nodes, each path leading from the normal to where the likelihood has settled."""

    def log_likelihood(self, z: Floats, shape: Floats) -> Floats:
        """The log-density of each row of errors under its shape, without the normal's constant."""

    def slopes(self, z: Floats, shape: float) -> tuple[Floats, Floats, Floats]:
        """The log-density's derivative, minus its second, and a positive stand-in for that."""


class SkewErrors:
    name, parameter, log_concave, has_walls = "skew-normal", "alpha", True, True

    def shape(self, u: Floats) -> Floats:
        return np.sinh(u)

    def coordinate(self, shape: Floats) -> Floats:
        return np.arcsinh(shape)

    def log_stretch(self, u: Floats) -> Floats:
        return np.log(np.cosh(u))

    def paths(self, n: int) -> list[Floats]:
        # Once alpha is far above n, the data see a half-normal.
        path = np.r_[np.arange(0, 3, 0.5), np.arange(3, np.log(2000 * n) + 1.2, 1.2)]
        return [path, -path]

    def log_likelihood(self, z: Floats, shape: Floats) -> Floats:
        return log_cdf_row_sums(z, shape) + z.shape[1] * np.log(2) - np.einsum("ij,ij->i", z, z) / 2

    def slopes(self, z: Floats, shape: float) -> tuple[Floats, Floats, Floats]:
        _, hazard, bend = log_cdf_terms(shape * z)
        curvature = 1 + shape**2 * bend
        return shape * hazard - z, curvature, curvature


class StudentErrors:
    name, parameter, log_concave, has_walls = "Student t", "nu", False, False

    def __init__(self, lowest: float) -> None:
        self.lowest = lowest

    def shape(self, u: Floats) -> Floats:
        return np.exp(u)

    def coordinate(self, shape: Floats) -> Floats:
        return np.log(shape)

    def log_stretch(self, u: Floats) -> Floats:
        return u

    def paths(self, n: int) -> list[Floats]:
        # The log-likelihood differs from the normal's by less than n^2 / nu.
        far = np.arange(4.5, np.log(1e5 * n**2) + 2, 2)
        return [np.r_[np.linspace(np.log(self.lowest), 3.7, 8), far][::-1]]

    def log_likelihood(self, z: Floats, shape: Floats) -> Floats:
        half = shape / 2
        # The ratio of gamma functions is 1 - 1 / (8 half) + ..., which `poch` would round.
        constant = np.where(half > 1e3, -1 / (8 * half), np.log(poch(half, 0.5) / np.sqrt(half)))
        return z.shape[1] * constant - (half + 0.5) * log_kernel_row_sums(z, shape)

    def slopes(self, z: Floats, shape: float) -> tuple[Floats, Floats, Floats]:
        weight = (shape + 1) / (shape + z * z)
        return -weight * z, weight * (shape - z * z) / (shape + z * z), weight
