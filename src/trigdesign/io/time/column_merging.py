"""Merging of a time that spans several columns, such as a date, a clock time and AM/PM."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from trigdesign._utils.errors import Option, OptionError
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.patterns import CLOCK_PATTERN, DATE_PATTERN, TIME_OF_DAY_PATTERN
from trigdesign.io.tables.table import InputTable
from trigdesign.io.time.components import (
    combine_number_parts,
    format_clock_parts,
    has_date_directive,
    parse_with_format,
)

# A program that stores a date as a timestamp appends midnight to it.
_MIDNIGHT_SUFFIX_PATTERN = r"[T ]00:00(?::00(?:\.0+)?)?$"
# A program that stores a clock time as a timestamp prepends the date of its epoch.
_EPOCH_PREFIX_PATTERN = r"^(?:1899-12-3\d|1900-01-01) "
# The second alternative is a compact date such as 20270131, which may have been read as a float.
_DATE_CELL_PATTERN = (
    rf"{DATE_PATTERN}(?:{_MIDNIGHT_SUFFIX_PATTERN})?|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\.0)?"
)
_CLOCK_CELL_PATTERN = rf"(?:{_EPOCH_PREFIX_PATTERN})?(?:{CLOCK_PATTERN}|{TIME_OF_DAY_PATTERN})"
_CLOCK_HEADINGS = {"time", "clock", "time of day"}
_DOTTED_CLOCK_PATTERN = r"(?:[01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d"
# A dotted clock time such as 10.11.12 is also a valid date with a two-digit year.
_DOTTED_DATE_PATTERN = (
    r"(?:0?[1-9]|[12]\d)\.(?:0[1-9]|1[0-2])\.\d\d|(?:0?[1-9]|1[0-2])\.(?!00)[0-3]\d\.\d\d"
)


def read_time_column(
    table: InputTable, indices: Sequence[int], reserved_indices: Collection[int] = ()
) -> TableColumn:
    """Return one column of times, with one cell per row, from the columns that contain its parts.

    Parameters
    ----------
    table
        The table to read.
    indices
        The columns that the user selected. A single column of dates or of clock times is merged
        with its counterpart, if the table has one.
    reserved_indices
        Columns that have another role, and so cannot be that counterpart.
    """
    time_format = table.parser_options.time_format
    if time_format and (len(indices) == 1 or has_date_directive(time_format)):
        return parse_with_format(list(map(table.read_column, indices)), time_format)
    if len(indices) == 1:
        return _read_with_counterpart(table, indices[0], reserved_indices)

    date_indices = [i for i in indices if table.is_column_matching(i, _DATE_CELL_PATTERN)]
    if not date_indices:
        if time_format:
            raise OptionError(
                t"{Option('time_format')} {time_format!r} has no date, "
                t"and neither has any {Option('x')}"
            )
        return combine_number_parts(list(map(table.read_column, indices)))
    date_index = date_indices[0]
    clock_indices = [index for index in indices if index != date_index]
    if time_format:
        clock_column = parse_with_format(list(map(table.read_column, clock_indices)), time_format)
    elif len(clock_indices) == 1 and _contains_clock_times(table, clock_indices[0]):
        clock_column = _read_clock_times(table, clock_indices[0])
    else:
        clock_column = format_clock_parts(list(map(table.read_column, clock_indices)))
    return _join_date_and_clock(table.read_column(date_index), clock_column)


def _read_with_counterpart(
    table: InputTable, index: int, reserved_indices: Collection[int]
) -> TableColumn:
    """Return the column at `index`, merged with its dates or clock times if the table has them."""
    available_indices = set(range(table.column_count)) - set(reserved_indices)
    # Clock times are directly to the right of their dates, or have a heading such as "time".
    candidate_pairs = [(index, index + 1), (index - 1, index)]
    candidate_pairs += [
        (index, other_index)
        for other_index, heading in enumerate(table.column_names or [])
        if heading.casefold() in _CLOCK_HEADINGS and other_index != index
    ]
    for date_index, clock_index in candidate_pairs:
        if (
            {date_index, clock_index} <= available_indices
            and table.is_column_matching(date_index, _DATE_CELL_PATTERN)
            and _contains_clock_times(table, clock_index)
        ):
            date_column = table.read_column(date_index)
            return _join_date_and_clock(date_column, _read_clock_times(table, clock_index))
    return _read_clock_times(table, index)


def _contains_clock_times(table: InputTable, index: int) -> bool:
    """Return whether over 90% of the sampled cells are clock times, such as 07:30 or 07.30.00."""
    has_colon_format = table.is_column_matching(index, _CLOCK_CELL_PATTERN)
    return has_colon_format or _contains_dotted_clock_times(table, index)


def _contains_dotted_clock_times(table: InputTable, index: int) -> bool:
    """Return whether the cells are of the form hh.mm.ss, and are not also valid dates."""
    has_dotted_format = table.is_column_matching(index, _DOTTED_CLOCK_PATTERN)
    return has_dotted_format and not table.is_column_matching(index, _DOTTED_DATE_PATTERN)


def _join_date_and_clock(date_column: TableColumn, clock_column: TableColumn) -> TableColumn:
    """Return a column of timestamps as text, which are null where either part is missing.

    If there are at most half as many dates as clock times, the dates are first forward-filled.
    """
    dates = date_column.cells.astype("string")
    dates = dates.str.replace(rf"{_MIDNIGHT_SUFFIX_PATTERN}|\.0$", "", regex=True)
    dates = dates.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    if 2 * date_column.nonmissing_mask.sum() <= clock_column.nonmissing_mask.sum():
        # Each date is written only in its first row.
        dates = dates.ffill()
    cells = dates + " " + clock_column.cells.str.replace(_EPOCH_PREFIX_PATTERN, "", regex=True)
    return replace(date_column, cells=cells, name=f"{date_column.name} + {clock_column.name}")


def _read_clock_times(table: InputTable, index: int) -> TableColumn:
    """Return the column with dotted clock times normalized, and any AM/PM column appended."""
    column = table.read_column(index)
    if _contains_dotted_clock_times(table, index):
        column = replace(column, cells=column.cells.str.replace(".", ":"))
    has_meridiem_column = (
        column.is_text
        and index + 1 < table.column_count
        and table.is_column_matching(index + 1, "(?i)[ap]m")
    )
    if not has_meridiem_column:
        return column
    meridiem_column = table.read_column(index + 1)
    return replace(
        column,
        cells=column.cells + " " + meridiem_column.cells,
        name=f"{column.name} + {meridiem_column.name}",
    )
