"""Penalised-complexity priors for PyMC."""

from pymc_pcprior.likelihoods.binary import Probit, Robit, SkewProbit
from pymc_pcprior.likelihoods.edge import skew_normal_mean
from pymc_pcprior.likelihoods.skew_normal import SkewNormal
from pymc_pcprior.priors.distance import Distance
from pymc_pcprior.priors.pc import PCPrior
from pymc_pcprior.priors.skew_shape import PCSkewShape
from pymc_pcprior.priors.student_df import PCStudentDF
from pymc_pcprior.reports.prior_posterior import plot_prior_posterior
from pymc_pcprior.reports.summary import summary

__version__ = "0.1.0"
