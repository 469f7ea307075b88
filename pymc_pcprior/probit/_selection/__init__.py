"""Spike-and-slab selection."""
