"""Optimal approximate designs (Kiefer, 1974), which give each point a fraction of the samples.

`bounds.lower_bound` solves the convex problem for the weights. This module then removes negligible
points, merges clusters and, on a continuous region, optimizes the positions of the rest. It assumes
independent noise. See "The lower bound" in docs/mathematics.md.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, require_finite_number
from trigdesign.criteria.base import Criterion
from trigdesign.criteria.i_optimality import IOptimality
from trigdesign.criteria.registry import CriterionLike
from trigdesign.designs.bounds.convex_relaxation import ConvexRelaxation
from trigdesign.designs.bounds.lower_bound import solve_approximate_design
from trigdesign.designs.exact_design import Plan
from trigdesign.designs.feasibility import require_resolvable_periods
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.batched_linalg import compute_information, is_singular, scale_rows
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.gradient.local_optimization import create_local_optimizer
from trigdesign.designs.search.gradient.point_optimizer import optimize_points
from trigdesign.noise.conversion import NoiseLike
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE

# The relative duality gap of the first round of column generation.
_INITIAL_GAP = 9e-4
# Each later round divides the gap by this factor.
_GAP_REDUCTION_FACTOR = 10.0
# A smaller gap cannot be certified, because the bound allows for rounding errors.
_MIN_GAP = 10 * ROUNDING_TOLERANCE
# A nonsmooth criterion converges too slowly for a smaller gap.
_MIN_NONSMOOTH_GAP = 1e-5
# The limit on rounds of column generation, which normally stops earlier at the target gap.
_MAX_ROUNDS = 40
# The limit for a nonsmooth criterion, whose rounds are more expensive.
_MAX_NONSMOOTH_ROUNDS = 5
# Points below these fractions of the largest weight are removed; each threshold is tried in turn.
_PRUNING_THRESHOLDS = (1e-3, 1e-6, 0.0)
# Points whose predictions have a higher correlation are merged into one.
_MERGE_CORRELATION = 0.99
# Positions and weights depend on each other, so they are optimized alternately this many times.
_ALTERNATION_COUNT = 3


@dataclass(frozen=True, eq=False)
class WeightedPlan(Plan):
    """An approximate design, as returned by `design_weights`.

    The attributes inherited from `Plan` are for a total of one sample. Divide `value`, `variance`
    and `lower_bound` by the actual sample count.

    Attributes
    ----------
    weights : ndarray of shape (point_count,)
        The fraction of the samples at each of `points`. They sum to 1.

    Examples
    --------
    >>> td.design_weights(td.Legendre(1)).weights.round(3)
    array([0.5, 0.5])
    """

    weights: Array


def design_weights(
    space: Space,
    criterion: CriterionLike = "D",
    candidates: ArrayLike | None = None,
    within: ArrayLike | None = None,
    noise: NoiseLike = 1.0,
    *,
    efficiency: float = 0.999999,
    trend: int = 0,
    offsets: ArrayLike = (),
) -> WeightedPlan:
    """Return the optimal approximate design: support points, and the weight of each.

    Parameters
    ----------
    space : Space
        The functions that will be fitted.
    criterion : {"I", "A", "D", "E", "G", "power"} or At, default "D"
        The function of the covariance of the coefficients to minimize.
    candidates : array_like of shape (candidate_count,) or (candidate_count, input_count), optional
        The allowed points. By default, the whole domain is allowed.
    within : array_like of shape (window_count, 2), optional
        The (start, end) windows that contain the points.
    noise : float, callable or array_like, default 1.0
        The noise variance, as in `design`. The noise must be independent.
    efficiency : float, default 0.999999
        The certified efficiency at which to stop, up to 0.99999999. Nonsmooth criteria and large
        problems may stop earlier, which the `efficiency` of the result shows.
    trend : int, default 0
        The degree of a polynomial drift, which is fitted but excluded from the criterion.
    offsets : array_like, optional
        The times of steps in the level, which are fitted but excluded from the criterion.

    Returns
    -------
    WeightedPlan
        The sorted points and their weights, with values for a total of one sample.

    Examples
    --------
    >>> plan = td.design_weights(td.Legendre(2))
    >>> plan.weights.round(3)
    array([0.333, 0.333, 0.333])
    """
    gap = 1 - require_finite_number(efficiency, "efficiency")
    if not _MIN_GAP <= gap < 1:
        raise InputError(f"efficiency must lie above 0, and up to 0.99999999, not {efficiency}")
    problem = build_problem(
        space, None, candidates, within, noise, criterion=criterion, trend=trend, offsets=offsets
    )
    if not problem.noise.is_independent:
        raise InputError("design_weights needs noise that is not correlated")
    parameter_count = problem.space.dimension
    if optimum := problem.find_closed_form_optimum(parameter_count):
        points, value = optimum
        support = problem.build_nearest_design(points)
        return _build_plan(problem, support, np.ones(parameter_count), value * parameter_count)
    require_resolvable_periods(problem)

    # The optimum of a smooth surrogate criterion is cheaper, and may attain the analytic bound.
    surrogate_name = problem.requested_criterion.surrogate_name
    if surrogate_name and problem.ideal_value and not np.ptp(problem.pool_points_and_variances[1]):
        surrogate = build_problem(space, None, candidates, within, noise, criterion=surrogate_name)
        support, weights, _ = _optimize_design(surrogate, max(gap / 10, _MIN_GAP))
        ideal_bound = problem.ideal_value * problem.variance_scale
        plan = _build_plan(problem, support, weights, ideal_bound)
        if plan.value * (1 - gap) <= ideal_bound:
            return plan

    support, weights, lower_bound = _optimize_design(problem, gap)
    plan = _build_plan(problem, support, weights, lower_bound)
    if plan.value * (1 - gap) <= lower_bound:
        return plan

    regularized_problem = problem.regularize_criterion()
    if regularized_problem is problem:
        return plan
    support, weights, _ = _optimize_design(regularized_problem, gap)
    regularized_plan = _build_plan(problem, support, weights, lower_bound)
    return plan if plan.value < regularized_plan.value else regularized_plan


def _optimize_design(problem: DesignProblem, gap: float) -> tuple[WorkingDesign, Array, float]:
    """Return the support, its weights and a lower bound in the user's units.

    `gap` is the target relative duality gap, which is at least `_MIN_NONSMOOTH_GAP` for a nonsmooth
    criterion. Raises InputError if the grid or the candidate set is too large.
    """
    is_smooth = problem.criterion.is_smooth
    # Half of the gap is for the solver, and half for pruning.
    gap = (gap if is_smooth else max(gap, _MIN_NONSMOOTH_GAP)) / 2
    rounds = np.arange(_MAX_ROUNDS if is_smooth else _MAX_NONSMOOTH_ROUNDS)
    gaps = np.maximum(_INITIAL_GAP * _GAP_REDUCTION_FACTOR**-rounds, gap / 2).tolist()
    support, weights, lower_bound = solve_approximate_design(problem, 1, gaps, gap)
    if support is None:
        raise InputError(
            "a grid would be too large for so many inputs or periods; pass few candidates"
        )
    support, weights = _prune_support(problem, support, weights, gap)
    if not is_smooth:
        # A maximum over a grid underestimates the true maximum, which weakens the bound.
        refined_problem = problem.refine_grid(support, weights)
        if refined_problem.criterion is not problem.criterion:
            refined_solution = solve_approximate_design(refined_problem, 1, gaps, gap)
            lower_bound = max(lower_bound, refined_solution.lower_bound)
    return support, weights, lower_bound * problem.variance_scale


def _prune_support(
    problem: DesignProblem, support: WorkingDesign, weights: Array, gap: float
) -> tuple[WorkingDesign, Array]:
    """Remove points of negligible weight, if that raises the value by a fraction below `gap`.

    The remaining points go through `_refine_support`. If every threshold gives a singular design or
    too high a value, `support` and `weights` are returned unchanged.
    """
    for threshold in _PRUNING_THRESHOLDS:
        kept_indices = np.flatnonzero(weights > threshold * weights.max())
        rows = scale_rows(support.rows[kept_indices], np.sqrt(weights[kept_indices]))
        if is_singular(compute_information(rows), problem.compute_covariance(rows)).any():
            continue
        pruned_support, pruned_weights = _refine_support(
            problem, support.select_points(kept_indices), weights[kept_indices], gap
        )
        pruned_value = _evaluate_design(problem, pruned_support, pruned_weights)
        if pruned_value <= _evaluate_design(problem, support, weights) * (1 + gap):
            return pruned_support, pruned_weights
    return support, weights


def _refine_support(
    problem: DesignProblem, support: WorkingDesign, weights: Array, gap: float
) -> tuple[WorkingDesign, Array]:
    """Optimize the weights again; on a continuous region, also merge and move the points."""
    is_continuous = not problem.has_candidate_set
    if is_continuous:
        support, weights = _merge_clusters(problem, support, weights)
    for _ in range(_ALTERNATION_COUNT if is_continuous else 1):
        if not problem.criterion.is_smooth:
            problem = problem.refine_grid(support, weights)
            support = problem.recompute_rows(support)
        if is_continuous:
            for stage in create_local_optimizer(problem, len(weights)).build_stages(is_final=True):
                points = optimize_points(problem, support.points, stage, weights)
                support = problem.build_nearest_design(points)
        relaxation = ConvexRelaxation(problem, 1, support.rows)
        weights = relaxation.optimize_counts(weights / weights.sum(), 0, gap / 4).counts
    return support, weights


def _merge_clusters(
    problem: DesignProblem, support: WorkingDesign, weights: Array
) -> tuple[WorkingDesign, Array]:
    """Move the weight of each cluster of correlated points to its point of largest weight.

    A cluster is the points whose predictions have a correlation above `_MERGE_CORRELATION` with
    that point's. Returns the remaining points and their weights.
    """
    rows = scale_rows(support.rows, np.sqrt(weights))
    covariance = problem.compute_covariance(rows)
    rows_by_period = rows.reshape(len(rows), -1, rows.shape[-1]).swapaxes(0, 1)
    kernel = (rows_by_period @ covariance @ rows_by_period.mT).sum(0)
    variances = kernel.diagonal()
    is_correlated = kernel > _MERGE_CORRELATION * np.sqrt(np.outer(variances, variances))
    representatives = np.full(len(weights), -1)
    for index in np.argsort(-weights):
        if representatives[index] < 0:
            representatives[is_correlated[index] & (representatives < 0)] = index
    kept_indices = np.unique(representatives)
    return support.select_points(kept_indices), np.bincount(representatives, weights)[kept_indices]


def _evaluate_design(
    problem: DesignProblem,
    support: WorkingDesign,
    weights: Array,
    criterion: Criterion | None = None,
) -> float:
    """Return the value of `criterion`, by default the requested one, with normalized weights."""
    points = problem.to_user_coordinates(support.points)
    return problem.evaluate_criterion(
        points, support.candidate_indices, criterion, weights / weights.sum()
    )


def _build_plan(
    problem: DesignProblem, support: WorkingDesign, weights: Array, lower_bound: float
) -> WeightedPlan:
    """Return the plan with sorted points, normalized weights and a bound clipped to its value."""
    value = _evaluate_design(problem, support, weights)
    points = problem.to_user_coordinates(support.points)
    order = np.lexsort(points.T[::-1])
    return WeightedPlan(
        points=problem.space.export_points(points[order]),
        variance=_evaluate_design(problem, support, weights, IOptimality()),
        lower_bound=min(lower_bound, value),
        value=value,
        weights=weights[order] / weights.sum(),
    )
