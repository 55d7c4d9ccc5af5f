"""Time axes: the mapping between times in the user's notation and model coordinates.

All the times of one command are converted to one axis, and its results are formatted by that axis.
A coordinate `x` is the time since the axis's origin, in the working unit of `PeriodUnits`.
"""

from abc import ABC, abstractmethod
from typing import Any, override

import numpy as np

from trigdesign._utils.arrays import MACHINE_EPSILON, Array
from trigdesign._utils.errors import Option, OptionError
from trigdesign.io.time.clock_times import format_clock_time, is_clock_format_ambiguous
from trigdesign.io.time.parsing import (
    CalendarTimes,
    ClockTimes,
    Durations,
    NumericTimes,
    ParsedTimes,
)
from trigdesign.io.time.units import SECONDS_PER_DAY, PeriodUnits
from trigdesign.regression.aliasing import DECIMAL_ROUNDING_STEPS, infer_rounding_step

#: The largest error that a unit conversion may add to a round time.
ROUNDOFF_TOLERANCE_SECONDS = 2e-6
_MINUTES_PER_DAY = 1440
# The precisions to which clock times are commonly recorded.
_CLOCK_ROUNDING_STEPS_SECONDS = np.array([60, 1, 1e-3])
# The grid steps that give round clock times.
_CLOCK_GRID_STEPS_SECONDS = np.array([1e-3, 1, 60, 300, 900, 3600, SECONDS_PER_DAY])
# A clock grid steps by at least a minute, unless that gives fewer steps per period than this.
_CLOCK_STEPS_PER_PERIOD = 1000
# A numeric grid has at most this many steps per period; rounding up leaves at least a tenth.
_NUMERIC_STEPS_PER_PERIOD = 2000
# A step that is below the minimum by this relative roundoff error is accepted.
_GRID_STEP_TOLERANCE = 1e-9
# `CLOCK_PATTERN` reads hours of up to six digits, so later times are formatted as numbers.
_MAX_CLOCK_HOURS = 10**6
# Numbers beyond this many periods, such as Unix timestamps, are not a schedule from `design`.
_MAX_SCHEDULE_PERIODS = 1000
# Larger angles are in degrees. The margin allows for 2π rounded to two decimals.
_MAX_RADIANS = 2 * np.pi + 0.01


class MeasurementTimeAxis(ABC):
    """A converter between parsed times and coordinates in the working unit of `units`."""

    #: Whether the origin is a calendar instant.
    has_calendar_origin = False
    #: Whether times are formatted as clock times, with or without a date.
    uses_clock_format = False
    #: The largest change in a coordinate from formatting it and parsing it again.
    resolution = 0.0

    def __init__(self, units: PeriodUnits) -> None:
        self.units = units

    def convert_times(self, times: ParsedTimes) -> Array:
        """Return the coordinates of `times`, or raise `InputError` if their kind is unsupported."""
        match times:
            case NumericTimes():
                return self._convert_numeric_times(times)
            case ClockTimes():
                return self._convert_clock_times(times)
            case CalendarTimes():
                return self._convert_calendar_times(times)
        return times.values  # Durations are in the working unit already.

    @abstractmethod
    def format_times(self, x: Array) -> list[Any]:
        """Return the coordinates `x` as numbers or strings that parse to the same coordinates."""

    def can_represent_phases(self, times: ParsedTimes) -> bool:
        """Return whether `times` could be phases within a cycle rather than absolute times."""
        return isinstance(times, NumericTimes | Durations)

    def format_phase(self, phase: float) -> str:
        """Return a phase for display: as hh:mm in a daily cycle, and otherwise with its unit."""
        if self.uses_clock_format and self.units.is_daily:
            minute_of_day = round(phase * self.units.seconds_per_unit / 60) % _MINUTES_PER_DAY
            return format_clock_time(minute_of_day * 60)
        return self.units.format_quantity(phase)

    def infer_rounding_step(self, x: Array) -> float:
        """Return the step to which the times `x` were rounded, or 0 if they appear exact."""
        if self.uses_clock_format:
            steps = _CLOCK_ROUNDING_STEPS_SECONDS / self.units.seconds_per_unit
        else:
            steps = self.units.x_unit_scale * DECIMAL_ROUNDING_STEPS
        return infer_rounding_step(x, min(self.units.periods), steps)

    def choose_grid_step(self, min_step: float, shortest_period: float) -> float:
        """Return a round step of at least `min_step` that is small relative to `shortest_period`.

        It is a round clock interval of at most a day, or a power of ten in the unit of the data.
        """
        if self.uses_clock_format:
            steps = _CLOCK_GRID_STEPS_SECONDS / self.units.seconds_per_unit
            one_minute = 60 / self.units.seconds_per_unit
            min_step = max(min_step, min(one_minute, shortest_period / _CLOCK_STEPS_PER_PERIOD))
            return float(steps[np.searchsorted(steps[:-1], min_step * (1 - _GRID_STEP_TOLERANCE))])
        scale = self.units.x_unit_scale
        min_step = max(min_step, shortest_period / _NUMERIC_STEPS_PER_PERIOD)
        return float(scale * 10 ** np.ceil(np.log10(min_step / scale)))

    def _convert_numeric_times(self, times: NumericTimes) -> Array:
        """Return plain numbers in the working unit.

        Raise `InputError` if they come from a file and the period has a unit but `x_unit` is not
        set, unless they may be a schedule from `design` or their magnitude suits the period's angle
        unit.
        """
        units = self.units
        max_magnitude = np.abs(times.values).max()
        if not units.x_unit and units.has_explicit_unit and not times.is_from_option:
            # The period's unit is assumed for the numbers only if their magnitude supports it.
            max_schedule_time = _MAX_SCHEDULE_PERIODS * max(units.periods)
            is_schedule = times.can_use_period_unit and max_magnitude < max_schedule_time
            inferred_angle_unit = "deg" if max_magnitude > _MAX_RADIANS else "rad"
            if not is_schedule and units.unit != inferred_angle_unit:
                raise OptionError(
                    t"{Option('period')} has a unit, but "
                    t"column {times.column.name!r} holds plain numbers; name their unit, "
                    t"as in {Option('x_unit')} {units.unit}, or give the period without one"
                )
        return times.values * units.x_unit_scale

    def _convert_clock_times(self, times: ClockTimes) -> Array:
        """Return clock times in the working unit, which must be a unit of time."""
        units = self.units.require_time_unit(f"{times.column.source_name} holds clock times")
        return times.values / units.seconds_per_unit

    def _convert_calendar_times(self, times: CalendarTimes) -> Array:
        """Return the coordinates of dates, or raise `InputError` without a calendar origin."""
        raise times.column.build_cell_error([True], "is a date, but the other times have none")


class NumericAxis(MeasurementTimeAxis):
    """An axis whose times are plain numbers in the unit of the user's data."""

    @override
    def format_times(self, x: Array) -> list[Any]:
        return trim_roundoff_digits(x / self.units.x_unit_scale)


class ClockAxis(NumericAxis):
    """An axis of clock times whose origin is a midnight. Hours past 24 denote later days."""

    uses_clock_format = True

    def __init__(self, units: PeriodUnits) -> None:
        super().__init__(units)
        self.resolution = ROUNDOFF_TOLERANCE_SECONDS / units.seconds_per_unit

    @override
    def format_times(self, x: Array) -> list[Any]:
        """Return `x` as clock times, or as numbers if any is negative or reaches a million hours.

        Seconds are shown where they are nonzero, and everywhere if hh:mm could be read as mm:ss.
        """
        seconds_per_unit = self.units.seconds_per_unit
        seconds = round_near_milliseconds(x * seconds_per_unit, ROUNDOFF_TOLERANCE_SECONDS)
        if not len(x) or seconds.min() < 0 or seconds.max() >= 3600 * _MAX_CLOCK_HOURS:
            return super().format_times(x)
        period_seconds = max(self.units.periods) * seconds_per_unit
        always_show_seconds = is_clock_format_ambiguous(seconds, period_seconds)
        return [format_clock_time(value, always_show_seconds) for value in seconds]


def round_near_milliseconds(seconds: Array, tolerance: float) -> Array:
    """Return `seconds`, rounded to milliseconds where that changes less than `tolerance`."""
    rounded = seconds.round(3)
    return np.where(np.abs(seconds - rounded) < tolerance, rounded, seconds)


def trim_roundoff_digits(values: Array) -> list[float]:
    """Return `values`, rounded to 15 significant digits where the change is at roundoff level.

    That removes the error of a sum or a unit conversion, as in 0.30000000000000004.
    """
    rounded = np.array([float(f"{value:.15g}") for value in values])
    is_roundoff = np.abs(rounded - values) <= 2 * MACHINE_EPSILON * np.abs(values)
    return list(np.where(is_roundoff, rounded, values).tolist())
