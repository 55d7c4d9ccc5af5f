"""Selection of the time axis on which all the times of one command can be represented."""

from collections.abc import Sequence

import numpy as np

from trigdesign._utils.errors import Option, OptionError
from trigdesign.io.time.axis import ClockAxis, MeasurementTimeAxis, NumericAxis
from trigdesign.io.time.calendar_axis import CalendarAxis, JulianDateAxis
from trigdesign.io.time.parsing import CalendarTimes, ClockTimes, NumericTimes, ParsedTimes
from trigdesign.io.time.units import PeriodUnits

# No day count in use other than the Julian date lies in this range (the years 1858 to 2132).
_JULIAN_DATE_RANGE = (2.4e6, 2.5e6)
# Numbers beyond this many hours, such as Unix timestamps, are not formatted as clock times.
_MAX_CLOCK_AXIS_HOURS = 1000


def infer_time_axis(
    units: PeriodUnits, all_times: Sequence[ParsedTimes], is_aperiodic: bool
) -> MeasurementTimeAxis:
    """Return the first applicable axis among Julian dates, dates, clock times and numbers.

    Parameters
    ----------
    units
        The periods and the working unit.
    all_times
        The times from every file and option. The first that are dates determine the origin.
    is_aperiodic
        Whether the model distinguishes one cycle from the next, as in `TimeParser`.
    """
    calendar_times = [times for times in all_times if isinstance(times, CalendarTimes)]
    numeric_times = [times for times in all_times if isinstance(times, NumericTimes)]
    clock_times = [times for times in all_times if isinstance(times, ClockTimes)]

    # Julian days start at noon, so treating them as plain days would shift clock times by 12 hours.
    is_implicitly_julian = (
        units.x_unit == "d"
        and clock_times
        and not calendar_times
        and all(map(_is_in_julian_date_range, numeric_times))
    )
    instants = [times for times in all_times if isinstance(times, CalendarTimes | NumericTimes)]
    if (units.julian_date_format or is_implicitly_julian) and instants:
        return JulianDateAxis(units, instants[0], calendar_times, is_aperiodic)
    if units.julian_date_format:
        raise OptionError(
            t"{Option('x_unit')} {units.julian_date_format} needs a date to count from, "
            t"in a file or in {Option('within')}"
        )

    if calendar_times:
        origin_times = calendar_times[0]
        units = units.require_time_unit(
            f"{origin_times.column.source_name} holds dates", allow_implied_unit=False
        )
        # The first file determines the time zone. Without a file, any option may.
        file_times = [times for times in calendar_times if not times.is_from_option]
        zone_sources = file_times[:1] or calendar_times
        return CalendarAxis(units, origin_times, zone_sources, is_aperiodic)

    if clock_times:
        units = units.require_time_unit(f"{clock_times[0].column.source_name} holds clock times")
        extents_in_hours = [
            np.abs(times.values).max() * units.x_unit_scale * units.seconds_per_unit / 3600
            for times in numeric_times
        ]
        if not units.x_unit or max(extents_in_hours, default=0) < _MAX_CLOCK_AXIS_HOURS:
            return ClockAxis(units)
    return NumericAxis(units)


def _is_in_julian_date_range(times: NumericTimes) -> bool:
    lower, upper = _JULIAN_DATE_RANGE
    return bool(lower < times.values.min() <= times.values.max() < upper)
