"""Bayes factors and posteriors for skewness and tail weight, by numerical integration."""
