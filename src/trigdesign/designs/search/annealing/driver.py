"""Simulated annealing with the compiled Gibbs sampler, for scattered candidates.

The sampler updates its state incrementally, partly in single precision. The schedule is therefore
split into short segments, and each starts from a new state on a new random subset of the pool. It
assumes independent noise and a single period. See "The search" in docs/mathematics.md.

C is the covariance of the μ coefficients, and tr(CΓ) the linearized criterion.
"""

from functools import cache

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.calling import BoundKernelState
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.annealing.gibbs_sweeps import (
    SIMD_BLOCK_SIZE,
    UNROLL_FACTOR,
    GibbsState,
    RowProducts,
    run_sweeps,
)
from trigdesign.linalg.cholesky import build_ridge_matrix, compute_inverse_cholesky_factor
from trigdesign.linalg.rank_one_updates import apply_gram_matrix

# A segment has this many steps per parameter, which keeps the accumulated rounding error small.
_SEGMENT_STEPS_PER_PARAMETER = 16
# The fewest steps of a segment, which amortize the cost of building its state.
_MIN_SEGMENT_STEPS = 1000
# Each step reads a table of Gumbel variates from one of this many offsets, instead of drawing them.
_GUMBEL_OFFSET_COUNT = 2**16
# A nonsmooth criterion is linearized with one of these p-norm exponents, chosen at random.
_NORM_EXPONENTS = (1.0, 4.0)


def anneal_with_gibbs_sweeps(
    problem: DesignProblem,
    design: WorkingDesign,
    pool: WorkingDesign,
    candidate_count: int,
    temperatures: Array,
    rng: np.random.Generator,
) -> list[WorkingDesign]:
    """Anneal from `design`, and return the best design of each segment of the schedule.

    Each segment draws `candidate_count` points from `pool`. `temperatures` has one entry for each
    sweep over the design, as a fraction of the criterion value.
    """
    size = len(design.rows)
    segment_steps = max(_SEGMENT_STEPS_PER_PARAMETER * problem.space.dimension, _MIN_SEGMENT_STEPS)
    segment_sweeps = segment_steps // size + 1
    norm_exponent = rng.choice(_NORM_EXPONENTS)
    best_designs = []
    for start in range(0, len(temperatures), segment_sweeps):
        candidates = _build_candidates(design, pool.sample_points(candidate_count, rng))
        state = _build_state(problem, design, candidates, norm_exponent)
        # The sampler measures the change in log det C, which is μ times that in the log value.
        scale = 1 if state.has_gram_matrix else problem.space.dimension
        step_temperatures = temperatures[start : start + segment_sweeps].repeat(size) * scale
        step_count = len(step_temperatures)
        # Rounding up to a power of two lets similar problems share a cached table.
        table_size = _GUMBEL_OFFSET_COUNT + 2 ** state.candidate_count.bit_length()
        BoundKernelState(state).call_kernel(
            run_sweeps,
            step_count,
            step_temperatures.astype(np.float32),
            _build_gumbel_table(table_size),
            rng.integers(_GUMBEL_OFFSET_COUNT, size=step_count),
        )
        best_designs.append(candidates.select_points(state.best_indices))
        design = candidates.select_points(state.current_indices)
    return best_designs


def _round_up(count: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `count`."""
    return count + -count % multiple


def _build_candidates(design: WorkingDesign, pool: WorkingDesign) -> WorkingDesign:
    """Return the design and then the rest of `pool`, repeated cyclically to whole SIMD blocks."""
    is_in_design = np.isin(pool.candidate_indices, design.candidate_indices)
    is_new = (pool.candidate_indices < 0) | ~is_in_design
    candidates = design.append_points(pool.select_points(is_new))
    count = len(candidates.rows)
    return candidates.select_points(np.arange(_round_up(count, SIMD_BLOCK_SIZE)) % count)


def _build_state(
    problem: DesignProblem, design: WorkingDesign, candidates: WorkingDesign, norm_exponent: float
) -> GibbsState:
    """Return the sampler's state in the basis in which C = I, scaled so that tr(CΓ) = 1.

    `candidates` must start with the points of `design`.
    """
    candidate_count, parameter_count = candidates.rows.shape
    padded_count = _round_up(parameter_count, UNROLL_FACTOR)
    size = len(design.rows)
    information = problem.fixed_information + design.rows.T @ design.rows
    factor = compute_inverse_cholesky_factor(information + build_ridge_matrix(information))
    rows = np.zeros((candidate_count, padded_count))
    rows[:, :parameter_count] = candidates.rows @ factor
    columns = np.array(rows.T, np.float32, order="C")

    sensitivity_matrix = np.zeros((padded_count, padded_count))
    has_gram_matrix = not problem.criterion.is_determinant
    if has_gram_matrix:
        _, linearized_value, gram_matrix = problem.criterion.compute_linearization(
            factor @ factor.T, norm_exponent
        )
        sensitivity_matrix[:parameter_count, :parameter_count] = (
            apply_gram_matrix(factor.T, gram_matrix) @ factor / linearized_value
        )
    conflict_counts = problem.spacing.count_conflicts(candidates.points, design.points)
    positions, min_distance, period = problem.spacing.map_to_line(candidates.points)
    return GibbsState(
        candidate_count=candidate_count,
        padded_parameter_count=padded_count,
        design_size=size,
        has_gram_matrix=int(has_gram_matrix),
        rows=rows,
        transposed_rows=columns,
        covariance=np.eye(padded_count),
        sensitivity_matrix=sensitivity_matrix,
        prediction_variances=(columns * columns).sum(0),
        sensitivities=(sensitivity_matrix.astype(np.float32) @ columns * columns).sum(0),
        conflict_counts=conflict_counts.astype(np.float32),
        positions=positions,
        min_distance=min_distance,
        period=period,
        current_indices=np.arange(size),
        best_indices=np.arange(size),
        leaving=_allocate_row_products(padded_count, candidate_count),
        entering=_allocate_row_products(padded_count, candidate_count),
        scores=np.zeros(candidate_count, np.float32),
    )


def _allocate_row_products(padded_parameter_count: int, candidate_count: int) -> RowProducts:
    return RowProducts(
        covariance_product=np.zeros(padded_parameter_count),
        sensitivity_product=np.zeros(padded_parameter_count),
        cross_covariances=np.zeros(candidate_count, np.float32),
        cross_sensitivities=np.zeros(candidate_count, np.float32),
    )


@cache
def _build_gumbel_table(count: int) -> Array:
    """Return `count` standard Gumbel variates in single precision, from a fixed seed."""
    return np.random.default_rng(0).gumbel(size=count).astype(np.float32)
