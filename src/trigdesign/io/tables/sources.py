"""Loading of a text file or a spreadsheet into a data frame, from the line where its data start."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any, override

import charset_normalizer
import pandas as pd

from trigdesign._utils.errors import InputError, Option, OptionError, require_integer
from trigdesign.io.tables.delimiters import WhitespaceDelimiter, detect_delimiter
from trigdesign.io.tables.layout_detection import (
    TableLayout,
    TableLayoutDetector,
    detect_decimal_mark,
)
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.tables.spreadsheets import read_sheet

#: The number of leading lines from which the delimiter, layout and column types are detected.
SNIFF_LINE_COUNT = 500
# The entire file is loaded into memory.
_MAX_FILE_BYTES = 2**30
# A longer line indicates a file that is not a text table.
_MAX_LINE_LENGTH = 100_000
_SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
_ENCODING_DETECTION_OPTIONS: dict[str, Any] = {
    # Excel writes these encodings, and a table has too few letters to distinguish further ones.
    "cp_isolation": ["utf_8", "utf_16", "cp1252", "latin_1"],
    # These disable the statistical tests, so the first encoding that decodes the file is chosen.
    "threshold": 100,
    "steps": 1,
    "chunk_size": 1,
}


class TableSource(ABC):
    """A file that contains a table, whose layout is detected on construction.

    Parameters
    ----------
    path
        The file, for error messages.
    options
        The user's parser options.
    rows
        The first rows of the file, split into cells, including those to be skipped.
    requested_names
        Column names from the user, which identify the header.

    Attributes
    ----------
    layout
        The table's header and shape, with line indices counted from the start of the file.
    decimal_mark
        The decimal separator of the file, or None if it is to be detected per column.
    first_column_values
        The case-folded first cells of the sampled data rows.
    """

    is_whitespace_delimited = False
    #: False if the file is known to contain no "#", so that no search for comments is needed.
    can_contain_comments = True
    #: The name of the worksheet, if the file is a spreadsheet.
    sheet_name: str | None = None

    def __init__(
        self, path: Path, options: ParserOptions, rows: list[list[str]], requested_names: list[str]
    ) -> None:
        self.path = path
        self.decimal_mark = options.decimal
        sniff_end = options.skip + SNIFF_LINE_COUNT
        detector = TableLayoutDetector(rows[options.skip : sniff_end], self.is_whitespace_delimited)
        if not detector.tail_rows:
            raise OptionError(
                t"{path} has no rows of numbers in its first {sniff_end} lines; "
                t"{Option('skip')} N skips a longer title, and "
                t"{Option('separator')} names what is between the columns"
            )
        if options.wide:
            layout = detector.detect_wide_layout()
        else:
            layout = detector.detect_long_layout(requested_names)
        data_start_index = layout.data_start_index + options.skip
        self.layout: TableLayout = layout._replace(data_start_index=data_start_index)
        self.first_column_values = {
            row[0].strip().casefold() for row in rows[data_start_index:] if row
        }

    def read_dataframe(self, text_column_indices: Collection[int]) -> Any:
        """Return the data rows as a data frame that is indexed by one-based line number.

        The columns at `text_column_indices` are not converted to numbers. Raise `InputError` if a
        row has a value beyond the table's last column.
        """
        frame = self._read_cells(text_column_indices)
        frame.index += self.layout.data_start_index + 1
        has_extra_fields = frame.iloc[:, self.layout.column_count :].notna().any(axis=1)
        if has_extra_fields.any():
            raise OptionError(
                t"{self.path}, line {has_extra_fields.idxmax()}: more fields than the table's "
                t"{self.layout.column_count} columns; with decimal commas, separate the columns by "
                t"semicolons, and see {Option('separator')}"
            )
        return frame

    @abstractmethod
    def _read_cells(self, text_column_indices: Collection[int]) -> Any:
        """Return a data frame with one row per line from the start of the data, indexed from 0."""


def open_table_source(
    path: Path, options: ParserOptions, requested_names: list[str]
) -> TableSource:
    """Return the spreadsheet or text source for `path`, according to its suffix.

    `requested_names` are column names from the user, which identify the header. Raise `InputError`
    if the file is unreadable, exceeds `_MAX_FILE_BYTES`, or has no table.
    """
    require_integer(options.skip, Option("skip"))
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {_MAX_FILE_BYTES // 2**30} GB")
        if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
            return _SpreadsheetSource(path, options, requested_names)
        return _TextSource(path, options, requested_names)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _read_as_utf8(path: Path, encoding: str | None) -> bytes:
    """Return the file transcoded to UTF-8, or a NUL byte if no encoding is detected."""
    if encoding is None:
        match = charset_normalizer.from_path(path, **_ENCODING_DETECTION_OPTIONS).best()
        return match.output() if match else b"\0"
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff").encode()
    except (LookupError, UnicodeError) as error:
        raise OptionError(
            t"cannot read {path} with {Option('encoding')} {encoding}: {error}"
        ) from None


class _TextSource(TableSource):
    """A delimited text file, which `pandas.read_csv` parses."""

    def __init__(self, path: Path, options: ParserOptions, requested_names: list[str]) -> None:
        self._text = _read_as_utf8(path, options.encoding)
        stream = TextIOWrapper(BytesIO(self._text), "utf-8")
        lines = [line.rstrip("\n") for line in islice(stream, options.skip + SNIFF_LINE_COUNT)]
        if any("\0" in line or len(line) > _MAX_LINE_LENGTH for line in lines):
            raise InputError(f"{path} is not a table in text; save it as CSV UTF-8, or as .xlsx")
        self._delimiter = detect_delimiter(
            lines[options.skip :], requested_names, options.separator
        )
        rows = list(map(self._delimiter.split_line, lines))
        self.is_whitespace_delimited = isinstance(self._delimiter, WhitespaceDelimiter)
        self.can_contain_comments = b"#" in self._text
        super().__init__(path, options, rows, requested_names)
        data_rows = rows[self.layout.data_start_index :]
        self._max_field_count = max([self.layout.column_count, *map(len, data_rows)])
        if self._delimiter.pattern == ";" and not self.decimal_mark:
            self.decimal_mark = detect_decimal_mark(data_rows, path)

    @override
    def _read_cells(self, text_column_indices: Collection[int]) -> Any:
        """Return the data rows, with nulls for "", "NA", "NaN", "nan" and lines starting with "# ".

        In the last column of a whitespace-delimited file, the three tokens remain text.
        """
        start_index = self.layout.data_start_index
        text = self._delimiter.prepare_text(self._text)
        if b"\n# " in text:
            # Comments are blanked, because they may contain any number of delimiters.
            text = re.sub(rb"(?m)^# [^\r\n]*", b"", text)
        preamble_lines = islice(TextIOWrapper(BytesIO(text), "utf-8", newline=""), start_index)
        stream = BytesIO(text)
        stream.seek(sum(len(line.encode()) for line in preamble_lines))

        na_values = {index: ["", "NA", "NaN", "nan"] for index in range(self._max_field_count)}
        if self.is_whitespace_delimited:
            # A null in the last column must identify a row with too few fields.
            na_values[self.layout.column_count - 1] = [""]
        decimal_mark = "."
        if self.decimal_mark and self._delimiter.pattern != ",":
            decimal_mark = self.decimal_mark
        try:
            frame = pd.read_csv(
                stream,
                sep=self._delimiter.pattern,
                header=None,
                names=range(self._max_field_count),
                index_col=False,
                dtype=dict.fromkeys(text_column_indices, str),
                decimal=decimal_mark,
                skip_blank_lines=False,
                skipinitialspace=not self.is_whitespace_delimited,
                keep_default_na=False,
                na_values=na_values,
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            cause = str(error).split("error: ")[-1].strip()
            # pandas counts lines from the start of the data, not of the file.
            cause = re.sub(r"(?<=line )\d+", lambda match: str(int(match[0]) + start_index), cause)
            raise InputError(f"{self.path} is not a regular table: {cause}") from None
        if b'"' in text and start_index + len(frame) < text.count(b"\n"):
            self._reject_unclosed_quotes(frame)
        return frame

    def _reject_unclosed_quotes(self, frame: Any) -> None:
        """Raise `InputError` if an unpaired quote, such as a ditto sign, has merged several rows.

        The merged cell spans lines and ends with the delimiter that precedes the next quote.
        """
        delimiters = (" ", "\t") if self.is_whitespace_delimited else self._delimiter.pattern
        text_cells = frame.select_dtypes(exclude="number").stack().dropna()
        for (row_index, _), cell in text_cells.items():
            if "\n" in str(cell) and cell.endswith(delimiters):
                line_number = self.layout.data_start_index + row_index + 1
                raise InputError(
                    f"{self.path}, line {line_number}: a quote is not closed, so "
                    "the rows after it would be lost; remove it"
                )


class _SpreadsheetSource(TableSource):
    """A worksheet, all of whose cells are read as text."""

    def __init__(self, path: Path, options: ParserOptions, requested_names: list[str]) -> None:
        self.sheet_name, self._rows = read_sheet(path, options.sheet)
        super().__init__(path, options, self._rows, requested_names)
        self.layout = self.layout._replace(column_count=len(self._rows[0]))

    @override
    def _read_cells(self, text_column_indices: Collection[int]) -> Any:
        """Return the data rows with every column as text, and nulls for empty cells."""
        data_rows = self._rows[self.layout.data_start_index :]
        frame = pd.DataFrame(data_rows, columns=range(self.layout.column_count), dtype="string")
        return frame.mask(frame == "")
