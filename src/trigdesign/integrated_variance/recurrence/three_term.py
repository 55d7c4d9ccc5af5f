"""The three-term recurrence for orthonormal polynomials on an interval, used for `Legendre`.

The interval is mapped to [−1, 1], where b_(k+1) p_(k+1) = (x − a_k) p_k − b_k p_(k−1), and the
coordinates of x are (1, x). The scale of step k is 1/b_(k+1). Its coefficient is the partial sum
a_0 + ... + a_k, because a point mass changes that sum by the same formula as it changes α on the
circle. The value of degree k is the pair of p_k and (a_0 + ... + a_(k−1)) p_k − b_k p_(k−1), which
is all that p_(k+1) needs from the earlier steps.

p_k is the orthonormal polynomial of degree k, and α the Verblunsky coefficient of `szego`.

See docs/mathematics.md, "Steps of O(μ)".
"""

import math
from typing import NamedTuple

from trigdesign._utils.compiled.double_double import (
    DoubleDouble,
    KernelScalar,
    cast_double_double_like,
    cast_float_like,
    compute_reciprocal,
    renormalize_scalar,
)
from trigdesign.integrated_variance.recurrence.geometry import (
    Pair,
    apply_recurrence_step,
    compute_dot_product,
    compute_homogeneous_coordinates,
    compute_uniform_step_scale,
    multiply_by_coordinates,
)


class IntervalGeometry(NamedTuple):
    """The interval from `lower` to `lower` + `extent`."""

    lower: float
    extent: float


@compute_homogeneous_coordinates.register(IntervalGeometry)
def _compute_interval_coordinates(
    interval: IntervalGeometry, number: KernelScalar, x: float
) -> Pair:
    """Return (1, t), where t is `x` mapped to [−1, 1]."""
    offset = renormalize_scalar(DoubleDouble(x, 0.0) - DoubleDouble(interval.lower, 0.0))
    fraction = offset * compute_reciprocal(DoubleDouble(interval.extent, 0.0))
    mapped_x = fraction + fraction - DoubleDouble(1.0, 0.0)
    return cast_float_like(number, 1.0), cast_double_double_like(number, mapped_x)


@compute_dot_product.register(IntervalGeometry)
def _compute_interval_dot_product(interval: IntervalGeometry, a: Pair, b: Pair) -> KernelScalar:
    return a[0] * b[0]


@multiply_by_coordinates.register(IntervalGeometry)
def _multiply_dual_pairs(interval: IntervalGeometry, coordinates: Pair, value: Pair) -> Pair:
    """Multiply the pairs as dual numbers, which adds x·p_k to the second entry of `value`."""
    return coordinates[0] * value[0], coordinates[0] * value[1] + coordinates[1] * value[0]


@apply_recurrence_step.register(IntervalGeometry)
def _apply_three_term_step(
    interval: IntervalGeometry, coefficient: Pair, scale: KernelScalar, multiplied_value: Pair
) -> tuple[Pair, Pair]:
    current = multiplied_value[0]
    unscaled_next = renormalize_scalar(multiplied_value[1] - coefficient[0] * current)
    next_value = scale * unscaled_next
    carry = coefficient[0] * next_value - current * compute_reciprocal(scale)
    return (next_value, carry), (unscaled_next * current, cast_float_like(scale, 0.0))


@compute_uniform_step_scale.register(IntervalGeometry)
def _compute_legendre_step_scale(interval: IntervalGeometry, degree: int) -> float:
    return math.sqrt(4 - 1 / (degree * degree))
