"""Phases and complex harmonics that stay accurate for arguments of any magnitude.

An argument is reduced modulo the period exactly, by Cody–Waite range reduction, before it is
converted to radians. Higher harmonics are powers of the first, so each point needs one exponential.
"""

import numpy as np

from trigdesign._utils.arrays import Array

TAU = 2 * np.pi
# Veltkamp's constant, which splits a double into two parts of at most 26 significant bits.
_SPLITTING_FACTOR = 2**27 + 1
# Up to this many cycles, the product of the cycle count with either part of the period is exact.
_MAX_EXACT_CYCLE_COUNT = 2**26
# With fewer points, one cumulative product is faster than the Python loop of repeated squaring.
_MIN_SQUARING_POINT_COUNT = 64


def reduce_modulo_period(x: Array, period: float) -> Array:
    """Return `x` minus the nearest integer multiple of `period`, without rounding error."""
    if np.abs(x).max(initial=0) > _MAX_EXACT_CYCLE_COUNT * period:
        x = np.fmod(x, period)
    # With the period split into two parts, both products below are exact. This is several times
    # faster than fmod.
    period_high = period * _SPLITTING_FACTOR
    period_high -= period_high - period
    period_low = period - period_high
    cycles = np.rint(x / period)
    return np.asarray((x - cycles * period_high) - cycles * period_low)


def convert_to_radians(x: Array, period: float) -> Array:
    """Return the phase of `x` in radians.

    The period `TAU` denotes the real number 2π. Then `x` is returned unchanged, because sine and
    cosine reduce their arguments exactly.
    """
    return x if period == TAU else reduce_modulo_period(x, period) * (TAU / period)


def evaluate_harmonics(x: Array, period: float, order: int, scale: float = 1.0) -> Array:
    """Return scale·exp(2πi·n·x/period) for n = 0, ..., order, with shape (len(x), order + 1)."""
    harmonics = np.empty((len(x), order + 1), complex)
    harmonics[:, 0] = scale
    multiplier = np.exp(1j * convert_to_radians(x, period))[:, None]
    if len(x) < _MIN_SQUARING_POINT_COUNT:
        harmonics[:, 1:] = multiplier
        return np.multiply.accumulate(harmonics, axis=1, out=harmonics)
    # Each pass doubles the number of filled columns.
    filled_count = 1
    while filled_count <= order:
        new_count = min(filled_count, order + 1 - filled_count)
        new_columns = harmonics[:, filled_count : filled_count + new_count]
        np.multiply(harmonics[:, :new_count], multiplier, out=new_columns)
        multiplier = multiplier * multiplier
        filled_count += new_count
    return harmonics


def convert_to_real_basis(phasors: Array) -> Array:
    """Return the columns 1, √2 cos θ₁, √2 sin θ₁, ... from the columns √2·exp(iθ_n), with θ₀ = 0.

    `phasors` is complex with shape (point_count, k), and is contiguous along its last axis. The
    result is a view of it with shape (point_count, 2k − 1), so its first column is overwritten.
    """
    rows = phasors.view(float)[:, 1:]
    rows[:, 0] = 1.0
    return rows
