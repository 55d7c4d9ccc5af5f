"""Times whose structure the user states: as several numeric columns, or by a `strptime` format.

The columns are rewritten as one text column of ISO dates or clock times, for `TimeParser` to parse.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import Option, OptionError
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.time.clock_times import format_clock_time

# The parts of a time in order of decreasing significance, with the headings that identify them.
_PART_HEADING_PATTERNS = {
    "year": r"y|yy|yyyy|yr|years?",
    "month": r"mo|mon|months?",
    "day": r"d|dd|dy|days?|doy|day.?of.?year",
    "hour": r"h|hh|hr|hours?",
    "minute": r"mi|mn|min|minutes?",
    "second": r"s|ss|sec|seconds?",
}
# These inclusive limits allow for 24:00, for rounded values and for leap seconds.
_CLOCK_PART_MAXIMA = {"hour": 24, "minute": 60, "second": 61}
_SECONDS_PER_PART = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
# A year must have four digits, which distinguishes it from the other parts.
_MIN_YEAR = 1000
_MAX_YEAR = 9999
_DATE_DIRECTIVE_REGEX = re.compile(r"%[YyGmbBdjcxF]")
# Every field of this instant has its full width, even without padding.
_FULL_WIDTH_INSTANT = datetime(2011, 11, 11, 11, 11, 11)


def has_date_directive(time_format: str) -> bool:
    """Return whether the `strptime` format contains a year, a month or a day."""
    return bool(_DATE_DIRECTIVE_REGEX.search(time_format))


def parse_with_format(columns: Sequence[TableColumn], time_format: str) -> TableColumn:
    """Return ISO times from the `columns`, joined by spaces and parsed with a `strptime` format.

    The result has only times of day if the format has no date. A cell that does not match raises
    `InputError`.
    """
    first_texts, *other_texts = (column.cells.astype("string") for column in columns)
    cells = first_texts.str.cat(other_texts, sep=" ") if other_texts else first_texts
    joined_column = _build_combined_column(columns, cells)
    has_date = has_date_directive(time_format)
    # A spreadsheet drops the leading zeros of 0030, and strptime would then read 3:00.
    example = _FULL_WIDTH_INSTANT.strftime(time_format)
    padded_width = len(example) if example.isdecimal() else 0

    def convert_to_iso(text: str) -> str:
        padded_text = text.zfill(padded_width)
        try:
            instant = datetime.strptime(padded_text, time_format)
            if "%M" in time_format and f"{instant:%M}" not in padded_text:
                raise ValueError("the minutes need two digits")
        except (ValueError, re.PatternError) as error:
            problem = t"does not fit {Option('time_format')} {time_format!r}: {error}"
            raise joined_column.build_cell_error(cells.eq(text).fillna(False), problem) from None
        return instant.isoformat() if has_date else instant.time().isoformat()

    iso_texts = {text: convert_to_iso(text) for text in cells.dropna().unique()}
    return replace(joined_column, cells=cells.map(iso_texts).astype("string"))


def format_clock_parts(columns: Sequence[TableColumn]) -> TableColumn:
    """Return clock times from `columns` of hours and, optionally, minutes and then seconds."""
    if len(columns) > len(_CLOCK_PART_MAXIMA):
        raise OptionError(
            t"after a date, {Option('x')} takes the hour, minute and second, "
            t"not {columns[3].name!r}"
        )
    parts = dict(zip(_CLOCK_PART_MAXIMA, columns, strict=False))
    return _build_combined_column(columns, _format_clock_times(parts, is_elapsed=False))


def combine_number_parts(columns: Sequence[TableColumn]) -> TableColumn:
    """Return times from numeric `columns` such as the year, month, day and hour.

    With a year they are dates. Without one they are elapsed times from an arbitrary midnight.
    """
    parts = _classify_parts(columns)
    if "year" not in parts:
        return _build_combined_column(columns, _format_clock_times(parts, is_elapsed=True))
    cells = _format_dates(parts)
    clock_parts = {name: parts[name] for name in _CLOCK_PART_MAXIMA if name in parts}
    if clock_parts:
        cells = cells + " " + _format_clock_times(clock_parts, is_elapsed=False)
    return _build_combined_column(columns, cells)


def _classify_parts(columns: Sequence[TableColumn]) -> dict[str, TableColumn]:
    """Return the columns keyed by part name, by their headings or else in order from the year.

    Raise `InputError` if the parts are not consecutive, or start with the month.
    """
    all_names = list(_PART_HEADING_PATTERNS)
    names = [_match_part_name(column.name) for column in columns]
    starts_with_year = np.nanmin(columns[0].parse_numbers(), initial=np.inf) >= _MIN_YEAR
    is_in_order = len(columns) <= len(all_names) and all(
        name in (None, expected) for name, expected in zip(names, all_names, strict=False)
    )
    if not all(names) and starts_with_year and is_in_order:
        names = [*all_names[: len(columns)]]
    parts = {name: columns[names.index(name)] for name in all_names if name in names}

    # The parts must be consecutive. The month may be absent, for a day of the year.
    expected_order = [name for name in all_names if name != "month" or "month" in parts]
    start = expected_order.index(next(iter(parts))) if parts else 0
    is_consecutive = list(parts) == expected_order[start : start + len(columns)]
    if not is_consecutive or expected_order[start] == "month":
        headings = ", ".join(repr(column.name) for column in columns)
        raise OptionError(
            t"{Option('x')} names {headings}, which are not the parts of one time; "
            t"give a date and then its hour, or year, month, day and hour in "
            t"that order, or describe them with {Option('time_format')}"
        )
    return parts


def _match_part_name(heading: str) -> str | None:
    """Return the part that `heading` names, such as "hour" for "HH", or None."""
    for name, pattern in _PART_HEADING_PATTERNS.items():
        if re.fullmatch(pattern, heading, re.IGNORECASE):
            return name
    return None


def _format_dates(parts: dict[str, TableColumn]) -> Any:
    """Return a Series of ISO dates, or of months if there is no day. A missing part gives null."""
    max_day = 31 if "month" in parts else 366
    bounds = {"year": (_MIN_YEAR, _MAX_YEAR), "month": (1, 12), "day": (1, max_day)}
    values = {
        name: _parse_part(parts[name], name, minimum, maximum)
        for name, (minimum, maximum) in bounds.items()
        if name in parts
    }
    is_complete = ~np.isnan(sum(values.values()))
    year, month, day = (np.nan_to_num(values.get(name, 1), nan=1).astype(int) for name in bounds)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    enclosing_unit = "datetime64[M]" if "month" in parts else "datetime64[Y]"
    is_overflow = dates.astype(enclosing_unit) != months.astype(enclosing_unit)
    if is_overflow.any():
        raise parts["day"].build_cell_error(is_overflow, "is past the end of its month or year")
    texts = dates.astype(str) if "day" in parts else months.astype(str)
    return pd.Series(texts, parts["year"].cells.index, "string").where(is_complete)


def _format_clock_times(parts: dict[str, TableColumn], is_elapsed: bool) -> Any:
    """Return a Series of hh:mm:ss. If `is_elapsed`, the first part has no upper limit."""
    first_name, first_column = next(iter(parts.items()))
    seconds = np.zeros(len(first_column.cells))
    for name, column in parts.items():
        maximum = np.inf if is_elapsed and name == first_name else _CLOCK_PART_MAXIMA[name]
        seconds += _SECONDS_PER_PART[name] * _parse_part(column, name, 0, maximum, is_integer=False)
    distinct_seconds, inverse = np.unique(np.nan_to_num(seconds), return_inverse=True)
    texts = [format_clock_time(value, always_show_seconds=True) for value in distinct_seconds]
    cells = pd.Series(np.array(texts, object)[inverse], first_column.cells.index, "string")
    return cells.where(~np.isnan(seconds))


def _parse_part(
    column: TableColumn, name: str, minimum: float, maximum: float, is_integer: bool = True
) -> Array:
    """Return the numbers in `column`, with NaN for missing ones.

    Raise `InputError` if one is outside the inclusive bounds, or is fractional although
    `is_integer`.
    """
    values = column.parse_numbers()
    is_invalid = (values < minimum) | (values > maximum) | (is_integer & (values % 1 > 0))
    if is_invalid.any():
        raise column.build_cell_error(
            is_invalid,
            t"is no {name} from {minimum} to {maximum}; "
            t"for another layout, pass {Option('time_format')}",
        )
    return values


def _build_combined_column(columns: Sequence[TableColumn], cells: Any) -> TableColumn:
    """Return a column of `cells` that is named after all the `columns`."""
    return replace(columns[0], cells=cells, name=" + ".join(column.name for column in columns))
