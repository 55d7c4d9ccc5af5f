"""Descent to the nearest local minimum, by gradient steps on the coordinates of the points.

A minimax criterion is approached by p-norm continuation: a sequence of smooth problems with an
increasing exponent. With a candidate set, the result is rounded to candidates and then repaired by
exchanges with their neighbors.
"""

from abc import ABC, abstractmethod
from typing import override

import numpy as np

from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.cosinor.objective import has_cosinor_closed_form
from trigdesign.designs.search.exchange.base import AnnealableExchangeRule
from trigdesign.designs.search.exchange.fedorov import FedorovExchange
from trigdesign.designs.search.exchange.nonsmooth import NonsmoothExchange
from trigdesign.designs.search.gradient.point_optimizer import ContinuationStage, optimize_points
from trigdesign.designs.search.initialization import complete_greedily

# A design is abandoned if it is worse than the incumbent by this fraction divided by its size.
_ABANDON_MARGIN = 0.3
# The maximum number of sweeps that repair rounding, in a search's rounds and at its end.
_ROUND_REPAIR_SWEEPS = 1
_FINAL_REPAIR_SWEEPS = 30

_SMOOTH_STAGE = ContinuationStage(30, 1e-5)
# On several inputs, local minima are many and close in value, and take longer to reach.
_MULTIVARIATE_STAGE = ContinuationStage(120, 3e-8)
_SMOOTH_FINAL_STAGE = ContinuationStage(500, 1e-12)

_MINIMAX_STAGES = [ContinuationStage(20, 1e-4, 100), ContinuationStage(30, 1e-5, 400)]
_MINIMAX_FINAL_STAGES = [
    ContinuationStage(100, 1e-8, 1e3),
    ContinuationStage(150, 1e-10, 1e4),
    ContinuationStage(100, 1e-12, 2e5),
]
# An early minimax stage is inaccurate, so a design within this fraction is never abandoned.
_MIN_MINIMAX_ABANDON_MARGIN = 0.02
# The operations that one minimax stage may take, and its minimum number of iterations.
_MAX_STAGE_FLOPS = 6e7
_MIN_STAGE_ITERATIONS = 10
# The row entries that the repair of a minimax design may pass over.
_MAX_REPAIR_ENTRIES = 4e6


class LocalOptimizer(ABC):
    """The descent for designs of `size` points.

    Points that come to violate the spacing are replaced from the `spare_points` of each call.
    """

    #: The exchange rule that suits the criterion.
    exchange_rule: type[AnnealableExchangeRule]

    def __init__(self, problem: DesignProblem, size: int) -> None:
        self._problem = problem
        self._size = size

    @abstractmethod
    def build_stages(self, is_final: bool) -> list[ContinuationStage]:
        """Return the stages of the descent: in a round, or to full accuracy if `is_final`."""

    def optimize_roughly(
        self, design: WorkingDesign, spare_points: WorkingDesign, incumbent_value: float = np.inf
    ) -> WorkingDesign:
        """Return an approximate local minimum. Stop early if it is far above `incumbent_value`."""
        stages = self.build_stages(is_final=False)
        return self._run_stages(design, spare_points, stages, _ROUND_REPAIR_SWEEPS, incumbent_value)

    def optimize_fully(self, design: WorkingDesign, spare_points: WorkingDesign) -> WorkingDesign:
        """Return the local minimum to full accuracy."""
        stages = self.build_stages(is_final=True)
        return self._run_stages(design, spare_points, stages, _FINAL_REPAIR_SWEEPS)

    def optimize_for_ranking(
        self, design: WorkingDesign, spare_points: WorkingDesign
    ) -> WorkingDesign:
        """Return the design after the first final stage, which is enough to rank it by."""
        stages = self.build_stages(is_final=True)[:1]
        return self._run_stages(design, spare_points, stages, max_sweep_count=2)

    def exchange_with_neighbors(
        self, design: WorkingDesign, max_sweep_count: int = 3
    ) -> WorkingDesign:
        """Return the design after exchanges with the candidates next to its points, if any."""
        for _ in range(max_sweep_count):
            neighbors = self._problem.find_neighbor_candidates(design)
            if not len(neighbors.rows):
                break
            exchange = self.exchange_rule(self._problem, design, neighbors)
            if not exchange.run_sweep():
                break
            design = exchange.design
        return design

    @property
    def _abandon_margin(self) -> float:
        """The fraction above the incumbent's value at which a descent stops early."""
        return _ABANDON_MARGIN / self._size

    def _limit_repair_sweeps(self, design: WorkingDesign, max_value: float, count: int) -> int:
        """Return how many of `count` repair sweeps are worth their cost."""
        return count

    def _run_stages(
        self,
        design: WorkingDesign,
        spare_points: WorkingDesign,
        stages: list[ContinuationStage],
        max_sweep_count: int,
        incumbent_value: float = np.inf,
    ) -> WorkingDesign:
        """Return the design after `stages`, the repair of its spacing, and neighbor exchanges.

        If a stage before the last ends more than `_abandon_margin` above `incumbent_value`, its
        result is returned unrepaired. If the repair fails, the exchanges start from `design`.
        """
        problem, points = self._problem, design.points
        max_value = incumbent_value * (1 + self._abandon_margin)
        for stage in stages[:-1]:
            points = optimize_points(problem, points, stage)
            if max_value < np.inf:
                result = problem.build_nearest_design(points)
                if problem.evaluate_search_objective(result) > max_value:
                    return result
        result = problem.build_nearest_design(optimize_points(problem, points, stages[-1]))
        if not problem.spacing.is_satisfied(result.points):
            kept = result.select_points(problem.spacing.find_conflict_free_indices(result.points))
            pool = problem.find_neighbor_candidates(result).append_points(spare_points)
            result = complete_greedily(problem, self._size, kept, pool) or design
        sweep_count = self._limit_repair_sweeps(result, max_value, max_sweep_count)
        return self.exchange_with_neighbors(result, sweep_count)


class SmoothLocalOptimizer(LocalOptimizer):
    """The descent for a differentiable criterion."""

    exchange_rule = FedorovExchange

    @override
    def build_stages(self, is_final: bool) -> list[ContinuationStage]:
        if is_final:
            return [_SMOOTH_FINAL_STAGE]
        if self._problem.space.input_count > 1:
            return [_SMOOTH_STAGE, _MULTIVARIATE_STAGE]
        return [_SMOOTH_STAGE]


class MinimaxLocalOptimizer(LocalOptimizer):
    """The descent for a criterion that is a maximum, by p-norm continuation."""

    exchange_rule = NonsmoothExchange

    @override
    def build_stages(self, is_final: bool) -> list[ContinuationStage]:
        """Return stages of increasing exponent, within `_MAX_STAGE_FLOPS` unless in closed form."""
        stages = _MINIMAX_FINAL_STAGES if is_final else _MINIMAX_STAGES
        if has_cosinor_closed_form(self._problem):
            return stages
        affordable_count = _MAX_STAGE_FLOPS / self._problem.estimate_evaluation_flops(self._size)
        max_iterations = int(max(affordable_count, _MIN_STAGE_ITERATIONS))
        return [
            stage._replace(max_iterations=min(stage.max_iterations, max_iterations))
            for stage in stages
        ]

    @property
    @override
    def _abandon_margin(self) -> float:
        return max(super()._abandon_margin, _MIN_MINIMAX_ABANDON_MARGIN)

    @override
    def _limit_repair_sweeps(self, design: WorkingDesign, max_value: float, count: int) -> int:
        """Return `count` limited by cost, or 0 without candidates or at `max_value` and above."""
        # A sweep takes longer than the gradient steps do, so only a competitive design gets one.
        problem = self._problem
        if not problem.has_candidate_set or problem.evaluate_search_objective(design) >= max_value:
            return 0
        return min(count, int(_MAX_REPAIR_ENTRIES / (self._size**2 * problem.space.row_size)))


def create_local_optimizer(problem: DesignProblem, size: int) -> LocalOptimizer:
    """Return the descent that suits the problem's criterion, for designs of `size` points."""
    optimizer_type = SmoothLocalOptimizer if problem.criterion.is_smooth else MinimaxLocalOptimizer
    return optimizer_type(problem, size)
