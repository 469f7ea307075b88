"""Random draws for the inner graph of a ``SymbolicRandomVariable``."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable


def open_uniform(rng: Variable, size: Any) -> tuple[Variable, TensorVariable]:
    """Return the next generator state and uniform draws that exclude 0, as inverse CDFs need."""
    low, high = (pt.constant(bound, dtype="float64") for bound in (2.0**-54, 1.0))
    op = type(pt.random.uniform)(dtype="float64")
    # `make_node` is the one way to get the next state that both PyTensor versions share.
    next_rng, draws = op.make_node(rng, size, low, high).outputs
    return next_rng, draws
