"""Exact dynamic probit posteriors for one or two states, by filtering on a grid."""

import numpy as np
from scipy import stats
from scipy.special import ndtr


def _move(nodes, sd, G):
    """The transition matrix, from the characteristic function, so that a tiny sd is right too."""
    frequencies = 2 * np.pi * np.fft.fftfreq(nodes.size, nodes[1] - nodes[0])
    waves = np.exp(1j * np.outer(nodes, frequencies))
    sources = np.exp(-1j * G * np.outer(frequencies, nodes))
    return (waves * np.exp(-((frequencies * sd) ** 2) / 2) @ sources).real / nodes.size


def one_state(x, y, sds, P0, G=1, size=321):
    """For each sd and time: the log evidence so far, and the state's first two filtered moments."""
    # The grid wraps around, so it must be wide for a walk, and fine for a state that shrinks.
    nodes = np.linspace(-1, 1, size) * (28 if G == 1 else 8)
    moves = np.array([_move(nodes, sd, G) for sd in sds])
    density = np.tile(stats.norm.pdf(nodes, 0, P0**0.5), (len(sds), 1))
    density /= density.sum(1, keepdims=True)
    logs, moments = [], []
    for row, outcome in zip(x, y, strict=True):
        density = np.matvec(moves, density)
        if not np.isnan(outcome):
            density *= ndtr((2 * outcome - 1) * row * nodes)
        logs.append(np.log(density.sum(1)))
        density /= density.sum(1, keepdims=True)
        moments.append(density @ np.c_[nodes, nodes**2])
    return np.cumsum(logs, axis=0).T, *np.transpose(moments)


def two_states(F, y, sds, P0, reach=6.0, size=49):
    """The log evidence if each state is zero, constant, or varies with each of the sds."""
    nodes = np.linspace(-reach, reach, size)
    moves = np.array([_move(nodes, sd, 1) for sd in [0, 0, *sds]])
    starts = np.tile(stats.norm.pdf(nodes, 0, P0**0.5), (len(moves), 1))
    starts[0] = np.arange(size) == size // 2
    starts /= starts.sum(1, keepdims=True)
    density, total = starts[:, None, :, None] * starts[:, None, :], 0
    for (a, b), outcome in zip(F, y, strict=True):
        density = moves[:, None] @ density @ moves.mT
        density *= ndtr((2 * outcome - 1) * (a * nodes[:, None] + b * nodes))
        mass = density.sum((2, 3), keepdims=True)
        density, total = density / mass, total + np.log(mass[..., 0, 0])
    return total


def rule(prior, top, count):
    """Gauss-Legendre nodes from 0 to ``top``, and their weights times the prior's density."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    sds = top * (1 + nodes) / 2
    return sds, weights * top / 2 * prior.pdf(sds)
