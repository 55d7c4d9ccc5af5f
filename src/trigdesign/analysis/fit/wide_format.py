"""The reader of wide-format files, which have one row per series and the times in the header."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, Option, build_unknown_name_error
from trigdesign.analysis.fit.dataset import (
    ColumnOptions,
    ParsedSeriesFile,
    SeriesBatch,
    SeriesMetadata,
)
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.patterns import NUMBER_PATTERN
from trigdesign.io.tables.sentinels import reject_sentinels
from trigdesign.io.tables.table import TOO_FEW_FIELDS_REASON, InputTable
from trigdesign.io.time.header_times import TIME_HEADING_EXAMPLES, TimeHeading, parse_header_times
from trigdesign.io.time.parsing import TimeParser

# An error lists at most this many series, since a file may have tens of thousands.
_MAX_LISTED_SERIES = 20


def read_wide_format(path: Path, parser: TimeParser, options: ColumnOptions) -> ParsedSeriesFile:
    """Return one series per row, or only the rows that `options.y` names.

    Series that have the same missing values form one batch.
    """
    if options.x or options.error or options.offset or options.by or options.subject:
        raise InputError("--wide takes no --x, --error, --offset, --subject or --by")
    if parser.parser_options.time_format:
        raise InputError(
            f"--wide takes no --time-format; write the times as headings {TIME_HEADING_EXAMPLES}"
        )
    label_specifiers = [options.name_column] if options.name_column else []
    table = InputTable(path, parser.parser_options, [], label_specifiers, label_indices=[0])
    header = list(table.column_names or [])
    header += [""] * (table.column_count - len(header))
    time_headings = {}
    for index, text in enumerate(header[1:], start=1):
        if heading := TimeHeading.from_text(text):
            time_headings[index] = heading
    name_index = _find_name_column(table, options, time_headings)
    time_headings.pop(name_index, None)
    name_column = table.read_labels(name_index)
    _validate_columns(table, header, time_headings, name_index)

    value_columns = [table.read_column(index) for index in time_headings]
    row_mask, exclusion_masks = table.find_complete_rows([])
    if TOO_FEW_FIELDS_REASON in exclusion_masks:
        raise name_column.build_cell_error(
            exclusion_masks[TOO_FEW_FIELDS_REASON],
            f"has {TOO_FEW_FIELDS_REASON}; write NA where a value is missing",
        )
    row_mask &= _find_requested_rows(name_column, options.y)
    value_columns = [column.select_rows(row_mask) for column in value_columns]
    # The shape of `y` is (times, series).
    y = np.array([column.parse_numbers() for column in value_columns])
    reject_sentinels(y.T, value_columns, parser.parser_options.keep)

    times = parse_header_times(list(time_headings.values()), str(path), parser)
    parsed_file = ParsedSeriesFile(times, is_multi_series=True, sheet_name=table.sheet_name)
    is_missing = np.isnan(y)
    names = name_column.cells[row_mask].fillna("")
    column_names = ["the header", "value"]
    for name, line_number, missing_count in zip(
        names.tolist(), names.index, is_missing.sum(0).tolist(), strict=True
    ):
        excluded_counts = {"no value": missing_count} if missing_count else {}
        parsed_file.series.append(
            SeriesMetadata(name or f"line {line_number}", column_names, excluded_counts)
        )
    for series_indices in _group_by_missing_pattern(is_missing):
        time_indices = np.flatnonzero(~is_missing[:, series_indices[0]])
        batch_y = y[time_indices].take(series_indices, axis=1)
        parsed_file.batches.append(SeriesBatch(series_indices, time_indices, batch_y))
    return parsed_file


def _find_name_column(
    table: InputTable, options: ColumnOptions, time_indices: Collection[int]
) -> int:
    """Return the index of `options.name_column`, or else of the best column before the times.

    That is the first one that contains every name in `options.y`, with text columns preferred.
    """
    if options.name_column:
        return table.resolve_column_index(options.name_column, Option("name_column"))
    leading_indices = range(min(time_indices, default=1))
    # Row numbers and numeric identifiers sort last.
    candidates = sorted(
        leading_indices, key=lambda index: table.is_column_matching(index, NUMBER_PATTERN)
    )
    requested_names = {name.casefold() for name in options.y}
    if requested_names:
        for index in candidates:
            if requested_names <= set(table.read_labels(index).cells.dropna().str.casefold()):
                return index
    return candidates[0]


def _validate_columns(
    table: InputTable, header: list[str], time_indices: Collection[int], name_index: int
) -> None:
    """Raise `InputError` if the series have no names, or if a column of values has no time.

    At least two headings must be times. Numeric columns before both the names and the times are
    ignored.
    """
    if len(time_indices) < 2 or (
        TimeHeading.from_text(header[0]) and table.is_column_matching(0, NUMBER_PATTERN)
    ):
        raise InputError(
            f"{table.path}: with --wide, the first column must name the series, "
            f"and the header give the time of each other column, {TIME_HEADING_EXAMPLES}"
        )
    # Numeric columns before both the names and the times are identifiers.
    first_used_index = min(name_index, *time_indices)
    for index in sorted(set(range(1, table.column_count)) - {*time_indices, name_index}):
        if index > first_used_index and table.is_column_matching(index, NUMBER_PATTERN):
            raise InputError(
                f"{table.path}: column {index + 1} holds numbers, but its heading "
                f"{header[index]!r} gives no time; write one, {TIME_HEADING_EXAMPLES}, "
                "or delete the column"
            )


def _find_requested_rows(name_column: TableColumn, requested_names: Sequence[str]) -> Array:
    """Return a mask of the rows with the `requested_names`, ignoring case, or of all if none.

    Raise `InputError` if a name matches no row.
    """
    if not requested_names:
        return np.ones(len(name_column.cells), bool)
    folded_names = name_column.cells.str.casefold()
    for name in requested_names:
        if not folded_names.isin([name.casefold()]).any():
            choices = name_column.cells.dropna().iloc[:_MAX_LISTED_SERIES]
            raise build_unknown_name_error("series", name, choices)
    return np.asarray(folded_names.isin([name.casefold() for name in requested_names]))


def _group_by_missing_pattern(is_missing: Array) -> list[list[int]]:
    """Return the indices of the series, grouped by equal columns of `is_missing`.

    The mask has shape (times, series).
    """
    if not is_missing.any():
        return [list(range(is_missing.shape[1]))]
    groups: dict[bytes, list[int]] = {}
    for series_index, pattern in enumerate(is_missing.T):
        groups.setdefault(pattern.tobytes(), []).append(series_index)
    return list(groups.values())
