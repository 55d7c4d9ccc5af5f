"""The time series in a file, in batches that have the same design and can be fitted together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, Option
from trigdesign.io.tables.selection import ColumnRequest, select_columns
from trigdesign.io.tables.table import InputTable
from trigdesign.io.time.axis_inference import infer_time_axis
from trigdesign.io.time.column_merging import read_time_column
from trigdesign.io.time.parsing import CalendarTimes, ClockTimes, ParsedTimes, TimeParser


@dataclass(frozen=True)
class ColumnOptions:
    """The options of the command `fit` that select columns, by name or by one-based number.

    Attributes
    ----------
    x
        The columns that together give the time of a sample.
    y
        The value columns or, in wide format, the names of the rows to fit.
    error
        The columns of standard deviations: one for all of `y`, or one for each.
    offset
        A column of labels, for each of which a separate mean level is fitted.
    by
        The columns of labels that split the rows into separate series.
    subject
        A column of subject labels, for a population-mean fit.
    name_column
        In wide format, the column that contains the names of the series.
    """

    x: Sequence[str] = ()
    y: Sequence[str] = ()
    error: Sequence[str] = ()
    offset: str | None = None
    by: Sequence[str] = ()
    subject: str | None = None
    name_column: str | None = None


class SeriesMetadata(NamedTuple):
    """The name and the provenance of one series."""

    name: str
    #: The columns from which it was read: the times, the values, and then any others.
    column_names: list[str]
    #: The number of excluded rows, keyed by the reason.
    excluded_row_counts: dict[str, int]


class SeriesBatch(NamedTuple):
    """Series that have the same times, standard deviations and group labels.

    Attributes
    ----------
    series_indices
        The index of each series among all those of the file.
    time_indices
        The index of each sample among the file's times, of shape (samples,).
    y
        The values, of shape (samples, len(series_indices)).
    standard_deviations
        The standard deviation of each sample, of shape (samples,), if the file has them.
    group_labels
        The offset group or the subject of each sample, of shape (samples,), if there are any.
    """

    series_indices: list[int]
    time_indices: Array
    y: Array
    standard_deviations: Array | None = None
    group_labels: Array | None = None


@dataclass
class ParsedSeriesFile:
    """The contents of a long-format or wide-format file, before a time axis is chosen."""

    times: ParsedTimes
    #: Whether the layout allows several series, so that the results name each one.
    is_multi_series: bool
    #: The name of the worksheet, if the file is a spreadsheet.
    sheet_name: str | None
    series: list[SeriesMetadata] = field(default_factory=list)
    batches: list[SeriesBatch] = field(default_factory=list)


class TimeSeriesDataset:
    """The series of a file, with their times converted to coordinates on one axis.

    Parameters
    ----------
    parsed_file
        The file's contents. Its `series`, `is_multi_series` and `sheet_name` become attributes.
    parser
        The parser that read its times.
    epoch
        The time from which phases are measured, as the user wrote it, or None for the axis origin.

    Attributes
    ----------
    axis
        The axis that was inferred from the times.
    epoch
        The coordinate of the epoch on `axis`.
    x
        Every time in the file, in the working unit and relative to the epoch.
    rounding_step
        The step to which the times were rounded, or 0 if they appear exact.
    batches
        The file's batches, merged where they have the same design.
    """

    def __init__(
        self, parsed_file: ParsedSeriesFile, parser: TimeParser, epoch: str | None
    ) -> None:
        self._parser = parser
        self.series = parsed_file.series
        self.is_multi_series = parsed_file.is_multi_series
        self.sheet_name = parsed_file.sheet_name
        self.axis = infer_time_axis(parser.units, [parsed_file.times], parser.is_aperiodic)
        coordinates = self.axis.convert_times(parsed_file.times)
        self.rounding_step = self.axis.infer_rounding_step(coordinates)
        self.epoch = 0.0 if epoch is None else self._parse_epoch(epoch)
        self.x = coordinates - self.epoch
        self.batches = _merge_batches(parsed_file.batches, coordinates)

    def format_times(self, x: Array) -> list[Any]:
        """Return the times `x`, which are relative to the epoch, in the notation of the file."""
        return self.axis.format_times(x + self.epoch)

    def read_prediction_times(self, path: Path, specifiers: Sequence[str]) -> Array:
        """Return the times in another file, on this axis and relative to the epoch.

        `specifiers` select its time columns. Without any, or if the file has only one column, the
        first column is read. The file is in long format, regardless of `parser_options.wide`.
        """
        table = InputTable(path, replace(self._parser.parser_options, wide=False), [])
        if table.column_count == 1:
            specifiers = []
        (indices,) = select_columns(table, ColumnRequest(Option("x"), specifiers, default_index=0))
        (time_column,), _ = table.select_complete_rows([read_time_column(table, indices)])
        times = self._parser.parse_time_sequence(time_column, can_use_period_unit=True)
        return self.axis.convert_times(times) - self.epoch

    def _parse_epoch(self, text: str) -> float:
        """Return the coordinate of the epoch in `text`.

        Raise `InputError` if only one of the epoch and the times is a date, unless the epoch is a
        clock time or the times are Julian dates.
        """
        epoch = self._parser.parse_option(text, "--epoch")
        has_dates = self.axis.has_calendar_origin
        # A clock time is valid on any axis, and Julian dates may be mixed with dates.
        is_compatible = (
            isinstance(epoch, CalendarTimes) == has_dates
            or isinstance(epoch, ClockTimes)
            or self._parser.units.julian_date_format
        )
        if not is_compatible:
            expected = "date" if has_dates else "number"
            raise InputError(f"--epoch must be a {expected}, like the times")
        return float(self.axis.convert_times(epoch).item())


def _merge_batches(batches: list[SeriesBatch], x: Array) -> list[SeriesBatch]:
    """Return `batches`, merged where times in `x`, standard deviations and labels are equal."""
    if len(batches) <= 1:
        return batches
    groups: dict[tuple[bytes, ...], list[SeriesBatch]] = {}
    for batch in batches:
        arrays = x[batch.time_indices], batch.standard_deviations, batch.group_labels
        key = tuple(array.tobytes() for array in arrays if array is not None)
        groups.setdefault(key, []).append(batch)
    return [
        group[0]._replace(
            series_indices=[index for batch in group for index in batch.series_indices],
            y=np.hstack([batch.y for batch in group]),
        )
        for group in groups.values()
    ]
