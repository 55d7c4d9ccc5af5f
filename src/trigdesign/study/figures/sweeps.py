"""Figures of a quantity against the order, a varied key of the study or a varied scheme option.

J is the integrated variance of the fit, m the number of samples and μ the number of parameters.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.config.sweeps import format_label_suffix, format_sweep_value
from trigdesign.study.figures.axes import (
    configure_sweep_axis,
    has_categorical_x_axis,
    select_panel_items,
)
from trigdesign.study.figures.figure_style import FigureStyle, highlight_leaders
from trigdesign.study.figures.layout import FigureSpec, PanelRenderer, count_grid_columns
from trigdesign.study.figures.line_plots import draw_curves, draw_lower_bound, draw_point_estimates
from trigdesign.study.figures.quantity_plot import QuantityPlot
from trigdesign.study.results.display_names import format_varied_values
from trigdesign.study.results.scenario_results import ScenarioResult, select_common_outcome

# Draws the panel of one sweep, given the quantity, the figure's style and the axes.
type _SweepRenderer = Callable[[QuantityPlot, FigureStyle, Axes], None]

# For each value of the option `x`, the axis label and a scenario's coordinate.
_ORDER_AXES: dict[str, tuple[str, Callable[[ScenarioResult], int]]] = {
    "order": ("Order", lambda result: result.order),
    "dimension": ("Number of parameters μ", lambda result: result.parameter_count),
    "m": ("Number of samples m", lambda result: result.sample_count),
}
# Half the width of a category's lower bound, in units of the spacing between categories.
_CATEGORY_HALF_WIDTH = 0.4


def plot_order_sweep(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot J at m = μ against the order, for up to three combinations of varied values.

    A panel shows the outcome at the full size instead if the option `x` is set, or if one of its
    scenarios has fewer than μ samples, no noise or the outcome "error".
    """
    style = highlight_leaders(style, results)
    panels = [
        partial(_draw_order_sweep, group, style)
        for group in select_panel_items(_group_by_varied_values(results))
    ]
    return FigureSpec(panels, style)


def plot_parameter_sweeps(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot the outcome and the metrics at the highest order and the full size.

    There is a row for each sweep of a varied key or option, and a column for each quantity.
    """
    highest_order = results[-1].order
    results = [result for result in results if result.order == highest_order]
    renderers = list(_iter_key_renderers(results))
    if renderers or style.options.highlight:  # The variants of an option are points, not curves.
        style = highlight_leaders(style, results)
    renderers += _iter_option_renderers(results)
    plots = [
        QuantityPlot.from_options(results[0], name, style.options)
        for name in (select_common_outcome(results), *results[0].metric_names)
    ]
    panels: list[PanelRenderer] = [
        partial(draw_sweep, plot, style) for draw_sweep in renderers for plot in plots
    ]
    return FigureSpec(
        panels,
        style,
        column_count=count_grid_columns(len(plots)),
        single_column_panels=panels[:: len(plots)],
    )


def _group_by_varied_values(
    results: list[ScenarioResult], ignored_key: str | None = None
) -> list[list[ScenarioResult]]:
    """Return the groups of scenarios that agree in every varied key but `ignored_key`."""
    groups = defaultdict(list)
    for result in results:
        groups[format_varied_values(result, ignored_key)].append(result)
    return list(groups.values())


def _iter_key_renderers(results: list[ScenarioResult]) -> Iterator[_SweepRenderer]:
    """Yield a sweep of each varied key, for up to three combinations of the other keys."""
    for key in results[0].varied_values:
        for group in select_panel_items(_group_by_varied_values(results, key)):
            yield partial(_draw_key_sweep, key, group)


def _iter_option_renderers(results: list[ScenarioResult]) -> Iterator[_SweepRenderer]:
    """Yield a sweep of each option that a shown scheme varies, for up to three scenarios."""
    first = results[0]
    option_names = dict.fromkeys(
        name for label in first.scheme_labels for name in first.scheme_metadata[label].swept
    )
    for option_name in option_names:
        for result in select_panel_items(results):
            yield partial(_draw_option_sweep, option_name, result)


def _draw_order_sweep(results: list[ScenarioResult], style: FigureStyle, axes: Axes) -> None:
    """Draw one panel of `plot_order_sweep`. For per-input orders, μ replaces the order."""
    x_name = style.options.x or "order"
    if x_name == "order" and not all(isinstance(result.order, int) for result in results):
        x_name = "dimension"
    x_label, get_coordinate = _ORDER_AXES[x_name]
    x = configure_sweep_axis(axes, x_name, list(map(get_coordinate, results)))
    shows_saturated_variance = not style.options.x and all(
        result.sample_count >= result.parameter_count and result.outcome_name != "error"
        for result in results
    )
    if shows_saturated_variance:
        name, title = "variance", "At m = μ"
        sizes = [result.parameter_count for result in results]
    else:
        name, title = select_common_outcome(results), "At the full size"
        sizes = [result.sample_count for result in results]
    axes.set(title=escape_plot_text(title + format_varied_values(results[0])), xlabel=x_label)
    plot = QuantityPlot.from_options(results[0], name, style.options)
    _draw_scenario_sweep(results, sizes, x, plot, style, axes)


def _draw_key_sweep(
    key: str, results: list[ScenarioResult], plot: QuantityPlot, style: FigureStyle, axes: Axes
) -> None:
    """Draw a quantity at the full size against the varied `key`."""
    x = configure_sweep_axis(axes, key, [result.varied_values[key] for result in results])
    axes.set_title(_format_sweep_title(results, key))
    _draw_scenario_sweep(results, [result.sample_count for result in results], x, plot, style, axes)


def _draw_scenario_sweep(
    results: list[ScenarioResult],
    sizes: list[int],
    x: Array,
    plot: QuantityPlot,
    style: FigureStyle,
    axes: Axes,
) -> None:
    """Draw each scenario's quantity at its entry of `sizes`, at its entry of `x`."""
    frames, bounds = [], []
    for result, m, position in zip(results, sizes, x, strict=True):
        frames.append(result.build_tidy_table(plot.name, [m - 1]).assign(x=position))
        bounds.append(plot.compute_lower_bound(result)[m - 1])
    table = pd.concat(frames, ignore_index=True)
    _configure_y_axis(axes, table, plot, bounds)
    if has_categorical_x_axis(axes):
        draw_point_estimates(axes, table, plot.statistic, style, plot.interval_columns)
        for position, bound in zip(x, bounds, strict=True):
            segment = position + _CATEGORY_HALF_WIDTH * np.array([-1, 1])
            draw_lower_bound(axes, segment, np.full(2, bound))
    else:
        draw_curves(axes, table, "x", plot.statistic, style, plot.interval_columns)
        draw_lower_bound(axes, np.sort(x), np.array(bounds)[x.argsort()])


def _draw_option_sweep(
    option_name: str, result: ScenarioResult, plot: QuantityPlot, style: FigureStyle, axes: Axes
) -> None:
    """Draw a quantity at the full size against a scheme option.

    Each variant is a point with an error bar. If the option is a number, a line joins the variants
    that differ only in it. Schemes that do not vary the option are horizontal lines.
    """
    value_by_label = {
        label: result.scheme_metadata[label].swept[option_name]
        for label in result.scheme_labels
        if option_name in result.scheme_metadata[label].swept
    }
    # The values may be unhashable, so they are identified by their text.
    value_by_text = {format_sweep_value(value): value for value in value_by_label.values()}
    x = configure_sweep_axis(axes, option_name, list(value_by_text.values()))
    position_by_text = dict(zip(value_by_text, x, strict=True))
    axes.set_title(_format_sweep_title([result]))

    table = result.build_tidy_table(plot.name, [-1])
    bound = plot.compute_lower_bound(result)[-1]
    is_variant = table["scheme"].isin(value_by_label)
    variants = table[is_variant]
    variants["x"] = [
        position_by_text[format_sweep_value(value_by_label[label])] for label in variants["scheme"]
    ]
    _configure_y_axis(axes, table.assign(x=0), plot, [bound])
    draw_point_estimates(axes, variants, plot.statistic, style, plot.interval_columns)
    is_categorical = has_categorical_x_axis(axes)
    x_range = np.array(axes.get_xlim() if is_categorical else (x.min(), x.max()))
    references = table[~is_variant].merge(pd.DataFrame({"x": x_range}), how="cross")
    draw_curves(axes, references, "x", plot.statistic, style, plot.interval_columns)
    draw_lower_bound(axes, x_range, np.full(2, bound))
    if is_categorical:
        return

    def format_series_key(label: str) -> str:
        """Return text that is equal for variants that differ only in the plotted option."""
        metadata = result.scheme_metadata[label]
        return str((metadata.family, format_label_suffix(metadata.swept | {option_name: None})))

    variants = variants.sort_values("x")
    for _, rows in variants.groupby(variants["scheme"].map(format_series_key)):
        axes.plot(rows["x"], rows[plot.statistic], color="0.5", linewidth=0.8, zorder=1.9)


def _configure_y_axis(
    axes: Axes, table: pd.DataFrame, plot: QuantityPlot, bounds: ArrayLike
) -> None:
    """Scale and label the y axis for the estimates and intervals in `table`, and for `bounds`."""
    low_column, high_column = plot.interval_columns
    # An unbounded interval starts at zero, which is no value of the quantity.
    nonzero_lows = table[low_column][table[low_column] != 0]
    plot.configure_y_axis(
        axes, table, "x", table[plot.statistic], table[high_column], nonzero_lows, bounds
    )


def _format_sweep_title(results: list[ScenarioResult], swept_key: str | None = None) -> str:
    """Return the order, the fixed varied values and the sample count, as a panel's title."""
    sizes = {result.sample_count for result in results}
    size = f"m = {sizes.pop()}" if len(sizes) == 1 else "full size"
    varied_values = format_varied_values(results[0], swept_key)
    return escape_plot_text(f"Order {results[0].order}{varied_values}, {size}")
