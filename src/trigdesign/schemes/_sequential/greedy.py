"""The greedy design of P2 Figure 1, on a continuous region or on a pool.

P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning. ψ̃(x) is the squared
distance of the basis row at x from the span of the samples' rows.
"""

from operator import methodcaller

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign.integrated_variance.recurrence.allocation import is_small_problem
from trigdesign.schemes._sequential.base import SequentialSettings
from trigdesign.schemes._sequential.dense import DenseSequentialDesign
from trigdesign.schemes._sequential.multi_point_search import MultiPointSearch
from trigdesign.schemes._sequential.recurrence import run_sequential_design
from trigdesign.schemes._sequential.row_selection import select_rows_two_stage
from trigdesign.spaces.domains.pool import PoolDomain


def build_greedy_design(
    settings: SequentialSettings,
    rng: np.random.Generator,
    candidate_count: int | None,
    threshold: float = 0.0,
    floor: float = 0.0,
) -> Points:
    """Return the points chosen by taking the best of `candidate_count` random ones at each step.

    With a `candidate_count` of None, each step searches the whole region. `threshold` and `floor`
    are as in `MultiPointSearch`; a pool has no floor.
    """
    region = settings.region
    if isinstance(region, PoolDomain):
        rows = settings.space.rows(region.points)
        return region.points[select_rows_two_stage(settings, rows, rng, candidate_count, threshold)]
    if candidate_count is None:
        return run_sequential_design(settings, methodcaller("complete_by_global_search"))
    search = MultiPointSearch(region, rng, candidate_count, threshold, floor)
    # In a narrow window only the recurrences can resolve ψ̃, however small the problem is.
    if is_small_problem(settings.space.dimension, settings.size) and not region.is_restricted:
        return search.complete_design(DenseSequentialDesign(settings))
    return run_sequential_design(settings, search.complete_design)
