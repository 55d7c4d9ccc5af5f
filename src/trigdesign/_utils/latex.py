"""LaTeX tables with special characters escaped. The output requires the booktabs package."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple


def _format_greek_letter(letter: str) -> str:
    """Return the math-mode command for a Greek letter, derived from its Unicode name."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.lower() if letter.islower() else name.title()}$"


_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line break command, these two would be parsed as its options.
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': "''",
    **{character: f"${character}$" for character in "<>|"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "×": r"$\times$", "−": "$-$", "∞": r"$\infty$"},
    **{letter: _format_greek_letter(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"},
    # LaTeX has no commands for the Greek letters that look like Latin ones.
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),
}
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")
# A text column with a cell of more characters than this is wrapped, so that the table fits a page.
_MAX_UNWRAPPED_LENGTH = 32
# The wrapped columns divide this fraction of the line width; a single one takes half of it.
_WRAPPED_WIDTH_FRACTION = 0.6
# The text of the standard article class is 345 pt wide, and a digit at its 10 pt size is 5 pt.
_PAGE_WIDTH = 69
# In those units: the space between two columns, an average letter, a bold digit, and the extra
# width of a typeset power of ten over its e notation.
_COLUMN_PADDING_WIDTH = 2.4
_LETTER_WIDTH = 0.95
_BOLD_DIGIT_WIDTH = 1.1
_EXPONENT_WIDTH = 3
# A heading is wrapped to about the width of the numbers below it.
_MAX_HEADING_LINE_LENGTH = 10


class TableCell(NamedTuple):
    """The text of a cell, and whether it is set in bold."""

    text: str
    is_bold: bool = False


def format_latex_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], is_numeric: Sequence[bool]
) -> str:
    """Return a `tabular` environment for cells that are already formatted as strings.

    `is_numeric` has one entry per column. Numeric columns are right-aligned, and their minus
    signs and exponents are typeset in math mode.
    """
    return _format_tabular(
        _build_column_specification(rows, is_numeric),
        [_format_row(header, [False] * len(header))],
        [_format_row(row, is_numeric) for row in rows],
    )


def format_latex_pivot(
    title: str,
    row_heading: str,
    row_names: Sequence[str],
    column_keys: Sequence[dict[str, str]],
    columns: Sequence[Sequence[TableCell]],
) -> str:
    """Return a table of numbers, as several `tabular` environments if it is wider than a page.

    Parameters
    ----------
    title : str
        The quantity in the cells.
    row_heading : str
        The heading of the first column.
    row_names : sequence of str
        The cells of the first column.
    column_keys : sequence of dict
        For each further column, its value of each key. A key becomes a row of the header, in which
        equal neighbors are merged. The slowest-varying key comes first.
    columns : sequence of sequences of TableCell
        The cells of each further column.
    """
    first_column = [row_heading, *row_names, *column_keys[0]]
    first_width = _LETTER_WIDTH * min(max(map(len, first_column)), _MAX_UNWRAPPED_LENGTH)
    first_specifier = _build_column_specification([[name] for name in first_column], [False])
    widths = list(map(_estimate_column_width, column_keys, columns, strict=True))
    tables = []
    for block in _partition_columns(widths, _PAGE_WIDTH - first_width):
        column_count = len(columns[block])
        span = rf"\multicolumn{{{column_count}}}{{c}}{{{_format_cell(title, False)}}}"
        header = [
            _join_cells(["" if column_keys[0] else row_heading, span]),
            *_iter_key_rows(column_keys[block]),
        ]
        rows = [
            _join_cells([_format_cell(name, False), *map(_format_number_cell, cells)])
            for name, *cells in zip(row_names, *columns[block], strict=True)
        ]
        tables.append(_format_tabular(first_specifier + "r" * column_count, header, rows))
    return "\\par\\medskip\n".join(tables)


def _estimate_column_width(keys: dict[str, str], cells: Sequence[TableCell]) -> float:
    """Return the width of a pivot table's column in digits, with its padding."""
    heading_lines = [line for value in keys.values() for line in _wrap_heading(value)]
    widths = [
        (len(text) + (_EXPONENT_WIDTH if re.search(r"\de", text) else 0))
        * (_BOLD_DIGIT_WIDTH if is_bold else 1)
        for text, is_bold in [*cells, *map(TableCell, heading_lines)]
    ]
    return max(widths) + _COLUMN_PADDING_WIDTH


def _partition_columns(widths: list[float], max_width: float) -> list[slice]:
    """Return the fewest blocks of equally many columns that fit `max_width`, or single columns."""
    for block_count in range(1, len(widths) + 1):
        length = math.ceil(len(widths) / block_count)
        blocks = [slice(start, start + length) for start in range(0, len(widths), length)]
        if all(sum(widths[block]) + _COLUMN_PADDING_WIDTH <= max_width for block in blocks):
            break
    return blocks


def _iter_key_rows(column_keys: Sequence[dict[str, str]]) -> Iterator[str]:
    """Yield the header row of each key, under rules that group its cells by the previous keys."""
    rules = rf"\cmidrule(l){{2-{len(column_keys) + 1}}}"
    names = list(column_keys[0])
    for depth, name in enumerate(names, 1):
        yield rules
        cells, rules, start = [], "", 2
        for values, group in groupby([*keys.values()][:depth] for keys in column_keys):
            length = len(list(group))
            text = _format_heading(values[-1])
            cells.append(rf"\multicolumn{{{length}}}{{c}}{{{text}}}" if length > 1 else text)
            rules += rf"\cmidrule(l){{{start}-{start + length - 1}}}"
            start += length
        yield _join_cells([_format_cell(name, False), *cells])


def _wrap_heading(text: str) -> list[str]:
    return textwrap.wrap(text, _MAX_HEADING_LINE_LENGTH, break_long_words=False)


def _format_heading(text: str) -> str:
    """Return a key's value as a header cell, with several lines if it is long."""
    lines = [_format_cell(line, bool(_NUMBER.fullmatch(line))) for line in _wrap_heading(text)]
    stacked_lines = r"\\".join(lines)
    return rf"\shortstack[r]{{{stacked_lines}}}" if len(lines) > 1 else stacked_lines


def _format_tabular(column_specification: str, header: list[str], rows: list[str]) -> str:
    lines = [
        rf"\begin{{tabular}}{{{column_specification}}}",
        r"\toprule",
        *header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _build_column_specification(rows: Sequence[Sequence[str]], is_numeric: Sequence[bool]) -> str:
    """Return `r` for a numeric column, `p{width}` for long text and `l` for other text."""
    specifiers = ["r" if is_numeric_column else "l" for is_numeric_column in is_numeric]
    wrapped_columns = [
        column
        for column in range(len(is_numeric))
        if not is_numeric[column] and any(len(row[column]) > _MAX_UNWRAPPED_LENGTH for row in rows)
    ]
    width = _WRAPPED_WIDTH_FRACTION / max(len(wrapped_columns), 2)
    for column in wrapped_columns:
        specifiers[column] = rf"p{{{width:.2f}\linewidth}}"
    return "".join(specifiers)


def _format_row(cells: Sequence[str], is_numeric: Sequence[bool]) -> str:
    """Return one table row: the escaped `cells` joined by `&`, and the row terminator."""
    return _join_cells(list(map(_format_cell, cells, is_numeric, strict=False)))


def _join_cells(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_number_cell(cell: TableCell) -> str:
    """Return a numeric cell, with a dash if it is empty."""
    text = _format_cell(cell.text, is_numeric=True) or "--"
    if not cell.is_bold:
        return text
    return rf"\textbf{{\boldmath {text}}}" if "$" in text else rf"\textbf{{{text}}}"


def _format_cell(text: str, is_numeric: bool) -> str:
    """Escape `text` and, in a numeric cell, typeset exponents and minus signs."""
    text = " ".join(text.split()).translate(str.maketrans(_LATEX_ESCAPES))
    if not is_numeric:
        return text
    text = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r"$\\times10^{\1\2}$", text)
    return re.sub(r"(?<![{\w])-", "$-$", text)
