"""Proposals for shapes that lie between the nodes of a likelihood."""

import numpy as np
from scipy.interpolate import make_interp_spline

from pymc_pcprior._typing import Floats
from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood
from pymc_pcprior.bayes_factors.proposal import Proposal
from pymc_pcprior.bayes_factors.walls import ByRow, WallProposal


class Between:
    """Gives a mixture with a row for each coordinate between the node at ``left`` and the next."""

    def __init__(self, likelihood: ShapeLikelihood) -> None:
        self._likelihood = likelihood
        self._places, self._nodes = likelihood.table()
        modes = [node.modes[0] for node in self._nodes]
        self._centres = np.array([[*mode.b, np.log(mode.precision)] for mode in modes])
        self._curve = make_interp_spline(self._places, self._centres, k=3)
        self._walls: dict[float, WallProposal] = {}

    def __call__(self, u: Floats, left: int) -> list[Proposal] | list[ByRow]:
        u, ends = np.clip(u, self._places[0], self._places[-1]), slice(left, left + 2)
        walls = [node.walls for node in self._nodes[ends] if node.walls]
        if not walls:
            return self._blended(u, ends)
        inner, outer = sorted(self._places[ends], key=abs)
        return [self._stepped(u, inner, outer, walls[0 if inner < outer else -1])]

    def _blended(self, u: Floats, ends: slice) -> list[Proposal]:
        share = (u - self._places[ends][0]) / np.diff(self._places[ends])

        def blend(low: Floats, high: Floats) -> Floats:
            return low + np.multiply.outer(share, high - low)

        pairs = zip(*(node.mixture for node in self._nodes[ends]), strict=True)
        mixture = [Proposal(*map(blend, *pair)) for pair in pairs]
        if len(mixture) > 1:  # Modes that merge make jumps, which a spline cannot follow.
            return mixture
        # With much data the centre moves by many widths between nodes, along a curve.
        bow, [only] = self._curve(u) - blend(*self._centres[ends]), mixture
        return [
            only._replace(b=only.b + bow[:, :-1], log_precision=only.log_precision + bow[:, -1:])
        ]

    def _stepped(self, u: Floats, inner: float, outer: float, known: WallProposal) -> ByRow:
        """Walls cannot be blended, so each shape uses a proposal for a slightly smaller one."""
        # A step is 0.4 standard errors of u, were the other parameters known.
        step = 0.4 * np.sqrt(np.cosh(inner) / self._likelihood.data.n) * np.sign(outer)
        anchors, choice = np.unique(
            inner + step * np.floor((u - inner) / step), return_inverse=True
        )
        for anchor in set(anchors) - self._walls.keys():
            self._walls[anchor] = known.moved(float(self._likelihood.shape(anchor)))
        return ByRow([self._walls[anchor] for anchor in anchors], choice)
