"""Initial designs for the local searches.

Greedy construction first reaches full rank by Gram-Schmidt with pivoting, and then adds the point
that decreases the criterion most, as in Sugiyama and Ogawa's two-stage method. Where the spacing
constraint blocks that, a packing gives a feasible start.
"""

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, compute_squared_norms
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.batched_linalg import select_nominal_rows
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.integrated_variance.lagrange.underdetermined import MAX_RESOLVABLE_CONDITION
from trigdesign.linalg.rank_one_updates import (
    CriterionDecreaseTracker,
    compute_gain_vector,
    downdate_covariance_products,
)

# Greedy construction replaces a maximum by the p-norm with this low p, so all components count.
_GREEDY_NORM_EXPONENT = 2.0
# With this many points per parameter, one more changes little, so each step adds one extra copy.
_POINTS_PER_PARAMETER_PER_COPY = 100


def compute_fixed_row_space(problem: DesignProblem, design: WorkingDesign | None = None) -> Array:
    """Return an orthonormal basis of the span of the existing points, the prior and `design`.

    The result has shape (rank, parameters), in the working basis. For a range of periods it is the
    span at the nominal period.
    """
    blocks = [select_nominal_rows(problem.existing_rows), problem.scaled_prior_rows]
    if design is not None:
        blocks.append(select_nominal_rows(design.rows))
    rows = np.vstack(blocks)
    if not len(rows):
        return rows
    # Normalizing makes the numerical rank independent of the noise variances.
    rows = rows / np.sqrt(compute_squared_norms(rows))[:, None].clip(UNDERFLOW_FLOOR)
    _, singular_values, right_vectors = np.linalg.svd(rows, full_matrices=False)
    threshold = singular_values[0] / MAX_RESOLVABLE_CONDITION
    return np.asarray(right_vectors[singular_values > threshold])


def build_packed_design(problem: DesignProblem, size: int) -> WorkingDesign | None:
    """Return `size` points of a packing, which satisfy even a tight spacing.

    Returns None without a spacing constraint, or without a known packing.
    """
    if not problem.spacing.min_distance:
        return None
    packing = problem.compute_packing(size)
    if packing is None:
        return None
    locations, build_design = packing
    return build_design(locations[np.linspace(0, len(locations) - 1, size).round().astype(int)])


def complete_greedily(
    problem: DesignProblem, size: int, design: WorkingDesign, pool: WorkingDesign
) -> WorkingDesign | None:
    """Return `design` extended to `size` points from `pool`, or None if the constraints block it.

    Points are added one at a time: first to increase the rank, and then to decrease the criterion.
    """
    missing_count = size - len(design.points)
    is_blocked = problem.spacing.count_conflicts(pool.points, design.points) > 0
    selected_indices: list[int] = []

    def select_best_candidate(scores: Array) -> bool:
        """Append the unblocked candidate of highest score, and return whether there was one."""
        index = int(np.where(is_blocked, -np.inf, scores).argmax())
        if is_blocked[index]:
            return False
        selected_indices.append(index)
        is_blocked[index] = problem.is_without_replacement
        if problem.spacing.min_distance:
            conflicts = problem.spacing.compute_conflict_matrix(pool.points[[index]], pool.points)
            is_blocked[conflicts[0]] = True
        return True

    rows = select_nominal_rows(pool.rows)
    row_space = compute_fixed_row_space(problem, design)
    initial_rank, parameter_count = row_space.shape
    basis = np.vstack([row_space, np.zeros((parameter_count - initial_rank, parameter_count))])
    squared_residuals = compute_squared_norms(rows) - compute_squared_norms(rows @ row_space.T)
    for rank in range(initial_rank, min(parameter_count, initial_rank + missing_count)):
        if not select_best_candidate(squared_residuals):
            return None
        row = rows[selected_indices[-1]]
        residual = downdate_covariance_products(row, row, basis[:rank])
        basis[rank] = compute_gain_vector(residual, float(residual @ residual) or 1)
        squared_residuals -= (rows @ basis[rank]) ** 2

    tracker = None
    update_count = 0
    while len(selected_indices) < missing_count:
        # Updated scores lose digits as the value decreases, so they are recomputed periodically.
        if tracker is None or update_count > parameter_count:
            design_rows = np.vstack([design.rows, pool.rows[selected_indices]])
            tracker = _create_decrease_tracker(problem, design_rows, rows)
            update_count = 0
        if not select_best_candidate(tracker.compute_decreases()):
            return None
        index = selected_indices[-1]
        extra_copy_count = 0
        if not is_blocked[index]:
            extra_copy_count = min(
                len(selected_indices) // (_POINTS_PER_PARAMETER_PER_COPY * parameter_count),
                missing_count - len(selected_indices),
            )
        tracker.add_sample(rows[index], 1 / (1 + extra_copy_count))
        selected_indices += [index] * extra_copy_count
        update_count += 1
    return design.append_points(pool.select_points(np.array(selected_indices, int)))


def _create_decrease_tracker(
    problem: DesignProblem, design_rows: Array, candidate_rows: Array
) -> CriterionDecreaseTracker:
    """Return a tracker of the decrease in the linearized criterion at `candidate_rows`.

    For a range of periods it tracks the trace of the covariance at the nominal period.
    """
    covariance = problem.compute_covariance(design_rows)
    if problem.space.period_grid_size:
        nominal_covariance = select_nominal_rows(covariance[None])[0]
        return CriterionDecreaseTracker(candidate_rows, nominal_covariance, None)
    linearization = problem.criterion.compute_linearization(covariance, _GREEDY_NORM_EXPONENT)
    return CriterionDecreaseTracker(candidate_rows, covariance, linearization.gram_matrix)
