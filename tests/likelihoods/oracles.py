"""Log-densities and log-CDFs with their derivatives, in mpmath."""

from functools import cache

import mpmath as mp


def log_ncdf(x):
    if x > -1e4:
        return mp.log(mp.ncdf(x))
    return -(x**2) / 2 - mp.log(-x * mp.sqrt(2 * mp.pi)) + mp.log1p(-1 / x**2 + 3 / x**4)


def with_gradient(function, *point):
    """The value and the partial derivatives, by central differences."""
    point = [mp.mpf(value) for value in point]
    result = [function(*point)]
    for i, value in enumerate(point):
        step = max(abs(value), mp.mpf(10) ** -20) * mp.mpf(10) ** -25
        up, down = ([*point[:i], value + s, *point[i + 1 :]] for s in (step, -step))
        result.append((function(*up) - function(*down)) / (2 * step))
    return [float(value) for value in result]


@cache
@mp.workdps(120)
def skew_normal_logpdf(x, alpha):
    return with_gradient(lambda x, a: log_ncdf(a * x) - x**2 / 2 + mp.log(2 / mp.pi) / 2, x, alpha)


@cache
@mp.workdps(70)
def skew_normal_logcdf(x, alpha):
    """From Owen's integral, F(-h; a) = int_a^inf exp(-h^2 (1 + t^2) / 2) / (1 + t^2) dt / pi."""
    x, alpha = mp.mpf(x), mp.mpf(alpha)
    h, a = abs(x), abs(alpha)
    exponent = h**2 * (1 + a**2) / 2
    with mp.workdps(20):
        # With t = a + width exp(u).
        width = 1 / (h**2 * a + h + 1 / (1 + a))
        integral = width * mp.quad(
            lambda u: (
                mp.exp(u - h**2 * width * mp.exp(u) * (a + width * mp.exp(u) / 2))
                * (1 + a**2)
                / (1 + (a + width * mp.exp(u)) ** 2)
            ),
            [-36, -12, -4, -1, 1, 3, 6, 12, 20, 36],
            method="gauss-legendre",
        )
    wedge = mp.exp(-exponent) * integral / (mp.pi * (1 + a**2))
    if x < 0:
        cdf = wedge if alpha >= 0 else 2 * mp.exp(log_ncdf(x)) - wedge
    else:
        cdf = mp.erf(h / mp.sqrt(2)) + wedge if alpha >= 0 else 1 - wedge
    density = 2 * mp.npdf(x) * mp.exp(log_ncdf(alpha * x))
    shape_slope = -mp.exp(-exponent) / (mp.pi * (1 + a**2))
    return [float(value) for value in (mp.log(cdf), density / cdf, shape_slope / cdf)]


@cache
@mp.workdps(80)
def robit_logp(eta, nu):
    def log_cdf(eta, nu):
        t = eta * (1 + 13 / (16 * nu) + 343 / (512 * nu**2))
        if abs(t) < (12 if nu > 1e4 else 0.5):
            centre = mp.hyp2f1(0.5, (nu + 1) / 2, 1.5, -(t**2) / nu)
            return mp.log(0.5 + t * centre / (mp.sqrt(nu) * mp.beta(nu / 2, 0.5)))
        tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + t**2), regularized=True) / 2
        return mp.log(tail if t < 0 else 1 - tail)

    return with_gradient(log_cdf, eta, nu)


def _log_t_pdf(x, nu):
    return -(nu + 1) / 2 * mp.log1p(x**2 / nu) - mp.log(mp.sqrt(nu) * mp.beta(nu / 2, 0.5))


def _log_t_cdf(x, nu):
    """From the hypergeometric series of the centre or of the tail, whichever converges."""
    log_pdf = _log_t_pdf(x, nu)
    if x**2 < min(nu, 100):
        centre = mp.hyp2f1((nu + 1) / 2, 1, 1.5, x**2 / (nu + x**2))
        return mp.log(0.5 + x * mp.exp(log_pdf) * centre)
    if nu < 1000:
        series = mp.hyp2f1(0.5, 1, nu / 2 + 1, -nu / x**2)
    else:  # The terms fall to exp(-50) or less before they grow.
        series = sum(mp.rf(0.5, k) / mp.rf(nu / 2 + 1, k) * (-nu / x**2) ** k for k in range(45))
    log_tail = log_pdf + mp.log(series * (1 + x**2 / nu) / abs(x))
    return log_tail if x < 0 else mp.log1p(-mp.exp(log_tail))


@cache
@mp.workdps(80)
def skew_t_logpdf(x, alpha, nu):
    def log_pdf(x, alpha, nu):
        skewed = alpha * x * mp.sqrt((nu + 1) / (nu + x**2))
        return mp.log(2) + _log_t_pdf(x, nu) + _log_t_cdf(skewed, nu + 1)

    return with_gradient(log_pdf, x, alpha, nu)


@cache
@mp.workdps(80)
def skew_t_logcdf(x, alpha, nu):
    """From Owen's integral mixed over the t's scale, on one rule for all the differences."""
    h, a = abs(x), abs(alpha)
    width = 1 / (h**2 * (a + 1 / (h + 1e-300)) / (1 + h**2 * (1 + a**2) / nu) + 1 / (1 + a))
    steps = [width * mp.exp(mp.mpf(k) / 6) for k in range(-165, 180)]

    def log_cdf(x, alpha, nu):
        def short(a):
            terms = (
                step * (1 + x**2 * (1 + (a + step) ** 2) / nu) ** (-nu / 2) / (1 + (a + step) ** 2)
                for step in steps
            )
            return sum(terms) / (6 * mp.pi)

        if alpha >= 0:
            inner = 0 if x < 0 else 2 * mp.exp(_log_t_cdf(x, nu)) - 1
            return mp.log(inner + short(alpha))
        return mp.log((2 * mp.exp(_log_t_cdf(x, nu)) if x < 0 else 1) - short(-alpha))

    x, alpha, nu = map(mp.mpf, (x, alpha, nu))
    value, step = log_cdf(x, alpha, nu), nu * mp.mpf(10) ** -30
    nu_slope = (log_cdf(x, alpha, nu + step) - value) / step
    skewed = alpha * x * mp.sqrt((nu + 1) / (nu + x**2))
    x_slope = 2 * mp.exp(_log_t_pdf(x, nu) + _log_t_cdf(skewed, nu + 1) - value)
    spread = 1 + alpha**2
    alpha_slope = -mp.exp(-nu / 2 * mp.log1p(x**2 * spread / nu) - value) / (mp.pi * spread)
    return [float(result) for result in (value, x_slope, alpha_slope, nu_slope)]
