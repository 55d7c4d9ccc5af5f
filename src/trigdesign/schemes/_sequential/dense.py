"""A sequential design by square-root recursive least squares, at O(μ²) per step.

It applies to any space and any noise, and is used where the recurrences of O(μ) do not apply.

μ is the number of parameters, C the covariance of the coefficients, J the integrated variance of
the fit, and σ² the noise variance. The stages are those of `SequentialDesign`.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign._utils.errors import require_memory
from trigdesign.linalg.block_greedy import (
    select_block_by_covariance,
    select_block_by_factor,
    select_rank_increasing_block,
)
from trigdesign.linalg.cholesky import require_dense_matrix_memory
from trigdesign.linalg.rank_one_updates import CriterionDecreaseTracker
from trigdesign.linalg.square_root_rls import ROW_SPACE_TOLERANCE, SquareRootEstimator
from trigdesign.noise.innovations import InnovationsFilter
from trigdesign.regression.recursive_learners import RecursiveLearner
from trigdesign.schemes._sequential.base import SequentialDesign, SequentialSettings
from trigdesign.spaces.numerics.narrow_features import build_search_grid
from trigdesign.spaces.numerics.pattern_search import find_multistart_minimizer

# With J below this multiple of μσ², updating C itself keeps enough digits to rank candidates.
_MAX_RELATIVE_VARIANCE_FOR_COVARIANCE_FORM = 1e5
# A global search starts from this many of the best grid points.
_START_COUNT = 24
# A prior of this multiple of the noise on the null space ranks candidates nearly as stage 1 does.
_NULL_SPACE_PRIOR_FACTOR = 1e5
# Updated scores lose digits as J decreases, so they are recomputed after a decrease by this factor.
_MAX_DECREASE_FACTOR = 1e3


class DenseSequentialDesign(SequentialDesign):
    """A sequential design that holds a factor of the μ × μ coefficient covariance C."""

    def __init__(self, settings: SequentialSettings) -> None:
        super().__init__(settings)
        require_dense_matrix_memory(self.space)
        parameter_count = self.space.dimension
        self._learner = RecursiveLearner(
            SquareRootEstimator.create_empty(parameter_count, ridge=self.ridge),
            "noise" if self.noise.is_per_sample else None,
        )
        if self.noise.is_independent:
            self.candidate_block_size = 96 if parameter_count < 512 else 384
        else:
            self.candidate_block_size = 1
            self._learner.innovations = InnovationsFilter(
                np.zeros((0, parameter_count)), np.zeros(0)
            )
        self._draw_reference_rows = None
        if self.reference_sampler:
            self._draw_reference_rows = self.reference_sampler.iter_basis_rows().__next__
        # While this is set, it includes samples that the learner's factor does not.
        self._pending_covariance: Array | None = None

    @property
    @override
    def is_full_rank(self) -> bool:
        return self._learner.estimator.is_full_rank

    @override
    def compute_squared_null_residuals(self, candidates: Points) -> Array:
        return self._synchronize_estimator().compute_squared_null_residuals(
            self.space.rows(candidates)
        )

    @override
    def compute_candidate_costs(self, candidates: Points) -> Array:
        reference_rows = self._draw_reference_rows() if self._draw_reference_rows else None
        rows, standard_deviations = self._learner.decorrelate_candidates(
            *self._evaluate_rows_and_noise(candidates)
        )
        estimator = self._synchronize_estimator()
        return estimator.compute_two_stage_cost(rows, standard_deviations, reference_rows)

    @override
    def add_point(self, point: Array) -> None:
        rows, variances, covariances = self._evaluate_rows_and_noise(point[None])
        self._synchronize_estimator()
        self._learner.add_sample(rows[0], variances[0], np.zeros(0), covariances)
        self.record_points(point[None])

    @override
    def add_best_candidates(self, candidates: Array, threshold: float, floor: float) -> int:
        """Take the best candidate of each step, and return the number of steps taken.

        It takes none if the noise is correlated, or if a candidate has a noise variance of zero.
        """
        variances = self.evaluate_noise_variances(candidates)
        if not (self.noise.is_independent and variances.all()):
            return 0
        rows = self.space.rows(candidates.reshape(-1, self.space.input_count))
        rows = rows.reshape(*variances.shape, -1)
        chosen_indices = self._select_block(rows, variances, threshold, floor)
        self.record_points(candidates[np.arange(len(chosen_indices)), chosen_indices])
        return len(chosen_indices)

    @override
    def complete_by_global_search(self) -> Points:
        # Scores on a grid, which are updated in O(μ) per point, select the starts of the search.
        space, region = self.space, self.region
        grid = build_search_grid(space, region, self.noise.variance_function)
        require_memory(2 * len(grid) * space.dimension, "a search of the whole domain")
        grid_rows = space.rows(grid)
        tracker, tracked_variance = None, np.inf
        while self.remaining_count:
            estimator, starts = self._synchronize_estimator(), grid
            variances = self.evaluate_noise_variances(grid[None])[0]
            if self.noise.is_independent and variances.all():
                if tracker is None or (
                    self.is_full_rank
                    and estimator.variance < tracked_variance / _MAX_DECREASE_FACTOR
                ):
                    tracker = _create_tracker(estimator, grid_rows, variances.mean())
                    tracked_variance = estimator.variance if self.is_full_rank else np.inf
                ranking = np.argsort(-tracker.compute_decreases(variances), kind="stable")
                starts = grid[np.sort(ranking[:_START_COUNT])]
            point = find_multistart_minimizer(
                self.compute_candidate_costs, region, space.resolution, starts
            )
            if tracker is not None:
                variance = self.evaluate_noise_variances(point[None, None])[0, 0]
                tracker.add_sample(space.rows(point[None])[0], variance)
            self.add_point(point)
        return self.points

    def _synchronize_estimator(self) -> SquareRootEstimator:
        """Return the estimator, after factorizing any pending covariance into it."""
        if self._pending_covariance is not None:
            self._learner.estimator.set_covariance(self._pending_covariance)
            self._pending_covariance = None
        return self._learner.estimator

    def _select_block(
        self, rows: Array, variances: Array, threshold: float, floor: float
    ) -> list[int]:
        """Return the index of the best candidate of each step, by the cheapest accurate update.

        `rows` has shape (steps, candidates, μ), and `variances` (steps, candidates). The chosen
        samples are added to the estimator or the pending covariance. Stage 1 may stop early.
        """
        estimator = self._learner.estimator
        if not estimator.is_full_rank:
            floors = max(floor, ROW_SPACE_TOLERANCE**2) * compute_squared_norms(rows)
            thresholds = np.maximum(threshold, floors)
            return select_rank_increasing_block(estimator, rows, variances, thresholds)
        if self._pending_covariance is None:
            limit = _MAX_RELATIVE_VARIANCE_FOR_COVARIANCE_FORM * rows.shape[2] * variances.min()
            if estimator.variance > limit:
                return select_block_by_factor(estimator, rows, variances, self._draw_reference_rows)
            factor = estimator.covariance_factor
            self._pending_covariance = (factor @ factor.T).T  # BLAS updates it in Fortran order.
        return select_block_by_covariance(
            self._pending_covariance, rows, variances, self._draw_reference_rows
        )

    def _evaluate_rows_and_noise(self, candidates: Points) -> tuple[Array, Array, Array | None]:
        """Return the basis rows, the noise variances, and the covariances with earlier samples.

        The covariances are None for independent noise.
        """
        earlier_points = self.points[: self.sample_count]
        covariances = self.noise.compute_cross_covariances(earlier_points, candidates)
        variances = self.evaluate_noise_variances(candidates[None])[0]
        return self.space.rows(candidates), variances, covariances


def _create_tracker(
    estimator: SquareRootEstimator, rows: Array, noise_variance: float
) -> CriterionDecreaseTracker:
    """Return a tracker of the decrease in J at `rows`, with a wide prior on the null space."""
    null_basis, factor = estimator.null_basis, estimator.covariance_factor
    prior_covariance = _NULL_SPACE_PRIOR_FACTOR * noise_variance * null_basis @ null_basis.T
    return CriterionDecreaseTracker(rows, factor @ factor.T + prior_covariance)
