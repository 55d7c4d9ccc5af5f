"""The search among candidates whose noise is correlated.

Each round replaces a few points of the best design at random, and descends by exchanges.
"""

from typing import override

import numpy as np

from trigdesign._utils.errors import InputError
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.correlation import build_correlation_matrix
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.effort import SearchEffort
from trigdesign.designs.search.exchange.correlated import (
    CorrelatedNoiseExchange,
    find_replacement_mask,
)
from trigdesign.designs.search.history import SearchHistory
from trigdesign.designs.search.initialization import build_packed_design, complete_greedily
from trigdesign.designs.search.iterated_local_search import SearchStrategy

# The operations that the rounds may take, and the most rounds, at effort 1.
_MAX_SEARCH_FLOPS = 3e8
_MAX_ROUND_COUNT = 60
_MAX_SWEEP_COUNT = 30
# A round replaces between these numbers of points.
_MIN_REPLACED_COUNT = 2
_MAX_REPLACED_COUNT = 5


class CorrelatedNoiseStrategy(SearchStrategy):
    """Iterated local search with the exchange rule for correlated noise."""

    def __init__(self, problem: DesignProblem, effort: SearchEffort) -> None:
        super().__init__(problem, SearchHistory())
        self._effort = effort
        self._rng = effort.create_rng()
        self._correlation = build_correlation_matrix(problem)

    def find_design(self, size: int) -> WorkingDesign:
        """Return the best design of `size` points that the search finds.

        Raises InputError if the candidates allow no start of that size.
        """
        problem, pool = self._problem, self._problem.pool
        start = complete_greedily(problem, size, pool.select_points(slice(0)), pool)
        start = start or build_packed_design(problem, size)
        if start is None:
            raise InputError(f"candidates holds too few distinct points for a size of {size}")
        round_flops = len(pool.rows) * size * (problem.space.dimension + 20) ** 2
        round_count = min(_MAX_ROUND_COUNT, _MAX_SEARCH_FLOPS / round_flops)
        start = self.optimize_design(start, np.inf)
        self.run_rounds(start, self._effort.iterate_rounds(round_count))
        return self._history.incumbent

    @override
    def perturb_design(self, design: WorkingDesign, round_index: int) -> WorkingDesign:
        """Return a copy in which a few random points are replaced by random allowed candidates."""
        rng, size = self._rng, len(design.rows)
        design = design.select_points(np.arange(size))
        replaced_count = rng.integers(_MIN_REPLACED_COUNT, _MAX_REPLACED_COUNT + 1)
        for index in rng.integers(size, size=replaced_count):
            candidates = np.flatnonzero(find_replacement_mask(self._problem, design, index))
            design.replace_point(index, self._problem.pool, int(rng.choice(candidates)))
        return design

    @override
    def optimize_design(self, design: WorkingDesign, current_value: float) -> WorkingDesign:
        exchange = CorrelatedNoiseExchange(self._problem, design, self._correlation)
        return exchange.run_sweeps(_MAX_SWEEP_COUNT)

    @override
    def evaluate_design(self, design: WorkingDesign) -> float:
        return CorrelatedNoiseExchange(self._problem, design, self._correlation).compute_value()

    @override
    def should_accept(self, value: float, current_value: float) -> bool:
        return value < current_value
