"""Least squares or ridge fits to the prefixes of a sample sequence, by recursive least squares.

μ is the number of parameters, and m the number of samples.
"""

from collections.abc import Iterator

import numpy as np

from trigdesign._utils.arrays import Array, iter_chunk_slices
from trigdesign.noise.base import BasisRowProvider
from trigdesign.regression.recursive_learners import RefactorizingLearner


def iter_prefix_coefficients(
    evaluate_rows: BasisRowProvider,
    noise_deviations: Array,
    values: Array,
    sample_counts: Array,
    penalty: float = 0.0,
) -> Iterator[Array]:
    """Yield the coefficients of the fit to each of the prefixes with these `sample_counts`.

    Parameters
    ----------
    evaluate_rows : callable
        Maps a slice of sample indices to those rows of the design matrix.
    noise_deviations : ndarray of shape (m,)
        The standard deviation of each sample's independent noise. Zero denotes an exact sample.
    values : ndarray of shape (m, series)
        The observed values.
    sample_counts : ndarray of int
        The lengths of the prefixes, positive and strictly increasing.
    penalty : float, default 0.0
        The ridge penalty: this times the squared norm of the coefficients is added to the loss.

    Yields
    ------
    ndarray of shape (series, μ)
        The coefficients for one prefix.
    """
    parameter_count = evaluate_rows(slice(1)).shape[1]
    requested_counts = set(sample_counts.tolist())
    learner = RefactorizingLearner(parameter_count, series_count=values.shape[1])
    if penalty:
        learner.add_prior_rows(np.sqrt(penalty) * np.eye(parameter_count))
    for chunk in iter_chunk_slices(max(requested_counts, default=0), parameter_count):
        for index, row in enumerate(evaluate_rows(chunk), chunk.start):
            learner.add_independent_sample(row, noise_deviations[index], values[index])
            if not noise_deviations[index] and row.any():
                # Exact values of a function outside the space are inconsistent. The recursion would
                # satisfy the earliest ones, whereas the factorization fits them all.
                learner.schedule_refactorization()
            if index + 1 in requested_counts:
                yield learner.estimator.coefficients.T
