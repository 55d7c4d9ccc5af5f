"""The workflow stage that plots P1 Figures 1 and 2 from computed values, and Table 1 as measured.

P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces. In its
notation, M is the sample count, μ the parameter count, A the sampling operator (the design matrix)
and X the learning operator, which maps sample values to the fitted function.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import FOREGROUND_COLOR, PALETTE
from trigdesign.regression.least_squares import fit
from trigdesign.schemes import equispaced, replicated
from trigdesign.spaces.trigonometric import Trigonometric
from trigdesign.study.figures.axes import AxisName, compute_positive_range, configure_log_axis
from trigdesign.study.figures.figure_style import FigureStyle
from trigdesign.study.figures.layout import FigureSpec, PanelRenderer, save_figure
from trigdesign.study.figures.line_plots import draw_curves
from trigdesign.study.figures.line_styles import (
    build_default_styles,
    get_method_color,
)
from trigdesign.study.jobs.context import JobContext

# The y label for each measured column of complexity.csv.
_COST_LABELS = {"seconds": "CPU seconds", "bytes": "Peak bytes"}


def run_stage(output: Path, name: str, job: JobContext) -> None:
    """Plot the figure `name`: ``mechanism``, ``designs`` or ``complexity``."""
    measurements = pd.read_csv(job.register_input(output.parents[1] / "complexity.csv"))
    plotters: dict[str, Callable[[], FigureSpec]] = {
        "mechanism": _plot_noise_suppression,
        "designs": _plot_optimal_designs,
        "complexity": partial(_plot_complexity, measurements),
    }
    save_figure(output, plotters[name]())


def _plot_noise_suppression() -> FigureSpec:
    """Plot the components of y = Af + n₁ + n₂ and their images under X (P1 Figure 1, Lemma 1).

    f is the target, n₁ the component of the noise in the range of A, and n₂ the remainder.
    """
    space = Trigonometric(2)
    sample_count = 20
    rng = np.random.default_rng(1)
    x = space.build_equispaced_points(sample_count)[:, 0]
    plot_grid = np.linspace(-np.pi, np.pi, 200)
    design_matrix = space.basis(x)
    noise = rng.normal(size=sample_count)
    projected_noise = design_matrix @ np.linalg.lstsq(design_matrix, noise)[0]
    components = {
        "Signal Af": design_matrix @ rng.normal(size=space.dimension) / 2,
        "Noise n₁, in the range of A": projected_noise,
        "Noise n₂, orthogonal to it": noise - projected_noise,
    }
    y_limits = 1.15 * np.abs([*components.values()]).max() * np.array([-1, 1])

    def draw_sample_values(name: str, color: Any, axes: Axes) -> None:
        axes.vlines(x, 0, components[name], color=color)
        sns.scatterplot(x=x, y=components[name], color=color, ax=axes)
        title = f"{name}\nnorm {np.linalg.norm(components[name]):.3f}"
        axes.set(title=title, ylim=y_limits, ylabel="Sample values u")

    def draw_fitted_function(name: str, color: Any, axes: Axes) -> None:
        model = fit(space, x, components[name], 1.0)
        sns.lineplot(x=plot_grid, y=model.predict(plot_grid), color=color, estimator=None, ax=axes)
        sample_norm = np.linalg.norm(components[name])
        function_norm = np.linalg.norm(model.coefficients)
        title = f"norm {function_norm:.3f} = {function_norm / sample_norm:.3f} × that of u"
        axes.set(title=title, ylim=y_limits, xlabel="x", ylabel="Learned function Xu")

    colors = dict(zip(components, PALETTE, strict=False))
    top_row = [partial(draw_sample_values, name, color) for name, color in colors.items()]
    bottom_row = [partial(draw_fitted_function, name, color) for name, color in colors.items()]
    interleaved = [panel for pair in zip(top_row, bottom_row, strict=True) for panel in pair]
    gain = sample_count**-0.5
    return FigureSpec(
        top_row + bottom_row,
        FigureStyle({}),
        panel_size=(3.3, 2.6),
        title=f"With A*A = M·I and M = {sample_count}, X scales by 1/√M = {gain:.3f}, or removes",
        single_column_panels=interleaved,
    )


def _plot_optimal_designs() -> FigureSpec:
    """Plot the equispaced and the replicated design for μ = 3 and M = 6 (P1 Figure 2)."""
    space = Trigonometric(1)
    sample_count = 6

    def draw_design(method: str, theorem_name: str, points: Array, axes: Axes) -> None:
        x = np.ravel(points) + 0.5  # Any shift of these designs is also optimal.
        design_matrix = space.basis(x)
        gram_error = design_matrix.T @ design_matrix - sample_count * np.eye(space.dimension)
        max_error = np.abs(gram_error).max()
        visit_numbers = [
            np.count_nonzero(x[: index + 1] == x[index]) for index in range(sample_count)
        ]
        sns.scatterplot(x=x, y=visit_numbers, color=get_method_color(method), s=80, ax=axes)
        axes.set_xticks([-np.pi, 0, np.pi], ["−π", "0", "π"])
        axes.set(xlim=(-np.pi, np.pi), ylim=(0.4, 2.6), yticks=[1, 2], xlabel="x", ylabel="Visit")
        axes.set_title(f"{theorem_name}: μ = 3, M = 6\nlargest entry of A*A − M·I: {max_error:.0e}")

    equispaced_points = equispaced.sample_points(space, sample_count, space.domain)
    replicated_points = replicated.sample_points(space, sample_count)
    panels: list[PanelRenderer] = [
        partial(draw_design, "equispaced", "Theorem 2", equispaced_points),
        partial(draw_design, "replicated", "Theorem 3", replicated_points),
    ]
    return FigureSpec(panels, FigureStyle({}), panel_size=(4.2, 2.5))


def _plot_complexity(measurements: pd.DataFrame) -> FigureSpec:
    """Plot the time and memory in complexity.csv against the sample count (P1 Table 1)."""
    # `draw_curves` identifies a curve by the column "scheme".
    measurements = measurements.rename(columns={"method": "scheme"})
    style = FigureStyle(build_default_styles(measurements["scheme"].unique()))
    panels = [partial(_draw_cost_curves, measurements, style, column) for column in _COST_LABELS]
    title = "Computing the learning result. Numbers are the fitted powers of M."
    return FigureSpec(panels, style, panel_size=(5, 4), title=title)


def _draw_cost_curves(
    measurements: pd.DataFrame, style: FigureStyle, cost_column: str, axes: Axes
) -> None:
    """Draw one cost on log-log axes, and label each curve with its fitted exponent."""
    columns: dict[AxisName, str] = {"x": "samples", "y": cost_column}
    for axis_name, column in columns.items():
        low, high = compute_positive_range(measurements[column])
        configure_log_axis(axes, low / 2, high * 4, axis_name)
    axes.set(xlabel="Number of samples M (μ = 21)", ylabel=_COST_LABELS[cost_column])
    draw_curves(axes, measurements, "samples", cost_column, style)
    for _, rows in measurements.groupby("scheme"):
        x = rows["samples"].to_numpy()
        y = rows[cost_column].to_numpy()
        exponent = np.polyfit(np.log(x), np.log(y), 1)[0]
        axes.annotate(
            f"{exponent:z.1f}",
            xy=(x[-1], y[-1]),
            xytext=(6, 0),
            textcoords="offset points",
            va="center",
            color=FOREGROUND_COLOR,
        )
