"""Tables as plain text, Markdown, CSV, HTML and LaTeX, with special characters escaped."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from pathlib import Path
from typing import Any

from tabulate import tabulate

from trigdesign._utils.atomic_files import write_csv, write_text
from trigdesign._utils.latex import TableCell, format_latex_table

TableRows = Iterable[Sequence[object]]
#: One row, as a mapping from column name to value.
TableRecord = dict[str, Any]
#: The record key that flags the rows at the final sample count. See `write_records`.
IS_FULL_SIZE_KEY = "is the full size"

# Smaller numbers have too many leading zeros to compare at a glance.
_MIN_DECIMAL_MAGNITUDE = 1e-3
_HTML_PREAMBLE = """<!doctype html><meta charset="utf-8"><style>
table {border-collapse: collapse; font: 14px sans-serif}
th, td {padding: 4px 10px; border-bottom: 1px solid #ddd; text-align: left}
</style>"""


def format_number(value: float) -> str:
    """Return `value` to three significant digits; ±infinity is "unresolved" and NaN is empty.

    In results, infinity marks a quantity that the samples do not determine.
    """
    if math.isinf(value):
        return "unresolved"
    if math.isnan(value):
        return ""
    return _shorten_exponent(f"{value:.3g}")


def format_significant_digits(value: float) -> str:
    """Return `format_number(value)` with trailing zeros kept, such as "1.00" or "2.50e-6"."""
    if not (value and math.isfinite(value)):
        return format_number(value)
    text = f"{value:.2e}" if abs(value) < _MIN_DECIMAL_MAGNITUDE else f"{value:#.3g}"
    return _shorten_exponent(text).removesuffix(".")


def format_with_interval(value: float, low: float, high: float) -> str:
    """Return "value (low to high)".

    The interval is omitted if `value` is not finite or both endpoints have the same text.
    """
    low_text, high_text = _format_endpoint(low), _format_endpoint(high)
    if math.isfinite(value) and low_text != high_text:
        return f"{format_number(value)} ({low_text} to {high_text})"
    return format_number(value)


def format_plain_table(rows: TableRows) -> str:
    """Return `rows` as left-aligned columns of text, without a header or borders."""
    cells = [list(map(str, row)) for row in rows]
    return str(tabulate(cells, (), "plain", disable_numparse=True))


def format_markdown_table(header: Sequence[str], rows: TableRows) -> str:
    """Return a GitHub-flavored Markdown table, with markup characters in the cells escaped."""
    cells = [[_escape_markdown(_format_cell(cell)) for cell in row] for row in rows]
    return f"{tabulate(cells, header, 'github', disable_numparse=bool(cells))}\n"


def merge_interval_columns(
    header: Sequence[str], rows: TableRows
) -> tuple[list[str], list[list[object]]]:
    """Return the header and rows with interval endpoints merged into their estimate's column.

    The columns `name_low` and `name_high` are merged into `name`, and `low` and `high` into
    `ratio`, by `format_with_interval`. An estimate that is not a float loses its interval.
    """
    possible_endpoints = {name: (f"{name}_low", f"{name}_high") for name in header}
    possible_endpoints["ratio"] = ("low", "high")
    endpoint_columns = {
        name: pair for name, pair in possible_endpoints.items() if {name, *pair} <= set(header)
    }
    merged_header = [
        name for name in header if not any(name in pair for pair in endpoint_columns.values())
    ]

    def merge_cell(record: TableRecord, name: str) -> object:
        value = record[name]
        if name not in endpoint_columns or not isinstance(value, float):
            return value
        low_column, high_column = endpoint_columns[name]
        return format_with_interval(value, record[low_column], record[high_column])

    records = (dict(zip(header, row, strict=True)) for row in rows)
    merged_rows = [[merge_cell(record, name) for name in merged_header] for record in records]
    return merged_header, merged_rows


def write_table(
    path: Path,
    header: Sequence[str],
    rows: TableRows,
    latex_excluded_columns: Sequence[str] = (),
    latex_row_mask: Iterable[bool] | None = None,
) -> None:
    """Write a table as CSV, as HTML for the report, and as LaTeX.

    Parameters
    ----------
    path : Path
        The CSV file. The others are `pages/<stem>.html` and `<stem>.tex` in its directory.
    header : sequence of str
        The column names.
    rows : iterable of sequences
        The values. HTML and LaTeX show them rounded, with interval columns merged.
    latex_excluded_columns : sequence of str
        The columns to omit from the LaTeX table, which has to fit a page.
    latex_row_mask : iterable of bool, optional
        The rows to include in the LaTeX table. The default is all rows.
    """
    rows = list(rows)
    write_csv(path, header, rows)

    merged_header, merged_rows = merge_interval_columns(header, rows)
    cells = [list(map(_format_cell, row)) for row in merged_rows]
    write_html_table(path, merged_header, [list(map(TableCell, row)) for row in cells])

    latex_columns = [
        column for column, name in enumerate(merged_header) if name not in latex_excluded_columns
    ]
    latex_header = [merged_header[column] for column in latex_columns]
    latex_rows = [
        [row[column] for column in latex_columns]
        for row in compress(cells, latex_row_mask or repeat(True))
    ]
    is_numeric = [
        not any(isinstance(row[header.index(name)], str) for row in rows) for name in latex_header
    ]
    write_text(path.with_suffix(".tex"), format_latex_table(latex_header, latex_rows, is_numeric))


def write_html_table(
    csv_path: Path, header: Sequence[str], rows: Sequence[Sequence[TableCell]]
) -> None:
    """Write the report's page `pages/<stem>.html`, in the directory of `csv_path`."""
    cells = [
        [f"<b>{html.escape(text)}</b>" if is_bold else html.escape(text) for text, is_bold in row]
        for row in rows
    ]
    headings = list(map(html.escape, header))
    table = tabulate(cells, headings, "unsafehtml", disable_numparse=bool(cells))
    write_text(csv_path.parent / "pages" / f"{csv_path.stem}.html", f"{_HTML_PREAMBLE}{table}\n")


def write_records(
    path: Path,
    records: list[TableRecord],
    latex_excluded_columns: Sequence[str] = (),
    header: Sequence[str] = (),
) -> None:
    """Write `records` with `write_table`; `header` defaults to the keys of the first record.

    `IS_FULL_SIZE_KEY` is not a column: the LaTeX table omits the records in which it is false. It
    omits the column "failed" if no record has a failure.

    A key that a record lacks gives an empty cell.
    """
    header = header or [key for key in records[0] if key != IS_FULL_SIZE_KEY]
    rows = ([record.get(key) for key in header] for record in records)
    latex_row_mask = [record.get(IS_FULL_SIZE_KEY, True) for record in records]
    if not any(record.get("failed") for record in records):
        latex_excluded_columns = [*latex_excluded_columns, "failed"]
    write_table(path, header, rows, latex_excluded_columns, latex_row_mask)


def _shorten_exponent(text: str) -> str:
    """Return a formatted number without the plus sign and leading zeros of its exponent."""
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def _format_endpoint(endpoint: float) -> str:
    """Return an interval endpoint as `format_number` does, but "∞", "-∞" or "nan" if not finite."""
    if math.isfinite(endpoint):
        return format_number(endpoint)
    return str(endpoint).replace("inf", "∞")


def _format_cell(cell: object) -> str:
    """Return `cell` as one line of text, with floats rounded and whitespace collapsed.

    None and NaN give an empty string, and infinity gives "unresolved".
    """
    if cell is None:
        return ""
    text = format_number(cell) if isinstance(cell, float) else str(cell)
    return " ".join(text.split())


def _escape_markdown(text: str) -> str:
    """Return `text` with a backslash before each Markdown markup character."""
    return re.sub(r"([\\`*_|$<>\[\]&~])", r"\\\1", text)
