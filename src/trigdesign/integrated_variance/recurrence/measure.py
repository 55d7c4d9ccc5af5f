"""A measure stored as the recurrence of its orthonormal polynomials, and its O(μ) updates.

Two updates are provided: adding a point mass (the Uvarov transform, by Geronimus's formulas), and
multiplying by the squared gap to a point (the Christoffel transform). A sample with noise variance
σ² is a point mass 1/σ². The kernels run in float64 or double-double arithmetic, according to the
dtype of the arrays. Where they name a scalar `number`, only its type is used.

μ is the number of parameters, φ_j the orthonormal polynomial of degree j, and K(x, x) the sum of
|φ_j(x)|² over j < μ.

See docs/mathematics.md, "Steps of O(μ)".
"""

import math
from functools import singledispatch
from typing import Any, NamedTuple

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel
from trigdesign._utils.compiled.double_double import (
    DoubleDouble,
    KernelScalar,
    cast_float_like,
    compute_power_of_two,
    compute_reciprocal,
    compute_reciprocal_sqrt,
    get_binary_exponent,
    renormalize_scalar,
    round_to_float,
)
from trigdesign.integrated_variance.recurrence.geometry import (
    Geometry,
    Pair,
    apply_recurrence_step,
    compute_dot_product,
    compute_uniform_step_scale,
    multiply_by_coordinates,
    round_pair,
    scale_pair,
)

#: Above this magnitude, a number's binary exponent is moved to an integer, to prevent overflow.
RESCALE_THRESHOLD = 2.0**200
#: The number of recurrence steps whose data fit in the L1 cache.
RECURRENCE_BLOCK_SIZE = 128
# Noise variances must lie within this factor of 1, so that no true scale nears _INFINITE_SCALE.
_MAX_VARIANCE_RATIO = 1e15
# The float64 shadow recurrence runs at a point displaced by this much, two rounding errors, so
# that it cannot be exact by chance.
_SHADOW_PERTURBATION = 2.0**-51
# Represents the infinite scale of a step whose polynomial vanishes on the measure's whole support.
_INFINITE_SCALE = 1e50


class MeasureRecurrence(NamedTuple):
    """The recurrence of the orthonormal polynomials of degree below μ, and its workspace."""

    geometry: Geometry
    #: μ − 1.
    step_count: int
    #: The coefficient and the scale of each step, as defined in `szego` and `three_term`.
    coefficients_real: Array
    coefficients_imaginary: Array
    scales: Array
    #: The polynomial of degree 0 is the pair `initial_value` times 2**`initial_exponent[0]`.
    initial_value: Array
    initial_exponent: Array
    #: Workspace: the polynomial values at a new point mass, for one block of steps.
    block_values_u: Array
    block_values_v: Array
    #: Workspace: its noise variance plus the partial sums of the squares of those values.
    partial_variances: Array


class PointMassUpdate(NamedTuple):
    """The quantities that the probes need from the addition of a point mass at x.

    The predictive variance is the noise variance plus K(x, x) before the addition.
    """

    #: The last polynomial value times the coordinates, over the predictive standard deviation.
    direction: Pair
    #: The square root of the fraction of the predictive variance that is not due to that value.
    complement_norm: float
    #: The predictive variance is this mantissa times 4**`exponent`.
    predictive_variance: float
    exponent: int
    #: An estimate of the error that float64 arithmetic makes in `direction`.
    rounding_error: float


@kernel
def is_noise_variance_in_range(variance: float) -> bool:
    """Return whether the recurrence supports `variance`, given relative to the first sample's."""
    return 1 / _MAX_VARIANCE_RATIO <= variance <= _MAX_VARIANCE_RATIO


@kernel
def set_uniform_measure(measure: MeasureRecurrence, mass: float) -> None:
    """Overwrite `measure` with the uniform measure of total `mass`."""
    number = measure.initial_value[0]
    zero = cast_float_like(number, 0.0)
    for k in range(measure.step_count):
        measure.coefficients_real[k] = zero
        measure.coefficients_imaginary[k] = zero
        scale = compute_uniform_step_scale(measure.geometry, k + 1)
        measure.scales[k] = cast_float_like(number, scale)
    _set_initial_value(measure, (compute_reciprocal_sqrt(cast_float_like(number, mass)), zero))
    measure.initial_exponent[0] = 0


@kernel
def set_empty_measure(measure: MeasureRecurrence) -> None:
    """Overwrite `measure` with one of negligible mass, to be filled by `add_support_point`."""
    set_uniform_measure(measure, 1 / _INFINITE_SCALE**2)


@kernel
def add_support_point(
    measure: MeasureRecurrence, coordinates: Pair, variance: float, support_size: int
) -> PointMassUpdate:
    """Add the mass 1/`variance` to a discrete measure on `support_size` < μ other points."""
    end = min(support_size + 1, measure.step_count)
    update = add_point_mass(measure, coordinates, variance, 0, end)
    if support_size < measure.step_count:
        measure.scales[support_size] = cast_float_like(coordinates[0], _INFINITE_SCALE)
    return update


@kernel
def apply_christoffel_transform(
    measure: MeasureRecurrence, coordinates: Pair, first_step: int
) -> PointMassUpdate:
    """Multiply the measure by the squared gap to the point with these `coordinates`.

    Each transform consumes one step: the recurrence starts at `first_step` before the call, and at
    `first_step` + 1 after it.
    """
    geometry = measure.geometry
    number = coordinates[0]
    update = add_point_mass(measure, coordinates, 0.0, first_step, measure.step_count)
    if first_step < measure.step_count:
        # The infinite mass makes all later polynomials vanish at the point. Dividing them by the
        # gap replaces the initial value with the derivative of the next polynomial.
        multiplied_value = multiply_by_coordinates(
            geometry, coordinates, _get_initial_value(measure)
        )
        tangent = cast_float_like(number, 0.0), cast_float_like(number, 1.0)
        derivative = multiply_by_coordinates(geometry, tangent, multiplied_value)
        initial_value = apply_recurrence_step(
            geometry, get_coefficient(measure, first_step), measure.scales[first_step], derivative
        )[0]
        squared_norm = round_to_float(compute_dot_product(geometry, initial_value, initial_value))
        shift = get_binary_exponent(squared_norm) // 2
        factor = cast_float_like(number, compute_power_of_two(-shift))
        _set_initial_value(measure, scale_pair(initial_value, factor))
        measure.initial_exponent[0] += shift
    return update


@kernel
def add_point_mass(
    measure: MeasureRecurrence, coordinates: Pair, variance: float, begin: int, end: int
) -> PointMassUpdate:
    """Add the mass 1/`variance`, by Geronimus's formulas for the steps in range(`begin`, `end`).

    The formulas use the partial predictive variances S_k = `variance` + Σ_(j≤k) |φ_j(x)|².
    A `variance` of zero adds an infinite mass.
    """
    geometry = measure.geometry
    exponent = measure.initial_exponent[0]
    number = coordinates[0]
    value = _get_initial_value(measure)
    shadow_value = round_pair(value)
    # S_k and S_(k−1) at the degree k of `value`.
    partial_variance = renormalize_scalar(
        cast_float_like(number, variance) + compute_dot_product(geometry, value, value)
    )
    previous_variance = cast_float_like(number, variance) if variance else partial_variance
    normalization = previous_variance * compute_reciprocal_sqrt(
        previous_variance * partial_variance
    )
    _set_initial_value(measure, scale_pair(value, normalization))
    while begin < end:
        # Only the evaluation is sequential. The update of the evaluated steps is vectorized.
        block_end = min(end, begin + RECURRENCE_BLOCK_SIZE)
        step_count, value, shadow_value = _evaluate_block(
            measure, coordinates, value, shadow_value, begin, block_end
        )
        measure.partial_variances[0] = previous_variance
        measure.partial_variances[1] = partial_variance
        _update_block_coefficients(measure, coordinates, begin, step_count)
        previous_variance = measure.partial_variances[step_count]
        partial_variance = renormalize_scalar(measure.partial_variances[step_count + 1])

        # Rescale by a power of two, so that the next block cannot overflow.
        shift = get_binary_exponent(round_to_float(partial_variance)) >> 1
        factor = cast_float_like(number, compute_power_of_two(-shift))
        value = scale_pair(value, factor)
        shadow_value = scale_pair(shadow_value, round_to_float(factor))
        previous_variance = previous_variance * factor * factor
        partial_variance = partial_variance * factor * factor
        exponent += shift
        begin += step_count
    return _build_point_mass_update(
        geometry, coordinates, value, shadow_value, previous_variance, partial_variance, exponent
    )


@kernel
def get_coefficient(measure: MeasureRecurrence, step: int) -> Pair:
    """Return the real and imaginary parts of the recurrence coefficient of `step`."""
    return measure.coefficients_real[step], measure.coefficients_imaginary[step]


@kernel
def _evaluate_block(
    measure: MeasureRecurrence,
    coordinates: Pair,
    value: Pair,
    shadow_value: Pair,
    begin: int,
    end: int,
) -> tuple[int, Pair, Pair]:
    """Store the polynomial values from step `begin` until `end`, or until one needs rescaling.

    `shadow_value` follows the same recurrence in float64 at a perturbed point, to measure the
    rounding error. Returns the number of steps taken and both final values.
    """
    geometry = measure.geometry
    step_count = 0
    shadow_coordinates = multiply_by_coordinates(
        geometry, (1.0, _SHADOW_PERTURBATION), round_pair(coordinates)
    )
    measure.block_values_u[0], measure.block_values_v[0] = value
    for k in range(begin, end):
        coefficient = get_coefficient(measure, k)
        scale = measure.scales[k]
        value = _compute_next_value(scale, geometry, coefficient, coordinates, value)
        step_count += 1
        measure.block_values_u[step_count], measure.block_values_v[step_count] = value
        multiplied_shadow = multiply_by_coordinates(geometry, shadow_coordinates, shadow_value)
        shadow_value = apply_recurrence_step(
            geometry, round_pair(coefficient), round_to_float(scale), multiplied_shadow
        )[0]
        if compute_dot_product(geometry, round_pair(value), round_pair(value)) > RESCALE_THRESHOLD:
            break
    return step_count, value, shadow_value


@kernel
@singledispatch
def _compute_next_value(
    scale: KernelScalar, geometry: Geometry, coefficient: Pair, coordinates: Pair, value: Pair
) -> Pair:
    """Return the value of the next polynomial.

    In float64 the step's 2 × 2 transfer matrix is formed first. It does not depend on `value`,
    which shortens the chain of dependent operations.
    """
    first_column = apply_recurrence_step(geometry, coefficient, scale, coordinates)[0]
    second_column = apply_recurrence_step(
        geometry, coefficient, scale, multiply_by_coordinates(geometry, coordinates, (0.0, 1.0))
    )[0]
    return (
        first_column[0] * value[0] + second_column[0] * value[1],
        first_column[1] * value[0] + second_column[1] * value[1],
    )


@_compute_next_value.register
def _(
    scale: DoubleDouble, geometry: Geometry, coefficient: Any, coordinates: Any, value: Any
) -> Pair:
    multiplied_value = multiply_by_coordinates(geometry, coordinates, value)
    next_value = apply_recurrence_step(geometry, coefficient, scale, multiplied_value)[0]
    return renormalize_scalar(next_value[0]), renormalize_scalar(next_value[1])


@kernel
def _update_block_coefficients(
    measure: MeasureRecurrence, coordinates: Pair, begin: int, step_count: int
) -> None:
    """Apply Geronimus's formulas to the `step_count` steps that `_evaluate_block` has stored."""
    geometry = measure.geometry
    partial_variances = measure.partial_variances
    cumulative_sum = partial_variances[1]
    for j in range(1, step_count + 1):
        value = measure.block_values_u[j], measure.block_values_v[j]
        partial_variances[j + 1] = compute_dot_product(geometry, value, value)
    for j in range(2, step_count + 2):
        cumulative_sum = cumulative_sum + partial_variances[j]
        partial_variances[j] = cumulative_sum
    for j in range(step_count):
        k = begin + j
        value = measure.block_values_u[j], measure.block_values_v[j]
        multiplied_value = multiply_by_coordinates(geometry, coordinates, value)
        coefficient = get_coefficient(measure, k)
        scale = measure.scales[k]
        numerator = apply_recurrence_step(geometry, coefficient, scale, multiplied_value)[1]
        precision = compute_reciprocal(partial_variances[j + 1])
        measure.coefficients_real[k] = renormalize_scalar(coefficient[0] + numerator[0] * precision)
        measure.coefficients_imaginary[k] = renormalize_scalar(
            coefficient[1] + numerator[1] * precision
        )
        inverse_geometric_mean = compute_reciprocal_sqrt(
            partial_variances[j] * partial_variances[j + 2]
        )
        measure.scales[k] = renormalize_scalar(
            scale * partial_variances[j + 1] * inverse_geometric_mean
        )


@kernel
def _build_point_mass_update(
    geometry: Geometry,
    coordinates: Pair,
    value: Pair,
    shadow_value: Pair,
    previous_variance: KernelScalar,
    partial_variance: KernelScalar,
    exponent: int,
) -> PointMassUpdate:
    """Round the final values of `add_point_mass` to float64 and normalize them."""
    predictive_variance = round_to_float(partial_variance)
    rounded_value = round_pair(value)
    standard_deviation = math.sqrt(predictive_variance)
    multiplied_value = round_pair(multiply_by_coordinates(geometry, coordinates, value))
    direction = scale_pair(multiplied_value, 1 / standard_deviation)
    rounding_error = (
        abs(shadow_value[0] - rounded_value[0]) + abs(shadow_value[1] - rounded_value[1])
    ) / standard_deviation
    complement_norm = math.sqrt(round_to_float(previous_variance)) / standard_deviation
    return PointMassUpdate(
        direction, complement_norm, predictive_variance, exponent, rounding_error
    )


@kernel
def _get_initial_value(measure: MeasureRecurrence) -> Pair:
    return measure.initial_value[0], measure.initial_value[1]


@kernel
def _set_initial_value(measure: MeasureRecurrence, value: Pair) -> None:
    measure.initial_value[0], measure.initial_value[1] = value
