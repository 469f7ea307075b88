"""What turns the formulas of a law on the real line into a PyMC and a SciPy-like distribution."""

import pymc_pcprior._distribution.truncated  # noqa: F401  (registers the laws with pm.Truncated)
