"""One row for each PC family. The contract suite runs over all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import numpy as np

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
        return self.prior.family(**self.options)

    @cached_property
    def table(self):
        """Columns x, theta, logp, gradient, logcdf, logccdf."""
        two_sided = self.law.base not in self.law.support
        return np.array(
            [
                [x, theta, *oracles.pc_law(self.oracle, x, theta, self.law.base, two_sided, self.max_distance)]
                for x in self.points
                for theta in self.thetas
            ]
        ).T.copy()


SHAPES = [-1e12, -30, -0.5, -1e-7, 1e-10, 1e-4, 0.0199, 0.0201, 0.1, 1, 2.5, 7, 1e3, 1e9, 2e9]
DEGREES = [2 + 1e-6, 2.01, 2.5, 3, 4.4, 7, 15, 40, 99.9, 100.1, 300, 1e3, 1e4, 1e6, 1e12]

FAMILIES = {
    "skew_shape": Family(
        pcp.PCSkewShape, oracles.skew_shape, SHAPES, (5, 0.05), max_distance=lambda: mp.sqrt(mp.log(4))
    ),
    "skew_shape_quintic": Family(
        pcp.PCSkewShape, oracles.quintic_skew_shape, [-3, -0.5, 1e-9, 0.1, 1, 2], (1, 0.2), {"kld": "quintic"}, oracles.quintic_peak
    ),
    "student_df": Family(pcp.PCStudentDF, oracles.student_df, DEGREES, (10, 0.2)),
    "student_df_standardized": Family(
        pcp.PCStudentDF, oracles.standardized_student_df, DEGREES, (10, 0.2), {"standardized": True}
    ),
}
