"""Orthonormalization of a basis with respect to a measure."""
