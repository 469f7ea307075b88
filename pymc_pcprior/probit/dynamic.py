"""A binary time series with Gaussian states (Fasano, Rebaudo, Durante and Petrone, 2021)."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymc_pcprior._inputs.columns import as_frame, binary_column
from pymc_pcprior._inputs.design import check_same_rows, design_matrix
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._inputs.parameters import by_label, covariance, shaped, square
from pymc_pcprior._latent_gaussian.filtering import approximate_filter, particle_filter
from pymc_pcprior._latent_gaussian.methods import make_settings, solve
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._latent_gaussian.state_space import StateSpaceLatent
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit.parts import Part
from pymc_pcprior.probit.posterior import Labels, Posterior
from pymc_pcprior.probit.prediction import positive_share
from pymc_pcprior.summaries.panel import new_axes


class Filtered(NamedTuple):
    """Each state given the outcomes up to its time, and ``P(y = 1)`` given those before it."""

    mean: Floats
    sd: Floats
    proba: Floats


class _Series(Part):
    @cached_property
    def noise_covariances(self) -> Floats:
        frame: Any = self.solution.frame
        return frame.state_covariances * self.solution.noisy

    @cached_property
    def variances(self) -> Floats:
        # In stretches, so that the draws of a long series are never copied whole.
        stretches = (slice(start, start + 256) for start in range(0, self.mean.size, 256))
        between = [np.einsum("ij,ij->i", d, d) for d in map(self.solution.spread, stretches)]
        return np.concatenate(between) + np.diagonal(self.noise_covariances, 0, 1, 2).ravel()


class DynamicPosterior(Posterior):
    """The result of :func:`fit_dynamic`. Its summaries are smoothed states, of shape (time, state)."""

    variable = "theta"
    _main: _Series

    def __init__(
        self, labels: Labels, latent: StateSpaceLatent, outcomes: Any, settings: Settings
    ) -> None:
        super().__init__(labels, [_Series(solve(latent, settings))])
        self._latent, self._outcomes = latent, outcomes

    @cached_property
    def filtered(self) -> Filtered:
        """The filtering laws: by Monte Carlo, or by EP's forward pass if the fit is approximate."""
        if self._main.solution.exact:
            means, variances, log_masses = particle_filter(self._latent, self._settings)
        else:
            means, variances, log_masses = approximate_filter(self._latent)
        log_masses = log_masses.clip(max=0)
        return Filtered(
            means,
            np.sqrt(variances),
            np.where(self._outcomes, np.exp(log_masses), -np.expm1(log_masses)),
        )

    def _ahead(self, steps: int) -> Any:
        """For each coming time, the state's centres and the covariance around them."""
        G, W = self._latent.G, self._latent.W
        centres, cov = self._main.solution.centres[-len(G) :], self._main.noise_covariances[-1]
        for _ in range(steps):
            centres, cov = G @ centres, G @ cov @ G.T + W
            yield centres, cov

    def forecast(self, steps: int) -> tuple[Floats, Floats]:
        """The means and the standard deviations of the states at the next ``steps`` times."""
        moments = [
            (c.mean(1), np.sqrt(c.var(1) + cov.diagonal()))
            for c, cov in self._ahead(check_count(steps, "steps"))
        ]
        mean, sd = np.swapaxes(moments, 0, 1)
        return mean, sd

    def predict_proba(self, F: Any) -> Floats:
        """``P(y = 1)`` at the times after the last, with a row of ``F`` for each."""
        rows = self._columns.matrix(F, "F")[:, None]
        ahead = zip(rows, self._ahead(len(rows)), strict=True)
        return np.concatenate(
            [positive_share(row @ c, 1 + np.vecdot(row @ cov, row)) for row, (c, cov) in ahead]
        )

    def plot(self, ax: Any = None, *, prob: float = 0.95, max_rows: int = 12) -> Any:
        """Draw the smoothed path of each of the first ``max_rows`` states. Returns their axes."""
        low, high = self.interval(prob)
        axes = new_axes(min(self._shape[1], max_rows), ax)
        times = np.arange(1, self._shape[0] + 1)
        for k, panel in enumerate(axes):
            panel.fill_between(
                times,
                low[:, k],
                high[:, k],
                alpha=0.25,
                linewidth=0,
                label=f"{100 * prob:g}% interval",
            )
            panel.plot(times, self.mean[:, k], label="smoothed mean")
            panel.set_xlabel("time step")
            panel.set_ylabel(self._columns.names[k], parse_math=False)
        axes[0].legend(frameon=False)
        return axes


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
    **options: Any,
) -> DynamicPosterior:
    """Fit ``P(y[t] = 1) = Phi(F[t] @ theta[t])``, with ``theta[t] ~ N(G @ theta[t - 1], W)``.

    Arguments not listed here are those of :func:`fit`. For very long series use ``method="ep"``.

    Parameters
    ----------
    F : array_like or DataFrame
        A row for each time, in order, and a column for each state. No intercept is added.
    W, G : array_like
        The covariance of a step, which may be singular, and the transition matrix. A number or a
        vector stands for a diagonal matrix.
    m0, P0 : array_like
        The mean and covariance of ``theta[0]``. The first outcome is at ``t = 1``.
    """
    settings = make_settings(method, random_seed, **options)
    check_same_rows(F, y, ("F", "y"))
    design, columns = design_matrix(F, intercept=False, name="F")
    outcomes, classes = binary_column(y, any_labels=True)
    p, names = design.shape[1], columns.names
    check_memory(8 * design.size * p, "fit", "Use fewer states.")
    latent = StateSpaceLatent(
        (2.0 * outcomes - 1)[:, None] * design,
        square("G", by_label("G", G, names), p),
        covariance("W", by_label("W", W, names), p, singular=True),
        shaped("m0", by_label("m0", m0, names), (p,)),
        covariance("P0", by_label("P0", P0, names), p, singular=True),
    )
    title = f"Dynamic probit for P(y = {classes[1]!r}): {len(design)} times, {p} states"
    labels = Labels(title, {"time": as_frame(F, "F").index, "state": names}, columns, classes)
    return DynamicPosterior(labels, latent, outcomes, settings)
