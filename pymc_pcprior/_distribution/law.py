"""The base class of the scalar distributions."""

from __future__ import annotations

import hashlib
import pickle
from functools import cached_property
from inspect import Signature, signature
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import Distribution
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_pcprior._distribution.frozen import FrozenLaw
from pymc_pcprior._distribution.random_variable import LawRV
from pymc_pcprior._distribution.transforms import Asinh, CappedLog, Interval
from pymc_pcprior._pytensor.elementary import as_float64
from pymc_pcprior._pytensor.opaque import opaque
from pymc_pcprior._pytensor.random import open_uniform
from pymc_pcprior._typing import Floats

_DIST_KEYWORDS = {"dims", "initval", "return_next_rng", "rng", "shape", "size"}


class Law(Distribution):
    """A law on the real line, given by graphs for its density, tails and quantiles.

    Calling the class makes a random variable, as everywhere in PyMC. An *instance*, made by
    :meth:`family`, is the law with its options fixed, and its methods build the graphs.
    """

    #: The parameter's usual name, for plots and messages.
    parameter: str = "x"
    support: tuple[float, float] = (-np.inf, np.inf)
    #: The value that gives the simplest model.
    base: float
    #: Whether rounding spoils the matching likelihood at large values. See :attr:`sampling_cap`.
    capped = False

    #: If the base value is infinite, plots use this power of the reciprocal as their axis.
    reciprocal_power: float = 1.0
    #: The type of a draw, if it is not PyTensor's ``floatX``.
    dtype: str | None = None

    def configure(self) -> None:
        """Take the family's options, if it has any, as keywords."""

    def log_density(self, x: TensorVariable, *params: Any) -> TensorVariable:
        """The log-density at points of the support."""
        raise NotImplementedError

    def log_tail(self, x: TensorVariable, *params: Any, upper: bool) -> TensorVariable:
        """The log-probability below ``x``, or above it, at points inside the support."""
        raise NotImplementedError

    def quantile(
        self, below: TensorVariable, above: TensorVariable, *params: Any
    ) -> TensorVariable:
        """The point with these probabilities on each side. Having both keeps both tails exact."""
        raise NotImplementedError

    def draw(self, rng: Variable, size: Any, *params: Any) -> tuple[Variable, TensorVariable]:
        """The generator's next state, and draws."""
        next_rng, below = open_uniform(rng, size)
        return next_rng, self.quantile(below, 1 - below, *params)

    def start(self, *params: Any) -> TensorVariable:
        """Where samplers start."""
        return as_float64(self.base)

    def checked(self, result: TensorVariable, *params: Any) -> TensorVariable:
        """Return ``result``, guarded against invalid parameters."""
        return result

    def derived(self, x: TensorVariable) -> dict[str, TensorVariable]:
        """Quantities to report beside the variable, keyed by a template for their names."""
        return {}

    def remark(self, draws: Floats) -> str:
        """What a summary should say about these posterior draws, if anything."""
        return ""

    @property
    def sampling_cap(self) -> float:
        """Samplers stay below this value.

        The likelihoods subtract log-gammas of the parameter. At these values that leaves an error
        for each observation of 1e-7 in double precision, and 2e-4 in single.
        """
        if not self.capped:
            return np.inf
        return 1e8 if pytensor.config.floatX == "float64" else 1e3

    @cached_property
    def transform(self) -> Transform | None:
        """The scale on which samplers move."""
        lower, upper = self.support
        if self.sampling_cap < upper:
            return CappedLog(lower, self.sampling_cap)
        if (lower, upper) == (-np.inf, np.inf):
            return Asinh()
        if (lower, upper) == (0, np.inf):
            return transforms.log
        return Interval(lower, upper)

    def log_density_anywhere(self, x: TensorVariable, *params: Any) -> TensorVariable:
        """The log-density on the whole line."""
        lower, upper = self.support
        x = opaque(x)
        # An end belongs to the support only if it is the base value.
        outside = pt.as_tensor(np.array(False))
        if np.isfinite(lower):
            outside |= x < lower if lower == self.base else x <= lower
        if np.isfinite(upper):
            outside |= x > upper if upper == self.base else x >= upper
        inside = self.log_density(self._safe(x, outside), *params)
        return pt.where(outside | pt.isinf(x), -np.inf, inside)

    def log_tail_anywhere(self, x: TensorVariable, *params: Any, upper: bool) -> TensorVariable:
        """The log-CDF, or the log of its complement, on the whole line."""
        below, above = x <= self.support[0], x >= self.support[1]
        empty, whole = (above, below) if upper else (below, above)
        inside = self.log_tail(self._safe(x, below | above), *params, upper=upper)
        return pt.where(empty, -np.inf, pt.where(whole, 0.0, inside))

    def _safe(self, x: TensorVariable, outside: TensorVariable) -> TensorVariable:
        # Both branches of a `where` are differentiated, so each needs a valid input.
        lower, upper = self.support
        step = min(0.75, (upper - lower) / 3)
        interior = lower + step if np.isfinite(lower) else min(upper - step, 1.0)
        return pt.where(outside, np.float64(interior), x)

    @classmethod
    def family(cls, **options: Any) -> Self:
        """Return the law with these options."""
        family = object.__new__(cls)
        family.configure(**options)
        family._identity = hashlib.sha256(pickle.dumps(sorted(options.items()))).digest()
        family.options = [
            f"{key}={value!r}" for key, value in options.items() if np.isscalar(value)
        ]
        return family

    @classmethod
    def resolve(cls, *args: Any, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        """Check a caller's arguments, and return the law and its parameters by name."""
        return cls.family(*args, **kwargs), {}

    @classmethod
    def parse(cls, *args: Any, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        """:meth:`resolve`, with an error that lists the arguments if these do not fit."""
        accepted = _signature(cls)
        try:
            accepted.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(accepted.parameters)
            raise TypeError(f"{cls.__name__}: {error}. Its own arguments are {names}.") from None
        return cls.resolve(*args, **kwargs)

    @classmethod
    def dist(cls, *args: Any, **kwargs: Any) -> TensorVariable:
        """Make a random variable that belongs to no model."""
        for_pymc = {key: kwargs.pop(key) for key in _DIST_KEYWORDS & kwargs.keys()}
        family, params = cls.parse(*args, **kwargs)
        return super(Law, _LawBuilder).dist(list(params.values()), family=family, **for_pymc)

    @classmethod
    def frozen(cls, *args: Any, **kwargs: Any) -> FrozenLaw:
        """Make the prior as an object like those of ``scipy.stats``."""
        return FrozenLaw(*cls.parse(*args, **kwargs))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash((type(self), self._identity))

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the class, which makes a random variable.
        return _restore_family, (type(self), vars(self))


def _signature(cls: type[Law]) -> Signature:
    """The arguments of ``resolve``, and those of ``configure`` if it passes options on."""
    own = signature(cls.resolve).parameters.values()
    named = [p for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    _, *options = signature(cls.configure).parameters.values()
    keywords = [p.replace(kind=max(p.kind, p.KEYWORD_ONLY)) for p in options]
    return Signature(named + keywords * (len(named) < len(own)))


def _restore_family(cls: type[Law], state: dict[str, Any]) -> Law:
    family = object.__new__(cls)
    for name, value in state.items():
        setattr(family, name, value)
    return family


class _LawBuilder(Law):
    # PyMC's metaclass resets these two in every subclass, so families borrow them from here.
    rv_type = LawRV
    rv_op = LawRV.build
