"""Murder rates against poverty, where the District of Columbia drags a least-squares line.

Data: the 50 US states and DC in 2009 (Statistical Abstract of the United States, public domain).
"""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from statsmodels.datasets import statecrime

import pymc_pcprior as pcp


def main() -> None:
    states = statecrime.load_pandas().data
    poverty = states["poverty"].to_numpy() - states["poverty"].mean()

    with pm.Model() as model:
        line = pm.Normal("intercept", 5, 10) + pm.Normal("slope", 0, 2) * poverty
        nu, sigma = pcp.PCStudentDF("nu"), pm.HalfNormal("sigma", 5)
        pm.StudentT("murder", nu=nu, mu=line, sigma=sigma, observed=states["murder"])
        idata = pm.sample(chains=4, random_seed=1)

    print(az.summary(idata, var_names=["intercept", "slope", "sigma"]))
    print(pcp.summary(idata, model, var_names="nu").round(2).to_string())

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    grid = np.array([poverty.min(), poverty.max()])
    robust = [idata.posterior[name].median().item() for name in ("slope", "intercept")]
    left.scatter(states["poverty"], states["murder"], s=14, color="0.4")
    for label, coefficients in {
        "Student t": robust,
        "least squares": np.polyfit(poverty, states["murder"], 1),
    }.items():
        left.plot(grid + states["poverty"].mean(), np.polyval(coefficients, grid), label=label)
    left.set(xlabel="people below the poverty line (%)", ylabel="murders per 100,000")
    left.legend(frameon=False)
    pcp.plot_prior_posterior(idata, model, ax=right)
    figure.savefig("robust_regression.png", dpi=110)
    print("Saved robust_regression.png")


if __name__ == "__main__":
    main()
