"""Bayes factors: by integration for the skew-normal, t and skew-t, and from the draws of any model."""
