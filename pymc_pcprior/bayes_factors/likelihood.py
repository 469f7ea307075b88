"""The likelihood of the shape alone, with location and scale integrated out."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import make_interp_spline

from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.errors import ErrorLaw
from pymc_pcprior.bayes_factors.modes import Mode, find_mode, rival_modes
from pymc_pcprior.bayes_factors.proposal import (
    REPLICATES,
    Points,
    Proposal,
    normal_points,
    rule_bias,
)
from pymc_pcprior.bayes_factors.regression import Regression
from pymc_pcprior.bayes_factors.walls import WallProposal
from pymc_pcprior.bayes_factors.weights import normal_rows, weigh

_FIRST_COUNT = 64
#: The most points, and likelihood terms (half a second's worth), for one node.
_MAX_POINTS, _MAX_TERMS = 2**17, 2**28
#: With fewer columns, quasi-random points under an adapted proposal are the more precise.
_WALLED_COLUMNS = 4


@dataclass(frozen=True)
class Node:
    """The integral at one shape. It is Laplace's approximation until ``count`` is positive."""

    modes: list[Mode]
    mixture: list[Proposal]
    #: The log of the integral, by each copy of the rule.
    log_copies: Floats
    #: Points in each copy.
    count: int = 0
    efficiency: float = 1.0
    #: The work for one point, in likelihood terms.
    terms: float = 0.0
    #: If set, it proposes in place of ``mixture``.
    walls: WallProposal | None = None
    log_value: float = field(init=False)
    #: Each copy's relative departure from the mean.
    departures: Floats = field(init=False)

    def __post_init__(self) -> None:
        top = self.log_copies.max()
        copies = np.exp(self.log_copies - top)
        object.__setattr__(self, "log_value", top + np.log(copies.mean()))
        object.__setattr__(self, "departures", copies / copies.mean() - 1)

    @property
    def can_sharpen(self) -> bool:
        """Whether four times the points are affordable."""
        points = 4 * REPLICATES * self.count
        return points <= _MAX_POINTS and points * self.terms <= _MAX_TERMS


class _Trial(NamedTuple):
    node: Node
    points: Points
    weights: Floats


class ShapeLikelihood:
    """The integrated likelihood at a growing set of nodes, and a spline through them."""

    def __init__(self, data: Regression, errors: ErrorLaw, sign: float) -> None:
        self.data, self.errors = data, errors
        #: A node at ``u`` holds the shape ``sign * shape(u)`` of the signed residuals.
        self.sign = sign
        paths = [sign * path + 0.0 for path in errors.paths(data.n)]
        self.base = float(paths[0][0])
        least_squares = Mode(np.zeros(data.p), 1.0, np.empty(0), 0.0)
        modes = {u: [mode] for path in paths for u, mode in self._follow(path, least_squares)}
        # A Student-t sample with unknown scale has one mode (Kent and Tyler, 1991), but not so a regression.
        if not errors.log_concave and data.p and (data.has_predictors or not data.free_scale):
            [path] = paths
            for rival in rival_modes(data, errors, float(self.shape(path[-1])), modes[path[-1]][0]):
                for u, mode in self._follow(path[::-1], rival):
                    modes[u].append(mode)
        self.nodes = {u: self._laplace(found) for u, found in modes.items()}
        # Laplace's method underrates a cliff by a factor that grows with the dimension.
        floor = max(node.log_value for node in self.nodes.values()) - 25 - 4 * data.dimension
        for u, node in list(self.nodes.items()):
            if node.log_value > floor or u == self.base:
                self.sharpen(u)

    def copy(self) -> Self:
        duplicate = copy(self)
        duplicate.nodes = dict(self.nodes)
        return duplicate

    def shape(self, u: float | Floats) -> Floats:
        """The shape of the signed residuals at a coordinate."""
        return self.sign * self.errors.shape(np.asarray(u))

    def _follow(self, path: Floats, mode: Mode) -> list[tuple[float, Mode]]:
        found = []
        for u in path:
            mode = find_mode(self.data, self.errors, float(self.shape(u)), mode.b, mode.precision)
            found.append((float(u), mode))
        return found

    def _laplace(self, modes: list[Mode]) -> Node:
        log_mass = max(mode.log_mass for mode in modes)
        return Node(
            modes, [Proposal.at_mode(mode) for mode in modes], np.full(REPLICATES, log_mass)
        )

    def _inner_neighbour(self, u: float) -> Node:
        towards_base = [v for v in self.nodes if (v - u) * (self.base - u) > 0] or [u]
        return self.nodes[min(towards_base, key=lambda v: abs(v - u))]

    def add(self, u: float) -> None:
        """Add a node between two others."""
        nearest = sorted(self.nodes, key=lambda v: (abs(v - u), v))[0]
        modes = [self._follow(np.array([u]), mode)[0][1] for mode in self.nodes[nearest].modes]
        self.nodes[u] = self._laplace(modes)
        self.sharpen(u)

    def sharpen(self, u: float) -> None:
        """Integrate at a node for the first time, or with four times the points."""
        node, shape = self.nodes[u], float(self.shape(u))
        count = 4 * node.count or _FIRST_COUNT
        if not self.data.dimension:
            self.nodes[u] = replace(node, count=count)
            return
        best = self._integrate(u, node, count)
        if self.errors.has_walls and self.data.p >= _WALLED_COLUMNS and abs(shape) > 1:
            if not node.walls and best.node.efficiency < 0.8:
                # EP is slow to settle on steep walls, unless it starts from gentler ones.
                gentler = self._inner_neighbour(u).walls
                walls = WallProposal(self.data, shape, node.modes[0].precision, gentler)
                best = self._integrate(u, replace(node, walls=walls), count)
            self.nodes[u] = best.node
            return
        if not node.count and best.node.efficiency < 0.3:
            borrowed = replace(node, mixture=self._inner_neighbour(u).mixture)
            best = max(
                self._integrate(u, borrowed, count),
                best,
                key=lambda trial: trial.node.log_value + np.log(trial.node.efficiency),
            )
        self.nodes[u] = self._adapted(u, best)

    def _adapted(self, u: float, trial: _Trial) -> Node:
        """Move the proposals towards their weighted points while that pays."""
        best = trial.node
        for _ in range(4):
            if best.efficiency > 0.7 / len(best.mixture):
                break
            mixture = [
                proposal.adapted(Points(b, log_precision), weights)
                if weights.sum() > 1e-6
                else proposal
                for proposal, b, log_precision, weights in zip(
                    best.mixture, *trial.points, trial.weights, strict=True
                )
            ]
            trial = self._integrate(u, replace(best, mixture=mixture), best.count)
            gain = trial.node.efficiency / best.efficiency
            if gain > 1 or best.efficiency < 0.05:
                best = trial.node
            if gain < 1.2 and best.efficiency >= 0.05:
                break
        return best

    def _integrate(self, u: float, node: Node, count: int) -> _Trial:
        dimension = self.data.dimension
        points, log_weights = weigh(
            self.data,
            self.errors,
            self.shape(u),
            [node.walls] if node.walls else node.mixture,
            normal_points(dimension, count),
        )
        top = log_weights.max()
        weights = np.exp(log_weights - top)
        copies = weights.mean(0).reshape(REPLICATES, count).mean(1)
        if not node.walls:
            copies /= rule_bias(dimension, count, node.mixture[0].stretch.item())
        first = Points(points.b[0], points.log_precision[0])
        rows = np.sum(~normal_rows(self.data, self.errors, self.shape(u), first))
        node = replace(
            node,
            terms=len(weights)
            * (rows * (1 + dimension / 15) + (100 if node.walls else 25) * dimension),
            log_copies=top + np.log(copies + 1e-300),
            count=count,
            efficiency=weights.mean() ** 2 / np.mean(weights**2),
        )
        return _Trial(node, points, weights)

    def table(self) -> tuple[Floats, list[Node]]:
        """The nodes in order."""
        places = sorted(self.nodes)
        return np.array(places), [self.nodes[u] for u in places]

    def log_ratio(self, degree: int = 5) -> Callable[[Floats], Floats]:
        """The log-likelihood relative to the normal's. It is constant beyond the last node."""
        places, nodes = self.table()
        values = np.array([node.log_value for node in nodes])
        top = values.max()
        # Compressed, because a spline through values that fall by millions would ring.
        spline = make_interp_spline(places, np.arcsinh((values - top) / 50), k=degree)
        offset = top - self.nodes[self.base].log_value
        return lambda u: (
            50 * np.sinh(spline(u.clip(places[0], places[-1])).clip(-100, 100)) + offset
        )
