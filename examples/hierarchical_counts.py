"""Do people see a doctor less when they pay more? A hierarchical count model with PC priors.

Data: 2,000 person-years of the RAND Health Insurance Experiment (public domain).
"""

import numpy as np
import pandas as pd
import pymc as pm
from statsmodels.datasets import randhie

import pymc_pcprior as pcp


def main() -> None:
    people = randhie.load_pandas().data.sample(2000, random_state=1)
    plan, plans = pd.factorize(np.expm1(people["lncoins"]).round().astype(int), sort=True)
    health = (people["hlthg"] + 2 * people["hlthf"] + 3 * people["hlthp"]).to_numpy(int)
    coords = {"coinsurance": plans, "health": ["excellent", "good", "fair", "poor"]}

    with pm.Model(coords=coords) as model:
        log_rate = pm.Normal("intercept", 1, 1)
        for dim, index in {"coinsurance": plan, "health": health}.items():
            # A standard deviation of 1 would make typical groups differ threefold.
            sigma = pcp.PCSigma(f"sigma_{dim}", threshold=1, tail_prob=0.05)
            log_rate += pm.ZeroSumNormal(f"effect_{dim}", sigma, dims=dim)[index]
        alpha = pcp.PCNegBinomialAlpha("alpha", threshold=1, tail_prob=0.1)
        pm.NegativeBinomial(
            "visits", mu=pm.math.exp(log_rate), alpha=alpha, observed=people["mdvis"]
        )
        idata = pm.sample(500, tune=500, chains=4, target_accept=0.95, random_seed=1)

    print(pcp.summary(idata, model).round(2).to_string())
    pcp.plot_prior_posterior(idata, model)[0].figure.savefig("hierarchical_counts.png", dpi=110)
    print("Saved hierarchical_counts.png")


if __name__ == "__main__":
    main()
