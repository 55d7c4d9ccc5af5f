"""Weighted approximate Fekete points (Guo, Narayan, Yan and Zhou, 2018), as recalled.

Among Christoffel samples, each point maximizes the determinant of the information matrix of the
basis rows scaled to unit norm. Up to μ points, the number of parameters, that is QR factorization
with column pivoting. After them it is the candidate of greatest leverage.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
lazy from scipy.linalg import qr

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import require_memory
from trigdesign.schemes._common.christoffel_density import (
    PointSampler,
    build_christoffel_sampler,
    compute_christoffel_weights,
    orthonormalize_for_sampling,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import PositiveCount
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    candidates_per_parameter: PositiveCount = 10,
) -> tuple[Points, Array]:
    """Return the points and their Christoffel weights.

    All rows of a pool are candidates. Other candidates are redrawn once half of them are used.
    """
    space = orthonormalize_for_sampling(space, region)
    candidate_count = candidates_per_parameter * space.dimension
    batch_size = max(candidate_count // 2, space.dimension)
    if isinstance(region, PoolDomain):
        candidate_count = batch_size = len(region.points)
    require_memory(3 * candidate_count * space.dimension, f"{candidate_count:,} candidates")
    draw_points = build_christoffel_sampler(region, space, rng)
    points = np.array(
        list(islice(_iterate_points(space, draw_points, candidate_count, batch_size), size))
    )
    return points, compute_christoffel_weights(space, points)


def _iterate_points(
    space: Space, draw_points: PointSampler, candidate_count: int, batch_size: int
) -> Iterator[Array]:
    """Yield the greedy points, `batch_size` from each draw of `candidate_count` candidates."""
    covariance = None
    while True:
        candidates = draw_points(candidate_count)
        weights = compute_christoffel_weights(space, candidates) / space.dimension
        rows = space.rows(candidates) * np.sqrt(weights)[:, None]
        used_indices = []
        if covariance is None:
            used_indices = qr(rows.T, mode="r", pivoting=True)[1][: space.dimension].tolist()
            yield from candidates[used_indices]
            inverse = np.linalg.pinv(rows[used_indices])
            covariance = inverse @ inverse.T
        leverages = np.vecdot(rows @ covariance, rows)
        leverages[used_indices] = -np.inf
        for _ in range(batch_size - len(used_indices)):
            best = leverages.argmax()
            yield candidates[best]
            update = covariance @ rows[best] / np.sqrt(1 + leverages[best])
            covariance -= np.outer(update, update)
            leverages -= (rows @ update) ** 2
            leverages[best] = -np.inf


METHOD = MethodDefinition(
    sample_points,
    color="#6A3D9A",
    supports_pools=True,
    is_weighted=True,
    cost=MethodCost(sample_pass_count=10, uses_dense_matrices=True),
)
