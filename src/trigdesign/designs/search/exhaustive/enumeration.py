"""Vectorized enumeration of all designs on a finite set of candidates.

Designs are subsets without repeats, multisets with repeats, and subsets with a minimum gap under a
spacing constraint. All three reduce to increasing sequences of indices.
"""

import math
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.problem.base import DesignProblem

#: A problem with at most this many designs is solved exactly.
MAX_ENUMERATED_DESIGNS = 10**6
# The limit on designs times the entries of each, which bounds the memory.
_MAX_ENTRIES = 10**8
# C(24, 12) exceeds the design limit already, so larger binomial coefficients need not be computed.
_MAX_BINOMIAL_INDEX = 12


class DesignEnumeration(NamedTuple):
    """A list of designs, each stored as increments to a base count at a few candidates.

    A large design is stored by its counts or by the candidates that it omits, so the number of
    entries per design is always small.
    """

    #: The pool indices of all candidates that a design may use.
    eligible_indices: Array
    #: The count at each eligible candidate before the increments: 0 or 1.
    base_count: int
    #: Pool indices, and the count that is added at each. Both have shape (entries, designs).
    candidate_indices: Array
    count_increments: Array

    @property
    def design_count(self) -> int:
        """The number of designs in the list."""
        return int(self.candidate_indices.shape[1])

    def select_designs(self, index: Array) -> DesignEnumeration:
        """Return the designs that an index array or a boolean mask selects."""
        candidate_indices = self.candidate_indices[:, index]
        if self.count_increments.strides[1] == 0:  # Slicing a broadcast array avoids a copy.
            increments = self.count_increments[:, : candidate_indices.shape[1]]
        else:
            increments = self.count_increments[:, index]
        return self._replace(candidate_indices=candidate_indices, count_increments=increments)

    def get_design_indices(self, index: int) -> Array:
        """Return the pool index of each point of design `index`, including repeats."""
        increments = np.bincount(
            self.candidate_indices[:, index],
            weights=self.count_increments[:, index],
            minlength=self.eligible_indices.max() + 1,
        )
        counts = increments[self.eligible_indices] + self.base_count
        return self.eligible_indices.repeat(counts.astype(int))

    def sum_over_designs(self, values: Array) -> Array:
        """Return each design's sum of `values`, which has one entry per point of the pool."""
        totals = np.full(self.design_count, self.base_count * values[self.eligible_indices].sum())
        for indices, increments in zip(self.candidate_indices, self.count_increments, strict=True):
            totals += increments * values.take(indices)
        return totals


def enumerate_designs(problem: DesignProblem, size: int) -> DesignEnumeration | None:
    """Return all designs of `size` points, or None if there are too many or infinitely many."""
    eligible_indices = problem.list_enumeration_candidates()
    if eligible_indices is None:
        return None
    count = len(eligible_indices)
    spacing = problem.spacing
    if spacing.is_user_specified:
        points = problem.pool.points[eligible_indices]
        if spacing.periods[0]:
            points = problem.space.domain.wrap_points(points)
        first_successors, last_successors = spacing.compute_successor_ranges(points[:, 0])
        sequences = _enumerate_increasing_sequences(size, first_successors, last_successors)
        return _build_enumeration(eligible_indices, sequences)
    if problem.is_without_replacement:
        if 2 * size > count >= size and problem.noise.is_independent:
            complements = _enumerate_subsets(count, count - size)
            return _build_enumeration(eligible_indices, complements, is_complement=True)
        return _build_enumeration(eligible_indices, _enumerate_subsets(count, size))

    # A multiset is an arrangement of `size` stars and `count - 1` bars. List whichever are fewer.
    positions = _enumerate_subsets(count + size - 1, min(size, count - 1))
    if positions is None:
        return None
    if size < count:
        sequences = positions - np.arange(size, dtype=positions.dtype)[:, None]
        return _build_enumeration(eligible_indices, sequences)
    counts = np.diff(positions, axis=0, prepend=-1, append=count + size - 1) - 1
    candidate_indices = np.broadcast_to(eligible_indices[:, None], counts.shape)
    return DesignEnumeration(eligible_indices, 0, candidate_indices, counts)


def _build_enumeration(
    eligible_indices: Array, sequences: Array | None, is_complement: bool = False
) -> DesignEnumeration | None:
    """Return the designs that use, or omit, the eligible candidates in each column.

    `sequences` has shape (entries, designs) and indexes `eligible_indices`. With `is_complement` it
    lists the omitted candidates. If it is None, so is the result.
    """
    if sequences is None:
        return None
    candidate_indices = eligible_indices.astype(np.int32)[sequences]
    increments = np.broadcast_to(-1 if is_complement else 1, candidate_indices.shape)
    return DesignEnumeration(eligible_indices, int(is_complement), candidate_indices, increments)


def _enumerate_subsets(count: int, size: int) -> Array | None:
    """Return the subsets of `range(count)` with `size` elements as columns, or None if too many."""
    binomial_index = max(min(size, count - size, _MAX_BINOMIAL_INDEX), 0)
    if math.comb(count, binomial_index) > MAX_ENUMERATED_DESIGNS:
        return None
    return _enumerate_increasing_sequences(size, np.arange(count) + 1, np.full(count, count - 1))


def _enumerate_increasing_sequences(
    size: int, first_successors: Array, last_successors: Array
) -> Array | None:
    """Return all allowed sequences of `size` indices as columns, or None if there are too many.

    The index after i is at least `first_successors[i]`, and a sequence that starts at i ends at or
    before `last_successors[i]`. The tree of prefixes is expanded breadth first.
    """
    count = len(first_successors)
    if not size:
        return np.zeros((0, 1), np.int32)
    if count * size > _MAX_ENTRIES:
        return None
    # `max_indices[k][i]` is the largest index that leaves room for k more in a sequence that
    # starts at i, so every prefix can be completed. The appended −1 maps "no index" to itself.
    last_predecessors = np.r_[np.searchsorted(first_successors, np.arange(count), "right") - 1, -1]
    max_indices = [last_successors]
    while len(max_indices) < size:
        max_indices.append(last_predecessors[max_indices[-1]])

    # For each node of the current level, the first index of its sequence.
    roots = np.flatnonzero(np.arange(count) <= max_indices.pop()).astype(np.int32)
    levels = [roots]
    parents_by_level = []
    while max_indices:
        first_children = first_successors[levels[-1]]
        child_counts = max_indices.pop()[roots] - first_children + 1
        node_count = int(child_counts.sum())
        if node_count > min(MAX_ENUMERATED_DESIGNS, _MAX_ENTRIES // size):
            return None
        parents = np.arange(len(roots), dtype=np.int32).repeat(child_counts)
        parents_by_level.append(parents)
        offsets = (first_children + child_counts - child_counts.cumsum()).astype(np.int32)
        levels.append(np.arange(node_count, dtype=np.int32) + offsets[parents])
        roots = roots[parents]

    # Trace each leaf back to its root.
    sequences = np.empty((size, len(roots)), np.int32)
    nodes: Array = np.arange(len(roots))
    for level in reversed(range(size)):
        sequences[level] = levels[level][nodes]
        if level:
            nodes = parents_by_level[level - 1][nodes]
    return sequences
