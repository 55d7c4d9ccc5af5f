"""Volume sampling (Dereziński, Warmuth and Hsu, 2018): a density proportional to det A*A.

The unweighted fit is then unbiased for the best approximation of any target, and under equal
noise the mean of J is σ²μ/(m − μ + 1). The first μ points are a determinantal point process and the
others are uniform, so one sequence serves every size.

A is the design matrix of the m points, A* its adjoint, μ the number of parameters, J the integrated
variance of the fit, and σ² the noise variance. K(x, x) is the squared norm of the basis row at x,
and ψ̃(x) its squared distance from the span of the earlier points' rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.linalg.square_root_rls import SquareRootEstimator
from trigdesign.schemes._common.christoffel_density import (
    build_christoffel_sampler,
    orthonormalize_for_sampling,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain

# Rejection sampling proposes this multiple of the points that it expects to need.
_PROPOSAL_FACTOR = 2


def sample_points(space: Space, size: int, rng: np.random.Generator, region: Domain) -> Points:
    """Return μ points, each with density proportional to ψ̃(x), followed by uniform points."""
    space = orthonormalize_for_sampling(space, region)
    if isinstance(region, PoolDomain):
        draw_point = partial(_draw_pool_row, region.points, space.rows(region.points), rng)
    else:
        propose_points = build_christoffel_sampler(region, space, rng)
        draw_point = partial(_draw_by_rejection, space, propose_points, rng)
    estimator, determinantal_points = SquareRootEstimator.create_empty(space.dimension), []
    for _ in range(min(size, space.dimension)):
        determinantal_points.append(draw_point(estimator))
        estimator.add_sample(space.rows(determinantal_points[-1][None])[0], 1.0)
    points = np.array(determinantal_points)
    if isinstance(region, PoolDomain):
        unused_rows = np.delete(region.points, region.find_row_indices(points), 0)
        return np.vstack([points, rng.permutation(unused_rows)[: size - len(points)]])
    return np.vstack([points, region.random(rng, size - len(points))])


def _draw_pool_row(
    points: Points, rows: Array, rng: np.random.Generator, estimator: SquareRootEstimator
) -> Array:
    """Return one of `points`, drawn with probability proportional to the ψ̃ of its basis row."""
    residuals = estimator.compute_squared_null_residuals(rows)
    return np.asarray(rng.choice(points, p=residuals / residuals.sum()))


def _draw_by_rejection(
    space: Space,
    propose_points: Callable[[int], Points],
    rng: np.random.Generator,
    estimator: SquareRootEstimator,
) -> Array:
    """Return the first Christoffel proposal that is accepted, with probability ψ̃(x)/K(x, x)."""
    proposal_count = _PROPOSAL_FACTOR * space.dimension // (space.dimension - estimator.rank)
    while True:
        proposals = propose_points(proposal_count)
        rows = space.rows(proposals)
        thresholds = rng.random(len(rows)) * compute_squared_norms(rows)
        is_accepted = thresholds < estimator.compute_squared_null_residuals(rows)
        if is_accepted.any():
            return np.asarray(proposals[is_accepted.argmax()])


METHOD = MethodDefinition(
    sample_points,
    color="#77BB77",
    supports_pools=True,
    cost=MethodCost(uses_dense_matrices=True),
)
