"""Spaces and working bases that are derived from another space."""
