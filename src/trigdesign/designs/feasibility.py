"""Checks that some design satisfies a request, made before any search.

Sizes here count visits: each visit is one design point, sampled `problem.replicates` times.

J is the integrated variance of the fit, m the number of samples, and μ the number of parameters.
"""

import numpy as np

from trigdesign._utils.errors import InputError, require_memory
from trigdesign.criteria.i_optimality import IOptimality
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.evaluation import compute_period_profile
from trigdesign.designs.search.initialization import compute_fixed_row_space
from trigdesign.noise.base import PerSampleNoise

# A period is unresolved if J, on all allowed times, is this many times its ideal value.
_MAX_VARIANCE_RATIO = 1e7
# A random subset of this many times resolves nearly every range that all the times resolve.
_SUBSAMPLE_SIZE = 400
# The memory estimate allows for this many copies of the rows of a design.
_DESIGN_COPY_COUNT = 6


class UnderdeterminedDesignError(InputError):
    """No design of the requested size determines the fit, though a larger one may."""


def compute_min_size(problem: DesignProblem) -> int:
    """Return the number of new points that the information matrix needs for full rank.

    Raises InputError if no number of the allowed points gives full rank.
    """
    space = problem.space
    # This builds the working basis, which raises InputError if no size gives full rank.
    _ = problem.existing_rows
    if space.is_haar_space and not len(problem.prior_precision_root):
        distinct_count = len(np.unique(space.label_distinct_points(problem.existing_points)))
        return max(space.dimension - distinct_count, 0)
    return space.dimension - len(compute_fixed_row_space(problem))


def compute_max_size(problem: DesignProblem, max_count: int) -> int:
    """Return the number of new points that the constraints allow, up to `max_count`."""
    if problem.is_without_replacement:
        max_count = min(max_count, len(problem.pool_points_and_variances[0]))
    if problem.spacing.min_distance and (packing := problem.compute_packing(max_count)):
        locations, _ = packing
        return min(max_count, len(locations))
    return max_count


def require_feasible_size(problem: DesignProblem, visit_count: int) -> None:
    """Raise InputError unless some design of `visit_count` points is feasible.

    It must fit in memory, resolve every period of a range, have full rank, and satisfy the
    constraints on spacing and repeats.
    """
    space, spacing, replicates = problem.space, problem.spacing, problem.replicates
    pool_size = min(len(problem.pool_points_and_variances[0]), problem.max_pool_size)
    row_count = pool_size + _DESIGN_COPY_COUNT * visit_count
    require_memory(row_count * space.row_size, "this design problem")
    require_resolvable_periods(problem)

    size = visit_count * replicates
    min_visit_count = compute_min_size(problem)
    if visit_count < min_visit_count:
        subject = f"the {space.dimension} parameters"
        if min_visit_count < space.dimension:
            source = "the existing points"
            if len(problem.prior_precision_root):
                source += " and the prior"
            subject += f", of which {source} fix {space.dimension - min_visit_count}"
        raise InputError(
            f"size {size} cannot determine {subject}; "
            f"the smallest size that works is {min_visit_count * replicates}"
        )

    max_visit_count = compute_max_size(problem, visit_count)
    if visit_count > max_visit_count:
        constraint = "no repeats"
        if spacing.is_user_specified:
            constraint = f"a spacing of {spacing.min_distance:g}"
        raise InputError(
            f"size {size} does not fit: with {constraint} there is room for at most "
            f"{max_visit_count * replicates} points, and the smallest size that determines the "
            f"fit is {min_visit_count * replicates}"
        )


def require_resolvable_periods(problem: DesignProblem) -> None:
    """Raise InputError if the allowed times are nearly singular at some period of the range.

    That means a J of at least `_MAX_VARIANCE_RATIO` times its ideal value. A problem with a prior,
    or without a range of periods, always passes.
    """
    space = problem.space
    pool_points, _ = problem.pool_points_and_variances
    if not space.period_grid_size or len(problem.prior_precision_root):
        return
    subsample = np.random.default_rng(0).permutation(pool_points)[:_SUBSAMPLE_SIZE]
    for new_points in (subsample, pool_points):
        points = np.vstack([problem.existing_points, new_points])
        # With a noise variance of m/μ, the ideal J is 1.
        noise = PerSampleNoise(np.full(len(points), len(points) / space.dimension))
        refined_space, variance_ratios = compute_period_profile(
            space, IOptimality(), points, noise, problem.prior_precision_root
        )
        if variance_ratios.max() < _MAX_VARIANCE_RATIO:
            return
    period = refined_space.period_grid[variance_ratios.argmax()]
    raise InputError(
        f"the allowed times cannot resolve the period {period:.4g} of the range: they cover too "
        "few of its phases; allow more times or a longer span, or narrow the range"
    )
