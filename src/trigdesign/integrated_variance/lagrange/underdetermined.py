"""J for prefixes with at most μ distinct points, where the fit is the minimum-norm interpolant.

Let A = LQ be the design matrix of the distinct points, and G the covariance of the best linear
unbiased estimates of the function's values there. Then J = tr(L⁻¹GL⁻ᵀ). The factor of a prefix is a
leading block of L, so one factorization serves every prefix.

J is the integrated variance of the fit, μ the number of parameters, and m the number of samples. J
is unresolved, and reported as inf, if it overflows or, outside a Haar space, the condition estimate
of A reaches `MAX_RESOLVABLE_CONDITION`.

See docs/mathematics.md, "Computing J".
"""

import numpy as np

from trigdesign._utils.arrays import (
    Array,
    Points,
    compute_qr_r_factor,
    compute_squared_frobenius_norm,
    compute_squared_norms,
    count_leading_true,
    get_lapack_routine,
)
from trigdesign.integrated_variance.lagrange.basis import compute_inverse_lq_factor
from trigdesign.linalg.qr import IncrementalQR
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import Space

#: Above this condition number of A, double precision leaves fewer than about seven digits of J.
MAX_RESOLVABLE_CONDITION = 1e8
# Below this condition number, a QR factorization is as accurate as the Lagrange basis, and faster.
_MAX_QR_CONDITION = 1e4


def compute_underdetermined_curve(
    space: Space, points: Points, labels: Array, noise: PerSampleNoise, min_sample_count: int = 1
) -> Array:
    """Return J after `min_sample_count`, ..., m samples, with inf where it is unresolved.

    `labels` has shape (m,) and numbers the at most μ distinct `points` from 0, in order of first
    appearance.
    """
    sample_count = len(points)
    ranks = np.maximum.accumulate(labels) + 1
    first_indices = np.unique(labels, return_index=True)[1]
    inverse_factor = _compute_resolvable_inverse_factor(space, points[first_indices])
    resolvable_rank = len(inverse_factor)
    curve = np.full(sample_count, np.inf)

    # Before the first repeated point, G is the noise covariance itself.
    distinct_count = min(int(np.sum(ranks == np.arange(1, sample_count + 1))), resolvable_rank)
    leading_block = inverse_factor[:distinct_count, :distinct_count]
    curve[:distinct_count] = (
        noise.select_prefix(distinct_count).propagate_variances(leading_block).cumsum()
    )

    begin = max(distinct_count, min_sample_count - 1)
    end = np.searchsorted(ranks, resolvable_rank, "right")
    has_remaining_samples = distinct_count < sample_count
    if has_remaining_samples and noise.is_independent:
        # G is diagonal: the precisions of the samples at one point add up.
        squared_column_norms = (inverse_factor**2).cumsum(0)
        precisions = 1 / noise.variances
        point_precisions = np.bincount(labels[:begin], precisions[:begin], ranks[-1]).astype(float)
        for index in range(begin, end):
            point_precisions[labels[index]] += precisions[index]
            rank = ranks[index]
            curve[index] = squared_column_norms[rank - 1, :rank] @ (1 / point_precisions[:rank])
    elif has_remaining_samples:
        # G comes from generalized least squares on the indicators of the distinct points.
        for index in range(begin, end):
            rank = ranks[index]
            indicators = np.eye(rank)[labels[: index + 1]]
            point_estimates = IncrementalQR.from_samples(
                indicators.__getitem__, rank, noise.select_prefix(index + 1)
            ).solve_minimum_norm()
            curve[index] = compute_squared_frobenius_norm(
                inverse_factor[:rank, :rank] @ point_estimates.covariance_factor
            )
    return np.where(np.isnan(curve), np.inf, curve)[min_sample_count - 1 :]


def _compute_resolvable_inverse_factor(space: Space, points: Points) -> Array:
    """Return the largest leading block of L⁻¹ for the distinct `points` that can be computed.

    In a Haar space that is all of L⁻¹. In other spaces, the block ends before the first row at
    which the condition estimate reaches `MAX_RESOLVABLE_CONDITION`.
    """
    rows = space.rows(points)
    r_factor = compute_qr_r_factor(rows.T)
    rank = count_leading_true(r_factor.diagonal() != 0)
    if not rank:
        return np.zeros((0, 0))
    inverse_factor = get_lapack_routine("trtri", r_factor.dtype)(r_factor[:rank, :rank])[0].T
    max_squared_norms = np.maximum.accumulate(compute_squared_norms(rows[:rank]))
    condition_numbers = np.sqrt(compute_squared_norms(inverse_factor).cumsum() * max_squared_norms)
    is_well_conditioned = rank == len(points) and condition_numbers[-1] < _MAX_QR_CONDITION
    if space.is_haar_space and not is_well_conditioned:
        return compute_inverse_lq_factor(space, points[:, 0])
    rank = count_leading_true(condition_numbers < MAX_RESOLVABLE_CONDITION)
    return np.asarray(inverse_factor[:rank, :rank])
