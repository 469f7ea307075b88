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
    second = (
        integral(
            lambda x, w, p, q, f, lp, lq: (
                scale**3 * w * x**2 * f * (f / (p * q) - size * x * (lp - lq))
            )
        )
        / scale**3
    )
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
        gram = mp.matrix(
            [[mp.quad(lambda x: x ** (i + j), [-3, 3]) for i in range(6)] for j in range(6)]
        )
        return mp.lu_solve(
            gram, [mp.quad(lambda x: x**i * mp.log(mp.ncdf(x)), [-3, 0, 3]) for i in range(6)]
        )


@differentiated
def quintic_skew_shape(alpha):
    delta, b = alpha / mp.sqrt(1 + alpha**2), mp.sqrt(2 / mp.pi)
    moments = [
        b * delta,
        1,
        b * (3 * delta - delta**3),
        3,
        b * (15 * delta - 10 * delta**3 + 3 * delta**5),
    ]
    return mp.sqrt(
        2 * sum(quintic_coefficients()[k] * alpha**k * m for k, m in enumerate(moments, 1))
    )


@cache
def quintic_peak():
    return quintic_skew_shape(mp.findroot(lambda alpha: quintic_skew_shape(alpha)[1], 3.5))[0]


@cache
def skewness(gamma):
    """Through the shape, by the chain rule. The two terms cancel, so this needs many digits."""

    def shape(gamma):
        odds = mp.cbrt(2 * abs(gamma) / (4 - mp.pi)) ** 2
        delta2 = mp.pi / 2 * odds / (1 + odds)
        return mp.sqrt(delta2 / (1 - delta2))

    alpha, alpha_1, alpha_2 = differentiated(shape)(gamma)
    d, d_1, d_2 = skew_shape(alpha)
    v, v_1, v_2 = differentiated(lambda a: mp.log(1 - 2 / mp.pi * a**2 / (1 + a**2)))(alpha)
    first, second = 2 * d * d_1 + v_1, 2 * d_1**2 + 2 * d * d_2 + v_2
    distance = mp.sqrt(d**2 + v)
    slope = first * alpha_1 / (2 * distance)
    return distance, slope, ((second * alpha_1**2 + first * alpha_2) / 2 - slope**2) / distance


def max_skewness_distance():
    return mp.sqrt(2 * mp.log(2) + mp.log(1 - 2 / mp.pi))


def resultant(kappa):
    return mp.besseli(1, kappa) / mp.besseli(0, kappa)


CLOSED_FORMS = {
    "sigma": lambda x: x,
    "precision": lambda x: x**-0.5,
    "length_scale": lambda x: x**-1.5,
    "negative_binomial": lambda x: mp.sqrt(2 * (mp.log(x) - mp.digamma(x))),
    "correlation_0": lambda x: mp.sqrt(-mp.log(1 - x**2)),
    "correlation_1": lambda x: mp.sqrt(1 - x),
    "exchangeable": lambda x: mp.sqrt(-mp.log((1 + 4 * x) * (1 - x) ** 4)),
    "weibull": lambda x: mp.sqrt(
        2 * (mp.gamma(1 + 1 / x) + mp.log(x) - mp.euler * (1 - 1 / x) - 1)
    ),
    "gamma": lambda x: mp.sqrt(2 * ((x - 1) * mp.digamma(x) - mp.loggamma(x))),
    "tail_index": lambda x: x * mp.sqrt(2 / (1 - x)),
    "concentration_0": lambda x: mp.sqrt(x * resultant(x) - mp.log(mp.besseli(0, x))),
    "concentration_inf": lambda x: mp.sqrt(1 - resultant(x)),
}


def spatial_mixing(cov):
    """From the Gaussian KLD of ``(1 - phi) I + phi cov`` against the identity."""
    excess = mp.matrix(cov.tolist()) - mp.eye(len(cov))
    trace = sum(excess[i, i] for i in range(len(cov)))
    return lambda phi: mp.sqrt(phi * trace - mp.log(mp.det(mp.eye(len(cov)) + phi * excess)))
