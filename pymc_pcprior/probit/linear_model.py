"""What the three regression models share: a design, a prior and constraints."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._arviz import label_text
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
from pymc_pcprior.probit.default_prior import DefaultPrior
from pymc_pcprior.probit.parts import LinearPart
from pymc_pcprior.probit.posterior import Labels, Posterior
from pymc_pcprior.probit.prediction import averaged
from pymc_pcprior.probit.priors import PriorArguments, ScaledPrior, coefficient_prior
from pymc_pcprior.probit.unknown_scale import integrate_scale


def read_design(X: Any, y: Any, intercept: bool | None, prior: Any) -> tuple[Floats, Columns]:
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
    _default: DefaultPrior | None = None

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
            known = earlier._conjugate_form()
            if earlier._default is not None:
                self._default = earlier._default.extended(design)
                known = replace(known, root=self._default.root())
            arguments = arguments._replace(prior=known)
        elif arguments.is_default:
            outcomes = np.prod([len(axis) for axis in labels.coords.values()]) // design.shape[1]
            across = np.eye(outcomes) - arguments.sum_to_zero / outcomes
            self._default = DefaultPrior.for_design(design, labels.columns.intercept, across)
        prior = coefficient_prior(labels.coords, arguments, self._default)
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

    @cached_property
    def prior_sensitivity(self) -> Floats:
        """How far each 95% interval's outer end moves with the log of the prior's variance.

        It is measured in posterior standard deviations, for a Gaussian with the posterior's moments:
        near 0 where the data decide, and near 1 where the prior does.
        """
        part: Any = self._main
        basis, spread = part.basis, part.solution.spread()
        cov = part._noise_root @ part._noise_root.T + spread @ spread.T
        units = np.abs(basis.lift).max(1, keepdims=True) + np.finfo(float).tiny
        lift, unseen = basis.lift / units, basis.unseen_variances / units[:, 0] / units[:, 0]
        # The state's prior precision is I, so the derivatives are cov @ cov and cov @ mean.
        response = lift @ cov
        variances = np.vecdot(response, lift) + unseen
        widening = (np.vecdot(response, response) + unseen) / variances
        shift = np.abs(response @ part.solution.mean) / np.sqrt(variances)
        return (widening + shift).reshape(self._shape)

    def _header(self) -> list[str]:
        lines = super()._header()
        if self.scale is not None:
            levels = self.scale.cumsum() - self.scale / 2
            median = np.exp(np.interp(0.5, levels, np.log(self.scale.index)))
            lines.append(f"Prior scale: integrated out, posterior median {median:.2g}")
        labels = pd.MultiIndex.from_product(list(self.coords.values()))
        if len(weak := labels[self.prior_sensitivity.ravel() > 0.5]):
            rest = f" and {len(weak) - 12} more: see prior_sensitivity" if len(weak) > 12 else ""
            lines.append(f"Mainly from the prior: {', '.join(map(label_text, weak[:12]))}{rest}")
        return lines
