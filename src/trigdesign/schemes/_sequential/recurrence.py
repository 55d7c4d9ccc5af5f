"""A sequential design by orthogonal polynomial recurrences, at O(μ) per step.

It applies to `Trigonometric` and `Legendre` on one input, under independent noise whose variances
are positive and within the recurrences' range. See "Steps of O(μ)" in docs/mathematics.md.

μ is the number of parameters. K(x, x) and ψ̃(x) are defined in `base`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.integrated_variance.recurrence.allocation import (
    can_use_recurrence,
    check_work_limit,
)
from trigdesign.integrated_variance.recurrence.greedy_selector import RecurrenceGreedySelector
from trigdesign.integrated_variance.recurrence.measure import is_noise_variance_in_range
from trigdesign.schemes._sequential.base import SequentialDesign, SequentialSettings
from trigdesign.schemes._sequential.dense import DenseSequentialDesign
from trigdesign.spaces.numerics.narrow_features import build_search_grid
from trigdesign.spaces.numerics.pattern_search import find_multistart_minimizer


class _NoiseRangeError(Exception):
    """A sample's noise variance is zero, or too far from that of the first sample."""


class RecurrenceSequentialDesign(SequentialDesign):
    """A sequential design that holds O(μ) recurrence coefficients."""

    candidate_block_size = 2048
    # The first noise variance. The selector gets all others as multiples of it.
    _variance_scale = 0.0

    @cached_property
    def _selector(self) -> RecurrenceGreedySelector:
        """The recurrence state of the samples. `_variance_scale` must be set before first use."""
        return RecurrenceGreedySelector(self.space, self.ridge * self._variance_scale)

    @cached_property
    def _empty_selector(self) -> RecurrenceGreedySelector:
        """A selector without samples or a ridge, which is used only to evaluate K(x, x)."""
        return RecurrenceGreedySelector(self.space)

    @property
    @override
    def is_full_rank(self) -> bool:
        return self._selector.is_full_rank if self.sample_count else bool(self.ridge)

    @override
    def compute_squared_null_residuals(self, candidates: Points) -> Array:
        return self._selector.evaluate_candidates(candidates[None], np.ones(len(candidates)))[1]

    @override
    def evaluate_kernel_diagonal(self, candidates: Points) -> Array:
        # Before any sample, ψ̃(x) is K(x, x).
        unit_variances = np.ones(len(candidates))
        return self._empty_selector.evaluate_candidates(candidates[None], unit_variances)[1]

    @override
    def compute_candidate_costs(self, candidates: Points) -> Array:
        variances = self._evaluate_scaled_variances(candidates[None])
        references = self._draw_references(1)
        return self._selector.evaluate_candidates(candidates[None], variances, references)[0]

    @override
    def add_point(self, point: Array) -> None:
        variances = self._evaluate_scaled_variances(point[None, None])
        self._selector.add_best_candidates(point[None, None], variances, None, -1.0)
        self.record_points(point[None])

    @override
    def add_best_candidates(self, candidates: Array, threshold: float, floor: float) -> int:
        """Take the best candidate of each step, and return the number of steps taken.

        `floor` multiplies an upper bound on K(x, x): μ for constant leverage, and otherwise μ².
        """
        variances = self._evaluate_scaled_variances(candidates)
        max_kernel_diagonal = self.space.dimension ** (1 if self.space.has_constant_leverage else 2)
        threshold = float(max(threshold, floor * max_kernel_diagonal))
        references = self._draw_references(len(candidates))
        chosen = self._selector.add_best_candidates(candidates, variances, references, threshold)
        self.record_points(candidates[np.arange(len(chosen)), chosen])
        return len(chosen)

    @override
    def complete_by_global_search(self) -> Points:
        if not self.noise.is_point_dependent:
            variances = self._evaluate_scaled_variances(self.points[self.sample_count :, None])
            self.record_points(self._selector.add_best_region_points(self.region, variances[:, 0]))
            return self.points
        grid = build_search_grid(self.space, self.region, self.noise.variance_function)
        while self.remaining_count:
            point = find_multistart_minimizer(
                self.compute_candidate_costs, self.region, self.space.resolution, grid
            )
            self.add_point(point)
        return self.points

    def _evaluate_scaled_variances(self, candidates: Array) -> Array:
        """Return the noise variances, with shape (steps, candidates), in units of the first.

        The first call sets `_variance_scale`. Raises `_NoiseRangeError` if that is zero, or if a
        scaled variance or the scaled ridge is outside the range of the recurrences.
        """
        variances = self.evaluate_noise_variances(candidates)
        scale = self._variance_scale = self._variance_scale or float(variances.flat[0])
        if not scale:
            raise _NoiseRangeError
        extremes = [variances.min() / scale, variances.max() / scale]
        if self.ridge:
            extremes.append(self.ridge * scale)
        if not all(map(is_noise_variance_in_range, extremes)):
            raise _NoiseRangeError
        return variances / scale

    def _draw_references(self, step_count: int) -> Points | None:
        """Return Cohn's reference points for the next steps, or None without a sampler."""
        return self.reference_sampler.draw_points(step_count) if self.reference_sampler else None


def run_sequential_design(
    settings: SequentialSettings, complete_design: Callable[[SequentialDesign], Points]
) -> Points:
    """Apply `complete_design` to a recurrence design where one applies, and else to a dense one.

    If the noise leaves the range of the recurrences, the dense design continues from their points.
    """
    recurrence_design = RecurrenceSequentialDesign(settings)
    if can_use_recurrence(settings.space, settings.noise):
        check_work_limit(settings.space, settings.size)
        with suppress(_NoiseRangeError):
            return complete_design(recurrence_design)
    dense_design = DenseSequentialDesign(settings)
    for point in recurrence_design.points[: recurrence_design.sample_count]:
        dense_design.add_point(point)
    return complete_design(dense_design)
