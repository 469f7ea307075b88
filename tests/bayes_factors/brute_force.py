"""Bayes factors and posteriors by plain grids, with SciPy's densities."""

import numpy as np
from scipy import special, stats


def skew_log_pdf(z, alpha):
    return np.log(2) + stats.norm.logpdf(z) + special.log_ndtr(alpha * z)


def on_grid(log_pdf, shapes, y, locations, log_scales):
    """The log-likelihood on a grid of shape, location and log scale. A location is a row of fits."""
    z = (y - locations[:, None]) * np.exp(-log_scales)[:, None]
    return np.array([log_pdf(z, shape).sum(-1) - y.size * log_scales for shape in shapes])


def compare(log_pdf, prior, y, locations, log_scales, count=120):
    """The log Bayes factor, the shapes, and the posterior weights on the grid."""
    levels, weights = np.polynomial.legendre.leggauss(count // 2)
    levels, weights = np.r_[levels + 1, levels + 3] / 4, np.r_[weights, weights] / 4
    shapes = prior.ppf(levels)
    joint = on_grid(log_pdf, shapes, y, locations, log_scales) + np.log(weights)[:, None, None]
    normal = on_grid(lambda z, _: stats.norm.logpdf(z), [0], y, locations, log_scales)
    return special.logsumexp(normal) - special.logsumexp(joint), shapes, special.softmax(joint)
