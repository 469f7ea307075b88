"""A prior with fixed parameters, for NumPy callers."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_pcprior._pytensor.numpy_function import as_numbers, numpy_function
from pymc_pcprior._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pymc_pcprior._distribution.law import Law


@lru_cache(maxsize=256)
def compiled(family: Law, method: str, n_inputs: int, **keywords: Any) -> Callable[..., Floats]:
    """One of the family's graph-building methods, as a function of arrays."""
    return numpy_function(partial(getattr(family, method), **keywords), n_inputs)


class FrozenLaw:
    """A prior with the interface of a frozen ``scipy.stats`` distribution.

    Make one with a prior's ``frozen`` method. It evaluates the graphs that PyMC uses, and
    broadcasts its arguments against the parameters.
    """

    def __init__(self, family: Law, params: dict[str, Any]) -> None:
        self.family = family
        self.params = {name: as_numbers(name, value) for name, value in params.items()}

    def __repr__(self) -> str:
        arguments = [
            f"{name}={np.array2string(np.asarray(value), formatter={'float': '{:.4g}'.format})}"
            for name, value in self.params.items()
        ]
        return f"{type(self.family).__name__}({', '.join([*arguments, *self.family.options])})"

    def _evaluate(self, method: str, *arguments: ArrayLike, **keywords: Any) -> Floats:
        inputs = (*arguments, *self.params.values())
        return compiled(self.family, method, len(inputs), **keywords)(*inputs)

    def support(self) -> tuple[float, float]:
        """The ends of the support."""
        return self.family.support

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log-density."""
        return self._evaluate("log_density_anywhere", x)

    def pdf(self, x: ArrayLike) -> Floats:
        """The density."""
        return np.exp(self.logpdf(x))

    def logcdf(self, x: ArrayLike) -> Floats:
        """The log-probability of a value below ``x``."""
        return self._evaluate("log_tail_anywhere", x, upper=False)

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability of a value below ``x``."""
        return np.exp(self.logcdf(x))

    def logsf(self, x: ArrayLike) -> Floats:
        """The log-probability of a value above ``x``."""
        return self._evaluate("log_tail_anywhere", x, upper=True)

    def sf(self, x: ArrayLike) -> Floats:
        """The probability of a value above ``x``."""
        return np.exp(self.logsf(x))

    def ppf(self, q: ArrayLike) -> Floats:
        """The point with probability ``q`` below it; NaN if ``q`` is not a probability."""
        return self._quantile(np.asarray(q, float), 1 - np.asarray(q, float))

    def isf(self, q: ArrayLike) -> Floats:
        """The point with probability ``q`` above it; NaN if ``q`` is not a probability."""
        return self._quantile(1 - np.asarray(q, float), np.asarray(q, float))

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        valid = (below >= 0) & (above >= 0)
        return np.where(valid, self._evaluate("quantile", below, above), np.nan)[()]

    def median(self) -> Floats:
        """The median."""
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Floats, Floats]:
        """The equal-tailed interval that holds this much probability."""
        mass = np.asarray(confidence, float)
        if not np.all((mass >= 0) & (mass <= 1)):
            raise ValueError(f"confidence must lie in [0, 1], got {mass}.")
        return self.ppf((1 - mass) / 2), self.isf((1 - mass) / 2)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """Independent draws. ``random_state`` is a seed or a NumPy generator."""
        shape = np.broadcast_shapes(*map(np.shape, self.params.values()))
        # With bounds of the parameters' shape, NumPy refuses a size that would share draws.
        return self.ppf(np.random.default_rng(random_state).uniform(2.0**-54, np.ones(shape), size))

    def plot(self, ax: Axes | None = None, *, mass: float = 0.9, **line: Any) -> Axes:
        """Draw the density over the ``mass`` of the prior that has the least extreme values.

        Other keywords go to ``Axes.plot``.
        """
        import matplotlib.pyplot as plt

        if any(np.size(value) > 1 for value in self.params.values()):
            raise ValueError("plot draws one prior: freeze it with scalar parameters.")
        # Only infinite ends are cut.
        cut = np.isinf(self.support())
        left_out = (1 - mass) * cut / max(cut.sum(), 1)
        low, high = np.where(cut, self.ppf([left_out[0], 1 - left_out[1]]), self.support())
        ax = ax or plt.gca()
        if ax.lines:  # Span at least as much as the curves already there.
            low, high = min(low, ax.dataLim.x0), max(high, ax.dataLim.x1)
        x = np.linspace(low, high, 403)[1:-1]  # A density can be infinite at an end.
        ax.plot(x, self.pdf(x), **{"label": repr(self), **line})
        ax.set(xlabel=self.family.parameter, ylabel="density")
        ax.autoscale(axis="y")
        ax.set_ylim(bottom=0)
        ax.legend(frameon=False, fontsize="small")
        return ax


class FrozenPCPrior(FrozenLaw):
    """A frozen PC prior, which also has a rate and a distance."""

    @property
    def theta(self) -> Floats:
        """The rate on the distance scale."""
        return self.params["theta"]

    def distance(self, x: ArrayLike) -> Floats:
        """The distance from the base model; NaN outside the support."""
        return compiled(self.family, "distance_anywhere", 1)(x)
