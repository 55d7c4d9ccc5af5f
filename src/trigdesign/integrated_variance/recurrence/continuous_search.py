"""Greedy minimization of J over a continuous region (P2's two-stage scheme with all candidates).

Each step evaluates the cost on a grid, and refines its lowest local minima by a safeguarded Newton
method with central differences. The noise variance may differ between steps, but must not depend
on the point. The kernels require a float64 state.

J is the integrated variance of the fit, and the cost of a point is the change in J from sampling
it, up to a positive factor. P2 is Sugiyama and Ogawa's paper on two-stage incremental active
learning.

See docs/mathematics.md, "Steps of O(μ)".
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel
from trigdesign.integrated_variance.recurrence.candidate_costs import (
    compute_candidate_cost,
    compute_tie_tolerance,
    evaluate_scratch_probes,
    find_first_minimum,
)
from trigdesign.integrated_variance.recurrence.probes import set_probe_coordinates
from trigdesign.integrated_variance.recurrence.state import (
    RecurrenceState,
    add_sample,
    compute_point_coordinates,
)

#: The number of points in the central difference stencil.
STENCIL_SIZE = 3
# The number of local minima that are refined, since the grid may rank nearly equal ones wrongly.
_REFINED_MINIMUM_COUNT = 3
# Enough iterations for bisection alone to meet _STEP_TOLERANCE.
_MAX_NEWTON_ITERATIONS = 40
# The finite difference step, as a fraction of the initial bracket.
_RELATIVE_DIFFERENCE_STEP = 1e-3
# The iteration stops at a Newton step below this fraction of the finite difference step. The cost
# is quadratic near a minimum, so it then has ten correct digits.
_STEP_TOLERANCE = 3e-3


class RecurrenceSearchGrid(NamedTuple):
    """The grid points of the search, each with a bracket for its refinement, and the workspace."""

    point_count: int
    x: Array
    #: The ends of each bracket: the neighboring grid points, or `x` itself at the end of a window.
    lower: Array
    upper: Array
    #: Workspace, with one entry per point.
    coordinate_u: Array
    coordinate_v: Array
    costs: Array
    #: Workspace: `costs` at the local minima that have not been refined yet, and inf elsewhere.
    local_minimum_costs: Array
    #: Workspace, with `STENCIL_SIZE` entries.
    stencil_costs: Array


@kernel
def add_best_region_points(
    state: RecurrenceState,
    grid: RecurrenceSearchGrid,
    step_count: int,
    noise_variances: Array,
    selected_points: Array,
) -> float:
    """Add the minimizer of the cost at each step, and write it to `selected_points`.

    `noise_variances` has one entry per step. The result is always 0.
    """
    for index in range(grid.point_count):
        coordinates = compute_point_coordinates(state, grid.x[index])
        grid.coordinate_u[index], grid.coordinate_v[index] = coordinates
    for step in range(step_count):
        noise_variance = noise_variances[step]
        for index in range(grid.point_count):
            coordinates = grid.coordinate_u[index], grid.coordinate_v[index]
            set_probe_coordinates(state.scratch, index, coordinates)
        exponent = evaluate_scratch_probes(state, 0, grid.point_count)
        for index in range(grid.point_count):
            grid.costs[index] = compute_candidate_cost(state, 0, index, noise_variance, exponent)[0]
        selected_points[step] = _find_best_point(state, grid, noise_variance)
        add_sample(state, selected_points[step], noise_variance)
    return 0.0


@kernel
def _find_best_point(
    state: RecurrenceState, grid: RecurrenceSearchGrid, noise_variance: float
) -> float:
    """Refine the lowest local minima of `grid.costs`, and return the best resulting point."""
    point_count = grid.point_count
    for index in range(point_count):
        x = grid.x[index]
        cost = grid.costs[index]
        is_left_lower = grid.lower[index] < x and grid.costs[(index - 1) % point_count] < cost
        is_right_lower = x < grid.upper[index] and grid.costs[(index + 1) % point_count] < cost
        grid.local_minimum_costs[index] = np.inf if is_left_lower or is_right_lower else cost
    best_x = grid.x[0]
    best_cost = np.inf
    for _ in range(_REFINED_MINIMUM_COUNT):
        index = find_first_minimum(state, grid.local_minimum_costs, point_count)
        if not grid.local_minimum_costs[index] < np.inf:
            break
        x, cost = _refine_minimum(state, grid, index, noise_variance)
        if cost + compute_tie_tolerance(state) * abs(cost) < best_cost:
            best_x, best_cost = x, cost
        grid.local_minimum_costs[index] = np.inf
    return best_x  # type: ignore[no-any-return]


@kernel
def _refine_minimum(
    state: RecurrenceState, grid: RecurrenceSearchGrid, index: int, noise_variance: float
) -> tuple[float, float]:
    """Return the minimizer in the bracket of grid point `index`, and its cost."""
    best_x, best_cost = grid.x[index], grid.costs[index]
    lower, upper = grid.lower[index], grid.upper[index]
    x = best_x
    difference_step = _RELATIVE_DIFFERENCE_STEP * (upper - lower)
    costs = grid.stencil_costs
    for _ in range(_MAX_NEWTON_ITERATIONS):
        for j in range(STENCIL_SIZE):
            coordinates = compute_point_coordinates(state, x + (j - 1) * difference_step)
            set_probe_coordinates(state.scratch, j, coordinates)
        exponent = evaluate_scratch_probes(state, 0, STENCIL_SIZE)
        for j in range(STENCIL_SIZE):
            costs[j] = compute_candidate_cost(state, 0, j, noise_variance, exponent)[0]
        left_cost, center_cost, right_cost = costs[0], costs[1], costs[2]
        cost_tolerance = compute_tie_tolerance(state) * abs(center_cost)
        if center_cost + cost_tolerance < best_cost:
            best_x, best_cost = x, center_cost
        if right_cost > left_cost:
            upper = x
        else:
            lower = x
        second_difference = left_cost - 2 * center_cost + right_cost
        next_x = x + difference_step * (left_cost - right_cost) / (2 * second_difference)
        if not lower < next_x < upper:  # Bisect if the Newton step leaves the bracket.
            next_x = (lower + upper) / 2
        has_slope = abs(left_cost - right_cost) > cost_tolerance
        if not (has_slope and abs(next_x - x) > _STEP_TOLERANCE * difference_step):
            break
        x = next_x
    return best_x, best_cost
