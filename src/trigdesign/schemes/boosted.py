"""Boosted least squares (Haberstich, Nouy and Perrin, 2022), without its optional thinning.

If one weighted Christoffel design exceeds a given ‖A*WA/m − I‖ with probability η, the best of r
such designs does so with probability η^r.

A is the design matrix of the m points in an orthonormal basis, A* its adjoint, and W the diagonal
matrix of the weights.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._common.christoffel_density import (
    build_christoffel_sampler,
    compute_christoffel_weights,
    orthonormalize_for_sampling,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import DesignSizes, PositiveCount
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    resamples: PositiveCount = 100,
    sizes: DesignSizes = None,
) -> tuple[Points, Array]:
    """Return the points and weights with the least ‖A*WA/m − I‖ among `resamples` designs.

    `sizes` is unused here: it sets the budgets of a study.
    """
    space = orthonormalize_for_sampling(space, region)
    draw_points = build_christoffel_sampler(region, space, rng)

    def compute_gram_error(points: Points) -> float:
        rows = space.rows(points)
        rows = rows * np.sqrt(space.dimension / (size * compute_squared_norms(rows)))[:, None]
        return float(np.abs(np.linalg.eigvalsh(rows.T @ rows) - 1).max())

    best_points = min((draw_points(size) for _ in range(resamples)), key=compute_gram_error)
    return best_points, compute_christoffel_weights(space, best_points)


METHOD = MethodDefinition(
    sample_points,
    color="#117733",
    supports_pools=True,
    is_weighted=True,
    list_budgets=list_default_budgets,
    cost=MethodCost(sample_pass_count=100, uses_dense_matrices=True),
)
