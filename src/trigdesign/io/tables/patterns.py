"""Regular expressions for the common notations of numbers, clock times and dates."""

import re

#: A number with a decimal point or comma, optional digit grouping and an optional exponent.
NUMBER_PATTERN = (
    r"[-+−]?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+|[1-9]\d?\d?(?:[.,' \u00a0\u202f]\d{3})+(?:[.,]\d+)?)"
    r"(?:[eE][-+]?\d+)?"
)
_SECONDS_GROUP = r"(\d\d(?:[.,]\d+)?)"
#: A clock or elapsed time, such as 07:30, 58:30:15 or 7pm. The groups are the hours, minutes and
#: seconds, and the A or P of AM/PM: after the minutes (group 4) or after the hours (group 5).
CLOCK_PATTERN = (
    rf"(\d{{1,6}})(?::(\d\d(?:\.\d+)?)(?::{_SECONDS_GROUP})?\s*([AaPp])?|\s*([AaPp]))"
    r"(?:\.?[Mm]\.?)?"
)
#: An English month name or its abbreviation.
MONTH_NAME_PATTERN = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_OPTIONAL_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ORDINAL_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
#: A day and a month name, in either order, including the separator before the year.
DAY_AND_MONTH_NAME_PATTERN = (
    rf"{_OPTIONAL_WEEKDAY}(?:{_ORDINAL_DAY}[- /]?{MONTH_NAME_PATTERN},?[- /]?"
    rf"|{MONTH_NAME_PATTERN}[- ]{_ORDINAL_DAY},?[- ])"
)
#: A month without a day, such as 2027-01 or Jan 2027.
YEAR_MONTH_PATTERN = rf"(?:\d{{4}}-\d\d|{MONTH_NAME_PATTERN}[- ]\d{{4}})"
#: A date without a time of day. The compact form 20270131 matches only before a "T".
DATE_PATTERN = (
    rf"(?:{_OPTIONAL_WEEKDAY}(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}})"
    rf"|\d{{4}}[- ]{MONTH_NAME_PATTERN}[- ]\d\d?"
    rf"|{DAY_AND_MONTH_NAME_PATTERN}(?:\d\d){{1,2}}"
    rf"|{YEAR_MONTH_PATTERN}"
    r"|\d{8}(?=T))(?!\d)"
)
_OPTIONAL_TIME_ZONE = (
    r"(?:Z| ?(?:UTC|GMT))?(?:[-+]\d\d?(?::?\d\d)?| [-+](?:\d\d:\d\d|[01]\d[03]0(?= )))?"
)
#: Hours and minutes, with optional seconds, AM/PM and time zone.
TIME_OF_DAY_PATTERN = (
    rf"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\.?)?{_OPTIONAL_TIME_ZONE}"
)
#: A date with an optional time of day.
TIMESTAMP_PATTERN = rf"{DATE_PATTERN}(?:(?:T|,? +){TIME_OF_DAY_PATTERN})?"
#: The case-folded cell contents that always denote a missing value.
MISSING_VALUE_TOKENS = {"", "na", "n/a", "nan", "null", "none", "#n/a", "-", "--", "?", "."}

# The time after a date is matched leniently: even if malformed, it is not a separate column.
_NUMBER_OR_TIME_REGEX = re.compile(
    rf"{NUMBER_PATTERN}|{CLOCK_PATTERN}"
    rf"|{DATE_PATTERN}(?:T\w+|,?[^,;|\t]*(?::|[AP]M)[^,;|\t]*(?:,\d+\S*)?)?"
)


def is_number_or_time(cell: str) -> bool:
    """Return whether the entire `cell` is a number, a clock time, a date or a timestamp."""
    return bool(_NUMBER_OR_TIME_REGEX.fullmatch(cell))
