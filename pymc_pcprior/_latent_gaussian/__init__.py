"""The core of every probit model: a Gaussian vector ``f``, given that ``f + noise > 0``.

The noise is standard normal, so each *site* ``f[i]`` has the likelihood ``Phi(f[i])``. A model is
a :class:`~pymc_pcprior._latent_gaussian.latent.Latent`. Every method here uses only its ``condition``,
which swaps the likelihoods for Gaussian factors. Batches of vectors are columns.
"""
