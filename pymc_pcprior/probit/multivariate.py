"""Several correlated binary outcomes in each row."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pymc_pcprior._inputs.columns import as_frame, binary_column
from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._inputs.parameters import by_label, covariance
from pymc_pcprior._latent_gaussian.coefficients import Constraints
from pymc_pcprior._latent_gaussian.methods import make_settings
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit.linear_model import LinearPosterior, read_design
from pymc_pcprior.probit.parts import LinearPart
from pymc_pcprior.probit.posterior import Labels
from pymc_pcprior.probit.prediction import orthant_share, positive_share, stacked, utilities
from pymc_pcprior.probit.priors import PriorArguments

MAX_JOINT_OUTCOMES = 10


class MultivariatePosterior(LinearPosterior):
    """The result of :func:`fit_multivariate`. Coefficients have shape (outcomes, columns).

    Attributes
    ----------
    classes : dict
        For each outcome, the label that counts as 0, then the one that counts as 1.
    """

    def predict_proba(self, X: Any) -> Floats:
        """``P(y = 1)`` for each new row and each outcome."""

        def predict(part: LinearPart, design: Floats) -> Floats:
            means, cov = utilities(
                part, design, np.eye(len(self._error_cov)), self._error_cov, thinned=False
            )
            variances = np.diagonal(cov, axis1=1, axis2=2)
            return positive_share(means.reshape(variances.size, -1), variances.ravel()).reshape(
                variances.shape
            )

        return self._predict(X, predict)

    def predict_joint(self, X: Any, patterns: Any = None) -> pd.DataFrame:
        """The probability of each pattern of 0s and 1s (columns) for each new row.

        By default the patterns are all that are possible, for up to 10 outcomes.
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

        def predict(part: LinearPart, design: Floats) -> Floats:
            means, cov = utilities(part, design, np.eye(size), self._error_cov)
            shares = [
                orthant_share(s[:, None] * means, np.outer(s, s) * cov) for s in 2.0 * patterns - 1
            ]
            return np.column_stack(shares)

        columns = pd.MultiIndex.from_arrays(list(patterns.T.astype(int)), names=list(self.classes))
        return pd.DataFrame(
            self._predict(X, predict), X.index if isinstance(X, pd.DataFrame) else None, columns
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
    **options: Any,
) -> MultivariatePosterior:
    """Fit ``Y[i, k] = (X[i] @ beta[k] + error[i, k] > 0)``, with ``error[i] ~ N(0, cov)``.

    Arguments not listed here are those of :func:`fit`. A prior for one outcome's coefficients applies
    to each outcome independently.

    Parameters
    ----------
    Y : array_like or DataFrame
        A column for each binary outcome.
    cov : array_like
        The known covariance of the errors.
    """
    settings = make_settings(method, random_seed, **options)
    design, columns = read_design(X, Y, intercept, prior)
    frame, known = as_frame(Y, "Y"), getattr(prior, "classes", {})
    if not frame.columns.is_unique:
        raise ValueError("The columns of Y must have different names.")
    coded = {
        name: binary_column(column, f"Column {name!r} of Y", any_labels=True, known=known.get(name))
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
    signs = 2.0 * np.column_stack([column.codes for column in coded.values()]) - 1
    data = Constraints(
        stacked(design, np.eye(size)),
        signs=signs.ravel(),
        noise=cov * signs[:, :, None] * signs[:, None, :],
    )
    title = f"Multivariate probit: {len(design)} rows, {size} outcomes"
    classes = {name: column.labels for name, column in coded.items()}
    labels = Labels(title, {"outcome": list(coded), "coefficient": columns.names}, columns, classes)
    priors = PriorArguments(prior_mean, prior_sd, prior_cov, prior)
    return MultivariatePosterior(labels, design, data, priors, settings, cov)
