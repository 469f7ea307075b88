"""Algorithms, which know a model only through its protocol. The filter alone needs a series."""
