"""The PC law: an exponential distribution on the distance from a base model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.dist_math import check_parameters
from pytensor.graph import Variable
from pytensor.tensor import TensorConstant, TensorVariable

import pymc_pcprior.laws.truncated  # noqa: F401  (registers the priors with pm.Truncated)
from pymc_pcprior.graph.derivatives import with_derivatives
from pymc_pcprior.graph.elementary import as_float64, log_one_minus_exp
from pymc_pcprior.graph.numpy_function import as_numbers, as_parameter
from pymc_pcprior.graph.roots import increasing_root
from pymc_pcprior.laws.law import Law
from pymc_pcprior.priors.calibration import rate_for_tail
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.laws.frozen import Floats, FrozenPCPrior, compiled
from pymc_pcprior.priors.sides import Side

# Stands in for an infinite bound on one side of two, where inf would make gradients NaN.
_FAR = 1e150


class PCPrior(Law):
    r"""Base class of the penalised-complexity priors.

    The distance :math:`d(x) = \sqrt{2\,\mathrm{KLD}}` from the base model has an exponential
    distribution with rate :math:`\theta`, truncated at its largest value :math:`D`:

    .. math:: \pi(x) = \frac{\theta e^{-\theta d(x)}}{1 - e^{-\theta D}} \, |d'(x)|.

    If the base value lies inside the support, each side of it has half the mass.
    A family sets ``support`` and ``base`` and defines :meth:`distance`.

    Parameters
    ----------
    theta : tensor_like of float, optional
        The rate. Larger values shrink harder towards the base model.
    threshold, tail_prob : array_like of float, optional
        In place of ``theta``: the prior probability ``tail_prob`` of being further from the base
        model than ``threshold`` is.
    """

    #: The distance at the end of the support; a pair (below, above) if the two sides differ.
    max_distance: float | tuple[float, float] = np.inf
    #: ``theta``, or ``threshold`` and ``tail_prob``, for when the caller gives none.
    default: Any = None
    #: Newton steps for a quantile. Lower it only for a distance that is known to need fewer.
    solver_steps: int = 50

    def distance(self, x: TensorVariable) -> TensorVariable | Distance:
        """The distance from the base model, elementwise. It must grow away from ``base``."""
        raise NotImplementedError(f"{type(self).__name__} must define `distance`.")

    @classmethod
    def resolve(
        cls,
        theta: Any = None,
        *,
        threshold: ArrayLike | None = None,
        tail_prob: ArrayLike | None = None,
        **options: Any,
    ) -> tuple[Self, dict[str, Any]]:
        family = cls.family(**options)
        return family, {"theta": family.rate(theta, threshold, tail_prob)}

    @classmethod
    def frozen(cls, *args: Any, **kwargs: Any) -> FrozenPCPrior:
        """Make the prior as an object like those of ``scipy.stats``."""
        return FrozenPCPrior(*cls.resolve(*args, **kwargs))

    def rate(self, theta: Any = None, threshold: Any = None, tail_prob: Any = None) -> Any:
        """Check the caller's arguments and return the rate that they ask for."""
        n_given = (threshold is not None) + (tail_prob is not None)
        if theta is not None and n_given:
            raise ValueError("Give either theta > 0, or threshold with tail_prob, but not both.")
        if n_given == 1:
            raise ValueError("threshold and tail_prob in (0, 1) go together: give both.")
        if n_given == 2:
            return self._calibrate(as_numbers("threshold", threshold), as_numbers("tail_prob", tail_prob))
        if theta is None:
            if self.default is None:
                raise ValueError(
                    f"{type(self).__name__} has no default that suits all data. Give threshold and "
                    "tail_prob, the probability of being further from the base model than "
                    "threshold; or give theta."
                )
            return self.rate(**self.default)
        return as_parameter("theta", theta, lower=0)

    def _calibrate(self, threshold: Floats, tail_prob: Floats) -> Floats:
        lower, upper = self.support
        if not np.all((threshold > lower) & (threshold < upper) & (threshold != self.base)):
            raise ValueError(
                f"threshold must lie in ({lower:g}, {upper:g}) and differ from the base value "
                f"{self.base:g}, got {threshold}."
            )
        distance = compiled(self, "distance_anywhere", 1)(threshold)
        bounds = [side.max_distance for side in self.sides]
        solve = np.vectorize(lambda d, p: rate_for_tail(d, p, bounds), otypes=[float])
        return solve(distance, tail_prob)[()]

    @cached_property
    def sides(self) -> list[Side]:
        """The one or two sides of the base value, in increasing order."""
        lower, upper = self.support
        if not lower <= self.base <= upper:
            raise ValueError(f"base must lie in [{lower:g}, {upper:g}], got {self.base:g}.")
        bounds = np.broadcast_to(self.max_distance, 2)
        return [
            Side(float(self.base), float(end), float(bound))
            for end, bound in zip(self.support, bounds, strict=True)
            if end != self.base
        ]

    @property
    def _bounded(self) -> bool:
        return any(np.isfinite(side.max_distance) for side in self.sides)

    def _by_side(self, above: TensorVariable, pick: Callable[[Side], Any]) -> TensorVariable:
        low, high = (pick(self.sides[i]) for i in (0, -1))
        if len(self.sides) == 1 or (isinstance(low, float) and low == high):
            return as_float64(high)
        return pt.where(above, as_float64(high), as_float64(low))

    def _bound(self, above: TensorVariable) -> TensorVariable:
        return self._by_side(above, lambda side: min(side.max_distance, _FAR))

    def measure(self, x: TensorVariable) -> Distance:
        """The family's :class:`Distance` with nothing left out."""
        result = self.distance(x)
        given = result if isinstance(result, Distance) else Distance(result)
        return given.completed(x, self._bound(x >= self.base))

    def distance_anywhere(self, x: TensorVariable) -> TensorVariable:
        """The distance on the whole line, NaN outside the support."""
        distance = self.measure(x).value
        for side in self.sides:
            distance = pt.where(pt.eq(x, side.end), np.float64(side.max_distance), distance)
        distance = pt.where(pt.eq(x, self.base), 0.0, distance)
        return pt.where((x < self.support[0]) | (x > self.support[1]), np.nan, distance)

    def _log_side_mass(self, above: TensorVariable, theta: TensorVariable) -> Any:
        return log_one_minus_exp(-theta * self._bound(above)) if self._bounded else 0

    def log_density(self, x: TensorVariable, theta: TensorVariable) -> TensorVariable:
        distance, _, log_slope, _ = self.measure(x)
        if len(self.sides) == 2:
            distance = distance * pt.neq(x, self.base)  # No pull to either side at the kink.
        constant = pt.log(theta / len(self.sides)) - self._log_side_mass(x >= self.base, theta)
        return constant - theta * distance + log_slope

    def log_tail(self, x: TensorVariable, theta: TensorVariable, *, upper: bool) -> TensorVariable:
        distance, _, _, headroom = self.measure(x)
        above = x >= self.base
        log_mass = self._log_side_mass(above, theta)
        log_further = -theta * distance - log_mass
        if self._bounded:
            log_further += log_one_minus_exp(-theta * headroom)
        if len(self.sides) == 2:
            outwards = above if upper else ~above
            return pt.where(outwards, log_further - np.log(2), pt.log1p(-pt.exp(log_further) / 2))
        if upper == (self.sides[0].end > self.base):
            return log_further
        return log_one_minus_exp(-theta * distance) - log_mass

    def quantile(
        self, below: TensorVariable, above: TensorVariable, theta: TensorVariable
    ) -> TensorVariable:
        # `further` and `nearer` split the mass of the side that holds the quantile.
        upper_side = below >= above
        if len(self.sides) == 2:
            further, nearer = 2 * pt.minimum(below, above), pt.abs(below - above)
        else:
            further, nearer = (above, below) if self.sides[0].end > self.base else (below, above)
        reach = theta * self._bound(upper_side)
        mass = -pt.expm1(-reach)
        from_base = -pt.log1p(-pt.minimum(nearer * mass, 0.5))
        from_end = -pt.log(pt.exp(-reach) + further * mass)
        distance = pt.where(nearer * mass < 0.5, from_base, from_end) / theta
        log_odds = pt.log(further * mass) + reach
        headroom = (pt.maximum(log_odds, 0) + pt.log1p(pt.exp(-pt.abs(log_odds)))) / theta

        x = self.inverse(distance, headroom, upper_side)
        x = pt.where(pt.eq(nearer, 0), np.float64(self.base), x)
        slope = 1 / self.measure(x).slope
        # Rounding must not put a draw on an open end of the support.
        x = pt.clip(x, *np.nextafter(self.support, self.support[::-1]))
        for end, tail in zip(self.support, (below, above), strict=True):
            x = pt.where(pt.eq(tail, 0), np.float64(end), x)
        return with_derivatives(x, (distance, slope))

    def inverse(
        self, distance: TensorVariable, headroom: TensorVariable, above: TensorVariable
    ) -> TensorVariable:
        """The point at this distance, above or below the base. Override it with a closed form."""

        def score(distance: TensorVariable, headroom: TensorVariable) -> TensorVariable:
            return pt.log(distance) - pt.log(headroom) if self._bounded else pt.log(distance)

        def residual_and_slope(
            u: TensorVariable, target: TensorVariable, above: TensorVariable
        ) -> tuple[TensorVariable, TensorVariable]:
            value, _, log_slope, room = self.measure(self._by_side(above, lambda side: side.point(u)))
            speed = pt.exp(log_slope + self._by_side(above, lambda side: side.log_stretch(u)))
            return score(value, room) - target, speed / value + speed / room

        target = score(distance, headroom)
        root = increasing_root(
            residual_and_slope, pt.zeros_like(target), [target, above], limit=709, n_steps=self.solver_steps
        )
        return self._by_side(above, lambda side: side.point(root))

    def start(self, theta: TensorVariable) -> TensorVariable:
        half = as_float64(0.5)
        return super().start() if len(self.sides) == 2 else self.quantile(half, half, theta)

    def checked(self, result: TensorVariable, theta: TensorVariable) -> TensorVariable:
        return check_parameters(result, theta > 0, msg="theta > 0")
