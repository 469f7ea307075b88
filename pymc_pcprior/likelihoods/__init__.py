"""Likelihoods that stay exact far into their tails."""
