"""Optimal designs under constraints, with lower bounds, power and sample sizes."""
