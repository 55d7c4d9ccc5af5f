"""Noise with an explicit covariance matrix, whitened by its LDL* factorization.

The matrix must be Hermitian positive semidefinite, and may be singular or complex. The
factorization is computed on first use, in O(m³) time and O(m²) memory for m samples. As in
`PerSampleNoise`, it is Q = L·diag(d²)·L*, where Q is the covariance matrix, L is unit lower
triangular, and d holds the standard deviations of the innovations.
"""

from functools import cached_property
from typing import override

import numpy as np
lazy from scipy.linalg import solve_triangular

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign._utils.errors import InputError
from trigdesign.noise.base import BasisRowProvider, PerSampleNoise
from trigdesign.noise.innovations import LDLFactors, factorize_ldl, flush_cancelled_rows

# Asymmetry up to this fraction of the largest variance is attributed to rounding error.
_SYMMETRY_TOLERANCE = 1e-10
# Symmetry is checked in blocks of this many rows, since reading a large matrix by columns is slow.
_SYMMETRY_BLOCK_SIZE = 64


class CovarianceMatrixNoise(PerSampleNoise):
    """Correlated noise of m fixed samples.

    Parameters
    ----------
    matrix : ndarray of shape (m, m)
        The Hermitian covariance matrix Q. Semidefiniteness is checked when it is factorized.
    """

    is_independent = False

    def __init__(self, matrix: Array) -> None:
        super().__init__(matrix.diagonal().real)
        self._matrix = matrix

    @property
    @override
    def covariance_matrix(self) -> Array:
        return self._matrix

    @override
    def compute_cross_covariances(self, previous_points: Points, candidates: Points) -> Array:
        """Return Q[:k, k] for k = len(previous_points), as one identical column per candidate."""
        next_index = len(previous_points)
        return self.covariance_matrix[:next_index, [next_index] * len(candidates)]

    @override
    def select_samples(self, index: Array) -> PerSampleNoise:
        return CovarianceMatrixNoise(self.covariance_matrix[np.ix_(index, index)])

    @override
    def select_prefix(self, sample_count: int) -> PerSampleNoise:
        prefix = CovarianceMatrixNoise(self.covariance_matrix[:sample_count, :sample_count])
        # L is triangular, so its leading block is the factor of the leading block of Q.
        prefix._factors = LDLFactors(
            self._factors.unit_lower[:sample_count, :sample_count],
            self.innovation_standard_deviations[:sample_count],
        )
        return prefix

    @override
    def propagate_variances(self, matrix: Array) -> Array:
        return np.asarray(np.vecdot(matrix, matrix @ self.covariance_matrix).real)

    @cached_property
    def _factors(self) -> LDLFactors:
        """The factors L and d of Q. An indefinite Q raises `InputError`."""
        return factorize_ldl(self.covariance_matrix)

    @cached_property
    @override
    def innovation_standard_deviations(self) -> Array:
        return self._factors.standard_deviations

    @override
    def transform_to_innovations(self, values: Array) -> Array:
        unit_lower = self._factors.unit_lower
        return np.asarray(solve_triangular(unit_lower, values, lower=True, check_finite=False))

    @override
    def transform_from_innovations(self, innovations: Array) -> Array:
        return np.asarray(self._factors.unit_lower @ innovations)

    @override
    def transform_rows_to_innovations(self, row_provider: BasisRowProvider) -> BasisRowProvider:
        """Return a provider of the rows of L⁻¹A, evaluating the whole design matrix A at once.

        The row of an innovation with d = 0 is set to zero if it consists of rounding error.
        """
        rows = row_provider(slice(len(self.covariance_matrix)))
        innovation_rows = self.transform_to_innovations(rows)
        # An exact innovation is a constraint, so a row of pure rounding error must become zero.
        exact_indices = np.flatnonzero(self.innovation_standard_deviations == 0)
        squared_multipliers = np.abs(self._factors.unit_lower[exact_indices]) ** 2
        subtracted_scales = squared_multipliers @ compute_squared_norms(innovation_rows)
        squared_scales = compute_squared_norms(rows[exact_indices]) + subtracted_scales
        innovation_rows[exact_indices] = flush_cancelled_rows(
            innovation_rows[exact_indices], squared_scales
        )
        return innovation_rows.__getitem__


def build_noise_from_covariance(matrix: Array) -> PerSampleNoise:
    """Return the noise with the Hermitian covariance `matrix`, as independent noise if diagonal."""
    variances = matrix.diagonal().real
    # The first superdiagonal usually decides this without a pass over the whole matrix.
    if matrix.diagonal(1).any() or np.count_nonzero(matrix) > np.count_nonzero(variances):
        return CovarianceMatrixNoise(matrix)
    return PerSampleNoise(variances)


def validate_covariance_matrix(matrix: Array, sample_count: int) -> Array:
    """Return `matrix`, or raise `InputError` if it fails a basic check of a covariance matrix.

    It must have shape (sample_count, sample_count), have a nonnegative diagonal, and be Hermitian
    within `_SYMMETRY_TOLERANCE` times its largest variance. Semidefiniteness is not checked.
    """
    if matrix.shape != (sample_count, sample_count):
        raise InputError(f"noise has shape {matrix.shape}, but there are {sample_count} points")
    tolerance = _SYMMETRY_TOLERANCE * np.abs(matrix.diagonal()).max(initial=0)
    for start in range(0, sample_count, _SYMMETRY_BLOCK_SIZE):
        block = slice(start, start + _SYMMETRY_BLOCK_SIZE)
        if np.abs(matrix[block, start:] - matrix[start:, block].conj().T).max() > tolerance:
            raise InputError("noise is not a covariance matrix: it is not symmetric (Hermitian)")
    min_variance = matrix.diagonal().real.min(initial=0)
    if min_variance < 0:
        raise InputError(
            f"noise is not positive semidefinite: it holds a negative variance, {min_variance:g}"
        )
    return matrix
