"""The two ways to find the posterior of a model with random intercepts."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import stats

from pymc_pcprior._fit.axis import Axis
from pymc_pcprior._fit.grid import Grid, Node, Point
from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._latent_gaussian.inference.ep import EPFit, expectation_propagation
from pymc_pcprior._latent_gaussian.inference.evidence import Evidence
from pymc_pcprior._latent_gaussian.inference.intercept_evidence import intercept_evidence
from pymc_pcprior._latent_gaussian.inference.intercept_hmc import sample_intercepts
from pymc_pcprior._latent_gaussian.models.intercepts import GivenSigma, InterceptModel
from pymc_pcprior._latent_gaussian.solution import Settings
from pymc_pcprior._typing import Floats

#: The error in the log evidence that EP's grid aims for, which is below that of EP itself.
_GRID_TOLERANCE = 0.1


class GroupSolution(Protocol):
    """A draw is a row with the learned sds' scores, and then the state."""

    method: str
    converged: bool
    diagnostics: dict[str, Any]

    def draw(self, count: int, rng: np.random.Generator, *, reuse: bool) -> Floats: ...

    def fixed_draws(self, count: int) -> Floats: ...

    @property
    def evidence(self) -> Evidence: ...


class Sampled:
    method = "hmc"

    def __init__(self, model: InterceptModel, settings: Settings) -> None:
        self._chains, self._settings = sample_intercepts(model, settings), settings
        self.converged, self.diagnostics = self._chains.converged, self._chains.diagnostics

    def draw(self, count: int, rng: np.random.Generator, *, reuse: bool) -> Floats:
        return self._chains.draw(count, rng, reuse=reuse)

    def fixed_draws(self, count: int) -> Floats:
        return self._chains.spread(count)

    @cached_property
    def evidence(self) -> Evidence:
        return intercept_evidence(self._chains, self._settings.generator("evidence"))


class Propagated:
    """EP on a grid of the sds' scores."""

    method = "ep"

    def __init__(self, model: InterceptModel, settings: Settings) -> None:
        if len(model.learned) > 3:
            raise ValueError("method='ep' learns up to three sds. The default has no such limit.")
        self._model, self._settings, self.converged = model, settings, True
        knots = np.linspace(-2.5, 2.5, 6)
        axes = [Axis("sigma", np.asarray, np.asarray, np.zeros_like, knots) for _ in model.learned]
        if axes:
            self._grid = Grid(axes, self, _GRID_TOLERANCE)
            priors = [stats.norm] * len(axes)
            self._integral = self._grid.integrate(priors, progressbar=settings.progressbar)
            log_evidence, nodes = self._integral.log_evidence, len(self._grid.nodes)
        else:
            log_evidence, nodes = self._ep((), None).log_evidence, 1
        self.evidence = Evidence(log_evidence, np.nan, "EP approximation")
        self.diagnostics = {"nodes": nodes}

    def _ep(self, point: Any, near: Node[Any] | None, tolerance: float | None = None) -> EPFit:
        given = GivenSigma(self._model, self._model.sigma(np.array(point)))
        ep = expectation_propagation(
            given, tolerance or self._settings.tolerance, start=near.fit if near else None
        )
        self.converged &= ep.converged
        return ep

    def rough_fit(self, point: Point, near: Node[Any] | None) -> Node[Any]:
        # The evidence is stationary in the sites, so it settles long before they do.
        ep = self._ep(point, near, 0.05)
        return Node(ep.sites, ep.log_evidence, 0.0)

    def improved_fit(self, point: Point, node: Node[Any], near: Any, share: float) -> Node[Any]:
        return node

    def draw(self, count: int, rng: np.random.Generator, *, reuse: bool = False) -> Floats:
        learned, size = len(self._model.learned), self._model.starts[-1]
        check_memory(4.0 * count * size, "draws")
        rows = np.empty((count, learned + size))
        nodes = np.empty((count, learned))
        if learned:
            rows[:, :learned] = self._integral.draw(rng.random(count), rng)
            for k, knots in enumerate(self._grid.knots):
                nodes[:, k] = knots[np.abs(rows[:, k, None] - knots).argmin(1)]
        points, which = np.unique(nodes, axis=0, return_inverse=True)
        for j, point in enumerate(points):
            factor: Any = self._ep(
                point, self._grid.nodes[tuple(point)] if learned else None
            ).conditional
            noise = factor.solve(rng.standard_normal((size, (which == j).sum())))
            rows[which == j, learned:] = factor.state_mean + noise.T
        return rows

    def fixed_draws(self, count: int) -> Floats:
        return self.draw(count, self._settings.generator("predictions"))


def solve_groups(model: InterceptModel, settings: Settings) -> GroupSolution:
    if settings.method not in ("auto", "mcmc", "ep"):
        raise ValueError(
            f"method={settings.method!r} is not available with random intercepts. The default is "
            "checked MCMC on the exact posterior, and 'ep' is an approximation."
        )
    return (Propagated if settings.method == "ep" else Sampled)(model, settings)
