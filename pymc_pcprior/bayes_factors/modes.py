"""Modes of the location and scale, for a given shape."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.errors import ErrorLaw
from pymc_pcprior.bayes_factors.regression import Regression

_MAX_MODES = 4


class Mode(NamedTuple):
    """A mode, with Laplace's approximation in ``(precision * (b' - b), log precision)`` around it."""

    b: Floats
    #: The reciprocal of the scale.
    precision: float
    root_cov: Floats
    log_mass: float


def find_mode(
    data: Regression, errors: ErrorLaw, shape: float, b: Floats, precision: float
) -> Mode:
    """Newton's method in ``(precision * b, precision)``, where the skew-normal is log-concave."""
    power = (data.n - data.p) * data.free_scale
    shapes = np.array([shape])

    def evaluate(b: Floats, precision: float) -> tuple[Floats, float]:
        z = precision * (data.residual - data.basis @ b)
        return z, errors.log_likelihood(z[None], shapes)[0] + power * np.log(precision)

    z, value = evaluate(b, precision)
    if not data.dimension:
        return Mode(b, precision, np.empty((0, 0)), value)
    jacobian = np.empty((data.dimension, data.n))
    jacobian[: data.p] = -data.basis.T
    for _ in range(300):
        jacobian[data.p :] = z
        slope, *curvatures = errors.slopes(z, shape)
        gradient = jacobian @ slope
        gradient[data.p :] += power
        for curvature in curvatures:
            hessian = (jacobian * curvature) @ jacobian.T
            hessian[-1, -1] += power
            root, failed = dpotrf(hessian)
            if not failed:
                break
        step = dpotrs(root, gradient)[0]
        gain = gradient @ step
        if gain < 1e-7:
            break
        growth = step[-1] * data.free_scale
        length = 1.0 if growth > -0.9 else -0.9 / growth
        for _ in range(60):
            new_precision = precision * (1 + length * growth)
            new_b = b + length * step[: data.p] / new_precision
            new_z, new_value = evaluate(new_b, new_precision)
            if new_value > value + 0.1 * length * gain:
                break
            length /= 2
        else:
            break  # Rounding hides any further gain.
        b, precision, z, value = new_b, new_precision, new_z, new_value
        if precision > 1e13:
            data.refuse_ties(np.abs(z) < 1e3, shape)
    log_mass = value - np.log(np.diag(root)).sum() + data.dimension * np.log(2 * np.pi) / 2
    return Mode(b, precision, dtrtri(root)[0], log_mass)


def rival_modes(data: Regression, errors: ErrorLaw, shape: float, known: Mode) -> list[Mode]:
    """Other modes that matter, sought from exact fits to random rows as in robust regression."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(data.n)[:2000]
    subsets = rng.integers(data.n, size=(200, data.p))
    fits = np.einsum("kij,kj->ki", np.linalg.pinv(data.basis[subsets]), data.residual[subsets])
    spreads = np.median(np.abs(data.residual[rows] - fits @ data.basis[rows].T), axis=1)
    modes = [known]
    for k in [*np.argsort(spreads)[:4], *range(4)]:
        precision = 1 / max(spreads[k], 1e-6) if data.free_scale else 1.0
        mode = find_mode(data, errors, shape, fits[k], precision)
        gaps = (
            np.linalg.solve(old.root_cov[: data.p, : data.p], (mode.b - old.b) * old.precision)
            for old in modes
        )
        if all(np.linalg.norm(gap) > 0.1 for gap in gaps):
            modes.append(mode)
    best = max(mode.log_mass for mode in modes)
    rivals = sorted(modes[1:], key=lambda mode: -mode.log_mass)[: _MAX_MODES - 1]
    return [mode for mode in rivals if mode.log_mass > best - 15]
