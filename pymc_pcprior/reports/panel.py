"""One panel of prior, posterior and base model, on an axis that keeps heavy tails readable."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pymc_pcprior.laws.law import Law

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Map = Callable[[Any], NDArray[np.float64]]


def _scale(family: Law) -> tuple[Map, Map, str]:
    """The map from a value to its place on the axis, its inverse, and its name."""
    lower, upper = family.support
    if family.base == np.inf:  # Brings the base model in from infinity.
        power = family.reciprocal_power
        name = "reciprocal" if power == 1 else f"power -{power:g}"
        return (lambda x: -(x**-power)), (lambda u: np.abs(u) ** (-1 / power)), name
    if lower == -np.inf:
        return np.arcsinh, np.sinh, "asinh"
    if upper == np.inf and lower == 0 and family.base > 0:
        return np.log, np.exp, "log"
    return np.asarray, np.asarray, ""


def _ticks(forward: Map, backward: Map, low: float, high: float, base: float) -> list[float]:
    """Round values that are spread along the axis: the roundest are placed first."""
    targets = backward(np.linspace(low, high, 60))
    targets = targets[np.isfinite(targets) & (targets != 0)]
    decades = 10.0 ** np.floor(np.log10(np.abs(targets)))
    candidates = [base]
    for step in (10, 5, 2, 1, 0.5, 0.1, 0.01):
        candidates += sorted(set(np.round(targets / (step * decades)) * step * decades), key=abs, reverse=True)
    ticks: list[float] = []
    for value in candidates:
        place = forward(np.float64(value))
        if low <= place <= high and all(abs(place - forward(np.float64(t))) > (high - low) / 9 for t in ticks):
            ticks.append(value)
    return sorted(ticks)


def draw_panel(
    ax: Axes, family: Law, label: str, prior_cdf: Map, posterior_cdf: Map, span: Any, *, bins: int = 400
) -> None:
    """Draw both densities, per unit of the axis, over the values in ``span`` and the base value."""
    forward, backward, scale_name = _scale(family)
    with np.errstate(divide="ignore", invalid="ignore"):
        places = forward(np.append(span, family.base))
        margin = 0.04 * np.ptp(places)
        limits = forward(np.array(family.support, dtype=float))
        low, high = np.clip([places.min() - margin, places.max() + margin], *limits)
        for cdf, count, style in [
            (posterior_cdf, bins, {"label": "posterior", "fill": True, "alpha": 0.6, "color": "C0"}),
            (prior_cdf, 400, {"label": "prior", "color": "C1", "linewidth": 1.5, "baseline": None}),
        ]:
            edges = np.linspace(low, high, count + 1)
            ax.stairs(np.diff(cdf(backward(edges))) / np.diff(edges), edges, **style)
        ticks = _ticks(forward, backward, low, high, family.base)
        ax.set_xticks(forward(np.array(ticks)), [f"{t:.6g}".replace("inf", "\N{INFINITY}") for t in ticks])
    ax.axvline(float(places[-1]), color="0.25", linestyle="--", linewidth=1.2, label="base model")
    ax.set_xlabel(f"{label} ({scale_name} scale)" if scale_name else label, parse_math=False)
    ax.set(yticks=[], ylabel="density")
    ax.spines[["top", "right"]].set_visible(False)
