"""Evaluate a graph with NumPy: at once, and from any number of threads.

``pytensor.function`` will not do. It switches the process's mode while it compiles, and all calls
of its result share one storage.
"""

import operator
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
from pytensor.tensor.subtensor import Subtensor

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


#: On NumPy's scalars these are ten times faster than the ufuncs, and follow the same rules.
_SCALAR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "true_divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "greater": operator.gt,
    "less_equal": operator.le,
    "greater_equal": operator.ge,
    "where": lambda condition, a, b: np.float64(a if condition else b),
}


def _implementation(node: Apply) -> Callable[..., Any]:
    """A function from the node's inputs to its output, or to a list if it has several."""
    if isinstance(node.op, Elemwise):
        if isinstance(node.op.scalar_op, Second):  # It would run element by element in Python.
            return lambda first, second: np.broadcast_arrays(first, second)[1].copy()
        name, arity, _ = getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
        # With a double among the inputs, NumPy and PyTensor agree on the type of the result.
        dtypes, [output] = {x.dtype for x in node.inputs}, node.outputs
        agree = output.dtype == "bool" or (output.dtype == "float64" and "float64" in dtypes)
        if agree and hasattr(np, name) and arity == len(node.inputs):
            # The checks of `Elemwise` cost more than a short array.
            scalar = not output.ndim and (name != "where" or output.dtype == "float64")
            return (scalar and _SCALAR_FUNCTIONS.get(name)) or getattr(np, name)
    if isinstance(node.op, Subtensor) and [type(i) is slice for i in node.op.idx_list] == [False]:
        return operator.getitem
    node.op.prepare_node(node, None, None, "py")

    is_tensor = [isinstance(x, TensorVariable) for x in node.inputs]

    def perform(*arguments: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        arrays = [
            np.asarray(x) if isinstance(x, np.generic) and t else x
            for x, t in zip(arguments, is_tensor, strict=True)
        ]
        node.op.perform(node, arrays, storage)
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
            nodes = graph.toposort()
            computed = [x for node in nodes for x in node.outputs]
            place = {
                x: i for i, x in enumerate(dict.fromkeys([*given, *computed, *graph.variables]))
            }
            self.constants = [x.data if isinstance(x, Constant) else None for x in place]
            self.constants = [x[()] if isinstance(x, np.ndarray) else x for x in self.constants]
            self.results = [place[x] for x in graph.outputs]
            self.steps = []
            last_use = {x: node for node in nodes for x in node.inputs if x not in graph.outputs}
            for node in nodes:
                function = _implementation(node)
                reads = [place[x] for x in node.inputs]
                write: Any = place[node.outputs[0]]
                known = [self.constants[i] for i in reads]
                if len(node.outputs) == 1 and all(value is not None for value in known):
                    self.constants[write] = function(*known)
                    continue
                if len(node.outputs) > 1:  # They have consecutive places.
                    write = slice(write, write + len(node.outputs))
                spent = [
                    place[x]
                    for x in node.inputs
                    if last_use.get(x) is node and getattr(x, "ndim", False)
                ]
                self.steps.append((function, reads, write, spent))
        self.n_given = len(given)

    def __call__(self, *arguments: Any) -> list[Any]:
        values = [
            *arguments,
            *(x.get_value() for x in self.shared),
            *self.constants[self.n_given :],
        ]
        with np.errstate(all="ignore"):  # Both branches of a `where` are evaluated.
            for function, reads, write, spent in self.steps:
                if len(reads) == 2:  # Nearly all are, and this halves the time for scalars.
                    values[write] = function(values[reads[0]], values[reads[1]])
                else:
                    values[write] = function(*[values[i] for i in reads])
                for i in spent:
                    values[i] = None
        return [values[i] for i in self.results]
