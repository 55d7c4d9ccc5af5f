"""Norms of functions over a region, by randomized quasi-Monte Carlo with an error estimate."""
