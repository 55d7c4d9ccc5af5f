"""Aggregation of trials into curves.nc, and statistics of the results."""
