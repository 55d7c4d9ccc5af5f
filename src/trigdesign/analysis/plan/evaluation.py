"""Summary statistics of a sampling schedule: prediction error, efficiency and power.

The schedule is compared with the lower bound of its `Plan` and with an equispaced baseline of the
same size. See "The lower bound" and "Power" in docs/mathematics.md.
"""

from functools import cached_property
from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.analysis.plan.objective import ObjectiveOptions
from trigdesign.analysis.plan.specification import ScheduleSpecification
from trigdesign.criteria.base import Criterion
from trigdesign.criteria.i_optimality import IOptimality
from trigdesign.criteria.power import WorstPhaseCriterion
from trigdesign.designs.exact_design import Plan
from trigdesign.designs.model_robustness import count_distinct_times
from trigdesign.designs.power.rhythm_tests import RhythmTest
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.builder import build_model_space
from trigdesign.designs.problem.evaluation import (
    compute_period_profile,
    compute_prediction_std,
    evaluate_criterion,
)
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE
from trigdesign.spaces.period_range import PeriodRange

# For one known period T, the period profile covers T * ratio to T / ratio.
_PROFILE_PERIOD_RATIO = 0.7
# The period grid of the design search is too coarse to plot, so it is refined by this factor.
_PROFILE_GRID_REFINEMENT = 8
# Minimum number of intervals in the time grid: steps of one minute in a 24-hour cycle.
_MIN_GRID_INTERVALS = 1440
# The time grid is refined once per this many cycles of the shortest term, to resolve that term.
_CYCLES_PER_GRID_REFINEMENT = 90
# Limits the cost of evaluating the standard error on the time grid.
_MAX_GRID_INTERVALS = 50_000


class ScheduleEvaluation:
    """The accuracy and power of a plan, combined with the existing samples.

    Parameters
    ----------
    schedule : ScheduleSpecification
        The model space, existing samples and constraints.
    objective_options : ObjectiveOptions
        The criterion, and the amplitude and significance level for the power.
    problem : DesignProblem
        The design problem built from `schedule` and `objective_options`.
    plan : Plan
        The new sampling times and their criterion value.

    Attributes
    ----------
    distinct_time_count : int
        Number of distinct times among the existing and new samples.
    guarded_alternative : ScheduleEvaluation or None
        A model-robust plan of the same size that can detect one more harmonic. `SchedulePlanner`
        sets it when this plan is saturated.
    """

    def __init__(
        self,
        schedule: ScheduleSpecification,
        objective_options: ObjectiveOptions,
        problem: DesignProblem,
        plan: Plan,
    ) -> None:
        self.schedule = schedule
        self.objective_options = objective_options
        self.plan = plan
        self._problem = problem
        self._points, self._noise = self._prepend_existing_samples(plan.points)
        self.distinct_time_count = count_distinct_times(problem.space, self._points[:, 0])
        self.guarded_alternative: ScheduleEvaluation | None = None

    @property
    def is_saturated(self) -> bool:
        """Whether there is no prior, and no more distinct times than parameters.

        A fit would then interpolate the mean at each time, leaving no lack-of-fit test.
        """
        has_prior = len(self._problem.prior_precision_root) > 0
        return self.distinct_time_count <= self._problem.space.dimension and not has_prior

    @cached_property
    def time_grid(self) -> Array:
        """Equispaced times that cover the domain of the model space.

        Without a common period, the integrated variance is a mean over all time, so the grid
        covers at least one beat period.
        """
        space = self.schedule.space
        start = space.domain.lower[0, 0]
        length = max(space.domain.extent[0], self.schedule.units.beat_period)
        cycle_count = int(length / space.term_periods.min(initial=length))
        refinement = 1 + cycle_count // _CYCLES_PER_GRID_REFINEMENT
        interval_count = min(_MIN_GRID_INTERVALS * refinement, _MAX_GRID_INTERVALS)
        return np.linspace(start, start + length, interval_count + 1)

    @cached_property
    def prediction_standard_errors(self) -> Array:
        """Standard error of the fitted curve at each time of `time_grid`."""
        return compute_prediction_std(
            self._problem.space,
            self._points,
            self._noise,
            self._problem.prior_precision_root,
            self.time_grid[:, None],
        )

    def build_summary(self) -> dict[str, Any]:
        """Return the results under the keys that `design --json` and `score --json` print."""
        schedule = self.schedule
        plan = self.plan
        criterion = self._problem.requested_criterion
        baseline_times = self._build_baseline_times()
        summary = {
            "points": plan.points.tolist(),
            "times": schedule.format_times(plan.points),
            "unit": schedule.axis.units.unit,
            "criterion": criterion.name or "At",
            "value": plan.value,
            "variance": plan.variance,
            "error": plan.variance**0.5,
            "lower_bound": plan.lower_bound,
            "efficiency": plan.efficiency,
            "even_variance": self._evaluate_criterion(IOptimality(), baseline_times),
            "gain": self._evaluate_criterion(criterion, baseline_times) / plan.value,
            "distinct_times": self.distinct_time_count,
            "left_out": schedule.planning_input.excluded_row_counts.total(),
            "noise": self._describe_noise(),
            "fit_command": self._build_fit_command(),
        }
        if self.guarded_alternative:
            guarded_plan = self.guarded_alternative.plan
            summary["guarded"] = {
                "points": guarded_plan.points.tolist(),
                "times": schedule.format_times(guarded_plan.points),
                "value": guarded_plan.value,
            }
        return summary | self._summarize_worst_case() | self._summarize_power()

    def compute_period_profile(self) -> tuple[Array, Array]:
        """Return the performance of the schedule as a function of the true period.

        Returns
        -------
        periods : ndarray of shape (period_count,)
            Ascending periods that cover the period range, or a neighborhood of the first period.
        values : ndarray of shape (period_count,)
            The power at the worst phase if an amplitude is set, else the root mean square error.
        """
        units = self.schedule.units
        x = self._points[:, 0]
        period_limits: Array | list[float]
        if units.is_period_range:
            period_limits = units.periods
        else:
            period_limits = units.periods[0] * _PROFILE_PERIOD_RATIO ** np.array([1, -1])
        objective = self.objective_options.build_objective_arguments(self.schedule.planning_input)
        period_range = PeriodRange(period_limits, self.schedule.order)
        refined_space = period_range.build_period_grid_space(
            float(np.ptp(x)), _PROFILE_GRID_REFINEMENT
        )
        model_space = build_model_space(
            refined_space, x, self._points, objective["trend"], objective["offsets"]
        )
        has_amplitude = self.objective_options.amplitude is not None
        criterion = WorstPhaseCriterion() if has_amplitude else IOptimality()
        grid_space, values = compute_period_profile(
            model_space, criterion, self._points, self._noise, self._problem.prior_precision_root
        )
        periods = grid_space.period_grid
        sort_order = np.argsort(periods)
        if not has_amplitude:
            return periods[sort_order], np.sqrt(values[sort_order])
        if units.is_period_range:
            # Scale the F test's curve by the loss that the period search has at the worst period.
            effective_value = self._rhythm_test.compute_effective_value(
                values.max(), self._points, self._noise
            )
            scale = effective_value / values.max() if np.isfinite(effective_value) else np.inf
            values = values * scale
        power = self._rhythm_test.compute_f_test_power(values[sort_order], len(x))
        return periods[sort_order], power

    def _build_baseline_times(self) -> Array:
        """Return an equispaced schedule with the plan's numbers of visits and replicates."""
        replicate_count = self._problem.replicates
        visit_count = len(self.plan.points) // replicate_count
        if not visit_count:
            return self.plan.points
        return self.schedule.build_equispaced_baseline(visit_count).repeat(replicate_count)

    def _summarize_worst_case(self) -> dict[str, float]:
        """Return the worst period of a period range, or else the time of the maximum error."""
        problem = self._problem
        if problem.space.period_grid_size:
            grid_space, values = compute_period_profile(
                problem.space,
                problem.requested_criterion,
                self._points,
                self._noise,
                problem.prior_precision_root,
            )
            return {"worst_period": float(grid_space.period_grid[values.argmax()])}
        errors = self.prediction_standard_errors
        # Among maxima that are equal up to rounding error, select the earliest.
        worst_index = int(np.argmax(errors >= errors.max() * (1 - ROUNDING_TOLERANCE)))
        return {
            "worst_point": float(self.time_grid[worst_index]),
            "worst_error": float(errors[worst_index]),
        }

    def _summarize_power(self) -> dict[str, float]:
        """Return the worst-phase power, amplitude and alpha, or {} without an amplitude."""
        amplitude = self.objective_options.amplitude
        if amplitude is None:
            return {}
        power = self._rhythm_test.compute_power(self._points, self._noise)
        return {"power": power, "amplitude": amplitude, "alpha": self.objective_options.alpha}

    @cached_property
    def _rhythm_test(self) -> RhythmTest:
        """The test for a rhythm, at the amplitude and significance level of the options."""
        return RhythmTest.from_space(
            self._problem.space, self.objective_options.amplitude, self.objective_options.alpha
        )

    def _describe_noise(self) -> str:
        """Return the report's text for the noise's standard deviation, or for its range."""
        standard_deviations = np.sqrt(self._noise.variances)
        if np.ptp(standard_deviations):
            limits = f"{standard_deviations.min():.4g} to {standard_deviations.max():.4g}"
            return f"independent, with standard deviations from {limits}"
        return f"independent, with standard deviation {standard_deviations[0]:.4g}"

    def _build_fit_command(self) -> str:
        """Return the `fit` command whose model and test the reported statistics assume."""
        units = self.schedule.axis.units
        periods = [f"{period:.12g}{units.unit or ''}" for period in units.periods]
        if units.is_period_range:
            periods = ["..".join(periods)]
        arguments = [f"--period {period}" for period in periods]
        if units.x_unit:
            arguments.append(f"--x-unit {units.julian_date_format or units.x_unit}")
        if self.schedule.order != 1:
            arguments.append(f"--order {self.schedule.order}")
        if self.objective_options.trend:
            arguments.append("--trend")
        if self.schedule.planning_input.offset_times:
            arguments.append("--offset COLUMN")
        if np.ptp(self._noise.variances):
            arguments.append("--error COLUMN")
        if self.objective_options.amplitude is not None and not units.is_period_range:
            arguments.append("--independent-errors")
        return " ".join(["trigdesign fit FILE", *arguments])

    def _evaluate_criterion(self, criterion: Criterion, new_times: Array) -> float:
        """Return the criterion value of the existing samples together with `new_times`."""
        points, noise = self._prepend_existing_samples(new_times)
        return evaluate_criterion(
            self._problem.space, criterion, points, noise, self._problem.prior_precision_root
        )

    def _prepend_existing_samples(self, new_times: Array) -> tuple[Points, PerSampleNoise]:
        """Return the points, of shape (samples, 1), and noise of the existing and new samples."""
        points = np.r_[self.schedule.existing_times, new_times][:, None]
        return points, PerSampleNoise(self.schedule.get_noise_variances(new_times))
