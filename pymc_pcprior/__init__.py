"""Penalised-complexity priors for PyMC."""

from pymc_pcprior.laws.frozen import FrozenLaw
from pymc_pcprior.priors.pc import Distance, PCPrior
from pymc_pcprior.priors.skew_shape import PCSkewShape
from pymc_pcprior.priors.student_df import PCStudentDF

__version__ = "0.1.0"

__all__ = [
    "Distance",
    "FrozenLaw",
    "PCPrior",
    "PCSkewShape",
    "PCStudentDF",
]
