"""The figure of growth.csv and laws.csv: two measures of performance against μ.

μ is the number of parameters, J the integrated variance of the fit to m samples, and the bound a
lower bound on J over all designs. The measures are J at m = μ relative to the bound, and the
smallest m at which J is within twice the bound.
"""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.figures.axes import (
    LOG_X_MARGIN,
    configure_log_axis,
    scale_y_axis,
    select_panel_items,
)
from trigdesign.study.figures.figure_style import FigureStyle, highlight_leaders
from trigdesign.study.figures.layout import FigureSpec, PanelRenderer
from trigdesign.study.figures.line_plots import annotate_panel, draw_curves
from trigdesign.study.results.display_names import format_varied_values
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.tables.growth import (
    LOG10_EXCESS,
    SAMPLES_WITHIN_2X,
    SCALING_LAWS,
    GrowthCurve,
    group_order_sweeps,
)

_PANEL_TITLES = {
    LOG10_EXCESS: "J at m = μ",
    SAMPLES_WITHIN_2X: "Samples to come within 2× of the bound",
}
_Y_LABELS = {
    LOG10_EXCESS: "log₁₀(J / bound)",
    SAMPLES_WITHIN_2X: "Samples per parameter, m/μ",
}


def plot_scaling_laws(results: list[ScenarioResult], style: FigureStyle) -> FigureSpec:
    """Plot each scheme's medians and fitted laws, with a row per combination of varied values.

    At most three combinations are shown. If `group_order_sweeps` finds none, the figure has only a
    note.
    """
    style = highlight_leaders(style, results)
    groups = group_order_sweeps(results)
    if not groups:
        draw_note = partial(annotate_panel, text="No bound is known at three orders")
        return FigureSpec([draw_note], style._replace(lines={}))
    panels: list[PanelRenderer] = [
        partial(_draw_growth_curves, group, quantity_name, style)
        for group in select_panel_items(groups)
        for quantity_name in SCALING_LAWS
    ]
    title = "Medians with 95% intervals. The wide lines are fitted scaling laws."
    return FigureSpec(
        panels, style, column_count=len(SCALING_LAWS), panel_size=(4.4, 3.6), title=title
    )


def _draw_growth_curves(
    results: list[ScenarioResult], quantity_name: str, style: FigureStyle, axes: Axes
) -> None:
    """Draw one quantity against μ for every scheme, with its fitted law as a translucent line."""
    curves = [GrowthCurve(results, label, quantity_name) for label in style.lines]
    x = curves[0].parameter_counts

    def normalize_values(values: Array, parameter_counts: Array) -> Array:
        """Divide sample counts by `parameter_counts`, and return an excess unchanged."""
        return values / parameter_counts if quantity_name == SAMPLES_WITHIN_2X else values

    frames = []
    for curve in curves:
        median, low, high = normalize_values(curve.compute_medians(), x)
        columns = {"scheme": curve.scheme_label, "x": x, "median": median, "low": low, "high": high}
        frames.append(pd.DataFrame(columns))
    table = pd.concat(frames, ignore_index=True)

    configure_log_axis(axes, x.min() / LOG_X_MARGIN, x.max() * LOG_X_MARGIN, "x")
    if quantity_name == LOG10_EXCESS:
        _configure_excess_axis(axes, table[["median", "high"]].replace(np.inf, 0).max().max())
    else:
        scale_y_axis(axes, table[["median", "high"]], [1])
    title_suffix = escape_plot_text(format_varied_values(results[0]))
    axes.set(
        title=_PANEL_TITLES[quantity_name] + title_suffix,
        xlabel="Number of parameters μ",
        ylabel=_Y_LABELS[quantity_name],
    )
    draw_curves(axes, table, "x", "median", style, ("low", "high"))

    for curve in curves:
        if fit := curve.fit_scaling_law():
            first_result, last_result = fit.endpoint_results
            law_x = np.geomspace(first_result.parameter_count, last_result.parameter_count)
            law_y = normalize_values(fit.predict_values(law_x), law_x)
            color = style.lines[curve.scheme_label].color
            axes.plot(law_x, law_y, color=color, alpha=0.35, linewidth=3.5)


def _configure_excess_axis(axes: Axes, max_excess: float) -> None:
    """Give the y axis a symmetric log scale, which can show the excess of zero at the bound."""
    axes.set_yscale("symlog", linthresh=1, linscale=0.4)
    upper_limit = 1.5 * max(max_excess, 1)
    ticks = [tick for tick in (0, 1, 3, 10, 30, 100, 300, 1000, 3000) if tick < upper_limit]
    axes.set_yticks(ticks, list(map(str, ticks)))
    axes.set_ylim(-0.15, upper_limit)
