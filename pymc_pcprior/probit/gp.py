"""Gaussian-process classification (Cao, Durante and Genton, 2022)."""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pytensor.tensor as pt
from pymc.gp.cov import Stationary
from pymc.pytensorf import rvs_in_graph

from pymc_pcprior._fit.result import Data
from pymc_pcprior._inputs.columns import binary_column
from pymc_pcprior._inputs.design import check_same_rows, design_matrix
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._latent_gaussian.clock import time_limit
from pymc_pcprior._latent_gaussian.methods import make_settings, solve
from pymc_pcprior._latent_gaussian.models.coefficients import (
    ReducedModel,
    pivot_solver,
    pivoted_root,
)
from pymc_pcprior._latent_gaussian.solution import Solution
from pymc_pcprior._pytensor.numpy_mode import NumpyProgram, for_numpy
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit.posterior import Labels, Posterior, row_labels
from pymc_pcprior.probit.prediction import predictive, probability_of_one

MAX_ROWS = 20_000


def _evaluate(function: Any, *points: Floats, **keywords: Any) -> Floats:
    with for_numpy():
        graph = pt.as_tensor(function(*points, **keywords))
    if rvs_in_graph(graph):
        raise ValueError(
            "The parameters of cov_func and mean_func must be numbers, not random variables."
        )
    values = np.array(NumpyProgram([], [graph])()[0], dtype=float)
    if not np.isfinite(values).all():
        raise ValueError("cov_func or mean_func gave values that are not finite.")
    return values


def _centred(cov_func: Any) -> Any:
    """A copy whose stationary parts measure distances from the points' mean.

    PyMC expands the squared distance, which cancels for points such as Unix timestamps.
    """
    copies: dict[int, Any] = {}
    cov_func = deepcopy(cov_func, copies)
    for part in copies.values():
        if isinstance(part, Stationary):
            part.square_dist = partial(_centred_square_dist, copy(part))
    return cov_func


def _centred_square_dist(kernel: Any, X: Any, Xs: Any) -> Any:
    centre = (X if Xs is None else Xs).mean(0)
    return kernel.square_dist(X - centre, None if Xs is None else Xs - centre)


class _FunctionModel(ReducedModel):
    """The latent function, whose state is its whitened value at the pivots of the kernel matrix."""

    def __init__(self, points: Floats, signs: Floats, cov_func: Any, mean_func: Any) -> None:
        self.cov_func, self._mean_func = cov_func, mean_func
        gram = _evaluate(cov_func, points)
        self.lift, self._pivots = pivoted_root(gram)
        if (
            gram.diagonal() - np.vecdot(self.lift, self.lift)
        ).min() < -1e-3 * gram.diagonal().max():
            raise ValueError("cov_func is not positive semi-definite on these points.")
        self._anchors, self.prior_mean = points[self._pivots], self._mean_at(points)
        self.units, self.unseen_variances = np.ones(len(points)), np.zeros(len(points))
        super().__init__(signs * self.prior_mean, signs[:, None] * self.lift)

    def _mean_at(self, points: Floats) -> Floats:
        return (
            np.zeros(len(points)) if self._mean_func is None else _evaluate(self._mean_func, points)
        )

    @cached_property
    def _whiten(self) -> Callable[[Floats], Floats]:
        return pivot_solver(self.lift, self._pivots)

    def at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        seen = self._whiten(_evaluate(self.cov_func, rows, self._anchors))
        unseen = _evaluate(self.cov_func, rows, diag=True) - np.vecdot(seen, seen)
        # One column is enough for the marginals, which are all that predictions use.
        return self._mean_at(rows), seen, np.sqrt(unseen.clip(0))[:, None]


class GPPosterior(Posterior):
    """The result of :func:`fit_gp`. Its summaries are of the latent function at the rows of ``X``."""

    variable = "f"

    def predict_proba(self, X: Any) -> Floats:
        """The posterior predictive probability that ``y`` is 1.

        Parameters
        ----------
        X : array_like or DataFrame
            New rows. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._predict(X, probability_of_one)

    def predict_latent(self, X: Any) -> tuple[Floats, Floats]:
        """The posterior of the latent function at new points.

        Parameters
        ----------
        X : array_like or DataFrame
            New rows. Named columns are matched by name.

        Returns
        -------
        mean, sd : ndarray of shape (rows,)
        """

        def moments(solution: Solution, points: Floats) -> Floats:
            means, cov = predictive(solution, points)
            return np.column_stack([means.mean(2), np.sqrt(means.var(2) + cov[:, 0].clip(0))])

        mean, sd = self._predict(X, moments).T
        return mean, sd

    def draw_latent(self, X: Any, draws: int = 1000, random_seed: Any = None) -> Floats:
        """Draw the latent function jointly at new points.

        Parameters
        ----------
        X : array_like or DataFrame
            New rows. Named columns are matched by name.
        draws, random_seed
            As for :meth:`draw`.

        Returns
        -------
        ndarray of shape (draws, rows)
        """
        points, rng = self._data.columns.matrix(X), self._generator(random_seed)
        check_memory(len(points) * (8 * len(points) + 3 * check_count(draws)), "draws")
        model = cast(_FunctionModel, self._main.model)
        mean, seen, _ = model.at(points)
        unseen = pivoted_root(_evaluate(model.cov_func, points) - seen @ seen.T)[0]
        states = self._main.draw_states(draws, rng)
        return mean + (seen @ states + unseen @ rng.standard_normal((unseen.shape[1], draws))).T


def fit_gp(
    X: Any,
    y: Any,
    cov_func: Any,
    method: str = "auto",
    random_seed: Any = None,
    *,
    mean_func: Any = None,
    **options: Any,
) -> GPPosterior:
    r"""Fit a Gaussian-process classifier [1]_.

    .. math::

        P(y_i = 1 \mid f) = \Phi(f(x_i)), \qquad f \sim \operatorname{GP}(m, k).

    Parameters
    ----------
    X : array_like or DataFrame
        The points, at most 20,000. No intercept is added.
    y : array_like
        0 and 1, booleans, -1 and 1, or any two labels.
    cov_func : pm.gp.cov.Covariance
        Any PyMC covariance function with fixed parameters. Compare choices by ``log_evidence``.
    mean_func : pm.gp.mean.Mean, optional
        The prior mean, 0 by default.
    method, random_seed, **options
        As for :func:`fit`.

    Returns
    -------
    GPPosterior

    Examples
    --------
    .. code-block:: python

        import numpy as np
        import pymc as pm
        from pymc_pcprior import probit

        x = np.linspace(0, 10, 50)
        post = probit.fit_gp(x, np.sin(x) > 0, 4 * pm.gp.cov.Matern52(1, ls=1.5), random_seed=1)
        post.predict_proba([1.5, 4.5])

    References
    ----------
    .. [1] Cao, J., Durante, D. and Genton, M. G. (2022). Scalable computation of predictive
       probabilities in probit models with Gaussian process priors. Journal of Computational and
       Graphical Statistics, 31(3), 709-720.
    """
    settings = make_settings(method, random_seed, **options)
    check_same_rows(X, y)
    points, columns = design_matrix(X, intercept=False)
    outcomes, classes = binary_column(y, any_labels=True)
    if len(points) > MAX_ROWS:
        raise ValueError(
            f"X has {len(points)} rows, and a Gaussian process takes at most {MAX_ROWS}."
        )
    if isinstance(cov_func, type) or not callable(cov_func):
        raise TypeError(f"cov_func must be like pm.gp.cov.Matern52(1, ls=2), got {cov_func!r}.")
    if getattr(cov_func, "input_dim", points.shape[1]) != points.shape[1]:
        raise ValueError(
            f"cov_func has input_dim = {cov_func.input_dim}, but X has {points.shape[1]} columns."
        )
    check_memory(8 * len(points) ** 2, "kernel matrices", "Use fewer rows.")
    with time_limit(settings.max_seconds):
        model = _FunctionModel(points, 2.0 * outcomes - 1, _centred(cov_func), mean_func)
        solution = solve(model, settings)
    title = f"Gaussian-process probit for P(y = {classes[1]!r}): {len(points)} rows"
    rows = {"row": row_labels(X)}
    return GPPosterior(
        Labels(title, rows, classes), Data(outcomes, rows, points, columns), [solution]
    )
