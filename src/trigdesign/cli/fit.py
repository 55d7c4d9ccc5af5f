"""The `trigdesign fit` command, and the columns of the files that it writes."""

from argparse import Namespace
from math import nan
from pathlib import Path
from typing import Any

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign._utils.fast_imports import disable_garbage_collection
from trigdesign.analysis.fit.dataset import ColumnOptions
from trigdesign.analysis.fit.result_table import FitResultTable
from trigdesign.analysis.fit.series_fits import FitOptions, SeriesFits
from trigdesign.cli.arguments import build_dataclass_from_options
from trigdesign.cli.fit_report import format_multi_series_report, format_single_series_report
from trigdesign.cli.output import (
    OutputColumn,
    OutputColumns,
    print_json,
    validate_output_paths,
    write_columns,
)
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.time.units import PeriodUnits
lazy from trigdesign.analysis.plots.fit import plot_fits

_TERM_DESCRIPTIONS = {
    "period": "period of the term; empty for the mean, which is in the column cos",
    "cos": "coefficient of cos(2π(x − epoch)/period)",
    "cos_se": "its standard error",
    "sin": "coefficient of sin(2π(x − epoch)/period)",
    "sin_se": "its standard error",
    "amplitude": "half the distance from trough to peak",
    "amplitude_se": "its standard error",
    "peak": "time of the first peak after the epoch",
    "peak_se": "its standard error",
    "amplitude_low": "lower limit of the amplitude's 95% interval",
    "amplitude_high": "its upper limit",
    "peak_low": "lower limit of the peak's 95% interval",
    "peak_high": "its upper limit",
}
_SERIES_DESCRIPTIONS = {
    "name": "name of the series",
    "n": "number of its samples",
    "p_value": "p-value for the null hypothesis of no rhythm",
    "q_value": "false discovery rate",
    "r_squared": "fraction of the variance that the fit explains",
    "mean": "mean",
    "mean_se": "its standard error",
    "trend": "slope per unit of time",
    "trend_se": "its standard error",
    "period_se": "standard error of the estimated period",
}
_PREDICTION_DESCRIPTIONS = {
    "name": _SERIES_DESCRIPTIONS["name"],
    "time": "time",
    "fit": "fitted value",
    "se": "standard error of the fitted value",
    "lower": "lower limit of its 95% confidence interval",
    "upper": "upper limit of its 95% confidence interval",
}
# Limits the memory of the predictions table, which is built in full before it is written.
_MAX_PREDICTION_ROWS = 10**7


@disable_garbage_collection()
def run_fit_command(options: Namespace) -> None:
    """Fit every series in `options.file`, write the requested files, and print the results."""
    validate_output_paths(options)
    if options.at and not options.predictions:
        raise InputError("--at needs --predictions FILE")
    fits = SeriesFits(
        options.file,
        PeriodUnits(options.period, options.x_unit),
        build_dataclass_from_options(ParserOptions, options),
        build_dataclass_from_options(ColumnOptions, options),
        build_dataclass_from_options(FitOptions, options),
    )
    results = FitResultTable(fits)
    is_multi_series = fits.dataset.is_multi_series
    first_batch, _ = fits.fitted_batches[0]
    (first_record,) = results.build_records(first_batch.series_indices[:1])
    if is_multi_series:
        metadata = {"epoch": first_record["epoch"], "unit": first_record["unit"]}
    else:
        metadata = first_record

    if options.predictions:
        columns = _build_prediction_columns(fits, options.at, options.x)
        write_columns(options.predictions, columns, metadata)
    if options.output:
        if is_multi_series:
            columns = _build_multi_series_columns(results)
        else:
            columns = _build_single_series_columns(results)
        write_columns(options.output, columns, metadata)
    if options.plot:
        plot_fits(options.plot, fits, results)

    if options.json and is_multi_series:
        print_json({"series": results.build_records()}, indent=None)
    elif options.json:
        print_json({key: value for key, value in first_record.items() if key != "q_value"})
    elif is_multi_series:
        print(format_multi_series_report(fits, results))
    else:
        print(format_single_series_report(fits, results))


def _build_single_series_columns(results: FitResultTable) -> OutputColumns:
    """Return one row for the mean, stored as a cosine coefficient, and one row per term."""
    (mean,) = results.series_columns["mean"]
    (mean_standard_error,) = results.series_columns["mean_se"]
    mean_row = {"cos": mean, "cos_se": mean_standard_error}
    return {
        key: OutputColumn(description, [mean_row.get(key, nan), *results.term_columns[key]])
        for key, description in _TERM_DESCRIPTIONS.items()
    }


def _build_multi_series_columns(results: FitResultTable) -> OutputColumns:
    """Return one row per term of each series, with the statistics of the series repeated."""
    descriptions = _SERIES_DESCRIPTIONS | _TERM_DESCRIPTIONS | {"period": "period of the term"}
    series_keys = [key for key in _SERIES_DESCRIPTIONS if key in results.series_columns]
    return {
        key: OutputColumn(descriptions[key], values)
        for key, values in results.join_series_and_terms(series_keys).items()
    }


def _build_prediction_columns(
    fits: SeriesFits, times_path: Path | None, time_column_names: list[str]
) -> OutputColumns:
    """Return the fitted curves with 95% intervals, at the times in `times_path` or on a grid.

    Series that could not be fitted are omitted. Raise `InputError` if the series count times the
    first series' time count exceeds `_MAX_PREDICTION_ROWS`.
    """
    dataset = fits.dataset
    series_indices = [
        index for index in range(len(dataset.series)) if index not in fits.failure_messages
    ]
    requested_times = None
    if times_path:
        requested_times = dataset.read_prediction_times(times_path, time_column_names)

    def get_prediction_times(series_index: int) -> Array:
        if requested_times is None:
            return fits.build_prediction_grid(series_index)
        return requested_times

    row_count = len(series_indices) * len(get_prediction_times(series_indices[0]))
    if row_count > _MAX_PREDICTION_ROWS:
        raise InputError(
            f"--predictions is limited to {_MAX_PREDICTION_ROWS:,} rows, but would have "
            f"{row_count:,}; give fewer times with --at"
        )

    columns: dict[str, list[Any]] = {key: [] for key in _PREDICTION_DESCRIPTIONS}
    for series_index in series_indices:
        x = get_prediction_times(series_index)
        _, model = fits.get_series_fit(series_index)
        columns["name"] += [dataset.series[series_index].name] * len(x)
        columns["time"] += dataset.format_times(x)
        columns["fit"] += model.predict(x).tolist()
        columns["se"] += model.std(x).tolist()
        lower, upper = model.interval(x)
        columns["lower"] += lower.tolist()
        columns["upper"] += upper.tolist()
    if not dataset.is_multi_series:
        del columns["name"]
    return {
        key: OutputColumn(_PREDICTION_DESCRIPTIONS[key], values) for key, values in columns.items()
    }
