"""What turns a family's formulas into a PyMC and a SciPy-like distribution.

A :class:`~.family.Family` is a plain value that builds the graphs of a density, its tails and its
quantiles. ``random_variable`` gives it to PyMC, and ``frozen`` evaluates it on arrays. The class
that users call is a :class:`~.distribution.ScalarDistribution`, which only reads their arguments.
"""

import pymc_pcprior._distribution.truncated  # noqa: F401  (registers with pm.Truncated)
