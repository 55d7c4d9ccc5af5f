"""The supremum norm of a function, by multistart pattern search from a rule's nodes.

Each replicate of the rule starts its own searches. The gap between the two best replicates
estimates how far the result is from the true maximum (Robson and Whitlock, 1964).
"""

from collections.abc import Sequence

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.integration.control_variates import Integrand
from trigdesign.spaces.integration.quasi_monte_carlo import REPLICATE_COUNT, ReplicatedRule
from trigdesign.spaces.numerics.pattern_search import minimize_by_pattern_search

# A block of nodes has at most as many points as if this many functions were evaluated on it.
_BLOCK_COLUMN_COUNT = 256
# Only this many of the best points of each candidate set start a search, which bounds the cost.
_STARTS_PER_BLOCK = 2
# A compass search moves one input at a time, so it is restarted once for this many inputs.
_INPUTS_PER_RESTART = 8


def estimate_supremum_norm(
    function: Integrand, rule: ReplicatedRule, resolution: Sequence[int]
) -> tuple[float, float]:
    """Return max |`function`| on the rule's region, and its estimated absolute error.

    The error is the difference between the two largest maxima of the replicates. `resolution` is
    that of the space, and sets the first step of the search along each input.
    """
    region = rule.region

    def compute_objective(points: Points) -> Array:
        return -np.abs(function(points))

    starts, replicate_indices = [], []
    for block in rule.iterate_blocks(_BLOCK_COLUMN_COUNT):
        for candidates in _list_candidate_sets(region, block.points):
            best_indices = np.argsort(compute_objective(candidates))[:_STARTS_PER_BLOCK]
            starts.append(candidates[best_indices])
            replicate_indices += [block.replicate_index] * len(starts[-1])
    points = np.vstack(starts)
    for _ in range(1 + region.input_count // _INPUTS_PER_RESTART):
        points, objective_values = minimize_by_pattern_search(
            compute_objective, region, points, region.total_lengths / resolution
        )
    maxima = np.zeros(REPLICATE_COUNT)
    np.maximum.at(maxima, replicate_indices, -objective_values)
    second_best, best = np.sort(maxima)[-2:]
    return float(best), float(best - second_best)


def _list_candidate_sets(region: Domain, points: Points) -> list[Points]:
    """Return the nodes and their nearest vertices, where the errors of polynomials peak.

    Coordinates on an axis without a boundary are unchanged. If no axis has a boundary, only the
    nodes are returned. On one input, only the first two vertices are kept.
    """
    if region.wraparound_mask.all():
        return [points]
    vertices = np.where(points - region.lower < region.upper - points, region.lower, region.upper)
    vertices = np.where(region.wraparound_mask, points, vertices)
    return [points, vertices[:2] if region.input_count == 1 else vertices]
