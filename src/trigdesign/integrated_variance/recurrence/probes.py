"""Probes: points at which the kernel diagonal K(x, x) is updated in O(1) operations per sample.

Each probe also stores the value of the last orthonormal polynomial, multiplied by its coordinates.
By the Christoffel-Darboux formula, the kernel between two points is the cross product of those
values divided by the gap between the points. J is a weighted sum of the probes' kernel diagonals;
`state` describes which points are the probes.

J is the integrated variance of the fit, and μ the number of parameters. K(x, x) is the sum of the
squared moduli of the orthonormal polynomials at x.

See docs/mathematics.md, "Steps of O(μ)".
"""

from typing import NamedTuple

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel, reassociating_kernel
from trigdesign._utils.compiled.double_double import (
    compute_power_of_two,
    get_binary_exponent,
    round_to_float,
)
from trigdesign.integrated_variance.recurrence.geometry import (
    Geometry,
    Pair,
    apply_recurrence_step,
    compute_cross_product,
    compute_dot_product,
    multiply_by_coordinates,
    round_pair,
    scale_pair,
)
from trigdesign.integrated_variance.recurrence.measure import (
    RESCALE_THRESHOLD,
    MeasureRecurrence,
    PointMassUpdate,
    get_coefficient,
)

#: The number of float64 values in a vector register. Scratch arrays are padded by this many.
SIMD_LANE_COUNT = 4
# The number of probes whose data fit in the L1 cache.
_PROBE_BLOCK_SIZE = 256


class ProbeArrays(NamedTuple):
    """Probes as a structure of arrays, each with one entry per probe.

    Values are stored divided by 2**exponent and kernel diagonals by 4**exponent, so that neither
    overflows.
    """

    coordinate_u: Array
    coordinate_v: Array
    #: The value of the last polynomial, multiplied by the coordinates.
    value_u: Array
    value_v: Array
    kernel_diagonals: Array
    exponents: Array
    #: J is the sum of the kernel diagonals, each times this weight.
    base_weights: Array
    #: `base_weights` times 4**(exponent − largest exponent); see `compute_weighted_probe_sum`.
    scaled_weights: Array
    #: An estimate of the absolute error of each kernel diagonal, in units of the unit roundoff.
    accumulated_errors: Array


@kernel
def get_probe_coordinates(probes: ProbeArrays, index: int) -> Pair:
    """Return the homogeneous coordinates of probe `index`."""
    return probes.coordinate_u[index], probes.coordinate_v[index]


@kernel
def get_probe_value(probes: ProbeArrays, index: int) -> Pair:
    """Return the stored polynomial value of probe `index`, without its exponent."""
    return probes.value_u[index], probes.value_v[index]


@kernel
def set_probe_coordinates(probes: ProbeArrays, index: int, coordinates: Pair) -> None:
    """Move probe `index` to `coordinates`. Its value and kernel diagonal are not updated."""
    probes.coordinate_u[index], probes.coordinate_v[index] = coordinates


@kernel
def set_probe_values(
    probes: ProbeArrays, index: int, value: Pair, kernel_diagonal: float, exponent: int
) -> None:
    """Overwrite the evaluation of probe `index`, and reset its accumulated error."""
    probes.value_u[index], probes.value_v[index] = value
    probes.kernel_diagonals[index] = kernel_diagonal
    probes.exponents[index] = exponent
    probes.accumulated_errors[index] = 0.0


@kernel
def evaluate_probes(
    measure: MeasureRecurrence, first_step: int, probes: ProbeArrays, probe_count: int
) -> None:
    """Compute the values and kernel diagonals of the first `probe_count` probes, in O(μ) each.

    The recurrence runs in float64 from `first_step`. `probes` must have capacity for `probe_count`
    rounded up to a multiple of `SIMD_LANE_COUNT`.
    """
    geometry = measure.geometry
    initial_value = round_pair((measure.initial_value[0], measure.initial_value[1]))
    padded_count = (probe_count + SIMD_LANE_COUNT - 1) // SIMD_LANE_COUNT * SIMD_LANE_COUNT
    for begin in range(0, padded_count, _PROBE_BLOCK_SIZE):
        end = min(begin + _PROBE_BLOCK_SIZE, padded_count)
        # No value has grown by more than this factor since the last normalization.
        growth_bound = 1.0
        for j in range(begin, end):
            multiplied_value = multiply_by_coordinates(
                geometry, get_probe_coordinates(probes, j), initial_value
            )
            squared_norm = compute_dot_product(geometry, initial_value, initial_value)
            set_probe_values(probes, j, multiplied_value, squared_norm, measure.initial_exponent[0])
        for k in range(first_step, measure.step_count):
            coefficient = round_pair(get_coefficient(measure, k))
            scale = round_to_float(measure.scales[k])
            for j in range(begin, end):
                value = apply_recurrence_step(
                    geometry, coefficient, scale, get_probe_value(probes, j)
                )[0]
                probes.kernel_diagonals[j] += compute_dot_product(geometry, value, value)
                probes.value_u[j], probes.value_v[j] = multiply_by_coordinates(
                    geometry, get_probe_coordinates(probes, j), value
                )
            growth_bound *= scale * (4 + coefficient[0] ** 2)
            if growth_bound > RESCALE_THRESHOLD:
                normalize_probes(probes, begin, end)
                growth_bound = 1.0
        normalize_probes(probes, begin, end)


@kernel
def normalize_probes(probes: ProbeArrays, begin: int, end: int) -> None:
    """Adjust the exponents in range(`begin`, `end`) to bring each kernel diagonal into [1, 4)."""
    for j in range(begin, end):
        shift = get_binary_exponent(probes.kernel_diagonals[j]) >> 1
        factor = compute_power_of_two(-shift)
        value = scale_pair(get_probe_value(probes, j), factor)
        kernel_diagonal = probes.kernel_diagonals[j] * factor * factor
        set_probe_values(probes, j, value, kernel_diagonal, probes.exponents[j] + shift)


@kernel
def update_probes(
    geometry: Geometry,
    probes: ProbeArrays,
    probe_count: int,
    sample_coordinates: Pair,
    update: PointMassUpdate,
    sign: float,
) -> None:
    """Apply the rank-one `update` of one sample to the first `probe_count` probes, in O(1) each.

    Each kernel diagonal changes by `sign` times the squared gain, which is the kernel between the
    sample and the probe divided by the predictive standard deviation. `sign` is 1 for a
    rank-increasing sample and −1 for a rank-preserving one.
    """
    direction = update.direction
    complement_norm = update.complement_norm
    rounded_coordinates = round_pair(sample_coordinates)
    inverse_complement_norm = 1 / complement_norm
    # A sample whose gap to a probe is below this also amplifies the probe's existing error.
    amplification_radius = (
        compute_dot_product(geometry, direction, direction) * inverse_complement_norm
    )
    for j in range(probe_count):
        value = get_probe_value(probes, j)
        probe_coordinates = get_probe_coordinates(probes, j)
        inverse_gap = 1 / round_to_float(
            compute_cross_product(sample_coordinates, probe_coordinates)
        )
        gain = compute_cross_product(direction, value) * inverse_gap
        correction = gain * compute_dot_product(
            geometry, rounded_coordinates, round_pair(probe_coordinates)
        )
        residual = value[0] - correction * direction[0], value[1] - correction * direction[1]
        projection = compute_dot_product(geometry, direction, residual) * inverse_complement_norm
        probes.value_u[j] = complement_norm * residual[0] + projection * direction[0]
        probes.value_v[j] = complement_norm * residual[1] + projection * direction[1]
        amplification = max(1.0, amplification_radius * abs(inverse_gap))
        amplified_error = probes.accumulated_errors[j] * amplification
        probes.accumulated_errors[j] = (
            amplified_error
            + probes.kernel_diagonals[j] * abs(inverse_gap) * inverse_complement_norm
        )
        probes.kernel_diagonals[j] += sign * gain * gain


@kernel
def is_kernel_diagonal_below(probes: ProbeArrays, probe_count: int, limit: float) -> bool:
    """Return whether K(x, x) < `limit` at each of the first `probe_count` probes."""
    for j in range(probe_count):
        if not probes.kernel_diagonals[j] * compute_power_of_two(2 * probes.exponents[j]) < limit:
            return False
    return True


@reassociating_kernel
def compute_weighted_probe_sum(probes: ProbeArrays, probe_count: int) -> tuple[float, int]:
    """Return the mantissa and exponent of J = mantissa·4**exponent, and set `scaled_weights`."""
    max_exponent = probes.exponents[0]
    mantissa = 0.0
    for j in range(probe_count):
        max_exponent = max(max_exponent, probes.exponents[j])
    for j in range(probe_count):
        probes.scaled_weights[j] = probes.base_weights[j] * compute_power_of_two(
            2 * (probes.exponents[j] - max_exponent)
        )
    # This loop must not store: its vectorization, and so the rounding of the sum, would then
    # depend on the addresses of the arrays.
    for j in range(probe_count):
        mantissa += probes.scaled_weights[j] * probes.kernel_diagonals[j]
    return mantissa, max_exponent
