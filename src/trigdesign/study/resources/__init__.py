"""Estimates of the run time and memory of jobs."""
