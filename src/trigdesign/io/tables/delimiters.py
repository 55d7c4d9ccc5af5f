"""Field delimiters, and detection of the one that a text file uses (dialect sniffing).

Each candidate splits the last sampled lines, and is scored by the numbers and times that result
and by whether an earlier line is a matching header. Counting characters would not suffice, because
commas and spaces also occur inside numbers and dates.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, override

from trigdesign._utils.errors import Option, OptionError
from trigdesign.io.tables.patterns import (
    CLOCK_PATTERN,
    DATE_PATTERN,
    TIME_OF_DAY_PATTERN,
    TIMESTAMP_PATTERN,
    is_number_or_time,
)

_QUOTED_FIELD_PATTERN = r'"[^"\n]*"'
# This many of the last sampled rows represent the table, since they are past any preamble.
_MAX_TAIL_ROWS = 50
# A delimiter is scored on about this many cells, which bounds the cost for wide tables.
_MAX_SCORED_CELLS = 300


@dataclass(frozen=True)
class FieldDelimiter:
    """A single-character delimiter, with CSV quoting."""

    #: The `sep` argument of `pandas.read_csv`.
    pattern: str

    def split_line(self, line: str) -> list[str]:
        """Return the fields of `line`."""
        return next(csv.reader([line], delimiter=self.pattern, skipinitialspace=True), [])

    def prepare_text(self, text: bytes) -> bytes:
        """Return UTF-8 `text` in a form that pandas splits in the same way as `split_line`."""
        return text


@dataclass(frozen=True)
class WhitespaceDelimiter(FieldDelimiter):
    """A delimiter that is any run of whitespace."""

    pattern: str = r"\s+"
    #: A regular expression for text that is one field although it contains spaces.
    atomic_field_pattern: str | None = None

    @override
    def split_line(self, line: str) -> list[str]:
        """Return the fields of `line` after any leading "#", with each atomic field unsplit."""
        normalized_line = " ".join(line.lstrip("#").split())
        return FieldDelimiter(" ").split_line(self._escape_atomic_fields(normalized_line))

    @override
    def prepare_text(self, text: bytes) -> bytes:
        """Return UTF-8 `text` with double quotes around each atomic field."""
        if not self.atomic_field_pattern:
            return text
        return self._escape_atomic_fields(text.decode()).encode()

    def _escape_atomic_fields(self, text: str) -> str:
        """Return `text` with double quotes around each atomic field."""
        if not self.atomic_field_pattern:
            return text
        # The first alternative consumes fields that are already quoted.
        pattern = rf"{_QUOTED_FIELD_PATTERN}|(?<!\S)({self.atomic_field_pattern})(?!\S)"
        return re.sub(pattern, lambda match: f'"{match[1]}"' if match[1] else match[0], text)


_DELIMITER_ALIASES = {"tab": "\t", r"\t": "\t", "semicolon": ";", "pipe": "|", "comma": ","}
_TAB_DELIMITER = FieldDelimiter("\t")
# Among equal scores, the first in this list is chosen.
_CHARACTER_DELIMITERS = [_TAB_DELIMITER, *map(FieldDelimiter, ";|,")]
_PLAIN_WHITESPACE_DELIMITER = WhitespaceDelimiter()
# The first keeps a timestamp in one field; the second splits it into a date and a time of day.
_DATE_AWARE_WHITESPACE_DELIMITERS = [
    WhitespaceDelimiter(atomic_field_pattern=f"{TIMESTAMP_PATTERN}|{TIME_OF_DAY_PATTERN}"),
    WhitespaceDelimiter(atomic_field_pattern=f"{DATE_PATTERN}|{TIME_OF_DAY_PATTERN}"),
]
# The ASCII unit separator does not occur in tables, so it leaves each line unsplit.
_SINGLE_COLUMN_DELIMITER = FieldDelimiter("\x1f")


def get_tail_rows[Row](rows: list[Row]) -> list[Row]:
    """Return the second half of `rows`, limited to the last `_MAX_TAIL_ROWS`."""
    return rows[-min(_MAX_TAIL_ROWS, len(rows) // 2 + 1) :]


def detect_delimiter(
    lines: list[str], requested_names: list[str], separator: str | None
) -> FieldDelimiter:
    """Return the delimiter that best splits `lines` into a header and values.

    Parameters
    ----------
    lines
        The first lines of the file.
    requested_names
        Column names from the user. A delimiter that yields them in one line is preferred.
    separator
        The delimiter from the user, as a character or a name, or None to detect it.
    """
    character = separator and _DELIMITER_ALIASES.get(separator.lower(), separator)
    if character and character.lower() not in (" ", "space"):
        is_one_symbol = len(character) == 1 and character.isascii() and not character.isalnum()
        if not is_one_symbol or character in '"\r\n':
            raise OptionError(
                t"{Option('separator')} must be one character, or tab or space, not {separator!r}"
            )
        return FieldDelimiter(character)

    data_lines = [line for line in lines if re.search(r"\d", line) and line[0] != "#"]
    # Quoted fields are masked, since they may contain any delimiter.
    tail_lines = [
        re.sub(_QUOTED_FIELD_PATTERN, '"0"', line).strip(" ") for line in get_tail_rows(data_lines)
    ]
    if not tail_lines:
        return _PLAIN_WHITESPACE_DELIMITER
    sniffer = _DelimiterSniffer(lines, tail_lines, requested_names)
    if character:  # The user specified whitespace.
        return sniffer.choose_whitespace_delimiter()
    if all(map(_is_single_time, tail_lines)):
        candidates = [_SINGLE_COLUMN_DELIMITER, sniffer.choose_whitespace_delimiter()]
        return max(candidates, key=sniffer.has_requested_names)
    candidates = [
        delimiter
        for delimiter in _CHARACTER_DELIMITERS
        if sniffer.estimate_column_count(delimiter) > 1
    ]
    if _TAB_DELIMITER not in candidates:
        candidates.append(sniffer.choose_whitespace_delimiter())
    return max(candidates, key=sniffer.score_delimiter)


def _is_single_time(line: str) -> bool:
    """Return whether `line` is one time, without a comma that could precede a second column."""
    is_time = re.fullmatch(f"{TIMESTAMP_PATTERN}|{CLOCK_PATTERN}", line)
    return bool(is_time and not re.search(r",\d", line))


class _DelimiterScore(NamedTuple):
    """The evidence for a delimiter, which is compared lexicographically."""

    has_values: bool
    has_requested_names: bool
    has_consistent_header: bool
    #: Per row, the numbers and times minus the other cells that still contain a delimiter.
    net_value_count: float


@dataclass(frozen=True)
class _DelimiterSniffer:
    """A sample of a file's lines, on which candidate delimiters are scored."""

    lines: list[str]
    #: The last of the `lines` that contain data, with their quoted fields masked.
    tail_lines: list[str]
    requested_names: list[str]

    def estimate_column_count(self, delimiter: FieldDelimiter) -> float:
        """Return the median number of fields in the tail lines."""
        return median(len(delimiter.split_line(line)) for line in self.tail_lines)

    def choose_whitespace_delimiter(self) -> FieldDelimiter:
        """Return the delimiter that keeps dates unsplit, unless a header names all their parts."""
        plain = _PLAIN_WHITESPACE_DELIMITER
        if not any(re.search(r"\s", line) for line in self.tail_lines):
            return plain
        best = max([*_DATE_AWARE_WHITESPACE_DELIMITERS, plain], key=self._has_header)
        if all(best.split_line(line) == plain.split_line(line) for line in self.tail_lines):
            return plain
        return best

    def has_requested_names(self, delimiter: FieldDelimiter) -> bool:
        """Return whether a line before the tail contains every requested name, ignoring case."""
        folded_names = {name.casefold() for name in self.requested_names}
        return any(
            folded_names <= set(map(str.casefold, row)) for row in self._split_head_lines(delimiter)
        )

    def score_delimiter(self, delimiter: FieldDelimiter) -> _DelimiterScore:
        """Return the sort key of `delimiter`; a larger one is more plausible."""
        column_count = self.estimate_column_count(delimiter)
        scored_lines = self.tail_lines[-1 - _MAX_SCORED_CELLS // int(column_count or 1) :]
        rows = [[cell.strip() for cell in delimiter.split_line(line)] for line in scored_lines]
        value_count = median(sum(map(is_number_or_time, row)) for row in rows)
        unsplit_count = median(
            sum(not is_number_or_time(cell) and bool(re.search("[,;|]", cell)) for cell in row)
            for row in rows
        )
        # A line "0,5" may be one number, but "06:00:00,5" is unlikely to be one time.
        is_unsplit_time = column_count == 1 and any(":" in line for line in scored_lines)
        is_fully_split = not unsplit_count and not is_unsplit_time
        return _DelimiterScore(
            has_values=value_count > 0,
            has_requested_names=self.has_requested_names(delimiter),
            has_consistent_header=is_fully_split and self._has_header(delimiter),
            net_value_count=value_count - unsplit_count,
        )

    def _has_header(self, delimiter: FieldDelimiter) -> bool:
        """Return whether a line before the tail is all text and has the tail's width."""
        column_count = self.estimate_column_count(delimiter)
        rows = (row for row in self._split_head_lines(delimiter) if len(row) == column_count)
        return any(
            not any(map(is_number_or_time, row)) and (column_count > 1 or "," not in row[0])
            for row in rows
        )

    def _split_head_lines(self, delimiter: FieldDelimiter) -> Iterator[list[str]]:
        """Yield the fields of each line before the tail, stripped of spaces and "#"."""
        head_lines = self.lines[: len(self.lines) - len(self.tail_lines)]
        return ([cell.strip(" #") for cell in delimiter.split_line(line)] for line in head_lines)
