"""Tick locations and labels for time and phase axes, in the units and format of the input.

In this package, `time_axis` is a `MeasurementTimeAxis` and `axes` is a Matplotlib `Axes`.
"""

from typing import Any

import numpy as np
from matplotlib import dates, ticker

from trigdesign._utils.arrays import Array
from trigdesign.io.time.axis import MeasurementTimeAxis
from trigdesign.io.time.calendar_axis import CalendarAxis

# Preferred tick steps: divisors and small multiples of a day, and divisors of a full circle.
_TICK_STEPS_BY_UNIT = {
    "h": np.array([1, 2, 3, 6, 12, 24, 48]),
    "deg": np.array([15, 30, 45, 90, 180, 360]),
}
# A preferred step that gives fewer intervals leaves the scale hard to read.
_MIN_TICK_INTERVALS = 3
# A preferred step that gives more intervals crowds the labels.
_MAX_TICK_INTERVALS = 9
# Each list has the formats for ticks of years, months, days, hours, minutes and seconds.
_DATE_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
}


def convert_to_plot_coordinates(time_axis: MeasurementTimeAxis, x: Array) -> Array:
    """Return the times `x` as Matplotlib date numbers on a calendar axis, else unchanged."""
    if not isinstance(time_axis, CalendarAxis):
        return x
    datetimes = time_axis.convert_to_datetimes(x)
    return np.asarray(dates.date2num(datetimes))  # type: ignore[no-untyped-call]


def configure_time_axis(
    axes: Any, time_axis: MeasurementTimeAxis, start: float, end: float
) -> None:
    """Set the ticks and the label of the x axis, for times from `start` to `end`."""
    if isinstance(time_axis, CalendarAxis):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        formatter = dates.ConciseDateFormatter(locator, **_DATE_FORMATS)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(formatter)
        axes.set_xlabel("Date")
        return
    axes.xaxis.set_major_locator(_select_tick_locator(time_axis, end - start))
    axes.set_xlabel(format_axis_label("Time", time_axis))


def compute_phase_ticks(
    time_axis: MeasurementTimeAxis, start: float, length: float
) -> tuple[Array, list[str]]:
    """Return the tick locations in [start, start + length], and their labels as phases."""
    end = start + length
    ticks = np.asarray(_select_tick_locator(time_axis, length).tick_values(start, end))
    ticks = ticks[(ticks >= start) & (ticks <= end)]
    return ticks, [time_axis.format_phase(tick) for tick in ticks]


def format_axis_label(quantity_name: str, time_axis: MeasurementTimeAxis) -> str:
    """Return `quantity_name`, followed by the unit in parentheses if there is one."""
    unit = time_axis.units.unit
    return f"{quantity_name} ({unit})" if unit else quantity_name


def _select_tick_locator(time_axis: MeasurementTimeAxis, length: float) -> ticker.Locator:
    """Return a locator with the smallest preferred step that suits `length`, or a decimal one."""
    steps = _TICK_STEPS_BY_UNIT.get(str(time_axis.units.implied_unit), np.zeros(0))
    interval_counts = length / steps
    is_suitable = (interval_counts >= _MIN_TICK_INTERVALS) & (
        interval_counts <= _MAX_TICK_INTERVALS
    )
    if is_suitable.any():
        return ticker.MultipleLocator(steps[is_suitable][0])
    return ticker.MaxNLocator(8, steps=[1, 2, 5, 10])
