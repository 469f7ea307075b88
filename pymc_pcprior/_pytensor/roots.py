"""Invert an increasing function inside a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.numpy_mode import BUILDING_FOR_NUMPY, NumpyProgram


def increasing_root(
    residual_and_slope: Callable[..., tuple[TensorVariable, TensorVariable]],
    start: TensorVariable,
    arguments: Sequence[TensorVariable],
    *,
    limit: float,
    n_steps: int,
) -> TensorVariable:
    """Solve ``residual(u, *arguments) = 0`` elementwise on ``|u| < limit``.

    Newton steps that leave the bracket, or are not finite, give way to bisection. The number of
    steps is fixed, because JAX cannot run a ``scan`` that stops early. Callers should give the
    root its implicit derivatives.
    """

    def step(
        u: TensorVariable, low: TensorVariable, high: TensorVariable, *fixed: TensorVariable
    ) -> tuple[TensorVariable, ...]:
        residual, slope = residual_and_slope(u, *fixed)
        # Formulas overflow at the ends of the range, so NaN means "too far out".
        beyond = pt.where(pt.isnan(residual), u > 0, residual > 0)
        low, high = pt.where(beyond, low, u), pt.where(beyond, u, high)
        newton = u - residual / slope
        # Bisecting on the asinh scale finds the order of magnitude first.
        middle = pt.sinh((pt.arcsinh(low) + pt.arcsinh(high)) / 2)
        return pt.where((newton >= low) & (newton <= high), newton, middle), low, high

    bound = pt.full(start.shape, np.float64(limit))
    state = [start, -bound, bound]
    if BUILDING_FOR_NUMPY.get():
        return _NumpyIteration(step, len(state), n_steps)(*state, *arguments)
    path, _, _ = pytensor.scan(
        step,
        outputs_info=state,
        non_sequences=list(arguments),
        n_steps=n_steps,
        return_updates=False,
    )
    return path[-1]


class _NumpyIteration(Op):
    """The loop for NumPy callers. Unlike ``scan``, it compiles no C and stops on convergence."""

    def __init__(self, step: Callable[..., Any], n_states: int, n_steps: int) -> None:
        self.step, self.n_states, self.n_steps = step, n_states, n_steps

    def make_node(self, *inputs: TensorVariable) -> Apply:
        inner = [variable.type() for variable in inputs]
        self.program = NumpyProgram(inner, self.step(*inner))
        return Apply(self, inputs, [inputs[0].type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        state, fixed = inputs[: self.n_states], inputs[self.n_states :]
        for _ in range(self.n_steps):
            previous, state = state[0], self.program(*state, *fixed)
            if (abs(state[0] - previous) <= 1e-11 * abs(previous)).all():
                break
        outputs[0][0] = state[0]
