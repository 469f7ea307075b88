r"""One concave problem that gives the mode, both variational fits and the minimax tilt.

Give each site a width :math:`s \ge 1`, and let its margin :math:`a` solve
:math:`s a + (s - 1/s) \lambda(a) = f`, with :math:`\lambda = \phi / \Phi`. Maximise the log prior
plus :math:`\sum \log\Phi(a) + (1 - s^{-2}) \lambda(a)^2 / 2`.

- With :math:`s = 1` this is the mode, which is also the mean-field mean.
- With each utility's standard deviation given all the others, it is the partially factorised fit.
- With its standard deviation given the earlier ones, it is Botev's saddle point.
"""

from typing import NamedTuple

import numpy as np

from pymc_pcprior._latent_gaussian.clock import check_clock
from pymc_pcprior._latent_gaussian.latent import Frame, Latent
from pymc_pcprior._newton import damped_newton
from pymc_pcprior._numba.sites import widened_sites
from pymc_pcprior._threads import threads_for
from pymc_pcprior._typing import Floats


class Stationary(NamedTuple):
    margins: Floats
    #: The maximum, without the prior's normalising constant.
    value: float
    #: Its mean is the maximiser.
    frame: Frame
    iterations: int
    converged: bool


def maximise(latent: Latent, widths: Floats) -> Stationary:
    """The iterate is the pair ``(f, dual)``, with ``f = mean + covariance @ dual``."""
    margins = np.zeros(latent.size)

    def objective(x: Floats) -> tuple[float, list[Floats]]:
        f, dual = x
        total, *derivatives = widened_sites(f, widths, margins)
        return total - dual @ (f - latent.mean) / 2, derivatives

    def direction(x: Floats, derivatives: list[Floats]) -> tuple[Floats, float, Frame]:
        check_clock()
        slopes, curvatures = derivatives
        shifts = slopes + curvatures * x[0]
        frame = latent.condition(curvatures, shifts)
        step = np.array([frame.mean, shifts - curvatures * frame.mean]) - x
        return step, abs(step[0] @ (step[1] + curvatures * step[0])), frame

    with threads_for(latent.rank):
        # A whole step from f = 0, where the sites bend, is a better start than the prior mean.
        origin = np.zeros((2, latent.size))
        start = direction(origin, objective(origin)[1])[0]
        found = damped_newton(objective, direction, start, tolerance=1e-9)
    widened_sites(found.curvature.mean, widths, margins)
    return Stationary(margins, found.value, found.curvature, found.iterations, found.converged)
