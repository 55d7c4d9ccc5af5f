"""Trigonometric polynomials with a maximum order in each input (P1 Definition 2).

The frequencies fill a box, so equispaced designs are optimal and the integrated variance of their
fit has a closed form. Large problems on up to three inputs use the fast Fourier transforms of
`numerics.toeplitz` instead of the design matrix. Throughout, μ is the parameter count, m the sample
count, and P1 Sugiyama and Ogawa's paper on optimal sampling in these spaces.
"""

import math
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import MACHINE_EPSILON, Array, Points, build_tensor_grid
from trigdesign.spaces.base import OrderLike, check_dimension_limit, parse_orders
from trigdesign.spaces.frequencies import Frequencies
from trigdesign.spaces.numerics import toeplitz
from trigdesign.spaces.numerics.harmonics import (
    TAU,
    convert_to_radians,
    convert_to_real_basis,
    evaluate_harmonics,
    reduce_modulo_period,
)
from trigdesign.spaces.numerics.rank1_lattice import compute_box_generating_vector

# For a Lagrange factor below this value, the angle-difference identity loses over two digits.
_CANCELLATION_THRESHOLD = 4e-3
# FINUFFT has transforms in at most this many dimensions.
_MAX_NUFFT_INPUT_COUNT = 3
# Up to this many points, the setup of a nonuniform FFT costs more than the design matrix.
_MAX_DIRECT_POINT_COUNT = 150


class Trigonometric(Frequencies):
    """Trigonometric polynomials with every frequency k such that |k_l| ≤ order_l.

    This is the space of P1 Definition 2. On one input the basis is 1, √2 cos x, √2 sin x,
    √2 cos 2x, and so on. The inner product is the mean over one period of each input, and any real
    x is reduced modulo the period.

    Parameters
    ----------
    order : int or sequence of int
        The highest harmonic. A sequence has one entry per input.
    period : float or sequence of float, optional
        The period, for all inputs or for each. Designs then lie in [0, period). By default x is in
        radians, and designs lie in [−π, π).
    distribution : SciPy distribution or list of them, optional
        The distribution of the inputs at which the fit will be used, for all inputs or for each. It
        is wrapped around the period, and the basis is orthonormalized under it.

    Attributes
    ----------
    order : tuple of int
        The highest harmonic in each input.
    dimension : int
        The parameter count, Π(2·order_l + 1).

    Examples
    --------
    >>> td.Trigonometric(3, period=24).dimension
    7
    """

    has_constant_leverage = True

    def __init__(
        self, order: OrderLike, period: ArrayLike | None = None, distribution: Any = None
    ) -> None:
        self.order = parse_orders(order)
        check_dimension_limit(math.prod(2 * axis_order + 1 for axis_order in self.order))
        axes = [np.arange(-axis_order, axis_order + 1) for axis_order in self.order]
        super().__init__(build_tensor_grid(axes), period, distribution)

    @cached_property
    def _period(self) -> float:
        return float(self.domain.periods[0])

    def __repr__(self) -> str:
        return f"Trigonometric({self.order}, period={self.domain.periods.tolist()})"

    @cached_property
    @override
    def is_haar_space(self) -> bool:
        """Whether there is one input, and it is uniform."""
        return self.input_count == 1 and self.domain.is_uniform

    @staticmethod
    @override
    def _compute_degrees(absolute_frequencies: Array) -> Array:
        """Return max |k_l| over the inputs l, for each frequency vector k."""
        return np.asarray(absolute_frequencies.max(1))

    @override
    def _evaluate_harmonics(self, points: Points) -> Array:
        if self.input_count > 1:
            return super()._evaluate_harmonics(points)
        return convert_to_real_basis(
            evaluate_harmonics(points[:, 0], self._period, self.order[0], math.sqrt(2))
        )

    @override
    def lattice(self) -> Array:
        """Return the μ equispaced points, with shape (μ,) on one input or (μ, input_count)."""
        return self.export_points(self.build_equispaced_points(self.dimension))

    def build_equispaced_points(self, size: int) -> Points:
        """Return `size` equispaced points, which are optimal if size ≥ μ (P1 Theorem 2).

        On several inputs they form a rank-1 lattice, which is optimal at the same sizes.
        """
        generating_vector = compute_box_generating_vector(np.array(self.resolution))
        return self._build_lattice(size, generating_vector)

    @override
    def find_optimal_points(self, size: int) -> Points | None:
        """Return `build_equispaced_points(size)`, or None if size < μ or under a distribution."""
        is_optimal = size >= self.dimension and self.domain.is_uniform
        return self.build_equispaced_points(size) if is_optimal else None

    @override
    def compute_equispaced_variances(self, sizes: Array) -> Array | None:
        """Return the integrated variance under unit noise for each sample count m in `sizes`.

        It is Σ 1/(m·n_r) over the residue classes r mod m that hold n_r > 0 frequencies. The
        lattice maps the frequencies to μ consecutive integers, so the counts n_r differ by at most
        one. Under a distribution there is no closed form.
        """
        if not self.domain.is_uniform:
            return None
        quotients, remainders = np.divmod(self.dimension, sizes)
        smaller_classes = np.where(quotients, (sizes - remainders) / quotients.clip(1), 0)
        return np.asarray((remainders / (quotients + 1) + smaller_classes) / sizes)

    @override
    def label_distinct_points(self, points: Points) -> Array:
        """Return one integer label per point, equal for points with the same phase.

        On one input, points in different cycles also share a label if their phases differ only by
        rounding error.
        """
        if self.input_count > 1:
            return super().label_distinct_points(points)
        x, labels = np.unique(points[:, 0], return_inverse=True)
        if not len(x):
            return labels
        phases = reduce_modulo_period(x, self._period)
        phase_order = np.argsort(phases, kind="stable")
        x, phases = x[phase_order], phases[phase_order]
        # Points in different cycles, such as 7.1 and 31.1 for a period of 24, have the same phase
        # although rounding separates them by one ulp.
        tolerances = MACHINE_EPSILON * (np.abs(x) + np.abs(np.roll(x, 1)))
        phase_gaps = reduce_modulo_period(phases - np.roll(phases, 1), self._period)
        equals_previous = np.abs(phase_gaps) <= tolerances
        equals_previous &= np.abs(x - np.roll(x, 1)) > self._period / 2
        groups = np.cumsum(~equals_previous) % max(np.count_nonzero(~equals_previous), 1)
        return np.asarray(groups[np.argsort(phase_order)][labels])

    @override
    def compute_lagrange_factors(self, first: Array, second: Array) -> Array:
        """Return 2 sin(Δ/2) for the angle Δ = 2π(first[i] − second[j])/period of every pair.

        Unless the period is 2π, each coordinate is first reduced to [−period/2, period/2].
        """
        period = self._period
        if period != TAU:
            first = reduce_modulo_period(first, period)
            second = reduce_modulo_period(second, period)
        # The angle-difference identity for the half angles a and b is a rank-2 matrix product.
        a, b = first * (np.pi / period), second * (np.pi / period)
        factors = np.column_stack([np.sin(a), -np.cos(a)]) @ (2 * np.stack([np.cos(b), np.sin(b)]))
        # That product cancels for close pairs, which are recomputed from their exact difference.
        close_pairs = np.flatnonzero(np.abs(factors) < _CANCELLATION_THRESHOLD)
        row, column = np.divmod(close_pairs, len(second))
        factors[row, column] = 2 * _compute_half_angle_sines(first[row], second[column], period)
        return np.asarray(factors)

    @override
    def compute_normal_equations(
        self, points: Points, weights: Array, values: Array | None
    ) -> tuple[Array | float, Array] | None:
        if not self._should_use_fft(points):
            return None
        return toeplitz.compute_normal_equations(
            self._compute_angles(points), self.frequencies, weights, values
        )

    @override
    def is_tight_frame(self, points: Points, weights: Array) -> bool:
        if not self._should_use_fft(points):
            return False
        return toeplitz.is_tight_frame(self._compute_angles(points), self.frequencies, weights)

    @override
    def evaluate_expansion(self, points: Points, coefficients: Array) -> Array | None:
        if not self._should_use_fft(points):
            return None
        return toeplitz.evaluate_fourier_series(
            self._compute_angles(points), self.frequencies, coefficients
        )

    def _should_use_fft(self, points: Points) -> bool:
        """Return whether a nonuniform FFT applies, and is faster than the design matrix."""
        return (
            self.domain.is_uniform
            and self.input_count <= _MAX_NUFFT_INPUT_COUNT
            # The transform spreads each point over about 16 grid cells per input.
            and self.dimension > 5**self.input_count * 3
            and len(points) > _MAX_DIRECT_POINT_COUNT
        )

    def _compute_angles(self, points: Points) -> Array:
        """Return the points in radians, with shape (input_count, m)."""
        axes = zip(points.T, self.domain.periods, strict=True)
        return np.array([convert_to_radians(x, period) for x, period in axes])


def _compute_half_angle_sines(a: Array, b: Array, period: float) -> Array:
    """Return sin(π(a − b)/period) elementwise, to full relative accuracy."""
    # Knuth's TwoSum algorithm gives a − b = high + low exactly.
    high = a - b
    rounded_negative_b = high - a
    low = (a - (high - rounded_negative_b)) - (b + rounded_negative_b)
    if period == TAU:
        return np.asarray(np.sin(high / 2) * np.cos(low / 2) + np.cos(high / 2) * np.sin(low / 2))
    cycles = np.rint(high / period)
    signs = 1 - 2 * np.abs(cycles)
    return np.asarray(signs * np.sin((high - cycles * period + low) * np.pi / period))
