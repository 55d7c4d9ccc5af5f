"""Global optimization of a function of one point, by grid search and then pattern search.

The grid resolves the basis, so each extremum of a smooth objective has a grid point nearby. Pattern
search (Kolda, Lewis and Torczon, 2003) refines many such points at once without derivatives. Its
stencil is a small tensor grid on up to two inputs, and the compass directions on more. Where a grid
would be too large, a fixed random set replaces it.
"""

from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.ndimage import maximum_filter

from trigdesign._utils.arrays import Array, Points, build_tensor_grid
from trigdesign.spaces.domains.domain import Domain

#: A map from points of shape (m, input_count) to values of shape (m,).
PointObjective = Callable[[Points], Array]

# The density is reduced to keep the requested size of a grid below this, which bounds the cost.
_GRID_POINT_BUDGET = 300_000
# A bounded input adds boundary points, which multiplies the size of a grid by up to 2 per input.
# On more inputs than this, the size including those points is limited too.
_MAX_UNCHECKED_INPUT_COUNT = 3
# That limit, which leaves a margin over the budget for the boundary points.
_MAX_GRID_POINT_COUNT = 400_000
# The number of random points that replace a grid that exceeds these limits.
_RANDOM_COVER_SIZE = 20_000
# The objective is quadratic near a minimum, so this relative step gives it about ten digits.
_STEP_TOLERANCE = 2e-5
# This ends a search that keeps moving. Halving the step reaches the tolerance in 16 iterations.
_MAX_ITERATION_COUNT = 60
# A smaller relative decrease than this may be rounding error.
_MIN_RELATIVE_DECREASE = 1e-12
# The offsets of the points that bracket an extremum, in units of length / resolution.
_NEIGHBOR_OFFSETS = (-0.03, -0.008, 0.008, 0.03)
# Several starts are refined, because the best grid point need not be in the best basin.
_MULTISTART_COUNT = 3


def choose_grid_counts(
    region: Domain, resolution: Sequence[int], density: int = 0
) -> list[int] | None:
    """Return the point count per input of the finest grid within the size limits.

    Parameters
    ----------
    region : Domain
        The region to cover.
    resolution : sequence of int
        For each input, the number of points that resolve the basis.
    density : int
        The largest multiple of `resolution` to try. 0 selects 8 on one input, and 3 on several.

    Returns
    -------
    list of int or None
        A multiple of `resolution`, or None if `resolution` itself exceeds the limits. On one input,
        the limits never reduce the multiple below 4, so the result is never None.
    """
    if len(resolution) == 1:
        default_density, min_density = 8, 4
    else:
        default_density, min_density = 3, 0
    budget_ratio = _GRID_POINT_BUDGET / np.prod(resolution, dtype=float)
    max_density = max(int(budget_ratio ** (1 / len(resolution))), min_density)
    for multiple in range(min(density or default_density, max_density), 0, -1):
        counts = [multiple * count for count in resolution]
        if is_grid_affordable(region, counts):
            return counts
    return None


def is_grid_affordable(region: Domain, counts: Sequence[int]) -> bool:
    """Return whether `region.build_grid(counts)`, with its boundary points, is within the limit.

    The limit is `_MAX_GRID_POINT_COUNT`. On up to `_MAX_UNCHECKED_INPUT_COUNT` inputs, the result
    is always True.
    """
    return (
        region.input_count <= _MAX_UNCHECKED_INPUT_COUNT
        or region.count_grid_points(counts) <= _MAX_GRID_POINT_COUNT
    )


def choose_peak_grid_counts(region: Domain, resolution: Sequence[int]) -> list[int] | None:
    """Return the counts of a grid that has a discrete maximum near each peak of a variance.

    A variance function is quadratic in the basis, so it has twice the bandwidth. The counts are up
    to 32 times `resolution` on one input, and up to 8 times on several. The result is None if
    `resolution` itself exceeds the size limits.
    """
    if len(resolution) == 1:
        return choose_grid_counts(region, resolution, density=32)
    budget_ratio = _GRID_POINT_BUDGET / np.prod(region.grid_oversampling * resolution)
    density = int(np.clip(budget_ratio ** (1 / region.input_count), 1, 8))
    return choose_grid_counts(region, resolution, density)


def build_covering_points(region: Domain, resolution: Sequence[int], density: int = 0) -> Points:
    """Return the grid of `choose_grid_counts`, or fixed random points if there is no such grid."""
    counts = choose_grid_counts(region, resolution, density)
    if counts is None:
        return region.uniform_domain.random(np.random.default_rng(0), _RANDOM_COVER_SIZE)
    return region.build_grid(counts)


def count_covering_points(region: Domain, resolution: Sequence[int]) -> int:
    """Return the length of `build_covering_points(region, resolution)`, without building it."""
    counts = choose_grid_counts(region, resolution)
    return _RANDOM_COVER_SIZE if counts is None else region.count_grid_points(counts)


def minimize_by_pattern_search(
    objective: PointObjective, region: Domain, starts: Points, initial_step: Array
) -> tuple[Points, Array]:
    """Return a local minimizer of `objective` from each starting point, and its value.

    Parameters
    ----------
    objective : callable
        The vectorized function to minimize.
    region : Domain
        The feasible region. Each search stays in the window nearest to its starting point.
    starts : ndarray of shape (n, input_count)
        The starting points.
    initial_step : ndarray of shape (input_count,)
        The initial half-width of the stencil along each input.

    Returns
    -------
    points : ndarray of shape (n, input_count)
        The minimizers, which are not wrapped on periodic axes.
    values : ndarray of shape (n,)
        The objective at `points`.
    """
    input_count = region.input_count
    stencil, contraction_factor = _build_stencil(input_count)
    points, lower, upper = region.locate_in_windows(starts)
    values = objective(points)
    step_scales = np.ones(len(points))
    for _ in range(_MAX_ITERATION_COUNT):
        active = np.flatnonzero(step_scales > _STEP_TOLERANCE)
        if not len(active):
            break
        trials = points[active, None] + stencil * initial_step * step_scales[active, None, None]
        trials = trials.clip(lower[active, None], upper[active, None])
        trial_values = objective(trials.reshape(-1, input_count)).reshape(len(active), -1)
        best_indices, best_values = trial_values.argmin(1), trial_values.min(1)
        margins = 1 + _MIN_RELATIVE_DECREASE * np.sign(best_values)
        is_improved = best_values * margins < values[active]
        points[active[is_improved]] = trials[is_improved, best_indices[is_improved]]
        values[active[is_improved]] = best_values[is_improved]
        # The step is kept only after a successful move to the boundary of the stencil.
        is_interior = np.abs(stencil[best_indices]).max(1) < 1
        step_scales[active[~is_improved | is_interior]] /= contraction_factor
    return points, values


def find_local_maxima(
    objective: PointObjective,
    region: Domain,
    resolution: Sequence[int],
    max_count: int,
    extra_starts: Points,
    density: int = 0,
) -> tuple[Points, Array]:
    """Return the highest local maximizers of `objective`, and its values there.

    Parameters
    ----------
    objective : callable
        The vectorized function to maximize.
    region : Domain
        The feasible region.
    resolution : sequence of int
        For each input, the number of points that resolve the basis.
    max_count : int
        The number of highest grid maxima that pattern search refines. If no grid is within the
        size limits, the highest of a fixed set of random points replace them.
    extra_starts : ndarray of shape (n, input_count)
        Additional starting points, whose results come last.
    density : int
        As in `choose_grid_counts`, except that 0 selects `choose_peak_grid_counts`.

    Returns
    -------
    points : ndarray of shape (k, input_count)
        One maximizer per starting point, so k ≤ max_count + n. They may contain duplicates, and
        are not wrapped on periodic axes.
    values : ndarray of shape (k,)
        The objective at `points`.
    """
    if density:
        counts = choose_grid_counts(region, resolution, density)
    else:
        counts = choose_peak_grid_counts(region, resolution)
    if counts is None:
        candidates = build_covering_points(region, resolution)
        candidate_values = objective(candidates)
        initial_step = region.total_lengths / resolution
    else:
        candidates, candidate_values = _find_grid_maxima(objective, region, counts)
        initial_step = region.total_lengths / counts
    starts = np.vstack([candidates[np.argsort(-candidate_values)[:max_count]], extra_starts])
    points, negated_values = minimize_by_pattern_search(
        lambda x: -objective(x), region, starts, initial_step
    )
    return points, -negated_values


def add_neighbor_points(points: Points, region: Domain, resolution: Sequence[int]) -> Points:
    """Return `points`, followed by four feasible neighbors of each point along every input.

    The points are first shifted by whole periods to their nearest windows. The neighbors are at
    `_NEIGHBOR_OFFSETS` × length / `resolution`, clipped to the window.
    """
    points, lower, upper = region.locate_in_windows(points)
    offsets = np.multiply.outer(_NEIGHBOR_OFFSETS, np.diag(region.total_lengths / resolution))
    neighbors = (points + offsets.reshape(-1, 1, region.input_count)).clip(lower, upper)
    return np.vstack([points, *neighbors])


def find_multistart_minimizer(
    objective: PointObjective, region: Domain, resolution: Sequence[int], starts: Points
) -> Array:
    """Return the point with the lowest `objective` that pattern search reaches from `starts`.

    Only the `_MULTISTART_COUNT` starts with the lowest objective are refined. The point has shape
    (input_count,), and lies in a window as the user specified it.
    """
    initial_step = region.total_lengths / (4 * np.array(resolution))
    best_starts = starts[np.argsort(objective(starts), kind="stable")[:_MULTISTART_COUNT]]
    points, values = minimize_by_pattern_search(objective, region, best_starts, initial_step)
    return np.asarray(region.map_to_user_windows(points[[values.argmin()]])[0])


def _build_stencil(input_count: int) -> tuple[Array, int]:
    """Return the trial offsets in [−1, 1], and the factor by which a contraction divides them.

    The offsets have shape (trial_count, input_count).
    """
    if input_count == 1:
        return build_tensor_grid([np.linspace(-1, 1, 17)]), 8
    if input_count == 2:
        return build_tensor_grid([np.linspace(-1, 1, 5)] * 2), 2
    return np.vstack([np.eye(input_count), -np.eye(input_count)]), 2


def _find_grid_maxima(
    objective: PointObjective, region: Domain, counts: Sequence[int]
) -> tuple[Points, Array]:
    """Return the grid points that no adjacent point exceeds, and the objective there.

    Diagonal neighbors count as adjacent, but the two ends of a periodic axis do not.
    """
    maximizers, maxima = [], []
    for axes in region.build_grid_axes(counts):
        grid = build_tensor_grid(axes)
        values = objective(grid).reshape([len(axis) for axis in axes])
        is_maximum = (values == maximum_filter(values, 3, mode="nearest")).ravel()
        maximizers.append(grid[is_maximum])
        maxima.append(values.ravel()[is_maximum])
    return np.concatenate(maximizers), np.concatenate(maxima)
