"""The probit extensions beside nutpie on the equivalent PyMC model, and the skewed approximation."""

from functools import partial

import numpy as np
import pymc as pm

import pymc_pcprior as pcp
from benchmarks.probit import beside_nutpie, generate
from benchmarks.timing import best_times, report, timed
from tests.probit import equivalents

SIZES = {
    "multivariate": [(100, 3), (2000, 10)],
    "multinomial": [(100, 3), (1000, 5, 4)],
    "gp": [(100,), (1000,)],
    "dynamic": [(100,), (2000,)],
}


def sampling():
    for model_name, sizes in SIZES.items():
        for size in sizes:
            fit, model, name = getattr(equivalents, model_name)(*size)
            beside_nutpie(
                f"{model_name} {size}",
                partial(fit, random_seed=1, progressbar=False),
                model,
                name,
                draws=500,
            )


def approximations():
    for case, size in [("gp", 2000), ("dynamic", 10_000), ("dynamic", 100_000)]:
        fit = getattr(equivalents, case)(size).fit
        report(
            f"{case}, {size} rows, ep", timed(partial(fit, method="ep", progressbar=False))[1], "s"
        )
    X, y = generate(30, 3)
    with pm.Model() as model:
        pcp.Probit("y", (X * pm.Normal("beta", 0, 5, shape=3)).sum(1), observed=np.array(y))
    skewed, plain = best_times(
        *(partial(pcp.fit_skew_laplace, model, skew=skew) for skew in (True, False)), rounds=2
    )
    report(f"fit_skew_laplace ({skewed:.2f} s) / plain Laplace", skewed / plain, "x", at_most=2)


def main():
    sampling()
    approximations()
