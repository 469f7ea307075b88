"""Gaussian-process classification (Cao, Durante and Genton, 2022)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from pymc_pcprior._fit.data import read_data
from pymc_pcprior._fit.labels import plain_label
from pymc_pcprior._inputs.design import dense
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._latent_gaussian.clock import time_limit
from pymc_pcprior._latent_gaussian.methods import make_settings, solve
from pymc_pcprior._latent_gaussian.models.coefficients import (
    ReducedModel,
    pivot_solver,
    pivoted_root,
)
from pymc_pcprior._latent_gaussian.solution import Solution
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._gp_response import GPResponse
from pymc_pcprior.probit._kernels import centred, evaluate
from pymc_pcprior.probit._outcomes import read_binary
from pymc_pcprior.probit._prediction import predictive, probability_of_one
from pymc_pcprior.probit.posterior import Posterior
from pymc_pcprior.probit.result import Labels

MAX_ROWS = 20_000


class _FunctionModel(ReducedModel):
    """The latent function, whose state is its whitened value at the pivots of the kernel matrix."""

    def __init__(self, points: Floats, signs: Floats, cov_func: Any, mean_func: Any) -> None:
        self.cov_func, self._mean_func = cov_func, mean_func
        gram = evaluate(cov_func, points)
        self.lift, self.pivots = pivoted_root(gram)
        if (
            gram.diagonal() - np.vecdot(self.lift, self.lift)
        ).min() < -1e-3 * gram.diagonal().max():
            raise ValueError("cov_func is not positive semi-definite on these points.")
        self._anchors, self.prior_mean = points[self.pivots], evaluate(self._mean_func, points)
        self.units, self.unseen_variances = np.ones(len(points)), np.zeros(len(points))
        super().__init__(signs * self.prior_mean, signs[:, None] * self.lift)

    @cached_property
    def _whiten(self) -> Callable[[Floats], Floats]:
        return pivot_solver(self.lift, self.pivots)

    def at(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        seen = self._whiten(evaluate(self.cov_func, rows, self._anchors))
        unseen = evaluate(self.cov_func, rows, diag=True) - np.vecdot(seen, seen)
        # One column is enough for the marginals, which are all that predictions use.
        return evaluate(self._mean_func, rows), seen, np.sqrt(unseen.clip(0))[:, None]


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
        points, rng = dense(self._data.columns.matrix(X)), self._generator(random_seed)
        check_memory(len(points) * (8 * len(points) + 3 * check_count(draws)), "draws")
        model = cast(_FunctionModel, self._main.model)
        mean, seen, _ = model.at(points)
        unseen = pivoted_root(evaluate(model.cov_func, points) - seen @ seen.T)[0]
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
    missing: str = "raise",
    **options: Any,
) -> GPPosterior:
    r"""Fit a Gaussian-process classifier [1]_.

    .. math::

        P(y_i = 1 \mid f) = \Phi(f(x_i)), \qquad f \sim \operatorname{GP}(m, k).

    Parameters
    ----------
    X : array_like, DataFrame or str
        The points, at most 20,000; or a formula, with its data as ``y``. There is no intercept.
    y : array_like
        0 and 1, booleans, -1 and 1, or any two labels.
    cov_func : pm.gp.cov.Covariance
        Any PyMC covariance function with fixed parameters. Compare choices by ``log_evidence``.
    mean_func : pm.gp.mean.Mean, optional
        The prior mean, 0 by default.
    method, random_seed, missing, **options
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
    data, classes = read_binary(read_data(X, y, None, missing, constant=False), None)
    points = dense(data.design)
    if len(points) > MAX_ROWS:
        raise ValueError(
            f"X has {len(points)} rows, and a Gaussian process takes at most {MAX_ROWS}."
        )
    if isinstance(cov_func, type) or not callable(cov_func):
        raise TypeError(f"cov_func must be like pm.gp.cov.Matern52(1, ls=2), got {cov_func!r}.")
    if getattr(cov_func, "input_dim", points.shape[1]) != points.shape[1]:
        raise ValueError(
            f"cov_func has input_dim = {cov_func.input_dim}, but X makes {points.shape[1]} columns: "
            f"{data.columns.names[:10]}."
        )
    check_memory(8 * len(points) ** 2, "kernel matrices", "Use fewer rows.")
    with time_limit(settings.max_seconds):
        model = _FunctionModel(points, 2.0 * data.y - 1, centred(cov_func), mean_func)
        solution = solve(model, settings)
    title = f"Gaussian-process probit for P({data.outcome} = {classes[1]!r}): {len(points)} rows"
    response = GPResponse(plain_label(classes[1]), cov_func, mean_func, model.pivots.tolist())
    labels = Labels(title, dict(data.coords), classes, response)
    return GPPosterior(labels, replace(data, design=points), [solution])
