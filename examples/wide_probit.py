"""Probit regression with more columns than rows: how close do the approximations come?

Data: 100 respondents of the 1996 American National Election Study (public domain). The columns are
their answers, one indicator for each level, and the products of all pairs of indicators.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import anes96

from pymc_pcprior import probit

QUESTIONS = ["PID", "selfLR", "ClinLR", "DoleLR", "educ", "TVnews"]


def main() -> None:
    survey = anes96.load_pandas().data.sample(frac=1, random_state=1)
    answers = pd.get_dummies(survey[QUESTIONS].astype("category")).to_numpy(float)
    first, second = np.triu_indices(answers.shape[1])
    X, y = answers[:, first] * answers[:, second], survey["vote"].to_numpy()
    train, test = slice(100), slice(100, None)

    results = {}
    for method in ("exact", "ep", "pfm", "mf"):
        start = time.perf_counter()
        posterior = probit.fit(X[train], y[train], prior_sd=5, method=method, random_seed=1)
        results[method] = posterior.mean, posterior.sd, posterior.predict_proba(X[test])
        accuracy = np.mean((results[method][2] > 0.5) == y[test])
        print(f"{method:>5}: {time.perf_counter() - start:.2f} s, test accuracy {accuracy:.3f}")
        if method == "exact":
            print(posterior)

    figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    for k, title in enumerate(["posterior means", "posterior sds", "predictive probabilities"]):
        for method in ("mf", "pfm", "ep"):
            axes[k].plot(results["exact"][k], results[method][k], ".", markersize=4, label=method)
        centre = np.mean(results["exact"][k])
        axes[k].axline((centre, centre), slope=1, color="0.3", linewidth=0.8)
        axes[k].set(title=title, xlabel="exact", ylabel="approximation")
    axes[0].legend(frameon=False, markerscale=3)
    figure.savefig("wide_probit.png", dpi=110)
    print("Saved wide_probit.png")


if __name__ == "__main__":
    main()
