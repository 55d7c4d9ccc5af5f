"""Simulated annealing on a finite candidate set by Gibbs sampling."""
