"""The Szegő recurrence for orthonormal polynomials on the unit circle, used for `Trigonometric`.

With z = exp(2πix/period), the coordinates of x are the real and imaginary parts of √z, and the
value of degree k is φ_k(z)/√z^k. In that form the reversed polynomial is the complex conjugate, so
one complex number carries the recurrence. The coefficient of a step is the Verblunsky coefficient
α, and its scale is 1/√(1 − |α|²).

φ_k is the orthonormal polynomial of degree k.

See docs/mathematics.md, "Steps of O(μ)".
"""

import math
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from trigdesign._utils.compiled.decorators import kernel
from trigdesign._utils.compiled.double_double import (
    DoubleDouble,
    KernelScalar,
    cast_float_like,
    compute_reciprocal,
    compute_reciprocal_sqrt,
    renormalize_scalar,
    round_to_float,
)
from trigdesign.integrated_variance.recurrence.geometry import (
    Pair,
    apply_recurrence_step,
    compute_dot_product,
    compute_homogeneous_coordinates,
    compute_uniform_step_scale,
    multiply_by_coordinates,
)

DOUBLE_DOUBLE_PI = DoubleDouble(math.pi, 1.2246467991473532e-16)
# This many terms of the Taylor series of the sine give 32 digits for angles up to π/8.
_SINE_TERM_COUNT = 12


class CircleGeometry(NamedTuple):
    """A periodic domain. The period is double-double so that 2π can be held to 32 digits."""

    period: DoubleDouble


@compute_homogeneous_coordinates.register(CircleGeometry)
def _compute_circle_coordinates(circle: CircleGeometry, number: KernelScalar, x: float) -> Pair:
    """Return the cosine and sine of half the phase of `x`, after reducing it modulo the period."""
    cycles = DoubleDouble(x, 0.0) * compute_reciprocal(circle.period)
    for _ in range(2):  # For large x, the low part contains whole cycles too.
        cycles = renormalize_scalar(DoubleDouble(cycles.high - np.rint(cycles.high), cycles.low))
    return _compute_cosine_and_sine(number, cycles * DOUBLE_DOUBLE_PI)


@compute_dot_product.register(CircleGeometry)
def _compute_circle_dot_product(circle: CircleGeometry, a: Pair, b: Pair) -> KernelScalar:
    return a[0] * b[0] + a[1] * b[1]


@multiply_by_coordinates.register(CircleGeometry)
def _multiply_complex_pairs(circle: CircleGeometry, coordinates: Pair, value: Pair) -> Pair:
    real = coordinates[0] * value[0] - coordinates[1] * value[1]
    imaginary = coordinates[0] * value[1] + coordinates[1] * value[0]
    return real, imaginary


@apply_recurrence_step.register(CircleGeometry)
def _apply_szego_step(
    circle: CircleGeometry, coefficient: Pair, scale: KernelScalar, multiplied_value: Pair
) -> tuple[Pair, Pair]:
    """Map w = x + iy to `scale`·(w − conj(αw)), where α = a + ib is the `coefficient`."""
    a, b = coefficient
    x, y = multiplied_value
    one = cast_float_like(scale, 1.0)
    unscaled = (one - a) * x + b * y, (one + a) * y + b * x
    product = multiply_by_coordinates(circle, unscaled, multiplied_value)
    return (scale * unscaled[0], scale * unscaled[1]), (product[0], -product[1])


@compute_uniform_step_scale.register(CircleGeometry)
def _get_monomial_step_scale(circle: CircleGeometry, degree: int) -> float:
    """Return 1, since the monomials are orthonormal for the uniform measure on the circle."""
    return 1.0


@kernel
@singledispatch
def _compute_cosine_and_sine(number: KernelScalar, angle: DoubleDouble) -> Pair:
    """Return the cosine and sine of `angle` in the scalar type of `number`, for |angle| ≤ π/2."""
    return math.cos(round_to_float(angle)), math.sin(round_to_float(angle))


@_compute_cosine_and_sine.register
def _(number: DoubleDouble, angle: DoubleDouble) -> Pair:
    """Sum the Taylor series at `angle`/4 by Horner's rule, then double the angle twice."""
    one = DoubleDouble(1.0, 0.0)
    quarter_angle = renormalize_scalar(angle * DoubleDouble(0.25, 0.0))
    square = quarter_angle * quarter_angle
    series = one
    for power in range(2 * _SINE_TERM_COUNT, 0, -2):
        term_ratio = square * compute_reciprocal(DoubleDouble(power * (power + 1.0), 0.0))
        series = one - series * term_ratio
    sine = renormalize_scalar(quarter_angle * series)
    squared_cosine = renormalize_scalar(one - sine * sine)
    cosine = squared_cosine * compute_reciprocal_sqrt(squared_cosine)
    for _ in range(2):
        cosine, sine = (
            renormalize_scalar(cosine * cosine - sine * sine),
            renormalize_scalar((sine + sine) * cosine),
        )
    return cosine, sine
