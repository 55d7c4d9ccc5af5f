"""A nested sequence that is near the lower bound at every size, for an unknown budget.

J(m) is the integrated variance of the fit to the first m points, and μ the number of parameters.
The first 3μ points minimize the maximum of m·J(m) over μ ≤ m ≤ 3μ, and later ones are greedy. The
sequence does not depend on `size`, so a longer one continues a shorter one.
"""

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign.designs.exact_design import design
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.search.gradient.prefix_optimization import optimize_prefixes
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import PositiveFloat
from trigdesign.schemes._sequential.base import SequentialSettings
from trigdesign.schemes._sequential.dense import DenseSequentialDesign
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

_OPTIMIZED_POINTS_PER_PARAMETER = 3


def sample_points(
    space: Space, size: int, region: Domain, noise: NoiseLike, effort: PositiveFloat = 1.0
) -> Points:
    """Return the sequence for the noise's variance function. Correlation is ignored."""
    uncorrelated_noise = resolve_noise(noise, space, region=region).uncorrelated_noise
    noise = uncorrelated_noise if uncorrelated_noise.is_point_dependent else 1.0
    optimized_count = _OPTIMIZED_POINTS_PER_PARAMETER * space.dimension

    def extend_greedily(first_points: Points, total_count: int) -> Points:
        step_noise = resolve_noise(noise, space, total_count, region)
        sequence = DenseSequentialDesign(SequentialSettings(space, total_count, region, step_noise))
        for point in first_points:
            sequence.add_point(point)
        return sequence.complete_by_global_search()

    saturated_plan = design(space, space.dimension, within=region.windows, noise=noise)
    problem = build_problem(space, within=region.windows, noise=noise)
    start = extend_greedily(space.validate_points(saturated_plan.points), optimized_count)
    points = optimize_prefixes(problem, start, np.random.default_rng(0), effort)
    points = region.map_to_user_windows(points)
    return points[:size] if size <= optimized_count else extend_greedily(points, size)


METHOD = MethodDefinition(
    sample_points,
    color="#CC78BC",
    cost=MethodCost(search_seconds_per_parameter=0.1, uses_dense_matrices=True),
)
