"""Sample size determination: the smallest design that reaches a criterion value or a power.

The reciprocal of the optimal value is nearly linear in the size, so the size is found by the secant
method, safeguarded by bisection. This assumes that the value found decreases as the size grows.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from typing import Unpack, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import UNDERFLOW_FLOOR
from trigdesign._utils.errors import (
    InputError,
    check_keywords,
    require_finite_number,
    require_positive_number,
)
from trigdesign.criteria.power import WorstPhaseCriterion
from trigdesign.designs.bounds.lower_bound import compute_lower_bound
from trigdesign.designs.exact_design import Plan, build_empty_plan, solve_exact_design
from trigdesign.designs.feasibility import (
    UnderdeterminedDesignError,
    compute_max_size,
    compute_min_size,
    require_resolvable_periods,
)
from trigdesign.designs.power.rhythm_tests import RhythmTest
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.builder import DesignKeywords, build_problem
from trigdesign.designs.search.effort import ProgressWrapper, SearchEffort
from trigdesign.noise.conversion import NoiseLike
from trigdesign.spaces.base import Space

#: The largest sample count that `smallest_design` considers.
MAX_DESIGN_SIZE = 1_000_000
#: A value may exceed its target by this fraction, to allow for rounding.
TARGET_TOLERANCE = 1e-12
# After this many iterates the secant method has stalled, and every second step is a bisection.
_MAX_SECANT_ITERATES = 7
# Limits the growth of the size in one step, since extrapolation from small designs is unreliable.
_MAX_GROWTH_FACTOR = 20
# With more visits per parameter than this, extrapolation is reliable enough to reject a target.
_ASYMPTOTIC_VISITS_PER_PARAMETER = 10


class SampleSizeTarget(ABC):
    """A requirement on a design, expressed as an upper limit on the criterion value."""

    @abstractmethod
    def compute_max_value(self, sample_count: int) -> float:
        """Return the largest value that meets the target; the count includes existing samples."""

    @abstractmethod
    def describe_shortfall(self, value: float, sample_count: int) -> tuple[str, str]:
        """Return phrases for an error message: the target, and what `value` achieves."""

    def compute_effective_value(self, problem: DesignProblem, plan: Plan) -> float:
        """Return the value to compare with `compute_max_value`. It is at least `plan.value`."""
        return plan.value


class CriterionValueTarget(SampleSizeTarget):
    """The requirement that the criterion value is at most `variance`."""

    def __init__(self, variance: object) -> None:
        self._value = require_positive_number(variance, "variance")

    @override
    def compute_max_value(self, sample_count: int) -> float:
        return self._value * (1 + TARGET_TOLERANCE)

    @override
    def describe_shortfall(self, value: float, sample_count: int) -> tuple[str, str]:
        return f"a variance of {self._value:g}", f"{value:.4g}"


class PowerTarget(SampleSizeTarget):
    """The requirement that `test` detects a rhythm with a probability of at least `power`."""

    def __init__(self, test: RhythmTest, power: object) -> None:
        self._test = test
        self._power = require_finite_number(power, "power")
        if not 0 < self._power < test.max_power:
            raise InputError(
                f"no size gives a power of {power}: it must lie between 0 and {test.max_power:g}"
            )

    @override
    def compute_effective_value(self, problem: DesignProblem, plan: Plan) -> float:
        """Return the value at which the F test has the power that `test` has on `plan`.

        That is `plan.value` at a known period. For a range of periods the power is simulated.
        """
        if not problem.space.period_grid_size:
            return plan.value
        # The power of a period search is simulated, which needs every replicate as a sample.
        visits = problem.space.validate_points(plan.points[:: problem.replicates])
        noise = problem.build_design_noise(visits, problem.find_candidate_indices(visits))
        counts = np.repeat([1, problem.replicates], [len(problem.existing_points), len(visits)])
        points = np.vstack([problem.existing_points, visits]).repeat(counts, 0)
        noise = noise.select_samples(np.arange(len(counts)).repeat(counts))
        return self._test.compute_effective_value(plan.value, points, noise)

    @override
    def compute_max_value(self, sample_count: int) -> float:
        """Return the largest value at which the F test has the target power, or 0 if none has."""
        return self._test.compute_max_criterion_value(self._power, sample_count)

    @override
    def describe_shortfall(self, value: float, sample_count: int) -> tuple[str, str]:
        requested = f"a power of {self._power:g} at the amplitude {self._test.amplitude:g}"
        if sample_count <= self._test.space.dimension:
            return requested, "no test"
        return requested, f"{float(self._test.compute_f_test_power(value, sample_count)):.3g}"


def smallest_design(
    space: Space,
    variance: float | None = None,
    existing: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    within: ArrayLike | None = None,
    noise: NoiseLike = 1.0,
    seed: int = 0,
    *,
    power: float | None = None,
    amplitude: float | None = None,
    alpha: float = 0.05,
    effort: float = 1.0,
    progress: ProgressWrapper = iter,
    **options: Unpack[DesignKeywords],
) -> Plan:
    """Return the plan with the fewest new points for which `design` reaches a target.

    Pass either `variance`, or both `power` and `amplitude`.

    Parameters
    ----------
    space : Space
        The functions that will be fitted.
    variance : float, optional
        The largest acceptable value of the criterion.
    existing, candidates, within, noise, seed
        The existing points, the constraints, the noise and the seed, as in `design`.
    power : float, optional
        The smallest acceptable probability of detecting a rhythm, as `td.power` computes it.
    amplitude : float, optional
        The amplitude of that rhythm, in the units of the response.
    alpha : float, default 0.05
        The significance level of the test.
    effort, progress
        The effort and the progress wrapper of each search, as in `design`.
    **options
        The other keywords of `design`. With `power`, the criterion is "power" and there can be no
        prior.

    Returns
    -------
    Plan
        The smallest plan found, which is empty if the existing points reach the target.

    Raises
    ------
    InputError
        If no design of up to a million samples under the constraints reaches the target.

    Examples
    --------
    >>> td.smallest_design(td.Trigonometric(1, period=24), power=0.8, amplitude=1.5)
    """
    check_keywords(smallest_design, options, DesignKeywords)
    if (variance is None) == (power is None) or (power is None) != (amplitude is None):
        raise InputError("give either variance, or power and amplitude")
    options.setdefault("criterion", "I" if power is None else "power")
    problem = build_problem(space, existing, candidates, within, noise, **options)
    search_effort = SearchEffort.from_arguments(effort, seed, progress)
    target = build_sample_size_target(problem, variance, power, amplitude, alpha)
    return find_smallest_plan(
        problem, target, lambda visit_count: solve_exact_design(problem, visit_count, search_effort)
    )


def build_sample_size_target(
    problem: DesignProblem,
    variance: float | None,
    power: float | None,
    amplitude: float | None,
    alpha: float,
) -> SampleSizeTarget:
    """Return a target for `power` at `amplitude`, or for `variance` if `power` is None.

    Raises InputError for a `power` unless the problem has the criterion "power" and no prior.
    """
    if power is None:
        return CriterionValueTarget(variance)
    has_prior = len(problem.prior_precision_root) > 0
    if has_prior or not isinstance(problem.requested_criterion, WorstPhaseCriterion):
        raise InputError("a target power requires the criterion power, and no prior")
    return PowerTarget(RhythmTest.from_space(problem.space, amplitude, alpha), power)


def find_smallest_plan(
    problem: DesignProblem, target: SampleSizeTarget, solve_design: Callable[[int], Plan]
) -> Plan:
    """Return the plan with the fewest visits that meets `target`, or raise InputError.

    `solve_design` returns the plan for a number of visits.
    """
    existing_count = len(problem.existing_points)
    replicates = problem.replicates

    def compute_max_value(visit_count: int) -> float:
        return target.compute_max_value(existing_count + visit_count * replicates)

    def build_unreachable_error(visit_count: int, value: float, verb: str) -> InputError:
        size = visit_count * replicates
        requested, achieved = target.describe_shortfall(value, existing_count + size)
        return InputError(
            f"{requested} is out of reach: {size:,} points {verb} {achieved}, "
            f"and at most {max_visit_count * replicates:,} are possible"
        )

    plan = build_empty_plan(problem)
    if target.compute_effective_value(problem, plan) <= compute_max_value(0):
        return plan
    require_resolvable_periods(problem)
    visit_count = max(compute_min_size(problem), 1)
    max_visit_count = compute_max_size(problem, MAX_DESIGN_SIZE // replicates)
    if max_visit_count >= visit_count:
        lower_bound = compute_lower_bound(problem, max_visit_count) or 0
        if lower_bound > compute_max_value(max_visit_count):
            raise build_unreachable_error(max_visit_count, lower_bound, "give at best")
    # Skip the sizes at which no value meets the target, such as those too small for a test.
    while visit_count < max_visit_count and not compute_max_value(visit_count):
        visit_count += 1

    # The answer lies in (insufficient_count, sufficient_count] once there is a `best_plan`.
    insufficient_count = visit_count - 1
    sufficient_count = max_visit_count
    best_plan: Plan | None = None
    # Pairs of a visit count and its value. The first represents zero samples in total.
    iterates = [(-existing_count / replicates, np.inf)]
    while best_plan is None or sufficient_count > insufficient_count + 1:
        try:
            plan = solve_design(visit_count)
            value = target.compute_effective_value(problem, plan)
        except UnderdeterminedDesignError:
            value = np.inf
        if value <= compute_max_value(visit_count):
            sufficient_count = visit_count
            best_plan = plan
        else:
            insufficient_count = visit_count
        iterates.append((visit_count, max(value, UNDERFLOW_FLOOR)))
        estimate = _extrapolate_visit_count(iterates, compute_max_value)

        if best_plan is None:
            is_asymptotic = visit_count > _ASYMPTOTIC_VISITS_PER_PARAMETER * problem.space.dimension
            if visit_count >= max_visit_count or (is_asymptotic and estimate > 2 * max_visit_count):
                raise build_unreachable_error(visit_count, value, "give")
            growth_limit = _MAX_GROWTH_FACTOR * (visit_count + 1)
            visit_count = min(max(estimate, visit_count + 1), growth_limit, max_visit_count)
        elif len(iterates) > _MAX_SECANT_ITERATES and len(iterates) % 2 == 0:
            visit_count = (insufficient_count + sufficient_count) // 2
        else:
            visit_count = min(max(estimate, insufficient_count + 1), sufficient_count - 1)
    return best_plan


def _extrapolate_visit_count(
    iterates: list[tuple[float, float]], compute_max_value: Callable[[int], float]
) -> int:
    """Return the smallest count that meets the target on the last secant of 1 / value.

    `iterates` holds (visit count, value) pairs. If the secant does not rise, the result is the last
    count, doubled if its value is inf. It is 4·`MAX_DESIGN_SIZE` if no lower count suffices.
    """
    (previous_count, previous_value), (last_count, last_value) = iterates[-2:]
    slope = (1 / last_value - 1 / previous_value) / (last_count - previous_count)
    if slope <= 0:
        return round(last_count * (2 if last_value == np.inf else 1))

    def is_sufficient(count: int) -> bool:
        return (1 / last_value + slope * (count - last_count)) * compute_max_value(count) >= 1

    return bisect_left(range(4 * MAX_DESIGN_SIZE), True, key=is_sufficient)
