"""The state of the recurrence algorithm, and its O(μ) update for one sample.

Below full rank, with fewer than μ distinct points, the measure is the uniform measure times the
squared gaps to those points. Its polynomials span the null space of the design matrix. Each point
is a probe, whose kernel diagonal holds the squared norm of its minimum-norm Lagrange function and
whose weight is its noise variance.

At full rank, the measure has the mass 1/σ² at each sample. The probes are the nodes of a quadrature
rule, and their kernel diagonals are the variances of the fit at those nodes.

In both stages J is the weighted sum of the kernel diagonals. See docs/mathematics.md, "Steps of
O(μ)".

J is the integrated variance of the fit, and μ the number of parameters. σ² is the noise variance of
a sample, and ψ̃ the squared norm of its basis row in the null space of the design matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel
from trigdesign._utils.compiled.double_double import (
    cast_float_like,
    compute_power_of_two,
    get_binary_exponent,
    round_to_float,
)
from trigdesign.integrated_variance.recurrence.geometry import (
    Pair,
    compute_cross_product,
    compute_homogeneous_coordinates,
    scale_pair,
)
from trigdesign.integrated_variance.recurrence.measure import (
    RESCALE_THRESHOLD,
    MeasureRecurrence,
    add_point_mass,
    add_support_point,
    apply_christoffel_transform,
    set_empty_measure,
    set_uniform_measure,
)
from trigdesign.integrated_variance.recurrence.probe_refresh import refresh_probes
from trigdesign.integrated_variance.recurrence.probes import (
    ProbeArrays,
    get_probe_coordinates,
    normalize_probes,
    set_probe_coordinates,
    set_probe_values,
    update_probes,
)

# The largest relative error of one float64 operation.
_UNIT_ROUNDOFF = 2.0**-53


class ProbeQuadrature(NamedTuple):
    """A quadrature rule that integrates the variance of the fit exactly, with weights of sum 1."""

    #: μ, or 0 if J is not tracked.
    node_count: int
    coordinate_u: Array
    coordinate_v: Array
    weights: Array


class RecurrenceState(NamedTuple):
    """All arrays of the algorithm, which kernels modify in place. See `allocate_state`."""

    measure: MeasureRecurrence
    probes: ProbeArrays
    #: Workspace of float64 probes, for candidates and for `refresh_probes`.
    scratch: ProbeArrays
    #: Shape (1,): the number of distinct points, up to μ.
    rank: Array
    #: Shape (μ,): the first `rank[0]` entries are those points.
    nodes: Array
    quadrature: ProbeQuadrature


@kernel
def is_full_rank(state: RecurrenceState) -> bool:
    """Return whether the information matrix has rank μ."""
    return state.rank[0] > state.measure.step_count  # type: ignore[no-any-return]


@kernel
def count_active_probes(state: RecurrenceState) -> int:
    """Return the number of probes that contribute to J in the current stage."""
    return state.quadrature.node_count if is_full_rank(state) else state.rank[0]


@kernel
def compute_point_coordinates(state: RecurrenceState, x: float) -> Pair:
    """Return the homogeneous coordinates of `x`, in the precision of `state`."""
    measure = state.measure
    return compute_homogeneous_coordinates(measure.geometry, measure.initial_value[0], x)


@kernel
def initialize_state(state: RecurrenceState, ridge: float) -> float:
    """Reset `state` to no samples and the information matrix `ridge`·I.

    The result is always 0, because a kernel that is called from Python must return a float.
    """
    set_uniform_measure(state.measure, ridge if ridge else 1.0)
    state.rank[0] = state.measure.step_count + 1 if ridge else 0
    return 0.0


@kernel
def add_sample(state: RecurrenceState, x: float, noise_variance: float) -> float:
    """Update `state` with a sample at `x`, and return the update's relative error in float64."""
    coordinates = compute_point_coordinates(state, x)
    if is_full_rank(state):
        rounding_error = _apply_full_rank_update(state, coordinates, noise_variance)
    else:
        rounding_error = _apply_rank_deficient_update(state, x, coordinates, noise_variance)
        if not is_full_rank(state):
            return rounding_error
        # This was the μ-th distinct point, so the measure is rebuilt from the samples.
        set_empty_measure(state.measure)
        for node in range(state.measure.step_count + 1):
            node_coordinates = get_probe_coordinates(state.probes, node)
            node_variance = state.probes.base_weights[node]
            update = add_support_point(state.measure, node_coordinates, node_variance, node)
            rounding_error += update.rounding_error
        _move_probes_to_quadrature(state)
    refresh_probes(state.measure, state.probes, state.quadrature.node_count, state.scratch)
    return rounding_error


@kernel
def compute_gap_product(state: RecurrenceState, coordinates: Pair) -> tuple[float, int, float]:
    """Return the product of the absolute gaps between a point and the nodes, below full rank.

    The results are the mantissa and exponent of the product, mantissa·2**exponent, and the smallest
    gap, capped at 1.
    """
    mantissa = 1.0
    exponent = 0
    min_gap = 1.0
    for node in range(state.rank[0]):
        node_coordinates = get_probe_coordinates(state.probes, node)
        gap = abs(round_to_float(compute_cross_product(coordinates, node_coordinates)))
        mantissa = mantissa * gap
        min_gap = min(min_gap, gap)
        if not 1 / RESCALE_THRESHOLD < mantissa < RESCALE_THRESHOLD:
            shift = get_binary_exponent(mantissa)
            mantissa = mantissa * compute_power_of_two(-shift)
            exponent += shift
    return mantissa, exponent, min_gap


@kernel
def _apply_rank_deficient_update(
    state: RecurrenceState, x: float, coordinates: Pair, noise_variance: float
) -> float:
    """Merge a repeated `x` into its node, or append a node. Returns the rounding error estimate."""
    probes = state.probes
    rank = state.rank[0]
    for node in range(rank):
        if state.nodes[node] == x:
            probes.base_weights[node] = 1 / (1 / probes.base_weights[node] + 1 / noise_variance)
            return 0.0
    gap_product, gap_exponent, min_gap = compute_gap_product(state, coordinates)
    update = apply_christoffel_transform(state.measure, coordinates, rank)
    update_probes(state.measure.geometry, probes, rank, coordinates, update, 1.0)

    # The Lagrange function of the new node has the norm 1/√ψ̃(x).
    norm = 1 / (gap_product * math.sqrt(update.predictive_variance))
    value = scale_pair(update.direction, norm / update.complement_norm)
    set_probe_coordinates(probes, rank, coordinates)
    set_probe_values(probes, rank, value, norm * norm, -gap_exponent - update.exponent)
    probes.base_weights[rank] = noise_variance
    state.nodes[rank] = x
    state.rank[0] = rank + 1
    normalize_probes(probes, 0, rank + 1)
    return _UNIT_ROUNDOFF / min_gap


@kernel
def _apply_full_rank_update(
    state: RecurrenceState, coordinates: Pair, noise_variance: float
) -> float:
    """Add the sample as a point mass. Returns the rounding error estimate."""
    measure = state.measure
    update = add_point_mass(measure, coordinates, noise_variance, 0, measure.step_count)
    update_probes(
        measure.geometry, state.probes, state.quadrature.node_count, coordinates, update, -1.0
    )
    return update.rounding_error


@kernel
def _move_probes_to_quadrature(state: RecurrenceState) -> None:
    """Replace the probes with the quadrature nodes, marked stale so that they are evaluated."""
    probes = state.probes
    quadrature = state.quadrature
    number = state.measure.initial_value[0]
    for node in range(quadrature.node_count):
        u = cast_float_like(number, quadrature.coordinate_u[node])
        v = cast_float_like(number, quadrature.coordinate_v[node])
        set_probe_coordinates(probes, node, (u, v))
        probes.base_weights[node] = quadrature.weights[node]
        probes.accumulated_errors[node] = np.inf
