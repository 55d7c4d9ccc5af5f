"""The operations that differ between the circle (`szego`) and the interval (`three_term`).

A point is represented by homogeneous coordinates, a pair chosen so that the cross product of two
points is the gap between them. The value of the k-th orthonormal polynomial is a pair too, whose
dot product with itself is its squared modulus. One step of the recurrence has two parts:
`multiply_by_coordinates`, which depends only on the point, and `apply_recurrence_step`, which
depends only on the measure.

On the circle, the point x corresponds to z = exp(2πix/period).
"""

from functools import singledispatch
from typing import Any

from trigdesign._utils.compiled.decorators import kernel, strict_kernel
from trigdesign._utils.compiled.double_double import (
    KernelScalar,
    renormalize_scalar,
    round_to_float,
)

#: Homogeneous coordinates, a polynomial value or a recurrence coefficient.
Pair = tuple[KernelScalar, KernelScalar]
#: A `CircleGeometry` or an `IntervalGeometry`. Each implements the five generic functions below.
Geometry = Any


@kernel
@singledispatch
def compute_homogeneous_coordinates(geometry: Geometry, number: KernelScalar, x: float) -> Pair:
    """Return the homogeneous coordinates of `x`, in the scalar type of `number`."""
    raise NotImplementedError


@kernel
@singledispatch
def compute_dot_product(geometry: Geometry, a: Pair, b: Pair) -> KernelScalar:
    """Return the real part of the product of polynomial value `a` and the conjugate of `b`."""
    raise NotImplementedError


@kernel
@singledispatch
def multiply_by_coordinates(geometry: Geometry, coordinates: Pair, value: Pair) -> Pair:
    """Return a polynomial `value` times the variable: √z on the circle, x on the interval."""
    raise NotImplementedError


@kernel
@singledispatch
def apply_recurrence_step(
    geometry: Geometry, coefficient: Pair, scale: KernelScalar, multiplied_value: Pair
) -> tuple[Pair, Pair]:
    """Return the value of the next polynomial, and the numerator of the coefficient's update.

    `multiplied_value` is the result of `multiply_by_coordinates` for the current polynomial. A
    point mass added at that point changes `coefficient` by the second result divided by the
    partial predictive variance (see `add_point_mass`).
    """
    raise NotImplementedError


@kernel
@singledispatch
def compute_uniform_step_scale(geometry: Geometry, degree: int) -> float:
    """Return the scale of the step to `degree` for the uniform measure.

    The recurrence coefficients of that measure are zero.
    """
    raise NotImplementedError


@strict_kernel
def compute_cross_product(a: Pair, b: Pair) -> KernelScalar:
    """Return the determinant of two pairs, which in float64 is exactly zero if they are equal."""
    return a[0] * b[1] - a[1] * b[0]


@kernel
def scale_pair(pair: Pair, factor: KernelScalar) -> Pair:
    """Return `pair` times `factor`, renormalized if it is double-double."""
    return renormalize_scalar(pair[0] * factor), renormalize_scalar(pair[1] * factor)


@kernel
def round_pair(pair: Pair) -> Pair:
    """Return `pair` rounded to float64."""
    return round_to_float(pair[0]), round_to_float(pair[1])
