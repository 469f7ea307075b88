"""Draws as an ArviZ object."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray


def to_arviz(
    groups: Mapping[str, Mapping[str, NDArray[Any]]],
    coords: Mapping[str, Sequence[Any]] | None = None,
    dims: Mapping[str, list[str]] | None = None,
) -> Any:
    """An ``InferenceData`` under ArviZ 0 and a ``DataTree`` under ArviZ 1, as ``pm.sample`` gives.

    Sampled arrays have chain and draw as their first two axes.
    """
    import arviz as az  # Slow to import, and a fit does not need it.

    if az.__version__.startswith("0."):  # It would misread the nested form without complaint.
        return az.from_dict(**groups, coords=coords, dims=dims)
    return az.from_dict(groups, coords=coords, dims=dims)


def as_chains(draws: NDArray[Any]) -> NDArray[Any]:
    """Split the first axis into four chains if it divides evenly, so that ArviZ has an R-hat."""
    chains = 1 if len(draws) % 4 else 4
    return draws.reshape(chains, len(draws) // chains, *draws.shape[1:])
