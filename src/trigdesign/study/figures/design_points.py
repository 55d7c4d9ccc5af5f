"""Scatter plots of each scheme's sample points, over a gray map of the noise variance."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.figures.figure_style import FigureStyle
from trigdesign.study.figures.layout import FigureSpec
from trigdesign.study.figures.line_styles import LineStyle
from trigdesign.study.results.display_names import format_varied_values
from trigdesign.study.results.scenario_results import ScenarioResult

_NOISE_COLORMAP = LinearSegmentedColormap.from_list("noise", ["white", "0.85"])
# This fraction of the largest variance is added to all, so that zero has a finite logarithm.
_RELATIVE_VARIANCE_OFFSET = 1e-6
# More points are rasterized, since the PDF would be slow to write and to open.
_MAX_VECTOR_POINT_COUNT = 5000


def plot_design_points(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot the first seed's design in the last scenario, with one panel per scheme.

    With one input, points are plotted against their index. Otherwise the first two inputs are
    shown.
    """
    result = results[-1]
    title = f"Order {result.order}{format_varied_values(result)}, first seed."
    has_nested_scheme = any(result.nested_by_label[label] for label in result.scheme_labels)
    if has_nested_scheme and result.sample_count > result.parameter_count:
        title += f" In a nested design, points after the first {result.parameter_count} are hollow."
    if variances := result.plot_metadata["variances"]:
        low, high = np.nanmin(variances), np.nanmax(variances)
        title += f" Shading shows the noise variance, from {low:.3g} to {high:.3g}."
    panels = [partial(_draw_scheme_points, result, *item) for item in style.lines.items()]
    # Two rows of three are more balanced than a row of five and a row of one.
    column_count = 3 if len(panels) == 6 else min(len(panels), 5)
    return FigureSpec(
        panels,
        style._replace(lines={}),
        column_count=column_count,
        panel_size=(2.6, 2.8),
        title=escape_plot_text(title),
    )


def _draw_scheme_points(result: ScenarioResult, label: str, line: LineStyle, axes: Axes) -> None:
    """Draw one scheme's design, over the map of the noise variance if there is one.

    In a nested design, the points after the first `result.parameter_count` are hollow.
    """
    points = result.get_values("design", label)
    axis_labels = result.plot_metadata["names"]
    axis_ranges = np.array(result.plot_metadata["sides"])
    if len(axis_labels) == 1:
        axis_labels = [*axis_labels, "Sample number"]
        axis_ranges = np.vstack([axis_ranges, [0, result.sample_count + 1]])
        y = result.sample_counts
    else:
        y = points[:, 1]

    if variances := result.plot_metadata["variances"]:
        log_variances = np.log(np.add(variances, _RELATIVE_VARIANCE_OFFSET * np.nanmax(variances)))
        extent = tuple(axis_ranges.ravel())
        axes.imshow(log_variances, _NOISE_COLORMAP, aspect="auto", origin="lower", extent=extent)

    marker_style = {
        "s": np.clip(45 / np.sqrt(result.sample_count), 1.8, 4) ** 2,
        "linewidth": 0.5,
        "edgecolor": line.color,
        "rasterized": result.sample_count > _MAX_VECTOR_POINT_COUNT,
    }
    filled_count = result.parameter_count if result.nested_by_label[label] else result.sample_count
    table = pd.DataFrame({"x": points[:, 0], "y": y})
    # Markers of one style are drawn as one path, which is much faster than a `hue` mapping.
    for is_filled, rows in table.groupby(result.sample_counts <= filled_count):
        face_color = line.color if is_filled else "white"
        sns.scatterplot(
            rows, x="x", y="y", color=face_color, zorder=1 + is_filled, ax=axes, **marker_style
        )

    x_limits, y_limits = axis_ranges + 0.03 * np.diff(axis_ranges) * [-1, 1]
    axes.set(
        title=escape_plot_text(line.name),
        xlabel=escape_plot_text(axis_labels[0]),
        ylabel=escape_plot_text(axis_labels[1]),
        xlim=x_limits,
        ylim=y_limits,
    )
