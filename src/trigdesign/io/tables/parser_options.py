"""The options with which a user overrides the automatic detection of a file's format."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ParserOptions:
    """Options for parsing a table. A value of None requests automatic detection.

    The field names are those of the command-line flags and of the keys of a study's `pool`.

    Attributes
    ----------
    skip
        The number of lines to ignore at the start of the file.
    sheet
        The name of the worksheet, by default the first visible one.
    separator
        The field delimiter: one character, or a name such as "tab" or "space".
    encoding
        The name of the text encoding.
    time_format
        A `strptime` format for the times.
    heading_suffix
        The meaning of ".1" in the wide-format heading "4.1": "replicate" or "decimal".
    wide
        Whether the header contains the times and each row is a series.
    decimal
        The decimal separator: "." or ",".
    missing
        Additional tokens that denote a missing value.
    keep
        Values that are valid data even if they resemble sentinels.
    day_first
        Whether the day precedes the month in numeric dates.
    clock
        The meaning of "07:30": "h:mm" or "m:ss".
    rollover
        Whether a decrease in clock time means that the clock has wrapped around.
    """

    skip: int = 0
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    time_format: str | None = None
    heading_suffix: str | None = None
    wide: bool = False
    decimal: str | None = None
    missing: Sequence[str] = ()
    keep: Sequence[float] = ()
    day_first: bool | None = None
    clock: str | None = None
    rollover: bool | None = None
