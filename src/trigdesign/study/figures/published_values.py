"""The figure that shows which schemes and eigenvalue cutoffs reproduce the published means of J.

J is the integrated variance of the fit, with as many samples as parameters.
"""

from functools import partial

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from trigdesign._utils.theme import FOREGROUND_COLOR, escape_plot_text
from trigdesign.study.figures.axes import compute_positive_range, configure_log_axis
from trigdesign.study.figures.figure_style import FigureStyle
from trigdesign.study.figures.layout import FigureSpec, PanelRenderer
from trigdesign.study.figures.line_styles import get_method_color
from trigdesign.study.papers.published_values import (
    PUBLISHED_VARIANCES,
    ReproductionResult,
    is_published_scenario,
    iter_reproduction_results,
)
from trigdesign.study.results.scenario_results import ScenarioResult

# A narrower figure, such as the column version, gets shorter labels and fewer ticks.
_MIN_FULL_LABEL_WIDTH_INCHES = 4


def plot_published_comparison(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot bootstrap intervals for a mean of ten trials, with one panel per published method.

    The papers' scenario is shown. If the study lacks it, the last scenario is shown, without the
    published values.
    """
    result = next(filter(is_published_scenario, results), results[-1])
    reproductions = _select_reproductions(result)
    panels: list[PanelRenderer] = []
    height_ratios = []
    for method in PUBLISHED_VARIANCES:
        if group := [item for item in reproductions if item.method == method]:
            panels.append(partial(_draw_bootstrap_intervals, group, is_published_scenario(result)))
            height_ratios.append(len(group) + 1)
    if not panels:
        panels = [Axes.set_axis_off]
        height_ratios = [1]
    return FigureSpec(
        panels,
        style._replace(lines={}),
        column_count=1,
        panel_size=(9, 0.7 + 0.24 * sum(height_ratios) / len(height_ratios)),
        title=f"Mean of ten trials of J at m = {result.parameter_count}: median and central 95%",
        height_ratios=height_ratios,
    )


def _select_reproductions(result: ScenarioResult) -> list[ReproductionResult]:
    """Return every scheme's exact J, and a selection of its truncated-SVD variants.

    Those are all cutoffs of each method's first scheme and, for the other schemes, any cutoff that
    is consistent with the published value although the exact J is not.
    """
    reproductions = list(iter_reproduction_results(result))
    consistent_names = {item.display_name for item in reproductions if item.is_consistent}
    selected = []
    for reproduction in reproductions:
        label = reproduction.scheme_label
        is_exact = reproduction.display_name == label
        is_first_of_method = label == result.find_labels_by_method(reproduction.method)[0]
        agrees_only_with_cutoff = reproduction.is_consistent and label not in consistent_names
        if is_exact or is_first_of_method or agrees_only_with_cutoff:
            selected.append(reproduction)
    return selected


def _draw_bootstrap_intervals(
    reproductions: list[ReproductionResult], show_published: bool, axes: Axes
) -> None:
    """Draw one horizontal interval per reproduction, all of which have the same method."""
    method = reproductions[0].method
    published_variance = PUBLISHED_VARIANCES[method]
    color = get_method_color(method)
    quantiles = [reproduction.bootstrap_quantiles for reproduction in reproductions]
    low, high = compute_positive_range(published_variance, quantiles)
    x_min, x_max = low / 3, high * 3
    configure_log_axis(axes, x_min, x_max, "x")

    table = pd.DataFrame(quantiles, columns=["low", "median", "high"])
    table = table.clip(x_min, x_max).reset_index()
    axes.hlines(table["index"], table["low"], table["high"], color=color)
    face_colors = [
        to_rgb(color if reproduction.is_consistent and show_published else "white")
        for reproduction in reproductions
    ]
    sns.scatterplot(
        table,
        x="median",
        y="index",
        facecolor=face_colors,
        edgecolor=color,
        linewidth=1,
        zorder=3,
        ax=axes,
    )

    is_narrow = axes.figure.bbox.width / axes.figure.dpi < _MIN_FULL_LABEL_WIDTH_INCHES
    names = [reproduction.display_name for reproduction in reproductions]
    if is_narrow:
        names = [name.replace("eigenvalues below", "λ <") for name in names]
    font_size = "x-small" if is_narrow else "small"
    tick_stride = 3 if is_narrow else 1
    axes.set_yticks(range(len(names)), list(map(escape_plot_text, names)), size=font_size)
    axes.set_xticks(axes.get_xticks()[::tick_stride])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="", ylabel="")
    if show_published:
        axes.axvline(published_variance, color=FOREGROUND_COLOR, linewidth=1)
        axes.set_title(f"Published: {published_variance:,g} (line).\nFilled dots agree with it.")
