"""Double-double arithmetic (Dekker, 1971), with about 32 significant digits, for kernels.

The generic functions dispatch on the type of their first argument, so one kernel can be compiled
for floats or for `DoubleDouble`. The error-free transformations require every operation to be
rounded as written, which `strict_kernel` guarantees.
"""

import math
from fractions import Fraction
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from trigdesign._utils.compiled.decorators import kernel, strict_kernel

#: A float or a `DoubleDouble`. A kernel is compiled for the type that it is called with.
KernelScalar = Any

#: The dtype of an array of `DoubleDouble` values.
DOUBLE_DOUBLE_DTYPE = np.dtype([("high", float), ("low", float)])

# The layout of an IEEE 754 binary64 number.
_EXPONENT_BIAS = 1023
_MANTISSA_BITS = 52


def compute_fused_multiply_add(a: float, b: float, c: float) -> float:
    """Return a·b + c with a single rounding. In compiled code this is one FMA instruction."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


@strict_kernel
class DoubleDouble(NamedTuple):
    """The unevaluated sum `high` + `low` of two floats.

    The error of an addition is about 1e-32 relative to the operands, not to the result. The
    operators do not renormalize, so `low` grows through a chain of operations. Apply
    `renormalize_scalar` to a value before storing it or feeding it back into a recurrence.
    """

    high: float
    low: float

    def __add__(self, other: DoubleDouble) -> DoubleDouble:  # type: ignore[override]
        # Knuth's TwoSum gives the exact rounding error of the sum of the high parts.
        high = self.high + other.high
        rounded_addend = high - self.high
        error = (self.high - (high - rounded_addend)) + (other.high - rounded_addend)
        return DoubleDouble(high, (self.low + other.low) + error)

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.high, -self.low)

    def __sub__(self, other: DoubleDouble) -> DoubleDouble:
        return self + -other

    def __mul__(self, other: DoubleDouble) -> DoubleDouble:  # type: ignore[override]
        # The first FMA gives the exact rounding error of the product of the high parts, and the
        # others add the cross terms. The product of the low parts is negligible.
        high = self.high * other.high
        error = compute_fused_multiply_add(self.high, other.high, -high)
        error = compute_fused_multiply_add(self.low, other.high, error)
        return DoubleDouble(high, compute_fused_multiply_add(self.high, other.low, error))


@strict_kernel
@singledispatch
def cast_float_like(prototype: KernelScalar, value: float) -> KernelScalar:
    """Return the float `value` converted to the type of `prototype`."""
    return value


@strict_kernel
@singledispatch
def cast_double_double_like(prototype: KernelScalar, value: DoubleDouble) -> KernelScalar:
    """Return `value` in the type of `prototype`: rounded to a float, or renormalized."""
    return value.high + value.low


@strict_kernel
@singledispatch
def round_to_float(number: KernelScalar) -> Any:
    """Return the float nearest to `number`."""
    return number


@strict_kernel
@singledispatch
def renormalize_scalar(number: KernelScalar) -> KernelScalar:
    """Return `number` with `low` reduced to the rounding error of `high`; a float is unchanged."""
    return number


@strict_kernel
@singledispatch
def compute_reciprocal(number: KernelScalar) -> KernelScalar:
    """Return 1/`number` in the precision of `number`."""
    return 1 / number


@strict_kernel
@singledispatch
def compute_reciprocal_sqrt(number: KernelScalar) -> KernelScalar:
    """Return 1/√`number` in the precision of `number`."""
    return 1 / math.sqrt(number)


@cast_float_like.register
def _(prototype: DoubleDouble, value: float) -> DoubleDouble:
    return DoubleDouble(value, 0.0)


@cast_double_double_like.register
def _(prototype: DoubleDouble, value: DoubleDouble) -> DoubleDouble:
    return renormalize_scalar(value)  # type: ignore[no-any-return]


@round_to_float.register
def _(number: DoubleDouble) -> float:
    return number.high + number.low


@renormalize_scalar.register
def _(number: DoubleDouble) -> DoubleDouble:
    # Dekker's FastTwoSum.
    high = number.high + number.low
    return DoubleDouble(high, number.low - (high - number.high))


@compute_reciprocal.register
def _(number: DoubleDouble) -> DoubleDouble:
    # One Newton step from the float estimate, with the residual 1 − estimate·number.
    estimate = 1 / number.high
    residual = compute_fused_multiply_add(-estimate, number.high, 1.0)
    residual = compute_fused_multiply_add(-estimate, number.low, residual)
    return DoubleDouble(estimate, estimate * residual)


@compute_reciprocal_sqrt.register
def _(number: DoubleDouble) -> DoubleDouble:
    # One Newton step from the float estimate, with the residual 1 − estimate²·number.
    estimate = DoubleDouble(1 / math.sqrt(number.high), 0.0)
    product = estimate * estimate * number
    return DoubleDouble(estimate.high, estimate.high / 2 * (1 - product.high - product.low))


@kernel
def compute_power_of_two(exponent: int) -> float:
    """Return 2^`exponent`, which is zero below the normal range of floats and infinite above it.

    The bit pattern is built directly because, unlike `ldexp`, that can be vectorized.
    """
    biased_exponent = min(max(exponent + _EXPONENT_BIAS, 0), 2 * _EXPONENT_BIAS + 1)
    return np.int64(biased_exponent << _MANTISSA_BITS).view(np.float64)


@kernel
def get_binary_exponent(value: float) -> int:
    """Return ⌊log₂ `value`⌋ for a positive normal float, read from its exponent bits."""
    return (np.float64(value).view(np.int64) >> _MANTISSA_BITS) - _EXPONENT_BIAS  # type: ignore[return-value]


class DoubleDoubleArray(np.ndarray[Any, Any]):
    """A view of an array of `DOUBLE_DOUBLE_DTYPE` whose items are `DoubleDouble` in Python too."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return DoubleDouble(item["high"], item["low"]) if isinstance(item, np.void) else item
