"""The best designs that a search has found, and the statistics that decide when it stops."""

from itertools import pairwise
from operator import itemgetter

import numpy as np

from trigdesign.designs.problem.working_design import WorkingDesign

#: Values within this fraction of each other belong to the same local minimum.
SAME_MINIMUM_TOLERANCE = 1e-4
# A value within this fraction of the lower bound equals it, except for rounding.
_MIN_BOUND_TOLERANCE = 1e-8
# A design up to this factor above the best may become the best when both are fully optimized.
_MAX_CONTENDER_RATIO = 1.01


class SearchHistory:
    """The record of a search, which is a sequence of chains that each begin at a new start.

    Values within the fraction `tolerance` of each other count as equal.
    """

    def __init__(self, tolerance: float = SAME_MINIMUM_TOLERANCE) -> None:
        self._tolerance = tolerance
        self._lower_bound = 0.0
        self._bound_tolerance = 0.0
        # The distinct local minima near the best, with their values, from the lowest.
        self._contenders: list[tuple[float, WorkingDesign]] = []
        self._chain_minima = [np.inf]
        #: The number of rounds since the current chain last improved.
        self.stall_round_count = 0

    def set_stopping_bound(self, lower_bound: float, tolerance: float) -> None:
        """Set the bound, and the fraction above it within which a design is good enough."""
        self._lower_bound = lower_bound
        self._bound_tolerance = max(tolerance, _MIN_BOUND_TOLERANCE)

    @property
    def optimality_gap(self) -> float:
        """The relative gap 1 − lower bound / best value, which is 1 without a bound."""
        return 1 - self._lower_bound / min(self._chain_minima)

    @property
    def incumbent(self) -> WorkingDesign:
        """The best design so far."""
        return self._contenders[0][1]

    @property
    def is_within_tolerance(self) -> bool:
        """Whether the best value is near enough to the lower bound to stop."""
        return min(self._chain_minima) <= self._lower_bound * (1 + self._bound_tolerance)

    def has_agreeing_chains(self, chain_count: float) -> bool:
        """Return whether `chain_count` chains, and at least two, have reached the best value."""
        max_value = min(self._chain_minima) * (1 + self._tolerance)
        return sum(value <= max_value for value in self._chain_minima) >= max(2, chain_count)

    def start_chain(self) -> None:
        """Begin a chain from a new start."""
        self._chain_minima.append(np.inf)
        self.stall_round_count = 0

    def record_design(self, design: WorkingDesign, value: float) -> None:
        """Add the result of a round to the current chain.

        This updates `stall_round_count`, and keeps as contenders only the distinct local minima
        within a factor of `_MAX_CONTENDER_RATIO` of the best value.
        """
        is_improvement = value * (1 + self._tolerance) < self._chain_minima[-1]
        self.stall_round_count = 0 if is_improvement else self.stall_round_count + 1
        self._chain_minima[-1] = min(self._chain_minima[-1], value)
        ranked = sorted([*self._contenders, (value, design)], key=itemgetter(0))
        max_value = ranked[0][0] * _MAX_CONTENDER_RATIO
        self._contenders = ranked[:1] + [
            contender
            for (previous_value, _), contender in pairwise(ranked)
            if previous_value * (1 + SAME_MINIMUM_TOLERANCE) < contender[0] <= max_value
        ]

    def get_best_designs(self, count: int) -> list[WorkingDesign]:
        """Return up to `count` distinct local minima, from the best."""
        return [design for _, design in self._contenders[:count]]

    def set_incumbent(self, design: WorkingDesign, value: float) -> None:
        """Replace all the contenders by one that was chosen by a more accurate value."""
        self._contenders = [(value, design)]
