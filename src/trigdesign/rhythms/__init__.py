"""Harmonic regression of time series, periodograms and period searches."""
