"""A PyTensor mode that evaluates graphs with NumPy, and so starts at once."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, Op, node_rewriter
from pytensor.graph.rewriting.basic import MergeOptimizer, SequentialGraphRewriter, in2out
from pytensor.scalar import Second
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from pymc_pcprior._pytensor.derivatives import drop_known_derivatives
from pymc_pcprior._pytensor.opaque import drop_opaque


class _NumpyCall(Op):
    """An elementwise step without the checks of ``Elemwise``, which cost more than a short array."""

    def __init__(self, function: Any, result_type: Any) -> None:
        self.function, self.result_type = function, result_type

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [self.result_type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.function(*inputs)


def _broadcast_second(first: Any, second: Any) -> Any:
    return np.broadcast_arrays(first, second)[1].copy()


@node_rewriter([Elemwise])
def _call_numpy(fgraph: Any, node: Apply) -> list[TensorVariable] | None:
    if isinstance(node.op.scalar_op, Second):  # It would run element by element in Python.
        return [_NumpyCall(_broadcast_second, node.outputs[0].type)(*node.inputs)]
    name, arity, _ = (
        node.op.nfunc_spec or getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
    )
    result = node.outputs[0]
    # With a double among the inputs, NumPy and PyTensor agree on the type of the result.
    doubles = any(x.dtype == "float64" for x in node.inputs) and result.dtype in ("float64", "bool")
    if not (doubles and result.ndim and hasattr(np, name) and arity == len(node.inputs)):
        return None
    return [_NumpyCall(getattr(np, name), result.type)(*node.inputs)]


@node_rewriter([DimShuffle])
def _reshape_constants(fgraph: Any, node: Apply) -> list[TensorVariable] | None:
    [x], [result] = node.inputs, node.outputs
    if not (isinstance(x, Constant) and x.ndim == 0):
        return None
    return [result.type.make_constant(np.reshape(x.data, result.type.shape))]


@node_rewriter([pt.clip])
def _clip_by_ufuncs(fgraph: Any, node: Apply) -> list[TensorVariable]:
    # Under NumPy, `clip` runs element by element in Python.
    x, low, high = node.inputs
    return [pt.minimum(pt.maximum(x, low), high).astype(node.outputs[0].dtype)]


NUMPY_MODE = Mode(
    "py",
    SequentialGraphRewriter(
        in2out(drop_known_derivatives, drop_opaque, _clip_by_ufuncs),
        MergeOptimizer(),
        in2out(_reshape_constants, _call_numpy),
    ),
)


def for_numpy() -> AbstractContextManager[Any]:
    """A context for graphs that Python will evaluate. Their loops then need no compiler."""
    return pytensor.config.change_flags(mode=NUMPY_MODE)
