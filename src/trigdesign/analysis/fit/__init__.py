"""Harmonic regression of every time series in a file, for the `fit` command."""
