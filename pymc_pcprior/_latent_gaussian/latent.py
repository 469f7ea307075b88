"""What the methods need of a model."""

from functools import cached_property
from typing import Self

import numpy as np

from pymc_pcprior._threads import threads_for
from pymc_pcprior._typing import Floats


class Frame:
    """A model under Gaussian sites, as an affine function of a standard normal vector ``w``.

    The *state* is what the model is about, such as its whitened coefficients.
    """

    #: The length of ``w``.
    width: int
    #: The means of the sites ``f`` and of the state.
    mean: Floats
    state_mean: Floats
    #: The log of the integral of the prior times the Gaussian sites.
    log_mass: float

    def variances(self) -> Floats:
        """The variances of the sites."""
        raise NotImplementedError

    def project(self, w: Floats) -> Floats:
        """The deviations of the sites from their means."""
        raise NotImplementedError

    def pull(self, weights: Floats) -> Floats:
        """The transpose of :meth:`project`."""
        raise NotImplementedError

    def state_deviation(self, w: Floats) -> Floats:
        """The deviations of the state from its mean."""
        raise NotImplementedError

    def state(self, w: Floats) -> Floats:
        return self.state_mean[:, None] + self.state_deviation(w)

    def state_noise(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of the state's deviation."""
        return self.state_deviation(rng.standard_normal((self.width, count)))

    def rounded(self) -> Self:
        """A faster frame, whose sites may be off by 1e-6 of their standard deviations."""
        return self

    def factor(self) -> Floats:
        """:meth:`project` as a matrix."""
        return np.ascontiguousarray(self.pull(np.eye(self.mean.size)).T)


class Latent:
    """A Gaussian prior for the sites."""

    #: The prior means of the sites.
    mean: Floats
    #: Roughly the seconds that ``project`` or ``pull`` takes for one column.
    pass_cost: float
    #: The size of the square matrices that ``condition`` factorises.
    rank: int = 0
    #: Whether ``factor`` has few columns, so that nothing of size ``n * n`` need be formed.
    low_rank: bool = False

    def condition(self, precisions: Floats, shifts: Floats) -> Frame:
        """Multiply the prior by ``exp(shifts f - precisions f^2 / 2)`` at each site."""
        raise NotImplementedError

    def coarse(self) -> "tuple[Latent, Floats] | None":
        """A much cheaper model whose EP fit is a good start, and how much it shrinks each site."""
        return None

    @property
    def size(self) -> int:
        return self.mean.size

    @cached_property
    def factor(self) -> Floats:
        """A matrix ``F`` for which ``F F'`` is the prior covariance of the sites."""
        return self.condition(np.zeros(self.size), np.zeros(self.size)).factor()

    @cached_property
    def given_utilities(self) -> Frame:
        """The frame in which ``w`` is normal around ``pull(z)``, once ``z = f + noise`` is known."""
        with threads_for(self.rank):
            return self.condition(np.ones(self.size), np.zeros(self.size))

    def centres(self, utilities: Floats) -> Floats:
        """The mean of the state given each column of utilities."""
        return self.given_utilities.state(self.given_utilities.pull(utilities))
