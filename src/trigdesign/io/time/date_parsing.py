"""Parsing of dates and timestamps in the common notations.

pandas does the conversion, but it resolves ambiguous input silently and cell by cell. The order of
day and month and the century are therefore decided here for the entire column, and text that pandas
would misread is rejected first.
"""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import Option
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.patterns import DATE_PATTERN, DAY_AND_MONTH_NAME_PATTERN

MIXED_TIME_ZONES_MESSAGE = "differ in having a time zone; give all of them one, or none"
_EXPECTED_DATE_DESCRIPTION = "a date such as 2027-01-31 07:30 +01:00"
# The groups are the day and the month, in either order, and the year.
_YEAR_LAST_DATE_PATTERN = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
# The groups are the text before a two-digit year, and that year.
_TWO_DIGIT_YEAR_PATTERN = rf"^(\d\d?[-/.]\d\d?[-/.]|{DAY_AND_MONTH_NAME_PATTERN})(\d\d)(?![\d:])"
_TIME_ZONE_PATTERN = (
    r":\d\d(?:[.,]\d+)?\s*(?:[AaPp][Mm])?\s*(?:[Zz]|UTC|GMT|[-+]\d)|T\d+(?:Z|[-+]\d)"
)
# A timestamp that ends in an abbreviation such as EST.
_ZONE_ABBREVIATION_PATTERN = r".*:\d\d +(?:[AP]M +)?(?![AP]M$)[A-Z]{2,5}$"
# A lenient parser would read the 15 of the time "06-15" as a zone, and of "06.15" as a fraction.
_MISLEADING_TIME_PATTERN = rf"(?>{DATE_PATTERN})(?!T\d{{4}})[^:]*\d[-+.]\d"
_END_OF_DAY_PATTERN = r"(?<=[T ])24:00(?=(?::00)?(?![:\d]))"
# More distinct suffixes such as "-13:00" than this are the ends of intervals, not UTC offsets.
_MAX_UTC_OFFSET_COUNT = 5
# No time zone is further west.
_WESTERNMOST_UTC_OFFSET = "-12:00"
# Two-digit years up to this one are in the 21st century, as in POSIX.
_TWO_DIGIT_YEAR_PIVOT = 68
_COMPACT_FORMATS_BY_LENGTH = {
    6: "%Y%m",
    8: "%Y%m%d",
    10: "%Y%m%d%H",
    12: "%Y%m%d%H%M",
    14: "%Y%m%d%H%M%S",
}


def parse_timestamps(column: TableColumn, day_first: bool | None) -> tuple[Array, int | None]:
    """Return the timestamps in `column` and their UTC offset.

    Parameters
    ----------
    column
        Dates as text, with optional times and time zones, and without missing cells.
    day_first
        Whether the day precedes the month in numeric dates, or None to infer it.

    Returns
    -------
    microseconds
        The time since 1970 for each cell: in UTC if the cells have time zones, and else naive.
    utc_offset_seconds
        The offset of the earliest timestamp, or None if the cells have no time zones.
    """
    cells = column.cells
    matcher = _DigitInsensitiveMatcher(cells)
    is_malformed = ~matcher.match_pattern(DATE_PATTERN)
    is_malformed |= matcher.match_pattern(_MISLEADING_TIME_PATTERN)
    if is_malformed.any():
        raise column.build_parse_error(is_malformed, _EXPECTED_DATE_DESCRIPTION)
    if not matcher.match_pattern(r"\d{4}").all():
        if day_first is None:
            _reject_ambiguous_year_position(column)
        cells = _convert_to_iso_order(column, _expand_two_digit_years(cells), day_first)
    has_zone = matcher.match_pattern(f".*(?:{_TIME_ZONE_PATTERN})")
    if has_zone.any():
        _reject_time_intervals(column)
        # Some parsers read GMT+1 with the opposite sign.
        cells = cells.str.replace(r"(?:UTC|GMT)(?=[-+]\d)", "", regex=True)

    timestamps = _parse_any_format(cells)
    is_unparsed = np.isnat(timestamps)
    if is_unparsed.any():
        has_zone_abbreviation = is_unparsed & matcher.match_pattern(_ZONE_ABBREVIATION_PATTERN)
        if has_zone_abbreviation.any():
            raise column.build_cell_error(
                has_zone_abbreviation, "names a time zone; write its offset instead, such as +01:00"
            )
        raise column.build_parse_error(is_unparsed, _EXPECTED_DATE_DESCRIPTION)

    microseconds = timestamps.astype(np.int64)
    if not has_zone.any():
        return microseconds, None
    if not has_zone.all():
        raise column.build_cell_error(
            has_zone != has_zone[0], f"and the first date {MIXED_TIME_ZONES_MESSAGE}"
        )
    earliest_text = re.sub(_END_OF_DAY_PATTERN, "00:00", cells.iloc[timestamps.argmin()])
    utc_offset = pd.Timestamp(earliest_text).utcoffset()
    return microseconds, None if utc_offset is None else int(utc_offset.total_seconds())


def parse_compact_timestamps(numbers: Array) -> Array | None:
    """Return numbers such as 20270131 in microseconds since 1970, or None unless all are dates.

    The formats range from yyyymm to yyyymmddHHMMSS. The first number determines the format, and
    must start with 19 or 20.
    """
    first_digits = f"{numbers[0]:.0f}"
    digit_count = len(first_digits)
    if digit_count not in _COMPACT_FORMATS_BY_LENGTH or first_digits[:2] not in ("19", "20"):
        return None
    two_centuries = 2 * 10 ** (digit_count - 2)
    if (numbers % 1).any() or np.ptp(numbers) > two_centuries:
        return None
    texts = pd.Series(numbers.astype(np.int64).astype(str))
    timestamps = _parse_datetimes(texts, _COMPACT_FORMATS_BY_LENGTH[digit_count])
    return None if np.isnat(timestamps).any() else timestamps.astype(np.int64)


class _DigitInsensitiveMatcher:
    """A matcher that replaces every digit by 1, so that only a few distinct cells are tested."""

    def __init__(self, cells: Any) -> None:
        text = "\0".join(cells.tolist()).translate(str.maketrans("023456789", "1" * 9))
        self._codes, self._distinct_texts = pd.factorize(np.array(text.split("\0"), object))

    def match_pattern(self, pattern: str) -> Array:
        """Return a mask of the cells that start with `pattern`."""
        matches = np.array([bool(re.match(pattern, text)) for text in self._distinct_texts])
        return np.asarray(matches[self._codes])


def _reject_time_intervals(column: TableColumn) -> None:
    """Raise `InputError` if apparent UTC offsets are the ends of intervals such as 12:00-13:00."""
    suffixes = [
        text for text in column.cells.str[-6:].unique() if re.fullmatch(r"-\d\d:\d\d", text)
    ]
    # The strings have a fixed width, so they compare by magnitude.
    if len(suffixes) > _MAX_UTC_OFFSET_COUNT or max(suffixes, default="") > _WESTERNMOST_UTC_OFFSET:
        problem = "looks like an interval, and not a time with its zone; write one time"
        raise column.build_cell_error(column.cells.str.endswith(max(suffixes)), problem)


def _parse_any_format(cells: Any) -> Array:
    """Return `_parse_datetimes` in ISO 8601, with a slower lenient fallback that accepts 24:00."""
    timestamps = _parse_datetimes(cells, "ISO8601")
    retry_indices = np.flatnonzero(np.isnat(timestamps))
    if len(retry_indices):
        texts = cells.iloc[retry_indices]
        midnight_texts = texts.str.replace(_END_OF_DAY_PATTERN, "00:00", regex=True)
        timestamps[retry_indices] = _parse_datetimes(midnight_texts, "mixed")
        is_end_of_day = texts.str.contains(_END_OF_DAY_PATTERN).to_numpy(bool)
        timestamps[retry_indices[is_end_of_day]] += np.timedelta64(1, "D")
    return timestamps


def _parse_datetimes(cells: Any, time_format: str) -> Array:
    """Return `datetime64[us]` values, in UTC for cells with a zone, and NaT for invalid cells."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # An unknown zone would be dropped with a warning.
        timestamps = pd.to_datetime(cells, format=time_format, utc=True, errors="coerce")
    return np.array(timestamps.dt.tz_localize(None), "datetime64[us]")


def _reject_ambiguous_year_position(column: TableColumn) -> None:
    """Raise `InputError` if a date such as 27/01/02 may start with the year."""
    fields = column.cells.str.extract(r"^(\d\d)([-/.])\d\d?.(\d\d)\b")
    first_field, separator, last_field = fields[0], fields[1], fields[2]
    first_change_count = np.count_nonzero(np.diff(first_field.dropna().astype(int)))
    last_change_count = np.count_nonzero(np.diff(last_field.dropna().astype(int)))
    # The field that changes most often is probably the day. Hyphens suggest ISO order in any case.
    if last_change_count > first_change_count:
        is_ambiguous = separator.notna()
    else:
        is_ambiguous = separator.isin(["-"])
    if is_ambiguous.any():
        raise column.build_cell_error(
            is_ambiguous,
            t"could start with the year; write it in full, "
            t"or use {Option('day_first')} or {Option('month_first')}",
        )


def _expand_two_digit_years(cells: Any) -> Any:
    """Return `cells` with four-digit years, chosen so that they span the shortest interval."""
    years = np.unique(cells.str.extract(_TWO_DIGIT_YEAR_PATTERN)[1].dropna().astype(int))
    if not len(years):
        return cells
    # The last year precedes the largest gap modulo 100. A fixed pivot could split the record.
    last_short_year = int(years[np.diff(years, append=years[0] + 100).argmax()])
    last_year = last_short_year + (2000 if last_short_year <= _TWO_DIGIT_YEAR_PIVOT else 1900)

    def expand_year(match: re.Match[str]) -> str:
        years_before_last = (last_short_year - int(match[2])) % 100
        return f"{match[1]}{last_year - years_before_last}"

    return cells.str.replace(_TWO_DIGIT_YEAR_PATTERN, expand_year, regex=True)


def _convert_to_iso_order(column: TableColumn, cells: Any, day_first: bool | None) -> Any:
    """Return `cells` with numeric dates rewritten as yyyy-mm-dd. Errors cite `column`.

    If `day_first` is None, a field above 12 identifies the day. Without such a field, a date that
    depends on the order raises `InputError`.
    """
    if day_first is None:
        fields = cells.str.extract(_YEAR_LAST_DATE_PATTERN).fillna("0")
        first_field = fields[0].astype(int)
        second_field = fields[1].astype(int)
        day_first = bool((first_field > 12).any())
        month_first = (second_field > 12).any()
        depends_on_order = first_field != second_field
        if not day_first and not month_first and depends_on_order.any():
            raise column.build_cell_error(
                depends_on_order,
                t"could be day-first or month-first; "
                t"pass {Option('day_first')} or {Option('month_first')}",
            )

    def format_iso_date(match: re.Match[str]) -> str:
        day, month, year = match.groups() if day_first else match.group(2, 1, 3)
        # An impossible month must fail, because a lenient parser would swap it with the day.
        return f"{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "invalid"

    return cells.str.replace(_YEAR_LAST_DATE_PATTERN, format_iso_date, regex=True)
