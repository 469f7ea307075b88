"""Simulation-based calibration: where true values drawn from the prior fall in their posteriors.

Each function returns those levels, with a row for each replicate. They should be uniform.
"""

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

import pymc_pcprior as pcp
from pymc_pcprior import probit

SIZE = 30
SHAPE, DEGREES = pcp.PCSkewShape.frozen(theta=2), pcp.PCStudentDF.frozen()


def _nuts(replicates, prior, likelihood, simulate):
    with pm.Model() as model:
        shape = getattr(pcp, prior.family.name)("shape", theta=prior.theta)
        likelihood(
            pm.Normal("location"),
            pm.LogNormal("scale", 0, 0.5),
            shape,
            pm.Data("data", np.zeros(SIZE)),
        )
    compiled, rng, levels = nutpie.compile_pymc_model(model), np.random.default_rng(1), []
    for seed in range(replicates):
        truth = {
            "location": rng.normal(),
            "scale": rng.lognormal(0, 0.5),
            "shape": prior.rvs(random_state=rng),
        }
        data = simulate(*truth.values(), rng)
        trace = nutpie.sample(
            compiled.with_data(data=data), draws=500, chains=1, seed=seed + 1, progress_bar=False
        )
        levels.append(
            [np.mean(trace.posterior[name].values < value) for name, value in truth.items()]
        )
    return np.array(levels)


def skew_normal_under_nuts(replicates):
    def simulate(mean, sd, alpha, rng):
        law = stats.skewnorm(alpha)
        return mean + sd * (law.rvs(SIZE, random_state=rng) - law.mean()) / law.std()

    return _nuts(
        replicates,
        SHAPE,
        lambda m, s, a, y: pcp.SkewNormal("y", mean=m, sd=s, alpha=a, observed=y),
        simulate,
    )


def student_t_under_nuts(replicates):
    def simulate(mu, sigma, nu, rng):
        return mu + sigma * rng.standard_t(nu, SIZE)

    return _nuts(
        replicates,
        DEGREES,
        lambda m, s, nu, y: pm.StudentT("y", nu=nu, mu=m, sigma=s, observed=y),
        simulate,
    )


def _one_call(replicates, fit, prior, law):
    # Under the invariant prior 1 / sigma, the levels are uniform for any fixed location and scale.
    rng, levels = np.random.default_rng(1), []
    for shape in prior.rvs(replicates, rng):
        y = law(shape).rvs(SIZE, random_state=rng)
        unknown = fit(y, prior=prior)
        draws = unknown.sample(300, rng).posterior
        known = fit(y, prior=prior, loc=0, scale=1)
        levels.append(
            [
                known.shape.cdf(shape),
                unknown.shape.cdf(shape),
                np.mean(draws["mu"].values < 0),
                np.mean(draws["sigma"].values < 1),
            ]
        )
    return np.array(levels)


def fit_skew_normal(replicates):
    return _one_call(replicates, pcp.fit_skew_normal, SHAPE, stats.skewnorm)


def fit_student_t(replicates):
    return _one_call(replicates, pcp.fit_student_t, DEGREES, stats.t)


def default_probit(replicates):
    """Small problems get exact draws, and larger ones MCMC."""
    rng, levels = np.random.default_rng(1), []
    for k in range(replicates):
        n, p = [(20, 3), (200, 20)][k % 2]
        X, beta = rng.normal(size=(n, p)) / np.sqrt(p), rng.normal(0, 2, p)
        posterior = probit.fit(
            X,
            X @ beta + rng.normal(size=n) > 0,
            prior_sd=2,
            intercept=False,
            random_seed=rng,
            draws=1000,
        )
        draws = posterior.draw(500)
        levels.append(
            [*np.mean(draws < beta, axis=0)[:2], np.mean((draws**2).sum(1) < beta @ beta)]
        )
    return np.array(levels)


STUDIES = [
    skew_normal_under_nuts,
    student_t_under_nuts,
    fit_skew_normal,
    fit_student_t,
    default_probit,
]


def smallest_p_value(levels):
    """Of the Kolmogorov-Smirnov tests of uniformity, one for each quantity."""
    return stats.kstest(levels, "uniform").pvalue.min()
