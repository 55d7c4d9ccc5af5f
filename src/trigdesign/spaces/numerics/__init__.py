"""Numerical routines of the spaces: harmonics, Toeplitz systems, lattices, searches."""
