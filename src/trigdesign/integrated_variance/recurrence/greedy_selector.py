"""Greedy selection of samples in O(μ) operations per candidate, for the sequential schemes.

This is the Python interface to the kernels in `candidate_costs` and `continuous_search`. The state
is float64, which is accurate enough to rank candidates.

J is the integrated variance of the fit, and μ the number of parameters. Cohn's criterion is the
summed variance of the fit at reference points. ψ̃ is the squared norm of a candidate's basis row in
the null space of the design matrix.
"""

from functools import lru_cache

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.integrated_variance.recurrence.allocation import (
    allocate_state,
    count_steps_per_call,
    ensure_scratch_capacity,
)
from trigdesign.integrated_variance.recurrence.candidate_costs import (
    CandidateBatch,
    add_best_candidates,
    evaluate_candidates,
)
from trigdesign.integrated_variance.recurrence.continuous_search import (
    STENCIL_SIZE,
    RecurrenceSearchGrid,
    add_best_region_points,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.numerics.pattern_search import choose_grid_counts


class RecurrenceGreedySelector:
    """A design that grows by the candidate that minimizes J, or Cohn's criterion, at each step.

    The caller must scale the noise variances and `ridge` so that `is_noise_variance_in_range`
    holds for them.

    Parameters
    ----------
    space : Space
        A space for which `supports_recurrence` is true.
    ridge : float
        The initial information matrix is `ridge`·I. A nonzero value requires reference points.
    """

    def __init__(self, space: Space, ridge: float = 0.0) -> None:
        self._space = space
        self._bound_state = allocate_state(space, float, ridge)

    @property
    def is_full_rank(self) -> bool:
        """Whether the information matrix has rank μ."""
        return bool(self._bound_state.state.rank[0] == self._space.dimension)

    def evaluate_candidates(
        self, points: Points, noise_variances: Array, references: Points | None = None
    ) -> tuple[Array, Array]:
        """Return the cost and ψ̃ of each candidate for one step, without adding a sample.

        The parameters are as in `add_best_candidates`, with one step.

        Returns
        -------
        costs : ndarray of shape (candidates,)
            The change in the criterion, times a positive factor common to all candidates. Below
            full rank, it is inf for a candidate that repeats a sample point.
        squared_null_residuals : ndarray of shape (candidates,)
            ψ̃, which is zero at full rank.
        """
        batch = self._prepare_batch(points, noise_variances, references)
        self._bound_state.call_kernel(evaluate_candidates, batch, 0)
        return batch.costs, batch.squared_null_residuals

    def add_best_candidates(
        self, points: Points, noise_variances: Array, references: Points | None, threshold: float
    ) -> Array:
        """Add the candidate of lowest cost at each step, and return the selected indices.

        Parameters
        ----------
        points : ndarray of shape (steps, candidates, 1)
            The candidates of each step.
        noise_variances : ndarray of shape (steps, candidates)
            The noise variance of each candidate.
        references : ndarray of shape (steps, references, 1) or None
            The reference points of Cohn's criterion. None minimizes J.
        threshold : float
            Below full rank, selection stops before the first step at which any candidate has
            ψ̃ ≤ `threshold`.

        Returns
        -------
        ndarray of shape (completed steps,)
            The index of the candidate that was added at each step.
        """
        if references is None:
            references = points[:, :0]
        selected_indices = np.zeros(len(points), np.int64)
        for steps in self._split_steps(len(points), points.shape[1] + references.shape[1]):
            batch = self._prepare_batch(points[steps], noise_variances[steps], references[steps])
            step_count = len(selected_indices[steps])
            completed_count = int(
                self._bound_state.call_kernel(
                    add_best_candidates, batch, step_count, threshold, selected_indices[steps]
                )
            )
            if completed_count < step_count:
                return selected_indices[: steps.start + completed_count]
        return selected_indices

    def add_best_region_points(self, region: Domain, noise_variances: Array) -> Points:
        """Add the point of `region` that minimizes J at each step, and return those points.

        `noise_variances` has shape (steps,), and the result has shape (steps, 1).
        """
        x, lower, upper = _build_grid_brackets(self._space, region)
        point_count = len(x)
        grid = RecurrenceSearchGrid(
            point_count=point_count,
            x=x,
            lower=lower,
            upper=upper,
            coordinate_u=np.zeros(point_count),
            coordinate_v=np.zeros(point_count),
            costs=np.zeros(point_count),
            local_minimum_costs=np.zeros(point_count),
            stencil_costs=np.zeros(STENCIL_SIZE),
        )
        self._bound_state = ensure_scratch_capacity(self._bound_state, point_count)
        selected_points = np.zeros(len(noise_variances))
        for steps in self._split_steps(len(noise_variances), point_count):
            variances = _copy_flattened(noise_variances[steps])
            self._bound_state.call_kernel(
                add_best_region_points, grid, len(variances), variances, selected_points[steps]
            )
        return region.map_to_user_windows(selected_points[:, None])

    def _split_steps(self, step_count: int, evaluation_count: int) -> list[slice]:
        """Return batches of steps that are short enough for a kernel call."""
        batch_size = count_steps_per_call(self._space, evaluation_count)
        return [slice(start, start + batch_size) for start in range(0, step_count, batch_size)]

    def _prepare_batch(
        self, points: Points, noise_variances: Array, references: Points | None
    ) -> CandidateBatch:
        """Return the kernel's argument, and grow the scratch probes to hold one of its steps."""
        if references is None:
            references = points[:, :0]
        candidate_count = points.shape[1]
        reference_count = references.shape[1]
        self._bound_state = ensure_scratch_capacity(
            self._bound_state, candidate_count + reference_count
        )
        return CandidateBatch(
            candidate_count=candidate_count,
            x=_copy_flattened(points),
            noise_variances=_copy_flattened(noise_variances),
            reference_count=reference_count,
            reference_points=_copy_flattened(references),
            costs=np.zeros(candidate_count),
            squared_null_residuals=np.zeros(candidate_count),
        )


@lru_cache(maxsize=4)
def _build_grid_brackets(space: Space, region: Domain) -> tuple[Array, Array, Array]:
    """Return the search grid on `region`, and the lower and upper end of each point's bracket."""
    grid_counts = choose_grid_counts(region, space.resolution) or []
    window_grids = [axis for (axis,) in region.build_grid_axes(grid_counts)]
    x = np.concatenate(window_grids)
    lower = np.concatenate([np.r_[grid[:1], grid[:-1]] for grid in window_grids])
    upper = np.concatenate([np.r_[grid[1:], grid[-1:]] for grid in window_grids])
    if region.wraparound_mask[0]:
        lower[0] = x[-1] - region.extent[0]
        upper[-1] = x[0] + region.extent[0]
    return x, lower, upper


def _copy_flattened(array: Array) -> Array:
    """Return a flat, contiguous, writable float64 copy, as a kernel argument must be."""
    return np.array(array, float, order="C").ravel()
