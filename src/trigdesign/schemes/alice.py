"""ALICE (Sugiyama, 2006), with the densities of Sugiyama and Nakajima (2009), both as recalled.

A design is drawn from each density proportional to K(x, x)^λ times that of the inputs, for λ from 0
to 1. Least squares with the importance weights K(x, x)^−λ is then consistent for the best
approximation of any target. The design whose weighted fit has the least variance is kept.
K(x, x) is the squared norm of the basis row at x, and μ the number of parameters.
"""

from functools import singledispatch

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, Points
from trigdesign.linalg.qr import RANK_TOLERANCE
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._common.christoffel_density import (
    PointSampler,
    build_christoffel_sampler,
    compute_christoffel_weights,
    orthonormalize_for_sampling,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import DesignSizes, PositiveCount
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    densities: PositiveCount = 11,
    sizes: DesignSizes = None,
) -> tuple[Points, Array]:
    """Return the best points and their weights, among `densities` equally spaced values of λ.

    A single density has λ = 1. `sizes` is unused here: it sets the budgets of a study.
    """
    space = orthonormalize_for_sampling(space, region)
    draw_christoffel_points = build_christoffel_sampler(region, space, rng)
    designs = []
    for exponent in np.linspace(1, 0, densities):
        points = _draw_design(region, space, draw_christoffel_points, exponent, size, rng)
        designs.append((points, compute_christoffel_weights(space, points) ** exponent))
    return min(designs, key=lambda design: _compute_weighted_variance(space, *design))


@singledispatch
def _draw_design(
    region: Domain,
    space: Space,
    draw_christoffel_points: PointSampler,
    exponent: float,
    size: int,
    rng: np.random.Generator,
) -> Points:
    """Return independent points, by rejection from an equal mixture of the densities at 0 and 1."""
    points = region.lower[:0]
    while len(points) < size:
        is_christoffel = rng.random((3 * size, 1)) < 0.5
        proposals = np.where(
            is_christoffel, draw_christoffel_points(3 * size), region.random(rng, 3 * size)
        )
        ratios = 1 / compute_christoffel_weights(space, proposals)
        is_accepted = rng.random(len(ratios)) * (1 + ratios) < ratios**exponent
        points = np.vstack([points, proposals[is_accepted]])
    return points[:size]


@_draw_design.register
def _draw_pool_design(
    region: PoolDomain,
    space: Space,
    draw_christoffel_points: PointSampler,
    exponent: float,
    size: int,
    rng: np.random.Generator,
) -> Points:
    """Return rows drawn without replacement, in the order of exponential waiting times."""
    mean_times = compute_christoffel_weights(space, region.points) ** exponent
    return region.points[np.argsort(rng.exponential(mean_times))[:size]]


def _compute_weighted_variance(space: Space, points: Points, weights: Array) -> tuple[int, float]:
    """Return minus the rank, and the integrated variance of the weighted fit under unit noise."""
    root_weights = np.sqrt(weights)
    left_vectors, singular_values, _ = np.linalg.svd(
        space.rows(points) * root_weights[:, None], full_matrices=False
    )
    is_nonzero = singular_values > RANK_TOLERANCE * singular_values[0] + UNDERFLOW_FLOOR
    variances = weights @ left_vectors[:, is_nonzero] ** 2 / singular_values[is_nonzero] ** 2
    return -int(is_nonzero.sum()), float(variances.sum())


METHOD = MethodDefinition(
    sample_points,
    color="#EE99AA",
    supports_pools=True,
    is_weighted=True,
    list_budgets=list_default_budgets,
    cost=MethodCost(sample_pass_count=50, uses_dense_matrices=True),
)
