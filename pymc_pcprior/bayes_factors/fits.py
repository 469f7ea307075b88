"""Is it skewed, or heavy-tailed, and how much? One call each."""

from typing import Any

import numpy as np
from scipy import stats

from pymc_pcprior.bayes_factors.errors import SkewErrors, StudentErrors
from pymc_pcprior.bayes_factors.grid import ShapePrior
from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood
from pymc_pcprior.bayes_factors.posterior import ShapePosterior
from pymc_pcprior.bayes_factors.regression import Regression
from pymc_pcprior.bayes_factors.result import ShapeFit
from pymc_pcprior.likelihoods.skew_normal import SkewNormal
from pymc_pcprior.priors.skew_shape import PCSkewShape
from pymc_pcprior.priors.student_df import PCStudentDF

#: A prior that allows fewer degrees of freedom is cut off here.
LOWEST_NU = 0.5


class SkewNormalFit(ShapeFit):
    """The result of :func:`fit_skew_normal`."""

    family = PCSkewShape

    def _likelihood_for(self, prior: ShapePrior, known: ShapeLikelihood | None) -> ShapeLikelihood:
        return known or ShapeLikelihood(self._data, SkewErrors(), self._data.sign)

    def _error_density(self, z: Any, shape: Any) -> Any:
        return SkewNormal.frozen(alpha=shape).pdf(z)

    def _more_lines(self) -> list[str]:
        lines = [f"P(alpha > 0) = {self.shape.sf(0):.3f}"]
        if self._default_prior:
            test = self.with_prior(PCSkewShape.frozen(theta=2))
            lines += [f"For testing, under {test.prior}:", f"  {test._verdict()}"]
        return lines


class StudentTFit(ShapeFit):
    """The result of :func:`fit_student_t`."""

    family = PCStudentDF

    @property
    def nu(self) -> ShapePosterior:
        """The marginal posterior of the degrees of freedom."""
        return self.shape

    def _likelihood_for(self, prior: ShapePrior, known: ShapeLikelihood | None) -> ShapeLikelihood:
        with np.errstate(all="ignore"):
            goes_below = np.isfinite(prior.logpdf(np.linspace(LOWEST_NU, 2, 30)[:-1])).any()
        lowest = LOWEST_NU if goes_below else 2.0
        if known and known.table()[0][0] == np.log(lowest):
            return known
        if not self._data.has_predictors:
            self._data.refuse_ties(self._data.largest_tie(), lowest)
        return ShapeLikelihood(self._data, StudentErrors(lowest), 1.0)

    def _error_density(self, z: Any, shape: Any) -> Any:
        return stats.t.pdf(z, shape)

    def _more_lines(self) -> list[str]:
        if self.nu.cdf(2) > 0:
            return [f"The prior is cut off below nu = {LOWEST_NU}."]
        remark = PCStudentDF.family().remark(self.nu.ppf(np.linspace(0.005, 0.995, 100)))
        return [f"nu {remark}."] if remark else []


def fit_skew_normal(
    y: Any,
    X: Any = None,
    prior: ShapePrior | None = None,
    loc: Any = None,
    scale: float | None = None,
    *,
    intercept: bool | None = None,
) -> SkewNormalFit:
    """Compare the normal with the skew-normal, and estimate the shape, without MCMC.

    The location (or the coefficients of ``X``) and the scale are integrated out under the prior
    ``1 / sigma``, unless they are given.

    Parameters
    ----------
    y : array_like
        The observations.
    X : array_like or DataFrame, optional
        Predictors of the location, at most 100 columns.
    prior : object with ``logpdf``, optional
        The prior of the shape. The default is ``PCSkewShape.frozen(theta=0.5)``.
    loc, scale : float, optional
        A location or scale that is known beforehand. The sample's mean and standard deviation are
        not these: passing them hides any skewness.
    intercept : bool, optional
        Whether the model has an intercept. By default one is added, unless ``X`` has a constant
        column with a name such as ``const``, or an unnamed column of ones. Any other constant
        column is ambiguous, and needs this argument.
    """
    return SkewNormalFit(Regression(y, X, loc, scale, intercept), prior)


def fit_student_t(
    y: Any,
    X: Any = None,
    prior: ShapePrior | None = None,
    loc: Any = None,
    scale: float | None = None,
    *,
    intercept: bool | None = None,
) -> StudentTFit:
    """Compare the normal with the Student t, and estimate the degrees of freedom, without MCMC.

    The arguments are those of :func:`fit_skew_normal`. The default prior is
    ``PCStudentDF.frozen()``. One with mass below 0.5 degrees of freedom is cut off there.
    """
    return StudentTFit(Regression(y, X, loc, scale, intercept), prior)
