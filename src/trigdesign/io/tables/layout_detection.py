"""Heuristic detection of a table's header, first data row and decimal separator.

A file may start with a preamble of titles, comments and instrument settings. The last sampled rows
are assumed to be past it, so they define the table's width and its value columns: those that
mostly contain numbers or times. Earlier rows are classified by comparison with them.
"""

import re
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from trigdesign._utils.errors import InputError, Option, OptionError
from trigdesign.io.tables.delimiters import get_tail_rows
from trigdesign.io.tables.patterns import MISSING_VALUE_TOKENS, is_number_or_time

AMBIGUOUS_DECIMAL_MESSAGE = (
    t"could be a decimal or thousands; pass {Option('decimal')} , or {Option('decimal')} ."
)
# A preamble may contain this many rows that resemble data, such as a station's coordinates.
_MAX_PREAMBLE_DATA_ROWS = 2
# A row that exceeds the table's width by more cells than this is a title, not a header.
_MAX_EXTRA_HEADER_CELLS = 2


class TableLayout(NamedTuple):
    """The position and shape of a table within a file."""

    #: The header, or None if the table has none.
    column_names: list[str] | None
    #: The zero-based index of the first line that may contain data.
    data_start_index: int
    column_count: int


def detect_decimal_mark(rows: list[list[str]], path: Path) -> str | None:
    """Return "," if a semicolon-delimited file has decimal commas and no decimal points.

    Otherwise return None, which defers the decision to each column. Raise `InputError` if a column
    mixes cells such as 1.234 and 987, in which the point could be a thousands separator.

    Cells such as 1.234 do not count as having a decimal point, unless they start with "0.".
    """
    columns = [[cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue="")]
    cells = [cell for column in columns for cell in column]
    if any(re.fullmatch(r"[-+]?\d*\.(\d\d?|\d{4,})|[-+]?0\.\d+", cell) for cell in cells):
        return None
    if any(re.fullmatch(r"[-+]?\d*,\d+", cell) for cell in cells):
        return ","
    for column in columns:
        ambiguous_cell = next((cell for cell in column if re.fullmatch(r"\d\.\d{3}", cell)), None)
        if ambiguous_cell and any(re.fullmatch(r"\d{3}", cell) for cell in column):
            raise OptionError(t"{path}: {ambiguous_cell!r} {AMBIGUOUS_DECIMAL_MESSAGE}")
    return None


class TableLayoutDetector:
    """A classifier of a file's first rows into preamble, header and data.

    Parameters
    ----------
    rows
        The first rows of the file, split into cells.
    is_whitespace_delimited
        Whether spaces separate the cells, so that a column name may have been split.

    Attributes
    ----------
    tail_rows
        The last of the `rows` that contain a number or a time. It is empty if there is no table.
    """

    def __init__(self, rows: list[list[str]], is_whitespace_delimited: bool) -> None:
        self._is_whitespace_delimited = is_whitespace_delimited
        self._rows = [_trim_row(row) for row in rows]
        # These counts include the trailing empty cells.
        self._field_counts = [len(row) for row in rows]
        self.tail_rows = get_tail_rows(
            [row for row in self._rows if any(map(is_number_or_time, row))]
        )
        # The table's width is the most frequent one, with ties resolved in favor of the larger.
        width_counts = Counter(map(len, self.tail_rows))
        self._width = max(width_counts, key=lambda width: (width_counts[width], width), default=0)
        value_counts = Counter(
            index
            for row in self.tail_rows
            for index, cell in enumerate(row)
            if is_number_or_time(cell)
        )
        self._value_column_indices = sorted(
            index for index, count in value_counts.items() if 2 * count >= len(self.tail_rows)
        )

    def detect_long_layout(self, requested_names: list[str]) -> TableLayout:
        """Return the layout of a table with one row per sample.

        The header is the row that contains all `requested_names`, the column names from the user.
        If there is no such row, the header is inferred from the contents of the rows.

        A row without numbers or times directly below a header that was found by name is skipped as
        a row of units. Raise `InputError` if that header may be misaligned with the data.
        """
        header_index = self._find_header_by_names(requested_names)
        if header_index is None:
            return self._infer_layout()
        header = self._parse_header(header_index)
        if len(header) > self._width or self._field_counts[header_index] < self._width:
            self._reject_misaligned_header(header)
        data_start_index = header_index + 1
        next_rows = self._rows[data_start_index : data_start_index + 2]
        has_units_row = len(next_rows) > 1 and not any(map(is_number_or_time, next_rows[0]))
        if has_units_row:
            data_start_index += 1
        return TableLayout(header, data_start_index, max(self._width, len(header)))

    def detect_wide_layout(self) -> TableLayout:
        """Return the layout of a table with one row per series.

        Its header contains times and resembles data, so it is taken to be the first row with at
        least two cells that is at most one cell narrower than the table.
        """
        min_width = max(self._width - 1, 2)
        wide_indices = (index for index, row in enumerate(self._rows) if len(row) >= min_width)
        header_index = next(wide_indices, None)
        if header_index is None:
            raise OptionError(
                t"{Option('wide')} needs a column for each time, but the file has only one column"
            )
        header = _strip_comment_prefix(self._rows[header_index])
        if self._field_counts[header_index] == self._width - 1:
            # R writes no heading for its row names.
            header = ["", *header]
        return TableLayout(header, header_index + 1, max(len(header), self._width))

    def _find_header_by_names(self, requested_names: list[str]) -> int | None:
        """Return the index of the header with all `requested_names`, ignoring case, or None."""
        if not requested_names:
            return None
        folded_names = {name.casefold() for name in requested_names}
        matches = [
            index
            for index, row in enumerate(self._rows)
            if folded_names <= {cell.casefold() for cell in _strip_comment_prefix(row)}
            and not self._is_data_row(row)
        ]
        if not matches:
            return None
        # A title may contain the same words, so the last match before the data is the header.
        later_indices = range(matches[0], len(self._rows))
        first_data_index = next((i for i in later_indices if self._is_data_row(self._rows[i])), 0)
        return max((index for index in matches if index < first_data_index), default=matches[0])

    def _infer_layout(self) -> TableLayout:
        """Return the layout whose header, if any, is the last full-width text row above data."""
        rows, width = self._rows, self._width
        data_indices = [index for index, row in enumerate(rows) if self._is_data_row(row)] or [0]
        first_data_index = data_indices[0]
        if self._is_preceded_by_settings(first_data_index):
            return TableLayout(None, first_data_index, max(map(len, rows[first_data_index:])))

        header_indices = [index for index, row in enumerate(rows) if self._is_header_row(row)]
        search_end = data_indices[min(_MAX_PREAMBLE_DATA_ROWS, len(data_indices) // 2)]
        for index in reversed([index for index in header_indices if index < search_end]):
            if rows[index][0].startswith("#") and header_indices[0] < first_data_index < index:
                continue  # It is a comment among the data, below the actual header.
            header = self._parse_header(index)
            max_header_width = max(
                width + _MAX_EXTRA_HEADER_CELLS, *self._field_counts[first_data_index:]
            )
            if index == 0 or len(header) <= max_header_width:
                if self._has_split_names(header):
                    return TableLayout(None, index + 1, max(map(len, self.tail_rows)))
                return TableLayout(header, index + 1, max(width, len(header)))

        # There is no header. Incomplete rows above the first complete one are data too.
        start_index = first_data_index
        while start_index and _can_start_data_row(rows[start_index - 1]):
            start_index -= 1
        return TableLayout(None, start_index, max(map(len, rows[start_index:])))

    def _is_preceded_by_settings(self, data_index: int) -> bool:
        """Return whether a "key, value" row and an empty line precede the row at `data_index`.

        Such a block of settings does not contain the table's header.
        """
        previous_index = next((i for i in reversed(range(data_index)) if self._rows[i]), data_index)
        previous_row = self._rows[previous_index]
        return (
            previous_index < data_index - 1
            and self._count_values(previous_row) > 0
            and not _can_start_data_row(previous_row)
        )

    def _count_values(self, row: list[str]) -> int:
        """Return the number of value columns in which `row` has a number or a time."""
        return sum(
            index < len(row) and is_number_or_time(row[index])
            for index in self._value_column_indices
        )

    def _is_data_row(self, row: list[str]) -> bool:
        """Return whether `row` has a number or a time in every value column."""
        return self._count_values(row) == len(self._value_column_indices)

    def _is_header_row(self, row: list[str]) -> bool:
        """Return whether `row` is full-width, has text, and has no value in any value column."""
        has_text = any(cell.casefold() not in MISSING_VALUE_TOKENS for cell in row)
        return len(row) >= self._width and has_text and not self._count_values(row)

    def _parse_header(self, row_index: int) -> list[str]:
        """Return a row's names, without surplus units such as "[h]" or a prefix such as "%"."""
        names = _strip_comment_prefix(self._rows[row_index])
        if self._is_whitespace_delimited and len(names) > self._width:
            names = [name for name in names if not re.fullmatch(r"[(\[].*[)\]]", name)]
        if len(names) > self._width and re.fullmatch(r".*:|[%!/*]+", names[0]):
            return names[1:]
        return names

    def _has_split_names(self, header: list[str]) -> bool:
        """Return whether a whitespace-delimited `header` has more cells than any data row."""
        return self._is_whitespace_delimited and len(header) > max(
            len(row) for row in self._rows if self._is_data_row(row) or row in self.tail_rows
        )

    def _reject_misaligned_header(self, header: list[str]) -> None:
        """Raise `InputError` if a width mismatch may assign the names to the wrong columns."""
        mismatch = f"the header names {len(header)} columns, but its rows have {self._width}"
        if self._has_split_names(header):
            raise InputError(
                f"{mismatch}, so a name may hold a space; choose the columns by number"
            )
        if len(header) != self._width - 1:
            return
        # In a comma-delimited file, a decimal comma splits a number into two integers.
        ends_with_integers = all(
            cell.lstrip("-").isdecimal() for row in self.tail_rows for cell in row[-2:]
        )
        has_decimal_points = any(re.fullmatch(r"-?\d*\.\d+", row[0]) for row in self.tail_rows)
        if ends_with_integers and not has_decimal_points:
            raise InputError(
                f"{mismatch}; with decimal commas, separate the columns by semicolons, and else "
                "choose them by number"
            )
        # R writes no heading for its row names, which are unique integers or text.
        first_cells = {row[0] for row in self.tail_rows}
        has_row_names = len(first_cells) == len(self.tail_rows) and all(
            cell.isdecimal() or not is_number_or_time(cell) for cell in first_cells
        )
        if has_row_names:
            raise InputError(
                f"{mismatch}, so the first may hold row names; give every column a heading, or "
                "choose them by number"
            )


def _can_start_data_row(row: list[str]) -> bool:
    """Return whether the first cell of `row` is absent, empty, a number or a time."""
    return not row or not row[0] or is_number_or_time(row[0])


def _trim_row(row: list[str]) -> list[str]:
    """Return the stripped cells of `row`, without the trailing empty ones."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _strip_comment_prefix(row: list[str]) -> list[str]:
    """Return `row` without a leading "#", since a header may be written as a comment."""
    if not row:
        return row
    return [row[0].removeprefix("#").strip() or row[0], *row[1:]]
