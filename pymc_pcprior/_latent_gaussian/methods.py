"""Choose and run a method."""

import warnings
from typing import Any

import numpy as np

from pymc_pcprior._inputs.limits import check_count
from pymc_pcprior._latent_gaussian import bounce
from pymc_pcprior._latent_gaussian.approximate import (
    EPSolution,
    MeanFieldSolution,
    PartiallyFactorisedSolution,
)
from pymc_pcprior._latent_gaussian.chains import CHAINS, ChainSolution, Sampler
from pymc_pcprior._latent_gaussian.clock import OutOfTimeError, TooCostlyError, time_limit
from pymc_pcprior._latent_gaussian.ep import Propagated, expectation_propagation
from pymc_pcprior._latent_gaussian.exact import ExactSolution
from pymc_pcprior._latent_gaussian.gibbs import Gibbs
from pymc_pcprior._latent_gaussian.hmc import Hamiltonian
from pymc_pcprior._latent_gaussian.latent import Latent
from pymc_pcprior._latent_gaussian.solution import Settings, Solution

#: Exact draws are affordable if they are forecast to take this many seconds.
_AFFORDABLE = 0.3
_EXACT_ROWS = 600
#: With more leapfrog steps than this, bouncing may be cheaper.
_SMOOTH_STEPS = 32


def _exact(latent: Latent, settings: Settings) -> Solution:
    solution = ExactSolution(latent, settings)
    solution.check_cost(min(settings.draws, 1000))
    return solution


def _gibbs(latent: Latent, settings: Settings) -> Solution:
    ep, rng, sampler = _propagate(latent, settings), settings.generator("start"), Gibbs(latent)
    f = ep.frame.mean[:, None] + ep.frame.project(rng.standard_normal((ep.frame.width, CHAINS)))
    return ChainSolution(latent, settings, ep, sampler, sampler.start(f, rng), warm_up=True)


def _propagate(latent: Latent, settings: Settings) -> Propagated:
    # As a proposal or a starting point, EP need not be converged far.
    return expectation_propagation(
        latent, 0.01, show_progress=settings.progressbar, max_iterations=100
    )


def _tuned_sampler(latent: Latent, settings: Settings, ep: Propagated) -> tuple[Sampler, Any]:
    """The cheaper of the two Hamiltonian samplers, warmed up. Its position is None if neither will do."""
    rng, smooth = settings.generator("start"), Hamiltonian(latent, ep)
    max_cost = settings.max_seconds / max(settings.draws, 1000)
    max_steps = max(int(max_cost / smooth.step_cost), 1)
    if position := smooth.tune(CHAINS, rng, min(_SMOOTH_STEPS, max_steps)):
        return smooth, position
    if latent.size <= bounce.MAX_ROWS:
        bouncing = bounce.Bouncing(latent)
        # Leapfrog steps must resolve the unit noise while the sites swing across their whole spread.
        likely_steps = max(2 * np.sqrt(np.median(ep.frame.variances())), 4 * _SMOOTH_STEPS)
        z = bouncing.tune(ep, CHAINS, rng, min(likely_steps * smooth.step_cost, max_cost))
        if z is not None:
            return bouncing, z
    return smooth, smooth.tune(CHAINS, rng, max_steps)


def _mcmc(
    latent: Latent,
    settings: Settings,
    ep: Propagated | None = None,
    exact: ExactSolution | None = None,
) -> Solution:
    ep = ep or _propagate(latent, settings)
    sampler, position = _tuned_sampler(latent, settings, ep)
    fallback = exact if exact and exact.cost * settings.draws <= settings.max_seconds else None
    if fallback and (position is None or fallback.cost < 3 * sampler.cost):
        return fallback
    if position is not None:
        solution = ChainSolution(latent, settings, ep, sampler, position, warm_up=False)
        if solution.converged:
            return solution
    if fallback:
        return fallback
    raise TooCostlyError(
        f"MCMC cannot give {settings.draws} reliable draws within max_seconds = {settings.max_seconds:g}. "
        "Raise that limit, ask for fewer draws, or use method='ep' for a fast approximation. "
        "If the classes are separated, a tighter prior helps too."
    )


def _auto(latent: Latent, settings: Settings) -> Solution:
    ep, exact = _propagate(latent, settings), None
    if latent.size <= _EXACT_ROWS or (latent.low_rank and latent.factor.size <= 10_000):
        try:
            exact = ExactSolution(latent, settings, ep)
        except OutOfTimeError:
            raise
        except TooCostlyError:
            pass
        if exact and exact.cost * max(settings.draws, 4000) < _AFFORDABLE:
            return exact
    return _mcmc(latent, settings, ep, exact)


_METHODS = {
    "auto": _auto,
    "exact": _exact,
    "mcmc": _mcmc,
    "gibbs": _gibbs,
    "ep": EPSolution,
    "pfm": PartiallyFactorisedSolution,
    "mf": MeanFieldSolution,
}


def make_settings(
    method: str,
    random_seed: Any,
    *,
    draws: int = Settings.draws,
    max_seconds: float = Settings.max_seconds,
    tolerance: float = Settings.tolerance,
    progressbar: bool = Settings.progressbar,
    **unknown: Any,
) -> Settings:
    """Check the options that all probit models share."""
    if unknown:
        raise TypeError(
            f"Unknown argument {next(iter(unknown))!r}. The options are random_seed, draws, "
            "max_seconds, tolerance and progressbar."
        )
    if method not in _METHODS:
        raise ValueError(f"method must be one of {list(_METHODS)}, got {method!r}.")
    if not (max_seconds > 0 and tolerance > 0):
        raise ValueError("max_seconds and tolerance must be positive.")
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    return Settings(
        method, check_count(draws, least=100), seed, max_seconds, tolerance, progressbar
    )


def solve(latent: Latent, settings: Settings) -> Solution:
    """Run the method that the settings name."""
    with time_limit(settings.max_seconds):
        solution = _METHODS[settings.method](latent, settings)  # type: ignore[operator]
    if not solution.converged:
        warnings.warn(
            f"method={settings.method!r} did not converge ({solution.diagnostics}). Try method='auto'.",
            RuntimeWarning,
            stacklevel=2,
        )
    return solution
