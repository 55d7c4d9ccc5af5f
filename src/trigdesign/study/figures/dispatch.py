"""The workflow stage that plots one figure of a study, selected by name."""

from pathlib import Path
from typing import Any

from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.figures import (
    design_points,
    growth,
    learning_curves,
    published_values,
    sweeps,
)
from trigdesign.study.figures.axes import select_panel_items
from trigdesign.study.figures.figure_style import build_figure_style
from trigdesign.study.figures.layout import FigureSpec, list_figure_paths, save_figure
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.results.scenario_results import ScenarioResult, load_scenario_results

# These figures have panels for individual scenarios, so they receive at most three.
_PER_SCENARIO_FIGURES = {
    "generalization": learning_curves.plot_generalization_error,
    "variance": learning_curves.plot_variance_curves,
    "bias": learning_curves.plot_bias_variance,
    "error": learning_curves.plot_error_curves,
    "metrics": learning_curves.plot_metric_curves,
    "points": design_points.plot_design_points,
}
# These figures receive all scenarios.
_CROSS_SCENARIO_FIGURES = {
    "orders": sweeps.plot_order_sweep,
    "growth": growth.plot_scaling_laws,
    "sweep": sweeps.plot_parameter_sweeps,
    "published": published_values.plot_published_comparison,
}


def plot_study_figure(
    name: str, results: list[ScenarioResult], options: FigureOptions
) -> FigureSpec:
    """Return the content of the figure called `name`, for the scenarios of one study.

    A figure with panels for individual scenarios shows only the first, middle and last by parameter
    count.
    """
    style = build_figure_style(results, options)
    results = sorted(
        (result.select_schemes(list(style.lines)) for result in results),
        key=lambda result: result.parameter_count,
    )
    if name in _CROSS_SCENARIO_FIGURES:
        return _CROSS_SCENARIO_FIGURES[name](results, style)
    return _PER_SCENARIO_FIGURES[name](select_panel_items(results), style)


def run_stage(output: Path, settings: dict[str, Any], job: JobContext) -> None:
    """Save the figure ``settings["name"]`` with ``settings["options"]``. `output` is its PNG.

    It also deletes the files of the figures in ``settings["obsolete_names"]``.
    """
    results = load_scenario_results(job.register_input(output.parents[1] / "curves.nc"))
    options = FigureOptions(**settings["options"])
    save_figure(output, plot_study_figure(settings["name"], results, options))
    # Figures that an earlier config requested would be mistaken for results of the current one.
    for name in settings["obsolete_names"]:
        for path in list_figure_paths(output.with_stem(name)):
            path.unlink(missing_ok=True)
