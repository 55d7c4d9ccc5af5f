"""Parsing of the options and files of the commands `design` and `score` onto one time axis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, Option, require_positive_number
from trigdesign.analysis.plan.windows import SamplingWindows, WindowEndpoints
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.tables.selection import ColumnRequest, select_columns
from trigdesign.io.tables.sentinels import reject_sentinels
from trigdesign.io.tables.table import InputTable
from trigdesign.io.time.axis_inference import infer_time_axis
from trigdesign.io.time.column_merging import read_time_column
from trigdesign.io.time.parsing import NumericTimes, ParsedTimes, TimeParser
from trigdesign.io.time.units import PeriodUnits

# The heading of the only column in a schedule that `design` writes.
_SCHEDULE_HEADING = "time"


@dataclass(frozen=True)
class ConstraintOptions:
    """The options of the commands `design` and `score` that define the model and feasible times.

    Times and durations are text, as the user wrote them.

    Attributes
    ----------
    order
        The number of harmonics.
    file
        The schedule to score, or None if one is to be planned.
    existing
        A file of times that have already been measured.
    candidates
        A file of the only times that may be chosen.
    x
        The time columns. Each file uses those that it has.
    error
        The column of standard deviations in `existing` and `candidates`.
    sd
        The standard deviation of a sample that has none in a file.
    within
        The allowed windows, each as START..END or as the path of a file.
    step
        The spacing of the grid of allowed times.
    span
        The available duration, from 0 or from the last existing time.
    trend
        Whether the model includes a linear trend.
    offset_at
        The times at which the mean level has a step change.
    predict_at
        The times at which the prediction variance is to be minimized.
    """

    order: int = 1
    file: Path | None = None
    existing: Path | None = None
    candidates: Path | None = None
    x: list[str] | None = None
    error: str | None = None
    sd: float | None = None
    within: list[str] | None = None
    step: str | None = None
    span: str | None = None
    trend: bool = False
    offset_at: list[str] | None = None
    predict_at: list[str] | None = None


class _TimesFile(NamedTuple):
    """The complete rows of a file of times."""

    times: ParsedTimes
    standard_deviations: Array | None


class PlanningInput:
    """The times in `ConstraintOptions`, as coordinates on a common axis, and their noise variances.

    Parameters
    ----------
    units
        The periods and the working unit.
    parser_options
        The overrides of format detection, which apply to every file.
    options
        The options and the paths of the files.

    Attributes
    ----------
    axis
        The axis that was inferred from all the times.
    is_aperiodic
        Whether the model distinguishes one cycle from the next.
    windows
        The allowed windows.
    offset_times, prediction_times
        The coordinates of `options.offset_at` and `options.predict_at`.
    scored_times, existing_times, candidate_times
        The coordinates in each file, or an empty array if there is no such file.
    scored_time_column
        The cells of the schedule to score, for error messages, or None.
    existing_variances, candidate_variances
        The noise variance of each existing and each candidate time.
    default_standard_deviation
        The standard deviation of a sample that has none in a file.
    uses_median_standard_deviation
        Whether that default is the median over the existing samples.
    excluded_row_counts
        The number of incomplete rows in all files, keyed by the reason.
    """

    def __init__(
        self, units: PeriodUnits, parser_options: ParserOptions, options: ConstraintOptions
    ) -> None:
        _validate_options(options)
        self._options = options
        self.is_aperiodic = units.is_period_range or options.trend or bool(options.offset_at)
        self._parser = parser = TimeParser(units, parser_options, self.is_aperiodic)

        # Reading a file updates these two attributes.
        self.excluded_row_counts: Counter[str] = Counter()
        self._unmatched_specifiers = set(options.x or [])
        existing = self._read_times_file(options.existing)
        candidates = self._read_times_file(options.candidates)
        scored = self._read_times_file(options.file, read_errors=False)
        if self._unmatched_specifiers and len(options.x or []) > 1:
            specifier = min(self._unmatched_specifiers)
            raise InputError(f"--x {specifier} is a column of none of the files")
        endpoints = [WindowEndpoints.from_option(text, parser) for text in options.within or []]
        offsets = [parser.parse_option(text, "--offset-at") for text in options.offset_at or []]
        targets = [parser.parse_option(text, "--predict-at") for text in options.predict_at or []]

        all_times = [file.times for file in (existing, candidates) if file]
        for window in endpoints:
            all_times += [window.starts, window.ends]
        all_times += offsets + targets
        if scored:
            # It comes last, so that the axis has the origin with which the schedule was planned.
            all_times.append(scored.times)
        self.axis = infer_time_axis(units, all_times, self.is_aperiodic)

        self.windows = SamplingWindows.from_endpoints(self.axis, endpoints)
        # The tolerance keeps a sample at the time of a step change after it, despite roundoff.
        self.offset_times = [
            self.axis.convert_times(time).item() - self.windows.tolerance for time in offsets
        ]
        self.prediction_times = [self.axis.convert_times(time).item() for time in targets]
        self.scored_time_column = scored.times.column if scored else None
        self.scored_times = self._convert_scored_times(scored)
        self.existing_times = self._convert_times(existing)
        self.candidate_times = self._convert_times(candidates)

        self.uses_median_standard_deviation = (
            options.sd is None and bool(options.error) and not candidates
        )
        self.default_standard_deviation = self._choose_default_standard_deviation(existing)
        self.existing_variances = self._compute_variances(existing)
        self.candidate_variances = self._compute_variances(candidates)

    def _read_times_file(self, path: Path | None, read_errors: bool = True) -> _TimesFile | None:
        """Return the complete rows of the file, or None if `path` is None.

        Standard deviations are read only if `read_errors`. The incomplete rows are added to
        `excluded_row_counts`, and the matched `x` columns are recorded.
        """
        if path is None:
            return None
        parser_options = self._parser.parser_options
        table = InputTable(path, parser_options, self._options.x or [])
        has_errors = read_errors and self._needs_error_column(table)
        time_indices, error_indices = select_columns(
            table,
            ColumnRequest(Option("x"), self._choose_time_specifiers(table), default_index=0),
            ColumnRequest(Option("error"), [self._options.error] if has_errors else []),
        )
        columns = [read_time_column(table, time_indices, error_indices)]
        columns += [table.read_column(index) for index in error_indices]
        (time_column, *error_columns), excluded_row_counts = table.select_complete_rows(columns)
        self.excluded_row_counts += excluded_row_counts

        standard_deviations = None
        if error_columns:
            standard_deviations = error_columns[0].parse_standard_deviations()
            reject_sentinels(standard_deviations[:, None], error_columns, parser_options.keep)
        is_schedule = table.column_names == [_SCHEDULE_HEADING]
        times = self._parser.parse_time_sequence(time_column, can_use_period_unit=is_schedule)
        return _TimesFile(times, standard_deviations)

    def _choose_time_specifiers(self, table: InputTable) -> Sequence[str | None]:
        """Return the `x` columns that `table` has, and record them as matched.

        The result is empty if the table's only column contains the times. Without `x` it is the
        column "time", or else [None], for which `select_columns` raises `InputError`.
        """
        specifiers = self._options.x or []
        matched_specifiers = list(filter(table.has_column, specifiers))
        self._unmatched_specifiers -= set(matched_specifiers)
        if table.column_count == 1 and (matched_specifiers or not specifiers):
            return []
        if table.column_count == 1 and table.column_names in (None, [_SCHEDULE_HEADING]):
            # A schedule from `design`, or a bare list of times, substitutes for any `x`.
            self._unmatched_specifiers.clear()
            return []
        if specifiers:
            # If none matches, the first is reported as unknown.
            return matched_specifiers or specifiers[:1]
        return [_SCHEDULE_HEADING if table.has_column(_SCHEDULE_HEADING) else None]

    def _needs_error_column(self, table: InputTable) -> bool:
        """Return whether standard deviations are to be read from `table`."""
        options = self._options
        if not options.error:
            return False
        # If the candidates have the column, the existing times may use the default instead.
        has_separate_candidates = options.candidates not in (table.path, None)
        is_optional = has_separate_candidates and (table.column_count == 1 or options.sd)
        return not is_optional or table.has_column(options.error)

    def _convert_times(self, file: _TimesFile | None) -> Array:
        """Return the coordinates of the times in `file`, or an empty array if it is None."""
        return self.axis.convert_times(file.times) if file else np.zeros(0)

    def _convert_scored_times(self, file: _TimesFile | None) -> Array:
        """Return the coordinates of the schedule to score, which may be in the windows' unit."""
        is_bounded = self._options.span or len(self.windows.absolute_intervals)
        if (
            file
            and is_bounded
            and isinstance(file.times, NumericTimes)
            and file.times.can_use_period_unit
        ):
            # The times must lie within the bounds, which verifies their unit. They are therefore
            # converted like an option's value, without the check of their magnitude.
            times = replace(file.times, is_from_option=not self.axis.has_calendar_origin)
            return self.axis.convert_times(times)
        return self._convert_times(file)

    def _choose_default_standard_deviation(self, existing: _TimesFile | None) -> float:
        """Return the option `sd`, or else the median over the existing samples, or else 1."""
        if self._options.sd is not None:
            return require_positive_number(self._options.sd, "--sd")
        deviations = existing.standard_deviations if existing else None
        if self.uses_median_standard_deviation and deviations is not None:
            return float(np.median(deviations))
        return 1.0

    def _compute_variances(self, file: _TimesFile | None) -> Array:
        """Return the noise variance of each row, from the file or else from the default."""
        if file and file.standard_deviations is not None:
            return file.standard_deviations**2
        row_count = len(file.times.values) if file else 0
        return np.full(row_count, self.default_standard_deviation**2)


def _validate_options(options: ConstraintOptions) -> None:
    """Raise `InputError` if `error` has no file to apply to, or `step` is set with `candidates`."""
    if options.error and not (options.candidates or options.existing):
        raise InputError("--error needs --candidates or --existing; otherwise give --sd")
    if options.step and options.candidates:
        raise InputError("--step and --candidates both list the allowed times; give one")
