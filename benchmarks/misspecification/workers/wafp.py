"""UncertainSCI's weighted approximate Fekete points (WAFP), with a Christoffel-weighted fit."""

import numpy as np
from UncertainSCI.utils.linalg import greedy_d_optimal, weighted_lsq


def fit_coefficients(candidate_basis, candidate_y, size):
    """Select `size` rows of the orthonormal `candidate_basis`, and fit their `candidate_y`."""
    weights = 1 / (candidate_basis**2).sum(1)
    indices = greedy_d_optimal(candidate_basis * np.sqrt(weights)[:, None], size)
    coefficients, _ = weighted_lsq(candidate_basis[indices], candidate_y[indices], weights[indices])
    return coefficients.tolist()
