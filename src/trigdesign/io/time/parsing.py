"""Classification and parsing of times as numbers, durations, clock times or dates.

The results have no common origin or unit yet; a `MeasurementTimeAxis` converts them to coordinates.
"""

import re
from dataclasses import dataclass

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import Option
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.tables.patterns import CLOCK_PATTERN, DATE_PATTERN, YEAR_MONTH_PATTERN
from trigdesign.io.tables.sentinels import reject_sentinels
from trigdesign.io.time.clock_times import parse_clock_seconds, unwrap_clock_rollovers
from trigdesign.io.time.date_parsing import parse_compact_timestamps, parse_timestamps
from trigdesign.io.time.units import SECONDS_PER_DAY, PeriodUnits, Quantity

_FULL_CLOCK_PATTERN = f"(?:{CLOCK_PATTERN})$"
# The majority among this many leading cells decides the kind of a column.
_CLASSIFICATION_SAMPLE_SIZE = 101
# A period without a unit may be in hours up to this value.
_MAX_IMPLIED_PERIOD_HOURS = 50
# Numbers that cover fewer distinct hours are not taken for packed clock times such as 0730.
_MIN_PACKED_HOUR_COUNT = 4
# Packed clock times are assumed to extend to at least 08:00 and at most 24:00.
_PACKED_MAXIMUM_RANGE = (800, 2400)
# This many leading numbers are tested for being integers.
_INTEGER_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class ParsedTimes:
    """A sequence of parsed times. Each subclass defines the unit of `values`."""

    #: The cells from which the times were parsed, for error messages.
    column: TableColumn
    values: Array
    #: Whether the times are an option's value or the endpoints of windows, rather than data.
    is_from_option: bool


@dataclass(frozen=True)
class NumericTimes(ParsedTimes):
    """Plain numbers, in `PeriodUnits.x_unit` if that is set."""

    #: Whether they may be a schedule from `design`, whose numbers are in the unit of the period.
    can_use_period_unit: bool = False


@dataclass(frozen=True)
class Durations(ParsedTimes):
    """Numbers that were written with a unit, converted to the working unit."""


@dataclass(frozen=True)
class ClockTimes(ParsedTimes):
    """Clock times, in seconds since the first midnight."""


@dataclass(frozen=True)
class CalendarTimes(ParsedTimes):
    """Timestamps, in microseconds since 1970: in UTC if they have a time zone, and else naive."""

    #: The UTC offset of the earliest timestamp, or None if they are naive.
    utc_offset_seconds: int | None = None

    @property
    def is_date_only(self) -> bool:
        """Whether every cell is a day or a month, without a time of day."""
        is_all_midnight = not (self.values % int(SECONDS_PER_DAY * 1e6)).any()
        return is_all_midnight and bool((self.interval_ends != self.values).all())

    @property
    def interval_ends(self) -> Array:
        """The `values`, with each bare day or month advanced to the start of the next one."""
        texts = self.column.cells.astype("string").str.removesuffix(".0")
        starts = self.values.astype("datetime64[us]")
        ends = starts.copy()
        patterns = {"D": rf"{DATE_PATTERN}|\d{{8}}", "M": rf"{YEAR_MONTH_PATTERN}|\d{{6}}"}
        for unit, pattern in patterns.items():
            mask = texts.str.fullmatch(pattern).to_numpy(bool)
            one_unit = np.ones(1, f"timedelta64[{unit}]")
            ends[mask] = starts[mask].astype(f"datetime64[{unit}]") + one_unit
        return ends.astype(np.int64)


@dataclass(frozen=True)
class TimeParser:
    """A parser of times that uses the model's periods to resolve or reject ambiguous input."""

    units: PeriodUnits
    parser_options: ParserOptions
    #: Whether the model distinguishes one cycle from the next, as a trend or a period range does.
    is_aperiodic: bool = False

    def parse_time_sequence(
        self,
        column: TableColumn,
        group_indices: Array | None = None,
        can_use_period_unit: bool = False,
    ) -> ParsedTimes:
        """Return the times of consecutive samples, with clock times unwrapped past midnight.

        Raise `InputError` if they are dates without a time of day, but a period is a day or
        shorter.

        Parameters
        ----------
        column
            The times in the order of the file, without missing cells.
        group_indices
            The series of each row, if there are several. Each is unwrapped separately.
        can_use_period_unit
            As in `NumericTimes`.
        """
        if not _is_majority_matching(column, _FULL_CLOCK_PATTERN):
            times = self.parse_cells(
                column, is_from_option=False, can_use_period_unit=can_use_period_unit
            )
            self._require_time_of_day(times)
            return times
        units = self.units.require_time_unit(f"{column.source_name} holds clock times")
        period_seconds = max(units.periods) * units.seconds_per_unit
        seconds, wrap_seconds = parse_clock_seconds(
            column, self.parser_options.clock, period_seconds
        )
        is_wrap_periodic = units.is_common_period(wrap_seconds / units.seconds_per_unit)
        if group_indices is None:
            group_indices = np.zeros(len(seconds), int)
        unwrapped_seconds = unwrap_clock_rollovers(
            column,
            seconds,
            wrap_seconds,
            self.parser_options.rollover,
            group_indices,
            affects_fit=self.is_aperiodic or not is_wrap_periodic,
        )
        return ClockTimes(column, unwrapped_seconds, is_from_option=False)

    def parse_option(self, text: str, label: str) -> ParsedTimes:
        """Return the single time in `text`, the value of the option that errors call `label`."""
        column = TableColumn.from_option(text, label)
        if _is_majority_matching(column, f"{_FULL_CLOCK_PATTERN}|{DATE_PATTERN}"):
            return self.parse_cells(column, is_from_option=True)
        quantity = Quantity.from_text(text, label)
        if quantity.unit or quantity.is_multiple_of_pi:
            duration = self.units.parse_duration(text, label)
            return Durations(column, np.array([duration]), is_from_option=True)
        return self._classify_numbers(
            column, np.array([quantity.value]), is_from_option=True, can_use_period_unit=True
        )

    def parse_cells(
        self, column: TableColumn, is_from_option: bool, can_use_period_unit: bool = False
    ) -> ParsedTimes:
        """Return the times in `column`, without unwrapping clock times by the order of the rows.

        The two flags are as in `ParsedTimes` and `NumericTimes`. Numbers from a file raise
        `InputError` if they resemble packed clock times such as 0730 or, unless
        `can_use_period_unit`, include a sentinel.
        """
        if _is_majority_matching(column, _FULL_CLOCK_PATTERN):
            seconds, _ = parse_clock_seconds(column, self.parser_options.clock or "h:mm", np.inf)
            return ClockTimes(column, seconds, is_from_option)
        if _is_majority_matching(column, DATE_PATTERN):
            microseconds, utc_offset = parse_timestamps(column, self.parser_options.day_first)
            return CalendarTimes(column, microseconds, is_from_option, utc_offset)
        values = column.parse_numbers()
        if not is_from_option and not can_use_period_unit:
            # The maximum is exempt: 999 is more likely the last time than a sentinel.
            reject_sentinels(values[:, None], [column], [*self.parser_options.keep, values.max()])
        if not is_from_option:
            self._reject_packed_clock_times(column, values)
        return self._classify_numbers(
            column, values, is_from_option, can_use_period_unit or is_from_option
        )

    def _reject_packed_clock_times(self, column: TableColumn, values: Array) -> None:
        """Raise `InputError` if all `values` are valid HHMM or HHMMSS and the unit may be hours.

        The maximum must be from 08:00 to 24:00, and at least `_MIN_PACKED_HOUR_COUNT` distinct
        hours must occur. Any `x_unit` disables the check.
        """
        units = self.units
        may_be_hours = units.unit == "h" or (
            not units.unit and max(units.periods) <= _MAX_IMPLIED_PERIOD_HOURS
        )
        if units.x_unit or not may_be_hours:
            return
        if values.min() < 0 or (values[:_INTEGER_SAMPLE_SIZE] % 1).any():
            return
        lower, upper = _PACKED_MAXIMUM_RANGE
        for time_format, scale in (("%H%M", 1), ("%H%M%S", 100)):
            if not lower * scale <= values.max() <= upper * scale:
                continue
            hhmm = values // scale
            has_valid_fields = (values % 100 < 60).all() and (hhmm % 100 < 60).all()
            if has_valid_fields and len(np.unique(hhmm // 100)) >= _MIN_PACKED_HOUR_COUNT:
                raise column.build_cell_error(
                    values == values.max(),
                    t"could be a clock time; pass {Option('time_format')} {time_format} if so, "
                    t"and else name the unit of these numbers, as in {Option('x_unit')} h",
                )

    def _require_time_of_day(self, times: ParsedTimes) -> None:
        """Raise `InputError` if `times` are bare dates, but a period is a day or shorter.

        The time of day may then be in another column, in a format that was not recognized.
        """
        units = self.units
        if not units.has_time_unit or not isinstance(times, CalendarTimes):
            return
        shortest_seconds = min(units.periods) * units.seconds_per_unit
        needs_time_of_day = shortest_seconds < SECONDS_PER_DAY or (
            shortest_seconds == SECONDS_PER_DAY and not units.is_period_range
        )
        if needs_time_of_day and times.is_date_only:
            raise times.column.build_cell_error(
                [True],
                t"has no time of day, but a period is a day or shorter; add it to the date, as in "
                t"07:30, or name its column with a second {Option('x')}",
            )

    def _classify_numbers(
        self, column: TableColumn, values: Array, is_from_option: bool, can_use_period_unit: bool
    ) -> ParsedTimes:
        """Return `values` as compact dates such as 20270131 if plausible, and else as numbers."""
        # Twenty million days is implausible, but with any other `x_unit` the numbers are literal.
        if self.units.x_unit is None:
            may_be_dates = self.units.has_time_unit or not is_from_option
        else:
            may_be_dates = self.units.x_unit == "d"
        microseconds = parse_compact_timestamps(values) if may_be_dates else None
        if microseconds is not None:
            return CalendarTimes(column, microseconds, is_from_option)
        return NumericTimes(column, values, is_from_option, can_use_period_unit)


def _is_majority_matching(column: TableColumn, pattern: str) -> bool:
    """Return whether at least half of the leading cells are text that starts with `pattern`."""
    if not column.is_text:
        return False
    sample = column.cells.iloc[:_CLASSIFICATION_SAMPLE_SIZE]
    return 2 * sum(bool(re.match(pattern, cell)) for cell in sample) >= len(sample)
