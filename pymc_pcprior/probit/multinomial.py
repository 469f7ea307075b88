"""One of several classes in each row (Fasano and Durante, 2022)."""

from typing import Any, cast

import numpy as np

from pymc_pcprior._fit.labels import plain_label
from pymc_pcprior._inputs.columns import class_column
from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._inputs.parameters import by_label, covariance
from pymc_pcprior._latent_gaussian.methods import make_settings
from pymc_pcprior._latent_gaussian.models.coefficients import Constraints, ReducedModel
from pymc_pcprior._latent_gaussian.solution import Solution
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._joint_responses import MultinomialResponse, contrasts
from pymc_pcprior.probit._prediction import orthant_probability, predictive, stacked
from pymc_pcprior.probit._priors import PriorArguments
from pymc_pcprior.probit.linear_model import LinearPosterior, read_regression
from pymc_pcprior.probit.result import Labels

MAX_CLASSES = 50


class MultinomialPosterior(LinearPosterior):
    """The result of :func:`fit_multinomial`. Coefficients have shape (classes, columns).

    Attributes
    ----------
    classes : list
        The labels, in the order of the columns of :meth:`predict_proba`.
    """

    def predict_proba(self, X: Any) -> Floats:
        """The posterior predictive probability of each class.

        Parameters
        ----------
        X : array_like or DataFrame
            New rows. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        selection = _selection(self.classes, self.coords["class"])

        def predict(solution: Solution, design: Floats) -> Floats:
            means, cov = predictive(
                solution, stacked(design, selection), len(selection), thinned=True
            )
            cov += self._error_cov
            shares = np.column_stack(
                [orthant_probability(c @ means, c @ cov @ c.T) for c in contrasts(len(selection))]
            )
            return shares / shares.sum(1, keepdims=True)

        return self._predict(X, predict)

    def _sums_are_fixed(self) -> bool:
        """Whether the prior leaves no variance to the first column's sum over the classes."""
        classes, columns = self._shape
        model = cast(ReducedModel, self._main.model)
        _, *loadings = model.at(np.tile(np.eye(1, columns), classes))
        return bool(np.abs(np.hstack(loadings)).max() < 1e-6 * self.sd[:, 0].sum())

    def _header(self) -> list[str]:
        if others := [label for label in self.classes if label not in self.coords["class"]]:
            meaning = f"are relative to the class {others[0]!r}"
        elif self._sums_are_fixed():
            meaning = "are relative to the average class"
        else:
            meaning = "share a shift that the data do not inform: read their differences"
        errors = "Errors have the given covariance."
        if np.array_equal(self._error_cov, np.eye(len(self.classes))):
            errors = "Errors are independent, so the scale is sqrt(2) times the binary model's."
        return [*super()._header(), f"Coefficients {meaning}.", errors]


def _selection(classes: list[Any], free: Any) -> Floats:
    """Picks each class's coefficients from those that are estimated."""
    return np.eye(len(classes))[:, [label in free for label in classes]]


def fit_multinomial(
    X: Any,
    y: Any,
    prior_mean: Any = None,
    prior_sd: Any = None,
    method: str = "auto",
    random_seed: Any = None,
    *,
    cov: Any = 1.0,
    reference: Any = None,
    prior_cov: Any = None,
    prior: Any = None,
    intercept: bool | None = None,
    missing: str = "raise",
    **options: Any,
) -> MultinomialPosterior:
    r"""Fit a multinomial probit model, for one of several unordered classes in each row [1]_.

    .. math::

        y_i = \arg\max_k \, (x_i^\top \beta_k + e_{ik}), \qquad e_i \sim N(0, \Sigma).

    Parameters
    ----------
    X : array_like, DataFrame or str
        The predictors, which may include factors; or a formula, with its data as the next argument.
    y : array_like
        The labels, of at most 50 classes. Every category of a categorical column is a class, even
        one that does not occur.
    cov : array_like, default 1
        The known covariance of the errors, in the order of the classes.
    reference : optional
        A class whose coefficients are fixed at 0, as in Fasano and Durante. Without one, no result
        depends on how the classes are named or ordered. Under the default prior the coefficients
        then sum to 0 over the classes; under a given one, only their differences are informed by
        the data.
    prior_mean, prior_sd, prior_cov, prior, intercept
        As for :func:`fit`. A prior for one class's coefficients applies to each independently.
    method, random_seed, missing, **options
        As for :func:`fit`.

    Returns
    -------
    MultinomialPosterior

    Examples
    --------
    .. code-block:: python

        from pymc_pcprior import probit

        distance = [1, 2, 3, 4, 5, 6, 8, 9, 12]
        mode = ["walk", "walk", "bus", "walk", "bus", "car", "bus", "car", "car"]
        post = probit.fit_multinomial(distance, mode, reference="walk", random_seed=1)
        post.classes, post.predict_proba([2, 10])

    References
    ----------
    .. [1] Fasano, A. and Durante, D. (2022). A class of conjugate priors for multinomial probit models
       which includes the multivariate normal one. Journal of Machine Learning Research, 23(30), 1-26.
    """
    settings = make_settings(method, random_seed, **options)
    data = read_regression(X, y, intercept, missing, prior)
    design, columns = data.design, data.columns
    codes, classes = class_column(data.y, known=getattr(prior, "classes", None))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"y must have from 2 to {MAX_CLASSES} classes, but has {len(classes)}.")
    if reference is not None and reference not in classes:
        raise ValueError(f"reference must be one of {classes}, got {reference!r}.")
    free = [label for label in classes if reference is None or label != reference]
    cov = covariance("cov", by_label("cov", cov, classes), len(classes))
    check_memory(3 * design.size * len(classes) ** 2, "fit", "Use fewer rows, columns or classes.")
    differences = contrasts(len(classes))
    rows = stacked(design, (differences @ _selection(classes, free))[codes])
    constraints = Constraints(rows, noise=(differences @ cov @ differences.mT)[codes])
    title = f"Multinomial probit: {len(codes)} rows, {len(classes)} classes"
    estimated = [label in free for label in classes]
    response = MultinomialResponse(list(map(plain_label, classes)), estimated, cov.tolist())
    labels = Labels(title, {"class": free, "coefficient": columns.names}, classes, response)
    priors = PriorArguments(prior_mean, prior_sd, prior_cov, prior, sum_to_zero=reference is None)
    return MultinomialPosterior(labels, data.coded(codes), [constraints], priors, settings, cov)
