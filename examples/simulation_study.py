"""Battagliese and Liseo's simulation study: which rate should the shape prior have?

The data are simulated from a skew-normal whose location and scale are known, as in the paper.
"""

import pymc_pcprior as pcp


def main() -> None:
    priors = {f"theta = {theta}": theta for theta in (0.5, 2, 20)}
    priors["Jeffreys"] = pcp.JeffreysSkewShape.frozen()
    table = pcp.simulation_study([0, 1, 5], [30, 100], priors, replicates=400, random_seed=1)
    print(table.round(3).to_string(index=False))
    pcp.plot_simulation_study(table)[0, 0].figure.savefig("simulation_study.png", dpi=110)
    print("Saved simulation_study.png")


if __name__ == "__main__":
    main()
