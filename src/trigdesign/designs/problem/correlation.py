"""The correlation matrix of the noise in a problem with a candidate set."""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.problem.base import DesignProblem

#: This fraction of independent noise makes a singular correlation matrix invertible.
CORRELATION_JITTER = 1e-9


def build_correlation_matrix(problem: DesignProblem) -> Array:
    """Return the noise correlation of the existing points, followed by the candidates.

    `CORRELATION_JITTER` is added to its diagonal.
    """
    noise = problem.build_design_noise(problem.pool.points, problem.pool.candidate_indices)
    standard_deviations = np.sqrt(noise.variances)
    correlation = noise.covariance_matrix / np.outer(standard_deviations, standard_deviations)
    return np.asarray(correlation + CORRELATION_JITTER * np.eye(len(correlation)))
