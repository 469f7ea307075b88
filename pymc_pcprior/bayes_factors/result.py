"""What a fit of a shape returns."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pymc_pcprior._arviz import as_chains, to_arviz
from pymc_pcprior._distribution.family import Family
from pymc_pcprior._distribution.frozen import FrozenDistribution
from pymc_pcprior._inputs.limits import check_count, check_memory
from pymc_pcprior._pytensor.numpy_function import as_parameter
from pymc_pcprior.bayes_factors import plots
from pymc_pcprior.bayes_factors.draws import joint_draws
from pymc_pcprior.bayes_factors.grid import ShapePrior
from pymc_pcprior.bayes_factors.likelihood import ShapeLikelihood
from pymc_pcprior.bayes_factors.posterior import ShapePosterior
from pymc_pcprior.bayes_factors.regression import Regression
from pymc_pcprior.priors.pc import FrozenPCPrior, PCPrior
from pymc_pcprior.summaries.panel import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Kass and Raftery's (1995) words, each with the Bayes factor at which it starts.
_STRENGTHS = {150: "very strong", 20: "strong", 3: "positive", 0: "weak"}


class ShapeFit:
    """A comparison of the normal with an extension of it, and the extension's posterior.

    Attributes
    ----------
    log_bf01 : float
        The log Bayes factor of the normal against the extension, under ``prior``.
    error : float
        A bound on the numerical error of ``log_bf01``, at about 95% confidence.
    shape : ShapePosterior
        The marginal posterior of the shape, with ``ppf``, ``cdf``, ``pdf`` and ``interval``.
    prior : object
        The prior of the shape.
    """

    family: type[PCPrior]

    def __init__(
        self, data: Regression, prior: ShapePrior | None, likelihood: ShapeLikelihood | None = None
    ) -> None:
        if prior is not None and not hasattr(prior, "logpdf"):
            raise TypeError(f"prior needs a logpdf method, as {self.family.__name__}.frozen() has.")
        expected = self.family.family.parameter
        if isinstance(prior, FrozenDistribution) and prior.family.parameter not in (
            expected,
            Family.parameter,
        ):
            raise ValueError(
                f"{prior} is a prior for {prior.family.parameter}, but this fit needs one for {expected}."
            )
        self._data, self._default_prior = data, prior is None
        self.prior = self.family.frozen() if prior is None else prior
        # A copy, so that the nodes that this prior adds leave other results as they were.
        self._likelihood = self._likelihood_for(self.prior, likelihood).copy()
        self.shape = ShapePosterior(self._likelihood, self.prior)
        self.log_bf01, self.error = -float(self.shape.log_bf10), float(self.shape.error)

    def _likelihood_for(self, prior: ShapePrior, known: ShapeLikelihood | None) -> ShapeLikelihood:
        raise NotImplementedError

    def _error_density(self, z: Any, shape: Any) -> Any:
        raise NotImplementedError

    def _more_lines(self) -> list[str]:
        raise NotImplementedError

    @property
    def bf01(self) -> float:
        """The Bayes factor of the normal against the extension. Below 1 it favours the extension."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf01))

    def with_prior(self, prior: ShapePrior) -> Self:
        """The result under another prior of the shape. The likelihood is reused."""
        return type(self)(self._data, prior, self._likelihood)

    def sample(self, draws: int = 4000, random_seed: Any = None) -> Any:
        """Independent posterior draws, as an ArviZ object.

        It holds the shape, ``sigma``, and ``mu`` or the coefficients ``beta``. They are the scale
        and location, which for a skew-normal differ from the standard deviation and the mean.
        """
        data = self._data
        check_memory(4 * check_count(draws) * (data.p + 2), "draws")
        shape, beta, sigma = joint_draws(
            self._likelihood, self.shape, draws, np.random.default_rng(random_seed)
        )
        posterior = {self._likelihood.errors.parameter: shape}
        if data.p:
            posterior |= {"beta": beta} if data.has_predictors else {"mu": beta[:, 0]}
        if data.free_scale:
            posterior["sigma"] = sigma
        groups = {
            "posterior": {name: as_chains(x) for name, x in posterior.items()},
            "observed_data": {"y": data.y},
        }
        return to_arviz(groups, {"coefficient": data.names}, {"beta": ["coefficient"]})

    def sensitivity(self, thetas: ArrayLike | None = None) -> pd.Series:
        """The log Bayes factor ``log_bf01`` under the PC prior of each rate."""
        own = self._own_pc_prior()
        if thetas is None:
            thetas = self.family.frozen().theta * np.geomspace(0.05, 100, 34)
        thetas = np.ravel(thetas).astype(float)
        fit, values = self, []
        for theta in as_parameter("theta", thetas, lower=0):
            # Each fit hands its refinements on to the next.
            fit = fit.with_prior(FrozenPCPrior(own.family, {"theta": theta}))
            values.append(fit.log_bf01)
        return pd.Series(values, pd.Index(thetas, name="theta"), name="log_bf01")

    def _own_pc_prior(self) -> FrozenPCPrior:
        if isinstance(self.prior, FrozenPCPrior):
            return self.prior
        return self.family.frozen()

    def plot(self, ax: Any = None) -> Any:
        """Draw the data with both fits, and the shape's prior and posterior. Returns two axes."""
        draws = joint_draws(self._likelihood, self.shape, 400, np.random.default_rng(0))
        axes = new_axes(2, ax)
        plots.draw_fit(
            axes[0], self._data, self._likelihood.errors.name, self._error_density, *draws
        )
        plots.draw_shape(axes[1], self.family.family(), self.shape)
        return axes

    def plot_sensitivity(self, thetas: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
        """Draw the Bayes factor as a curve over the rate ``theta`` of the PC prior."""
        marked = (
            (self.prior.theta, self.log_bf01) if isinstance(self.prior, FrozenPCPrior) else None
        )
        return plots.draw_sensitivity(
            ax, self.sensitivity(thetas), self._likelihood.errors.name, marked
        )

    def _verdict(self) -> str:
        size = abs(self.log_bf01)
        strength = next(
            word for start, word in _STRENGTHS.items() if np.exp(min(size, 10)) >= start
        )
        favoured = "normal" if self.log_bf01 > 0 else self._likelihood.errors.name
        factor = (
            f"{np.exp(size):.3g}"
            if size < 6
            else f"{Decimal(size).exp():.3g}"
            if size < 1e6
            else f"exp({size:.6g})"
        )
        return (
            f"{strength} evidence for the {favoured}: Bayes factor {factor} "
            f"(log BF01 = {self.log_bf01:.3f} +/- {max(self.error, 1e-4):.1g})"
        )

    def __repr__(self) -> str:
        data, errors = self._data, self._likelihood.errors
        location = "coefficients" if data.has_predictors else "location"
        unknown = " and ".join([location] * bool(data.p) + ["scale"] * data.free_scale)
        prior = (
            repr(self.prior) if isinstance(self.prior, FrozenDistribution) else "the given prior"
        )
        low, high = self.shape.interval(0.95)
        lines = [
            f"Normal against {errors.name}: n = {data.n}, "
            + (f"{unknown} integrated out" if unknown else "location and scale known"),
            f"Under {prior}:",
            f"  {self._verdict()}",
            f"  {errors.parameter}: median {self.shape.median():.3g}, 95% interval ({low:.3g}, {high:.3g})",
        ]
        first, *rest = self._more_lines() or [""]
        return "\n".join([*lines, f"  {first}", *rest]).rstrip()
