"""Compilation and caching of numba kernels, and double-double arithmetic."""
