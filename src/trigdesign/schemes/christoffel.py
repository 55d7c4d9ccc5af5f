"""Christoffel sampling: independent points with density proportional to K(x, x).

With its weights it is the method of Cohen and Migliorati (2017): m/log m ≥ (1 + r)μ/0.108 samples
give ‖A*WA/m − I‖ ≤ 1/2 with probability at least 1 − 2/m^r. Where K(x, x) is constant it is passive
sampling.

K(x, x) is the squared norm of the basis row at x, μ the number of parameters, A the design matrix
of the m points, A* its adjoint, and W the diagonal matrix of the weights.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.schemes._common.christoffel_density import (
    build_christoffel_sampler,
    compute_christoffel_weights,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(
    space: Space, size: int, rng: np.random.Generator, region: Domain
) -> tuple[Points, Array]:
    """Return the points and their weights μ/K(x, x)."""
    points = build_christoffel_sampler(region, space, rng)(size)
    return points, compute_christoffel_weights(space, points)


METHOD = MethodDefinition(
    sample_points,
    color="#882255",
    supports_pools=True,
    is_weighted=True,
    cost=MethodCost(linear_floats=1200),
)
