"""Data with random intercepts, and their posteriors by brute force."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import log_ndtr, logsumexp, ndtr

import pymc_pcprior as pcp
from pymc_pcprior import probit

#: The default prior of an sd, P(sigma > 2.5) = 0.05.
SD_PRIOR = stats.expon(scale=2.5 / np.log(20))


def clustered(count, size, sd, seed=1, slope=0.7):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    x = rng.normal(size=g.size)
    latent = -0.3 + slope * x + sd * rng.normal(size=count)[g] + rng.normal(size=g.size)
    return pd.DataFrame({"x": x, "g": g, "y": (latent > 0).astype(int)})


class Quadrature:
    """A N(0, 1) intercept and one sd on a grid, and each group's effect on another."""

    def __init__(self, successes, failures, offset, groups, repeats=1, largest=7.0):
        self.beta = np.linspace(-3, 3, 61)[:, None]
        self.sigma = (np.arange(70) + 0.5) * largest / 70
        z = np.linspace(-6, 6, 121)
        self.effect = self.sigma[:, None] * z
        self._rows = successes, failures, offset, groups
        self._log_rule, self._repeats = stats.norm.logpdf(z) + np.log(0.1), repeats
        self._log_prior = stats.norm.logpdf(self.beta) + np.log(0.1)
        # Axes: (group, beta, sigma, effect).
        self.joint = self._by_group(self.beta[..., None] + self.effect) + self._log_rule
        self.marginal = logsumexp(self.joint, -1)
        heights = self._log_prior + SD_PRIOR.logpdf(self.sigma) + self._total(self.marginal)
        self.log_evidence = logsumexp(heights) + np.log(largest / 70)
        self.weights = np.exp(heights - logsumexp(heights))
        without = logsumexp(self._log_prior + self._total(self._by_group(self.beta)))
        self.log_bf01 = without - self.log_evidence

    def _by_group(self, f):
        totals = np.zeros((max(self._rows[3]) + 1, *f.shape))
        for successes, failures, offset, group in zip(*self._rows, strict=True):
            totals[group] += successes * log_ndtr(f + offset) + failures * log_ndtr(-f - offset)
        return totals

    def _total(self, by_group):
        return (by_group.T * self._repeats).T.sum(0)

    def mean(self, values):
        return np.sum(self.weights * values)

    def moments(self, values):
        return self.mean(values), self.mean((values - self.mean(values)) ** 2) ** 0.5

    def within(self, group, values):
        """The posterior mean of a function of the intercept, the sd and one group's effect."""
        shares = np.exp(self.joint[group] - self.marginal[group, ..., None])
        return self.mean((shares * values).sum(-1))

    def probability(self, offset):
        return ndtr(self.beta[..., None] + self.effect + offset)


def from_the_prior(y, x, groupings, count=400_000):
    """The log evidence and the means of a N(0, 1) slope and the sds, by weighing prior draws."""
    rng = np.random.default_rng(0)
    beta, sigma = rng.normal(size=count), SD_PRIOR.rvs((len(groupings), count), rng)
    f = np.outer(x, beta)
    for sd, codes in zip(sigma, groupings, strict=True):
        f += (sd * rng.normal(size=(codes.max() + 1, count)))[codes]
    weights = ndtr((2 * y - 1)[:, None] * f).prod(0)
    return np.log(weights.mean()), np.vstack([beta, sigma]) @ weights / weights.sum()


def calibration(replicates, seed=1):
    """The posterior CDF at the truth, for one, nested and crossed groupings of 24 rows in turn."""
    rng, levels, rows = np.random.default_rng(seed), [], np.arange(24)
    prior = pcp.PCSigma.frozen(threshold=2.5, tail_prob=0.05)
    for k in range(replicates):
        groups = pd.DataFrame({"a": rows // 3, "b": rows // 6 if k % 3 == 1 else rows % 3})
        groups = groups[["a"]] if k % 3 == 0 else groups
        x, beta = rng.normal(size=24), rng.normal(size=2)
        sigma = SD_PRIOR.rvs(groups.shape[1], rng)
        effects = sigma * rng.normal(size=(8, sigma.size))
        f = beta[0] + beta[1] * x + np.take_along_axis(effects, groups.to_numpy(), 0).sum(1)
        options = {"groups": groups, "priors": {"sigma": prior}, "draws": 400, "progressbar": False}
        fit = probit.fit(x, f + rng.normal(size=24) > 0, 0, 1, random_seed=rng, **options)
        draws = fit.sample(400).posterior
        own = [*draws["beta"].T, *draws["sigma"].T[[0, -1]], draws["a_effect"].T[0]]
        truth = [*beta, *sigma[[0, -1]], effects[0, 0]]
        levels.append([float((d < value).mean()) for d, value in zip(own, truth, strict=True)])
    return np.array(levels)
