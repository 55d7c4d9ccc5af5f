"""Time axes whose origin is a calendar instant, for dates and for Julian dates.

An axis has one fixed UTC offset, so coordinates measure elapsed time even across a change to or
from daylight saving time. Timestamps are integers in microseconds since 1970.
"""

from collections.abc import Sequence
from datetime import timedelta, timezone
from typing import Any, override

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, Option
from trigdesign.io.time.axis import (
    ROUNDOFF_TOLERANCE_SECONDS,
    MeasurementTimeAxis,
    round_near_milliseconds,
    trim_roundoff_digits,
)
from trigdesign.io.time.date_parsing import MIXED_TIME_ZONES_MESSAGE
from trigdesign.io.time.parsing import (
    CalendarTimes,
    ClockTimes,
    Durations,
    NumericTimes,
    ParsedTimes,
)
from trigdesign.io.time.units import JULIAN_DATES_AT_UNIX_EPOCH, SECONDS_PER_DAY, PeriodUnits

_MICROSECONDS_PER_SECOND = 10**6
_MICROSECONDS_PER_DAY = int(SECONDS_PER_DAY) * _MICROSECONDS_PER_SECOND
# The range of `datetime`, the years 1 to 9999, in days since 1970.
_CALENDAR_RANGE_DAYS = (-719_162, 2_932_896)
# A double represents a Julian date to about 40 microseconds.
_JULIAN_DATE_RESOLUTION_SECONDS = 1e-4


class CalendarAxis(MeasurementTimeAxis):
    """An axis of dates, which are formatted in ISO 8601.

    Parameters
    ----------
    units
        The periods and the working unit, which must be a unit of time.
    origin_times
        The origin is the local midnight at or before the earliest of these times.
    zone_sources
        The first of these that has a UTC offset defines local time. Without one the axis is naive.
    is_aperiodic
        Whether the model distinguishes one cycle from the next.
    """

    has_calendar_origin = True
    uses_clock_format = True

    def __init__(
        self,
        units: PeriodUnits,
        origin_times: ParsedTimes,
        zone_sources: Sequence[CalendarTimes],
        is_aperiodic: bool,
    ) -> None:
        super().__init__(units)
        offsets = (times.utc_offset_seconds for times in zone_sources)
        self._utc_offset_seconds = next((offset for offset in offsets if offset is not None), None)
        self.resolution = ROUNDOFF_TOLERANCE_SECONDS / units.seconds_per_unit
        one_day = SECONDS_PER_DAY / units.seconds_per_unit
        self._repeats_daily = not is_aperiodic and units.is_common_period(one_day)
        earliest = int(self._convert_to_local_microseconds(origin_times).min())
        self._origin_microseconds = earliest // _MICROSECONDS_PER_DAY * _MICROSECONDS_PER_DAY

    @override
    def format_times(self, x: Array) -> list[Any]:
        """Return `x` as ISO 8601 timestamps in local time, with the axis's UTC offset if any."""
        zone = None
        if self._utc_offset_seconds is not None:
            zone = timezone(timedelta(seconds=self._utc_offset_seconds))
        timestamps = pd.DatetimeIndex(self.convert_to_datetimes(x)).tz_localize(zone)
        return [timestamp.isoformat() for timestamp in timestamps]

    def convert_to_datetimes(self, x: Array) -> Array:
        """Return the coordinates `x` as naive `datetime64[us]` values in local time.

        Raise `InputError` if one is outside the years 1 to 9999.
        """
        seconds = round_near_milliseconds(
            x * self.units.seconds_per_unit, ROUNDOFF_TOLERANCE_SECONDS
        )
        microseconds = np.rint(seconds * _MICROSECONDS_PER_SECOND)
        unix_days = (self._origin_microseconds + microseconds) / _MICROSECONDS_PER_DAY
        if not _is_in_calendar_range(unix_days).all():
            raise InputError("these times run past the calendar; check their unit and the period's")
        timestamps = self._origin_microseconds + microseconds.astype(np.int64)
        return np.asarray(timestamps.astype("datetime64[us]"))

    @property
    def _utc_offset_microseconds(self) -> int:
        return (self._utc_offset_seconds or 0) * _MICROSECONDS_PER_SECOND

    def _convert_to_local_microseconds(self, times: ParsedTimes) -> Array:
        """Return `times` in microseconds since 1970, in local time.

        A naive date in an option is taken to be local. Any other mix of naive and zone-aware dates
        raises `InputError`.
        """
        has_zone = isinstance(times, CalendarTimes) and times.utc_offset_seconds is not None
        axis_has_zone = self._utc_offset_seconds is not None
        if has_zone != axis_has_zone and (has_zone or not times.is_from_option):
            raise times.column.build_cell_error(
                [True], f"and the other dates {MIXED_TIME_ZONES_MESSAGE}"
            )
        offset = self._utc_offset_microseconds if has_zone else 0
        return np.asarray(times.values + offset)

    @override
    def _convert_calendar_times(self, times: ParsedTimes) -> Array:
        """Return the time since the origin, in the working unit."""
        microseconds = self._convert_to_local_microseconds(times) - self._origin_microseconds
        return np.asarray(microseconds / _MICROSECONDS_PER_SECOND / self.units.seconds_per_unit)

    @override
    def _convert_clock_times(self, times: ClockTimes) -> Array:
        """Return clock times as times since the origin.

        Those from a file raise `InputError` unless the model repeats daily.
        """
        if not times.is_from_option and not self._repeats_daily:
            raise times.column.build_cell_error(
                [True], "has no date, but other times do, and the day matters"
            )
        return super()._convert_clock_times(times)

    @override
    def _convert_numeric_times(self, times: NumericTimes) -> Array:
        """Return an option's numbers as phases, whose magnitude is at most two common periods.

        Any other plain number raises `InputError`.
        """
        x = times.values * self.units.x_unit_scale
        # Among dates, a plain number is accepted only as a phase in an option.
        if not times.is_from_option or np.abs(x).max() > 2 * self.units.common_period:
            raise times.column.build_cell_error(
                np.abs(x) == np.abs(x).max(),
                t"is a plain number, but other times are dates; write them all in one way or, for "
                t"Julian dates, pass {Option('x_unit')} jd or {Option('x_unit')} mjd",
            )
        return x


class JulianDateAxis(CalendarAxis):
    """A calendar axis on which plain numbers are Julian dates or modified Julian dates.

    The parameters are those of `CalendarAxis`. Times are formatted as dates if `zone_sources` is
    not empty, and otherwise as Julian dates. If no date has a time zone, local time is UTC.
    """

    def __init__(
        self,
        units: PeriodUnits,
        origin_times: ParsedTimes,
        zone_sources: Sequence[CalendarTimes],
        is_aperiodic: bool,
    ) -> None:
        # The base constructor needs the format to convert `origin_times`.
        self._julian_date_format = units.julian_date_format or "jd"
        self.uses_clock_format = bool(zone_sources)
        super().__init__(units, origin_times, zone_sources, is_aperiodic)
        self.resolution = _JULIAN_DATE_RESOLUTION_SECONDS / units.seconds_per_unit

    @override
    def format_times(self, x: Array) -> list[Any]:
        if self.uses_clock_format:
            return super().format_times(x)
        origin_unix_days = self._origin_microseconds / _MICROSECONDS_PER_DAY
        origin_julian_date = origin_unix_days + JULIAN_DATES_AT_UNIX_EPOCH[self._julian_date_format]
        return trim_roundoff_digits(origin_julian_date + x / self.units.x_unit_scale)

    @override
    def can_represent_phases(self, times: ParsedTimes) -> bool:
        """Return whether `times` are durations; plain numbers are absolute on this axis."""
        return isinstance(times, Durations)

    @override
    def _convert_numeric_times(self, times: NumericTimes) -> Array:
        """Return the coordinates of Julian dates."""
        return self._convert_calendar_times(times)

    @override
    def _convert_to_local_microseconds(self, times: ParsedTimes) -> Array:
        """Return dates or Julian dates in microseconds since 1970, in local time.

        Naive dates are taken to be local. A Julian date outside the years 1 to 9999 raises
        `InputError`.
        """
        if isinstance(times, CalendarTimes):
            offset = 0 if times.utc_offset_seconds is None else self._utc_offset_microseconds
            return np.asarray(times.values + offset)
        unix_days = times.values - JULIAN_DATES_AT_UNIX_EPOCH[self._julian_date_format]
        is_valid = _is_in_calendar_range(unix_days)
        if not is_valid.all():
            raise times.column.build_cell_error(
                ~is_valid,
                t"is no date in {self._julian_date_format}; "
                t"for days from another start, use {Option('x_unit')} d",
            )
        # Rounding recovers the last written digit, which the double may not represent exactly.
        seconds = round_near_milliseconds(
            unix_days * SECONDS_PER_DAY, _JULIAN_DATE_RESOLUTION_SECONDS / 2
        )
        microseconds = np.rint(seconds * _MICROSECONDS_PER_SECOND).astype(np.int64)
        return np.asarray(microseconds + self._utc_offset_microseconds)


def _is_in_calendar_range(unix_days: Array) -> Array:
    lower, upper = _CALENDAR_RANGE_DAYS
    return np.asarray((unix_days > lower) & (unix_days < upper))
