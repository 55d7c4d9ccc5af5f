"""Closed-form objective and basin hopping for one harmonic over a period range."""
