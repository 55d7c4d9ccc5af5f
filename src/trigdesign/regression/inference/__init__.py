"""Test statistics and confidence intervals of fitted coefficients."""
