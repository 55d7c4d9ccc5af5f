"""Bayesian averaging of a rhythm's errors over correlated noise models."""
