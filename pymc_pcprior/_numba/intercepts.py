"""The log density of a model with random intercepts, for a batch of chains in columns.

Given the coordinates before it, an effect's posterior is taken as its prior times a Gaussian site,
and ``w`` is its standardised deviation from that product's mean. The columns of ``sites`` are the
site's precision and shift, and ``a`` and ``b`` for a factor ``sqrt(a + b sigma^2)`` that widens it.
"""

import math
from typing import Any

import numpy as np

from pymc_pcprior._numba.elementary import kernel, log
from pymc_pcprior._numba.normal import log_cdf_and_hazard
from pymc_pcprior._typing import Floats


@kernel
def fill_effects(
    state: Floats, w: Floats, sigma: Floats, grouping: Any, sites: Floats, coupling: Any
) -> tuple[Floats, Floats]:
    """Fill in the last rows of ``state``. Return their sds over sigma, and 1 over the widenings.

    ``coupling`` is a CSR matrix, by which earlier rows of the state change those rows' shifts.
    """
    weights, columns, starts = coupling
    first, chains = len(state) - len(w), w.shape[1]
    shares, narrowings, total = np.empty(w.shape), np.empty(w.shape), np.empty(chains)
    for j in range(len(w)):
        k, precision, shift, a, b = grouping[j], sites[j, 0], sites[j, 1], sites[j, 2], sites[j, 3]
        for c in range(chains):
            total[c] = shift
        for entry in range(starts[j], starts[j + 1]):
            weight, earlier = weights[entry], columns[entry]
            for c in range(chains):
                total[c] -= weight * state[earlier, c]
        for c in range(chains):
            narrowing = 1 / math.sqrt(a + b * sigma[k, c] ** 2)
            share = 1 / math.sqrt(1 + precision * (narrowing * sigma[k, c]) ** 2)
            sd = share * sigma[k, c]
            state[first + j, c] = sd * (sd * narrowing * total[c] + w[j, c])
            shares[j, c], narrowings[j, c] = share, narrowing
    return shares, narrowings


@kernel
def pull_back(
    gradient: Floats,
    state: Floats,
    w: Floats,
    sigma: Floats,
    shares: Floats,
    narrowings: Floats,
    grouping: Any,
    sites: Floats,
    coupling: Any,
) -> Floats:
    """The chain rule for ``fill_effects``, with the effects' prior over the standard normal of ``w``.

    The effects' rows of ``gradient`` become the gradient in ``w``. That in log sigma is returned.
    """
    weights, columns, starts = coupling
    first, chains = len(state) - len(w), w.shape[1]
    in_log_sigma, passed, inverse = np.zeros(sigma.shape), np.empty(chains), 1 / sigma**2
    for j in range(len(w) - 1, -1, -1):
        k, row, a = grouping[j], first + j, sites[j, 2]
        for c in range(chains):
            effect, share, narrowing = state[row, c], shares[j, c], narrowings[j, c]
            sd, pull = share * sigma[k, c], effect * inverse[k, c]
            slope, mean = gradient[row, c] - pull, effect - sd * w[j, c]
            # The derivatives of the logs of the widening and of the sd.
            widening = 1 - a * narrowing**2
            growth = share**2 + widening * (1 - share**2)
            moved = growth * (effect + mean) - widening * mean
            in_log_sigma[k, c] += slope * moved + growth + effect * pull - 1
            gradient[row, c], passed[c] = slope * sd + w[j, c], slope * sd * sd * narrowing
        for entry in range(starts[j], starts[j + 1]):
            weight, earlier = weights[entry], columns[entry]
            for c in range(chains):
                gradient[earlier, c] -= weight * passed[c]
    return in_log_sigma


@kernel
def probit_slopes(
    work: Floats, state: Floats, rows: Floats, places: Any, gradient: Floats, with_value: bool
) -> Floats:
    """Turn the coefficients' part of the sites into the log-likelihood's slopes, and return it.

    ``rows`` has each site's prior mean, sign and count, and ``places`` the rows of its effects in
    ``state``. Their slopes are added to ``gradient``. The value costs a third, so it is optional.
    """
    chains = work.shape[1]
    totals = np.zeros(chains)
    for i in range(len(work)):
        mean, sign, count = rows[i, 0], rows[i, 1], rows[i, 2]
        for k in range(places.shape[1]):
            place = places[i, k]
            for c in range(chains):
                work[i, c] += sign * state[place, c]
        if with_value:
            for c in range(chains):
                value, hazard = log_cdf_and_hazard(mean + work[i, c])
                work[i, c] = count * hazard
                totals[c] += count * value
        else:
            for c in range(chains):
                work[i, c] = count * log_cdf_and_hazard(mean + work[i, c])[1]
        for k in range(places.shape[1]):
            place = places[i, k]
            for c in range(chains):
                gradient[place, c] += sign * work[i, c]
    return totals


@kernel
def log_prior_ratio(
    effects: Floats, w: Floats, sigma: Floats, shares: Floats, grouping: Any
) -> Floats:
    """The log of the effects' prior density in ``w``, over the standard normal's."""
    totals = np.zeros(w.shape[1])
    for j in range(len(w)):
        k = grouping[j]
        for c in range(w.shape[1]):
            totals[c] += log(shares[j, c]) + (w[j, c] ** 2 - (effects[j, c] / sigma[k, c]) ** 2) / 2
    return totals
