"""Iterated local search (Lourenço, Martin and Stützle, 2003): perturb, descend, accept.

This is the one loop of every design search. The strategies are in the package `strategies`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.history import SearchHistory


class SearchStrategy(ABC):
    """The perturbation, descent, acceptance test and stopping rule of an iterated local search."""

    #: After this many rounds without an improvement, the search starts a new chain.
    max_stall_rounds: float = math.inf

    def __init__(self, problem: DesignProblem, history: SearchHistory) -> None:
        self._problem = problem
        self._history = history

    @abstractmethod
    def perturb_design(self, design: WorkingDesign, round_index: int) -> WorkingDesign:
        """Return a design from which the descent may reach another local minimum."""

    @abstractmethod
    def optimize_design(self, design: WorkingDesign, current_value: float) -> WorkingDesign:
        """Return a local minimum near `design`. It may stop early far above `current_value`."""

    @abstractmethod
    def should_accept(self, value: float, current_value: float) -> bool:
        """Return whether the next round continues from a new local minimum of this `value`."""

    def should_stop(self, round_index: int) -> bool:
        """Return whether to stop before this round."""
        return self._history.is_within_tolerance

    def restart_design(self, design: WorkingDesign) -> WorkingDesign:
        """Return the start of a new chain, of the same size as `design`."""
        return design

    def evaluate_design(self, design: WorkingDesign) -> float:
        """Return the value that the search minimizes."""
        return evaluate_feasible_objective(self._problem, design)

    def run_rounds(self, start: WorkingDesign, round_indices: Iterable[int]) -> None:
        """Search from `start`, and record every local minimum in the history."""
        history = self._history
        current, current_value = start, self.evaluate_design(start)
        history.record_design(current, current_value)
        for round_index in round_indices:
            if self.should_stop(round_index):
                break
            if history.stall_round_count >= self.max_stall_rounds:
                history.start_chain()
                perturbed, current_value = self.restart_design(current), np.inf
            else:
                perturbed = self.perturb_design(current, round_index)
            candidate = self.optimize_design(perturbed, current_value)
            value = self.evaluate_design(candidate)
            history.record_design(candidate, value)
            if self.should_accept(value, current_value):
                current, current_value = candidate, value


def evaluate_feasible_objective(problem: DesignProblem, design: WorkingDesign) -> float:
    """Return the search objective under independent noise, or inf if the spacing is violated."""
    if not problem.spacing.is_satisfied(design.points):
        return np.inf
    return problem.evaluate_search_objective(design)
