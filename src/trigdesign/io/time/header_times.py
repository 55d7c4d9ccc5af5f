"""Extraction of times from the headings of a wide-format file, such as 4, 4h, 04:00 or ZT4_r1."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from trigdesign._utils.errors import InputError, Option
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.patterns import is_number_or_time
from trigdesign.io.time.parsing import Durations, ParsedTimes, TimeParser
from trigdesign.io.time.units import Quantity, parse_unit_name

TIME_HEADING_EXAMPLES = "such as 4, 4h, 04:00 or ZT4_r1"
# A dash is a minus sign only where it cannot be a hyphen. 0400 is excluded, as it may mean 04:00.
_NUMBER_GROUP = (
    r"((?:(?<![^ _=])-|(?<![\d.,:-])|(?<=[a-z]{2}-)|(?<=[a-z]\.))(?!0\d{3})\d++(?:\.\d++)?+)"
)
# ZT is zeitgeber time and CT is circadian time, both in hours.
_CIRCADIAN_PREFIX = r"(?<![a-z])[ZC]T[ _.]?"
# The number must not continue as in 4:30, 4,5 or 4h30.
_NUMBER_END = r"(?![:,]\d|h\d)"
_UNIT_GROUP = r"(h|hrs?|hours?|min|d|days?|s|sec|deg|°)(?![a-z\d])"
# The heading formats in order of precedence, each with its default unit. Group 1 is the time, and
# group 2 is its unit, which may be empty.
_HEADING_FORMATS = [
    (re.compile(pattern, re.IGNORECASE), default_unit)
    for pattern, default_unit in (
        # 04:00 or 4pm
        (r"(?<![\d.-])(\d\d?(?::\d\d){0,2} ?[ap]m(?![a-z])|\d+(?::\d\d){1,2})()", ""),
        # ZT4
        (rf"{_CIRCADIAN_PREFIX}{_NUMBER_GROUP}(){_NUMBER_END}", "h"),
        # 4h
        (rf"{_NUMBER_GROUP}[ _]?{_UNIT_GROUP}", ""),
        # T4 or time_4
        (rf"(?<![a-z\d])(?:t|time|x|h|hour|d|day)[ _.=]?{_NUMBER_GROUP}(){_NUMBER_END}", ""),
        # 4_a, 4b or 4rep1
        (rf"^{_NUMBER_GROUP}()(?:[ _]|-(?!\d)|[a-z]$|r(?:ep)?\d)", ""),
    )
]
_DAY_REGEX = re.compile(r"(?i)(?<![a-z])(?:d|day)[ _]?\d+|\d+d(?![a-z])")
# In 1_6 or D1_6, nothing identifies the second number as a time or as a replicate.
_TWO_NUMBERS_REGEX = re.compile(r"(?i)(?:(?:d|day)[ _]?)?\d+[ _](\d+)")
# Decimal times in steps of 0.1 have exactly the suffixes .1 to .9.
_TENTHS_SUFFIX_COUNT = 9


class TimeHeading(NamedTuple):
    """A column heading that contains a time."""

    #: The entire heading.
    text: str
    #: The number, clock time or date within it.
    time_text: str
    #: The unit as written, or "" if there is none.
    unit: str

    @classmethod
    def from_text(cls, text: str) -> TimeHeading | None:
        """Return the parsed heading, or None if it contains no unambiguous time."""
        if is_number_or_time(text):
            return None if re.fullmatch(r"0\d{3}", text) else cls(text, text, "")
        # A day number is the time only if the heading has no other time.
        variants = [_DAY_REGEX.sub("", text), text]
        for variant, (regex, default_unit) in product(variants, _HEADING_FORMATS):
            if match := regex.search(variant):
                return cls(text, match[1], match[2] or default_unit)
        return None

    @property
    def has_day_and_time(self) -> bool:
        """Whether the heading has both a day number and another time, as D2_ZT4 does."""
        remainder, day_count = _DAY_REGEX.subn("", self.text)
        return day_count > 0 and any(regex.search(remainder) for regex, _ in _HEADING_FORMATS)


def parse_header_times(
    headings: Sequence[TimeHeading], source_name: str, parser: TimeParser
) -> ParsedTimes:
    """Return one time per heading. `source_name` identifies the file in error messages.

    Raise `InputError` if the headings are inconsistent or ambiguous, or if one has both a day and a
    time although the model does not repeat every 24 hours.
    """
    units = parser.units
    time_texts = [heading.time_text for heading in headings]
    # The index 0 omits the line number from error messages.
    cells = pd.Series(time_texts, index=[0] * len(time_texts), dtype="string")
    column = TableColumn(cells, name="the header", source_name=f"{source_name}, header")

    # Day numbers are discarded, which is valid only if the model repeats every 24 hours.
    is_daily = not parser.is_aperiodic and units.implied_unit == "h" and units.is_common_period(24)
    for heading in headings:
        if not is_daily and heading.has_day_and_time:
            raise InputError(
                f"{source_name}: {heading.text!r} has a day and a time; write one time, as in ZT28"
            )
    column = _strip_replicate_suffixes(column, parser.parser_options.heading_suffix)
    _reject_inconsistent_headings(headings, source_name)

    heading_units = [
        heading.unit and parse_unit_name(heading.unit, "a heading") for heading in headings
    ]
    # If the period has no unit, a unit that all headings have is taken to be the period's.
    if not any(heading_units) or (len(set(heading_units)) == 1 and not units.unit):
        return parser.parse_time_sequence(column)
    if not all(heading_units):
        raise column.build_cell_error(
            [not unit for unit in heading_units], "has no unit, but other headings do"
        )
    quantities = map(Quantity, column.parse_numbers().tolist(), heading_units, strict=True)
    values = [units.convert_quantity(quantity, column.source_name) for quantity in quantities]
    return Durations(column, np.array(values), is_from_option=False)


def _strip_replicate_suffixes(column: TableColumn, suffix_meaning: str | None) -> TableColumn:
    """Return `column` without the suffixes that R and pandas add to duplicates: 4, 4.1, 4.2.

    If `suffix_meaning` is None, suffixes 1 to k are replicates if k > 9 or if no two integer parts
    are consecutive. Otherwise they are decimals if k = 9, and raise `InputError` if k < 9.
    """
    integer_parts, _, suffixes = zip(*(text.partition(".") for text in column.cells), strict=True)
    distinct_suffixes = set(suffixes) - {""}
    suffix_count = len(distinct_suffixes)
    is_counter = (
        suffix_count > 0
        and distinct_suffixes == set(map(str, range(1, suffix_count + 1)))
        and len(set(integer_parts)) > 1
    )
    if suffix_meaning is None and is_counter:
        steps = np.diff(np.unique(pd.to_numeric(integer_parts, errors="coerce")))
        if suffix_count > _TENTHS_SUFFIX_COUNT or (steps > 1).all():
            suffix_meaning = "replicate"
        elif suffix_count < _TENTHS_SUFFIX_COUNT:
            raise column.build_cell_error(
                list(map(bool, suffixes)),
                t"could be a time or a replicate; pass {Option('heading_suffix')} decimal or "
                t"{Option('heading_suffix')} replicate",
            )
    if suffix_meaning != "replicate":
        return column
    return replace(column, cells=pd.Series(integer_parts, column.cells.index, "string"))


def _reject_inconsistent_headings(headings: Sequence[TimeHeading], source_name: str) -> None:
    """Raise `InputError` if a heading may not be a sample, or may have another time than parsed."""
    # Among headings such as ZT4, one such as mean_24h is a summary column.
    is_circadian = [
        bool(re.search(rf"(?i){_CIRCADIAN_PREFIX}-?\d", heading.text)) for heading in headings
    ]
    if any(is_circadian) and not all(is_circadian):
        outlier = headings[is_circadian.index(False)]
        raise InputError(f"{source_name}: {outlier.text!r} is unlike the other times")
    # In a heading such as 1_6, the second number must count replicates from 1.
    matches = (_TWO_NUMBERS_REGEX.fullmatch(heading.text) for heading in headings)
    second_numbers = {int(match[1]) for match in matches if match}
    if second_numbers != set(range(1, len(second_numbers) + 1)):
        raise InputError(
            f"{source_name}: either number of a heading may be its time; write it as T6_r1"
        )
