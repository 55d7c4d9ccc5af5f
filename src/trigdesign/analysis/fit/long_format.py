"""The reader of long-format files, which have one row per sample.

Several series are given by several value columns, by label columns that group the rows, or both.
Incomplete rows are excluded separately for each value column.
"""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, Option
from trigdesign.analysis.fit.dataset import (
    ColumnOptions,
    ParsedSeriesFile,
    SeriesBatch,
    SeriesMetadata,
)
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.selection import ColumnRequest, select_columns
from trigdesign.io.tables.sentinels import reject_sentinels
from trigdesign.io.tables.table import InputTable
from trigdesign.io.time.column_merging import read_time_column
from trigdesign.io.time.parsing import TimeParser


def read_long_format(path: Path, parser: TimeParser, options: ColumnOptions) -> ParsedSeriesFile:
    """Return one series for each column in `options.y` and each group of `options.by`."""
    _validate_options(options)
    # The `by` columns come first, and are followed by at most one offset or subject column.
    label_specifiers = [*options.by, *filter(None, [options.offset, options.subject])]
    table = InputTable(
        path, parser.parser_options, [*options.x, *options.y, *options.error], label_specifiers
    )
    label_options = t"{Option('by')}, {Option('offset')} or {Option('subject')}"
    label_indices, error_indices, time_indices, value_indices = select_columns(
        table,
        ColumnRequest(label_options, label_specifiers),
        ColumnRequest(Option("error"), options.error, allows_duplicates=True),
        ColumnRequest(Option("x"), options.x, defaults_to_unused=True),
        ColumnRequest(Option("y"), options.y, defaults_to_unused=True),
    )
    time_column = read_time_column(
        table, time_indices, reserved_indices=[*value_indices, *error_indices, *label_indices]
    )
    label_columns = [table.read_labels(index) for index in label_indices]
    by_columns = label_columns[: len(options.by)]
    offset_column = label_columns[-1] if options.offset or options.subject else None

    # A single error column applies to every value column.
    error_columns: list[TableColumn | None] = [table.read_column(index) for index in error_indices]
    has_multiple_responses = len(value_indices) > 1
    responses = [
        _Response(
            table,
            time_column,
            table.read_column(value_index),
            error_column,
            label_columns,
            is_required=not has_multiple_responses,
        )
        for value_index, error_column in zip(value_indices, cycle(error_columns or [None]))
    ]
    used_row_mask = np.any([response.complete_row_mask for response in responses], axis=0)
    if not used_row_mask.any():
        raise InputError(f"{path} has no row with a time and a value")

    labeled_time_mask, _ = table.find_complete_rows([time_column, *by_columns])
    series_groups = _RowGroups(by_columns, labeled_time_mask)
    # Clock times are unwrapped separately for each series and for each subject.
    clock_groups = _RowGroups(label_columns, used_row_mask) if options.subject else series_groups
    times = parser.parse_time_sequence(
        time_column.select_rows(used_row_mask), clock_groups.group_indices[used_row_mask]
    )

    parsed_file = ParsedSeriesFile(
        times,
        is_multi_series=bool(by_columns) or has_multiple_responses,
        sheet_name=table.sheet_name,
    )
    for response in responses:
        batch = response.build_series_batch(
            used_row_mask, offset_column, parser.parser_options.keep
        )
        for group_name, row_indices, excluded_row_counts in zip(
            series_groups.group_names,
            series_groups.split_row_indices(response.complete_row_mask),
            series_groups.count_excluded_rows(response.exclusion_masks),
            strict=True,
        ):
            if group_name and has_multiple_responses:
                name = f"{response.name}: {group_name}"
            else:
                name = group_name or response.name
            series_index = len(parsed_file.series)
            parsed_file.batches.append(_select_samples(batch, row_indices, series_index))
            parsed_file.series.append(
                SeriesMetadata(name, response.column_names, excluded_row_counts)
            )
    return parsed_file


def _validate_options(options: ColumnOptions) -> None:
    """Raise `InputError` if `options` conflict with each other or with the long format."""
    if len(options.error) not in (0, 1, len(options.y)):
        raise InputError("give one --error for all the series, or one for each --y")
    if options.name_column:
        raise InputError("--name-column needs --wide; in a long file, --by names the series")
    if options.offset and options.subject:
        raise InputError("--subject already fits an intercept for each subject; omit --offset")


def _select_samples(batch: SeriesBatch, row_indices: Array, series_index: int) -> SeriesBatch:
    """Return the samples of `batch` at `row_indices`, as a batch of one series."""
    deviations = batch.standard_deviations
    labels = batch.group_labels
    return SeriesBatch(
        series_indices=[series_index],
        time_indices=batch.time_indices[row_indices],
        y=batch.y[row_indices],
        standard_deviations=None if deviations is None else deviations[row_indices],
        group_labels=None if labels is None else labels[row_indices],
    )


class _Response:
    """One value column, restricted to the rows that have a time, a value, an error and all labels.

    If `is_required` is true, the constructor raises `InputError` if there is no such row.
    """

    def __init__(
        self,
        table: InputTable,
        time_column: TableColumn,
        value_column: TableColumn,
        error_column: TableColumn | None,
        label_columns: list[TableColumn],
        is_required: bool,
    ) -> None:
        columns = [time_column, value_column, *filter(None, [error_column]), *label_columns]
        self.name = value_column.name
        self.column_names = [column.name for column in columns]
        self.complete_row_mask, self.exclusion_masks = table.find_complete_rows(
            columns, is_required
        )
        self._value_column = value_column.select_rows(self.complete_row_mask)
        self._error_column = error_column and error_column.select_rows(self.complete_row_mask)

    def build_series_batch(
        self, used_row_mask: Array, offset_column: TableColumn | None, keep: Sequence[float]
    ) -> SeriesBatch:
        """Return the samples of all groups together, without series indices.

        The time indices refer to the rows in `used_row_mask`, whose times are parsed. The values in
        `keep` are exempt from sentinel detection.
        """
        y = self._value_column.parse_numbers()[:, None]
        reject_sentinels(y, [self._value_column], keep)
        standard_deviations = None
        if self._error_column:
            standard_deviations = self._error_column.parse_standard_deviations()
            reject_sentinels(standard_deviations[:, None], [self._error_column], keep)
        group_labels = None
        if offset_column:
            group_labels = offset_column.cells[self.complete_row_mask].to_numpy(str)
        time_indices = np.flatnonzero(self.complete_row_mask[used_row_mask])
        return SeriesBatch([], time_indices, y, standard_deviations, group_labels)


class _RowGroups:
    """A partition of a table's rows by their labels. Without label columns there is one group.

    Only the combinations of labels that occur within `valid_row_mask` form groups.
    """

    def __init__(self, label_columns: Sequence[TableColumn], valid_row_mask: Array) -> None:
        #: The group of each row, or −1 if it has none.
        self.group_indices = np.zeros(len(valid_row_mask), int)
        self.group_names = [""]
        if label_columns:
            first_labels, *other_labels = (column.cells for column in label_columns)
            keys = first_labels.str.cat(other_labels, sep=", ") if other_labels else first_labels
            has_valid_key = valid_row_mask | keys.isin(keys[valid_row_mask])
            self.group_indices, group_names = pd.factorize(keys.where(has_valid_key))
            self.group_names = group_names.tolist()

    def split_row_indices(self, row_mask: Array) -> list[Array]:
        """Return, for each group, the indices of its rows among those that `row_mask` selects."""
        group_indices = self.group_indices[row_mask]
        group_sizes = np.bincount(group_indices, minlength=len(self.group_names))
        return np.split(np.argsort(group_indices, kind="stable"), group_sizes.cumsum()[:-1])

    def count_excluded_rows(self, exclusion_masks: dict[str, Array]) -> list[dict[str, int]]:
        """Return, for each group, the number of its excluded rows by reason.

        A row without a group is counted for every group, since it could belong to any of them.
        """
        counts_by_group: list[dict[str, int]] = [{} for _ in self.group_names]
        for reason, mask in exclusion_masks.items():
            ungrouped_count, *group_counts = np.bincount(
                self.group_indices[mask] + 1, minlength=len(self.group_names) + 1
            ).tolist()
            for counts, group_count in zip(counts_by_group, group_counts, strict=True):
                if ungrouped_count + group_count:
                    counts[reason] = ungrouped_count + group_count
        return counts_by_group
