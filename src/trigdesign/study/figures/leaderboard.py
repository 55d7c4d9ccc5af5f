"""The workflow stage that plots a leaderboard: efficiency against sample count, and CPU time.

Efficiency is the lower bound divided by the outcome, m the number of samples and μ the number of
parameters.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.figures.axes import compute_positive_range, configure_log_axis
from trigdesign.study.figures.figure_style import FigureStyle, build_figure_style, select_leaders
from trigdesign.study.figures.layout import FigureSpec, PanelRenderer, save_figure
from trigdesign.study.figures.learning_curves import draw_learning_curves
from trigdesign.study.figures.line_plots import draw_curves, draw_lower_bound
from trigdesign.study.figures.line_styles import LineStyleMap
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.results.display_names import format_varied_values
from trigdesign.study.simulation.quantities import get_location_statistic
from trigdesign.study.tables.leaderboard import (
    LeaderboardEntry,
    iter_leaderboard_entries,
    rank_schemes,
)


def run_stage(output: Path, study_names: list[str], job: JobContext) -> None:
    """Plot an efficiency panel for each scenario of `study_names`, and one panel of CPU times.

    `output` is the PNG file in the leaderboard's figure directory.
    """
    entries = list(iter_leaderboard_entries(output.parents[1], study_names, job))
    style = build_figure_style([entry.result for entry in entries], FigureOptions())
    timings = pd.concat(
        pd.DataFrame({"scheme": entry.result.scheme_labels, "seconds": entry.design_seconds})
        for entry in entries
    )
    leaders = [
        select_leaders(entry.result, [row["scheme"] for row in rank_schemes(entry)])
        for entry in entries
    ]
    efficiency_panels: list[PanelRenderer] = [
        partial(_draw_efficiency_curves, entry, style.highlight_schemes(labels))
        for entry, labels in zip(entries, leaders, strict=True)
    ]
    spec = FigureSpec(
        [*efficiency_panels, partial(_draw_design_times, timings, style.lines)],
        style.highlight_schemes(set().union(*leaders)),
        panel_size=(4.2, 3.6),
        single_column_panels=efficiency_panels,
    )
    save_figure(output, spec)


def _draw_efficiency_curves(entry: LeaderboardEntry, style: FigureStyle, axes: Axes) -> None:
    """Draw the efficiency against m/μ or, without a positive bound, the outcome against m."""
    result = entry.result
    lower_bound = result.compute_lower_bound(result.outcome_name)
    if lower_bound[-1] > 0:
        table = result.build_tidy_table(result.outcome_name)
        outcomes = table[get_location_statistic(result.outcome_name)]
        table = table.assign(
            oversampling=table["m"] / result.parameter_count,
            efficiency=lower_bound[table["m"] - 1] / outcomes,
        )
        axes.set(xlabel="Samples per parameter, m/μ", ylabel="Efficiency")
        axes.set(ylim=(0, 1.04 * np.fmax(table["efficiency"].max(), 1)))
        draw_curves(axes, table, "oversampling", "efficiency", style)
        max_oversampling = result.sample_count / result.parameter_count
        draw_lower_bound(axes, np.array([1, max_oversampling]), np.ones(2))
    else:
        draw_learning_curves(result, style, result.outcome_name, axes)
    title = f"{entry.study_name}, order {result.order}{format_varied_values(result)}"
    axes.set_title(escape_plot_text(title))


def _draw_design_times(timings: pd.DataFrame, styles: LineStyleMap, axes: Axes) -> None:
    """Draw the CPU seconds per design, with a row per scheme and a marker per scenario."""
    low, high = compute_positive_range(timings["seconds"])
    configure_log_axis(axes, low / 2, high * 2, "x")
    scheme_indices = timings["scheme"].map(list(styles).index)
    sns.scatterplot(
        timings.assign(scheme_index=scheme_indices).reset_index(drop=True),
        x="seconds",
        y="scheme_index",
        hue="scheme",
        style="scheme",
        palette={label: style.color for label, style in styles.items()},
        markers={label: style.marker for label, style in styles.items()},
        legend=False,
        linewidth=0,
        ax=axes,
    )
    names = [escape_plot_text(style.name) for style in styles.values()]
    axes.set_yticks(range(len(styles)), names, size="x-small")
    axes.set(xlabel="CPU seconds for one design", ylabel="", title="Cost in each study")
    axes.set_ylim(len(styles) - 0.5, -0.5)
