"""Evaluate a graph with NumPy: at once, and from any number of threads.

``pytensor.function`` will not do. It switches the process's mode while it compiles, and all calls
of its result share one storage.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import MergeOptimizer, SequentialGraphRewriter, in2out
from pytensor.scalar import Second
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_pcprior._pytensor.derivatives import drop_known_derivatives
from pymc_pcprior._pytensor.opaque import drop_opaque

#: Whether this thread is inside :func:`for_numpy`.
BUILDING_FOR_NUMPY = ContextVar("building_for_numpy", default=False)
# PyTensor saves and restores global flags as it builds, so two builds at once would corrupt them.
_BUILD_LOCK = threading.RLock()


@contextmanager
def for_numpy() -> Iterator[None]:
    """A context for building graphs that Python will evaluate. Their loops need no compiler."""
    token = BUILDING_FOR_NUMPY.set(True)
    try:
        with _BUILD_LOCK:
            yield
    finally:
        BUILDING_FOR_NUMPY.reset(token)


@node_rewriter([pt.clip])
def _clip_by_ufuncs(fgraph: Any, node: Apply) -> list[TensorVariable]:
    # Under NumPy, `clip` runs element by element in Python.
    x, low, high = node.inputs
    return [pt.minimum(pt.maximum(x, low), high).astype(node.outputs[0].dtype)]


_SIMPLIFY = SequentialGraphRewriter(
    in2out(drop_known_derivatives, drop_opaque, _clip_by_ufuncs), MergeOptimizer()
)
NUMPY_MODE = Mode("py", _SIMPLIFY)


def _implementation(node: Apply) -> Callable[..., Sequence[Any]]:
    """A function from the node's inputs to its outputs."""
    if isinstance(node.op, Elemwise):
        if isinstance(node.op.scalar_op, Second):  # It would run element by element in Python.
            return lambda first, second: [np.broadcast_arrays(first, second)[1].copy()]
        name, arity, _ = getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
        # With a double among the inputs, NumPy and PyTensor agree on the type of the result.
        doubles = any(x.dtype == "float64" for x in node.inputs)
        doubles &= node.outputs[0].dtype in ("float64", "bool")
        if doubles and node.outputs[0].ndim and hasattr(np, name) and arity == len(node.inputs):
            ufunc = getattr(np, name)  # The checks of `Elemwise` cost more than a short array.
            return lambda *arguments: [ufunc(*arguments)]
    node.op.prepare_node(node, None, None, "py")

    def perform(*arguments: Any) -> list[Any]:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, list(arguments), storage)
        return [result for [result] in storage]

    return perform


class NumpyProgram:
    """A graph as a function from arrays of the inputs' types to a list of its outputs."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        with for_numpy():
            graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
            _SIMPLIFY.rewrite(graph)
            nodes = graph.toposort()
            last_use = {x: node for node in nodes for x in node.inputs if x not in graph.outputs}
            self.steps = [
                (_implementation(node), node, {x for x in node.inputs if last_use.get(x) is node})
                for node in nodes
            ]
        self.inputs, self.outputs = list(inputs), graph.outputs
        self.constants = {x: x.data for x in graph.variables if isinstance(x, Constant)}
        self.shared = [x for x in graph.inputs if isinstance(x, SharedVariable)]
        if missing := [x for x in graph.inputs if x not in [*self.inputs, *self.shared]]:
            raise ValueError(f"The formula depends on {missing[0]}, which has no value.")

    def __call__(self, *arguments: Any) -> list[Any]:
        values = self.constants | {x: x.get_value() for x in self.shared}
        values.update(zip(self.inputs, arguments, strict=True))
        with np.errstate(all="ignore"):  # Both branches of a `where` are evaluated.
            for function, node, spent in self.steps:
                results = function(*[values[x] for x in node.inputs])
                values.update(zip(node.outputs, results, strict=True))
                for x in spent:
                    del values[x]
        return [values[x] for x in self.outputs]
