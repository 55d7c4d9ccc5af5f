"""The text report of `trigdesign fit`: a summary of (label, text) rows and a table of terms."""

from collections import Counter
from collections.abc import Iterator
from math import ceil, isfinite, isnan, log10
from typing import NamedTuple

import numpy as np

from trigdesign._utils.table_formats import format_plain_table
from trigdesign.analysis.fit.result_table import FitResultRow, FitResultTable
from trigdesign.analysis.fit.series_fits import SeriesFits
from trigdesign.cli.output import format_exclusion_reasons
from trigdesign.rhythms.period_search import MIN_PLAUSIBLE_LIKELIHOOD_RATIO

# The report lists at most this many series, so that it fits on about one screen.
_MAX_LISTED_SERIES = 40
# The conventional false discovery rate, below which a series is counted as rhythmic.
_Q_VALUE_THRESHOLD = 0.05
# A peak interval that covers this fraction of the period is the whole cycle, up to rounding error.
_FULL_CYCLE_FRACTION = 0.999
# An estimated period has at least as many significant digits as the other estimates.
_MIN_PERIOD_DIGITS = 5
# Further digits of an estimated period would be rounding error.
_MAX_PERIOD_DIGITS = 12

_INDEPENDENT_NOISE_TEXT = "assume independent noise (--independent-errors)"
_SHORT_RECORD_TEXT = "too short to detect serial correlation"
_FOOTNOTE = "Each term is amplitude · cos(2π(x − epoch − peak)/period). ± is one standard error."


class _TermCells(NamedTuple):
    """The formatted table cells of one harmonic term."""

    period: str
    amplitude: str
    amplitude_interval: str
    peak: str
    peak_interval: str


def format_single_series_report(fits: SeriesFits, results: FitResultTable) -> str:
    """Return the report of one series: its input, model, goodness of fit and terms."""
    (record,) = results.build_records()
    summary_rows = [
        *_iterate_input_rows(fits),
        *_iterate_model_rows(fits, record),
        *_iterate_goodness_of_fit_rows(fits, record),
    ]
    header = ["Period", "Amplitude", "95% interval", "Peak", "95% interval"]
    term_rows = [_format_term(fits, term) for term in record["terms"]]
    return "\n\n".join(
        [format_plain_table(summary_rows), format_plain_table([header, *term_rows]), _FOOTNOTE]
    )


def format_multi_series_report(fits: SeriesFits, results: FitResultTable) -> str:
    """Return a summary of all series, and a table of those with the lowest p-values."""
    names = results.series_columns["name"]
    rhythmic_count = sum(
        q_value < _Q_VALUE_THRESHOLD for q_value in results.series_columns["q_value"]
    )
    counts = f"{len(names)}; {rhythmic_count} are significant at q < {_Q_VALUE_THRESHOLD}"
    summary_rows = [("Series", counts), *_iterate_input_rows(fits)]
    if fits.failure_messages:
        series_index, message = min(fits.failure_messages.items())
        failures = f"{len(fits.failure_messages)}, such as {names[series_index]!r}: {message}"
        summary_rows.append(("Not fitted", failures))
    summary_rows.append(("Errors", _describe_multi_series_errors(fits, results)))

    estimate_titles = ["Mean", "Trend"] if fits.fit_options.trend else ["Mean"]
    table_rows = [["Name", "n", "p", "q", "R²", *estimate_titles, "Period", "Amplitude", "Peak"]]
    for record in results.build_records(results.select_most_significant(_MAX_LISTED_SERIES)):
        table_rows += _iterate_series_rows(fits, record)

    footnote = _FOOTNOTE
    if len(names) > _MAX_LISTED_SERIES:
        footnote = (
            f"These are the {_MAX_LISTED_SERIES} with the lowest p-values. "
            f"--output and --json include all series.\n{_FOOTNOTE}"
        )
    return "\n\n".join([format_plain_table(summary_rows), format_plain_table(table_rows), footnote])


def _iterate_series_rows(fits: SeriesFits, record: FitResultRow) -> Iterator[list[str]]:
    """Yield one table row per term. Only the first row has the statistics of the series."""
    series_cells = [" ".join(record["name"].split())]
    if "problem" not in record:
        series_cells.append(str(record["n"]))
        for key in ("p_value", "q_value", "r_squared"):
            series_cells.append("" if isnan(record[key]) else f"{record[key]:.2g}")
        series_cells.append(_format_estimate(record, "mean"))
        if fits.fit_options.trend:
            series_cells.append(_format_estimate(record, "trend"))
    if not record["terms"]:
        yield [*series_cells, "", "", ""]
    for term in record["terms"]:
        term_cells = _format_term(fits, term)
        yield [*series_cells, term_cells.period, term_cells.amplitude, term_cells.peak]
        series_cells = [""] * len(series_cells)


def _iterate_input_rows(fits: SeriesFits) -> Iterator[tuple[str, str]]:
    """Yield the sheet, the columns, the sample count with the time range, and the epoch."""
    dataset = fits.dataset
    if dataset.sheet_name:
        yield "Sheet", repr(dataset.sheet_name)
    column_names = dict.fromkeys(name for series in dataset.series for name in series.column_names)
    yield "Columns", ", ".join(map(repr, column_names))

    excluded_row_counts = Counter[str]()
    for series in dataset.series:
        if series.excluded_row_counts:
            excluded_row_counts.update(series.excluded_row_counts)
    exclusions = format_exclusion_reasons(excluded_row_counts)
    sample_count = sum(batch.y.size for batch, _ in fits.fitted_batches)
    first_time, last_time, epoch = dataset.format_times(
        np.array([dataset.x.min(), dataset.x.max(), 0])
    )
    yield "Samples", f"{sample_count}, from {first_time} to {last_time}{exclusions}"

    is_undated_clock = dataset.axis.uses_clock_format and not dataset.axis.has_calendar_origin
    yield "Epoch", "midnight" if is_undated_clock and not dataset.epoch else str(epoch)


def _iterate_model_rows(fits: SeriesFits, record: FitResultRow) -> Iterator[tuple[str, str]]:
    """Yield the order, any estimated period, the mean, the trend and the group offsets."""
    order = record["order"]
    yield "Order", f"{order} (selected)" if fits.fit_options.order == "auto" else str(order)
    if fits.units.is_period_range:
        yield from _iterate_period_rows(fits, record)

    mean = _format_estimate(record, "mean", significant_digits=6)
    if "offsets" in record:
        mean += f", of {record['first_group']!r}"
    reference_time = record.get("mean_at")
    if isinstance(reference_time, float):
        mean += f", at {reference_time:.10g}"
    elif reference_time is not None:
        mean += f", at {reference_time.split('.')[0]}"  # Without fractions of a second.
    yield "Mean", mean

    if "trend" in record:
        time_unit = fits.units.unit or "unit of time"
        yield "Trend", f"{_format_estimate(record, 'trend')} per {time_unit}"
    for offset in record.get("offsets", []):
        yield "Offset", f"{_format_estimate(offset, 'offset')}, of {offset['name']!r}"


def _iterate_period_rows(fits: SeriesFits, record: FitResultRow) -> Iterator[tuple[str, str]]:
    """Yield the estimated period, the other periodogram peaks, and the plausible range."""
    units = fits.units
    period = record["period"]
    standard_error = record["period_se"]
    digit_count = _MAX_PERIOD_DIGITS
    if standard_error > 0:
        resolved_digits = ceil(log10(period / standard_error)) + 2
        digit_count = min(max(resolved_digits, _MIN_PERIOD_DIGITS), _MAX_PERIOD_DIGITS)
    estimate = units.format_quantity(period, digit_count)
    estimate += _format_standard_error(standard_error, units.unit)
    if record["at_edge"]:
        estimate += "; at an endpoint of the range, so widen --period"
    yield "Period", estimate

    for peak in record["rivals"]:
        if peak["odds"] >= MIN_PLAUSIBLE_LIKELIHOOD_RATIO:
            likelihood = f"likelihood ratio {peak['odds']:.2g}"
        else:
            likelihood = "rejected"
        peak_period = units.format_quantity(peak["period"], digit_count)
        yield "Alternative", f"{peak_period}, with R² {peak['r_squared']:.3g}: {likelihood}"

    # The limits are moved outward by one unit in the last digit, so that they print differently.
    margin = 10 ** (1 - digit_count)
    limits = record["period_low"] * (1 - margin), record["period_high"] * (1 + margin)
    period_range = "..".join(
        units.format_quantity(limit, digit_count + 1).replace(" ", "") for limit in limits
    )
    yield "Plausible", f"plan with design --period {period_range} --existing FILE --span TIME"


def _iterate_goodness_of_fit_rows(
    fits: SeriesFits, record: FitResultRow
) -> Iterator[tuple[str, str]]:
    """Yield the residual standard deviation or reduced χ², the noise model and the test.

    Without residual degrees of freedom, the only row says so. A p-value of NaN omits the test.
    """
    dof = record["dof"]
    if not dof:
        yield "Residual SD", "undefined: there are no residual degrees of freedom"
        return
    residual_std = (record["rss"] / dof) ** 0.5
    dof_text = f"on {dof} degrees of freedom"
    if record["chi2_per_dof"] is None:
        yield "Residual SD", f"{residual_std:.4g} {dof_text}"
    else:
        is_absolute = fits.fit_options.absolute_errors
        scaling = "unscaled" if is_absolute else f"scaled by {residual_std:.3g}"
        yield "χ²/dof", f"{residual_std**2:.4g} {dof_text}; errors are {scaling}"
    yield "Errors", _describe_single_series_errors(fits, record)

    p_value = record["p_value"]
    if not isnan(p_value):
        significance = f"p = {p_value:.2g}" if p_value else "p < 1e-300"
        if fits.units.is_period_range:
            significance += ", corrected for the period search"
        yield "Rhythm", f"{significance}; R² = {record['r_squared']:.4g}"


def _describe_single_series_errors(fits: SeriesFits, record: FitResultRow) -> str:
    """Return the noise model of the standard errors, as a predicate of the subject "Errors"."""
    if "subjects" in record:
        return f"use the between-subject variance of {record['subjects']} subjects"
    if fits.fit_options.independent_errors:
        return _INDEPENDENT_NOISE_TEXT
    factor = f"{record['inflation']:.2g}"
    relation = "match" if factor == "1" else f"are {factor} times"
    inflation = f"{relation} the classical standard errors"
    if record.get("groups_differ"):
        return f"{inflation}, since the groups' rhythms differ; --subject tests their mean"
    if record["correlated"]:
        return f"allow for serial correlation or shared noise, and {inflation}"
    if record["too_short"]:
        return f"{inflation}; the series is {_SHORT_RECORD_TEXT}"
    return f"allow for correlated or heteroscedastic noise, and {inflation}"


def _describe_multi_series_errors(fits: SeriesFits, results: FitResultTable) -> str:
    """Return the noise model, with the counts of correlated and of short series."""
    if fits.has_subjects:
        return "use the between-subject variance"
    if fits.fit_options.independent_errors:
        return _INDEPENDENT_NOISE_TEXT
    correlated_count = results.series_columns["correlated"].count(True)
    short_count = results.series_columns["too_short"].count(True)
    description = (
        f"allow for correlated or heteroscedastic noise; {correlated_count} show correlation"
    )
    if short_count:
        description += f"; {short_count} are {_SHORT_RECORD_TEXT}"
    return description


def _format_term(fits: SeriesFits, term: FitResultRow) -> _TermCells:
    """Return the cells of `term`.

    The peak is "none" at zero amplitude, and its interval is "whole cycle" if it covers the cycle.
    """
    units = fits.units
    # Relative to an explicit epoch, a peak time is a duration and not a clock time.
    format_peak = (
        units.format_quantity if fits.fit_options.epoch else fits.dataset.axis.format_phase
    )
    if term["amplitude"]:
        peak = format_peak(term["peak"]) + _format_standard_error(term["peak_se"], units.unit)
    else:
        peak = "none"
    if term["peak_high"] - term["peak_low"] < _FULL_CYCLE_FRACTION * term["period"]:
        peak_interval = f"{format_peak(term['peak_low'])} to {format_peak(term['peak_high'])}"
    else:
        peak_interval = "whole cycle"
    return _TermCells(
        period=units.format_quantity(term["period"]),
        amplitude=_format_estimate(term, "amplitude"),
        amplitude_interval=f"{term['amplitude_low']:.4g} to {term['amplitude_high']:.4g}",
        peak=peak,
        peak_interval=peak_interval,
    )


def _format_estimate(record: FitResultRow, key: str, significant_digits: int = 5) -> str:
    """Return `record[key]` followed by its standard error, `record[key + "_se"]`."""
    return f"{record[key]:.{significant_digits}g}" + _format_standard_error(record[f"{key}_se"])


def _format_standard_error(standard_error: float, unit: str | None = None) -> str:
    """Return a suffix such as " ± 0.12 h", or "" if `standard_error` is not finite."""
    if not isfinite(standard_error):
        return ""
    return f" ± {standard_error:.2g} {unit or ''}".rstrip()
