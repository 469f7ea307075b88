"""Latent terms for PyMC models, scaled so that ``sigma`` is their typical standard deviation.

Each function adds its variables to the current model, under names that start with its ``name``.
"""

from pymc_pcprior.effects.autoregression import ar
from pymc_pcprior.effects.smooth import spline
from pymc_pcprior.effects.spatial import bym2, icar
from pymc_pcprior.effects.walk import random_walk

__all__ = ["ar", "bym2", "icar", "random_walk", "spline"]
