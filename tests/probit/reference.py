"""Posteriors by brute force."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special


class Weighted(NamedTuple):
    points: np.ndarray
    log_weights: np.ndarray

    @property
    def weights(self):
        return special.softmax(self.log_weights)

    @property
    def log_evidence(self):
        return special.logsumexp(self.log_weights)

    @property
    def mean(self):
        return np.tensordot(self.weights, self.points, 1)

    @property
    def sd(self):
        return np.sqrt(np.tensordot(self.weights, (self.points - self.mean) ** 2, 1))

    def check(self, posterior, tolerance=0.08, evidence_slack=1e-3):
        """Means and sds of the summaries and of the draws, in posterior sds; and the evidence."""
        draws = posterior.draw(4000)
        for mean, sd in [(posterior.mean, posterior.sd), (draws.mean(0), draws.std(0))]:
            np.testing.assert_allclose((mean - self.mean) / self.sd, 0, atol=tolerance)
            np.testing.assert_allclose(sd / self.sd, 1, atol=tolerance)
        error = np.nan_to_num(posterior.log_evidence_error)
        assert posterior.log_evidence == pytest.approx(
            self.log_evidence, abs=4 * error + evidence_slack
        )


def on_plane(X, y, log_prior, reach=12.0, count=601):
    """A grid for two coefficients."""
    axis = np.linspace(-reach, reach, count)
    points = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    log_likelihood = special.log_ndtr((2 * np.asarray(y) - 1) * (points @ X.T)).sum(1)
    return Weighted(points, log_prior(points) + log_likelihood + 2 * np.log(axis[1] - axis[0]))


def by_rejection(points, matches):
    """Prior draws whose simulated data match the observed."""
    return Weighted(points[matches], np.full(matches.sum(), -np.log(matches.size)))


def simulate(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return X, (X @ rng.normal(size=p) / np.sqrt(p) + rng.normal(size=n) > 0).astype(int)
