"""Optimization of a new sampling schedule, and scoring of an existing one.

The exact design is computed by `trigdesign.designs` (see "The search" in docs/mathematics.md). This
module selects the sample size, rounds the times, and offers a model-robust alternative.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trigdesign._utils.errors import InputError, require_finite_number, require_positive_number
from trigdesign.analysis.plan.evaluation import ScheduleEvaluation
from trigdesign.analysis.plan.objective import ObjectiveOptions
from trigdesign.analysis.plan.specification import ScheduleSpecification
from trigdesign.designs.exact_design import (
    PLAN_VALUE_TOLERANCE,
    Plan,
    build_plan,
    compute_visit_count,
    score,
    solve_exact_design,
)
from trigdesign.designs.model_robustness import build_omitted_term_prior, solve_model_robust_design
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.sample_size import build_sample_size_target, find_smallest_plan
from trigdesign.designs.search.effort import ProgressWrapper, SearchEffort
from trigdesign.regression.aliasing import require_identifiable_terms
from trigdesign.regression.least_squares import fit

# Times that need more significant digits than this gain no readability and are left unrounded.
_MAX_ROUNDED_DIGITS = 10


@dataclass(frozen=True)
class ScheduleSearchOptions:
    """Options of the `design` command that set the sample size and control the search.

    Attributes
    ----------
    size : int or None
        Number of new samples. Exactly one of `size`, `target_error` and `power` is set.
    target_error : float or None
        Root mean square error that the smallest sufficient plan must reach.
    power : float or None
        Power that the smallest sufficient plan must reach.
    spacing : str
        Unparsed minimum distance between visits, such as "30min".
    no_repeats : bool
        Whether each time can be visited at most once.
    replicates : int
        Number of samples per visit.
    guard : bool
        Whether the plan must be able to detect one more harmonic.
    effort : float
        Multiplier of the search budget.
    seed : int
        Seed of the random search.
    """

    size: int | None = None
    target_error: float | None = None
    power: float | None = None
    spacing: str = "0"
    no_repeats: bool = False
    replicates: int = 1
    guard: bool = False
    effort: float = 1.0
    seed: int = 0


class SchedulePlanner:
    """Solver of the design problem that the options of the `design` command define.

    Parameters
    ----------
    schedule : ScheduleSpecification
        The model space, existing samples and allowed times.
    objective_options : ObjectiveOptions
        The criterion to minimize.
    search_options : ScheduleSearchOptions
        The sample size or accuracy target, and the search settings.
    progress : callable
        Wraps the search's iterable, as `tqdm` does, to report progress.
    """

    def __init__(
        self,
        schedule: ScheduleSpecification,
        objective_options: ObjectiveOptions,
        search_options: ScheduleSearchOptions,
        progress: ProgressWrapper = iter,
    ) -> None:
        if search_options.power is not None and objective_options.amplitude is None:
            raise InputError("--power needs --amplitude, the amplitude of the rhythm to detect")
        self._schedule = schedule
        self._objective_options = objective_options
        self._search_options = search_options
        spacing = schedule.units.parse_duration(search_options.spacing, "--spacing")
        min_spacing = require_finite_number(spacing, "--spacing", 0)
        self._problem_arguments: dict[str, Any] = {
            **_build_problem_arguments(schedule, objective_options),
            "spacing": min_spacing,
            "repeats": not search_options.no_repeats,
            "replicates": search_options.replicates,
        }
        self._problem = build_problem(schedule.space, **self._problem_arguments)
        self._effort = SearchEffort.from_arguments(
            search_options.effort, search_options.seed, progress
        )

    def optimize_schedule(self) -> ScheduleEvaluation:
        """Return the best plan of the requested size, or the smallest that reaches the target.

        If the plan is saturated, so that it cannot detect an omitted harmonic, its
        `guarded_alternative` is a plan of the same size that can, where one exists.
        """
        options = self._search_options
        problem = self._problem
        solve_design = self._solve_robust_design if options.guard else self._solve_optimal_design
        if options.size is not None:
            plan = solve_design(compute_visit_count(problem, options.size))
            max_value = np.inf
        else:
            target_variance = None
            if options.target_error is not None:
                target_error = require_positive_number(options.target_error, "--target-error")
                target_variance = target_error**2
            target = build_sample_size_target(
                problem,
                target_variance,
                options.power,
                self._objective_options.amplitude,
                self._objective_options.alpha,
            )
            plan = find_smallest_plan(problem, target, solve_design)
            max_value = target.compute_max_value(len(problem.existing_points) + len(plan.points))
        evaluation = self._round_and_evaluate(plan, max_value)

        visit_count = len(plan.points) // problem.replicates
        has_surplus_visits = (
            visit_count > 0 and visit_count + len(problem.existing_points) > problem.space.dimension
        )
        if evaluation.is_saturated and has_surplus_visits and not options.guard:
            with suppress(InputError):  # The requested plan is valid without an alternative.
                robust_plan = self._solve_robust_design(visit_count)
                alternative = self._round_and_evaluate(robust_plan, np.inf)
                if not alternative.is_saturated and alternative.plan.value != np.inf:
                    evaluation.guarded_alternative = alternative
        return evaluation

    def _solve_optimal_design(self, visit_count: int) -> Plan:
        return solve_exact_design(self._problem, visit_count, self._effort)

    def _solve_robust_design(self, visit_count: int) -> Plan:
        """Return a plan of `visit_count` visits that can detect one more harmonic."""
        return solve_model_robust_design(
            self._problem, self._next_order_problem, visit_count, self._effort
        )

    @cached_property
    def _next_order_problem(self) -> DesignProblem:
        """The design problem with one more harmonic, whose coefficients have a prior."""
        next_order_space = self._schedule.build_next_order_space()
        _, pool_variances = self._problem.pool_points_and_variances
        prior = build_omitted_term_prior(
            self._schedule.space,
            next_order_space,
            self._objective_options.prior,
            float(np.median(pool_variances)),
        )
        arguments: dict[str, Any] = self._problem_arguments | {"prior": prior}
        return build_problem(next_order_space, **arguments)

    def _round_and_evaluate(self, plan: Plan, max_value: float) -> ScheduleEvaluation:
        """Evaluate `plan`, after rounding its times unless they are candidate times."""
        if self._schedule.candidate_times is None and len(plan.points):
            plan = _round_plan(plan, self._problem, max_value)
        return ScheduleEvaluation(self._schedule, self._objective_options, self._problem, plan)


def score_schedule(
    schedule: ScheduleSpecification, objective_options: ObjectiveOptions
) -> ScheduleEvaluation:
    """Return the evaluation of `schedule.scored_times`, together with the existing samples.

    Raises
    ------
    InputError
        If the periods are known, and the times alias a term of the model or confound it with the
        trend or the offsets.
    """
    axis = schedule.axis
    has_known_periods = not axis.units.is_period_range
    arguments = _build_problem_arguments(schedule, objective_options)
    problem = build_problem(schedule.space, scored_points=schedule.scored_times, **arguments)
    # With a prior or --predict-at, the criterion can be finite although a term is aliased.
    if (
        has_known_periods
        and objective_options.prior is None
        and not schedule.planning_input.prediction_times
    ):
        x = np.r_[schedule.existing_times, schedule.scored_times]
        # Identifiability depends only on the times, so zeros serve as the observations.
        model = fit(schedule.space, x, 0 * x)
        require_identifiable_terms(
            model, x[:, None], axis.infer_rounding_step(x), axis.units.unit or ""
        )
    plan = score(schedule.space, schedule.scored_times, **arguments)
    if plan.value == np.inf and problem.space.nuisance_mask.any() and has_known_periods:
        raise InputError(
            "these times confound the rhythm with the --trend or the offsets of --offset-at"
        )
    return ScheduleEvaluation(schedule, objective_options, problem, plan)


def _build_problem_arguments(
    schedule: ScheduleSpecification, objective_options: ObjectiveOptions
) -> dict[str, Any]:
    """Return the keyword arguments that `build_problem` and `score` have in common."""
    return {
        **schedule.build_design_arguments(),
        **objective_options.build_objective_arguments(schedule.planning_input),
    }


def _round_plan(plan: Plan, problem: DesignProblem, max_value: float) -> Plan:
    """Round the times to the fewest decimals that keep the plan feasible and nearly as good.

    The criterion is recomputed at the rounded times. It must not exceed `max_value`, nor increase
    by more than the fraction `PLAN_VALUE_TOLERANCE`. If no rounding qualifies, `plan` is returned.
    """
    region = problem.region
    spacing = problem.spacing
    visit_times = plan.points[:: problem.replicates]
    max_rounded_value = min(plan.value * (1 + PLAN_VALUE_TOLERANCE), max_value)
    min_decimals = int(-np.log10(region.extent[0]))
    for decimals in range(min_decimals, min_decimals + _MAX_ROUNDED_DIGITS):
        wrapped_points = region.wrap_points(visit_times.round(decimals)[:, None])
        # Adding 0.0 converts −0.0 to 0.0.
        points = np.sort(wrapped_points.round(decimals) + 0.0, 0)
        has_conflicts = spacing.count_conflicts(points, problem.existing_points).any()
        is_in_region = region.contains_points(points).all()
        if is_in_region and spacing.is_satisfied(points) and not has_conflicts:
            candidate_indices = problem.find_candidate_indices(points)
            value = problem.evaluate_criterion(points, candidate_indices)
            if value <= max_rounded_value:
                return build_plan(problem, points, candidate_indices, value, plan.lower_bound)
    return plan
