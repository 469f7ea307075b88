"""The scales on which the priors are sampled."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, LogTransform
from pytensor.tensor import TensorVariable

from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.opaque import opaque


class Asinh(LogTransform):
    """A two-sided log scale, which turns polynomial tails into exponential ones.

    It derives from ``LogTransform`` because ``pm.Mixture`` drops transforms of other types.
    """

    name = "asinh"

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.arcsinh(value)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.sinh(opaque(value))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        # The gradient of `backward` needs the cosh anyway. It overflows only where the sinh does.
        value = opaque(value)
        cosh = pt.cosh(value)
        log_cosh = pt.where(pt.isinf(cosh), pt.abs(value), pt.log(cosh))
        return with_derivatives(log_cosh, (value, pt.sinh(value) / cosh))


class Interval(IntervalTransform):
    """PyMC's interval transform between fixed bounds, either of which may be infinite."""

    def __init__(self, lower: float, upper: float) -> None:
        self.lower, self.upper = float(lower), float(upper)
        super().__init__(args_fn=self._bounds)

    def _bounds(self, *inputs: Any) -> tuple[TensorVariable | None, ...]:
        return tuple(
            pt.constant(bound, dtype=pytensor.config.floatX) if np.isfinite(bound) else None
            for bound in (self.lower, self.upper)
        )


class CappedLog(Interval):
    """``log(x - lower)``, bent near a distant ``upper`` so that samplers stay below it.

    It is the interval transform shifted to put 0 at ``x = lower + 1``, where samplers and
    optimisers expect ordinary values.
    """

    name = "cappedlog"

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        excess = value - self.lower
        return pt.log(excess) - pt.log1p(-excess / (self.upper - self.lower))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.lower + self._excess(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        excess = self._excess(value)
        slope = 1 - excess * (2 / (self.upper - self.lower))
        return with_derivatives(2 * pt.log(excess) - value, (value, slope))

    def _excess(self, value: TensorVariable) -> TensorVariable:
        decay = pt.exp(-value)
        excess = opaque(1 / (decay + 1 / (self.upper - self.lower)))
        return with_derivatives(excess, (value, decay * excess * excess))
