"""Estimates and test statistics of all fitted series, as a table of series and a table of terms.

The column names are the keys of `trigdesign fit --json`. The tables are dictionaries of lists,
because a file can hold tens of thousands of series: a pandas `DataFrame` takes twice as long to
convert to records, and to assemble from the many small batches that missing values produce.
"""

from collections.abc import Sequence
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.analysis.fit.dataset import SeriesBatch, TimeSeriesDataset
from trigdesign.analysis.fit.series_fits import SeriesFits
from trigdesign.regression.inference.harmonic_terms import Term
from trigdesign.regression.inference.significance import compute_q_values
from trigdesign.rhythms.harmonic_regression import Rhythm
from trigdesign.rhythms.period_search import PeriodSearchResult

FitResultRow = dict[str, Any]
FitResultColumns = dict[str, list[Any]]


class FitResultTable:
    """The results of `fits`, with q-values across all series.

    Attributes
    ----------
    series_columns : dict of str to list
        One row per series, in file order. A series that could not be fitted has NaN in every
        column that depends on the model.
    term_columns : dict of str to list
        One row per harmonic term, sorted by series. The keys are the fields of `Term`.
    """

    def __init__(self, fits: SeriesFits) -> None:
        self._failure_messages = fits.failure_messages
        self.series_columns = _build_series_columns(fits)
        self.term_columns, term_series_indices = _build_term_columns(fits)
        # The terms of series i are rows `_term_offsets[i]` to `_term_offsets[i + 1]`, exclusive.
        self._term_offsets: list[int] = np.searchsorted(
            term_series_indices, np.arange(len(fits.dataset.series) + 1)
        ).tolist()

    def build_records(self, series_indices: Sequence[int] | None = None) -> list[FitResultRow]:
        """Return one dictionary for each series in `series_indices` (default: all series).

        A record has the keys of `series_columns`, a list of term records under "terms", and the
        error message under "problem" if the fit failed.
        """
        if series_indices is not None:
            return [self._build_record(index) for index in series_indices]
        terms = _convert_to_rows(self.term_columns)
        records = _convert_to_rows(self.series_columns)
        for record, (start, stop) in zip(records, pairwise(self._term_offsets), strict=True):
            record["terms"] = terms[start:stop]
        for series_index, message in self._failure_messages.items():
            records[series_index]["problem"] = message
        return records

    def join_series_and_terms(self, series_keys: Sequence[str]) -> FitResultColumns:
        """Return the left join of the series columns `series_keys` with all term columns.

        The result has one row per term. A series without terms has one row, with NaN in the
        term columns.
        """
        series_columns = {key: self.series_columns[key] for key in series_keys}
        term_counts = np.diff(self._term_offsets)
        if (term_counts == 1).all():
            return series_columns | self.term_columns
        row_series_indices = np.arange(len(term_counts)).repeat(term_counts.clip(1))
        padding_indices = np.array(self._term_offsets[:-1])[term_counts == 0]
        padded_term_columns = {
            key: np.insert(values, padding_indices, np.nan).tolist()
            for key, values in self.term_columns.items()
        }
        return _select_rows(series_columns, row_series_indices.tolist()) | padded_term_columns

    def select_most_significant(self, max_count: int) -> list[int]:
        """Return the indices of the `max_count` series with the lowest p-values, in that order.

        NaN sorts last. If there are at most `max_count` series, all indices are returned in file
        order.
        """
        p_values = self.series_columns["p_value"]
        if len(p_values) <= max_count:
            return list(range(len(p_values)))
        return list(np.argsort(p_values, kind="stable")[:max_count].tolist())

    def _build_record(self, series_index: int) -> FitResultRow:
        record = {key: values[series_index] for key, values in self.series_columns.items()}
        start, stop = self._term_offsets[series_index : series_index + 2]
        record["terms"] = _convert_to_rows(
            {key: values[start:stop] for key, values in self.term_columns.items()}
        )
        if series_index in self._failure_messages:
            record["problem"] = self._failure_messages[series_index]
        return record


def _build_series_columns(fits: SeriesFits) -> FitResultColumns:
    """Return the metadata, model statistics and q-value of every series, in file order."""
    blocks = [
        _build_batch_columns(fits.dataset, batch, model) for batch, model in fits.fitted_batches
    ]
    series_indices = [index for batch, _ in fits.fitted_batches for index in batch.series_indices]
    blocks.append({key: [np.nan] * len(fits.failure_messages) for key in blocks[0]})
    series_indices.extend(fits.failure_messages)

    metadata = fits.dataset.series
    columns: FitResultColumns = {
        "name": [series.name for series in metadata],
        "columns": [series.column_names for series in metadata],
        "left_out": [sum(series.excluded_row_counts.values()) for series in metadata],
        "reasons": [series.excluded_row_counts for series in metadata],
    }
    columns |= _concatenate_and_sort(blocks, np.array(series_indices))
    columns["q_value"] = compute_q_values(np.array(columns["p_value"])).tolist()
    return columns


def _build_term_columns(fits: SeriesFits) -> tuple[FitResultColumns, Array]:
    """Return the terms sorted by series, and the series index of each row."""
    # The empty block supplies the column names when no model has a term.
    blocks: list[FitResultColumns] = [{key: [] for key in Term._fields}]
    row_series_indices: list[int] = []
    for batch, model in fits.fitted_batches:
        for term in model.terms:
            blocks.append(_broadcast_to_columns(term._asdict(), len(batch.series_indices)))
            row_series_indices += batch.series_indices
    sort_keys = np.array(row_series_indices, int)
    return _concatenate_and_sort(blocks, sort_keys), np.sort(sort_keys)


def _build_batch_columns(
    dataset: TimeSeriesDataset, batch: SeriesBatch, model: Rhythm
) -> FitResultColumns:
    """Return the model statistics of one batch, with one row per series."""
    series_count = len(batch.series_indices)
    has_offsets = batch.group_labels is not None and model.dataset.subject_labels is None

    statistics = {
        "mean": model.coefficients[0],
        "mean_se": model.standard_errors[0],
        "rss": model.rss,
        "p_value": model.p_value,
        "r_squared": model.r_squared,
        "correlated": model.correlated,
        "inflation": model.inflation,
    }
    if has_offsets:
        statistics["groups_differ"] = model.groups_differ
    if model.dof and batch.standard_deviations is not None:
        statistics["chi2_per_dof"] = model.rss / model.dof
    if model.trend:
        statistics["trend"], statistics["trend_se"] = model.trend

    constants = _collect_batch_constants(dataset, batch, model)
    columns = {key: [value] * series_count for key, value in constants.items()}
    columns |= _broadcast_to_columns(statistics, series_count)
    if has_offsets:
        columns["first_group"] = model.dataset.group_labels[:1] * series_count
        columns["offsets"] = _build_offset_records(model, series_count)
    return columns


def _collect_batch_constants(
    dataset: TimeSeriesDataset, batch: SeriesBatch, model: Rhythm
) -> FitResultRow:
    """Return the results that are equal for all series of a batch."""
    x = dataset.x[batch.time_indices]
    axis = dataset.axis
    first_time, last_time, epoch, mean_time = dataset.format_times(
        np.array([x.min(), x.max(), 0, model.mean_time])
    )
    is_undated_clock = axis.uses_clock_format and not axis.has_calendar_origin
    constants: FitResultRow = {
        "n": len(x),
        "first": first_time,
        "last": last_time,
        "unit": axis.units.unit,
        "epoch": dataset.epoch if is_undated_clock else epoch,
        "order": int(model.space.degrees.max()),
        "dof": model.dof,
        "chi2_per_dof": None,  # Replaced by a value per series in a weighted fit.
        "too_short": model.too_short,
    }
    if dataset.sheet_name:
        constants["sheet"] = dataset.sheet_name
    if batch.group_labels is not None and model.dataset.subject_labels is not None:
        constants["subjects"] = len(set(batch.group_labels))
    if model.trend:
        constants["mean_at"] = mean_time
    if isinstance(model, PeriodSearchResult):
        constants["period"] = model.period
        constants["period_se"] = model.period_se
        constants["at_edge"] = model.at_edge
        constants["period_low"], constants["period_high"] = model.plausible
        constants["rivals"] = [peak._asdict() for peak in model.rivals]
    return constants


def _build_offset_records(model: Rhythm, series_count: int) -> list[list[FitResultRow]]:
    """Return, for each series, one record per group offset."""
    records_by_group = []
    for label, (offset, standard_error) in model.offsets.items():
        fields = {"name": label, "offset": offset, "offset_se": standard_error}
        records_by_group.append(_convert_to_rows(_broadcast_to_columns(fields, series_count)))
    return [[records[index] for records in records_by_group] for index in range(series_count)]


def _broadcast_to_columns(values: FitResultRow, row_count: int) -> FitResultColumns:
    """Convert scalars and arrays of shape (row_count,) to lists of Python scalars."""
    return {key: np.broadcast_to(value, row_count).tolist() for key, value in values.items()}


def _concatenate_and_sort(blocks: list[FitResultColumns], sort_keys: Array) -> FitResultColumns:
    """Concatenate the rows of `blocks`, and sort them stably by `sort_keys`."""
    columns = {key: list(chain.from_iterable(block[key] for block in blocks)) for key in blocks[0]}
    if (np.diff(sort_keys) >= 0).all():
        return columns
    return _select_rows(columns, np.argsort(sort_keys, kind="stable").tolist())


def _select_rows(columns: FitResultColumns, row_indices: list[int]) -> FitResultColumns:
    return {key: [values[index] for index in row_indices] for key, values in columns.items()}


def _convert_to_rows(columns: FitResultColumns) -> list[FitResultRow]:
    """Transpose columns into one dictionary per row, without a Python-level loop."""
    value_tuples = zip(*columns.values(), strict=True)
    return list(map(dict, map(zip, repeat(list(columns)), value_tuples)))
