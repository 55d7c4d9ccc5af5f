"""Conversion of parsed files and windows to the arguments of `td.design` and `td.score`.

Windows that recur with the common period are phase constraints, which the library takes as
`within`. All other windows constrain absolute time, and are discretized into candidate times.
"""

from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, require_positive_number
from trigdesign.analysis.plan.inputs import ConstraintOptions, PlanningInput
from trigdesign.analysis.plan.windows import SamplingWindows, build_step_grid
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.time.axis import ClockAxis, MeasurementTimeAxis
from trigdesign.io.time.units import PeriodUnits, Quantity
from trigdesign.rhythms.dataset import build_harmonic_space
from trigdesign.schemes import equispaced
from trigdesign.spaces.base import Space
from trigdesign.spaces.frequencies import Frequencies
from trigdesign.spaces.period_range import PeriodRange
from trigdesign.spaces.periods import Periods

# Without --step, the candidate grid has at most about this many points, to limit the search time.
_MAX_DEFAULT_GRID_POINTS = 30_000
# A time within this fraction of the shortest period of a candidate is matched to that candidate.
_RELATIVE_MATCH_TOLERANCE = 1e-7
# Phases are rounded to this many decimals, so that rounding error creates no duplicate candidates.
_PHASE_DECIMALS = 12
# Candidates cover the whole cycle if no gap exceeds the equispaced gap by this factor.
_MAX_GAP_RATIO = 1.001
# Gaps that differ by less than this fraction of the period are equal up to rounding error.
_RELATIVE_GAP_TOLERANCE = 1e-6
# Keeps rounding error from adding a recurrence to the default planning interval.
_RECURRENCE_COUNT_TOLERANCE = 1e-9
# That interval is shortened by this fraction of a recurrence, so that its end repeats no phase.
_OPEN_END_MARGIN = 1e-5


class ScheduleSpecification:
    """The model space, existing samples and allowed times of a `design` or `score` command.

    All times are in the unit of the period.

    Parameters
    ----------
    units : PeriodUnits
        The periods and the unit of time.
    parser_options : ParserOptions
        How the input files are parsed.
    constraint_options : ConstraintOptions
        The order of the model, the input files and the windows.

    Attributes
    ----------
    space : Space
        The model space.
    existing_times : ndarray of shape (existing_count,)
        Times that have been measured already.
    scored_times : ndarray of shape (scored_count,)
        The schedule that `score` evaluates. It is empty for `design`.
    candidate_times : ndarray of shape (candidate_count,) or None
        The allowed times, or None if the search is continuous.
    windows : SamplingWindows
        The `--within` windows, restricted to `--span`.
    phase_windows : list of (float, float) or None
        The windows that are passed to the library as `within`.
    region : Domain
        The domain of `space`, restricted to `phase_windows`.
    axis : MeasurementTimeAxis
        The axis that formats the output times.
    uses_absolute_times : bool
        Whether the points of a plan are absolute times, as opposed to phases in a cycle.
    """

    def __init__(
        self,
        units: PeriodUnits,
        parser_options: ParserOptions,
        constraint_options: ConstraintOptions,
    ) -> None:
        self._options = constraint_options
        self.planning_input = PlanningInput(units, parser_options, constraint_options)
        self.units = self.planning_input.axis.units
        self.order = constraint_options.order
        self.scored_times = self.planning_input.scored_times
        self.existing_times = self.planning_input.existing_times
        self.windows = self._resolve_windows()

        recurring_windows = self.windows.recurring_windows
        has_only_phase_windows = not len(self.windows.absolute_intervals) and all(
            window.period == self.units.common_period != 0 for window in recurring_windows
        )
        self.axis = self._select_output_axis(has_only_phase_windows)
        self._validate_scored_times()

        planning_intervals = self._compute_planning_intervals()
        self._span = self._compute_span(planning_intervals)
        self.space = self._build_space(self.order)
        self.phase_windows: list[tuple[float, float]] | None = None
        if recurring_windows and has_only_phase_windows and not constraint_options.candidates:
            self.phase_windows = [(window.start, window.end) for window in recurring_windows]
        self.region = self.space.restrict_domain(self.phase_windows)
        self.uses_absolute_times = (
            bool(constraint_options.candidates)
            or not has_only_phase_windows
            or self.axis.has_calendar_origin
        )
        self.candidate_times, self._candidate_variances = self._build_candidates(planning_intervals)
        if self.planning_input.scored_time_column and constraint_options.error:
            self.scored_times = self._match_candidate_times(self.scored_times)

    def build_design_arguments(self) -> dict[str, Any]:
        """Return the `existing`, `candidates`, `within` and `noise` arguments of `td.design`."""
        noise: Array | float = self._default_variance
        if self._options.error:
            noise = np.r_[self.planning_input.existing_variances, self._candidate_variances]
        return {
            "existing": self.existing_times,
            "candidates": self.candidate_times,
            "within": self.phase_windows,
            "noise": noise,
        }

    def get_noise_variances(self, x: Array) -> Array:
        """Return the noise variances of the existing samples, followed by those at times `x`."""
        if self._options.candidates:
            new_variances = self._candidate_variances[self._find_candidate_indices(x)]
        else:
            new_variances = np.full(len(x), self._default_variance)
        return np.asarray(np.r_[self.planning_input.existing_variances, new_variances])

    def format_times(self, x: Array) -> list[Any]:
        """Return the points `x` of a plan as dates, clock times or numbers, like the input."""
        return self.axis.format_times(self.map_to_next_occurrences(x))

    def map_to_next_occurrences(self, x: Array) -> Array:
        """Map phases to their first occurrences after the last existing sample, sorted.

        This applies only to a new plan on a numeric axis whose existing samples extend beyond the
        first cycle. If dated input is printed as clock times, negative phases are wrapped into the
        cycle. In all other cases `x` is returned unchanged.
        """
        period = self.units.common_period
        last_time = self.existing_times.max(initial=0)
        if self.planning_input.axis.has_calendar_origin and not self.axis.has_calendar_origin:
            return np.where(x < 0, x % period, x)
        if (
            self.uses_absolute_times
            or self.axis.uses_clock_format
            or self._options.file
            or not 0 < period < last_time
        ):
            return x
        return np.asarray(np.sort(x + period * (np.floor((last_time - x) / period) + 1)))

    def build_equispaced_baseline(self, size: int) -> Array:
        """Return `size` allowed times that are evenly spaced, for comparison with a plan.

        Candidate times are selected at evenly spaced ranks: of their phase if the model is
        periodic, and of their time otherwise.
        """
        if not self.uses_absolute_times or self.candidate_times is None:
            points = equispaced.sample_points(self.space, size, self.region)
            return self.region.map_to_user_windows(points)[:, 0]
        if self.planning_input.is_aperiodic:
            phases = self.candidate_times
            period = 0.0
        else:
            phases = self.space.domain.wrap_points(self.candidate_times[:, None])[:, 0]
            period = self.space.domain.periods[0]
        sort_order = np.argsort(phases)
        ranks: Array = np.linspace(0, len(sort_order) - 1, size)
        if period:
            # Start after the largest gap, so that the ranks run along the allowed arc.
            gaps = np.diff(phases[sort_order], append=phases.min() + period)
            sort_order = np.roll(sort_order, -1 - gaps.argmax())
            covers_cycle = (
                gaps.max() < period / size * _MAX_GAP_RATIO
                or np.ptp(gaps) < _RELATIVE_GAP_TOLERANCE * period
            )
            if covers_cycle:  # The two ends are adjacent, so only one of them is selected.
                ranks = np.arange(size) * len(sort_order) // size
        return np.asarray(self.candidate_times[sort_order[ranks.round().astype(int)]])

    def build_next_order_space(self) -> Space:
        """Return the model space with one more harmonic of each period."""
        return self._build_space(self.order + 1)

    @property
    def _default_variance(self) -> float:
        """The noise variance of a sample that has no `--error` value."""
        return self.planning_input.default_standard_deviation**2

    @property
    def _match_tolerance(self) -> float:
        """The maximum distance between a time and the candidate that it is matched to."""
        return _RELATIVE_MATCH_TOLERANCE * min(self.units.periods) + self.axis.resolution

    def _resolve_windows(self) -> SamplingWindows:
        """Return the windows, with an absolute interval from `--span` or the scored times.

        The scored times apply only to an aperiodic model. Raise `InputError` if `--span` conflicts
        with candidates or absolute windows, or if an aperiodic model has no time range.
        """
        options = self._options
        windows = self.planning_input.windows
        if options.candidates or len(windows.absolute_intervals):
            if options.span:
                conflicting_option = "--candidates" if options.candidates else "--within"
                raise InputError(
                    f"--span {options.span} and {conflicting_option} both set the time range; "
                    "give one"
                )
            return windows
        if options.span:
            start = self.existing_times.max() if len(self.existing_times) else 0.0
            duration = self._parse_positive_duration(options.span, "--span")
            return windows.restrict_to_interval(start, start + duration)
        if not self.planning_input.is_aperiodic:
            return windows
        if not options.file:
            raise InputError(
                "a range of periods, --trend and --offset-at need the duration of the experiment; "
                "give --span, such as 48h"
            )
        return windows.restrict_to_interval(self.scored_times.min(), self.scored_times.max())

    def _select_output_axis(self, has_only_phase_windows: bool) -> MeasurementTimeAxis:
        """Return a clock axis for a daily cycle whose date is irrelevant, else the input axis."""
        units = self.units
        options = self._options
        input_axis = self.planning_input.axis
        if units.common_period == 24 and not units.unit and options.step:
            step_unit = Quantity.from_text(options.step, "--step").unit
            if step_unit:
                units = units.require_time_unit(f"--step is in {step_unit}")
        is_date_irrelevant = has_only_phase_windows or not (
            input_axis.has_calendar_origin or len(self.planning_input.windows.absolute_intervals)
        )
        if is_date_irrelevant and units.is_daily and not (units.x_unit or options.candidates):
            return ClockAxis(units)
        return input_axis

    def _validate_scored_times(self) -> None:
        """Raise `InputError` if a time of the scored schedule is outside the windows."""
        time_column = self.planning_input.scored_time_column
        if not time_column:
            return
        is_allowed = self.windows.contains_times(self.scored_times)
        if not is_allowed.all():
            message = "is not --within the windows"
            if self._options.span:
                message += " and the --span"
            raise time_column.build_cell_error(~is_allowed, message)

    def _compute_planning_intervals(self) -> Array:
        """Return the (start, end) rows of absolute time in which samples are planned.

        They are the absolute windows, if there are any. The default is one beat period, rounded up
        to whole recurrences of the windows.
        """
        if len(self.windows.absolute_intervals):
            return self.windows.absolute_intervals
        recurring_windows = self.windows.recurring_windows
        recurrence_period = max(
            (window.period for window in recurring_windows), default=max(self.units.periods)
        )
        start = min((window.start for window in recurring_windows), default=0)
        if (
            self.axis.has_calendar_origin
            or not recurring_windows
            or self.existing_times.max(initial=0) > recurrence_period
        ):
            start = self.existing_times.max(initial=start)
        recurrence_count = np.ceil(
            self.units.beat_period / recurrence_period - _RECURRENCE_COUNT_TOLERANCE
        )
        duration = recurrence_period * (recurrence_count - _OPEN_END_MARGIN)
        return np.array([[start, start + duration]])

    def _compute_span(self, planning_intervals: Array) -> tuple[float, float] | None:
        """Return the first and last allowed times, or None if they are unconstrained or equal."""
        if self._options.candidates:
            times = self.planning_input.candidate_times
        elif self.windows:
            times = planning_intervals
        else:
            return None
        return (times.min(), times.max()) if np.ptp(times) else None

    def _build_space(self, order: int) -> Space:
        """Return the model space: on a circle if there is a common period, else on an interval."""
        units = self.units
        if units.is_period_range:
            return PeriodRange(units.periods, order, self._span)
        if not units.common_period:
            start = self.existing_times.max(initial=0)
            return Periods(units.periods, order, self._span or (start, start + units.beat_period))
        space = build_harmonic_space(units.periods, order)
        if len(units.periods) > 1 and order:
            harmonic_numbers = (units.common_period / space.term_periods).round()
            return Frequencies(harmonic_numbers, units.common_period)
        return space

    def _build_candidates(self, planning_intervals: Array) -> tuple[Array | None, Array]:
        """Return the candidate times (None for a continuous search) and their noise variances.

        With `--error` but no `--candidates`, the scored times are candidates too. Raise
        `InputError` if no absolute time is allowed and there are no existing samples.
        """
        options = self._options
        needs_phase_grid = options.error or (
            not options.file and (options.step or self.axis.uses_clock_format)
        )
        if self.uses_absolute_times:
            if options.candidates:
                times = self.planning_input.candidate_times
            else:
                times = self._build_time_grid(planning_intervals)
            is_allowed = self.windows.contains_times(times)
            if not is_allowed.any() and not len(self.existing_times):
                raise InputError("no allowed time is --within the windows")
            times = times[is_allowed]
            if options.candidates:
                return times, self.planning_input.candidate_variances[is_allowed]
        elif needs_phase_grid:
            grid = self._build_time_grid(np.hstack([self.region.lower, self.region.upper]))
            phases = self.region.map_to_user_windows(grid[:, None])[:, 0]
            times = np.unique(phases.round(_PHASE_DECIMALS))
        else:
            return None, np.zeros(0)
        if options.error:
            times = np.union1d(times, self.scored_times)
        return times, np.full(len(times), self._default_variance)

    def _build_time_grid(self, intervals: Array) -> Array:
        """Return the multiples of `--step`, or of a round default step, in `intervals`."""
        if self._options.step:
            step = self._parse_positive_duration(self._options.step, "--step")
        else:
            min_step = np.ptp(intervals, axis=1).sum() / _MAX_DEFAULT_GRID_POINTS
            shortest_period = self.space.term_periods.min(initial=max(self.units.periods))
            step = self.axis.choose_grid_step(min_step, shortest_period)
        return build_step_grid(intervals, step)

    def _parse_positive_duration(self, text: str, option_name: str) -> float:
        return require_positive_number(self.units.parse_duration(text, option_name), option_name)

    def _match_candidate_times(self, x: Array) -> Array:
        """Return the candidate that matches each time in `x`, or raise `InputError`."""
        time_column = self.planning_input.scored_time_column
        assert self.candidate_times is not None and time_column
        matched_times = self.candidate_times[self._find_candidate_indices(x)]
        distances = np.abs(matched_times - x)
        if distances.max() > self._match_tolerance:
            raise time_column.build_cell_error(
                distances == distances.max(), "is not a candidate time, so its --error is unknown"
            )
        return np.asarray(matched_times)

    def _find_candidate_indices(self, x: Array) -> Array:
        """Return the index of the first candidate at or after each time, within `_match_tolerance`.

        Ties go to the lowest variance. A time after all candidates gets the last one.
        """
        assert self.candidate_times is not None
        sort_order = np.lexsort([self._candidate_variances, self.candidate_times])
        ranks = np.searchsorted(self.candidate_times[sort_order], x - self._match_tolerance)
        return np.asarray(sort_order[ranks.clip(0, len(sort_order) - 1)])
