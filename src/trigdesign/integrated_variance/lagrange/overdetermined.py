"""J for prefixes with at least μ distinct points, by square-root updates with refactorization.

One prefix is solved by QR factorization, in a Lagrange basis on its Leja nodes if the space is a
Haar space. Later prefixes follow by block updates of the covariance factor, while a running
estimate of the rounding error stays within its limit. The next prefix is then factorized anew.

J is the integrated variance of the fit, μ the number of parameters, and m the number of samples. A
prefix is the first samples of the sequence. Its J is unresolved, and reported as inf, if it
overflows, the design is rank deficient or, outside a Haar space, the condition estimate reaches
`MAX_RESOLVABLE_CONDITION`.

See docs/mathematics.md, "Computing J".
"""

from bisect import bisect_left

import numpy as np

from trigdesign._utils.arrays import (
    MACHINE_EPSILON,
    Array,
    Points,
    compute_squared_frobenius_norm,
    compute_squared_norms,
    count_leading_true,
    get_lapack_routine,
)
from trigdesign.integrated_variance.lagrange.basis import LagrangeBasis
from trigdesign.integrated_variance.lagrange.underdetermined import MAX_RESOLVABLE_CONDITION
from trigdesign.linalg.qr import IncrementalQR
from trigdesign.linalg.rank_one_updates import update_covariance_factor
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import Space

# The factor by which updates may amplify rounding error in a Haar space, where J is guaranteed to
# a relative accuracy of 1e-8.
_MAX_HAAR_ERROR_GROWTH = 2e4
# The rank tolerance in other spaces, low enough that the condition limit is met first.
_RANK_TOLERANCE = 0.01 / MAX_RESOLVABLE_CONDITION
# The first block is small, since the updates after the error limit are discarded.
_INITIAL_BLOCK_SIZE = 32
# The block size then doubles, for the efficiency of LAPACK, up to the larger of this...
_MIN_FINAL_BLOCK_SIZE = 64
# ...and μ divided by this, which keeps the block's own triangular factor cheap.
_BLOCK_SIZE_DIVISOR = 8


class PrefixFactorization:
    """The covariance factor of the first `sample_count` samples, in a basis adapted to them.

    `space`, `points`, `labels` and `noise` describe all samples, as in
    `compute_overdetermined_curve`.

    Attributes
    ----------
    sample_count : int
        The length of the prefix.
    variance : float
        J of the prefix, or inf if it is unresolved.
    """

    def __init__(
        self, space: Space, points: Points, labels: Array, noise: PerSampleNoise, sample_count: int
    ) -> None:
        self.sample_count = sample_count
        self._noise = noise
        parameter_count = space.dimension
        prefix_noise = noise.select_prefix(sample_count)
        if space.is_haar_space:
            prefix_labels = labels[:sample_count]
            first_indices = np.unique(prefix_labels, return_index=True)[1]
            point_variances = 1 / np.bincount(prefix_labels, 1 / prefix_noise.variances)
            basis = LagrangeBasis(space, points[first_indices, 0], point_variances)
            self._evaluate_basis = basis.evaluate_basis
            # Repeated points must be bitwise equal, even if they were given in different periods.
            self._points = points[np.unique(labels, return_index=True)[1]][labels]
            self._max_error_growth = _MAX_HAAR_ERROR_GROWTH
            rank_tolerance = 0.0
        else:
            self._evaluate_basis = space.rows
            self._points = points
            self._max_error_growth = MAX_RESOLVABLE_CONDITION
            rank_tolerance = _RANK_TOLERANCE
        qr = IncrementalQR.from_samples(self._evaluate_rows, parameter_count, prefix_noise)
        solution = qr.solve_minimum_norm(rank_tolerance)

        # The first μ rows are the covariance factor in the working basis, and the last μ rows are
        # the factor in an orthonormal basis. Outside a Haar space these are the same rows.
        factor = solution.covariance_factor
        if space.is_haar_space:
            self._factors = np.empty((2 * parameter_count, solution.rank), factor.dtype, order="F")
            self._factors[:parameter_count] = factor
            self._factors[parameter_count:] = basis.orthonormal_transform @ factor
        else:
            self._factors = factor
        self.variance = compute_squared_frobenius_norm(self._factors[-parameter_count:])
        is_resolvable = (
            space.is_haar_space or qr.estimate_condition_number(solution) < MAX_RESOLVABLE_CONDITION
        )
        if not (solution.is_full_rank and is_resolvable and self.variance < np.inf):
            self.variance = np.inf

    def _evaluate_rows(self, samples: slice) -> Array:
        """Return the design matrix rows of `samples`, in the basis adapted to the prefix."""
        return self._evaluate_basis(self._points[samples])

    def fill_curve(self, curve: Array) -> int:
        """Write J into `curve`, of shape (m,), from this prefix on while the updates are accurate.

        Returns the largest sample count whose entry is valid. The factor is updated in place, so
        this method can be called only once. Entry i is J of the first i + 1 samples, and the
        entries after the valid ones are overwritten too.
        """
        filled_count = self.sample_count
        variance = self.variance
        curve[filled_count - 1 :] = variance
        if not variance or filled_count == len(curve):
            return len(curve)
        factors = self._factors
        parameter_count = factors.shape[1]
        working_factor = factors[:parameter_count]
        orthonormal_factor = factors[-parameter_count:]
        evaluate_rows = self._noise.transform_rows_to_innovations(self._evaluate_rows)
        coefficient_deviations = np.sqrt(compute_squared_norms(working_factor))
        # The error in √J so far, in units of the unit roundoff.
        error = np.sqrt(variance)
        block_size = _INITIAL_BLOCK_SIZE
        max_block_size = max(_MIN_FINAL_BLOCK_SIZE, parameter_count // _BLOCK_SIZE_DIVISOR)
        while filled_count < len(curve):
            block = slice(filled_count, min(filled_count + block_size, len(curve)))
            rows = evaluate_rows(block)
            noise_deviations = self._noise.innovation_standard_deviations[block]
            predictive_factor, gains = update_covariance_factor(
                factors, rows @ working_factor, noise_deviations
            )
            # Summing the decreases backward from the end of the block adds only positive terms.
            decreases = compute_squared_norms(gains[-parameter_count:].T)
            later_decreases = np.r_[decreases[:0:-1].cumsum()[::-1], 0]
            variances = compute_squared_frobenius_norm(orthonormal_factor) + later_decreases

            column_scales = np.sqrt(
                compute_squared_norms(rows * coefficient_deviations) + noise_deviations**2
            )
            condition_numbers = _estimate_prefix_conditions(predictive_factor, column_scales)
            errors = np.hypot(error, np.sqrt(variance) * condition_numbers)
            valid_count = count_leading_true(errors < self._max_error_growth * np.sqrt(variances))
            curve[filled_count : filled_count + valid_count] = variances[:valid_count]
            filled_count += valid_count
            if filled_count < block.stop:
                break
            variance = variances[-1]
            error = errors[-1]
            block_size = min(2 * block_size, max_block_size)
        return filled_count


def compute_overdetermined_curve(
    space: Space, points: Points, labels: Array, noise: PerSampleNoise, min_sample_count: int
) -> Array:
    """Return J after `min_sample_count`, ..., m samples, with inf where it is unresolved.

    `labels` has shape (m,) and numbers the distinct `points` from 0, in order of first appearance.
    The first `min_sample_count` samples must include μ distinct points.
    """
    total_count = len(points)
    curve = np.full(total_count, np.inf)

    def is_prefix_resolved(prefix_count: int) -> bool:
        return PrefixFactorization(space, points, labels, noise, prefix_count).variance < np.inf

    sample_count = min_sample_count
    while sample_count <= total_count:
        factorization = PrefixFactorization(space, points, labels, noise, sample_count)
        if factorization.variance < np.inf:
            sample_count = factorization.fill_curve(curve) + 1
            continue
        # J is nonincreasing, so exponential search and bisection find the next resolved prefix.
        curve[sample_count - 1 :] = np.inf
        stride = 1
        while sample_count + stride <= total_count and not is_prefix_resolved(
            sample_count + stride
        ):
            sample_count += stride
            stride *= 2
        untested_counts = range(sample_count + 1, min(sample_count + stride, total_count + 1))
        sample_count += 1 + bisect_left(untested_counts, True, key=is_prefix_resolved)
    return curve[min_sample_count - 1 :]


def _estimate_prefix_conditions(r_factor: Array, column_scales: Array) -> Array:
    """Return a condition estimate for each leading block of `r_factor` / `column_scales`.

    It is large where the samples of a block are nearly linearly dependent. It is inf from the first
    numerically zero diagonal entry on.
    """
    scaled_factor = r_factor / column_scales
    rank = count_leading_true(np.abs(scaled_factor.diagonal()) > MACHINE_EPSILON**2)
    condition_numbers = np.full(len(scaled_factor), np.inf)
    if rank:
        invert_triangle = get_lapack_routine("trtri", scaled_factor.dtype)
        inverse = invert_triangle(np.triu(scaled_factor[:rank, :rank]))[0]
        condition_numbers[:rank] = np.maximum.accumulate(np.sqrt(compute_squared_norms(inverse.T)))
    return condition_numbers
