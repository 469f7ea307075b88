"""Updates of the probit sites, whose Gaussian stand-ins are ``exp(shift f - precision f^2 / 2)``."""

import math

import numpy as np

from pymc_pcprior._numba.elementary import exp, kernel, log, scalar
from pymc_pcprior._numba.normal import bend, log_cdf_and_hazard
from pymc_pcprior._typing import Floats


@scalar
def matched_site(mean: float, variance: float) -> tuple[float, float, float]:
    """The stand-in that moves a Gaussian's moments as ``Phi`` does, and the log-mass of that."""
    scale = math.sqrt(1 + variance)
    log_mass, hazard = log_cdf_and_hazard(mean / scale)
    curvature = bend(mean / scale, hazard)
    precision = curvature / (1 + variance * (1 - curvature))
    return precision, precision * mean + hazard / scale * (1 + precision * variance), log_mass


@scalar
def cavity(
    mean: float, variance: float, precision: float, shift: float
) -> tuple[float, float, float]:
    """A Gaussian's mean and variance without a stand-in, and the log-mass of putting that back."""
    kept = max(1 - precision * variance, 1e-15)
    mean, variance = (mean - variance * shift) / kept, variance / kept
    exponent = shift * shift * variance + mean * (2 * shift - precision * mean)
    return mean, variance, (log(kept) + exponent * kept) / 2


@kernel
def propagate(
    means: Floats,
    variances: Floats,
    precisions: Floats,
    shifts: Floats,
    counts: Floats,
    step: float,
) -> float:
    """Move every site, in place, ``step`` of the way to its EP update.

    A cavity lacks one of the site's ``counts`` equal factors, just as it would for repeated rows.
    Returns the sites' part of the EP log evidence, as they stood before.
    """
    total = 0.0
    for i in range(means.size):
        precision, shift, count = precisions[i], shifts[i], counts[i]
        mean, variance, stand_in = cavity(means[i], variances[i], precision / count, shift / count)
        new_precision, new_shift, log_mass = matched_site(mean, variance)
        total += count * (log_mass - stand_in)
        precisions[i] += step * (count * new_precision - precision)
        shifts[i] += step * (count * new_shift - shift)
    return total


@kernel
def largest_move(
    means: Floats, variances: Floats, old_means: Floats, old_variances: Floats
) -> float:
    """The largest change of a mean or a standard deviation, in standard deviations."""
    largest = 0.0
    for i in range(means.size):
        sd = math.sqrt(variances[i]) + 1e-6
        move = max(abs(means[i] - old_means[i]), abs(math.sqrt(old_variances[i]) + 1e-6 - sd))
        largest = max(largest, move / sd)
    return largest


@kernel
def widened_sites(f: Floats, widths: Floats, margins: Floats) -> tuple[Floats, Floats, Floats]:
    """The values, slopes and minus the curvatures of the terms of ``inference.mode``.

    ``margins`` holds a guess, and is overwritten with the solution of its equation.
    """
    values, slopes, curvatures = np.empty(f.size), np.empty(f.size), np.empty(f.size)
    for _ in range(100):
        unsettled = 0
        for i in range(f.size):
            a, width = margins[i], widths[i]
            excess = width - 1 / width
            log_mass, hazard = log_cdf_and_hazard(a)
            curvature = bend(a, hazard)
            rate = width - excess * curvature
            values[i] = log_mass + excess / width * hazard * hazard / 2
            slopes[i], curvatures[i] = hazard / width, curvature / (width * rate)
            # The equation is convex and increasing in the margin, so Newton's method cannot fail.
            step = (f[i] - width * a - excess * hazard) / rate
            margins[i] = a + step
            unsettled += abs(step) > 1e-10 * (1 + abs(a))
        if not unsettled:
            break
    return values, slopes, curvatures


@scalar
def _log_ratio(f: float, precision: float, shift: float, count: float) -> tuple[float, float]:
    """The log-ratio of a true site to its stand-in, and its derivative."""
    log_mass, hazard = log_cdf_and_hazard(f)
    return count * log_mass + f * (
        precision * f / 2 - shift
    ), count * hazard + precision * f - shift


@kernel
def remainder(
    deviations: Floats, means: Floats, precisions: Floats, shifts: Floats, counts: Floats
) -> Floats:
    """The log-ratio of the true sites to their stand-ins, for each column of ``deviations``.

    The deviations from ``means`` are overwritten with its gradient.
    """
    totals = np.zeros(deviations.shape[1])
    for i in range(len(deviations)):
        row, mean, count = deviations[i], means[i], counts[i]
        precision, shift = precisions[i], shifts[i]
        for j in range(row.size):
            value, row[j] = _log_ratio(mean + row[j], precision, shift, count)
            totals[j] += value
    return totals


@kernel
def averaged_remainder(
    means: Floats,
    precisions: Floats,
    shifts: Floats,
    counts: Floats,
    loadings: Floats,
    nodes: Floats,
    log_weights: Floats,
) -> float:
    """The same, with block ``b``'s ratio averaged over the deviations ``loadings[b] @ nodes[b]``."""
    blocks, size, width = loadings.shape
    total, f, sums = 0.0, np.empty(nodes.shape[2]), np.empty(nodes.shape[2])
    for b in range(blocks):
        for j in range(f.size):
            sums[j] = log_weights[b, j]
        for site in range(b * size, (b + 1) * size):
            f[:] = means[site]
            for k in range(width):
                loading = loadings[b, site - b * size, k]
                for j in range(f.size):
                    f[j] += loading * nodes[b, k, j]
            precision, shift, count = precisions[site], shifts[site], counts[site]
            for j in range(f.size):
                sums[j] += _log_ratio(f[j], precision, shift, count)[0]
        top, mass = sums.max(), 0.0
        for j in range(f.size):
            mass += exp(sums[j] - top)
        total += top + log(mass)
    return total
