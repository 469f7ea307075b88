"""One row for each PC family. The contract suite runs over all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import numpy as np
from scipy.linalg import block_diag

import pymc_pcprior as pcp
from tests.priors import oracles


@dataclass
class Family:
    prior: type
    oracle: Callable
    points: list
    #: A threshold and a tail probability that the family can reach.
    statement: tuple
    options: dict = field(default_factory=dict)
    max_distance: Callable = lambda: mp.inf
    thetas: tuple = (0.5, 20.0)
    #: A rate at which next to no mass lies within rounding of an end of the support.
    theta: float = 6.0
    tolerance: float = 1e-10

    def frozen(self, *args, **kwargs):
        return self.prior.frozen(*args, **self.options, **kwargs)

    def dist(self, *args, **kwargs):
        return self.prior.dist(*args, **self.options, **kwargs)

    @cached_property
    def law(self):
        return self.frozen(1).family

    @cached_property
    def table(self):
        """Columns x, theta, logp, gradient, logcdf, logccdf."""
        two_sided = self.law.base not in self.law.support
        return np.array(
            [
                [
                    x,
                    theta,
                    *oracles.pc_law(
                        self.oracle, x, theta, self.law.base, two_sided, self.max_distance
                    ),
                ]
                for x in self.points
                for theta in self.thetas
            ]
        ).T.copy()


SHAPES = [-1e12, -30, -0.5, -1e-7, 1e-10, 1e-4, 0.0199, 0.0201, 0.1, 1, 2.5, 7, 1e3, 1e9, 2e9]
DEGREES = [2 + 1e-6, 2.01, 2.5, 3, 4.4, 7, 15, 40, 99.9, 100.1, 300, 1e3, 1e4, 1e6, 1e12]

FAMILIES = {
    "skew_shape": Family(
        pcp.PCSkewShape,
        oracles.skew_shape,
        SHAPES,
        (5, 0.05),
        max_distance=lambda: mp.sqrt(mp.log(4)),
    ),
    "skew_shape_quintic": Family(
        pcp.PCSkewShape,
        oracles.quintic_skew_shape,
        [-3, -0.5, 1e-9, 0.1, 1, 2],
        (1, 0.2),
        {"kld": "quintic"},
        oracles.quintic_peak,
    ),
    "student_df": Family(pcp.PCStudentDF, oracles.student_df, DEGREES, (10, 0.2)),
    "student_df_standardized": Family(
        pcp.PCStudentDF, oracles.standardized_student_df, DEGREES, (10, 0.2), {"standardized": True}
    ),
}


def adjacency(size, edges):
    W = np.zeros((size, size))
    W[tuple(np.transpose(edges))] = 1
    return W + W.T


def scaled_icar_cov(W):
    """For a connected map, by the pseudo-inverse."""
    cov = np.linalg.pinv(np.diag(W.sum(1)) - W, hermitian=True, rcond=1e-10)
    return cov / np.exp(np.log(np.diag(cov)).mean())


# Two components and an island.
PATH, KITE = adjacency(3, [(0, 1), (1, 2)]), adjacency(4, [(0, 1), (1, 2), (2, 0), (2, 3)])
MAP, MAP_COV = (
    block_diag(PATH, 0, KITE),
    block_diag(scaled_icar_cov(PATH), 1, scaled_icar_cov(KITE)),
)
MIXING = oracles.spatial_mixing(MAP_COV)

POSITIVE = [1e-12, 1e-4, 0.07, 0.09, 0.5, 3, 14.9, 15.1, 40, 1e3, 1e6, 1e12]
AROUND_ONE = [0.02, 0.3, 0.9, 0.93, 1 - 1e-12, 1 + 1e-7, 1.001, 1.07, 1.09, 3, 100, 1e9]
UNIT = [1e-12, 1e-5, 0.01, 0.079, 0.081, 0.5, 0.99, 1 - 1e-9]
SIGNED_UNIT = [-1 + 1e-9, -0.5, -1e-3, *UNIT]


def closed_form(name, prior, points, statement, options=None, **keywords):
    oracle = oracles.differentiated(oracles.CLOSED_FORMS[name])
    return {name: Family(prior, oracle, points, statement, options or {}, **keywords)}


FAMILIES |= {
    "skewness": Family(
        pcp.PCSkewness,
        oracles.skewness,
        [-0.995, -0.5, -1e-4, 1e-9, 0.01, 0.2, 0.9],
        (0.5, 0.1),
        max_distance=oracles.max_skewness_distance,
        tolerance=1e-8,
    ),
    "spatial_mixing": Family(
        pcp.PCSpatialMixing,
        oracles.differentiated(MIXING),
        [*UNIT[:-1], 0.9999],
        (0.5, 0.3),
        {"W": MAP},
        lambda: MIXING(1 / (1 + mp.exp(-12))),
        tolerance=1e-8,
    ),
    **closed_form("sigma", pcp.PCSigma, POSITIVE, (2, 0.1)),
    **closed_form("precision", pcp.PCPrecision, POSITIVE, (2, 0.1)),
    **closed_form("length_scale", pcp.PCLengthScale, POSITIVE, (2, 0.1), {"input_dim": 3}),
    **closed_form("negative_binomial", pcp.PCNegBinomialAlpha, POSITIVE, (2, 0.1)),
    **closed_form("correlation_0", pcp.PCCorrelation, SIGNED_UNIT, (0.5, 0.3)),
    **closed_form(
        "correlation_1",
        pcp.PCCorrelation,
        SIGNED_UNIT[1:],
        (0.5, 0.3),
        {"base": 1},
        max_distance=lambda: mp.sqrt(2),
    ),
    **closed_form(
        "exchangeable", pcp.PCCorrelation, [-0.25 + 1e-9, -0.1, -1e-3, *UNIT], (0.5, 0.3), {"n": 5}
    ),
    **closed_form("weibull", pcp.PCWeibullShape, AROUND_ONE, (3, 0.1)),
    **closed_form("gamma", pcp.PCGammaShape, [1e-9, *AROUND_ONE], (0.4, 0.1)),
    **closed_form("tail_index", pcp.PCTailIndex, UNIT, (0.5, 0.1)),
    **closed_form("concentration_0", pcp.PCConcentration, POSITIVE, (5, 0.1)),
    **closed_form(
        "concentration_inf",
        pcp.PCConcentration,
        POSITIVE,
        (2, 0.1),
        {"base": np.inf},
        max_distance=lambda: 1,
    ),
}
