"""A prior with fixed parameters, for NumPy callers."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_pcprior._distribution.univariate import Univariate
from pymc_pcprior._pytensor.numpy_function import as_numbers, numpy_function
from pymc_pcprior._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pymc_pcprior._distribution.law import Law


@lru_cache(maxsize=256)
def compiled(family: Law, method: str, n_inputs: int, **keywords: Any) -> Callable[..., Floats]:
    """One of the family's graph-building methods, as a function of arrays."""
    return numpy_function(partial(getattr(family, method), **keywords), n_inputs)


class FrozenLaw(Univariate):
    """A prior with the interface of a frozen ``scipy.stats`` distribution.

    Make one with a prior's ``frozen`` method. It evaluates the graphs that PyMC uses, and
    broadcasts its arguments against the parameters.
    """

    def __init__(self, family: Law, params: dict[str, Any]) -> None:
        self.family = family
        self.params = {name: as_numbers(name, value) for name, value in params.items()}
        self._shape = np.broadcast_shapes(*map(np.shape, self.params.values()))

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

    def _log_tail(self, x: ArrayLike, upper: bool) -> Floats:
        return self._evaluate("log_tail_anywhere", x, upper=upper)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self._evaluate("quantile", below, above)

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
