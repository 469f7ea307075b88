"""A linear recursion as one Op. As a scan, its gradient is many times slower in C and Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from pymc_pcprior._typing import Floats


class LinearRecursion(Op):
    """``x[t] = u[t] + rho[0] x[t - 1] + ... + rho[p - 1] x[t - p]``, with zeros before the start."""

    __props__ = ()
    gufunc_signature = "(p),(n)->(n)"

    def make_node(self, rho: Any, u: Any) -> Apply:
        rho, u = (pt.as_tensor(x, ndim=1).astype("float64") for x in (rho, u))
        return Apply(self, [rho, u], [u.type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        rho, u = inputs
        outputs[0][0] = scipy.signal.lfilter([1.0], np.append(1.0, -rho), u)

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1][1:]  # The input shapes come last in both PyTensor versions.

    def pullback(self, inputs: Any, outputs: Any, cotangents: list[Variable]) -> list[Variable]:
        (rho, _), [x] = inputs, outputs
        adjoint = self(rho, cotangents[0][::-1])[::-1]
        lags = range(1, pt.get_vector_length(rho) + 1)
        return [pt.stack([(adjoint[lag:] * x[:-lag]).sum() for lag in lags]), adjoint]

    L_op = pullback  # Its name in PyTensor 2.


linear_recursion = LinearRecursion()


@register_funcify_default_op_cache_key(LinearRecursion)
def _for_numba(op: LinearRecursion, **kwargs: Any) -> Callable[[Floats, Floats], Floats]:
    @numba_njit
    def recursion(rho: Floats, u: Floats) -> Floats:
        x = np.empty(u.size)
        for t in range(u.size):
            total = u[t]
            for lag in range(min(t, rho.size), 0, -1):
                total += rho[lag - 1] * x[t - lag]
            x[t] = total
        return x

    return recursion


@node_rewriter([LinearRecursion])
def _as_scan(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    def step(u: TensorVariable, past: TensorVariable, rho: TensorVariable) -> TensorVariable:
        return pt.specify_shape(pt.concatenate([[u + rho @ past], past[:-1]]), past.type.shape)

    rho, u = node.inputs
    states = pytensor.scan(step, [u], [pt.zeros_like(rho)], [rho], return_updates=False)
    return [pt.specify_shape(states[:, 0], u.type.shape)]


optdb.register("linear_recursion_as_scan", in2out(_as_scan), "jax", position=0.05)
