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


def _implementation(node: Apply) -> Callable[..., Any]:
    """A function from the node's inputs to its output, or to a list if it has several."""
    if isinstance(node.op, Elemwise):
        if isinstance(node.op.scalar_op, Second):  # It would run element by element in Python.
            return lambda first, second: np.broadcast_arrays(first, second)[1].copy()
        name, arity, _ = getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
        # With a double among the inputs, NumPy and PyTensor agree on the type of the result.
        doubles = any(x.dtype == "float64" for x in node.inputs)
        doubles &= node.outputs[0].dtype in ("float64", "bool")
        if doubles and node.outputs[0].ndim and hasattr(np, name) and arity == len(node.inputs):
            return getattr(np, name)  # The checks of `Elemwise` cost more than a short array.
    node.op.prepare_node(node, None, None, "py")

    def perform(*arguments: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, list(arguments), storage)
        return storage[0][0] if len(storage) == 1 else [result for [result] in storage]

    return perform


class NumpyProgram:
    """A graph as a function from arrays of the inputs' types to a list of its outputs."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        with for_numpy(), np.errstate(all="ignore"):
            graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
            _SIMPLIFY.rewrite(graph)
            self.shared = [
                x for x in graph.inputs if isinstance(x, SharedVariable) and x not in inputs
            ]
            given = [*inputs, *self.shared]
            if missing := [x for x in graph.inputs if x not in given]:
                raise ValueError(f"The formula depends on {missing[0]}, which has no value.")
            # A call keeps each variable's value at this place in a list of its own.
            place = {x: i for i, x in enumerate(dict.fromkeys([*given, *graph.variables]))}
            self.constants = [x.data if isinstance(x, Constant) else None for x in place]
            self.results = [place[x] for x in graph.outputs]
            self.steps = []
            nodes = graph.toposort()
            last_use = {x: node for node in nodes for x in node.inputs if x not in graph.outputs}
            for node in nodes:
                function = _implementation(node)
                reads, writes = ([place[x] for x in xs] for xs in (node.inputs, node.outputs))
                known = [self.constants[i] for i in reads]
                if len(writes) == 1 and all(value is not None for value in known):
                    self.constants[writes[0]] = function(*known)
                else:
                    spent = [place[x] for x in node.inputs if last_use.get(x) is node]
                    self.steps.append((function, reads, writes, spent))
        self.n_given = len(given)

    def __call__(self, *arguments: Any) -> list[Any]:
        values = [
            *arguments,
            *(x.get_value() for x in self.shared),
            *self.constants[self.n_given :],
        ]
        with np.errstate(all="ignore"):  # Both branches of a `where` are evaluated.
            for function, reads, writes, spent in self.steps:
                result = function(*map(values.__getitem__, reads))
                if len(writes) == 1:
                    values[writes[0]] = result
                else:
                    for i, value in zip(writes, result, strict=True):
                        values[i] = value
                for i in spent:
                    values[i] = None
        return [values[i] for i in self.results]
