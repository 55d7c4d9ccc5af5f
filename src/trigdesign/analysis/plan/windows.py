"""Parsing of the `--within` windows, and the test of whether a time lies in them.

A window is one of three kinds: a daily window (clock times), a phase window that recurs with the
common period (numbers within one cycle), or an absolute interval (dates, or any other numbers).
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import isfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import MACHINE_EPSILON, Array
from trigdesign._utils.errors import InputError
from trigdesign.io.tables.table import InputTable
from trigdesign.io.time.axis import MeasurementTimeAxis
from trigdesign.io.time.column_merging import read_time_column
from trigdesign.io.time.parsing import CalendarTimes, ClockTimes, ParsedTimes, TimeParser
from trigdesign.io.time.units import SECONDS_PER_DAY

# Limits the memory of the candidate grid and the cost of searching it.
_MAX_GRID_POINTS = 1_000_000
# A time at most this fraction of the shortest period outside a window counts as inside.
_RELATIVE_WINDOW_TOLERANCE = 1e-9
# A grid point at most this fraction of a step outside an interval is kept, as rounding error.
_RELATIVE_STEP_TOLERANCE = 1e-6
_START_COLUMN_PATTERN = re.compile(r"(?i)(start|from|begin)(?![a-z])")
_END_COLUMN_PATTERN = re.compile(r"(?i)(end|stop|to|until)(?![a-z])")


class WindowEndpoints(NamedTuple):
    """The parsed starts and ends of the windows of one `--within` option."""

    starts: ParsedTimes
    ends: ParsedTimes
    #: Windows that are read from a file are absolute intervals, unless they are clock times.
    is_from_file: bool

    @classmethod
    def from_option(cls, text: str, time_parser: TimeParser) -> WindowEndpoints:
        """Parse `text`, which is either START..END or the path of a table of starts and ends."""
        if isfile(text):  # noqa: PTH113, since Path raises on text that is too long for a name
            return cls._from_file(text, time_parser)
        endpoints = text.split("..")
        if len(endpoints) != 2:
            raise InputError(
                "--within must be START..END, such as 07:00..23:00, or a file of starts and ends, "
                f"not {text!r}"
            )
        starts, ends = (time_parser.parse_option(endpoint, "--within") for endpoint in endpoints)
        return cls(starts, ends, is_from_file=False)

    @classmethod
    def _from_file(cls, path: str, time_parser: TimeParser) -> WindowEndpoints:
        """Return the windows in a table, one per row. An incomplete row raises `InputError`."""
        table = InputTable(Path(path), time_parser.parser_options, [])
        column_indices = _find_endpoint_columns(table)
        time_columns = [
            read_time_column(table, [index], set(column_indices) - {index})
            for index in column_indices
        ]
        complete_columns, excluded_row_counts = table.select_complete_rows(time_columns)
        if excluded_row_counts:
            first_reason = next(iter(excluded_row_counts))
            raise InputError(f"{path} has a window with {first_reason}")
        starts, ends = (
            time_parser.parse_cells(column, is_from_option=True) for column in complete_columns
        )
        return cls(starts, ends, is_from_file=True)


def _find_endpoint_columns(table: InputTable) -> list[int]:
    """Return the indices of the start column and the end column.

    They are found by headings such as "start" and "end". Without those, the table must have exactly
    two columns, or `InputError` is raised.
    """
    column_names = table.column_names or []
    start_indices, end_indices = (
        [index for index, name in enumerate(column_names) if pattern.match(name)]
        for pattern in (_START_COLUMN_PATTERN, _END_COLUMN_PATTERN)
    )
    if start_indices and end_indices:
        return [start_indices[0], end_indices[0]]
    if table.column_count != 2:
        raise InputError(
            f"{table.path} must have two columns, or columns called start and end; "
            f"it has {table.column_count}"
        )
    return [0, 1]


class RecurringWindow(NamedTuple):
    """A window that repeats every `period`. If it wraps around, `end` is less than `start`."""

    start: float
    end: float
    period: float


@dataclass(frozen=True)
class SamplingWindows:
    """The set of allowed times, in the unit of the period.

    A time is allowed if it lies in some absolute interval and in some recurring window. A kind
    with no entries imposes no constraint, and the object is false if both are empty.

    Attributes
    ----------
    absolute_intervals : ndarray of shape (interval_count, 2)
        The start and end of each interval that does not recur.
    recurring_windows : list of RecurringWindow
        Daily windows and phase windows.
    tolerance : float
        Distance from a window within which a time counts as inside it.
    """

    absolute_intervals: Array
    recurring_windows: list[RecurringWindow]
    tolerance: float

    @classmethod
    def from_endpoints(
        cls, axis: MeasurementTimeAxis, window_options: Sequence[WindowEndpoints]
    ) -> SamplingWindows:
        """Convert the `--within` options to times on `axis`, and classify their windows.

        Raise `InputError` if an absolute interval ends before it starts.
        """
        common_period = axis.units.common_period
        tolerance = _RELATIVE_WINDOW_TOLERANCE * min(axis.units.periods) + axis.resolution
        interval_arrays = [
            np.column_stack(
                [axis.convert_times(option.starts), _convert_window_ends(axis, option, tolerance)]
            )
            for option in window_options
        ]
        # Numeric windows form a union, so they recur only if none extends into a later cycle.
        are_numeric_windows_phases = common_period != 0 and all(
            not option.is_from_file
            and intervals[0, 0] < common_period
            and intervals[0, 1] - intervals[0, 0] <= common_period
            for option, intervals in zip(window_options, interval_arrays, strict=True)
            if axis.can_represent_phases(option.starts)
        )

        absolute_intervals = [np.zeros((0, 2))]
        recurring_windows: list[RecurringWindow] = []
        for option, intervals in zip(window_options, interval_arrays, strict=True):
            if isinstance(option.starts, ClockTimes):
                period = SECONDS_PER_DAY / axis.units.seconds_per_unit
            elif are_numeric_windows_phases and axis.can_represent_phases(option.starts):
                period = common_period
            else:
                is_reversed = intervals[:, 1] < intervals[:, 0]
                if is_reversed.any():
                    raise option.ends.column.build_cell_error(
                        is_reversed, "ends a window before it starts"
                    )
                absolute_intervals.append(intervals)
                continue
            recurring_windows += [
                RecurringWindow(start, end, period) for start, end in intervals.tolist()
            ]
        return cls(np.vstack(absolute_intervals), recurring_windows, tolerance)

    def __bool__(self) -> bool:
        return bool(len(self.absolute_intervals) or self.recurring_windows)

    def restrict_to_interval(self, start: float, end: float) -> SamplingWindows:
        """Return a copy whose only absolute interval is [start, end]."""
        return replace(self, absolute_intervals=np.array([[start, end]]))

    def select_phase_windows(self, period: float) -> SamplingWindows:
        """Return only the recurring windows if all of them have `period`, or else no windows."""
        has_same_period = all(
            np.isclose(window.period, period) for window in self.recurring_windows
        )
        phase_windows = list(self.recurring_windows) if has_same_period else []
        return SamplingWindows(self.absolute_intervals[:0], phase_windows, self.tolerance)

    def contains_times(self, x: Array) -> Array:
        """Return a Boolean mask of the allowed times in the one-dimensional array `x`."""
        tolerance = self.tolerance + 4 * MACHINE_EPSILON * np.abs(x)
        is_allowed = np.ones(len(x), bool)
        if len(self.absolute_intervals):
            starts, ends = self.absolute_intervals[np.argsort(self.absolute_intervals[:, 0])].T
            # Intervals can overlap, so compare with the latest end among those already started.
            latest_ends = np.r_[-np.inf, np.maximum.accumulate(ends)]
            started_counts = np.searchsorted(starts, x + tolerance, "right")
            is_allowed = x - tolerance <= latest_ends[started_counts]
        if self.recurring_windows:
            window_masks = []
            for start, end, period in self.recurring_windows:
                length = end - start + period if end < start else end - start
                window_masks.append((x - start + tolerance) % period <= length + 2 * tolerance)
            is_allowed &= np.any(window_masks, axis=0)
        return is_allowed


def _convert_window_ends(
    axis: MeasurementTimeAxis, endpoints: WindowEndpoints, tolerance: float
) -> Array:
    """Return the ends of the windows as times on `axis`.

    A clock time after a dated start means its next occurrence. A date without a time includes the
    whole day, but not the following midnight.
    """
    starts, ends = endpoints.starts, endpoints.ends
    if isinstance(starts, ClockTimes) and isinstance(ends, CalendarTimes):
        raise ends.column.build_cell_error(
            [True], "has a date, but the start of its window has none"
        )
    if isinstance(starts, CalendarTimes) and isinstance(ends, ClockTimes):
        start_times = axis.convert_times(starts)
        day_length = SECONDS_PER_DAY / axis.units.seconds_per_unit
        time_since_previous_end = (start_times - axis.convert_times(ends) + tolerance) % day_length
        return np.asarray(start_times + day_length - time_since_previous_end + tolerance)
    if not isinstance(ends, CalendarTimes):
        return axis.convert_times(ends)
    interval_ends = ends.interval_ends
    # The margin exceeds the tolerance of `contains_times`, so that the midnight is excluded.
    margins = np.where(interval_ends != ends.values, 4 * tolerance, 0.0)
    return np.asarray(axis.convert_times(replace(ends, values=interval_ends)) - margins)


def build_step_grid(intervals: Array, step: float) -> Array:
    """Return the sorted multiples of `step` in `intervals`, an array of (start, end) rows.

    Raise `InputError` if there are none, or more than `_MAX_GRID_POINTS`.
    """
    first_multiples = np.ceil(intervals[:, 0] / step - _RELATIVE_STEP_TOLERANCE)
    last_multiples = np.floor(intervals[:, 1] / step + _RELATIVE_STEP_TOLERANCE)
    point_count = (last_multiples - first_multiples + 1).sum()
    if not 1 <= point_count <= _MAX_GRID_POINTS:
        raise InputError(
            f"--step must give between 1 and {_MAX_GRID_POINTS:,} allowed times, "
            f"not {point_count:,.0f}"
        )
    multiples = np.concatenate(
        [
            np.arange(first, last + 1)
            for first, last in zip(first_multiples, last_multiples, strict=True)
        ]
    )
    times = np.unique(multiples) * step
    # Remove the rounding error of the product: keep about 12 significant digits of the step, and
    # at most 15 of the largest time.
    step_decimals = int(6 - np.log10(step)) + 6
    representable_decimals = int(14 - np.log10(np.abs(times).max() + step))
    return np.asarray(times.round(min(step_decimals, representable_decimals)))
