"""What the three regression models share: a design, a prior and constraints."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._inputs.design import Columns, check_same_rows, design_matrix
from pymc_pcprior._latent_gaussian.coefficients import (
    Coefficients,
    ConstrainedGaussian,
    Constraints,
)
from pymc_pcprior._latent_gaussian.evidence import Evidence
from pymc_pcprior._latent_gaussian.methods import solve
from pymc_pcprior._latent_gaussian.solution import Settings, Solution
from pymc_pcprior._latent_gaussian.sun import SUN
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit.parts import LinearPart
from pymc_pcprior.probit.posterior import Labels, Posterior
from pymc_pcprior.probit.prediction import averaged
from pymc_pcprior.probit.priors import PriorArguments, ScaledPrior, coefficient_prior
from pymc_pcprior.probit.unknown_scale import integrate_scale


def read_design(X: Any, y: Any, intercept: bool, prior: Any) -> tuple[Floats, Columns]:
    """The design matrix. After an earlier fit, it has that fit's columns."""
    check_same_rows(X, y)
    if isinstance(prior, LinearPosterior):
        return prior._columns.matrix(X), prior._columns
    return design_matrix(X, intercept)


class LinearPosterior(Posterior):
    """The posterior of regression coefficients.

    Attributes
    ----------
    scale : Series or None
        If the prior's scale was unknown, its posterior probabilities on a grid.
    """

    _parts: Sequence[LinearPart]

    def __init__(
        self,
        labels: Labels,
        design: Floats,
        data: Constraints,
        arguments: PriorArguments,
        settings: Settings,
        error_cov: Any = 1.0,
    ) -> None:
        self._error_cov = error_cov
        if isinstance(earlier := arguments.prior, LinearPosterior):
            if type(earlier) is not type(self) or earlier.coords != labels.coords:
                raise ValueError(
                    "The result given as prior must be of the same model and outcomes."
                )
            arguments = arguments._replace(prior=earlier._conjugate_form())
        shape = tuple(map(len, labels.coords.values()))
        prior = coefficient_prior(design, labels.columns.names, shape, arguments)
        self._prior, self._data = None if isinstance(prior, ScaledPrior) else prior, data
        self.scale: pd.Series | None = None
        if isinstance(prior, ScaledPrior):
            parts, self.scale, self._evidence = integrate_scale(prior, data, settings)
            super().__init__(labels, parts, self.scale.to_numpy())
        else:
            basis = Coefficients(self._conjugate_form())
            super().__init__(labels, [LinearPart(solve(basis.latent, settings), basis)])

    def _conjugate_form(self) -> ConstrainedGaussian:
        if self._prior is None:
            raise ValueError(
                "With an unknown prior scale the posterior is not a SUN. Refit to all the data."
            )
        return self._prior.given(self._data)

    @property
    def sun(self) -> SUN:
        """The parameters of the exact posterior, a unified skew-normal, whatever the method."""
        return SUN.of(self._conjugate_form())

    @cached_property
    def _evidence(self) -> Evidence:
        joint = self._main.solution.evidence
        if self._prior is None or not self._prior.constraints:
            return joint
        # A skewed prior is a Gaussian given constraints of its own, whose probability divides out.
        latent = Coefficients(self._prior).latent
        prior = Solution(latent, self._settings)
        # Subtracting a lower bound would not leave one, so only EP uses its own figure here.
        own = Evidence(prior.ep.log_evidence, np.nan, "") if self.method == "ep" else prior.evidence
        return Evidence(joint.log - own.log, float(np.hypot(joint.error, own.error)), joint.kind)

    def _predict(self, X: Any, predict: Callable[[LinearPart, Floats], Floats]) -> Floats:
        return averaged(self._parts, self._weights, self._columns.matrix(X), predict)

    def _header(self) -> list[str]:
        if self.scale is None:
            return super()._header()
        levels = self.scale.cumsum() - self.scale / 2
        median = np.exp(np.interp(0.5, levels, np.log(self.scale.index)))
        return [*super()._header(), f"Prior scale: integrated out, posterior median {median:.2g}"]
