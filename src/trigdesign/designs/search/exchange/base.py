"""The point exchange loop, which every exchange rule shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.problem.base import MIN_RELATIVE_DECREASE, DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign


class ExchangeRule(ABC):
    """A rule for replacing one point of a design by a point of a pool.

    Attributes
    ----------
    design
        The current design, a copy of the one given. Exchanges modify it in place.
    """

    def __init__(self, problem: DesignProblem, design: WorkingDesign, pool: WorkingDesign) -> None:
        self.design = design.select_points(np.arange(len(design.rows)))
        self._problem = problem
        self._pool = pool

    @abstractmethod
    def start_sweep(self) -> Iterable[int]:
        """Prepare a sweep, and return the indices of the design points to visit, in order."""

    @abstractmethod
    def exchange_point(self, index: int) -> bool:
        """Replace the design point at `index` if the rule accepts it; return whether it did."""

    def run_sweep(self) -> int:
        """Visit the points once, and return the number of exchanges made."""
        return sum(map(self.exchange_point, self.start_sweep()))

    def run_sweeps(self, max_sweep_count: int = 50) -> WorkingDesign:
        """Sweep until no point is exchanged, or `max_sweep_count` times, and return the design."""
        for _ in range(max_sweep_count):
            if not self.run_sweep():
                break
        return self.design


class AnnealableExchangeRule(ExchangeRule):
    """A rule that can also accept exchanges that make the design worse.

    `allowed_increases` holds, for each design point, the fraction by which its exchange may
    increase the criterion. If it is None, only exchanges that decrease it are accepted.
    """

    def __init__(
        self,
        problem: DesignProblem,
        design: WorkingDesign,
        pool: WorkingDesign,
        allowed_increases: Array | None = None,
    ) -> None:
        super().__init__(problem, design, pool)
        self._is_annealing = allowed_increases is not None
        if allowed_increases is None:
            allowed_increases = np.full(len(design.rows), -MIN_RELATIVE_DECREASE)
        self._allowed_increases = allowed_increases
