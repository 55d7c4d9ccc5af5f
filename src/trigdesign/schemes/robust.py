"""A design for a model that is only approximately right. It is not nested, and ignores the values.

The terms that the space omits get a generic prior, under which they are correlated noise. The
points then minimize J, the integrated variance of the fit, for that noise (P2, Sugiyama and Ogawa's
paper on two-stage incremental active learning, allows any noise covariance). The fit should allow
for it too, as `fit_surrogate` does. μ is the number of parameters.
"""

from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._common.christoffel_density import (
    build_christoffel_sampler,
    orthonormalize_for_sampling,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import DesignSizes, PositiveFloat
from trigdesign.schemes._kriging.residual_kernels import build_residual_kernel
from trigdesign.schemes._kriging.selection import CandidatePrior, exchange_points, select_greedily
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain

#: The most points in a design, with the existing ones. Its time grows as their cube.
MAX_POINT_COUNT = 5000
# The candidates number this many per parameter or per two points, within these limits. The upper
# one is raised to a multiple of the points, and keeps the time of the largest designs in bounds.
_CANDIDATES_PER_PARAMETER = 8
_MIN_CANDIDATE_COUNT, _MAX_CANDIDATE_COUNT = 700, 10_000
_MIN_CANDIDATES_PER_POINT = 3
# This fraction of them follows the Christoffel density, and the rest the inputs' distribution.
_CHRISTOFFEL_FRACTION = 0.7
# The noise variance relative to the omitted terms: nearly exact values, or a pool's noisy labels.
_DEFAULT_NOISE_RATIO, _POOL_NOISE_RATIO = 0.003, 1.0
# Exchanges are skipped if a sweep would take more operations than this, or several seconds.
_MAX_EXCHANGE_OPERATION_COUNT = 4e9


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    noise: NoiseLike,
    existing: Any = None,
    noise_ratio: PositiveFloat | None = None,
    sizes: DesignSizes = None,
) -> Points:
    """Return `size` points that complement the `existing` ones.

    `noise_ratio` is the expected ratio of the noise variance to the mean square of the omitted
    terms. Of `noise`, only the variation between points is used. `sizes` is unused here: it sets
    the budgets of a study.
    """
    existing_points = _parse_existing_points(space, existing)
    fixed_count = len(existing_points)
    candidates = _draw_candidates(space, size, existing_points, rng, region)
    points = np.vstack([existing_points, candidates])
    rows = np.ascontiguousarray(space.rows(points))
    default_ratio = _POOL_NOISE_RATIO if isinstance(region, PoolDomain) else _DEFAULT_NOISE_RATIO
    relative_variances = _compute_relative_variances(space, region, noise, points)
    kernel = build_residual_kernel(region, space, points, rows, fixed_count + size)
    prior = CandidatePrior(rows, kernel, (noise_ratio or default_ratio) * relative_variances)
    selected = select_greedily(prior, fixed_count, size)
    if size * len(points) * (len(selected) + space.dimension) <= _MAX_EXCHANGE_OPERATION_COUNT:
        selected = exchange_points(prior, selected, fixed_count)
    return np.asarray(points[selected[fixed_count:]])


def _parse_existing_points(space: Space, existing: Any) -> Points:
    return space.validate_points([] if existing is None else existing, "existing")


def _count_candidates(parameter_count: int, point_count: int) -> int:
    count = _CANDIDATES_PER_PARAMETER * max(parameter_count, point_count // 2)
    count = min(max(count, _MIN_CANDIDATE_COUNT), _MAX_CANDIDATE_COUNT)
    return max(count, _MIN_CANDIDATES_PER_POINT * point_count)


def _count_floats(parameter_count: int, point_count: int) -> float:
    """Return about the most floats that a design holds at once, with a large pool's candidates."""
    candidate_count = max(_count_candidates(parameter_count, point_count), _MAX_CANDIDATE_COUNT)
    return candidate_count * (point_count + 6.0 * parameter_count + 1000)


def _draw_candidates(
    space: Space, size: int, existing_points: Points, rng: np.random.Generator, region: Domain
) -> Points:
    """Return random candidates, or the rows of a pool that are not among `existing_points`."""
    count = _count_candidates(space.dimension, size + len(existing_points))
    if isinstance(region, PoolDomain):
        unused_rows = _list_unused_rows(region, existing_points)
        count = max(count, _MAX_CANDIDATE_COUNT)
        if len(unused_rows) <= count:
            return np.asarray(rng.permutation(unused_rows))
        return build_christoffel_sampler(PoolDomain(region, unused_rows), space, rng)(count)
    christoffel_count = round(_CHRISTOFFEL_FRACTION * count)
    draw_points = build_christoffel_sampler(region, orthonormalize_for_sampling(space, region), rng)
    points = np.vstack(
        [draw_points(christoffel_count), region.random(rng, count - christoffel_count)]
    )
    return region.map_to_user_windows(points)


def _list_unused_rows(pool: PoolDomain, existing_points: Points) -> Points:
    """Return the rows of `pool`, less one row for each of `existing_points` that equals one."""
    rows = set(map(tuple, pool.points.tolist()))
    is_row = np.array([tuple(point) in rows for point in existing_points.tolist()], bool)
    return np.delete(pool.points, pool.find_row_indices(existing_points[is_row]), 0)


def _compute_relative_variances(
    space: Space, region: Domain, noise: NoiseLike, points: Points
) -> Array:
    """Return the noise variance at each point over its median, or ones if it is constant."""
    variance_function = resolve_noise(noise, space, region=region).variance_function
    if variance_function is None:
        return np.ones(len(points))
    variances = variance_function(points)
    return np.asarray(variances / (np.median(variances) or variances.max() or 1))


def _validate_settings(
    space: Space, size: int, region: Domain, existing: Any, **options: object
) -> None:
    """Raise InputError if the design exceeds a limit, or a pool has too few unused rows."""
    existing_points = _parse_existing_points(space, existing)
    point_count = size + len(existing_points)
    if point_count > MAX_POINT_COUNT:
        raise InputError(
            f"robust takes at most {MAX_POINT_COUNT:,} points with the existing ones, not "
            f"{point_count:,}; christoffel has no such limit"
        )
    require_memory(_count_floats(space.dimension, point_count), "robust, at this order,")
    if isinstance(region, PoolDomain):
        unused_count = len(_list_unused_rows(region, existing_points))
        if size > unused_count:
            raise InputError(f"size is {size}, but only {unused_count} rows are not in existing")


METHOD = MethodDefinition(
    sample_points,
    color="#E41A1C",
    supports_pools=True,
    list_budgets=list_default_budgets,
    validate_settings=_validate_settings,
    cost=MethodCost(sample_pass_count=100, uses_dense_matrices=True, count_floats=_count_floats),
)
