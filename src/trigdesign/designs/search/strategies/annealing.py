"""The search among candidates between which points cannot move: repeated simulated annealing.

Each round anneals the current design and then descends by exchanges. Every result is accepted.
"""

from collections.abc import Callable
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.effort import SearchEffort
from trigdesign.designs.search.exchange.base import AnnealableExchangeRule
from trigdesign.designs.search.exchange.fedorov import FedorovExchange, find_best_swaps
from trigdesign.designs.search.exchange.nonsmooth import MAX_VISITS_PER_SWEEP, NonsmoothExchange
from trigdesign.designs.search.history import SearchHistory
from trigdesign.designs.search.iterated_local_search import SearchStrategy
from trigdesign.designs.search.perturbations import PerturbationOperators

# The temperatures at which rounds start, in cyclic order, and the one at which they end.
_START_TEMPERATURES = (0.07, 0.2, 0.7)
_END_TEMPERATURE = 0.015
_MAX_ROUND_COUNT = 64
# Each sweep sees this many candidates per parameter, and at least the minimum.
_CANDIDATES_PER_PARAMETER = 20
_MIN_CANDIDATE_COUNT = 600
# Gibbs annealing takes about this many steps in all. It takes more while they pass over few row
# entries, and fewer once steps times parameters would exceed the maximum.
_DEFAULT_GIBBS_STEP_COUNT = 38_000
_GIBBS_ROW_ENTRY_COUNT = 4e8
_MAX_GIBBS_STEPS_TIMES_PARAMETERS = 1.6e6
_MAX_GIBBS_SWEEP_COUNT = 3400
# Annealing by direct evaluation visits this many points in all, in rounds of so many sweeps. It
# visits fewer if one value of the criterion takes more than the given operations.
_DIRECT_VISIT_COUNT = 2500
_DIRECT_SWEEPS_PER_ROUND = 8
_DIRECT_CRITERION_FLOPS = 1e5
# Up to this many candidates per parameter, every sweep of the descent uses them all.
_MAX_FULL_SWEEP_CANDIDATES_PER_PARAMETER = 8
_MAX_DESCENT_PASS_COUNT = 4

_Annealer = Callable[[WorkingDesign, Array, int], WorkingDesign]


class AnnealingStrategy(SearchStrategy):
    """Repeated annealing of the history's incumbent, among all the problem's candidates."""

    _exchange_rule: type[AnnealableExchangeRule]

    def __init__(
        self,
        problem: DesignProblem,
        history: SearchHistory,
        effort: SearchEffort,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(problem, history)
        self._effort = effort
        self._size = len(history.incumbent.rows)
        self._operators = PerturbationOperators(problem, problem.pool, rng, self._exchange_rule)
        self._candidate_count = max(
            _CANDIDATES_PER_PARAMETER * problem.space.dimension, _MIN_CANDIDATE_COUNT
        )

    def search_from_incumbent(self) -> None:
        """Run Gibbs annealing, and leave its result as the incumbent of the history.

        It does nothing for a range of periods.
        """
        if self._problem.space.period_grid_size:  # The compiled sweeps hold one covariance only.
            return
        parameter_count, pool_size = self._problem.space.dimension, len(self._problem.pool.rows)
        entries_per_step = parameter_count * min(pool_size, self._candidate_count)
        step_count = max(_DEFAULT_GIBBS_STEP_COUNT, _GIBBS_ROW_ENTRY_COUNT / entries_per_step)
        step_count = min(step_count, _MAX_GIBBS_STEPS_TIMES_PARAMETERS / parameter_count)
        step_count *= np.clip(pool_size / self._candidate_count, 1, 6) ** 0.5
        sweep_count = min(_MAX_GIBBS_SWEEP_COUNT, step_count / self._size)
        sweeps_per_round = min(max(200, 8 * self._size), sweep_count * min(self._effort.factor, 1))
        self._run_phase(self._operators.run_gibbs_annealing, sweeps_per_round, sweep_count)

    @override
    def perturb_design(self, design: WorkingDesign, round_index: int) -> WorkingDesign:
        """Return the design after one annealing run, from this round's start temperature."""
        start_temperature = _START_TEMPERATURES[round_index % len(_START_TEMPERATURES)]
        temperatures = np.geomspace(start_temperature, _END_TEMPERATURE, self._sweeps_per_round)
        return self._anneal_design(design, temperatures, self._candidate_count)

    @override
    def should_accept(self, value: float, current_value: float) -> bool:
        return True

    def _run_phase(self, anneal: _Annealer, sweeps_per_round: float, sweep_count: float) -> None:
        """Run rounds of one kind of annealing, with `sweep_count` sweeps in all at effort 1."""
        self._anneal_design = anneal
        self._sweeps_per_round = max(round(sweeps_per_round), 3)
        round_count = min(sweep_count / sweeps_per_round, _MAX_ROUND_COUNT)
        self.run_rounds(self._history.incumbent, self._effort.iterate_rounds(round_count))


class SmoothAnnealingStrategy(AnnealingStrategy):
    """Repeated annealing for a differentiable criterion."""

    _exchange_rule = FedorovExchange

    @override
    def optimize_design(self, design: WorkingDesign, current_value: float) -> WorkingDesign:
        """Return the design after Fedorov exchanges, among a shortlist if the pool is large."""
        problem, pool = self._problem, self._problem.pool
        if len(pool.rows) <= _MAX_FULL_SWEEP_CANDIDATES_PER_PARAMETER * problem.space.dimension:
            return FedorovExchange(problem, design, pool).run_sweeps()
        # One pass over a large pool proposes a few candidates, among which the sweeps converge.
        for _ in range(_MAX_DESCENT_PASS_COUNT):
            covariance = problem.compute_covariance(design.rows)
            indices, decreases = find_best_swaps(
                problem, design, pool, covariance, is_approximate=True
            )
            if decreases.max() <= 0:
                break
            candidates = pool.select_points(np.unique(indices)).append_points(design)
            design = FedorovExchange(problem, design, candidates).run_sweeps()
        return design


class MinimaxAnnealingStrategy(AnnealingStrategy):
    """Repeated annealing for a maximum: of its linearization first, and then of its p-norm."""

    _exchange_rule = NonsmoothExchange

    @override
    def search_from_incumbent(self) -> None:
        """Run Gibbs annealing where it applies, and then exchange annealing of the p-norm."""
        super().search_from_incumbent()
        cost_ratio = max(1, self._problem.criterion.flop_estimate / _DIRECT_CRITERION_FLOPS)
        sweep_count = _DIRECT_VISIT_COUNT / min(self._size, MAX_VISITS_PER_SWEEP) / cost_ratio
        anneal = self._operators.run_exchange_annealing
        self._run_phase(anneal, _DIRECT_SWEEPS_PER_ROUND, sweep_count)

    @override
    def perturb_design(self, design: WorkingDesign, round_index: int) -> WorkingDesign:
        """Return the result of annealing `design`, or a random start in odd rounds."""
        if round_index % 2:  # A maximum has local minima that are too deep for these temperatures.
            design = self._operators.draw_random_start(design)
        return super().perturb_design(design, round_index)

    @override
    def optimize_design(self, design: WorkingDesign, current_value: float) -> WorkingDesign:
        exchange = NonsmoothExchange(self._problem, design, self._problem.pool)
        return exchange.run_sweeps(_MAX_DESCENT_PASS_COUNT)
