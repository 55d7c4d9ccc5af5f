"""Discrete Leja points: each maximizes the product of its distances to the earlier ones."""

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Points, compute_squared_norms
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.numerics.pattern_search import is_grid_affordable

_MIN_RANDOM_CANDIDATE_COUNT = 20_000
_INITIAL_CANDIDATES_PER_PARAMETER = 32
# A grid is replaced by a finer one when it has fewer than this many candidates per chosen point.
_MIN_CANDIDATES_PER_POINT = 8


def sample_points(space: Space, size: int, region: Domain) -> Points:
    """Return the first `size` Leja points among the rows of a pool, or on a fine grid."""
    if isinstance(region, PoolDomain):
        return _select_from_pool(size, region)
    # The grids do not depend on `size`, so that the sequence is nested.
    points = np.zeros((size, space.input_count))
    chosen_count = 0
    candidate_count = _INITIAL_CANDIDATES_PER_PARAMETER * space.dimension
    while chosen_count < size:
        grid = _build_candidates(region, candidate_count)
        grid_coordinates = region.compute_euclidean_embedding(grid).T.copy()
        chosen_coordinates = region.compute_euclidean_embedding(points[:chosen_count])
        products = np.ones(len(grid))
        for step in range(min(size, candidate_count // _MIN_CANDIDATES_PER_POINT)):
            best = products.argmax()
            if step < chosen_count:
                offsets = grid_coordinates - chosen_coordinates[step, :, None]
            else:
                points[step] = grid[best]
                offsets = grid_coordinates - grid_coordinates[:, best, None]
            # Dividing by the maximum prevents overflow.
            products *= np.einsum("ij,ij->j", offsets, offsets) / products[best]
        chosen_count = candidate_count // _MIN_CANDIDATES_PER_POINT
        candidate_count *= 4
    return points


def _build_candidates(region: Domain, min_count: int) -> Points:
    """Return a tensor grid or, on too many inputs for one, a fixed random subset of it."""
    counts = [2 ** int(np.ceil(np.log2(min_count) / region.input_count))] * region.input_count
    if is_grid_affordable(region, counts):
        return region.build_grid(counts)
    rng, count = np.random.default_rng(0), max(min_count, _MIN_RANDOM_CANDIDATE_COUNT)
    return np.column_stack([rng.choice(axis, count) for axis in region.build_grid_axes(counts)[0]])


def _select_from_pool(size: int, pool: PoolDomain) -> Points:
    """Return `size` distinct rows in Leja order, from the one that is farthest from the mean."""
    coordinates = pool.compute_euclidean_embedding(pool.points)
    # The inputs of a data set have different units, so each is scaled by its range.
    coordinates = coordinates / (np.ptp(coordinates, axis=0) + UNDERFLOW_FLOOR)
    log_products = np.zeros(len(coordinates))
    chosen_indices = [int(compute_squared_norms(coordinates - coordinates.mean(0)).argmax())]
    while len(chosen_indices) < size:
        squared_distances = compute_squared_norms(coordinates - coordinates[chosen_indices[-1]])
        log_products += np.log(squared_distances + UNDERFLOW_FLOOR)
        log_products[chosen_indices[-1]] = -np.inf
        chosen_indices.append(int(log_products.argmax()))
    return pool.points[chosen_indices]


METHOD = MethodDefinition(
    sample_points,
    color="#5C3A00",
    supports_pools=True,
    cost=MethodCost(linear_nanoseconds=400, linear_floats=1200),
)
