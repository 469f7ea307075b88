"""Each row of the manual's R-INLA table, against the formula in R-INLA's source of June 2026."""

import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

import pymc_pcprior as pcp
from tests.helpers import assert_close, evaluate
from tests.priors.families import scaled_icar_cov
from tests.priors.test_spatial import lattice

MANUAL = (Path(__file__).parents[2] / "docs" / "translations.md").read_text(encoding="utf-8")
TABLE = MANUAL.partition("## R-INLA's priors")[2]
ROWS = re.findall(r"^\| `([\w.]+)\(.*\)` \| (.*) \| `(.*)` \|$", TABLE, re.MULTILINE)
W = lattice(10, 10)
EXCESS = np.linalg.eigvalsh(scaled_icar_cov(W.toarray())) - 1
lam, d, u, alpha, low, high = 3.0, 3, 0.5, 0.6, 0.0, 0.5


def skewness_distance(skewness):
    shape = optimize.brentq(lambda a: stats.skewnorm(a).stats("s") - abs(skewness), 0, 1e3)
    law = stats.skewnorm(shape)
    entropy = integrate.quad(lambda x: -law.pdf(x) * law.logpdf(x), -9, 9, points=[-0.5, 0, 0.5])[0]
    return np.sqrt(2 * (stats.norm(0, law.std()).entropy() - entropy))


def dof_distance(nu):
    return np.sqrt(2 * (stats.norm.entropy() - stats.t(nu, scale=np.sqrt(1 - 2 / nu)).entropy()))


def size_distance(size):
    return np.sqrt(2 * (np.log(size) - special.psi(size)))


def bym2_distance(phi):
    return np.sqrt(np.sum(phi * EXCESS - np.log1p(phi * EXCESS)))


def weibull_distance(a):
    return np.sqrt(2 * (special.gamma(1 + 1 / a) + np.log(a) + np.euler_gamma * (1 / a - 1) - 1))


def resultant(kappa):
    return special.i1(kappa) / special.i0(kappa)


def cor1_rate():
    return optimize.brentq(
        lambda r: np.expm1(-r * np.sqrt(1 - u)) / np.expm1(-r * np.sqrt(2)) - alpha, 1e-3, 50
    )


# The distance, the rate, the parameter's value where R-INLA ends the support (None if the distance
# is unbounded there), and the number of sides.
INLA = {
    "the sd": (lambda sd: sd, -np.log(alpha) / u, None, 1),
    "the precision": (lambda tau: tau**-0.5, -np.log(alpha) / u, None, 1),
    "pc.dof": (dof_distance, -np.log(alpha) / dof_distance(15), None, 1),
    "pc.sn": (skewness_distance, lam, 0.988, 2),
    "pc.mgamma": (size_distance, lam, None, 1),
    "pc.gamma": (lambda x: size_distance(1 / x), lam, None, 1),
    "pc.range": (lambda ls: (2 * ls) ** (-d / 2), lam, None, 1),
    "prior.range": (lambda ls: (2 * ls) ** (-d / 2), -np.log(alpha) * u ** (d / 2), None, 1),
    "pc.cor0": (
        lambda rho: np.sqrt(-np.log(1 - rho**2)),
        -np.log(alpha) / np.sqrt(-np.log(1 - u**2)),
        None,
        2,
    ),
    "pc.cor1": (lambda rho: np.sqrt(1 - rho), cor1_rate(), -1, 1),
    "bym2": (bym2_distance, -np.log(1 - alpha) / bym2_distance(u), special.expit(12), 1),
    "pc.alphaw": (weibull_distance, lam, None, 2),
    "pc.gammacount": (
        lambda a: np.sqrt(2 * ((a - 1) * special.psi(a) - special.gammaln(a))),
        lam,
        None,
        2,
    ),
    "pc.gevtail": (lambda xi: xi * np.sqrt(2 / (1 - xi)), lam, high, 1),
    "pc.vm0": (lambda k: np.sqrt(k * resultant(k) - np.log(special.i0(k))), lam, None, 1),
    "pc.vminf": (lambda k: np.sqrt(1 - resultant(k)), lam, 0, 1),
}


@pytest.mark.parametrize("key", INLA)
def test_row_reproduces_r_inla(key):
    assert len(ROWS) == len(INLA)
    [code] = [code for name, parameter, code in ROWS if key in (name, parameter)]
    distance, rate, end, n_sides = INLA[key]
    points = np.array([2.5, 6, 40] if key == "pc.dof" else [0.1, 0.3, 0.45])
    names = vars(pcp) | globals() | ({"u": 15} if key == "pc.dof" else {})
    mass = n_sides * (1 if end is None else -np.expm1(-rate * distance(end)))
    expected = [
        np.log(rate / mass * abs(distance(x * 1.0001) - distance(x * 0.9999)) / (2e-4 * x))
        - rate * distance(x)
        for x in points
    ]
    assert_close(evaluate(lambda: pm.logp(eval(code, names), points)), expected, 1e-5)


def test_bym2_rates():
    def prior(tail_prob, **options):
        return pcp.PCSpatialMixing.frozen(threshold=0.5, tail_prob=tail_prob, W=W, **options)

    assert prior(1 / 3, calibration="inla").theta == pytest.approx(0.247, abs=5e-4)
    assert prior(1 / 3).theta == pytest.approx(0.149, abs=5e-4)
    assert prior(0.5, calibration="inla").cdf(0.5) == pytest.approx(0.67, abs=5e-3)
