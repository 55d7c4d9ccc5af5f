"""Optimal exact designs, which have integer counts, each with a lower bound on the optimum.

The solver takes the first algorithm that applies: a closed-form optimum (Sugiyama and Ogawa),
exhaustive search with bound pruning, or iterated local search. See "Small problems" and "The
search" in docs/mathematics.md. A visit is one design point, which is sampled `replicates` times.
"""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError, check_keywords, require_integer, require_memory
from trigdesign.criteria.i_optimality import IOptimality
from trigdesign.designs.bounds.lower_bound import compute_ideal_bound, compute_lower_bound
from trigdesign.designs.feasibility import UnderdeterminedDesignError, require_feasible_size
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.builder import DesignKeywords, ObjectiveKeywords, build_problem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.design_search import create_design_search
from trigdesign.designs.search.effort import ProgressWrapper, SearchEffort
from trigdesign.designs.search.exchange.square_root import run_square_root_exchange
from trigdesign.designs.search.exhaustive.bound_pruning import search_exhaustively
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.spaces.base import Space

#: The relative accuracy of a plan's value in every space.
PLAN_VALUE_TOLERANCE = 1e-7
# The memory estimate allows for this many copies of the points.
_POINT_COPY_COUNT = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """An exact design and its quality, as returned by `design`, `score` and `smallest_design`.

    All values include the information in the existing points.

    Attributes
    ----------
    points : ndarray of shape (size,) or (size, input_count)
        The new points, with each replicate listed.
    variance : float
        The integrated variance J of the fit, whatever the criterion.
    lower_bound : float or None
        A lower bound on `value` for all designs under the same constraints, or None if unknown.
    value : float
        The value of the criterion. Lower is better.

    Examples
    --------
    >>> td.design(td.Trigonometric(1, period=24), 6).efficiency
    1.0
    """

    points: Array
    variance: float
    lower_bound: float | None
    value: float

    @property
    def efficiency(self) -> float | None:
        """The ratio `lower_bound / value`: 1 for a proved optimum, and None without a bound."""
        if self.lower_bound is None:
            return None
        return 1.0 if self.lower_bound == self.value else self.lower_bound / self.value


def design(
    space: Space,
    size: int,
    existing: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    within: ArrayLike | None = None,
    noise: NoiseLike = 1.0,
    seed: int = 0,
    *,
    effort: float = 1.0,
    progress: ProgressWrapper = iter,
    **options: Unpack[DesignKeywords],
) -> Plan:
    """Return `size` new points that, together with the existing ones, minimize a criterion.

    Parameters
    ----------
    space : Space
        The functions that will be fitted.
    size : int
        The number of new samples, including replicates.
    existing : array_like of shape (existing_count,) or (existing_count, input_count), optional
        The points that have been sampled already.
    candidates : array_like of shape (candidate_count,) or (candidate_count, input_count), optional
        The allowed points. By default, the whole domain is allowed.
    within : array_like of shape (window_count, 2), optional
        The (start, end) windows that contain the new points.
    noise : float, callable, array_like or Correlated, default 1.0
        The noise variance, or a function that returns it at any points. With `candidates`, it may
        be variances or a covariance matrix for the existing points followed by the candidates.
    seed : int, default 0
        The seed of the search, which fixes its result.
    effort : float, default 1.0
        A factor on the number of search rounds. The run time is proportional to it.
    progress : callable, optional
        A wrapper, such as `tqdm`, for the main loop of the search.
    criterion : {"I", "A", "D", "E", "G", "power"} or At, default "I"
        The function of the covariance of the coefficients to minimize. "I" is the integrated
        variance of the fit.
    prior : float or array_like of shape (μ,) or (μ, μ), optional
        The prior variance or covariance of the μ coefficients.
    trend : int, default 0
        The degree of a polynomial drift. The drift and the mean are then fitted, but excluded
        from the criterion.
    offsets : array_like, optional
        The times of steps in the level, which are treated like the drift.
    spacing : float, default 0.0
        The minimum distance between points, including the existing ones.
    repeats : bool, default True
        Whether a point may be visited more than once.
    replicates : int, default 1
        The number of samples at each visit.

    Returns
    -------
    Plan
        The best design found, with its value and a lower bound on the optimum.

    Examples
    --------
    >>> td.design(td.Trigonometric(2, period=24), 12, within=[(7, 23)], criterion="D")
    """
    check_keywords(design, options, DesignKeywords)
    problem = build_problem(space, existing, candidates, within, noise, **options)
    visit_count = compute_visit_count(problem, size)
    search_effort = SearchEffort.from_arguments(effort, seed, progress)
    return solve_exact_design(problem, visit_count, search_effort)


def compute_visit_count(problem: DesignProblem, size: int) -> int:
    """Return `size` divided by the replicates, or raise InputError if it is not a multiple."""
    visit_count, remainder = divmod(require_integer(size, "size"), problem.replicates)
    if remainder:
        raise InputError(f"size {size} is no multiple of the {problem.replicates} replicates")
    return visit_count


def solve_exact_design(problem: DesignProblem, visit_count: int, effort: SearchEffort) -> Plan:
    """Return the best plan found with `visit_count` new points.

    Raises InputError if `visit_count` is infeasible, and UnderdeterminedDesignError if every design
    found is singular in double precision.
    """
    size = visit_count * problem.replicates
    require_memory(_POINT_COPY_COUNT * size * problem.space.input_count, f"a size of {size:,}")
    if closed_form_optimum := problem.find_closed_form_optimum(visit_count):
        points, value = closed_form_optimum
        return build_plan(problem, points, problem.find_candidate_indices(points), value, value)
    if not visit_count:
        empty_plan = build_empty_plan(problem)
        if not empty_plan.value < np.inf:
            require_feasible_size(problem, visit_count)
        return empty_plan
    require_feasible_size(problem, visit_count)

    if proved_optimum := search_exhaustively(problem, visit_count):
        best_design, value = proved_optimum
        lower_bound = value
    else:
        designs, lower_bound = _search_locally(problem, visit_count, effort)
        values = [
            problem.evaluate_criterion(problem.to_user_coordinates(points), candidate_indices)
            for points, _, candidate_indices in designs
        ]
        best_design = designs[np.argmin(values)]
        value = min(values)
    if value == np.inf:
        raise UnderdeterminedDesignError(
            f"no design of size {size} was found that determines all {problem.space.dimension} "
            "parameters in double precision; allow more points or more room, or lower the order"
        )
    points = problem.to_user_coordinates(best_design.points)
    order = np.lexsort(points.T[::-1])
    candidate_indices = best_design.candidate_indices[order]
    return build_plan(problem, points[order], candidate_indices, value, lower_bound)


def _search_locally(
    problem: DesignProblem, visit_count: int, effort: SearchEffort
) -> tuple[list[WorkingDesign], float]:
    """Return local optima to be ranked by their accurate values, and a lower bound or 0.

    The bound is in the user's units, and is 0 for correlated noise or if none is certified.
    """
    search = create_design_search(problem, visit_count, effort)
    if not problem.noise.is_independent:
        return search.find_designs(), 0.0
    lower_bound = compute_ideal_bound(problem, visit_count)
    designs = search.try_rounded_optimum(lower_bound)
    if not designs:
        lower_bound = compute_lower_bound(problem, visit_count, effort.factor) or 0.0
        designs = search.find_designs(lower_bound)
    refined_design = run_square_root_exchange(problem, designs[0])
    if refined_design and problem.spacing.is_satisfied(refined_design.points):
        designs = [*designs, refined_design]
    return designs, lower_bound


def build_empty_plan(problem: DesignProblem) -> Plan:
    """Return the plan without new points, whose value is that of the existing points and prior."""
    points = problem.existing_points[:0]
    candidate_indices = np.zeros(0, int)
    value = problem.evaluate_criterion(points, candidate_indices)
    return build_plan(problem, points, candidate_indices, value, value)


def score(
    space: Space,
    x: ArrayLike,
    existing: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    within: ArrayLike | None = None,
    noise: NoiseLike = 1.0,
    **options: Unpack[ObjectiveKeywords],
) -> Plan:
    """Return the value of the points `x`, and a lower bound for designs of the same size.

    Parameters
    ----------
    space : Space
        The functions that will be fitted.
    x : array_like of shape (size,) or (size, input_count)
        The points to evaluate.
    existing : array_like, optional
        The points that have been sampled already, as in `design`.
    candidates, within : array_like, optional
        The constraints under which the bound holds, as in `design`. `x` must lie in `within`.
    noise : float, callable, array_like or Correlated, default 1.0
        The noise, as in `design`.
    criterion, prior, trend, offsets
        The objective, as in `design`.

    Returns
    -------
    Plan
        The plan whose points are `x`. Its value is inf if they do not determine the fit.

    Examples
    --------
    >>> td.score(td.Trigonometric(1, period=24), [8, 12, 16, 20], criterion="power").efficiency
    """
    check_keywords(score, options, ObjectiveKeywords)
    points = space.validate_points(x)
    if not len(points):
        raise InputError("x holds no points")
    noise = resolve_noise(noise, space)
    if candidates is not None and not noise.is_per_sample:
        # The bound must hold for `x` too.
        candidates = np.vstack([space.validate_points(candidates, "candidates"), points])
    problem = build_problem(
        space, existing, candidates, within, noise, scored_points=points[:, 0], **options
    )
    if within is not None:
        is_inside = problem.region.contains_points(points)
        if not is_inside.all():
            outside_point = space.export_points(points)[~is_inside][0]
            raise InputError(f"x holds {outside_point}, which is not within the windows")
    candidate_indices = problem.find_candidate_indices(points)
    value = problem.evaluate_criterion(points, candidate_indices)
    size = len(points)
    is_unbounded = candidates is None and not problem.region.is_finite
    if is_unbounded and not problem.region.uniform_domain.contains_points(points).all():
        # The bound holds only in the search box, and the best value decreases as that grows.
        return build_plan(problem, points, candidate_indices, value, None)
    optimum = problem.find_closed_form_optimum(size) or search_exhaustively(problem, size)
    lower_bound = optimum[1] if optimum else compute_lower_bound(problem, size)
    return build_plan(problem, points, candidate_indices, value, lower_bound)


def build_plan(
    problem: DesignProblem,
    points: Points,
    candidate_indices: Array,
    value: float,
    lower_bound: float | None,
) -> Plan:
    """Return the plan that visits `points`, with its replicates listed and its bound validated."""
    if isinstance(problem.requested_criterion, IOptimality):
        variance = value
    else:
        variance = problem.evaluate_criterion(points, candidate_indices, IOptimality())
    sample_points = problem.space.export_points(points.repeat(problem.replicates, 0))
    return Plan(sample_points, variance, _validate_lower_bound(lower_bound, value), value)


def _validate_lower_bound(lower_bound: float | None, value: float) -> float | None:
    """Return the bound to report: `value` if they agree to rounding, or None if it is invalid.

    It is invalid if it is None, not positive, or above `value` by more than the fraction
    `PLAN_VALUE_TOLERANCE`.
    """
    if lower_bound is None:
        return None
    if lower_bound == value:
        return value
    # A bound above the value has missed a narrow peak of the sensitivity function.
    if not 0 < lower_bound <= value * (1 + PLAN_VALUE_TOLERANCE):
        return None
    return value if lower_bound >= value * (1 - PLAN_VALUE_TOLERANCE / 10) else lower_bound
