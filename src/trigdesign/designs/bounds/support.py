"""The support points of the convex relaxation, for each kind of design problem.

Column generation starts from `build_initial_support`, and adds the points at which the sensitivity
function is greatest. By the equivalence theorem, its maximum also gives the lower bound.
"""

from collections.abc import Callable
from functools import partial, singledispatch

import numpy as np

from trigdesign._utils.arrays import Array, Points, apply_in_chunks
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.batched_linalg import (
    compute_information,
    evaluate_sensitivity,
    is_singular,
)
from trigdesign.designs.problem.candidate_set import CandidateSetProblem
from trigdesign.designs.problem.continuous_region import ContinuousRegionProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE
from trigdesign.spaces.numerics.narrow_features import build_scan_points
from trigdesign.spaces.numerics.pattern_search import (
    choose_peak_grid_counts,
    find_local_maxima,
    minimize_by_pattern_search,
)

#: A function from whitened rows to the sensitivity at each.
SensitivityFunction = Callable[[Array], Array]

# Up to this many unordered candidates per parameter, the relaxation starts from them all.
_MAX_FULL_SUPPORT_PER_PARAMETER = 40
# Otherwise it starts from about this many per parameter, and adds up to so many in a round.
_INITIAL_SUPPORT_PER_PARAMETER = 8
_NEW_CANDIDATES_PER_PARAMETER = 4
# In a continuous region, at most this many local maxima per parameter are refined.
_MAX_MAXIMA_PER_PARAMETER = 16


@singledispatch
def build_initial_support(problem: DesignProblem) -> WorkingDesign | None:
    """Return the first support, or None if the maxima of the sensitivity cannot be found."""
    raise NotImplementedError(type(problem))


@singledispatch
def find_sensitivity_maxima(
    problem: DesignProblem, sensitivity: SensitivityFunction
) -> tuple[WorkingDesign, Array]:
    """Return the allowed points of greatest `sensitivity`, and values that include its maximum."""
    raise NotImplementedError(type(problem))


@build_initial_support.register
def _build_candidate_support(problem: CandidateSetProblem) -> WorkingDesign | None:
    """Return all candidates or an evenly strided subset, or None above `max_pool_size` of them.

    A singular subset is extended by the candidates of greatest prediction variance.
    """
    candidate_count = len(problem.pool_points_and_variances[0])
    parameter_count = problem.space.dimension
    if candidate_count > problem.max_pool_size:
        return None
    if problem.is_without_replacement:
        return problem.pool
    if problem.feasible_intervals is not None:
        detail_count = max(parameter_count, problem.space.resolution[0])
    elif candidate_count > _MAX_FULL_SUPPORT_PER_PARAMETER * parameter_count:
        detail_count = parameter_count
    else:
        return problem.pool
    stride = max(1, candidate_count // (_INITIAL_SUPPORT_PER_PARAMETER * detail_count))
    support = problem.pool.select_points(slice(None, None, stride))
    # The stride may have skipped the few candidates that full rank needs.
    covariance = problem.compute_covariance(support.rows)
    information = problem.fixed_information + compute_information(support.rows)
    if is_singular(information, covariance).any():
        maxima, _ = find_sensitivity_maxima(problem, partial(evaluate_sensitivity, covariance))
        return support.append_points(maxima)
    return support


@build_initial_support.register
def _build_region_support(problem: ContinuousRegionProblem) -> WorkingDesign | None:
    """Return the pool, or None if it or the grid for finding maxima is too large."""
    if choose_peak_grid_counts(problem.feasible_intervals, problem.space.resolution) is None:
        return None
    if len(problem.pool_points_and_variances[0]) > problem.max_pool_size:
        return None
    return problem.pool


@find_sensitivity_maxima.register
def _find_candidate_maxima(
    problem: CandidateSetProblem, sensitivity: SensitivityFunction
) -> tuple[WorkingDesign, Array]:
    """Return the candidates of greatest sensitivity, and the sensitivity at every candidate.

    Among dense candidates on one input, only local maxima are returned.
    """
    values = apply_in_chunks(sensitivity, problem.pool.rows, problem.space.row_size)
    indices = problem.pool.candidate_indices
    max_count = _NEW_CANDIDATES_PER_PARAMETER * problem.space.dimension
    if problem.feasible_intervals is not None:  # On one input, only local maxima are useful.
        order = problem.sorted_candidates.pool_indices
        padded = np.r_[-np.inf, values[order], -np.inf]
        indices = order[(padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:])]
        max_count = max(max_count, 2 * problem.space.resolution[0])
    if len(indices) > max_count:
        indices = indices[np.argpartition(values[indices], -max_count)[-max_count:]]
    return problem.pool.select_points(indices), values


@find_sensitivity_maxima.register
def _find_region_maxima(
    problem: ContinuousRegionProblem, sensitivity: SensitivityFunction
) -> tuple[WorkingDesign, Array]:
    """Return local maxima of the sensitivity in the feasible intervals, and the value at each.

    With point-dependent noise or a nonsmooth basis, narrow features are searched too.
    """
    space, intervals = problem.space, problem.feasible_intervals

    def evaluate_points(points: Points) -> Array:
        return apply_in_chunks(
            lambda chunk: sensitivity(problem.evaluate_whitened_rows(chunk)), points, space.row_size
        )

    def evaluate_negated(points: Points) -> Array:
        return -evaluate_points(points)

    max_count = _MAX_MAXIMA_PER_PARAMETER * max(space.dimension, space.resolution[0] // 8)
    points, values = find_local_maxima(
        evaluate_points, intervals, space.resolution, max_count, intervals.lower[:0]
    )
    if problem.noise.is_point_dependent or not space.is_smooth:
        # A narrow feature may hold a higher maximum than any that the grid leads to.
        threshold = -values.max() * (1 + ROUNDING_TOLERANCE)
        scan_points = build_scan_points(intervals)
        ranking = np.argsort(evaluate_negated(scan_points))
        scan_points = scan_points[ranking[: _NEW_CANDIDATES_PER_PARAMETER * space.dimension]]
        feature_points = problem.narrow_features.points
        starts = np.vstack(
            [
                scan_points[evaluate_negated(scan_points) < threshold],
                feature_points[intervals.contains_points(feature_points)],
            ]
        )
        grid_counts = choose_peak_grid_counts(intervals, space.resolution)
        assert grid_counts is not None
        new_points, negated_values = minimize_by_pattern_search(
            evaluate_negated, intervals, starts, intervals.total_lengths / grid_counts
        )
        new_count = min(
            np.count_nonzero(negated_values < threshold),
            _MAX_MAXIMA_PER_PARAMETER * space.dimension,
        )
        best = np.argsort(negated_values)[:new_count]
        points = np.vstack([points, new_points[best]])
        values = np.r_[values, -negated_values[best]]
    return problem.build_nearest_design(points), values
