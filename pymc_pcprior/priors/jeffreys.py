"""Jeffreys' prior for the shape of a skew-normal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_pcprior._distribution.distribution import Resolved, ScalarDistribution, constructors
from pymc_pcprior._distribution.family import Family
from pymc_pcprior._distribution.frozen import FrozenDistribution
from pymc_pcprior._pytensor.derivatives import with_derivatives
from pymc_pcprior._pytensor.elementary import TINY, as_float64, leading
from pymc_pcprior._pytensor.numpy_function import numpy_function
from pymc_pcprior._pytensor.roots import increasing_root
from pymc_pcprior._special.normal import scaled_tail
from pymc_pcprior._special.skew_normal import delta_of
from pymc_pcprior._special.skew_normal_kld import NODES, WEIGHTS

_POINTS, _POINT_WEIGHTS = np.polynomial.legendre.leggauss(20)


@dataclass(frozen=True)
class JeffreysSkewShapeFamily(Family):
    approximate: bool = False

    parameter, base = "alpha", 0.0

    # With alpha = width / tan(angle), both forms have the density
    # `profile(cos(angle)) / sqrt(sin(angle))` in the angle, for a smooth profile.

    @cached_property
    def width(self) -> float:
        return np.pi / np.sqrt(8) if self.approximate else 1.0

    def _profile(self, delta: TensorVariable) -> TensorVariable:
        if self.approximate:
            return 1 + 0 * delta
        nodes, weights = leading(delta, NODES, WEIGHTS)
        t = delta * nodes
        tail = scaled_tail(pt.where(t < 0, -t, t), limit=NODES[-1])
        return pt.sqrt((weights * nodes**2 / (tail * (1 - tail * pt.exp(-t * t / 2)))).sum(0))

    def _density_in_root_angle(self, root: TensorVariable) -> TensorVariable:
        angle = root**2 + TINY
        return 2 * self._profile(pt.cos(angle)) * pt.sqrt(angle / pt.sin(angle))

    def _mass_beyond(self, root: TensorVariable) -> TensorVariable:
        """The unnormalised mass of the angles below ``root**2``."""
        points, weights = leading(root, (_POINTS + 1) / 2, _POINT_WEIGHTS / 2)
        return root * (weights * self._density_in_root_angle(root * points)).sum(0)

    @cached_property
    def _total(self) -> float:
        return 2 * float(numpy_function(self._mass_beyond, 1)(np.sqrt(np.pi / 2)))

    def start(self) -> TensorVariable:
        return as_float64(self.base)

    def log_density(self, x: TensorVariable) -> TensorVariable:
        ratio = x / self.width
        large = pt.maximum(pt.abs(ratio), 2.0**30)
        small = pt.minimum(pt.abs(ratio), 2.0**30)
        log_secant = pt.log1p(small**2) / 2 + pt.log(large / 2.0**30)
        return (
            pt.log(self._profile(delta_of(ratio)) / (self._total * self.width)) - 1.5 * log_secant
        )

    def log_tail(self, x: TensorVariable, *params: TensorVariable, upper: bool) -> TensorVariable:
        angle = pt.arctan2(as_float64(self.width), pt.where(x < 0, -x, x))
        beyond = self._mass_beyond(pt.sqrt(angle)) / self._total
        return pt.where(pt.eq(x >= 0, upper * 1), pt.log(beyond), pt.log1p(-beyond))

    def quantile(self, below: TensorVariable, above: TensorVariable) -> TensorVariable:
        def residual_and_slope(
            root: TensorVariable, mass: TensorVariable
        ) -> tuple[TensorVariable, TensorVariable]:
            return self._mass_beyond(root) - mass, self._density_in_root_angle(root)

        mass = pt.minimum(below, above) * self._total
        start = mass * (np.sqrt(2 * np.pi) / self._total)
        root = increasing_root(residual_and_slope, start, [mass], limit=1.3, n_steps=5)
        root = with_derivatives(root, (mass, 1 / self._density_in_root_angle(root)))
        return pt.sign(below - above) * self.width / pt.tan(root**2)


class JeffreysSkewShape(ScalarDistribution):
    r"""Jeffreys' prior for the shape of a skew-normal with known location and scale.

    .. math:: \pi(\alpha)^2 \propto \int 2 x^2 \phi(x) \frac{\phi(\alpha x)^2}{\Phi(\alpha x)} \, dx

    It is proper [1]_, with tails like :math:`|\alpha|^{-3/2}`: heavier than
    those of :class:`PCSkewShape`.

    .. plot::
        :context: close-figs

        import pymc_pcprior as pcp

        for approximate in (False, True):
            pcp.JeffreysSkewShape.frozen(approximate=approximate).plot(mass=0.6)

    ========  =============================
    Support   :math:`\alpha \in \mathbb{R}`
    Base      :math:`\alpha = 0`
    ========  =============================

    Parameters
    ----------
    approximate : bool, default False
        Use the Student t with 1/2 degree of freedom and scale :math:`\pi/2` in its place.

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            alpha = pcp.JeffreysSkewShape("alpha")
            pcp.SkewNormal("y", mu=0, sigma=1, alpha=alpha, observed=y)

    References
    ----------
    .. [1] Liseo, B. and Loperfido, N. (2006). A note on reference priors for the scalar skew-normal
       distribution. *Journal of Statistical Planning and Inference* 136, 373-389.
    """

    family = JeffreysSkewShapeFamily

    @classmethod
    def resolve(cls, *, approximate: bool = False) -> Resolved:
        return cls.family(bool(approximate)), {}

    dist, frozen = constructors(resolve, FrozenDistribution)
