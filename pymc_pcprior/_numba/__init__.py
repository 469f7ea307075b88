"""Numba loops for the fits that do not go through PyTensor. They are compiled once and cached."""
