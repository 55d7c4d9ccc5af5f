"""Least squares solvers, and rank-one and rank-two updates of a covariance matrix."""
