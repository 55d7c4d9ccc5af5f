"""Greedy sampling for noise of unknown variance, which is estimated from the residuals.

A pilot design assumes equal noise. Each later batch minimizes the integrated variance under the
latest estimate of the variance function. See "Unknown noise" in docs/mathematics.md.
"""

from collections.abc import Callable

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.linalg.cholesky import invert_with_ridge
from trigdesign.linalg.square_root_rls import ROW_SPACE_TOLERANCE
from trigdesign.noise.conversion import resolve_noise
from trigdesign.regression.variance_function import VarianceFunctionEstimator
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import PositiveCount, PositiveFloat
from trigdesign.schemes._sequential.base import SequentialSettings
from trigdesign.schemes._sequential.greedy import build_greedy_design
from trigdesign.schemes._sequential.row_selection import select_by_criterion_decrease
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain

# Few enough that the pilot spreads over the region, and does not repeat a minimal design.
_PILOT_CANDIDATE_COUNT = 20
# A batch is chosen from this many random points, and more for each parameter.
_BASE_CANDIDATE_COUNT = 128
_CANDIDATES_PER_PARAMETER = 12


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    observe: Callable[[Points], Array],
    pilot: PositiveCount = 5,
    growth: PositiveFloat = 0.2,
) -> None:
    """Observe `pilot` samples per parameter, then batches that each add the fraction `growth`."""
    is_pool = isinstance(region, PoolDomain)
    pilot_size = min(size, pilot * space.dimension)
    settings = SequentialSettings(space, pilot_size, region, resolve_noise(1.0, space))
    pilot_candidate_count = None if is_pool else _PILOT_CANDIDATE_COUNT
    points = build_greedy_design(
        settings, rng.spawn(1)[0], pilot_candidate_count, floor=ROW_SPACE_TOLERANCE**2
    )
    values = observe(points)
    noise = VarianceFunctionEstimator(space.domain)
    while len(points) < size:
        rows = space.rows(points)
        noise.update_estimate(points, rows, values, iteration_count=2)
        covariance = invert_with_ridge(rows.T / noise.evaluate_variances(points) @ rows)
        candidates = _list_candidates(space, rng, region, points)
        chosen_indices = select_by_criterion_decrease(
            space.rows(candidates),
            covariance,
            noise.evaluate_variances(candidates),
            count=int(min(size - len(points), 1 + growth * len(points))),
            allow_repeats=not is_pool,
        )
        points = np.vstack([points, candidates[chosen_indices]])
        values = np.r_[values, observe(candidates[chosen_indices])]


def _list_candidates(
    space: Space, rng: np.random.Generator, region: Domain, observed_points: Points
) -> Points:
    """Return the unobserved rows of a pool, or else random points of the region."""
    if isinstance(region, PoolDomain):
        return np.delete(region.points, region.find_row_indices(observed_points), 0)
    return region.random(rng, _BASE_CANDIDATE_COUNT + _CANDIDATES_PER_PARAMETER * space.dimension)


METHOD = MethodDefinition(
    sample_points,
    color="#1B7F8C",
    supports_pools=True,
    cost=MethodCost(sample_pass_count=5, uses_dense_matrices=True),
)
