"""Are sea temperatures off Peru skewed, or heavy-tailed? El Niño years warm some Mays.

Data: mean sea surface temperature in the Niño 1+2 region, 1950 to 2010 (NOAA, public domain).
"""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from statsmodels.datasets import elnino

import pymc_pcprior as pcp


def main() -> None:
    temperature = elnino.load_pandas().data["MAY"]

    # Either departure can pass for the other, so ask about both. Only skewness has much support.
    print(pcp.fit_skew_t(temperature))

    with pm.Model() as model:
        alpha = pcp.PCSkewShape("alpha")
        sd = pm.HalfNormal("sd", 3)
        # The shape could be very large here, so the mean is measured from the edge of the data.
        mean = pcp.skew_normal_mean(
            "mean", temperature, sd=sd, alpha=alpha, prior=pm.Normal.dist(24, 5)
        )
        pcp.SkewNormal("temperature", mean=mean, sd=sd, alpha=alpha, observed=temperature)
        idata = pm.sample(chains=4, target_accept=0.9, random_seed=1)

    print(az.summary(idata, var_names=["mean", "sd"]))
    print(pcp.summary(idata, model, var_names="alpha").round(2).to_string())

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    draws = {
        name: idata.posterior[name].values.reshape(-1, 1)[::20] for name in ("mean", "sd", "alpha")
    }
    grid = np.linspace(20.5, 29.5, 200)
    density = pcp.SkewNormal.frozen(**draws).pdf(grid)
    left.hist(temperature, bins=14, density=True, color="0.85", label="data")
    left.fill_between(
        grid, *np.quantile(density, [0.05, 0.95], axis=0), alpha=0.3, label="90% band"
    )
    left.plot(grid, density.mean(0), label="skew-normal")
    left.set(xlabel="sea temperature in May (°C)", ylabel="density")
    left.legend(frameon=False)
    pcp.plot_prior_posterior(idata, model, ax=right)
    figure.savefig("skew_normal.png", dpi=110)
    print("Saved skew_normal.png")


if __name__ == "__main__":
    main()
