"""Summaries and plots of a sampled model."""
