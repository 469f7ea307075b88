"""Who voted for Dole? The probit, skew-probit and robit links, compared by LOO.

Data: 944 respondents of the 1996 American National Election Study (public domain).
"""

import arviz as az
import matplotlib.pyplot as plt
import pymc as pm
from statsmodels.datasets import anes96

import pymc_pcprior as pcp

PREDICTORS = ["PID", "selfLR", "ClinLR", "DoleLR"]  # Party, and left-right placements.
LINKS = {
    "probit": lambda eta, y: pcp.Probit("vote", eta, observed=y),
    "skew-probit": lambda eta, y: pcp.SkewProbit(
        "vote", eta, pcp.PCSkewShape("alpha", 2), observed=y
    ),
    "robit": lambda eta, y: pcp.Robit("vote", eta, pcp.PCStudentDF("nu"), observed=y),
}


def main() -> None:
    survey = anes96.load_pandas().data
    X = (survey[PREDICTORS] - survey[PREDICTORS].mean()) / survey[PREDICTORS].std()

    models, fits = {}, {}
    for link, likelihood in LINKS.items():
        with pm.Model(coords={"predictor": PREDICTORS}) as models[link]:
            slopes = pm.Normal("slope", 0, 2, dims="predictor")
            likelihood(
                pm.Normal("intercept", 0, 2) + (X.to_numpy() * slopes).sum(-1), survey["vote"]
            )
            fits[link] = pm.sample(600, tune=600, chains=4, random_seed=1)
            pm.compute_log_likelihood(fits[link], progressbar=False)
        print(link, pcp.summary(fits[link], models[link]).round(2).to_string(), sep="\n")

    print(az.compare(fits))

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for ax, link in zip(axes, ["skew-probit", "robit"], strict=True):
        pcp.plot_prior_posterior(fits[link], models[link], ax=ax)
        ax.set_title(link)
    figure.savefig("probit_links.png", dpi=110)
    print("Saved probit_links.png")


if __name__ == "__main__":
    main()
