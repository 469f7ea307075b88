"""A binary time series with Gaussian states (Fasano, Rebaudo, Durante and Petrone, 2021)."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_pcprior._fit.data import Data, read_data
from pymc_pcprior._fit.labels import plain_label
from pymc_pcprior._inputs.design import dense
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._inputs.parameters import by_label, covariance, shaped, square
from pymc_pcprior._latent_gaussian.clock import time_limit
from pymc_pcprior._latent_gaussian.inference.filtering import approximate_filter, particle_filter
from pymc_pcprior._latent_gaussian.methods import make_settings, solve
from pymc_pcprior._latent_gaussian.models.state_space import StateSpaceModel
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._dynamic_response import DynamicResponse
from pymc_pcprior.probit._outcomes import binary_with_gaps, note_on_gaps
from pymc_pcprior.probit._prediction import positive_probability
from pymc_pcprior.probit.posterior import Posterior
from pymc_pcprior.probit.result import Labels


class Filtered(NamedTuple):
    """Each state given the outcomes up to its time, and ``P(y = 1)`` given those before it."""

    mean: Floats
    sd: Floats
    proba: Floats


class DynamicPosterior(Posterior):
    """The result of :func:`fit_dynamic`. Its summaries are smoothed states, of shape (time, state)."""

    variable = "theta"

    def __init__(
        self, labels: Labels, data: Data, model: StateSpaceModel, settings: Settings
    ) -> None:
        super().__init__(labels, data, [solve(model, settings)])
        self._model = model

    @cached_property
    def filtered(self) -> Filtered:
        """The filtered ``mean`` and ``sd`` of each state, and the one-step predictions ``proba``.

        They come from a particle filter, or from EP if the fit is approximate.
        """
        run = particle_filter if self._main.exact else approximate_filter
        with time_limit(self._settings.max_seconds):
            means, variances, log_masses = run(self._model, self._settings)
        log_masses = log_masses.clip(max=0)
        # The masses are those of the outcomes, or of 1 in a gap. A time without predictors has no prediction.
        proba, known = np.full(log_masses.size, np.nan), self._data.known
        proba[known] = np.where(self._data.y == 0, -np.expm1(log_masses), np.exp(log_masses))[known]
        return Filtered(means, np.sqrt(variances), proba)

    def _ahead(self, steps: int) -> Any:
        """For each coming time, the means of the state's components, and their covariance."""
        G, W = self._model.G, self._model.W
        means, cov = self._main.component_means[-len(G) :], self._main.component_covariance[-1]
        for _ in range(steps):
            means, cov = G @ means, G @ cov @ G.T + W
            yield means, cov

    def forecast(self, steps: int) -> tuple[Floats, Floats]:
        """The posterior of the states after the last time.

        Parameters
        ----------
        steps : int
            How many times ahead.

        Returns
        -------
        mean, sd : ndarray of shape (steps, states)
        """
        moments = [
            (c.mean(1), np.sqrt(c.var(1) + cov.diagonal()))
            for c, cov in self._ahead(check_count(steps, "steps"))
        ]
        mean, sd = np.swapaxes(moments, 0, 1)
        return mean, sd

    def predict_proba(self, F: Any) -> Floats:
        """The predictive probability that ``y`` is 1 at the times after the last.

        Parameters
        ----------
        F : array_like or DataFrame
            A row for each coming time. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
        """
        rows = dense(self._data.columns.matrix(F, "F"))[:, None]
        dated = isinstance(F, pd.DataFrame | pd.Series)
        if dated and self._response.positions_of(self._data, F.index)[0] < len(self._data.y):
            raise ValueError(
                "predict_proba forecasts, but F has fitted dates. For those, use predict."
            )
        ahead = zip(rows, self._ahead(len(rows)), strict=True)
        return np.concatenate(
            [
                positive_probability(row @ c, 1 + np.vecdot(row @ cov, row))
                for row, (c, cov) in ahead
            ]
        )


def fit_dynamic(
    F: Any,
    y: Any,
    *,
    W: Any,
    P0: Any,
    G: Any = 1.0,
    m0: Any = 0.0,
    method: str = "auto",
    random_seed: Any = None,
    missing: str = "raise",
    **options: Any,
) -> DynamicPosterior:
    r"""Fit a dynamic probit model, for a binary time series [1]_.

    .. math::

        P(y_t = 1 \mid \theta_t) = \Phi(F_t^\top \theta_t), \qquad
        \theta_t \sim N(G \theta_{t-1}, W), \qquad \theta_0 \sim N(m_0, P_0).

    For very long series use ``method="ep"``.

    Parameters
    ----------
    F : array_like, DataFrame or str
        A row for each time, in order, and a column for each state. No intercept is added. Or a
        formula, whose intercept is a state too, with its data as ``y``.
    y : array_like
        0 and 1, booleans, -1 and 1, or any two labels. Missing ones are integrated out.
    W, G : array_like
        The covariance of a step, which may be singular, and the transition matrix. A number or a
        vector stands for a diagonal matrix.
    m0, P0 : array_like
        The mean and covariance of ``theta[0]``. The first outcome is at ``t = 1``.
    method, random_seed, missing, **options
        As for :func:`fit`.

    Returns
    -------
    DynamicPosterior

    Examples
    --------
    .. code-block:: python

        import numpy as np
        from pymc_pcprior import probit

        rained = [0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 1]
        post = probit.fit_dynamic(np.ones(12), rained, W=0.1, P0=1, random_seed=1)
        post.filtered.mean, post.predict_proba(np.ones(3))

    References
    ----------
    .. [1] Fasano, A., Rebaudo, G., Durante, D. and Petrone, S. (2021). A closed-form filter for binary
       time series. Statistics and Computing, 31, 47.
    """
    settings = make_settings(method, random_seed, **options)
    data = read_data(F, y, None, missing, names=("F", "y"), series=True)
    design = dense(data.design)
    outcomes, classes = binary_with_gaps(data.y, "y")
    p, names = design.shape[1], data.columns.names
    check_memory(8 * design.size * p, "fit", "Use fewer states.")
    model = StateSpaceModel(
        np.where(outcomes == 0, -1.0, 1.0)[:, None] * design,
        square("G", by_label("G", G, names), p),
        covariance("W", by_label("W", W, names), p, singular=True),
        shaped("m0", by_label("m0", m0, names), (p,)),
        covariance("P0", by_label("P0", P0, names), p, singular=True),
        observed=outcomes >= 0,
    )
    title = (
        f"Dynamic probit for P({data.outcome} = {classes[1]!r}): {len(design)} times, {p} states"
    )
    title += note_on_gaps(outcomes, "y")
    data = replace(data.coded(outcomes, "time"), design=design)
    response = DynamicResponse(plain_label(classes[1]), model.G.tolist(), model.W.tolist())
    labels = Labels(title, {**data.coords, "state": names}, classes, response)
    return DynamicPosterior(labels, data, model, settings)
