"""Minimum-norm generalized least squares by an incrementally updated Householder QR factorization.

This is batch projection learning (P2 Proposition 1). It is the general solver, used where
`cholesky` is not accurate, and it accepts any rank and any semidefinite noise covariance. The
factorization takes O(μ²) memory. Noise-free samples are equality constraints, eliminated by the
null-space method, and a deficient rank is determined by a truncated SVD. See Golub and Van Loan
(2013), chapters 5 and 6.

A is the design matrix of m samples and μ parameters, y the observed values, and ⁺ the
pseudoinverse. P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import (
    Array,
    Points,
    compute_squared_frobenius_norm,
    compute_squared_norms,
    get_lapack_routine,
    iter_chunk_slices,
)
from trigdesign.linalg.rank_one_updates import LAPACK_BLOCK_SIZE
from trigdesign.linalg.square_root_rls import SquareRootEstimator
from trigdesign.noise.base import BasisRowProvider, PerSampleNoise
from trigdesign.spaces.base import Space

#: Singular values below this fraction of the scale of the matrix are treated as zero.
RANK_TOLERANCE = 1e-11
# The tolerance for constraints, whose rows have the rounding error of a singular covariance.
_CONSTRAINT_RANK_TOLERANCE = 1e-9
# Unequal noise lowers the tolerance, but not below this, which is the level of rounding error.
_MIN_RANK_TOLERANCE = 1e-14


def compute_rank_tolerance(space: Space, points: Points) -> float:
    """Return the larger of `RANK_TOLERANCE` and 16 times the rounding error of the basis rows.

    That error grows with the magnitude of `points`.
    """
    return max(RANK_TOLERANCE, 16 * space.estimate_rounding_error(points))


class IncrementalQR:
    """The triangular QR factor of the augmented matrix [A | y], updated as samples are added.

    Noisy samples are divided by their standard deviations. Noise-free samples are accumulated in a
    separate triangular factor, as constraints.

    Parameters
    ----------
    parameter_count : int
        The number μ of columns of A.
    series_count : int
        The number of columns of y. It is zero if only the covariance is needed.

    Attributes
    ----------
    noisy_sample_count : int
        The number of added rows with a positive noise variance, including those of a prior.
    """

    def __init__(self, parameter_count: int, series_count: int = 0) -> None:
        self.parameter_count = parameter_count
        self.noisy_sample_count = 0
        column_count = parameter_count + series_count
        self._weighted_factor: Array = np.zeros((column_count, column_count), order="F")
        self._constraint_factor: Array | None = None
        self._max_standard_deviation = np.finfo(float).tiny
        self._unweighted_squared_norm = 0.0

    @classmethod
    def from_samples(
        cls,
        row_provider: BasisRowProvider,
        parameter_count: int,
        noise: PerSampleNoise,
        values: Array | None = None,
    ) -> IncrementalQR:
        """Return the factorization of m samples, after transforming them to innovations.

        `row_provider` maps a slice of sample indices to those rows of A. `noise` may be correlated.
        `values`, if present, has shape (m, series_count).
        """
        standard_deviations = noise.innovation_standard_deviations
        sample_count = len(standard_deviations)
        if values is None:
            values = np.zeros((sample_count, 0))
        factorization = cls(parameter_count, values.shape[1])
        row_provider = noise.transform_rows_to_innovations(row_provider)
        if values.size:
            values = noise.transform_to_innovations(values)
        for chunk in iter_chunk_slices(sample_count, parameter_count):
            factorization.add_samples(
                row_provider(chunk), standard_deviations[chunk], values[chunk]
            )
        return factorization

    def add_samples(self, rows: Array, standard_deviations: Array, values: Array) -> None:
        """Update the factorization with k samples that have independent noise.

        Parameters
        ----------
        rows : ndarray of shape (k, μ)
            The basis rows.
        standard_deviations : ndarray of shape (k,)
            The noise standard deviations. A zero makes the sample a constraint.
        values : ndarray of shape (k, series_count)
            The observations.
        """
        augmented = np.hstack([rows, values])
        is_noisy = standard_deviations > 0
        if not is_noisy.all():
            if self._constraint_factor is None:
                self._constraint_factor = np.zeros_like(self._weighted_factor)
            self._constraint_factor = _update_triangular_factor(
                self._constraint_factor, augmented[~is_noisy]
            )
            augmented = augmented[is_noisy]
            standard_deviations = standard_deviations[is_noisy]
        self._max_standard_deviation = max(
            self._max_standard_deviation, standard_deviations.max(initial=0)
        )
        self._unweighted_squared_norm += compute_squared_frobenius_norm(
            augmented[:, : self.parameter_count]
        )
        augmented /= standard_deviations[:, None]
        self._weighted_factor = _update_triangular_factor(self._weighted_factor, augmented)
        self.noisy_sample_count += len(augmented)

    def add_prior(self, prior_rows: Array) -> IncrementalQR:
        """Add the pseudo-observations from `build_prior_rows` in place, and return `self`."""
        if len(prior_rows):
            series_count = self._weighted_factor.shape[1] - self.parameter_count
            values = np.zeros((len(prior_rows), series_count))
            # As unit rows with standard deviations, they enter the rank threshold like samples.
            norms = np.linalg.norm(prior_rows, axis=1)
            self.add_samples(prior_rows / norms[:, None], 1 / norms, values)
        return self

    def solve_minimum_norm(self, tolerance: float = RANK_TOLERANCE) -> SquareRootEstimator:
        """Return the minimum-norm solution, with its covariance factor and null basis.

        `tolerance` is the relative size below which a singular value is treated as zero.
        """
        parameter_count = self.parameter_count
        matrix, right_side = self._split_factor(self._weighted_factor)
        threshold = self._compute_singular_value_threshold(matrix, tolerance)

        # The coefficients that satisfy the constraints are particular_solution + free_basis @ z.
        if self._constraint_factor is None:
            inverse, info = get_lapack_routine("trtri", matrix.dtype)(matrix)
            # The Frobenius norm of the inverse bounds the smallest singular value from below.
            if not info and compute_squared_frobenius_norm(inverse) * threshold**2 < 1:
                return SquareRootEstimator(inverse, parameter_count, inverse @ right_side)
            particular_solution = np.zeros((parameter_count, right_side.shape[1]))
            free_basis = np.eye(parameter_count)
        else:
            constraints, constraint_values = self._split_factor(self._constraint_factor)
            constraint_tolerance = max(tolerance, _CONSTRAINT_RANK_TOLERANCE)
            particular_solution, _, free_basis = _solve_truncated_svd(
                constraints,
                constraint_values,
                constraint_tolerance * np.linalg.norm(constraints, 2),
            )

        reduced = _solve_truncated_svd(
            matrix @ free_basis, right_side - matrix @ particular_solution, threshold
        )
        # A constrained direction counts toward the rank, and has zero variance.
        zero_columns = np.zeros((parameter_count, parameter_count - free_basis.shape[1]))
        factor_and_null_basis = np.hstack(
            [zero_columns, free_basis @ reduced.covariance_factor, free_basis @ reduced.null_basis]
        )
        rank = parameter_count - reduced.null_basis.shape[1]
        coefficients = particular_solution + free_basis @ reduced.coefficients
        return SquareRootEstimator(factor_and_null_basis, rank, coefficients)

    def compute_rss(self, coefficients: Array) -> Array:
        """Return the weighted residual sum of squares of the noisy samples, for each series.

        `coefficients` has shape (μ, series_count).
        """
        rows = self._weighted_factor[:, : self.parameter_count]
        values = self._weighted_factor[:, self.parameter_count :]
        return compute_squared_norms((rows @ coefficients - values).T)

    def estimate_condition_number(self, estimator: SquareRootEstimator) -> float:
        """Return ‖A⁺‖·‖A‖/√μ in the Frobenius norm, for the weighted A that `estimator` solved."""
        rows = self._weighted_factor[:, : self.parameter_count]
        return float(
            np.sqrt(estimator.variance)
            * np.sqrt(compute_squared_frobenius_norm(rows) / self.parameter_count)
        )

    def _split_factor(self, factor: Array) -> tuple[Array, Array]:
        """Return the blocks R and Q*y of the triangular factor of [A | y], where A = QR."""
        leading_rows = factor[: self.parameter_count]
        return leading_rows[:, : self.parameter_count], leading_rows[:, self.parameter_count :]

    def _compute_singular_value_threshold(self, matrix: Array, tolerance: float) -> float:
        """Return the absolute size below which a singular value of `matrix` is treated as zero."""
        # Samples with large weights must not cause the others to be truncated, unless those are at
        # the level of rounding error. So the scale is that of all rows at the smallest weight.
        scale = np.sqrt(compute_squared_frobenius_norm(matrix) / self.parameter_count)
        unweighted_scale = np.sqrt(self._unweighted_squared_norm / self.parameter_count)
        min_weight_scale = unweighted_scale / self._max_standard_deviation
        threshold: float = max(tolerance * min_weight_scale, _MIN_RANK_TOLERANCE * scale)
        max_threshold: float = tolerance * scale
        return min(max_threshold, threshold)


class _SVDSolution(NamedTuple):
    """The minimum-norm least squares solution of Mx = b."""

    #: M⁺b.
    coefficients: Array
    #: F with FF* = (M*M)⁺.
    covariance_factor: Array
    #: An orthonormal basis of the null space of M, as columns.
    null_basis: Array


def _update_triangular_factor(factor: Array, rows: Array) -> Array:
    """Return the triangular QR factor of `factor` stacked on `rows`; `factor` is overwritten."""
    if not len(rows):
        return factor
    tpqrt = get_lapack_routine("tpqrt", np.result_type(factor, rows))
    block_size = min(len(factor), LAPACK_BLOCK_SIZE)
    return np.asarray(tpqrt(0, block_size, factor, rows, overwrite_a=True)[0])


def _solve_truncated_svd(matrix: Array, right_side: Array, threshold: float) -> _SVDSolution:
    """Solve by the pseudoinverse, treating singular values up to `threshold` as zero."""
    is_nonzero_row = matrix.any(1)
    left_vectors, singular_values, right_adjoint = np.linalg.svd(matrix[is_nonzero_row])
    rank = np.count_nonzero(singular_values > threshold)
    factor = right_adjoint[:rank].conj().T / singular_values[:rank]
    coefficients = factor @ (left_vectors[:, :rank].conj().T @ right_side[is_nonzero_row])
    return _SVDSolution(coefficients, factor, right_adjoint[rank:].conj().T)
