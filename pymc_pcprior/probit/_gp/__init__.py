"""The parts of :func:`pymc_pcprior.probit.fit_gp`."""
