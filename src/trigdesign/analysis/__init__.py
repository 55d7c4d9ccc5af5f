"""Computations behind the `fit`, `design` and `score` commands, independent of argument parsing."""
