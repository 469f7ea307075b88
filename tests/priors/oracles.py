"""The distances from their definitions, in mpmath. They share nothing with the package."""

from functools import cache

import mpmath as mp


@cache
def skew_shape(alpha):
    """The distance and its first two derivatives, by quadrature under the integral sign."""
    size = abs(alpha)
    scale = max(size, 1)

    @cache
    def at(s):
        x = s / scale
        p, q = mp.ncdf(size * x), mp.ncdf(-size * x)
        return x, mp.npdf(x) / scale, p, q, mp.npdf(size * x), mp.log(p), mp.log(q)

    def integral(term):
        return 2 * mp.quad(lambda s: term(*at(s)), [0, 2, 5, 14], method="gauss-legendre")

    kld = mp.log(2) + integral(lambda x, w, p, q, f, lp, lq: w * (p * lp + q * lq))
    # Scaled up so that the quadrature's absolute tolerance is a relative one.
    first = integral(lambda x, w, p, q, f, lp, lq: scale**2 * w * x * f * (lp - lq)) / scale**2
    second = integral(
        lambda x, w, p, q, f, lp, lq: scale**3 * w * x**2 * f * (f / (p * q) - size * x * (lp - lq))
    ) / scale**3
    distance = mp.sqrt(2 * kld)
    slope = first / distance
    return distance, mp.sign(alpha) * slope, (second - slope**2) / distance


def differentiated(distance):
    """Add the first two derivatives to a closed form."""

    def with_derivatives(x):
        with mp.workdps(120):
            step = (abs(x) or 1) * mp.mpf(10) ** -30
            below, at, above = (distance(x + k * step) for k in (-1, 0, 1))
            return at, (above - below) / (2 * step), (above - 2 * at + below) / step**2

    return with_derivatives


def t_entropy(nu):
    gap = mp.digamma((nu + 1) / 2) - mp.digamma(nu / 2)
    return (nu + 1) / 2 * gap + mp.log(mp.sqrt(nu) * mp.beta(nu / 2, 0.5))


@differentiated
def student_df(nu):
    return mp.sqrt(mp.log(2 * mp.pi) + nu / (nu - 2) - 2 * t_entropy(nu))


@differentiated
def standardized_student_df(nu):
    return mp.sqrt(mp.log(2 * mp.pi * mp.e * nu / (nu - 2)) - 2 * t_entropy(nu))


def pc_law(oracle, x, theta, base, two_sided, max_distance):
    """The log-density, its derivative, the log-CDF and the log of its complement."""
    with mp.workdps(45):
        distance, slope, curvature = oracle(mp.mpf(x))
        floor = mp.exp(-theta * max_distance())
        share = (0.5 if two_sided else 1) / (1 - floor)
        further = share * (mp.exp(-theta * distance) - floor)
        tails = [mp.log(further), mp.log1p(-further)]
        logp = mp.log(share * theta * abs(slope)) - theta * distance
        values = [logp, curvature / slope - theta * slope, *(tails if x < base else tails[::-1])]
        return [float(value) for value in values]


@cache
def quintic_coefficients():
    """The continuous least-squares quintic through log Phi on [-3, 3]."""
    with mp.workdps(40):
        gram = mp.matrix([[mp.quad(lambda x: x ** (i + j), [-3, 3]) for i in range(6)] for j in range(6)])  # noqa: B023
        return mp.lu_solve(gram, [mp.quad(lambda x: x**i * mp.log(mp.ncdf(x)), [-3, 0, 3]) for i in range(6)])  # noqa: B023


@differentiated
def quintic_skew_shape(alpha):
    delta, b = alpha / mp.sqrt(1 + alpha**2), mp.sqrt(2 / mp.pi)
    moments = [b * delta, 1, b * (3 * delta - delta**3), 3, b * (15 * delta - 10 * delta**3 + 3 * delta**5)]
    return mp.sqrt(2 * sum(quintic_coefficients()[k] * alpha**k * m for k, m in enumerate(moments, 1)))


@cache
def quintic_peak():
    return quintic_skew_shape(mp.findroot(lambda alpha: quintic_skew_shape(alpha)[1], 3.5))[0]
