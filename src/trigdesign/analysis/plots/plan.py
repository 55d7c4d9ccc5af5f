"""Figures for `design --plot` and `score --plot`: the sampling times and their performance."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array
from trigdesign._utils.theme import FOREGROUND_COLOR, PALETTE, open_figure
from trigdesign.analysis.plan.evaluation import ScheduleEvaluation
from trigdesign.analysis.plots.ticks import (
    compute_phase_ticks,
    configure_time_axis,
    convert_to_plot_coordinates,
    format_axis_label,
)

# Further samples are not plotted, to limit the rendering time.
_MAX_MARKERS = 20_000
# The forbidden intervals of a timeline are located on a grid of this size, finer than a pixel.
_SHADING_GRID_SIZE = 20_000
# Coincident markers of the polar plot move inward at most this many times, to clear the curve.
_MAX_STACK_DEPTH = 5
# Polar ticks cover this fraction of the cycle, so that the last label does not overlap the first.
_POLAR_TICK_FRACTION = 0.97
# The error axis ends at this multiple of the minimum, because the error diverges at an alias.
_MAX_ERROR_RATIO = 10
_FORBIDDEN_REGION_STYLE = {"color": "0.88", "linewidth": 0, "label": "not allowed"}


class _MarkerGroup(NamedTuple):
    """Sampling times that have one legend entry."""

    times: Array
    label: str
    face_color: Any


def plot_plan(path: Path, evaluation: ScheduleEvaluation) -> None:
    """Write the figure of a schedule to `path`.

    The main panel shows the power or error against the true period if the period is uncertain or
    a single period is tested. Otherwise it shows the standard error: on polar axes for a periodic
    model, or against time. A timeline is added unless the polar panel shows the whole schedule.
    """
    schedule = evaluation.schedule
    units = schedule.units
    has_amplitude = evaluation.objective_options.amplitude is not None
    if units.is_period_range or (has_amplitude and len(units.periods) == 1):
        plot_main_panel = _plot_period_profile
    elif units.common_period and not schedule.planning_input.is_aperiodic:
        plot_main_panel = _plot_polar_error
    else:
        plot_main_panel = _plot_error_against_time
    is_polar = plot_main_panel is _plot_polar_error
    shares_time_axis = plot_main_panel is _plot_error_against_time

    times = np.r_[evaluation.plan.points, schedule.windows.absolute_intervals.ravel()]
    has_timeline = not is_polar or (len(times) > 0 and np.ptp(times) > units.common_period)
    main_height = 5.6 if is_polar else 3.4
    row_heights = [1.8, main_height] if has_timeline else [main_height]
    with open_figure([path], 7.5 if has_timeline else 5.6, 0.8 + sum(row_heights)) as figure:
        grid_spec = figure.add_gridspec(len(row_heights), height_ratios=row_heights)
        timeline_axes = None
        if has_timeline:
            timeline_axes = figure.add_subplot(grid_spec[0])
            extra_times = evaluation.time_grid if shares_time_axis else np.zeros(0)
            _plot_timeline(timeline_axes, evaluation, extra_times)
        main_axes = figure.add_subplot(
            grid_spec[-1],
            projection="polar" if is_polar else None,
            sharex=timeline_axes if shares_time_axis else None,
        )
        plot_main_panel(main_axes, evaluation)

        handles_by_label: dict[str, Any] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            handles_by_label.update(zip(labels, handles, strict=True))
        figure.legend(
            handles_by_label.values(), handles_by_label.keys(), loc="outside lower center", ncols=4
        )


def _plot_timeline(axes: Any, evaluation: ScheduleEvaluation, extra_times: Array) -> None:
    """Plot the sample count at each time, over a range that also covers `extra_times`.

    Forbidden intervals are shaded. Existing samples are omitted if they precede that range by more
    than both its length and the beat period.
    """
    schedule = evaluation.schedule
    time_axis = schedule.axis
    new_times = schedule.map_to_next_occurrences(evaluation.plan.points)
    covered_times = np.r_[
        new_times,
        schedule.windows.absolute_intervals.ravel(),
        schedule.planning_input.candidate_times,
        extra_times,
    ]
    start, end = (covered_times.min(), covered_times.max()) if len(covered_times) else (0, 0)
    # Existing samples are shown as far back as the plan extends forward.
    earliest_time = start - max(end - start, schedule.units.beat_period)
    existing_times = schedule.existing_times[schedule.existing_times >= earliest_time]
    start = existing_times.min(initial=start)
    end = existing_times.max(initial=end)

    grid = np.linspace(start, end, _SHADING_GRID_SIZE)
    is_allowed = schedule.windows.contains_times(grid)
    if not is_allowed.all():
        # The transitions alternate between the start and the end of a forbidden interval.
        transition_indices = np.flatnonzero(np.diff(np.r_[1, is_allowed, 1]))
        edges = convert_to_plot_coordinates(time_axis, np.r_[grid, end][transition_indices])
        starts_and_widths = np.column_stack([edges[::2], edges[1::2] - edges[::2]])
        axes.broken_barh(
            starts_and_widths,
            (0, 1),
            transform=axes.get_xaxis_transform(),
            **_FORBIDDEN_REGION_STYLE,
        )

    max_count = 1
    for group in _build_marker_groups(existing_times, new_times):
        coordinates, counts = np.unique(
            convert_to_plot_coordinates(time_axis, group.times), return_counts=True
        )
        axes.vlines(coordinates, 0, counts, PALETTE[3], linewidth=1)
        _plot_markers(axes, coordinates, counts, group)
        max_count = max(max_count, int(counts.max()))
    configure_time_axis(axes, time_axis, start, end)
    axes.set(ylabel="Samples", ylim=(0, 1.2 * max_count))
    axes.locator_params("y", integer=True, nbins=4)


def _plot_period_profile(axes: Any, evaluation: ScheduleEvaluation) -> None:
    """Plot the power, or without an amplitude the error, against the true period."""
    time_axis = evaluation.schedule.axis
    amplitude = evaluation.objective_options.amplitude
    periods, values = evaluation.compute_period_profile()
    axes.plot(periods, values, color=PALETTE[0])
    if amplitude is None:
        finite_errors = values[np.isfinite(values)]
        max_error = finite_errors.max(initial=UNDERFLOW_FLOOR)
        min_error = finite_errors.min(initial=1 / UNDERFLOW_FLOOR)
        y_limit = 1.1 * min(max_error, _MAX_ERROR_RATIO * min_error)
        axes.set(ylabel="Root mean square error", ylim=(0, y_limit))
    else:
        axes.set(ylabel=f"Power at the worst phase, amplitude {amplitude:g}", ylim=(0, 1))
    if not time_axis.units.is_period_range:
        axes.axvline(
            time_axis.units.periods[0],
            color=FOREGROUND_COLOR,
            linestyle=":",
            label="nominal period",
        )
    axes.set(xlabel=format_axis_label("True period", time_axis), xlim=(periods[0], periods[-1]))
    axes.grid(color="0.9", linewidth=0.5)


def _plot_error_against_time(axes: Any, evaluation: ScheduleEvaluation) -> None:
    """Plot the standard error of the fitted curve over `evaluation.time_grid`."""
    time_axis = evaluation.schedule.axis
    grid = evaluation.time_grid
    axes.plot(
        convert_to_plot_coordinates(time_axis, grid),
        evaluation.prediction_standard_errors,
        color=PALETTE[0],
        label="standard error of the fit",
    )
    configure_time_axis(axes, time_axis, grid[0], grid[-1])
    axes.set(ylabel="Standard error", ylim=0)


def _plot_polar_error(axes: Any, evaluation: ScheduleEvaluation) -> None:
    """Plot the standard error over one cycle as a radius, with the sampling times around it."""
    schedule = evaluation.schedule
    grid = evaluation.time_grid
    errors = evaluation.prediction_standard_errors
    start = grid[0]
    period = grid[-1] - grid[0]
    max_error = errors[np.isfinite(errors)].max(initial=UNDERFLOW_FLOOR)
    max_radius = 1.5 * max_error

    def convert_to_angles(x: Array) -> Array:
        return np.asarray(2 * np.pi * ((x - start) / period))

    axes.set(theta_zero_location="N", theta_direction=-1, ylim=(0, max_radius))
    grid_angles = convert_to_angles(grid)
    is_allowed = schedule.windows.select_phase_windows(period).contains_times(grid)
    if not is_allowed.all():
        axes.fill_between(grid_angles, 0, max_radius, ~is_allowed, **_FORBIDDEN_REGION_STYLE)
    axes.fill_between(grid_angles, 0, errors, color=PALETTE[0], alpha=0.2, linewidth=0)
    axes.plot(grid_angles, errors, color=PALETTE[0], label="standard error of the fit")

    # Markers whose angles agree to 0.01 rad are stacked toward the center.
    marker_counts = Counter[float]()
    for group in _build_marker_groups(schedule.existing_times, evaluation.plan.points):
        angles = convert_to_angles(group.times)
        radii = []
        for rounded_angle in (angles % (2 * np.pi)).round(2).tolist():
            stack_depth = min(marker_counts[rounded_angle], _MAX_STACK_DEPTH)
            radii.append(max_error * (1.43 - 0.07 * stack_depth))
            marker_counts[rounded_angle] += 1
        _plot_markers(axes, angles, np.array(radii), group)

    ticks, tick_labels = compute_phase_ticks(schedule.axis, start, _POLAR_TICK_FRACTION * period)
    axes.set_xticks(convert_to_angles(ticks), tick_labels)
    radial_ticks = np.asarray(MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, max_error))
    axes.set_yticks(radial_ticks[(radial_ticks > 0) & (radial_ticks < 1.1 * max_error)])
    axes.tick_params(axis="x", pad=8)
    axes.grid(color="0.8", linewidth=0.5)
    axes.set_axisbelow(False)
    axes.set_title("Standard error of the fit, as the radius")
    axes.set_xlabel(f"Time in the cycle of {schedule.units.format_quantity(period)}")


def _build_marker_groups(existing_times: Array, new_times: Array) -> list[_MarkerGroup]:
    """Return the nonempty groups: hollow markers for existing samples, filled for new ones.

    Each is truncated to its first `_MAX_MARKERS` times.
    """
    groups = [
        _MarkerGroup(existing_times[:_MAX_MARKERS], "existing", "white"),
        _MarkerGroup(new_times[:_MAX_MARKERS], "samples", PALETTE[3]),
    ]
    return [group for group in groups if len(group.times)]


def _plot_markers(axes: Any, x: Array, y: Array, group: _MarkerGroup) -> None:
    axes.plot(x, y, "o", color=PALETTE[3], markerfacecolor=group.face_color, label=group.label)
