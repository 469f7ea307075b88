"""The result interface that all probit models and methods share."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from pymc_pcprior._arviz import as_chains, label_text, to_arviz
from pymc_pcprior._inputs.design import Columns
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._latent_gaussian.clock import TooCostlyError
from pymc_pcprior._latent_gaussian.evidence import Evidence, UnreliableEvidenceError
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit.parts import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METHOD_NAMES = {
    "exact": "exact, independent draws",
    "hmc": "Hamiltonian MCMC",
    "bouncing hmc": "Hamiltonian MCMC with bounces",
    "gibbs": "Gibbs sampling",
    "ep": "expectation propagation, an approximation",
    "pfm": "partially factorised variational Bayes, an approximation",
    "mf": "mean-field variational Bayes, an approximation",
}


class Labels(NamedTuple):
    """How a fit's results relate to the caller's data."""

    title: str
    coords: dict[str, Sequence[Any]]
    columns: Columns
    classes: Any


class Posterior:
    """The posterior of a probit model. Summaries are computed when they are first used.

    Attributes
    ----------
    method : str
        What was used: ``"exact"``, ``"hmc"``, ``"bouncing hmc"``, ``"gibbs"``, ``"ep"``, ``"pfm"``
        or ``"mf"``.
    converged : bool
        Whether the iterations settled, or the chains passed their checks.
    diagnostics : dict
        The acceptance rate, R-hat and effective sample size, iterations or ELBO, as they apply.
    coords : dict
        The labels along each axis of ``mean``.
    classes : list
        For a binary outcome, the label that counts as 0, then the one that counts as 1.
    """

    #: The name of the reported array.
    variable = "beta"

    def __init__(self, labels: Labels, parts: Sequence[Part], weights: Any = (1.0,)) -> None:
        self._title, self.coords, self._columns, self.classes = labels
        # A prior with an unknown scale makes the posterior a mixture of several parts.
        self._parts, self._weights = parts, np.asarray(weights)
        self._main = parts[int(self._weights.argmax())]
        self._shape = tuple(map(len, self.coords.values()))
        self._settings = self._main.solution.settings
        self.method, self.diagnostics = self._main.solution.method, self._main.solution.diagnostics
        self.converged = all(part.solution.converged for part in parts)

    @cached_property
    def mean(self) -> Floats:
        """The posterior means."""
        return (self._weights @ [part.mean for part in self._parts]).reshape(self._shape)

    @cached_property
    def sd(self) -> Floats:
        """The posterior standard deviations."""
        spreads = [part.variances + (part.mean - self.mean.ravel()) ** 2 for part in self._parts]
        return np.sqrt(self._weights @ spreads).reshape(self._shape)

    @cached_property
    def mode(self) -> Floats:
        """The posterior mode, whatever the method. An unknown prior scale is held at its likeliest."""
        return self._main.locate(self._main.solution.mode).reshape(self._shape)

    @cached_property
    def _evidence(self) -> Evidence:
        return self._main.solution.evidence

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood."""
        return float(self._evidence.log)

    @property
    def log_evidence_error(self) -> float:
        """Its Monte Carlo standard error; NaN for an approximation, whose error is unknown."""
        return self._evidence.error

    @property
    def log_evidence_kind(self) -> str:
        """How the evidence was found, such as ``"EP approximation"`` or ``"lower bound (ELBO)"``."""
        return self._evidence.kind

    @property
    def elbo(self) -> float | None:
        """The evidence lower bound of a variational fit."""
        return self.log_evidence if "elbo" in self.diagnostics else None

    def interval(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and the upper ends of equal-tailed credible intervals."""
        low, high = self._interval(prob, slice(0, self.mean.size))
        return low.reshape(self._shape), high.reshape(self._shape)

    def _interval(self, prob: float, which: slice) -> Floats:
        if not 0 < prob < 1:
            raise ValueError(f"prob must lie in (0, 1), got {prob}.")
        levels = np.array([1 - prob, 1 + prob]) / 2
        if len(self._parts) == 1 and self._main.solution.gaussian:
            return self.mean.ravel()[which] + np.outer(ndtri(levels), self.sd.ravel()[which])
        rng = self._settings.generator("interval")
        total = max(self._settings.draws / self._weights.max(), 1000)
        states = []
        for part, weight in zip(self._parts, self._weights, strict=True):
            centres, count = part.solution.centres, round(weight * total)
            if len(self._parts) > 1 or count > centres.shape[1]:
                centres = centres[:, np.arange(count) % centres.shape[1]]
            states.append(part.solution.states(centres, rng))
        ends = []
        for start in range(which.start, which.stop, 256):  # Wide fits never hold all their draws.
            chunk = slice(start, min(start + 256, which.stop))
            pairs = zip(self._parts, states, strict=True)
            draws = np.hstack([part.marginal_values(own, chunk, rng) for part, own in pairs])
            ends.append(stats.quantile(np.ascontiguousarray(draws), levels[None], axis=1).T)
        return np.hstack(ends)

    @cached_property
    def _stream(self) -> np.random.Generator:
        return self._settings.generator("draws")

    def draw(self, draws: int = 1000, random_seed: Any = None) -> Floats:
        """Posterior draws, along the first axis.

        Without a seed, each call gives new draws that follow from the seed of the fit.
        """
        check_memory(3 * check_count(draws) * np.prod(self._shape, dtype=float), "draws")
        rng = self._stream if random_seed is None else np.random.default_rng(random_seed)

        def from_part(part: Part, count: int) -> Floats:
            centres = part.solution.new_centres(count, rng, reuse=random_seed is None)
            return part.values(part.solution.states(centres, rng), rng)

        if len(self._parts) == 1:
            return from_part(self._main, draws).reshape(draws, *self._shape)
        counts = zip(self._parts, rng.multinomial(draws, self._weights), strict=True)
        values = np.concatenate([from_part(part, count) for part, count in counts if count])
        return rng.permutation(values).reshape(draws, *self._shape)

    def sample(self, draws: int = 1000, random_seed: Any = None) -> Any:
        """The same as an ArviZ object, in four chains if ``draws`` is a multiple of four from 16 up."""
        values = as_chains(self.draw(draws, random_seed))
        return to_arviz(
            {"posterior": {self.variable: values}}, self.coords, {self.variable: list(self.coords)}
        )

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Means, standard deviations and intervals."""
        return self._table(prob, self.mean.size)

    def _table(self, prob: float, rows: int) -> pd.DataFrame:
        low, high = self._interval(prob, slice(0, rows))
        index = pd.MultiIndex.from_product(list(self.coords.values()), names=list(self.coords))[
            :rows
        ]
        columns = {"mean": self.mean.ravel()[:rows], "sd": self.sd.ravel()[:rows]}
        columns |= {f"{50 * (1 - prob):g}%": low, f"{50 * (1 + prob):g}%": high}
        return pd.DataFrame(columns, index if index.nlevels > 1 else index.get_level_values(0))

    def plot(self, ax: Axes | None = None, *, prob: float = 0.95, max_rows: int = 30) -> Axes:
        """Draw means and intervals; of the ``max_rows`` that are clearest from 0, if there are more."""
        import matplotlib.pyplot as plt

        table = self.summary(prob)
        shown = table.iloc[np.sort(np.argsort(-np.abs(self.mean / self.sd).ravel())[:max_rows])]
        ax = ax or plt.subplots(figsize=(6, 1.2 + 0.25 * len(shown)), layout="constrained")[1]
        heights = -np.arange(len(shown))
        ax.axvline(0, color="0.6", linewidth=0.8)
        ax.hlines(heights, shown.iloc[:, 2], shown.iloc[:, 3], color="C0")
        ax.plot(shown["mean"], heights, "o", color="C0", markersize=4)
        ax.set_yticks(heights, list(map(label_text, shown.index)), parse_math=False)
        note = f" ({len(shown)} of {len(table)})" if len(shown) < len(table) else ""
        ax.set_xlabel(f"{self.variable}: mean and {100 * prob:g}% interval{note}")
        return ax

    def _header(self) -> list[str]:
        checks = ", ".join(f"{name} {value:.4g}" for name, value in self.diagnostics.items())
        lines = [self._title, f"Method: {_METHOD_NAMES[self.method]} ({checks})"]
        if not self.converged:
            lines.append("NOT CONVERGED: do not rely on these figures.")
        # An estimate can take seconds, so a large fit shows it only once it has been asked for.
        solution = self._main.solution
        if not solution.exact or solution.latent.size <= 600 or "_evidence" in vars(self):
            with suppress(UnreliableEvidenceError, TooCostlyError):
                log, error, kind = self._evidence
                margin = "" if np.isnan(error) else f" +/- {error:.3f}"
                lines.append(f"Log evidence: {log:.3f}{margin} ({kind})")
        return lines

    def __repr__(self) -> str:
        rows = self.mean.size if self.mean.size <= 30 else 10
        rest = [f"... and {self.mean.size - rows} more: see summary()"] * (rows < self.mean.size)
        return "\n".join(
            [
                *self._header(),
                self._table(0.95, rows).to_string(float_format="{:.3g}".format),
                *rest,
            ]
        )
