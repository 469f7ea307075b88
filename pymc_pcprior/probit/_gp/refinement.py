"""Choose the knots of a Gaussian process with many rows, and double them until the evidence settles."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pymc_pcprior._fit.surrogate import Surrogate
from pymc_pcprior._latent_gaussian import policy
from pymc_pcprior._latent_gaussian.inference.ep import EPFit, expectation_propagation
from pymc_pcprior._latent_gaussian.inference.evidence import Evidence
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._typing import Floats
from pymc_pcprior.probit._gp.inducing import Inducing
from pymc_pcprior.probit._gp.knot_model import KnotSolution, Rows
from pymc_pcprior.probit._gp.lattice import REACH, Lattice
from pymc_pcprior.probit._gp.matern import Family, Matern, spreads
from pymc_pcprior.probit._mixture import Mixture, RoughFits

#: The knots' own error is far above that of EP stopped at this many times the usual tolerance.
_LOOSER = 50
#: From the sites of half as many knots, a sweep leaves about this many times less than it moves.
_WARM = 6
#: The same goes for the hyperparameters: the share of their posterior that may still be moving.
_SURROGATE_TOLERANCE = 0.05
_FEWEST_INDUCING = 64


class Knots(NamedTuple):
    """The knots that were chosen, and how good they are."""

    layout: Any
    #: What the last doubling added to the log evidence.
    change: float
    settled: bool


class Refinement:
    """The search for knots on which a sweep of EP is forecast to take at most ``seconds``."""

    def __init__(self, rows: Rows, settings: Settings, seconds: float) -> None:
        self._rows, self._settings, self._size = rows, settings, len(rows.points)
        # However little time there is, a sweep must visit every row.
        self._seconds = max(seconds, 3 * policy.lattice_sweep_cost(self._size))

    @cached_property
    def _distinct(self) -> Floats:
        points = self._rows.points
        some = points[np.random.default_rng(0).permutation(len(points))[: policy.GP_PLACING_ROWS]]
        return some[np.sort(np.unique(some, axis=0, return_index=True)[1])]

    def _candidates(self, kernel: Any) -> Iterator[tuple[float, Callable[[], Any]]]:
        """Ever more knots: the forecast seconds of a sweep, and how to place them."""
        points, known = self._rows.points, isinstance(kernel, Matern)
        if known and points.shape[1] <= 2 and kernel.name in REACH:
            low, high = points.min(0), points.max(0)
            spacing = np.minimum(kernel.ls, np.where(high > low, (high - low) / 4, np.inf))
            step, size = 2 ** (1 / points.shape[1]), 0
            while (
                Lattice.covering(low, high, spacing, kernel).sweep_cost(self._size)
                > self._seconds / 2
            ):
                spacing = spacing * step
            for level in count():
                lattice = Lattice.covering(low, high, spacing / step**level, kernel)
                if lattice.size > policy.GP_LATTICE_KNOTS:
                    return
                if lattice.size > size:
                    yield lattice.sweep_cost(self._size), lambda own=lattice: own  # type: ignore[misc]
                size = lattice.size
        units = kernel.ls if known else spreads(points)
        for level in count():
            size = min(_FEWEST_INDUCING * 2**level, len(self._distinct))
            if level and size * self._size > policy.GP_INDUCING_ENTRIES:
                return
            yield (
                policy.inducing_sweep_cost(self._size, size),
                partial(Inducing.among, self._distinct, units, size, at_rows=not known),
            )
            if size == len(self._distinct):
                return

    def cheap(self, kernel: Any) -> Any:
        """The most knots that cost little beyond the rows' own share of a sweep."""
        limit, chosen = policy.GP_SEARCH_SECONDS + 2 * policy.lattice_sweep_cost(self._size), None
        for cost, place in self._candidates(kernel):
            if chosen and (
                cost > limit or (self._rows.points.shape[1] == 1 and cost > limit / 1.5)
            ):
                break
            chosen = place
        return chosen()

    def settle(self, kernel: Any) -> tuple[Knots, Any, EPFit]:
        """The knots for this kernel, and the model and its fit on them."""
        change, enough, model, ep = np.inf, False, None, None
        cheap = policy.GP_CHEAP_SECONDS + 2 * policy.lattice_sweep_cost(self._size)
        for cost, place in self._candidates(kernel):
            if ep and (cost > self._seconds or (cost > cheap and enough)):
                break
            layout, before, model = place(), ep, None  # The old model's memory is free for the new.
            model = layout.models(self._rows)(kernel)
            tolerance = _LOOSER * self._settings.tolerance * (_WARM if before else 1)
            ep = expectation_propagation(model, tolerance, start=before.sites if before else None)
            change = ep.log_evidence - before.log_evidence if before else np.inf
            share = abs(change / ep.log_evidence)
            enough = bool(share < policy.GP_SETTLED_IF_COSTLY)
            if model.missed < 1e-6 or (share < policy.GP_SETTLED and model.missed < 0.05):
                return Knots(layout, change, True), model, ep
        return Knots(layout, change, enough), model, ep


def fit_on_knots(rows: Rows, kernel: Any, settings: Settings) -> tuple[Knots, list[KnotSolution]]:
    """The posterior under a given kernel."""
    refinement = Refinement(rows, settings, settings.max_seconds / policy.GP_FIXED_SWEEPS)
    knots, model, ep = refinement.settle(kernel)
    return knots, [KnotSolution(model, ep, settings)]


def learn_on_knots(rows: Rows, family: Family, settings: Settings) -> tuple[Knots, Mixture]:
    """The posterior over a family of kernels, on knots that suit its shorter length scales."""
    refinement = Refinement(rows, settings, settings.max_seconds / policy.GP_LEARNED_SWEEPS)
    fits = RoughFits(
        lambda values: models(family.at(values)), family.unknowns, _LOOSER * settings.tolerance
    )
    # The search begins on knots that are as fine as is cheap, lest it overlook short length scales.
    models = refinement.cheap(family.at(fits.values(np.zeros(fits.size)))).models(rows)
    surrogate, knots, shortest = Surrogate(fits.log_evidence, fits.size), None, np.inf
    while True:
        surrogate.locate()
        frame = surrogate.cloud(12).frame
        short = frame.centre - np.linalg.norm(frame.root, axis=1) * (
            np.arange(fits.size) < fits.size - 1
        )
        kernel = family.at(fits.values(short))
        if knots and (kernel.ls > 0.7 * shortest).all():
            break
        shortest = np.minimum(shortest, kernel.ls)
        knots = refinement.settle(kernel)[0]
        models = knots.layout.models(rows)
        surrogate = Surrogate(fits.log_evidence, fits.size, frame, _SURROGATE_TOLERANCE)
    cloud = surrogate.settle()
    nodes, cell = cloud.cells(2 * fits.size + 1)
    solutions = [KnotSolution(*fits.fit(scores), settings) for scores in nodes]
    evidence = Evidence(cloud.log_evidence, np.nan, "EP approximation")
    return knots, fits.mixture(surrogate, cloud, nodes, cell, solutions, evidence, settings)
