"""The modified Fedorov exchange (Cook and Nachtsheim, 1980), for a smooth criterion.

The decrease from every exchange, or swap, has a closed form in the coefficient covariance C, and an
accepted exchange is a rank-two update of C. It assumes independent noise.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, iter_chunk_slices
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.exchange.base import AnnealableExchangeRule
from trigdesign.linalg.rank_two_updates import ExchangeUpdates, SingleExchangeUpdate

# An exchange that multiplies the determinant by less than this is singular.
_MIN_DETERMINANT_RATIO = 1e-6
_MIN_DETERMINANT_RATIO_FLOAT32 = 1e-3


def compute_swap_decreases(
    problem: DesignProblem, covariance: Array, removed_rows: Array, added_rows: Array
) -> Array:
    """Return the criterion's decrease, with shape (removed, added); −inf for a singular design."""
    updates = ExchangeUpdates(covariance, removed_rows, added_rows)
    is_float32 = removed_rows.dtype == np.float32
    min_ratio = _MIN_DETERMINANT_RATIO_FLOAT32 if is_float32 else _MIN_DETERMINANT_RATIO
    is_singular = updates.determinant_ratio < min_ratio
    np.maximum(updates.determinant_ratio, _MIN_DETERMINANT_RATIO, out=updates.determinant_ratio)
    decreases: Array = problem.criterion.compute_swap_decrease(updates)
    decreases[is_singular] = -np.inf
    return decreases


def find_best_swaps(
    problem: DesignProblem,
    design: WorkingDesign,
    pool: WorkingDesign,
    covariance: Array,
    is_approximate: bool,
) -> tuple[Array, Array]:
    """Return the pool index of each design point's best replacement, and the decrease from it.

    The decrease is −inf if every replacement is singular or violates the spacing. With
    `is_approximate` it never replaces a point by itself, and it works in single precision if the
    working basis is the orthonormal one.
    """
    use_float32 = is_approximate and problem.working_basis.to_orthonormal is None
    dtype = np.float32 if use_float32 else np.float64
    # C is scaled to a trace of 1, so that single precision has the range.
    scale = np.sqrt(covariance.trace())
    covariance = (covariance / scale**2).astype(dtype)
    removed_rows = (design.rows * scale).astype(dtype)
    size = len(removed_rows)
    best_indices, best_decreases = np.zeros(size, int), np.full(size, -np.inf)
    for chunk in iter_chunk_slices(len(pool.rows), size):
        added_rows = (pool.rows[chunk] * scale).astype(dtype, copy=False)
        decreases = compute_swap_decreases(problem, covariance, removed_rows, added_rows)
        if problem.spacing.min_distance:
            # A candidate may conflict only with the point that it replaces.
            conflicts = problem.spacing.compute_conflict_matrix(design.points, pool.points[chunk])
            decreases[conflicts.sum(0) > conflicts] = -np.inf
        if is_approximate:
            decreases[design.candidate_indices[:, None] == pool.candidate_indices[chunk]] = -np.inf
        chunk_indices, chunk_decreases = decreases.argmax(1) + chunk.start, decreases.max(1)
        best_indices = np.where(chunk_decreases > best_decreases, chunk_indices, best_indices)
        best_decreases = np.maximum(best_decreases, chunk_decreases)
    return best_indices, best_decreases * scale**2


class FedorovExchange(AnnealableExchangeRule):
    """Find every point's best replacement at once, and verify each, the largest decrease first."""

    @override
    def start_sweep(self) -> list[int]:
        """Return the indices of the points with an acceptable replacement, by falling decrease."""
        problem = self._problem
        self._covariance = problem.compute_covariance(self.design.rows)
        self._replacements, decreases = find_best_swaps(
            problem, self.design, self._pool, self._covariance, self._is_annealing
        )
        value = problem.criterion.compute_value(self._covariance)
        self._min_decreases = -value * self._allowed_increases
        order = np.argsort(-decreases)
        return list(order[decreases[order] > self._min_decreases[order]].tolist())

    @override
    def exchange_point(self, index: int) -> bool:
        """Apply the replacement from `start_sweep` if it is still acceptable; return whether so."""
        problem, pool, pool_index = self._problem, self._pool, self._replacements[index]
        update = SingleExchangeUpdate(
            self._covariance, self.design.rows[index], pool.rows[pool_index]
        )
        if update.determinant_ratio < _MIN_DETERMINANT_RATIO:
            return False
        if problem.criterion.compute_swap_decrease(update) <= self._min_decreases[index]:
            return False
        if problem.spacing.min_distance:
            new_point = pool.points[[pool_index]]
            (conflicts,) = problem.spacing.compute_conflict_matrix(new_point, self.design.points)
            if conflicts.sum() > conflicts[index]:
                return False
        update.update_covariance()
        self.design.replace_point(index, pool, pool_index)
        return True
