"""Draw the utilities ``z = f + noise`` one after another, each above 0, for a batch at a time."""

from typing import NamedTuple

import numpy as np

from pymc_pcprior.kernels.normal import Floats
from pymc_pcprior.kernels.ordering import ordered_dense, ordered_low_rank
from pymc_pcprior.kernels.truncated_normal import advance_block

_BLOCK = 16


class Rules(NamedTuple):
    """For each coordinate, how the earlier innovations ``x`` set its draw and its weight.

    The margin is ``a = offset + reach * (coupling @ x)``, and ``t`` is a standard normal above
    ``-a``. The innovation is ``gain * t + feedback * a + shift``. The log weight grows by
    ``log Phi(a) + constant + linear * a + quadratic * a^2``.
    """

    offset: Floats
    reach: Floats | float = 1.0
    gain: Floats | float = 1.0
    feedback: Floats | float = 0.0
    shift: Floats | float = 0.0
    constant: Floats | float = 0.0
    linear: Floats | float = 0.0
    quadratic: Floats | float = 0.0

    def table(self) -> Floats:
        return np.column_stack(np.broadcast_arrays(*self))


class Pass(NamedTuple):
    """The proposals that reached the end."""

    log_weights: Floats
    #: Their ``a + t``, by coordinate in drawing order, if asked for.
    excess: Floats
    #: Roughly the seconds that the batch takes.
    cost: float


class OrderedFactor:
    """The Cholesky factor ``diag(sds) (I + coupling)`` of ``F F' + I``, tightest coordinate first.

    If ``F`` has few columns, the coupling is kept as the lower triangle of ``rows @ gains.T``.
    """

    def __init__(self, mean: Floats, factor: Floats, low_rank: bool) -> None:
        n, rank = factor.shape
        # Forming F F' would round the unit noise away under a very vague prior.
        self.low_rank = low_rank or np.vecdot(factor, factor).max() > 1e9
        self._blocks = [slice(start, min(start + _BLOCK, n)) for start in range(0, n, _BLOCK)]
        if self.low_rank:
            # Searching all rows at each step would be quadratic, so long data go pool by pool.
            n_pools = max(1, min(n * n * rank // 10**9, n // 32))
            pools = np.array_split(np.random.default_rng(0).permutation(n), n_pools)
            root, state = np.eye(rank), np.zeros(rank)
            parts = [ordered_low_rank(factor[pool], mean[pool], root, state) for pool in pools]
            orders, sds, gains = zip(*parts, strict=True)
            self.order = np.concatenate([pool[order] for pool, order in zip(pools, orders, strict=True)])
            self.sds, self._gains = np.concatenate(sds), np.concatenate(gains)
            self._rows = factor[self.order] / self.sds[:, None]
            self._within = [self._rows[block] @ self._gains[block].T for block in self._blocks]
        else:
            self.order, lower = ordered_dense(factor @ factor.T, mean)
            self.sds = lower.diagonal().copy()
            self._rows = np.tril(lower / self.sds[:, None], -1)
            self._within = [self._rows[block, block].copy() for block in self._blocks]

    def felt_later(self, weights: Floats) -> Floats:
        """``coupling.T @ weights``."""
        if not self.low_rank:
            return weights @ self._rows
        later = np.cumsum((self._rows * weights[:, None])[:0:-1], axis=0)[::-1]
        return np.append(np.vecdot(self._gains[:-1], later), 0.0)

    def run(self, rules: Floats, count: int, rng: np.random.Generator, *, reject: bool) -> Pass:
        """Draw a batch.

        With ``reject``, each term of the log weight must be at most 0. A proposal then survives
        with probability equal to its weight, and is dropped as soon as it cannot.
        """
        log_weights = rng.standard_exponential(count) if reject else np.zeros(count)
        memory = np.zeros((self._rows.shape[1], count)) if self.low_rank else np.empty((len(rules), count))
        alive, history, cost = np.arange(count), [], 0.0
        for block, within in zip(self._blocks, self._within, strict=True):
            used = len(memory) if self.low_rank else block.start
            margins = self._rows[block, :used] @ memory[:used]
            x = rng.random(margins.shape)
            advance_block(margins, x, within, rules[block], log_weights)
            cost += 1e-5 + x.size * (7e-9 + 7e-11 * used)
            if self.low_rank:
                memory += self._gains[block].T @ x
            else:
                memory[block] = x
            if not reject:
                continue
            history.append((alive, margins))
            survivors = np.flatnonzero(log_weights > 0)
            if survivors.size < 0.8 * alive.size or block.stop == len(rules):
                used = len(memory) if self.low_rank else block.stop
                memory, old = np.empty((len(memory), survivors.size)), memory
                np.take(old[:used], survivors, axis=1, out=memory[:used], mode="clip")
                alive, log_weights = alive[survivors], log_weights[survivors]
            if not alive.size:
                return Pass(log_weights, np.empty((len(rules), 0)), cost)
        excess = [margins[:, np.searchsorted(then, alive)] for then, margins in history]
        return Pass(log_weights, np.concatenate(excess) if reject else np.empty((0, count)), cost)

    @property
    def batch_size(self) -> int:
        return int(np.clip(2**21 // self.sds.size, 32, 2048))
