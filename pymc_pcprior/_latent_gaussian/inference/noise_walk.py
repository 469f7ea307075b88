"""Chains over the noise sds of a time series, and over its states.

The states are whitened under EP's sites, which stay fixed (Murray and Adams, 2010). A new sd then
carries them along, so it moves nearly as if they were integrated out, however long the series is.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from pymc_pcprior._latent_gaussian import policy
from pymc_pcprior._latent_gaussian.clock import TooCostlyError, check_clock
from pymc_pcprior._latent_gaussian.inference.chains import CHAINS, Chains
from pymc_pcprior._latent_gaussian.inference.ep import EPFit, Sites, expectation_propagation
from pymc_pcprior._latent_gaussian.inference.hmc import HMC, Position
from pymc_pcprior._latent_gaussian.inference.noise_cells import CONSTANT, VARYING, Bulk, Cells
from pymc_pcprior._latent_gaussian.inference.tally import TalliedChains
from pymc_pcprior._latent_gaussian.models.unknown_noise import ChainConditionals, UnknownNoise
from pymc_pcprior._latent_gaussian.protocols import Kernel
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._numba.sites import remainder
from pymc_pcprior._typing import Floats

#: The warm-up adapts after each round of this many steps, and ends after this many calm rounds.
_ROUND, _CALM_ROUNDS, _MOST_ROUNDS = 6, 3, 40
#: EP's evidence is followed until the log posterior has fallen by this much.
_EP_DEPTH = 10
#: A site whose posterior sd is this many times the unit noise acts as a wall.
_WALL = 5


class Point(NamedTuple):
    """The chains' positions, in columns."""

    #: What :class:`Cells` turns into sds.
    places: Floats
    w: Floats
    log_likelihood: Floats
    conditionals: ChainConditionals


class _StateHMC(HMC):
    """The update of the states given the sds."""

    def __init__(self, walk: "NoiseWalk", conditionals: ChainConditionals) -> None:
        self._walk, self._conditionals, self.steps = walk, conditionals, walk.steps
        # A wild predictor makes its site a wall. Any force is valid, and this one reflects a chain.
        self._limits = None if walk.walls is None else 2 * walk.steps / walk.walls

    def at(self, w: Floats) -> Position:
        check_clock()
        work = self._conditionals.sites(w)
        log_ratio = self._walk.log_ratio(work)
        if self._limits is not None:
            work.clip(-self._limits, self._limits, out=work)
        return Position(w, log_ratio, self._conditionals.rmatvec(work))


@dataclass(frozen=True)
class NoiseWalk(Kernel):
    """Independence proposals for each sd in turn, and then HMC with this many leapfrog ``steps``.

    Given a ``correction`` for each cell, it takes EP's sites times ``exp(correction)`` for the likelihood.
    """

    series: UnknownNoise
    sites: Sites
    prior: Cells
    proposal: Cells
    steps: int = 0
    correction: Floats | None = None
    #: The sites' posterior sds, as a column, if some are too large for leapfrog steps.
    walls: Floats | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return "hmc" if self.correction is None else "ep"

    @property
    def cost(self) -> float:
        (length, p), entries = self.series.rows.shape, np.count_nonzero(self.series.transition)
        return policy.noise_walk_cost(length, p, int(entries), self.steps)

    @cached_property
    def _terms(self) -> tuple[Floats, ...]:
        return np.zeros(len(self.series.rows)), *self.sites, 1.0 * self.series.observed

    def log_ratio(self, sites: Floats) -> Floats:
        """That of the likelihood to EP's sites. Its gradient overwrites ``sites``."""
        return remainder(sites, *self._terms)

    def given(self, places: Floats) -> ChainConditionals:
        check_clock()
        return ChainConditionals(self.series, self.sites, self.prior.sds(places), places < CONSTANT)

    def at(self, places: Floats, w: Floats) -> Point:
        own = self.given(places)
        if self.correction is None:
            rest = self.log_ratio(own.sites(w))
        else:
            rest = np.take_along_axis(self.correction, places.astype(int), 1).sum(0)
        return Point(places, w, own.log_mass + rest, own)

    def transition(self, point: Point, rng: np.random.Generator) -> tuple[Point, Floats]:
        """The next position, and the chances that HMC accepted."""
        places, w, log_likelihood = point.places, point.w, point.log_likelihood
        proposed = self.proposal.draw(places.shape[1], rng)
        old, new = (self.prior.log_mass(x) - self.proposal.log_mass(x) for x in (places, proposed))
        for j, hurdle in enumerate(old - new - rng.standard_exponential(places.shape)):
            trial = places.copy()
            trial[j] = proposed[j]
            found = self.at(trial, w).log_likelihood
            accepted = found - log_likelihood > hurdle
            places = np.where(accepted, trial, places)
            log_likelihood = np.where(accepted, found, log_likelihood)
        own = self.given(places)
        if not self.steps:
            w = w if self.correction is None else rng.standard_normal(w.shape)
            return Point(places, w, log_likelihood, own), np.ones(1)
        hmc = _StateHMC(self, own)
        moved, chances = hmc.transition(hmc.at(w), rng)
        return Point(places, moved.w, own.log_mass + moved.log_ratio, own), chances

    def advance(self, point: Point, rng: np.random.Generator) -> Point:
        return self.transition(point, rng)[0]

    def kept(self, point: Point) -> Floats:
        """The states, with time as the slow index, and then the sds."""
        states = self.series.loadings @ point.conditionals.states(point.w)
        return np.vstack([states.reshape(-1, states.shape[2]), self.prior.sds(point.places)])

    def ep_at(self, places: Floats) -> EPFit:
        model = self.series.given(self.prior.sds(places)[:, 0])
        tolerance, sweeps = 3 * policy.ROUGH_EP_TOLERANCE, policy.ROUGH_EP_SWEEPS
        return expectation_propagation(model, tolerance, sweeps, start=self.sites)

    def aimed_at(self, bulk: Bulk) -> "NoiseWalk":
        """With proposals around the bulk. Some reach further, so that no chain is left behind."""
        masses = 0.88 * bulk.bump() + 0.06 * bulk.bump(4) + 0.06 * self.prior.varying
        return replace(self, proposal=self.prior.with_masses(masses * (self.prior.varying > 0)))


def _ep_curve(walk: NoiseWalk, bulk: Bulk, j: int) -> Floats:
    """What refitting the sites adds to the log evidence, in each cell of one sd."""
    size, places, knots = walk.prior.masses.shape[1], bulk.centre.copy(), {}

    def log_posterior(place: float) -> float:
        places[j] = place
        log_evidence = walk.ep_at(places).log_evidence
        knots[place] = log_evidence - walk.given(places).log_mass[0]
        return log_evidence + walk.prior.log_mass(places)[j, 0]

    best = log_posterior(centre := bulk.centre[j, 0])
    # Upwards the sites go wrong fast, so a knot is at most 1.5 times the last.
    for stride in (
        -2.5 * bulk.below[j, 0],
        min(1.5 * bulk.above[j, 0], 0.4 / walk.prior.step[j, 0]),
    ):
        for place in np.arange(centre, size if stride > 0 else VARYING, stride)[1:]:
            best = max(best, height := log_posterior(place))
            if height < best - _EP_DEPTH:
                break
    log_posterior(VARYING)
    x, cells = sorted(knots), np.arange(size)
    curve = PchipInterpolator(x, [knots[place] for place in x])((cells + 0.5).clip(x[0], x[-1]))
    # Further out the sites are no guide: with rare outcomes they make a false mode there.
    return curve - 1e3 * (cells - x[-1]).clip(0)


def _refitted(walk: NoiseWalk, bulk: Bulk) -> NoiseWalk:
    """With the sites, and any correction, that suit the bulk."""
    if walk.correction is None:
        # Chains stick where the sites are too sharp. Those of larger sds double the ESS.
        ep = walk.ep_at(bulk.centre + bulk.above)
        sds = np.sqrt(ep.conditional.variances()).clip(1e-9)[:, None]
        return replace(walk, sites=ep.sites, walls=sds if sds.max() > _WALL else None)
    walk = replace(walk, sites=walk.ep_at(bulk.centre).sites)
    curves = np.array([_ep_curve(walk, bulk, j) for j in range(len(bulk.centre))])
    return replace(walk, correction=curves)


def _check_cost(walk: NoiseWalk, settings: Settings) -> None:
    if walk.cost * max(settings.draws, policy.FEWEST_FORECAST_DRAWS) > settings.max_seconds:
        raise TooCostlyError(
            f"Learning W cannot give {settings.draws} draws within max_seconds = "
            f"{settings.max_seconds:g}. Raise that limit, ask for fewer draws, give W, or use "
            "method='ep'. If the classes are separated, tighter priors help too."
        )


def _settled(
    walk: NoiseWalk, point: Point, settings: Settings, rng: np.random.Generator, calm_rounds: int
) -> tuple[NoiseWalk, Point, Bulk]:
    """Adapt the sites, proposals and steps, until the chains stay where the sites were fitted."""
    bulk, seen, calm, moved = Bulk.of(point.places), [], 0, np.inf
    for _ in range(_MOST_ROUNDS):
        _check_cost(walk, settings)
        if moved > 0.5:
            anchor, walk = bulk.centre, _refitted(walk, bulk)
        point, chances = walk.at(point.places, point.w), []
        for _ in range(_ROUND):
            point, chance = walk.transition(point, rng)
            seen.append(point.places)
            chances.append(chance)
        seen = seen[-(calm + 1) * _ROUND + 1 :]
        bulk = Bulk.of(np.hstack(seen))
        walk, moved = walk.aimed_at(bulk), np.abs(bulk.standardised(anchor)).max()
        # More steps barely help against walls, so the aim falls as they grow.
        aim = min(0.75, 0.95 - 0.1 * np.log2(max(walk.steps, 1)))
        if np.mean(chances) < aim or np.max(chances, axis=0).min() < 0.01:
            factor = 2 if np.mean(chances) < 0.1 else 1.25
            walk, calm = replace(walk, steps=int(np.ceil(factor * walk.steps))), 0
        else:
            calm = calm + 1 if moved < 1 else 0
        if calm == calm_rounds:
            break
    return walk, point, bulk


def warmed_up(
    series: UnknownNoise, prior: Cells, settings: Settings
) -> tuple[NoiseWalk, Point, Bulk]:
    """A tuned kernel, its chains' positions, and where the sds lie."""
    rng, (length, p) = settings.generator("start"), series.rows.shape
    chains = 2 * CHAINS if length * p <= policy.SHORT_SERIES else CHAINS
    walk = NoiseWalk(series, Sites(np.zeros(length), np.zeros(length)), prior, prior)
    places = prior.draw(chains, rng)
    point = walk.at(places, rng.standard_normal((walk.given(places).width, chains)))
    # With w held at these draws, the sds climb a lower bound on the evidence.
    walk, point, _ = _settled(walk, point, settings, rng, 1)
    if settings.method == "ep":
        walk = replace(walk, correction=np.zeros(prior.masses.shape))
    else:
        walk = replace(walk, steps=2)
    return _settled(walk, point, settings, rng, _CALM_ROUNDS)


def run_chains(walk: NoiseWalk, point: Point, settings: Settings) -> Chains:
    """Chains whose kept draws end with the last state and the sds."""
    size, p = walk.series.rows.size, len(point.places)
    if settings.draws > policy.stored_draws(size):
        return TalliedChains(walk, point, settings, 2 * p)
    return Chains(walk, point, settings, warm_up=False, watched=range(size, size + p))
