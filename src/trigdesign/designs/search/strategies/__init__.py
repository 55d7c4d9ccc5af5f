"""The perturbations, descents and acceptance tests of the iterated local search."""
