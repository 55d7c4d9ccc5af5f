"""Figures for `trigdesign fit --plot`: folded data, time series, residuals and periodogram."""

from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import FOREGROUND_COLOR, PALETTE, escape_plot_text, open_figure
from trigdesign.analysis.fit.result_table import FitResultTable
from trigdesign.analysis.fit.series_fits import SeriesFits
from trigdesign.analysis.plots.ticks import (
    compute_phase_ticks,
    configure_time_axis,
    convert_to_plot_coordinates,
    format_axis_label,
)
from trigdesign.rhythms.period_search import PeriodSearchResult

# Larger samples are subsampled at random, to limit the rendering time.
_MAX_MARKERS = 20_000
# Above this count, error bars would overlap: they are omitted, and the markers are rasterized.
_MAX_ERROR_BARS = 500
# A multi-series figure shows at most this many series, so that it fits on one page.
_MAX_PANELS = 12
_PANELS_PER_ROW = 3
# Longer series names are truncated to the width of a panel.
_MAX_TITLE_LENGTH = 40
# Without a common period to fold at, the detail panel shows this many of the longest periods.
_DETAIL_PERIOD_COUNT = 6
# The periodogram is downsampled to the maximum in each of this many bins, which keeps its peaks.
_PERIODOGRAM_BIN_COUNT = 3000
# Above this number of cycles in a panel, the fitted curve would hide the data.
_MAX_RESOLVED_CYCLES = 40


def plot_fits(path: Path, fits: SeriesFits, results: FitResultTable) -> None:
    """Write the figure of `fits` to `path`.

    A single series is shown folded and against time, with its residuals. A multi-series file gets
    one folded panel for each of the most significant series.
    """
    if fits.dataset.is_multi_series:
        _plot_multi_series(path, fits, results)
    else:
        _plot_single_series(path, _SeriesPlotter(fits, 0))


def _plot_multi_series(path: Path, fits: SeriesFits, results: FitResultTable) -> None:
    """Write one panel for each of the at most `_MAX_PANELS` most significant fitted series."""
    series_indices = [
        index
        for index in results.select_most_significant(_MAX_PANELS)
        if index not in fits.failure_messages
    ]
    if not series_indices:
        first_batch, _ = fits.fitted_batches[0]
        series_indices = first_batch.series_indices[:1]
    panel_count = len(series_indices)
    series_count = len(fits.dataset.series)
    row_count = ceil(panel_count / _PANELS_PER_ROW)
    column_count = min(panel_count, _PANELS_PER_ROW)
    with open_figure([path], 1 + 3.3 * column_count, 0.8 + 2.4 * row_count) as figure:
        for panel_number, series_index in enumerate(series_indices, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number)
            _SeriesPlotter(fits, series_index).plot_cycle_detail(axes)
            name = results.series_columns["name"][series_index]
            q_value = results.series_columns["q_value"][series_index]
            axes.set_title(f"{escape_plot_text(name[:_MAX_TITLE_LENGTH])}: q = {q_value:.2g}")
        if panel_count < series_count:
            figure.suptitle(
                f"The {panel_count} of {series_count:,} series with the lowest p-values"
            )
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _plot_single_series(path: Path, plotter: _SeriesPlotter) -> None:
    """Write the detail and time series panels, their residuals, and any periodogram."""
    layout = [["detail", "series"], ["detail residuals", "series residuals"]]
    row_heights = [3, 1.3]
    if isinstance(plotter.model, PeriodSearchResult):
        layout.append(["periodogram", "periodogram"])
        row_heights.append(1.8)
    with open_figure([path], 10.5, 0.8 + sum(row_heights)) as figure:
        panels = figure.subplot_mosaic(layout, height_ratios=row_heights)  # type: ignore[arg-type]
        for name, plot_panel in (
            ("detail", plotter.plot_cycle_detail),
            ("series", plotter.plot_time_series),
        ):
            axes = panels[name]
            residual_axes = panels[f"{name} residuals"]
            residual_axes.sharex(axes)
            plot_panel(axes, residual_axes)
            axes.label_outer()
            axes.set(xlabel="", ylabel=plotter.y_label)
            axes.tick_params(labelleft=True)
        if isinstance(plotter.model, PeriodSearchResult):
            plotter.plot_periodogram(panels["periodogram"], plotter.model)
        handles, labels = panels["detail"].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside upper center", ncols=3)


class _SeriesPlotter:
    """Plots the panels of one fitted series, with group offsets subtracted from the data."""

    def __init__(self, fits: SeriesFits, series_index: int) -> None:
        batch, self.model = fits.get_series_fit(series_index)
        self._time_axis = fits.dataset.axis
        self._epoch = fits.dataset.epoch
        self._x = fits.dataset.x[batch.time_indices]
        self._standard_deviations = batch.standard_deviations
        self._residuals = batch.y[:, 0] - self.model.predict(self.model.dataset.points)
        # Predictions without group labels are at the level of the first group.
        self._y = self._residuals + self.model.predict(self._x)
        value_column_name = fits.dataset.series[series_index].column_names[1]
        self.y_label = escape_plot_text(value_column_name)
        if self.model.offsets:
            self.y_label += ", minus offsets"

    def plot_cycle_detail(self, axes: Any, residual_axes: Any = None) -> None:
        """Plot the detrended data folded at the common period, or else the first few periods."""
        model = self.model
        units = self._time_axis.units
        x = self._x
        period = model.period if isinstance(model, PeriodSearchResult) else units.common_period
        if not period:
            end = min(x.min() + _DETAIL_PERIOD_COUNT * max(units.periods), x.max())
            self._plot_time_range(axes, residual_axes, end)
            axes.set_title("Start of the series")
            return

        # The cycle at the mean time is least affected by the trend and by error in the period.
        cycle_start = model.mean_time // period * period
        slope = model.trend.value if model.trend else 0.0
        grid = cycle_start + np.linspace(0, period, 1000)
        self._plot_fitted_curve(axes, grid - cycle_start, grid, slope * (grid - model.mean_time))
        detrended_y = self._y - slope * (x - model.mean_time)
        self._plot_samples(axes, residual_axes, x % period, detrended_y, np.isfinite(x))
        self._configure_phase_axis(residual_axes or axes, period)
        axes.set(title="Folded, detrended" if slope else "Folded", ylabel=self.y_label)

    def plot_time_series(self, axes: Any, residual_axes: Any) -> None:
        """Plot the data, the fitted curve and the residuals over the whole time range."""
        self._plot_time_range(axes, residual_axes, self._x.max())
        axes.set_title("Full series")

    def plot_periodogram(self, axes: Any, model: PeriodSearchResult) -> None:
        """Plot the fraction of variance explained at each period, and mark the estimate."""
        periods, power = model.periodogram
        bin_starts = np.unique(np.geomspace(1, len(power), _PERIODOGRAM_BIN_COUNT).astype(int)) - 1
        bin_maxima = np.maximum.reduceat(power, bin_starts)
        axes.plot(periods[bin_starts], bin_maxima, color=PALETTE[0], linewidth=0.8)
        axes.axvline(model.period, color=PALETTE[3], linestyle=":", zorder=0)
        x_label = format_axis_label("Period", self._time_axis)
        axes.set(xlabel=x_label, ylabel="Fraction of variance explained", ylim=0)
        if periods[0] > 10 * periods[-1]:  # The periods descend, here by more than a decade.
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=12))
            axes.xaxis.set_major_formatter("{x:g}")

    def _configure_phase_axis(self, axes: Any, period: float) -> None:
        """Label the x axis with clock times if phase zero is midnight, else with numbers."""
        units = self._time_axis.units
        ticks, tick_labels = compute_phase_ticks(self._time_axis, 0, period)
        if self._time_axis.uses_clock_format and units.is_daily and not self._epoch:
            x_label = "Time of day"
        else:
            tick_labels = [f"{tick:g}" for tick in ticks]
            x_label = f"Time in the cycle of {units.format_quantity(period)}"
            if self._epoch:
                x_label += ", from the epoch"
        axes.set_xticks(ticks, tick_labels)
        axes.set_xlabel(x_label)

    def _plot_time_range(self, axes: Any, residual_axes: Any, end: float) -> None:
        """Plot the data and the fitted curve against time, from the first sample to `end`."""
        start = self._x.min()
        cycle_count = (end - start) / self.model.space.term_periods.min(initial=np.inf)
        grid = np.linspace(start, end, int(np.clip(16 * cycle_count, 500, 50_000)))
        grid_coordinates = convert_to_plot_coordinates(self._time_axis, grid + self._epoch)
        is_dense = cycle_count > _MAX_RESOLVED_CYCLES
        self._plot_fitted_curve(axes, grid_coordinates, grid, trend=0.0, is_dense=is_dense)
        sample_coordinates = convert_to_plot_coordinates(self._time_axis, self._x + self._epoch)
        self._plot_samples(axes, residual_axes, sample_coordinates, self._y, self._x <= end)
        configure_time_axis(residual_axes or axes, self._time_axis, start, end)
        axes.set_ylabel(self.y_label)

    def _plot_fitted_curve(
        self, axes: Any, coordinates: Array, x: Array, trend: Array | float, is_dense: bool = False
    ) -> None:
        """Plot the predictions at `x`, minus `trend`, with any finite 95% confidence band.

        `coordinates` are the horizontal positions of `x`. A dense curve is translucent and has no
        band, so that the data remain visible.
        """
        if is_dense:
            style = {"linewidth": 0.5, "alpha": 0.35, "zorder": 1}
        else:
            style = {"linewidth": 1.3, "zorder": 3}
        predictions = self.model.predict(x) - trend
        axes.plot(coordinates, predictions, color=PALETTE[3], label="fit", **style)
        if is_dense:
            return
        band = np.array(self.model.interval(x)) - trend
        if np.isfinite(band).all():
            lower, upper = band
            axes.fill_between(
                coordinates, lower, upper, color=PALETTE[3], alpha=0.3, lw=0, label="95% band"
            )

    def _plot_samples(
        self, axes: Any, residual_axes: Any, coordinates: Array, y: Array, sample_mask: Array
    ) -> None:
        """Plot the samples in `sample_mask`, and their residuals if `residual_axes` is set.

        At most `_MAX_MARKERS` are plotted, chosen at random with a fixed seed. Error bars are
        omitted above `_MAX_ERROR_BARS` samples.
        """
        indices = np.random.default_rng(0).permutation(np.flatnonzero(sample_mask))[:_MAX_MARKERS]
        is_sparse = len(indices) <= _MAX_ERROR_BARS
        error_bars = None
        if is_sparse and self._standard_deviations is not None:
            error_bars = self._standard_deviations[indices]
        style: dict[str, Any] = {
            "fmt": "o",
            "color": FOREGROUND_COLOR,
            "alpha": 0.6,
            "elinewidth": 0.5,
            "markeredgewidth": 0,
            "markersize": 3.5 if is_sparse else 1.5,
            "rasterized": not is_sparse,
            "zorder": 2,
            "yerr": error_bars,
        }
        axes.errorbar(coordinates[indices], y[indices], label="data", **style)
        if residual_axes:
            residual_axes.errorbar(coordinates[indices], self._residuals[indices], **style)
            residual_axes.axhline(0, color=PALETTE[3], linewidth=1)
            residual_axes.set_ylabel("Residual")
