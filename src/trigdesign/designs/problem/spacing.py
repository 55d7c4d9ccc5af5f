"""The minimum distance between design points, which also represents `repeats=False`."""

from dataclasses import dataclass

import numpy as np

from trigdesign._utils.arrays import Array, Points, apply_in_chunks
from trigdesign.spaces.domains.domain import Domain

# Without repeats, points of a continuous region are this fraction of the domain apart.
_CONTINUOUS_REPEAT_DISTANCE = 1e-4
# Candidates are repeats only if they agree to rounding, which is this fraction of the domain.
_CANDIDATE_REPEAT_DISTANCE = 1e-13
# Points may violate the spacing by this fraction of it, to allow for rounding.
_SPACING_TOLERANCE = 1e-10
# A packing on a circle is tried from at most this many intervals, which limits its run time.
_MAX_PACKING_STARTS = 256


@dataclass(frozen=True)
class SpacingConstraint:
    """Two points conflict if they are closer than `min_distance` along every input."""

    #: Zero allows repeats.
    min_distance: float
    #: For each input, the period modulo which distance is measured, or zero.
    periods: Array
    #: Whether the user passed `spacing`. Otherwise the distance only excludes repeats.
    is_user_specified: bool

    @classmethod
    def from_domain(cls, domain: Domain, spacing: float, repeats: bool) -> SpacingConstraint:
        """Return the constraint for the `spacing` and `repeats` arguments of `design`."""
        repeat_distance = 0 if repeats else _CONTINUOUS_REPEAT_DISTANCE * domain.extent.min()
        return cls(spacing or repeat_distance, domain.periods, spacing > 0)

    @property
    def _conflict_distance(self) -> float:
        """The distance below which points conflict: `min_distance` less a rounding tolerance."""
        return self.min_distance * (1 - _SPACING_TOLERANCE)

    def adjust_to_candidates(self, candidates: Points) -> SpacingConstraint:
        """Return the constraint for a finite set of candidates.

        Candidates that span more than a period are absolute times, so equal phases in different
        cycles do not conflict. A distance that only excludes repeats is reduced to rounding level.
        """
        spans = np.ptp(candidates, axis=0) if len(candidates) else 0
        periods = np.where(spans <= self.periods, self.periods, 0)
        min_distance = self.min_distance
        if not self.is_user_specified:
            min_distance = min_distance * _CANDIDATE_REPEAT_DISTANCE / _CONTINUOUS_REPEAT_DISTANCE
        return SpacingConstraint(min_distance, periods, self.is_user_specified)

    def compute_conflict_matrix(self, first: Points, second: Points) -> Array:
        """Return whether each pair conflicts, with shape (len(first), len(second))."""
        conflicts = np.ones((len(first), len(second)), bool)
        for axis, period in enumerate(self.periods):
            differences = first[:, axis, None] - second[:, axis]
            if period:
                differences -= period * np.rint(differences / period)
            conflicts &= np.abs(differences) < self._conflict_distance
        return conflicts

    def count_conflicts(self, points: Points, others: Points) -> Array:
        """Return the number of `others` that conflict with each of `points`."""
        if not self.min_distance:
            return np.zeros(len(points), int)
        return apply_in_chunks(
            lambda chunk: self.compute_conflict_matrix(chunk, others).sum(1), points, len(others)
        )

    def find_conflict_free_indices(self, points: Points) -> Array:
        """Return the indices of the points that conflict with no earlier point."""
        return np.flatnonzero(~np.tril(self.compute_conflict_matrix(points, points), -1).any(1))

    def is_satisfied(self, points: Points) -> bool:
        """Return whether no two of `points` conflict."""
        if not self.min_distance:
            return True
        if points.shape[1] == 1 and len(points) > 1:
            period = self.periods[0]
            x = np.sort(points[:, 0] % period if period else points[:, 0])
            gaps = np.diff(x, append=x[0] + (period or np.inf))
            return bool(gaps.min() >= self._conflict_distance)
        # Each point conflicts with itself.
        return bool((self.count_conflicts(points, points) == 1).all())

    def map_to_line(self, points: Points) -> tuple[Array, float, float]:
        """Return scalar positions, a distance and a period that give the same conflicts.

        The period is inf for a nonperiodic input. Without a constraint the distance is 0, and the
        positions are a placeholder.
        """
        if not self.min_distance:
            return np.zeros(1), 0.0, np.inf
        wrapped = np.where(self.periods, points % np.where(self.periods, self.periods, 1), points)
        if points.shape[1] > 1:
            # Several inputs can only exclude repeats, so equal points get equal integer labels.
            _, labels = np.unique(wrapped, axis=0, return_inverse=True)
            return labels.ravel().astype(float), 0.5, np.inf
        return wrapped.ravel(), float(self._conflict_distance), float(self.periods[0] or np.inf)

    def compute_successor_ranges(self, x: Array) -> tuple[Array, Array]:
        """Return the first and last later index that does not conflict with each of the sorted `x`.

        A point without such a successor has a first index above its last.
        """
        distance = self._conflict_distance
        period = self.periods[0] or np.inf
        indices = np.arange(len(x))
        first_indices = np.searchsorted(x, x + distance)
        last_indices = np.searchsorted(x, x + period - distance, "right") - 1
        return np.maximum(first_indices, indices + 1), np.maximum(last_indices, indices)

    def pack_points(self, starts: Array, ends: Array, max_count: int) -> tuple[Array, Array]:
        """Pack up to `max_count` points greedily, from left to right, into sorted intervals.

        Returns the interval index and the position of each point. On a periodic input it is the
        largest packing over several first intervals, and positions may lie in the next period.
        """
        period = self.periods[0]
        interval_count = len(starts)
        tolerance = _SPACING_TOLERANCE / 10 * self.min_distance
        first_intervals = np.arange(1)
        if period:
            # On a circle, a maximum packing can be shifted to begin at the start of an interval.
            start_count = min(interval_count, _MAX_PACKING_STARTS)
            first_intervals = np.unique(np.linspace(0, interval_count - 1, start_count).astype(int))
            starts, ends = np.r_[starts, starts + period], np.r_[ends, ends + period]

        best_indices: list[int] = []
        best_positions: list[float] = []
        for first_interval in first_intervals:
            indices: list[int] = []
            positions: list[float] = []
            position = starts[first_interval]
            max_position = position + period - self.min_distance + tolerance if period else np.inf
            while (interval := int(np.searchsorted(ends, position - tolerance))) < len(ends):
                position = min(max(position, starts[interval]), ends[interval])
                if len(positions) >= max_count or (positions and position > max_position):
                    break
                indices.append(interval % interval_count)
                positions.append(position)
                position += self.min_distance
            if len(positions) > len(best_positions):
                best_indices, best_positions = indices, positions
            if len(best_positions) >= max_count:
                break
        return np.array(best_indices, int), np.array(best_positions)
