"""Several correlated binary outcomes in each row."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._fit.labels import plain_label
from pymc_pcprior._inputs.columns import as_frame
from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._inputs.parameters import by_label, covariance
from pymc_pcprior._latent_gaussian.methods import make_settings
from pymc_pcprior._latent_gaussian.models.coefficients import Constraints
from pymc_pcprior._latent_gaussian.solution import Solution
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._joint_responses import MultivariateResponse
from pymc_pcprior.probit._outcomes import binary_with_gaps, note_on_gaps
from pymc_pcprior.probit._prediction import (
    orthant_probability,
    positive_probability,
    predictive,
    stacked,
)
from pymc_pcprior.probit._priors import PriorArguments
from pymc_pcprior.probit.linear_model import LinearPosterior, read_regression
from pymc_pcprior.probit.result import Labels

MAX_JOINT_OUTCOMES = 10


class MultivariatePosterior(LinearPosterior):
    """The result of :func:`fit_multivariate`. Coefficients have shape (outcomes, columns).

    Attributes
    ----------
    classes : dict
        For each outcome, the label that counts as 0, then the one that counts as 1.
    """

    def predict_proba(self, X: Any) -> Floats:
        """The posterior predictive probability that each outcome is 1.

        Parameters
        ----------
        X : array_like or DataFrame
            New rows. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows, outcomes)
        """
        size = len(self._error_cov)

        def predict(solution: Solution, design: Floats) -> Floats:
            means, cov = predictive(solution, stacked(design, np.eye(size)), size)
            return positive_probability(means, np.diagonal(cov + self._error_cov, 0, 1, 2))

        return self._predict(X, predict)

    def predict_joint(self, X: Any, patterns: Any = None) -> pd.DataFrame:
        """The posterior predictive probability of whole patterns of outcomes.

        Parameters
        ----------
        X : array_like or DataFrame
            New rows. Named columns are matched by name.
        patterns : array_like, optional
            Rows of 0s and 1s. By default all that are possible, for up to 10 outcomes.

        Returns
        -------
        DataFrame
            A row for each new row, and a column for each pattern.
        """
        size = len(self._error_cov)
        if patterns is None and size > MAX_JOINT_OUTCOMES:
            raise ValueError(
                f"{size} outcomes have too many patterns: name those you want in patterns."
            )
        if patterns is None:
            patterns = list(product([0, 1], repeat=size))
        elif isinstance(patterns, pd.DataFrame):
            patterns = patterns.reset_index(drop=True)
        patterns = np.atleast_2d(by_label("patterns", patterns, list(self.classes), rows=[]))
        if patterns.shape[1] != size or not np.isin(patterns, [0, 1]).all():
            raise ValueError(f"Each pattern must be {size} values of 0 or 1.")

        def predict(solution: Solution, design: Floats) -> Floats:
            means, cov = predictive(solution, stacked(design, np.eye(size)), size, thinned=True)
            cov += self._error_cov
            shares = [
                orthant_probability(s[:, None] * means, np.outer(s, s) * cov)
                for s in 2.0 * patterns - 1
            ]
            return np.column_stack(shares)

        columns = pd.MultiIndex.from_arrays(list(patterns.T.astype(int)), names=list(self.classes))
        return pd.DataFrame(
            self._predict(X, predict), X.index if isinstance(X, pd.DataFrame) else None, columns
        )


def _constraints(design: Any, outcomes: Any, cov: Floats) -> Iterator[Constraints]:
    """Those of the rows with equally many outcomes. Leaving a utility out integrates over it."""
    sizes = (outcomes >= 0).sum(1)
    for size in np.unique(sizes[sizes > 0]):
        rows = np.flatnonzero(sizes == size)
        seen = np.nonzero(outcomes[rows] >= 0)[1].reshape(-1, size)
        signs = 2.0 * outcomes[rows[:, None], seen] - 1
        yield Constraints(
            stacked(design[rows], np.eye(len(cov))[seen]),
            signs=signs.ravel(),
            noise=cov[seen[:, :, None], seen[:, None, :]] * signs[:, :, None] * signs[:, None, :],
        )


def fit_multivariate(
    X: Any,
    Y: Any,
    cov: Any,
    prior_mean: Any = None,
    prior_sd: Any = None,
    method: str = "auto",
    random_seed: Any = None,
    *,
    prior_cov: Any = None,
    prior: Any = None,
    intercept: bool | None = None,
    missing: str = "raise",
    **options: Any,
) -> MultivariatePosterior:
    r"""Fit a multivariate probit model, for several correlated binary outcomes in each row [1]_.

    .. math::

        y_{ik} = 1 \iff x_i^\top \beta_k + e_{ik} > 0, \qquad e_i \sim N(0, \Sigma).

    Parameters
    ----------
    X : array_like, DataFrame or str
        The predictors, which may include factors; or a formula, with its data as the next argument.
    Y : array_like or DataFrame
        A column for each binary outcome. Missing ones are integrated out.
    cov : array_like
        The known covariance of the errors.
    prior_mean, prior_sd, prior_cov, prior, intercept
        As for :func:`fit`. A prior for one outcome's coefficients applies to each independently.
    method, random_seed, missing, **options
        As for :func:`fit`.

    Returns
    -------
    MultivariatePosterior

    Examples
    --------
    .. code-block:: python

        from pymc_pcprior import probit

        age = [25, 32, 41, 48, 55, 63]
        symptoms = {"cough": [0, 0, 1, 0, 1, 1], "wheeze": [0, 0, 0, 1, 1, 1]}
        post = probit.fit_multivariate(age, symptoms, cov=[[1, 0.5], [0.5, 1]], random_seed=1)
        post.predict_joint([30, 60])

    References
    ----------
    .. [1] Chib, S. and Greenberg, E. (1998). Analysis of multivariate probit models. Biometrika,
       85(2), 347-361.
    """
    settings = make_settings(method, random_seed, **options)
    data = read_regression(X, Y, intercept, missing, prior, names=("X", "Y"), latent_outcomes=True)
    design, columns = data.design, data.columns
    frame, known = as_frame(data.y, "Y"), getattr(prior, "classes", {})
    if not frame.columns.is_unique:
        raise ValueError("The columns of Y must have different names.")
    coded = {
        name: binary_with_gaps(column, f"Column {name!r} of Y", known.get(name))
        for name, column in frame.items()
    }
    size = len(coded)
    if np.ndim(cov) == 0 and not isinstance(cov, dict) and cov < 1:
        raise ValueError(
            f"cov = {cov} could be a variance or a correlation. Give the matrix, such as "
            f"[[1, {cov}], [{cov}, 1]] for two outcomes with that correlation."
        )
    cov = covariance("cov", by_label("cov", cov, list(coded)), size)
    check_memory(3 * design.size * size**2, "fit", "Use fewer rows, columns or outcomes.")
    outcomes = np.column_stack([column.codes for column in coded.values()])
    title = f"Multivariate probit: {len(outcomes)} rows, {size} outcomes"
    title += note_on_gaps(outcomes, "Y")
    constraints = list(_constraints(design, outcomes, cov))
    classes = {name: column.labels for name, column in coded.items()}
    response = MultivariateResponse(1, list(map(plain_label, coded)), cov.tolist())
    labels = Labels(
        title, {"outcome": list(coded), "coefficient": columns.names}, classes, response
    )
    data = data.coded(outcomes, outcome=list(coded))
    priors = PriorArguments(prior_mean, prior_sd, prior_cov, prior)
    return MultivariatePosterior(labels, data, constraints, priors, settings, cov)
