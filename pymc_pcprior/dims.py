"""The priors for ``pymc.dims`` models, whose variables broadcast by dimension name."""

from typing import Any

from pymc.dims.distributions.core import DimDistribution
from pymc.dims.distributions.transforms import DimTransform
from pymc.logprob.transforms import Transform
from pytensor.xtensor import as_xtensor
from pytensor.xtensor import random as xrandom
from pytensor.xtensor.type import XTensorVariable

import pymc_pcprior as pcp
from pymc_pcprior.laws.law import Law, LawRV

_MODEL_KEYWORDS = {"default_transform", "dims", "initval", "model", "observed", "total_size", "transform"}


class _ElementwiseTransform(DimTransform):
    def __init__(self, transform: Transform) -> None:
        self.transform = transform
        self.name = transform.name

    def forward(self, value: XTensorVariable, *inputs: Any) -> XTensorVariable:
        return as_xtensor(self.transform.forward(value.values), dims=value.dims)

    def backward(self, value: XTensorVariable, *inputs: Any) -> XTensorVariable:
        return as_xtensor(self.transform.backward(value.values), dims=value.dims)

    def log_jac_det(self, value: XTensorVariable, *inputs: Any) -> XTensorVariable:
        return as_xtensor(self.transform.log_jac_det(value.values), dims=value.dims)


class DimLaw(DimDistribution):
    """Base class of a prior in a ``pymc.dims`` model. A subclass names its ``prior``."""

    prior: type[Law]

    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> XTensorVariable:
        own = {key: kwargs.pop(key) for key in _MODEL_KEYWORDS & kwargs.keys()}
        family, params = cls.prior.resolve(*args, **kwargs)
        if own.get("observed") is None:
            own.setdefault("default_transform", _ElementwiseTransform(family.transform))
        return super().__new__(cls, name, _resolved=(family, params), **own)

    @classmethod
    def dist(
        cls, *args: Any, dim_lengths: Any = None, _resolved: Any = None, **kwargs: Any
    ) -> XTensorVariable:
        """Make a random variable that belongs to no model."""
        family, params = _resolved or cls.prior.resolve(*args, **kwargs)
        return super().dist(list(params.values()), dim_lengths=dim_lengths, family=family)

    @classmethod
    def xrv_op(cls, *params: XTensorVariable, family: Law, **kwargs: Any) -> Any:
        core = LawRV.build(*(param.values for param in params), family=family)
        return xrandom.as_xrv(core.owner.op)(*params, **kwargs)


def __getattr__(name: str) -> type[DimLaw]:
    """Give each of the package's priors under its usual name."""
    prior = getattr(pcp, name, None)
    if not (isinstance(prior, type) and issubclass(prior, Law)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    attributes = {"prior": prior, "__doc__": prior.__doc__, "__module__": __name__}
    return globals().setdefault(name, type(name, (DimLaw,), attributes))
