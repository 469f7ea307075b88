"""``pm.Truncated`` for the laws.

PyMC's generic version has the right density, but its transform knows nothing of the prior's
support or sampling cap, and its starting point can lie outside the bounds.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.distributions.truncated import TruncatedRV, _truncated
from pymc.logprob.transforms import IntervalTransform
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_pcprior._distribution.law import Law
from pymc_pcprior._distribution.random_variable import LawRV
from pymc_pcprior._pytensor.elementary import as_float64
from pymc_pcprior._pytensor.numpy_mode import for_numpy
from pymc_pcprior._pytensor.random import open_uniform


class TruncatedLawRV(TruncatedRV):
    """A truncated prior. Its inputs are those of the prior, then the two bounds."""

    def sampling_bounds(self, *inputs: Variable) -> tuple[TensorVariable, TensorVariable]:
        family = self.base_rv_op.family
        lower, upper = map(as_float64, inputs[-2:])
        highest = min(family.support[1], family.sampling_cap)
        return pt.maximum(lower, family.support[0]), pt.minimum(upper, highest)


def _truncated_quantile(
    family: Law, fraction: Any, params: Any, lower: TensorVariable, upper: TensorVariable
) -> TensorVariable:
    params = [as_float64(param) for param in params]

    def tail(upper_tail: bool) -> TensorVariable:
        at_lower, at_upper = (
            pt.exp(family.log_tail_anywhere(as_float64(bound), *params, upper=upper_tail))
            for bound in (lower, upper)
        )
        return (1 - fraction) * at_lower + fraction * at_upper

    return pt.clip(family.quantile(tail(False), tail(True), *params), lower, upper)


@_truncated.register(LawRV)
def _truncate_law(
    op: LawRV, lower: Any, upper: Any, size: Any, old_rng: Any, old_size: Any, *params: Any
) -> TensorVariable:
    lower = pt.as_tensor(-np.inf if lower is None else lower)
    upper = pt.as_tensor(np.inf if upper is None else upper)
    if rv_size_is_none(normalize_size_param(size)):
        size = pt.broadcast_shape(op(old_rng, old_size, *params), lower, upper)
    prior = op.rebuild_rv(*params, size=size)
    inputs = [*prior.owner.inputs, lower, upper]
    rng, size, *inner_params, lower, upper = inner = [variable.type() for variable in inputs]
    next_rng, fraction = open_uniform(rng, size)
    fraction = pt.specify_shape(fraction, prior.type.shape)
    draws = _truncated_quantile(op.family, fraction, inner_params, lower, upper)
    return TruncatedLawRV(
        base_rv_op=prior.owner.op,
        inputs=inner,
        outputs=[draws.astype(prior.dtype), next_rng],
        ndim_supp=0,
        max_n_steps=1,
    )(*inputs)


@_support_point.register(TruncatedLawRV)
def _truncated_median(op: TruncatedLawRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    _, size, *params, _, _ = inputs
    with for_numpy():
        median = _truncated_quantile(
            op.base_rv_op.family, 0.5, params, *op.sampling_bounds(*inputs)
        )
    return pt.full(size, median)


@_default_transform.register(TruncatedLawRV)
def _truncated_transform(op: TruncatedLawRV, rv: TensorVariable) -> IntervalTransform:
    return IntervalTransform(args_fn=op.sampling_bounds)
