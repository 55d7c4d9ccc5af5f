"""The search among points that can move continuously, or between dense candidates on one input.

Each round perturbs the design and descends by gradient steps. A slightly worse local minimum is
accepted (threshold accepting), and a chain that stalls is restarted at random.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import override

import numpy as np

from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.effort import SearchEffort
from trigdesign.designs.search.gradient.local_optimization import (
    create_local_optimizer,
)
from trigdesign.designs.search.history import SearchHistory
from trigdesign.designs.search.iterated_local_search import SearchStrategy
from trigdesign.designs.search.perturbations import PerturbationOperators
from trigdesign.designs.search.schedule import (
    SearchSchedule,
    build_minimax_schedule,
    build_smooth_schedule,
)

#: Nearer the lower bound than this fraction, the number of rounds shrinks with the gap.
FULL_EFFORT_GAP = 0.05
# A smooth search accepts a design that is worse by this fraction, which lets it leave a minimum.
_SMOOTH_ACCEPTANCE_MARGIN = 1e-3
# Past this size, local minima lie so close in value that the margin shrinks in proportion.
_FULL_MARGIN_SIZE = 30
# A minimax search draws its margin from an exponential distribution with this mean.
_MEAN_MINIMAX_ACCEPTANCE_MARGIN = 4e-3
# It refines one more contender at the end for this many rounds, up to a maximum.
_ROUNDS_PER_FINALIST = 12
_MAX_EXTRA_FINALIST_COUNT = 12
# With this many points per parameter, no single point matters, and one descent is enough.
_MAX_POINTS_PER_PARAMETER = 100


class ContinuousStrategy(SearchStrategy):
    """Iterated local search for a design of `size` points, with replacements from `pool`."""

    _build_schedule: Callable[[DesignProblem, int, PerturbationOperators], SearchSchedule]
    # The sweeps of exchanges that improve the start of each chain.
    _start_sweep_count: int

    def __init__(
        self,
        problem: DesignProblem,
        history: SearchHistory,
        size: int,
        pool: WorkingDesign,
        effort: SearchEffort,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(problem, history)
        self._size = size
        self._pool = pool
        self._effort = effort
        self._rng = rng
        self._optimizer = create_local_optimizer(problem, size)
        self._operators = PerturbationOperators(problem, pool, rng, self._optimizer.exchange_rule)
        self._schedule = self._build_schedule(problem, size, self._operators)
        self.max_stall_rounds = self._schedule.max_stall_rounds

    def search_from(self, start: WorkingDesign) -> None:
        """Run the whole search, which leaves its result as the incumbent of the history.

        Above `_MAX_POINTS_PER_PARAMETER` points per parameter, it is a single descent from `start`.
        """
        if self._size > _MAX_POINTS_PER_PARAMETER * self._problem.space.dimension:
            self._record_final_design(start)
            return
        start = self.optimize_design(self._run_exchange(start, self._start_sweep_count), np.inf)
        round_count = self._schedule.max_round_count
        self.run_rounds(start, self._effort.iterate_rounds(round_count, min_round_count=0))
        self._finish_search()

    @override
    def perturb_design(self, design: WorkingDesign, round_index: int) -> WorkingDesign:
        perturbations = self._schedule.perturbations
        return perturbations[round_index % len(perturbations)](design)

    @override
    def restart_design(self, design: WorkingDesign) -> WorkingDesign:
        start = self._operators.draw_random_start(design)
        return self._run_exchange(start, self._start_sweep_count)

    @override
    def optimize_design(self, design: WorkingDesign, current_value: float) -> WorkingDesign:
        return self._optimizer.optimize_roughly(design, self._pool, current_value)

    @override
    def should_stop(self, round_index: int) -> bool:
        """Return whether the bound is reached, enough chains agree, or the rounds are exhausted.

        The round limit shrinks with the optimality gap below `FULL_EFFORT_GAP`.
        """
        schedule, history, effort = self._schedule, self._history, self._effort.factor
        scaled_count = schedule.max_round_count * history.optimality_gap / FULL_EFFORT_GAP
        return (
            history.is_within_tolerance
            or history.has_agreeing_chains(schedule.agreeing_chain_count * effort)
            or round_index > max(schedule.min_round_count, scaled_count) * effort
        )

    @abstractmethod
    def _finish_search(self) -> None:
        """Optimize the best designs more accurately than the rounds did."""

    def _run_exchange(self, design: WorkingDesign, max_sweep_count: int) -> WorkingDesign:
        """Return the design after up to `max_sweep_count` sweeps of exchanges with the pool."""
        exchange = self._optimizer.exchange_rule(self._problem, design, self._pool)
        return exchange.run_sweeps(max_sweep_count)

    def _record_final_design(self, design: WorkingDesign) -> None:
        """Optimize `design` to full accuracy, and add the result to the history."""
        design = self._optimizer.optimize_fully(design, self._pool)
        self._history.record_design(design, self.evaluate_design(design))


class SmoothContinuousStrategy(ContinuousStrategy):
    """The continuous search for a differentiable criterion."""

    _build_schedule = staticmethod(build_smooth_schedule)
    _start_sweep_count = 8

    @override
    def should_accept(self, value: float, current_value: float) -> bool:
        """Return whether `value` is below `current_value` plus a fixed relative margin."""
        margin = _SMOOTH_ACCEPTANCE_MARGIN * min(1, _FULL_MARGIN_SIZE / self._size)
        return value < current_value * (1 + margin)

    @override
    def _finish_search(self) -> None:
        self._record_final_design(self._run_exchange(self._history.incumbent, max_sweep_count=3))


class MinimaxContinuousStrategy(ContinuousStrategy):
    """The continuous search for a criterion that is a maximum."""

    _build_schedule = staticmethod(build_minimax_schedule)
    _start_sweep_count = 0

    @override
    def should_accept(self, value: float, current_value: float) -> bool:
        """Return whether `value` is below `current_value` plus a random relative margin."""
        margin = _MEAN_MINIMAX_ACCEPTANCE_MARGIN * self._rng.exponential()
        return value < current_value * (1 + margin)

    @override
    def _finish_search(self) -> None:
        """Refine the best designs, and make the one of lowest accurate value the incumbent."""
        # A maximum over a grid can misrank designs, so the finalists get accurate values.
        problem, history = self._problem, self._history
        round_count = self._schedule.max_round_count * self._effort.factor
        extra_count = int(min(round_count / _ROUNDS_PER_FINALIST, _MAX_EXTRA_FINALIST_COUNT))
        finalists = [history.incumbent] + [
            self._optimizer.optimize_for_ranking(design, self._pool)
            for design in history.get_best_designs(1 + extra_count)
        ]
        finalists = [design for design in finalists if problem.spacing.is_satisfied(design.points)]
        values = [
            problem.evaluate_criterion(
                problem.to_user_coordinates(design.points), design.candidate_indices
            )
            for design in finalists
        ]
        history.set_incumbent(finalists[np.argmin(values)], min(values) / problem.variance_scale)
