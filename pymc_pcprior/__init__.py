"""Penalised-complexity priors for PyMC, with likelihoods, fits and summaries to match."""

import importlib
from typing import TYPE_CHECKING, Any

from pymc_pcprior.likelihoods.binary import Probit, Robit, SkewProbit
from pymc_pcprior.likelihoods.edge import skew_normal_mean
from pymc_pcprior.likelihoods.skew_normal import SkewNormal
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.jeffreys import JeffreysSkewShape
from pymc_pcprior.priors.pc import PCPrior
from pymc_pcprior.priors.skew_shape import PCSkewShape
from pymc_pcprior.priors.student_df import PCStudentDF
from pymc_pcprior.reports.prior_posterior import plot_prior_posterior
from pymc_pcprior.reports.summary import summary

if TYPE_CHECKING:
    from pymc_pcprior.exact.fits import fit_skew_normal, fit_student_t
    from pymc_pcprior.exact.simulation import plot_simulation_study, simulation_study

__version__ = "0.1.0"

__all__ = [
    "Distance",
    "JeffreysSkewShape",
    "PCPrior",
    "PCSkewShape",
    "PCStudentDF",
    "Probit",
    "Robit",
    "SkewNormal",
    "SkewProbit",
    "fit_skew_normal",
    "fit_student_t",
    "plot_prior_posterior",
    "plot_simulation_study",
    "simulation_study",
    "skew_normal_mean",
    "summary",
]

# These need Numba, SciPy and ArviZ, which take seconds to import, so they load on first use.
_LAZY = {
    "fit_skew_normal": "exact.fits",
    "fit_student_t": "exact.fits",
    "plot_simulation_study": "exact.simulation",
    "simulation_study": "exact.simulation",
}


def __getattr__(name: str) -> Any:
    if name in ("dims", "probit"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "dims", "probit"]
