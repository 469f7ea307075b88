"""What turns the formulas of a law on the real line into a PyMC and a SciPy-like distribution."""
