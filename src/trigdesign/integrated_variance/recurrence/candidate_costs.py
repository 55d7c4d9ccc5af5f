"""The change in J from each candidate point (P2 Theorem 1), and the greedy choice among them.

A candidate costs O(μ): one evaluation of the recurrence, and one sum of Christoffel-Darboux kernels
over the probes. With reference points, the sum is taken over those instead, which gives Cohn's
criterion. ψ̃ is P2's symbol for the squared norm of a candidate's basis row in the null space of the
design matrix. The kernels require a float64 state.

J is the integrated variance of the fit, and μ the number of parameters. K is the
Christoffel-Darboux kernel, and Cohn's criterion the summed variance of the fit at the reference
points. P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning.

See docs/mathematics.md, "Updates" and "Steps of O(μ)".
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel, reassociating_kernel
from trigdesign._utils.compiled.double_double import compute_power_of_two
from trigdesign.integrated_variance.recurrence.geometry import Pair, compute_cross_product
from trigdesign.integrated_variance.recurrence.probes import (
    ProbeArrays,
    compute_weighted_probe_sum,
    evaluate_probes,
    get_probe_coordinates,
    get_probe_value,
    set_probe_coordinates,
)
from trigdesign.integrated_variance.recurrence.state import (
    RecurrenceState,
    add_sample,
    compute_gap_product,
    compute_point_coordinates,
    count_active_probes,
    is_full_rank,
)

# Costs whose relative difference is below this are equal up to rounding.
_MIN_TIE_TOLERANCE = 1e-12
# Rounding error grows with μ, so the tolerance is also at least this much per parameter.
_TIE_TOLERANCE_PER_PARAMETER = 1e-15
# Below this gap, the kernel differs from its diagonal by less than the rounding error of the
# Christoffel-Darboux quotient.
_COINCIDENCE_TOLERANCE = 1e-11
# Replaces a ψ̃ that underflows, because the candidate still increases the rank.
_MIN_SQUARED_NULL_RESIDUAL = 1e-305


class CandidateBatch(NamedTuple):
    """The candidates and reference points of consecutive greedy steps, flattened in step order."""

    #: The number of candidates per step.
    candidate_count: int
    x: Array
    noise_variances: Array
    #: The number of reference points per step for Cohn's criterion, or 0 to minimize J.
    reference_count: int
    reference_points: Array
    #: Output for one step: the change in the criterion, times a positive factor of that step.
    costs: Array
    #: Output for one step: ψ̃, which is zero at full rank.
    squared_null_residuals: Array


@kernel
def add_best_candidates(
    state: RecurrenceState,
    batch: CandidateBatch,
    step_count: int,
    threshold: float,
    selected_indices: Array,
) -> float:
    """Add the candidate of lowest cost at each step, and return the number of steps completed.

    The index of each added candidate is written to `selected_indices`. Below full rank, the loop
    stops before the first step at which any candidate has ψ̃ ≤ `threshold`.
    """
    for step in range(step_count):
        evaluate_candidates(state, batch, step)
        for candidate in range(batch.candidate_count):
            if not (is_full_rank(state) or batch.squared_null_residuals[candidate] > threshold):
                return float(step)
        best_index = find_first_minimum(state, batch.costs, batch.candidate_count)
        selected_indices[step] = best_index
        flat_index = step * batch.candidate_count + best_index
        add_sample(state, batch.x[flat_index], batch.noise_variances[flat_index])
    return float(step_count)


@kernel
def evaluate_candidates(state: RecurrenceState, batch: CandidateBatch, step: int) -> float:
    """Fill `batch.costs` and `batch.squared_null_residuals` for `step`. The result is always 0."""
    scratch = state.scratch
    reference_count = batch.reference_count
    for index in range(reference_count):
        x = batch.reference_points[step * reference_count + index]
        set_probe_coordinates(scratch, index, compute_point_coordinates(state, x))
        scratch.base_weights[index] = 1.0
    for index in range(batch.candidate_count):
        x = batch.x[step * batch.candidate_count + index]
        set_probe_coordinates(scratch, reference_count + index, compute_point_coordinates(state, x))
    cost_exponent = evaluate_scratch_probes(state, reference_count, batch.candidate_count)
    for index in range(batch.candidate_count):
        noise_variance = batch.noise_variances[step * batch.candidate_count + index]
        batch.costs[index], batch.squared_null_residuals[index] = compute_candidate_cost(
            state, reference_count, index, noise_variance, cost_exponent
        )
    return 0.0


@kernel
def evaluate_scratch_probes(
    state: RecurrenceState, reference_count: int, candidate_count: int
) -> int:
    """Evaluate `state.scratch`, which holds the reference points followed by the candidates.

    Returns the base-4 exponent of the criterion, which is `compute_candidate_cost`'s
    `cost_exponent`.
    """
    # Below full rank, each node's Christoffel transform has consumed one step.
    first_step = 0 if is_full_rank(state) else state.rank[0]
    evaluate_probes(state.measure, first_step, state.scratch, reference_count + candidate_count)
    if reference_count:
        return compute_weighted_probe_sum(state.scratch, reference_count)[1]
    return compute_weighted_probe_sum(state.probes, count_active_probes(state))[1]


@kernel
def compute_candidate_cost(
    state: RecurrenceState,
    reference_count: int,
    candidate_index: int,
    noise_variance: float,
    cost_exponent: int,
) -> tuple[float, float]:
    """Return a candidate's change in the criterion divided by 4**`cost_exponent`, and its ψ̃.

    `evaluate_scratch_probes` must have evaluated the candidate. Below full rank, a candidate that
    repeats a node has an infinite cost.
    """
    scratch = state.scratch
    index = reference_count + candidate_index
    kernel_diagonal = scratch.kernel_diagonals[index]
    exponent = scratch.exponents[index]
    coordinates = get_probe_coordinates(scratch, index)
    value = get_probe_value(scratch, index)
    if reference_count:
        probes = scratch
        probe_count = reference_count
    else:
        probes = state.probes
        probe_count = count_active_probes(state)

    if is_full_rank(state):
        sensitivity = _sum_squared_kernels(
            probes, probe_count, coordinates, value, kernel_diagonal, _COINCIDENCE_TOLERANCE
        )
        predictive_variance = kernel_diagonal + noise_variance * compute_power_of_two(-2 * exponent)
        return -sensitivity / predictive_variance, 0.0

    gap_product, gap_exponent, min_gap = compute_gap_product(state, coordinates)
    if not min_gap:
        return np.inf, 0.0
    # ψ̃ is this mantissa times 4**exponent.
    mantissa = kernel_diagonal * gap_product * gap_product
    exponent += gap_exponent
    noise_term = noise_variance / mantissa * compute_power_of_two(-2 * (exponent + cost_exponent))
    sensitivity = _sum_squared_kernels(
        probes, probe_count, coordinates, value, kernel_diagonal, 0.0
    )
    squared_residual = mantissa * compute_power_of_two(exponent) * compute_power_of_two(exponent)
    cost = noise_term + sensitivity / kernel_diagonal
    return cost, max(squared_residual, _MIN_SQUARED_NULL_RESIDUAL)


@kernel
def find_first_minimum(state: RecurrenceState, costs: Array, cost_count: int) -> int:
    """Return the first index whose cost is minimal up to rounding, so that ties are stable."""
    min_cost = np.inf
    for index in range(cost_count):
        min_cost = min(min_cost, costs[index])
    max_tied_cost = min_cost + compute_tie_tolerance(state) * abs(min_cost)
    best_index = 0
    while best_index < cost_count - 1 and not costs[best_index] <= max_tied_cost:
        best_index += 1
    return best_index


@kernel
def compute_tie_tolerance(state: RecurrenceState) -> float:
    """Return the relative difference below which two costs are considered equal."""
    return max(_MIN_TIE_TOLERANCE, _TIE_TOLERANCE_PER_PARAMETER * state.measure.step_count)


@reassociating_kernel
def _sum_squared_kernels(
    probes: ProbeArrays,
    probe_count: int,
    coordinates: Pair,
    value: Pair,
    kernel_diagonal: float,
    coincidence_tolerance: float,
) -> float:
    """Return the weighted sum over the probes of the squared kernel K(candidate, probe)²."""
    weighted_sum = 0.0
    for j in range(probe_count):
        gap = compute_cross_product(coordinates, get_probe_coordinates(probes, j))
        diagonal_product = kernel_diagonal * probes.kernel_diagonals[j]
        kernel_value = compute_cross_product(value, get_probe_value(probes, j)) / gap
        weighted_sum += probes.scaled_weights[j] * (
            diagonal_product if abs(gap) < coincidence_tolerance else kernel_value * kernel_value
        )
    return weighted_sum
