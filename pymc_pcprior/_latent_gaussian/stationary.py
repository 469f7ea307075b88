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

from pymc_pcprior._latent_gaussian.latent import Frame, Latent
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


def maximise(latent: Latent, widths: Floats, max_iterations: int = 200) -> Stationary:
    """Newton's method, with step halving."""
    margins, zeros = np.zeros(latent.size), np.zeros(latent.size)
    # The iterate is the sites' value f = mean + covariance @ dual. The first is as if each were 0.
    f, dual, value = zeros, zeros, -np.inf
    _, slopes, curvatures = widened_sites(f, widths, margins)
    with threads_for(latent.rank):
        for iteration in range(1, max_iterations + 1):
            shifts = slopes + curvatures * f
            frame = latent.condition(curvatures, shifts)
            f_step, dual_step = frame.mean - f, shifts - curvatures * frame.mean - dual
            # Twice the gain that the quadratic model promises.
            promised = abs(f_step @ (dual_step + curvatures * f_step))
            for _ in range(30):
                total, slopes, curvatures = widened_sites(f + f_step, widths, margins)
                new_value = total - (dual + dual_step) @ (f + f_step - latent.mean) / 2
                if new_value >= value - 1e-9 * abs(value):
                    break
                f_step, dual_step = f_step / 2, dual_step / 2
            f, dual, value = f + f_step, dual + dual_step, new_value
            if iteration > 1 and promised < 1e-9:
                return Stationary(margins, value, frame, iteration, True)
    return Stationary(margins, value, frame, max_iterations, False)
