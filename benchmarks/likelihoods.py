"""The likelihoods beside PyMC's own, under the same prior and sampler."""

import itertools

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

import pymc_pcprior as pcp
from benchmarks.timing import best_times, gradient_call, min_ess, report, run_nutpie
from pymc_pcprior._distribution.transforms import CappedLog


def skew_model(y, ours):
    """Flat priors on location and log scale, which are flat on mean and log sd as well."""
    with pm.Model() as model:
        y = pm.Data("data", y)
        location, scale = pm.Flat("location"), pm.math.exp(pm.Flat("log_scale"))
        if ours:
            pcp.SkewNormal("y", mean=location, sd=scale, alpha=pcp.PCSkewShape("alpha"), observed=y)
        else:
            alpha = pcp.PCSkewShape("alpha", default_transform=None)
            pm.SkewNormal("y", mu=location, sigma=scale, alpha=alpha, observed=y)
    return model


def sampling():
    compiled = [nutpie.compile_pymc_model(skew_model(np.zeros(2), ours)) for ours in (True, False)]
    ratios = []
    for n, alpha in itertools.product([30, 200, 2000], [0, 2, 5, 10]):
        rates = np.zeros((3, 2))
        for seed, (column, model) in itertools.product(range(3), enumerate(compiled)):
            y = stats.skewnorm(alpha).rvs(n, random_state=seed)
            posterior, seconds = run_nutpie(model.with_data(data=y), seed=seed)
            draws = np.stack(
                [posterior[name] for name in ("location", "log_scale", "alpha")], axis=-1
            )
            rates[seed, column] = min_ess(draws) / seconds
        ours, theirs = stats.gmean(rates)
        ratios.append(ours / theirs)
        report(
            f"n = {n}, alpha = {alpha}: min ESS/s ({ours:.0f}) / pm.SkewNormal",
            ratios[-1],
            "x",
            at_least=1.2,
        )
    report("geometric mean", stats.gmean(ratios), "x", at_least=5)


def skew_t_model(y, form):
    """The same flat priors. PyMC's t CDF has no gradient at the cap, so both keep nu under 1e6."""
    with pm.Model() as model:
        y = pm.Data("data", y)
        location, scale = pm.Flat("location"), pm.math.exp(pm.Flat("log_scale"))
        alpha = pcp.PCSkewShape("alpha")
        nu = pcp.PCStudentDF("nu", default_transform=CappedLog(2, 1e6))
        if form == "mean":
            pcp.SkewT("y", mean=location, scale=scale, alpha=alpha, nu=nu, observed=y)
        elif form == "mu":
            pcp.SkewT("y", mu=location, sigma=scale, alpha=alpha, nu=nu, observed=y)
        else:
            z = (y - location) / scale
            skewed = alpha * z * pm.math.sqrt((nu + 1) / (nu + z**2))
            symmetric = pm.logp(pm.StudentT.dist(nu=nu, mu=location, sigma=scale), y)
            pm.Potential("y", symmetric + pm.logcdf(pm.StudentT.dist(nu=nu + 1), skewed))
    return model


def skew_t():
    compiled = {
        form: nutpie.compile_pymc_model(skew_t_model(np.zeros(2), form))
        for form in ("mean", "mu", "StudentT")
    }
    for n, alpha, nu in [(50, 2, 5), (200, 0, 30), (200, 2, 5), (200, 8, 4), (1000, 1, 8)]:
        y, rates = pcp.SkewT.frozen(alpha, nu).rvs(n, random_state=0), {}
        for form, model in compiled.items():
            posterior, seconds = run_nutpie(model.with_data(data=y), chains=2)
            draws = [posterior[name] for name in ("location", "log_scale", "alpha", "nu")]
            rates[form] = min_ess(np.stack(draws, axis=-1)) / seconds
        for form in ("mean", "mu"):
            label = (
                f"SkewT({form}=), n = {n}, alpha = {alpha}, nu = {nu}: ESS/s ({rates[form]:.0f})"
            )
            report(f"{label} / StudentT", rates[form] / rates["StudentT"], "x", at_least=10)


def binary_model(n, likelihood):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    with pm.Model() as model:
        likelihood(pm.Normal("a") + pm.Normal("b") * x, (x + rng.normal(size=n) > 0).astype(int))
    return model


def t_cdf(eta, nu):
    return pm.math.exp(pm.logcdf(pm.StudentT.dist(nu=nu), eta))


LINKS = {
    "Probit": (
        lambda eta, y: pcp.Probit("y", eta, observed=y),
        lambda eta, y: pm.Bernoulli("y", p=pm.math.invprobit(eta), observed=y),
    ),
    "Robit": (
        lambda eta, y: pcp.Robit("y", eta, pcp.PCStudentDF("nu"), observed=y),
        lambda eta, y: pm.Bernoulli("y", p=t_cdf(eta, pcp.PCStudentDF("nu")), observed=y),
    ),
}


def direct_model(y, likelihood):
    with pm.Model() as model:
        mu, sigma, alpha = pm.Normal("mu"), pm.HalfNormal("sigma"), pm.Normal("alpha")
        likelihood("y", mu=mu, sigma=sigma, alpha=alpha, observed=y)
    return model


def gradient():
    for n in (30, 300, 2000, 100_000):
        y = stats.skewnorm(3).rvs(n, random_state=0)
        models = (direct_model(y, module.SkewNormal) for module in (pcp, pm))
        ours, theirs = best_times(*map(gradient_call, models))
        report(
            f"SkewNormal gradient, n = {n} ({ours * 1e6:.1f} us): speed-up",
            theirs / ours,
            "x",
            at_least=1,
        )
    for (name, pair), n in itertools.product(LINKS.items(), (200, 20_000)):
        ours, theirs = best_times(
            *(gradient_call(binary_model(n, link)) for link in pair), rounds=5
        )
        report(
            f"{name} gradient, n = {n} ({ours * 1e6:.1f} us): speed-up on Bernoulli",
            theirs / ours,
            "x",
        )


def links():
    probit = gradient_call(binary_model(15_000, LINKS["Probit"][0]))
    for name, link in [
        ("Robit", LINKS["Robit"][0]),
        (
            "SkewProbit",
            lambda eta, y: pcp.SkewProbit("y", eta, pcp.PCSkewShape("alpha"), observed=y),
        ),
    ]:
        ours, theirs = best_times(gradient_call(binary_model(15_000, link)), probit)
        label = f"{name} gradient, n = 15,000 ({ours * 1e6:.0f} us) / Probit"
        report(label, ours / theirs, "x", at_most=5)


def main():
    gradient()
    links()
    sampling()
    skew_t()
