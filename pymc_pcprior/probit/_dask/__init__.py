"""Probit regression on rows that stay in partitions. Only a fit to such rows imports Dask."""
