"""Axis names, axis ranges and the noise variance grid for the figure of design points.

They are computed during aggregation and stored in curves.nc, so that figure jobs run no user code.
"""

from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array, build_tensor_grid
from trigdesign.noise.conversion import resolve_noise
from trigdesign.study.simulation.scenario import SimulationProblem

# Cells of the noise grid along each plotted input, keyed by the number of plotted inputs. The grid
# is stored as JSON, so it is no finer than a panel needs.
_GRID_SHAPES = {1: [256], 2: [64, 32]}
# Points at which a restricted region is sampled to find its range.
_RANGE_SAMPLE_COUNT = 256


def build_plot_metadata(problem: SimulationProblem) -> dict[str, Any]:
    """Return a JSON-serializable description of the first two inputs of `problem`.

    Returns
    -------
    dict
        ``names`` has the axis label of each of those inputs, and ``sides`` its [lower, upper]
        range. ``variances`` has the noise variance on a regular grid over the ranges, as rows along
        the first input, with NaN outside the region. It is None if the variance is constant.
    """
    lower, upper = _compute_input_ranges(problem)
    names = problem.pool_data.input_names if problem.pool_data else problem.region.axis_labels
    return {
        "names": names[:2],
        "sides": np.c_[lower, upper][:2].tolist(),
        "variances": _evaluate_noise_grid(problem, lower, upper),
    }


def _compute_input_ranges(problem: SimulationProblem) -> tuple[Array, Array]:
    """Return the lower and upper corners of the bounding box of the admissible points."""
    region = problem.region
    if region.is_restricted:
        unit_points = np.linspace(0, 1, _RANGE_SAMPLE_COUNT)[:, None]
        point_sets = [region.map_to_user_windows(region.uniform_domain.from_unit(unit_points))]
    elif problem.pool_data:
        point_sets = [problem.pool_data.bounding_box.T]
    else:
        point_sets = [region.lower, region.upper, region.map_to_user_windows(region.lower)]
    points = np.vstack(point_sets)
    return points.min(0), points.max(0)


def _evaluate_noise_grid(
    problem: SimulationProblem, lower: Array, upper: Array
) -> list[list[float]] | None:
    """Return the noise variance at the cell centers to three digits, or None if it is constant."""
    space = problem.space
    noise = resolve_noise(problem.noise, space)
    if not (noise.is_point_dependent and problem.is_noisy):
        return None

    grid_shape = _GRID_SHAPES[min(space.input_count, 2)]
    cell_centers = [(np.arange(cell_count) + 0.5) / cell_count for cell_count in grid_shape]
    # Inputs after the second are fixed at the middle of their range.
    midpoints = [np.array([0.5]) for _ in range(space.input_count - 2)]
    points = lower + build_tensor_grid(cell_centers + midpoints) * (upper - lower)

    # A user's noise function need not be defined between the windows.
    is_inside = problem.region.contains_points(points)
    variances = np.full(len(points), np.nan)
    variances[is_inside] = noise.evaluate_variances(points[is_inside])
    if not (is_inside.any() and np.ptp(variances[is_inside])):
        return None
    rows = variances.reshape(grid_shape[0], -1).T
    return [[float(f"{variance:.3g}") for variance in row] for row in rows]
