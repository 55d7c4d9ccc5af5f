"""Designs that can detect terms which the model omits.

An optimal design often has only as many distinct points as the model has parameters (μ), so its fit
cannot show lack of fit. The remedy is the Bayesian modification of DuMouchel and Jones (1994):
optimize for a larger model whose additional terms have a proper prior. See "Priors" in docs/api.md.
"""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.bounds.lower_bound import compute_lower_bound
from trigdesign.designs.exact_design import Plan, build_plan, solve_exact_design
from trigdesign.designs.feasibility import require_feasible_size
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.search.effort import SearchEffort
from trigdesign.spaces.base import Space

# Times closer than this fraction of the shortest period carry the information of a single time.
_RELATIVE_TIME_RESOLUTION = 0.01


def build_omitted_term_prior(
    space: Space, extended_space: Space, prior_variance: float | None, noise_variance: float
) -> Array:
    """Return the prior variance of each coefficient of `extended_space`.

    The terms of `space` get `prior_variance`, or inf if it is None. The additional terms get
    `noise_variance`, so each may be about as large as the noise.
    """
    is_shared = np.isclose(extended_space.term_periods[:, None], space.term_periods, atol=0).any(1)
    shared_variance = np.inf if prior_variance is None else prior_variance
    # The coefficients are the mean, and then a cosine and a sine for each period.
    return np.where(np.r_[True, is_shared.repeat(2)], shared_variance, noise_variance)


def solve_model_robust_design(
    problem: DesignProblem, extended_problem: DesignProblem, visit_count: int, effort: SearchEffort
) -> Plan:
    """Return the optimal points of `extended_problem`, with their value and bound in `problem`."""
    require_feasible_size(problem, visit_count)
    extended_plan = solve_exact_design(extended_problem, visit_count, effort)
    points = extended_plan.points[:: problem.replicates, None]
    candidate_indices = problem.find_candidate_indices(points)
    value = problem.evaluate_criterion(points, candidate_indices)
    lower_bound = compute_lower_bound(problem, visit_count) if visit_count else value
    return build_plan(problem, points, candidate_indices, value, lower_bound)


def count_distinct_times(space: Space, x: Array) -> int:
    """Return the number of effectively distinct times in `x`, modulo the domain's period.

    Times are distinguished to `_RELATIVE_TIME_RESOLUTION` of the shortest period, and the result is
    at least 1. With at most μ distinct times, the fit interpolates the mean at each, even if the
    model is wrong.
    """
    period = space.domain.periods[0]
    sorted_times = np.sort(x % period if period else x)
    gaps = np.diff(sorted_times, append=sorted_times[:1] + (period or np.inf))
    resolution = _RELATIVE_TIME_RESOLUTION * space.term_periods.min(initial=period)
    # Close times form a cluster, which counts once more for each `resolution` of its width.
    is_apart = gaps > resolution
    cluster_widths = np.bincount(np.cumsum(is_apart), np.where(is_apart, 0, gaps))
    extra_count = np.sum(cluster_widths // resolution) if resolution else 0
    return max(int(np.count_nonzero(is_apart) + extra_count), 1)
