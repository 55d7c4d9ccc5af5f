"""Compiled Gibbs sampling of designs on a finite set of candidates.

Each step replaces one design point by a candidate, drawn with probability proportional to
exp(decrease / temperature) by the Gumbel-max trick. The exchange formulas are those of
`linalg.rank_two_updates`. The quantities of each candidate are in single precision and are updated
after each exchange; C and Q = CΓC are in double precision. Kernels index all arrays as flat.

C is the covariance of the coefficients, tr(CΓ) the linearized criterion, and φ a whitened row.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel, reassociating_kernel

#: Rows are padded with zeros to a multiple of this length, since loops over them are unrolled.
UNROLL_FACTOR = 4
#: The candidate count is a multiple of this, which fills whole vector registers.
SIMD_BLOCK_SIZE = 32
# An exchange that multiplies the determinant by less than this is treated as singular.
_MIN_DETERMINANT_RATIO = np.float32(1e-3)
# The score of a singular or conflicting candidate, which is never drawn.
_EXCLUDED_SCORE = np.float32(-1e30)
# A plain 1 would promote the arithmetic to double precision.
_ONE = np.float32(1)


class RowProducts(NamedTuple):
    """The products Ca and Qa of one row a, and φᵀCa and φᵀQa for each candidate's row φ."""

    covariance_product: Array
    sensitivity_product: Array
    cross_covariances: Array
    cross_sensitivities: Array


class GibbsState(NamedTuple):
    """The arrays of the sampler, which the kernels update in place."""

    candidate_count: int
    padded_parameter_count: int
    design_size: int
    #: 1 for the criterion tr(CΓ), or 0 for the determinant, for which Q is not updated.
    has_gram_matrix: int
    #: Of shape (candidate_count, padded_parameter_count), in double precision.
    rows: Array
    #: The transpose of `rows`, in single precision.
    transposed_rows: Array
    covariance: Array
    sensitivity_matrix: Array
    #: For each candidate: φᵀCφ, φᵀQφ, and the number of design points that conflict with it.
    prediction_variances: Array
    sensitivities: Array
    conflict_counts: Array
    #: Candidates conflict if their `positions` are within `min_distance`, modulo `period`.
    positions: Array
    min_distance: float
    period: float
    #: The candidate indices of the current design, and of the best design so far.
    current_indices: Array
    best_indices: Array
    #: Work arrays for the point that leaves the design, the one that enters, and the draw.
    leaving: RowProducts
    entering: RowProducts
    scores: Array


@kernel
def run_sweeps(
    state: GibbsState, step_count: int, temperatures: Array, gumbel_table: Array, offsets: Array
) -> float:
    """Resample the design points cyclically, and return the decrease at the best design visited.

    `temperatures` and `offsets` have one entry per step. A step reads one variate per candidate
    from `gumbel_table`, starting at its offset.
    """
    total_decrease = 0.0
    best_decrease = 0.0
    for step in range(step_count):
        design_index = step % state.design_size
        old_index = state.current_indices[design_index]
        _compute_row_products(state, state.leaving, old_index)
        _update_conflict_counts(state, old_index, -_ONE)
        new_index = _draw_replacement(
            state, old_index, temperatures[step], gumbel_table, offsets[step]
        )
        _update_conflict_counts(state, new_index, _ONE)
        if new_index != old_index:
            total_decrease += _apply_exchange(state, old_index, new_index)
            state.current_indices[design_index] = new_index
            if total_decrease > best_decrease:
                best_decrease = total_decrease
                for i in range(state.design_size):
                    state.best_indices[i] = state.current_indices[i]
    return best_decrease


@kernel
def _draw_replacement(
    state: GibbsState, old_index: int, temperature: np.float32, gumbel_table: Array, offset: int
) -> int:
    """Return the candidate that maximizes its decrease plus `temperature` times a variate."""
    variances, sensitivities = state.prediction_variances, state.sensitivities
    removal_ratio = _ONE - variances[old_index]
    old_sensitivity = sensitivities[old_index]
    cross_covariances = state.leaving.cross_covariances
    cross_sensitivities = state.leaving.cross_sensitivities
    # This factor replaces a branch on the criterion, so that the loop is vectorized.
    determinant_weight = np.float32(1 - state.has_gram_matrix)
    for i in range(state.candidate_count):
        addition_ratio = _ONE + variances[i]
        cross_covariance = cross_covariances[i]
        ratio = removal_ratio * addition_ratio + cross_covariance * cross_covariance
        swap_sensitivity = (
            removal_ratio * sensitivities[i]
            - addition_ratio * old_sensitivity
            + (cross_covariance + cross_covariance) * cross_sensitivities[i]
        )
        decrease = (swap_sensitivity + determinant_weight * (ratio - _ONE)) / ratio
        is_excluded = (ratio < _MIN_DETERMINANT_RATIO) | (state.conflict_counts[i] > 0)
        score = decrease + temperature * gumbel_table[offset + i]
        state.scores[i] = _EXCLUDED_SCORE if is_excluded else score

    # Keeping the point is always allowed, and its decrease is exactly zero.
    best_index = old_index
    best_score = temperature * gumbel_table[offset + old_index]
    for start in range(0, state.candidate_count, SIMD_BLOCK_SIZE):
        # A vectorized test skips most blocks: the second loop is empty unless it succeeds.
        has_higher_score = False
        for i in range(SIMD_BLOCK_SIZE):
            has_higher_score |= state.scores[start + i] > best_score
        for i in range(start, start + SIMD_BLOCK_SIZE * has_higher_score):
            if state.scores[i] > best_score:
                best_index, best_score = i, state.scores[i]
    return best_index


@kernel
def _update_conflict_counts(state: GibbsState, index: int, increment: np.float32) -> None:
    """Add `increment` to the count of each candidate that conflicts with candidate `index`."""
    for i in range(state.candidate_count if state.min_distance else 0):
        distance = abs(state.positions[i] - state.positions[index])
        state.conflict_counts[i] += increment * np.float32(
            min(distance, state.period - distance) < state.min_distance
        )


@kernel
def _compute_row_products(state: GibbsState, products: RowProducts, index: int) -> None:
    """Fill `products` for the row of candidate `index`."""
    width = state.padded_parameter_count
    count = state.candidate_count
    columns = state.transposed_rows
    _multiply_symmetric(
        products.covariance_product, state.covariance, state.rows, index * width, width
    )
    _multiply_symmetric(
        products.sensitivity_product,
        state.sensitivity_matrix,
        state.rows,
        index * width,
        width * state.has_gram_matrix,
    )
    for i in range(count):
        products.cross_covariances[i] = products.cross_sensitivities[i] = 0
    for k in range(0, width, UNROLL_FACTOR):
        u = _load_float32_block(products.covariance_product, k)
        v = _load_float32_block(products.sensitivity_product, k)
        start = k * count
        for i in range(count):
            a, b = columns[start + i], columns[start + count + i]
            c, d = columns[start + 2 * count + i], columns[start + 3 * count + i]
            products.cross_covariances[i] += u[0] * a + u[1] * b + (u[2] * c + u[3] * d)
            products.cross_sensitivities[i] += v[0] * a + v[1] * b + (v[2] * c + v[3] * d)


@kernel
def _apply_exchange(state: GibbsState, old_index: int, new_index: int) -> float:
    """Apply the rank-two update, and return the decrease in tr(CΓ) or in log det C.

    Let A hold the new and old rows as columns, U = CA, V = QA and P = AᵀQA. With the 2 × 2 matrices
    K = (diag(1, −1) + AᵀCA)⁻¹ and L = KPK, C decreases by UKUᵀ and Q by UKVᵀ + VKUᵀ − ULUᵀ.
    """
    new, old = state.entering, state.leaving
    rows = state.rows
    width = state.padded_parameter_count
    _compute_row_products(state, new, new_index)
    addition_ratio = 1 + _compute_dot(new.covariance_product, rows, new_index * width, width)
    removal_ratio = 1 - _compute_dot(old.covariance_product, rows, old_index * width, width)
    cross_covariance = _compute_dot(old.covariance_product, rows, new_index * width, width)
    ratio = removal_ratio * addition_ratio + cross_covariance * cross_covariance
    k11, k12, k22 = removal_ratio / ratio, cross_covariance / ratio, -addition_ratio / ratio
    p11 = _compute_dot(new.sensitivity_product, rows, new_index * width, width)
    p12 = _compute_dot(old.sensitivity_product, rows, new_index * width, width)
    p22 = _compute_dot(old.sensitivity_product, rows, old_index * width, width)
    l11 = k11 * (p11 * k11 + p12 * k12) + k12 * (p12 * k11 + p22 * k12)
    l12 = k11 * (p11 * k12 + p12 * k22) + k12 * (p12 * k12 + p22 * k22)
    l22 = k12 * (p11 * k12 + p12 * k22) + k22 * (p12 * k12 + p22 * k22)
    for i in range(width):
        u1, u2 = new.covariance_product[i], old.covariance_product[i]
        v1, v2 = new.sensitivity_product[i], old.sensitivity_product[i]
        # (a, b) is row i of UK, and (c, d) is row i of VK − UL.
        a, b = k11 * u1 + k12 * u2, k12 * u1 + k22 * u2
        c = k11 * v1 + k12 * v2 - l11 * u1 - l12 * u2
        d = k12 * v1 + k22 * v2 - l12 * u1 - l22 * u2
        for j in range(width):
            state.covariance[i * width + j] -= (
                a * new.covariance_product[j] + b * old.covariance_product[j]
            )
        for j in range(width * state.has_gram_matrix):
            change = (
                a * new.sensitivity_product[j]
                + b * old.sensitivity_product[j]
                + c * new.covariance_product[j]
                + d * old.covariance_product[j]
            )
            state.sensitivity_matrix[i * width + j] -= change
    _update_candidates(state, (k11, k12, k22), (l11, l12, l22))
    return k11 * p11 + 2 * k12 * p12 + k22 * p22 if state.has_gram_matrix else float(np.log(ratio))


@kernel
def _update_candidates(
    state: GibbsState, k_entries: tuple[float, ...], l_entries: tuple[float, ...]
) -> None:
    """Update φᵀCφ and φᵀQφ of every candidate, from the K and L of `_apply_exchange`."""
    k11, k12, k22 = np.float32(k_entries[0]), np.float32(k_entries[1]), np.float32(k_entries[2])
    l11, l12, l22 = np.float32(l_entries[0]), np.float32(l_entries[1]), np.float32(l_entries[2])
    new, old = state.entering, state.leaving
    for i in range(state.candidate_count):
        u1, u2 = new.cross_covariances[i], old.cross_covariances[i]
        state.prediction_variances[i] -= (k11 * u1 + k12 * u2) * u1 + (k12 * u1 + k22 * u2) * u2
    for i in range(state.candidate_count * state.has_gram_matrix):
        u1, u2 = new.cross_covariances[i], old.cross_covariances[i]
        cross_term = (k11 * u1 + k12 * u2) * new.cross_sensitivities[i] + (
            k12 * u1 + k22 * u2
        ) * old.cross_sensitivities[i]
        state.sensitivities[i] -= (
            cross_term + cross_term - u1 * (l11 * u1 + l12 * u2) - u2 * (l12 * u1 + l22 * u2)
        )


@kernel
def _multiply_symmetric(product: Array, matrix: Array, rows: Array, start: int, width: int) -> None:
    """Write the symmetric `matrix` times `rows[start : start + width]` to `product`."""
    for j in range(width):
        product[j] = 0
    for k in range(0, width, UNROLL_FACTOR):
        a, b, c, d = rows[start + k], rows[start + k + 1], rows[start + k + 2], rows[start + k + 3]
        offset = k * width
        for j in range(width):
            partial_sum = a * matrix[offset + j] + b * matrix[offset + width + j]
            product[j] += (
                partial_sum
                + c * matrix[offset + 2 * width + j]
                + d * matrix[offset + 3 * width + j]
            )


@kernel
def _load_float32_block(values: Array, start: int) -> tuple[np.float32, ...]:
    """Return `UNROLL_FACTOR` consecutive values in single precision."""
    return (
        np.float32(values[start]),
        np.float32(values[start + 1]),
        np.float32(values[start + 2]),
        np.float32(values[start + 3]),
    )


@reassociating_kernel
def _compute_dot(vector: Array, rows: Array, start: int, width: int) -> float:
    """Return the dot product of `vector` and `rows[start : start + width]`."""
    total = 0.0
    for k in range(width):
        total += vector[k] * rows[start + k]
    return total
