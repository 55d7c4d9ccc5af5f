"""Learning curves: J, the bias, the error and the metrics against the sample count m.

J is the integrated variance of the fit, μ the number of parameters, and the bound a lower bound on
J over all designs. P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial
spaces, and P2 theirs on two-stage incremental active learning.
"""

import math
from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.figures.axes import (
    compute_leader_limit,
    compute_positive_range,
    configure_log_axis,
    scale_y_axis,
)
from trigdesign.study.figures.figure_style import FigureStyle, highlight_leaders
from trigdesign.study.figures.layout import FigureSpec, PanelRenderer, count_grid_columns
from trigdesign.study.figures.line_plots import draw_curves, draw_lower_bound
from trigdesign.study.figures.quantity_plot import QuantityPlot
from trigdesign.study.results.display_names import format_varied_values
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.simulation.quantities import EXPECTED_ERROR

_DECILE_COLUMNS = ("q10", "q90")
# From this sample count on, the default number of x tick labels would overlap.
_FEWER_TICKS_SAMPLE_COUNT = 10_000
# Between these multiples of μ, the error of least squares has a peak that may be many decades high.
_PEAK_RANGE = (0.6, 1.4)
# The panels of the bias figure end at this multiple of the J of a good design.
_MAX_ERROR_RATIO = 30
# The linear axes of J end at this multiple of it, as in the papers.
_MAX_VARIANCE_RATIO = 10
# Realized errors are thinned to about this many markers per scheme, so that lines stay visible.
_MAX_ERROR_MARKER_COUNT = 25


def format_scenario_title(result: ScenarioResult) -> str:
    """Return a title such as "Order 2 (μ = 5), noise = 4"."""
    title = f"Order {result.order} (μ = {result.parameter_count}){format_varied_values(result)}"
    return escape_plot_text(title)


def plot_generalization_error(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot the mean J for m ≥ μ on a linear axis, as in P1 Figure 3."""
    style = highlight_leaders(style, results)
    panels = [
        partial(_draw_linear_variance, _get_start_index(result), result, style)
        for result in results
    ]
    return FigureSpec(panels, style)


def plot_variance_curves(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot the mean J as in P2 Figure 2, and beside it the median: in full, and near the bound."""
    style = highlight_leaders(style, results)
    row_renderers = (
        partial(_draw_linear_variance, 0),
        _draw_full_variance_range,
        _draw_variance_near_bound,
    )
    panels = [partial(draw, result, style) for result in results for draw in row_renderers]
    return FigureSpec(panels, style, single_column_panels=panels[-len(row_renderers) :])


def plot_error_curves(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot each scenario's outcome against m, with 95% confidence bands."""
    style = highlight_leaders(style, results)
    panels = [
        partial(draw_learning_curves, result, style, result.outcome_name) for result in results
    ]
    return FigureSpec(panels, style)


def plot_metric_curves(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot the study's additional metrics against m, with a panel per scenario and metric."""
    style = highlight_leaders(style, results)
    metric_names = results[0].metric_names
    panels = [
        partial(draw_learning_curves, result, style, name)
        for result in results
        for name in metric_names
    ]
    return FigureSpec(
        panels,
        style,
        column_count=count_grid_columns(len(metric_names)),
        single_column_panels=panels[-len(metric_names) :],
    )


def plot_bias_variance(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot the last scenario's bias, its variance, and their sum with the realized errors."""
    result = results[-1]
    style = highlight_leaders(style, [result])

    def draw_with_dimension_line(draw_panel: PanelRenderer, axes: Axes) -> None:
        draw_panel(axes)
        _configure_sample_axis(result, axes)
        if result.parameter_count <= result.sample_count:
            axes.axvline(result.parameter_count, color="0.85", zorder=0)

    panels = [
        partial(draw_with_dimension_line, partial(draw, result, style))
        for draw in (_draw_bias, _draw_fit_variance, _draw_expected_and_realized_errors)
    ]
    return FigureSpec(panels, style, title=format_scenario_title(result))


def draw_learning_curves(
    result: ScenarioResult, style: FigureStyle, quantity_name: str, axes: Axes
) -> None:
    """Draw a quantity for every scheme, with 95% confidence bands and its lower bound.

    The curves start at m = μ, or at the first of the study's `checkpoints` if that is lower.
    """
    plot = QuantityPlot.from_options(result, quantity_name, style.options)
    start_index = min(_get_start_index(result), *(m - 1 for m in result.table_sizes))
    table = result.build_tidy_table(quantity_name, slice(start_index, None))
    lower_bound = plot.compute_lower_bound(result)
    is_peak = (table["m"] / result.parameter_count).between(*_PEAK_RANGE)
    regular_rows = table[~is_peak | (table["m"] == result.sample_count)]
    plot.configure_y_axis(axes, regular_rows, "m", table[plot.statistic], lower_bound)
    axes.set_title(format_scenario_title(result))
    _configure_sample_axis(result, axes)
    draw_curves(axes, table, "m", plot.statistic, style, plot.interval_columns)
    draw_lower_bound(axes, result.sample_counts, lower_bound)


def _configure_sample_axis(result: ScenarioResult, axes: Axes) -> None:
    """Label the x axis, and give it ticks at whole numbers."""
    axes.set_xlabel("Number of samples m")
    has_long_labels = result.sample_count >= _FEWER_TICKS_SAMPLE_COUNT
    axes.locator_params(
        "x", nbins=4 if has_long_labels else "auto", integer=True, steps=[1, 2, 5, 10]
    )


def _get_start_index(result: ScenarioResult) -> int:
    """Return the index of m = μ, or 0 if the scenario has no more than μ samples."""
    return result.parameter_count - 1 if result.sample_count > result.parameter_count else 0


def _compute_reference_variance(result: ScenarioResult) -> float:
    """Return the J of a good design at m = μ: the lowest of the bound and the schemes' medians.

    With fewer than μ samples, the full size is used. Only finite positive values count, and the
    result is 1 if there are none.
    """
    m_index = min(result.parameter_count, result.sample_count) - 1
    medians = [result.compute_median_variance(label)[m_index] for label in result.scheme_labels]
    min_variance, _ = compute_positive_range(result.variance_bound[m_index], medians)
    return min_variance


def _compute_error_axis_limit(result: ScenarioResult) -> float:
    """Return the upper y limit of the variance and error panels of the bias figure."""
    return _MAX_ERROR_RATIO * max(_compute_reference_variance(result), 1)


def _draw_bias(result: ScenarioResult, style: FigureStyle, axes: Axes) -> None:
    """Draw the bias, on a linear axis that is scaled to its largest initial value."""
    statistic = style.options.statistic or "median"
    table = result.build_tidy_table("bias")
    _, initial_bias = compute_positive_range(table.groupby("scheme")[statistic].first())
    y_limits = (-0.03 * initial_bias, 1.3 * initial_bias)
    axes.set(title=f"Bias ({statistic})", ylabel="Squared error", ylim=y_limits)
    draw_curves(axes, table, "m", statistic, style)


def _draw_fit_variance(result: ScenarioResult, style: FigureStyle, axes: Axes) -> None:
    """Draw the variance of each learner's fit, and the bound if it applies to all."""
    statistic = style.options.statistic or "median"
    table = result.build_tidy_table("fit_variance")
    scale_y_axis(axes, table[statistic], upper_limit=_compute_error_axis_limit(result))
    axes.set(title=f"Variance of the fit ({statistic})")
    draw_curves(axes, table, "m", statistic, style)
    if np.isfinite(result.compute_lower_bound("error")).any():
        draw_lower_bound(axes, result.sample_counts, result.variance_bound)


def _draw_expected_and_realized_errors(
    result: ScenarioResult, style: FigureStyle, axes: Axes
) -> None:
    """Draw the mean of bias + variance as lines, and the mean error of noisy fits as rings.

    A scheme that observes values has no line.
    """
    # Bias + variance is not the expected error if the points depend on the observed values.
    nonadaptive_labels = [
        label for label in result.scheme_labels if not result.scheme_metadata[label].observes
    ]
    expected = result.build_tidy_table(EXPECTED_ERROR)
    expected = expected[expected["scheme"].isin(nonadaptive_labels)]
    realized = result.build_tidy_table("error")
    upper_limit = _compute_error_axis_limit(result)
    scale_y_axis(axes, expected["mean"], realized["mean"], upper_limit=upper_limit)
    axes.set(title="Mean bias + variance (lines), noisy fits (rings)")
    draw_curves(axes, expected, "m", "mean", style)

    is_sparse = realized.groupby("scheme")["m"].transform("size") < _MAX_ERROR_MARKER_COUNT
    marker_stride = math.ceil(result.sample_count / _MAX_ERROR_MARKER_COUNT)
    has_marker = is_sparse | (realized["m"] % marker_stride == 0)
    realized = realized[has_marker & np.isfinite(realized["mean"])]
    colors = [style.lines[label].color for label in realized["scheme"]]
    sns.scatterplot(
        realized,
        x="m",
        y="mean",
        facecolor="none",
        edgecolor=colors,
        s=22,
        linewidth=0.8,
        legend=False,
        ax=axes,
    )
    axes.set(ylabel="")


def _draw_linear_variance(
    start_index: int, result: ScenarioResult, style: FigureStyle, axes: Axes
) -> None:
    """Draw J on a linear axis, from m = `start_index` + 1. The default is the papers' mean."""
    statistic = style.options.statistic or ("median" if result.has_failures else "mean")
    table = result.build_tidy_table("variance", slice(start_index, None))
    values = table[statistic]
    is_shown = values <= compute_leader_limit(table, "m", statistic)
    _, high = compute_positive_range(values[is_shown], result.variance_bound)
    axes.set(
        ylim=(0, min(1.08 * high, _MAX_VARIANCE_RATIO * _compute_reference_variance(result))),
        title=format_scenario_title(result),
        ylabel=f"Variance J\n({statistic})",
    )
    _draw_variance_with_bound(result, style, table, statistic, None, axes)


def _draw_full_variance_range(result: ScenarioResult, style: FigureStyle, axes: Axes) -> None:
    """Draw J from m = 1, with a band from the 10% to the 90% quantile."""
    statistic = style.options.statistic or "median"
    table = result.build_tidy_table("variance")
    scale_y_axis(axes, result.variance_bound, table[[statistic, *_DECILE_COLUMNS]])
    axes.set(title="Full range", ylabel=f"Variance J\n({statistic}, 10% to 90%)")
    _draw_variance_with_bound(result, style, table, statistic, _DECILE_COLUMNS, axes)


def _draw_variance_near_bound(result: ScenarioResult, style: FigureStyle, axes: Axes) -> None:
    """Draw J for m ≥ μ, on a logarithmic axis that is limited to good designs."""
    statistic = style.options.statistic or "median"
    table = result.build_tidy_table("variance", slice(_get_start_index(result), None))
    low, high = compute_positive_range(result.variance_bound, table[statistic])
    limit = max(_MAX_VARIANCE_RATIO * _compute_reference_variance(result), low)
    configure_log_axis(axes, 0.85 * low, 1.2 * min(limit, high))
    axes.set(title="Detail", ylabel=f"Variance J\n({statistic}, 10% to 90%)")
    _draw_variance_with_bound(result, style, table, statistic, _DECILE_COLUMNS, axes)


def _draw_variance_with_bound(
    result: ScenarioResult,
    style: FigureStyle,
    table: pd.DataFrame,
    y_column: str,
    band_columns: tuple[str, str] | None,
    axes: Axes,
) -> None:
    """Draw one statistic of J and the bound, on axes whose y limits are already set."""
    _configure_sample_axis(result, axes)
    if not result.scenario.noise["variance"]:  # Without noise, J is zero.
        axes.set(yscale="linear", ylim=(-0.05, 1))
    draw_curves(axes, table, "m", y_column, style, band_columns)
    draw_lower_bound(axes, result.sample_counts, result.variance_bound)
