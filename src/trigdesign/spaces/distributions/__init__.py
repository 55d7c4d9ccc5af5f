"""Distributions of single inputs, and the functions that are orthonormal under them."""
