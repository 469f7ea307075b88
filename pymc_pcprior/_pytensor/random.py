"""Random draws for the inner graph of a ``SymbolicRandomVariable``."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Op, Variable
from pytensor.tensor import TensorVariable


def _draw(op: Op, rng: Variable, size: Any, *params: float) -> tuple[Variable, TensorVariable]:
    # `make_node` is the one way to get the next state that both PyTensor versions share.
    constants = (pt.constant(param, dtype="float64") for param in params)
    next_rng, draws = type(op)(dtype="float64").make_node(rng, size, *constants).outputs
    return next_rng, draws


def open_uniform(rng: Variable, size: Any) -> tuple[Variable, TensorVariable]:
    """Return the next generator state and uniform draws that exclude 0, as inverse CDFs need."""
    return _draw(pt.random.uniform, rng, size, 2.0**-54, 1.0)


def standard_normal(rng: Variable, size: Any) -> tuple[Variable, TensorVariable]:
    """Return the next generator state and standard normal draws."""
    return _draw(pt.random.normal, rng, size, 0.0, 1.0)
