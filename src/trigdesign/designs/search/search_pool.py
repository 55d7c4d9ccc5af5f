"""The pool from which a search takes replacement points, for each kind of design problem."""

from functools import singledispatch

import numpy as np

from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.candidate_set import CandidateSetProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.spaces.numerics.narrow_features import NarrowFeaturePoints

# The pool has at least so many points per parameter, per unit of the basis's resolution on one
# input, and per design point under a spacing constraint.
_POINTS_PER_PARAMETER = 8
_POINTS_PER_RESOLUTION = 4
_POINTS_PER_SPACED_POINT = 6
# Random candidates cover less evenly than a grid, so this many times more are taken.
_RANDOM_SUBSET_FACTOR = 4


def build_search_pool(problem: DesignProblem, size: int, rng: np.random.Generator) -> WorkingDesign:
    """Return points that represent all the allowed ones, for a design of `size` points."""
    space = problem.space
    point_count = _POINTS_PER_PARAMETER * space.dimension
    if space.input_count == 1:
        point_count = max(point_count, _POINTS_PER_RESOLUTION * space.resolution[0])
    if problem.spacing.min_distance:
        point_count = max(point_count, _POINTS_PER_SPACED_POINT * size)
    return _select_points(problem, point_count, rng)


@singledispatch
def _select_points(
    problem: DesignProblem, point_count: int, rng: np.random.Generator
) -> WorkingDesign:
    """Return the grid of a continuous region, with random points if it is too small or large."""
    assert problem.feasible_intervals is not None
    intervals = problem.feasible_intervals.uniform_domain
    if len(problem.pool_points_and_variances[0]) > problem.max_pool_size:
        return problem.build_nearest_design(intervals.random(rng, int(problem.max_pool_size)))
    if problem.spacing.min_distance and point_count > len(problem.pool.rows):
        random_points = problem.build_nearest_design(intervals.random(rng, point_count))
        return problem.pool.append_points(random_points)
    return problem.pool


@_select_points.register
def _select_candidates(
    problem: CandidateSetProblem, point_count: int, rng: np.random.Generator
) -> WorkingDesign:
    """Return the candidates nearest to a grid and to narrow features, or else a random subset.

    The random subset is for a problem without feasible intervals.
    """
    intervals = problem.feasible_intervals
    if intervals is None:
        return problem.pool.sample_points(_RANDOM_SUBSET_FACTOR * point_count, rng)
    candidates, variances = problem.pool_points_and_variances
    profile = problem.compute_noise_variances if np.ptp(variances) else None
    grid = intervals.build_grid([int(min(point_count, problem.max_pool_size))])
    grid = problem.build_nearest_design(grid).points
    points = NarrowFeaturePoints(problem.space, intervals, profile).extend_grid(grid)
    subset = problem.find_nearby_candidates(points, neighbor_count=0)
    return subset if len(subset.rows) < len(candidates) else problem.pool
