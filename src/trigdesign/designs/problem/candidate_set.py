"""The design problem over a finite set of candidate points.

The rank of a candidate on one input is its index in `CandidateSetProblem.sorted_candidates`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np
lazy from scipy.spatial import KDTree

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign.designs.problem.base import DesignProblem, require_positive_variances
from trigdesign.designs.problem.feasible_intervals import compute_candidate_intervals
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE, Domain

# Rounding to candidates is repaired among this many on each side of a point.
_NEIGHBOR_COUNT = 2


class SortedCandidates(NamedTuple):
    """The candidates of one input, in increasing order of position within the period."""

    pool_indices: Array
    positions: Array
    noise_variances: Array


class CandidateSetProblem(DesignProblem):
    """Choose among `candidates`. On one input, points can also move between dense candidates.

    The other arguments are those of `DesignProblem`. Afterwards, `noise` covers the existing
    points, followed by the candidates that the constraints allow.
    """

    noise: PerSampleNoise
    has_candidate_set = True

    def __init__(self, candidates: Points, **arguments: Any) -> None:
        super().__init__(**arguments)
        existing_count = len(self.existing_points)
        all_points = np.vstack([self.existing_points, candidates])
        if self.noise.is_per_sample:
            noise_count = len(self.noise.evaluate_variances(all_points))
            if noise_count != len(all_points):
                raise InputError(
                    f"noise has {noise_count} entries, but must cover the {existing_count} "
                    f"existing points followed by the {len(candidates)} candidates"
                )
        noise = self.noise.bind_points(all_points)
        require_positive_variances(noise.variances)
        # This refuses a covariance that is complex or not positive semidefinite.
        require_finite_array(
            noise.transform_to_innovations(noise.innovation_standard_deviations), "noise"
        )
        joint_spacing = self.spacing.adjust_to_candidates(all_points)
        is_allowed = joint_spacing.count_conflicts(candidates, self.existing_points) == 0
        if self.windows is not None:
            is_allowed &= self.region.contains_points(candidates)
        self.spacing = self.spacing.adjust_to_candidates(candidates)
        self.noise = noise.select_samples(np.r_[np.ones(existing_count, bool), is_allowed])
        self._candidates = candidates[is_allowed]
        self._variances = self.noise.variances[existing_count:]
        # A candidate has one noise value, so under correlated noise a repeat would add nothing.
        self.is_without_replacement = bool(self.spacing.min_distance) or not noise.is_independent

    @property
    @override
    def pool_points_and_variances(self) -> tuple[Points, Array]:
        """The allowed candidates and their noise variances. Raises InputError if there are none."""
        if not len(self._candidates):
            raise InputError("candidates holds no point that the constraints allow")
        return self._candidates, self._variances

    @cached_property
    @override
    def feasible_intervals(self) -> Domain | None:
        """The intervals that the candidates cover densely.

        None for sparse candidates, several inputs, or a space with finitely many points.
        """
        if self.space.input_count > 1 or self.space.finite_points is not None:
            return None
        _, positions, variances = self.sorted_candidates
        return compute_candidate_intervals(self.space, positions, variances)

    @property
    @override
    def bounding_points(self) -> Points:
        points, _ = self.pool_points_and_variances
        return np.array([points.min(0), points.max(0)])

    @override
    def compute_noise_variances(self, points: Points) -> Array:
        """Return the noise variance at `points`, interpolated linearly between the candidates."""
        _, positions, variances = self.sorted_candidates
        x = self.space.domain.wrap_points(points)[:, 0]
        return np.asarray(np.interp(x, positions, variances))

    @override
    def build_design_noise(self, points: Points, candidate_indices: Array) -> PerSampleNoise:
        existing_count = len(self.existing_points)
        indices = np.r_[np.arange(existing_count), existing_count + candidate_indices]
        return self.noise.select_samples(indices)

    @override
    def find_candidate_indices(self, points: Points) -> Array:
        """Return the pool index of each point. Raises InputError if one is not a candidate."""
        # Of several candidates at one point, the one with the least noise is taken.
        candidates, variances = self.pool_points_and_variances
        noise_order = np.argsort(variances, kind="stable")
        unique_points, first_indices = np.unique(candidates[noise_order], axis=0, return_index=True)
        distances, nearest = KDTree(unique_points).query(points)
        is_unmatched = distances > ROUNDING_TOLERANCE * self.space.domain.extent.min()
        if is_unmatched.any():
            point = self.space.export_points(points)[is_unmatched][0]
            raise InputError(f"x holds {point}, which is no candidate, so its noise is not known")
        return np.asarray(noise_order[first_indices[nearest]])

    @override
    def build_nearest_design(self, points: Points) -> WorkingDesign:
        ranks = self._find_nearest_ranks(points)
        return self._build_design(self.sorted_candidates.pool_indices[ranks])

    @override
    def find_neighbor_candidates(self, design: WorkingDesign) -> WorkingDesign:
        return self.find_nearby_candidates(design.points, _NEIGHBOR_COUNT)

    def find_nearby_candidates(self, points: Points, neighbor_count: int) -> WorkingDesign:
        """Return the distinct candidates within `neighbor_count` ranks of points of one input."""
        offsets = np.arange(-neighbor_count, neighbor_count + 1)
        ranks = (self._find_nearest_ranks(points)[:, None] + offsets) % len(self._candidates)
        return self._build_design(self.sorted_candidates.pool_indices[np.unique(ranks)])

    @override
    def list_enumeration_candidates(self) -> Array:
        # Under independent noise, only the least noisy candidate at each point is needed.
        points, variances = self.pool_points_and_variances
        if self.spacing.periods.any() or not self.spacing.min_distance:
            points = self.space.domain.wrap_points(points)
        order = np.lexsort([variances, *points.T[::-1]])
        is_repeat = np.r_[False, (np.diff(points[order], axis=0) == 0).all(1)]
        return np.asarray(order[~is_repeat] if self.noise.is_independent else order)

    @override
    def build_rounded_optimum(self, size: int) -> WorkingDesign | None:
        optimum = self.space.find_optimal_points(size) if self.space.input_count == 1 else None
        return None if optimum is None else self.build_nearest_design(optimum)

    @override
    def compute_packing(self, max_count: int) -> tuple[Array, Callable[[Array], WorkingDesign]]:
        """Return pool indices of distinct candidates that satisfy the spacing, and their builder.

        `max_count` limits them only if the user specified a spacing.
        """
        points, _ = self.pool_points_and_variances
        if self.spacing.periods.any():
            points = self.space.domain.wrap_points(points)
        points, indices = np.unique(points, axis=0, return_index=True)
        if self.spacing.is_user_specified:
            indices = indices[self.spacing.pack_points(points[:, 0], points[:, 0], max_count)[0]]
        return indices, self._build_design

    @cached_property
    def sorted_candidates(self) -> SortedCandidates:
        """The candidates in order of position, on one input."""
        points, variances = self.pool_points_and_variances
        x = self.space.domain.wrap_points(points)[:, 0]
        order = np.argsort(x, kind="stable")
        return SortedCandidates(order, x[order], variances[order])

    def _build_design(self, indices: Array) -> WorkingDesign:
        """Return the candidates at pool `indices`. Above `max_pool_size`, evaluate only those."""
        if len(self._candidates) <= self.max_pool_size:
            return self.pool.select_points(indices)
        return self.recompute_rows(WorkingDesign(self._candidates[indices], np.zeros(0), indices))

    def _find_nearest_ranks(self, points: Points) -> Array:
        """Return the index in `sorted_candidates` of the candidate nearest to each point."""
        x = self.space.domain.wrap_points(points)[:, 0]
        positions = self.sorted_candidates.positions
        first_rank = 0
        if period := self.space.domain.periods[0]:
            positions = np.r_[positions[-1] - period, positions, positions[0] + period]
            first_rank = -1
        ranks = first_rank + np.searchsorted((positions[1:] + positions[:-1]) / 2, x)
        return np.asarray(ranks % len(self._candidates))
