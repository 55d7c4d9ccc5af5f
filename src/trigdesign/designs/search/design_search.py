"""The search for an exact design: its start, its strategies, and its final refinement.

`create_design_search` chooses the search from the noise and the criterion. See "The search" in
docs/mathematics.md.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import override

import numpy as np

from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.effort import SearchEffort
from trigdesign.designs.search.exchange.nonsmooth import NonsmoothExchange
from trigdesign.designs.search.gradient.local_optimization import (
    create_local_optimizer,
)
from trigdesign.designs.search.history import SAME_MINIMUM_TOLERANCE, SearchHistory
from trigdesign.designs.search.initialization import build_packed_design, complete_greedily
from trigdesign.designs.search.iterated_local_search import evaluate_feasible_objective
from trigdesign.designs.search.search_pool import build_search_pool
from trigdesign.designs.search.strategies.annealing import (
    AnnealingStrategy,
    MinimaxAnnealingStrategy,
    SmoothAnnealingStrategy,
)
from trigdesign.designs.search.strategies.continuous import (
    FULL_EFFORT_GAP,
    ContinuousStrategy,
    MinimaxContinuousStrategy,
    SmoothContinuousStrategy,
)
from trigdesign.designs.search.strategies.correlated import CorrelatedNoiseStrategy

# At effort 1, gradient steps gain nothing for a design within this fraction of the lower bound.
_STOPPING_GAP = 1.2e-3
# A plan with fewer points is read by a person, so it is optimized to full accuracy.
_MAX_POLISHED_SIZE = 20
# A start whose covariance has this condition number lacks points that full rank needs.
_MAX_START_CONDITION = 1e9
# With up to this many candidates, rounding to them can raise a minimax criterion substantially.
_MAX_COARSE_CANDIDATE_COUNT = 100
# The rounds minimize a minimax criterion only to about this relative accuracy.
_MINIMAX_VALUE_TOLERANCE = 1e-3
_MAX_GRID_REFINEMENT_COUNT = 2


class DesignSearch(ABC):
    """A search for `size` points. Its results are then compared by their accurate values."""

    def __init__(self, problem: DesignProblem, size: int, effort: SearchEffort) -> None:
        self._problem = problem
        self._size = size
        self._effort = effort

    def try_rounded_optimum(self, lower_bound: float) -> list[WorkingDesign]:
        """Return designs from the rounded closed-form optimum, if that is near `lower_bound`.

        The list is empty if it is not, or if there is no such optimum. The bound is in user units.
        """
        return []

    @abstractmethod
    def find_designs(self, lower_bound: float = 0.0) -> list[WorkingDesign]:
        """Return one or more designs. The search stops early near `lower_bound`, in user units."""


class CorrelatedNoiseSearch(DesignSearch):
    """The search among candidates under correlated noise, for which no bound is known."""

    @override
    def find_designs(self, lower_bound: float = 0.0) -> list[WorkingDesign]:
        return [CorrelatedNoiseStrategy(self._problem, self._effort).find_design(self._size)]


class IndependentNoiseSearch(DesignSearch):
    """A greedy start, followed by the continuous strategy, by annealing, or by both."""

    _continuous_strategy: type[ContinuousStrategy]
    _annealing_strategy: type[AnnealingStrategy]
    _value_tolerance: float

    def __init__(self, problem: DesignProblem, size: int, effort: SearchEffort) -> None:
        super().__init__(problem, size, effort)
        self._rng = effort.create_rng()
        self._history = SearchHistory(self._value_tolerance)

    @override
    def try_rounded_optimum(self, lower_bound: float) -> list[WorkingDesign]:
        problem = self._problem
        start = problem.build_rounded_optimum(self._size)
        if start is None:
            return []
        self._set_stopping_bound(lower_bound)
        optimizer = create_local_optimizer(problem, self._size)
        start = optimizer.exchange_with_neighbors(start)
        self._record_design(start)
        if not self._history.is_within_tolerance:
            return []
        if problem.feasible_intervals and self._size < _MAX_POLISHED_SIZE:
            self._record_design(optimizer.optimize_fully(start, self._pool))
        return self._list_results()

    @override
    def find_designs(self, lower_bound: float = 0.0) -> list[WorkingDesign]:
        problem, history, effort = self._problem, self._history, self._effort
        self._set_stopping_bound(lower_bound)
        start = self._build_greedy_start()
        self._record_design(start)
        if problem.feasible_intervals:
            self._continuous_strategy(
                problem, history, self._size, self._pool, effort, self._rng
            ).search_from(start)
        if self._needs_annealing():
            self._annealing_strategy(problem, history, effort, self._rng).search_from_incumbent()
        return self._list_results()

    def _needs_annealing(self) -> bool:
        """Return whether to anneal, which is needed if points cannot move continuously."""
        return self._problem.feasible_intervals is None

    def _list_results(self) -> list[WorkingDesign]:
        """Return the designs to compare by their accurate values, by default the incumbent."""
        return [self._history.incumbent]

    @cached_property
    def _pool(self) -> WorkingDesign:
        """The points from which the search takes replacements."""
        return build_search_pool(self._problem, self._size, self._rng)

    def _record_design(self, design: WorkingDesign) -> None:
        """Add `design` to the history, with a value of inf if it violates the spacing."""
        self._history.record_design(design, evaluate_feasible_objective(self._problem, design))

    def _set_stopping_bound(self, lower_bound: float) -> None:
        """Make the search stop near `lower_bound`, which is in user units.

        The tolerance shrinks with the effort, and covers only rounding without feasible intervals.
        """
        tolerance = 0.0
        if self._problem.feasible_intervals:
            tolerance = min(_STOPPING_GAP / self._effort.factor, FULL_EFFORT_GAP)
        self._history.set_stopping_bound(lower_bound / self._problem.variance_scale, tolerance)

    def _build_greedy_start(self) -> WorkingDesign:
        """Return the greedy design, or a packing under a spacing constraint if that is better."""
        problem, size = self._problem, self._size
        empty_design = self._pool.select_points(slice(0))
        start = complete_greedily(problem, size, empty_design, self._pool)
        is_subset = len(self._pool.rows) < len(problem.pool_points_and_variances[0])
        if problem.spacing.min_distance or is_subset:
            # A subset may lack points that full rank needs, and the spacing may block a start.
            if start is None or self._compute_condition_number(start) > _MAX_START_CONDITION:
                start = complete_greedily(problem, size, empty_design, problem.pool)
            starts = filter(None, [start, build_packed_design(problem, size)])
            start = min(starts, key=problem.evaluate_search_objective)
        assert start is not None
        return start

    def _compute_condition_number(self, design: WorkingDesign) -> float:
        """Return the condition number of the covariance; for a range of periods, the smallest."""
        return float(np.linalg.cond(self._problem.compute_covariance(design.rows)).min())


class SmoothSearch(IndependentNoiseSearch):
    """The search for a differentiable criterion."""

    _continuous_strategy = SmoothContinuousStrategy
    _annealing_strategy = SmoothAnnealingStrategy
    _value_tolerance = SAME_MINIMUM_TOLERANCE


class MinimaxSearch(IndependentNoiseSearch):
    """The search for a criterion that is a maximum, which it may take over a grid."""

    _continuous_strategy = MinimaxContinuousStrategy
    _annealing_strategy = MinimaxAnnealingStrategy
    _value_tolerance = _MINIMAX_VALUE_TOLERANCE

    @override
    def _needs_annealing(self) -> bool:
        """Return whether points cannot move continuously, or there are few candidates."""
        problem = self._problem
        pool_size = len(problem.pool_points_and_variances[0])
        is_coarse = problem.has_candidate_set and pool_size <= _MAX_COARSE_CANDIDATE_COUNT
        return is_coarse or super()._needs_annealing()

    @override
    def _list_results(self) -> list[WorkingDesign]:
        """Return the incumbent and its reoptimizations on refined grids that meet the spacing."""
        # The grid may have missed the incumbent's true maxima, so it is refined around them.
        designs, problem = [self._history.incumbent], self._problem
        for _ in range(_MAX_GRID_REFINEMENT_COUNT):
            problem = problem.refine_grid(designs[-1])
            design = problem.recompute_rows(designs[-1])
            if problem.feasible_intervals is None:
                designs.append(NonsmoothExchange(problem, design, problem.pool).run_sweeps(3))
            else:
                optimizer = create_local_optimizer(problem, self._size)
                designs.append(optimizer.optimize_fully(design, spare_points=design))
            if problem.criterion is self._problem.criterion:  # It has no grid.
                break
        return [design for design in designs if problem.spacing.is_satisfied(design.points)]


def create_design_search(problem: DesignProblem, size: int, effort: SearchEffort) -> DesignSearch:
    """Return the search that suits the problem's noise and criterion."""
    problem = problem.regularize_criterion()
    if not problem.noise.is_independent:
        return CorrelatedNoiseSearch(problem, size, effort)
    search_type = SmoothSearch if problem.criterion.is_smooth else MinimaxSearch
    return search_type(problem, size, effort)
