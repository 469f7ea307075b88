"""Checks on Monte Carlo output that run inside the fits, where ArviZ would cost more than the fit."""

import numpy as np

from pymc_pcprior._typing import Floats


def r_hat_and_ess(draws: Floats) -> tuple[float, float]:
    """The worst split R-hat and effective sample size of draws with axes (quantity, chain, draw)."""
    length = draws.shape[2] // 2
    halves = draws[..., : 2 * length].reshape(len(draws), -1, length)
    centred = halves - halves.mean(2, keepdims=True)
    spectrum = np.fft.rfft(centred, 2 * length)
    autocovariance = (
        np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1))[:, :length] / length
    )
    within = autocovariance[:, :1] * length / (length - 1) + 1e-300
    pooled = autocovariance[:, :1] + halves.mean(2).var(1, ddof=1)[:, None] + 1e-300
    correlation = 1 - (within - autocovariance) / pooled
    # Geyer's rule: add pairs of lags while they are positive and falling.
    pairs = correlation[:, : length // 2 * 2].reshape(len(draws), -1, 2).sum(2)
    time = 2 * np.minimum.accumulate(pairs.clip(0), axis=1).sum(1) - 1
    return float(np.sqrt(pooled / within).max()), float(halves[0].size / max(time.max(), 0.5))


def pareto_k(log_weights: Floats) -> float:
    """The shape of the weights' upper tail (Zhang and Stephens, 2009). Above 0.7 they are unusable."""
    size = int(min(log_weights.size / 5, 3 * np.sqrt(log_weights.size)))
    top = np.exp(np.sort(log_weights)[-size - 1 :] - log_weights.max())
    excess = top[1:] - top[0]
    if excess[-1] < 1e-8:  # The weights are equal up to rounding.
        return -np.inf
    if excess[size // 4] == 0:
        return np.inf
    count = 30 + int(np.sqrt(size))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (
        3 * excess[size // 4]
    )
    shapes = np.log1p(-np.outer(rates, excess)).mean(1)
    profile = size * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(profile - profile.max()))
    return float(np.log1p(-rate * excess).mean())
