"""Optimization and evaluation of sampling schedules, for the `design` and `score` commands."""
