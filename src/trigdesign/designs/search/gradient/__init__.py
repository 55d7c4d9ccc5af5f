"""Gradient-based optimization of the coordinates of design points."""
