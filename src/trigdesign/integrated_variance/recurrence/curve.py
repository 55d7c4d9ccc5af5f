"""J after each sample by the recurrence algorithm, with a check that it is accurate to 1e-8.

The measure is held in double-double arithmetic, until the variance of the fit is so low that
float64 provably suffices. Each update estimates the error that float64 would make. If that estimate
is too large to be reliable, no result is returned, and the caller uses the Lagrange algorithm.

J is the integrated variance of the fit, μ the number of parameters, and m the number of samples. ε
is the machine epsilon.

See docs/mathematics.md, "Computing J".
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trigdesign._utils.arrays import MACHINE_EPSILON, Array, Points
from trigdesign._utils.compiled.calling import BoundKernelState
from trigdesign._utils.compiled.decorators import kernel
from trigdesign._utils.compiled.double_double import DOUBLE_DOUBLE_DTYPE, compute_power_of_two
from trigdesign.integrated_variance.recurrence.allocation import (
    allocate_state,
    convert_state_to_float64,
    count_steps_per_call,
)
from trigdesign.integrated_variance.recurrence.measure import is_noise_variance_in_range
from trigdesign.integrated_variance.recurrence.probes import (
    compute_weighted_probe_sum,
    is_kernel_diagonal_below,
)
from trigdesign.integrated_variance.recurrence.state import (
    RecurrenceState,
    add_sample,
    count_active_probes,
    is_full_rank,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE

# While float64 keeps one digit, its error estimate is reliable, and the error of double-double
# arithmetic is 1e-16 times as large.
_MAX_ROUNDING_ERROR = 0.1
# The limit where repeats in other periods cannot be merged. Below it, J is the same for a repeated
# point as for a point that differs by one rounding error.
_MAX_ROUNDING_ERROR_UNMERGED = 1e-6
# The relative error in J that the switch to float64 may add, by a worst-case bound.
_FLOAT64_ERROR_BUDGET = 1e-9


class VarianceCurve(NamedTuple):
    """J for a sequence of sample counts."""

    variance: Array
    #: log₁₀ J, which can be finite where J itself overflows.
    log10_variance: Array

    @classmethod
    def from_variance(cls, variance: Array) -> VarianceCurve:
        """Return the curve with its logarithm computed from `variance`, −inf where that is 0."""
        with np.errstate(divide="ignore"):
            return cls(variance, np.log10(variance))

    def select_entries(self, index: Any) -> VarianceCurve:
        """Return the curve with the NumPy `index` applied to both arrays."""
        return VarianceCurve(self.variance[index], self.log10_variance[index])


class _CurveBatch(NamedTuple):
    """The input and output arrays of `fill_variance_curve`, with one entry per sample."""

    #: The kernel stops before this index.
    end: int
    x: Array
    noise_variances: Array
    #: Output: J after each sample, and log₁₀ J.
    variance: Array
    log10_variance: Array
    #: The state holds variances divided by this.
    variance_unit: float
    max_rounding_error: float


@kernel
def fill_variance_curve(
    state: RecurrenceState, batch: _CurveBatch, begin: int, float64_threshold: float
) -> float:
    """Add the samples in range(`begin`, `batch.end`) to `state`, and store J after each.

    The loop stops early once the variance of the fit is below `float64_threshold` at every probe.
    Returns the index after the last sample added, or 0 if the accuracy of J is not guaranteed.
    """
    unit = batch.variance_unit
    for index in range(begin, batch.end):
        noise_variance = batch.noise_variances[index] / unit
        if not is_noise_variance_in_range(noise_variance):
            return 0.0
        rounding_error = add_sample(state, batch.x[index], noise_variance)
        if not rounding_error <= batch.max_rounding_error:
            return 0.0
        mantissa, exponent = compute_weighted_probe_sum(state.probes, count_active_probes(state))
        if not 0 < mantissa < np.inf:
            return 0.0
        # 4**exponent is applied in two factors, since it can overflow where J does not.
        batch.variance[index] = (
            mantissa * compute_power_of_two(exponent) * unit * compute_power_of_two(exponent)
        )
        batch.log10_variance[index] = (
            math.log10(mantissa) + math.log10(unit) + exponent * math.log10(4)
        )
        if is_full_rank(state) and is_kernel_diagonal_below(
            state.probes, state.quadrature.node_count, float64_threshold / unit
        ):
            return index + 1.0
    return float(batch.end)


class RecurrenceVarianceTracker:
    """J of a growing design with independent noise, in O(μ) time per sample and O(μ) memory.

    The tracker must not be used after `add_samples` has returned None or has had its final batch.

    Parameters
    ----------
    space : Space
        A space for which `supports_recurrence` is true.
    variance_unit : float
        The noise variance of the first sample. All variances are divided by it internally.
    """

    def __init__(self, space: Space, variance_unit: float) -> None:
        self._space = space
        self._bound_state = allocate_state(space, DOUBLE_DOUBLE_DTYPE)
        self._variance_unit = variance_unit
        self._period = float(space.domain.periods[0])  # Zero on an interval.
        self._min_x, self._max_x = np.inf, -np.inf

    def add_samples(
        self, x: Array, noise_variances: Array, is_final_batch: bool = False
    ) -> VarianceCurve | None:
        """Add samples, and return J after each, or None if its accuracy is not guaranteed.

        `x` and `noise_variances` have shape (m,), with m ≥ 1. `is_final_batch` permits the switch
        to the faster float64 arithmetic, whose error bound needs all remaining samples.
        """
        x, max_rounding_error = self._merge_periodic_repeats(x)
        sample_count = len(x)
        batch = _CurveBatch(
            end=sample_count,
            x=x.copy(),
            noise_variances=noise_variances.copy(),
            variance=np.zeros(sample_count),
            log10_variance=np.zeros(sample_count),
            variance_unit=self._variance_unit,
            max_rounding_error=max_rounding_error,
        )
        float64_threshold = 0.0
        if is_final_batch:
            min_variance = float(noise_variances.min())
            float64_threshold = self._compute_float64_threshold(sample_count) * min_variance
        added_count = self._fill_curve(self._bound_state, batch, 0, float64_threshold)
        if 0 < added_count < sample_count:
            float64_state = convert_state_to_float64(self._bound_state)
            added_count = self._fill_curve(float64_state, batch, added_count, 0.0)
        return VarianceCurve(batch.variance, batch.log10_variance) if added_count else None

    def _fill_curve(
        self,
        bound_state: BoundKernelState,
        batch: _CurveBatch,
        begin: int,
        float64_threshold: float,
    ) -> int:
        """Run `fill_variance_curve` in short calls, so that Python can handle signals between.

        Returns the index after the last sample added, or 0 if the accuracy of J is not guaranteed.
        """
        steps_per_call = count_steps_per_call(self._space, 0)
        while True:
            end = min(begin + steps_per_call, batch.end)
            begin = int(
                bound_state.call_kernel(
                    fill_variance_curve, batch._replace(end=end), begin, float64_threshold
                )
            )
            if begin < end or end == batch.end:
                return begin

    def _merge_periodic_repeats(self, x: Array) -> tuple[Array, float]:
        """Return `x` with repeats in other periods made bitwise equal, and the error limit.

        The range of all points so far is updated. If it spans a period and the state is already at
        full rank, `x` is returned unchanged, with the stricter `_MAX_ROUNDING_ERROR_UNMERGED`.
        """
        # A single sample is the usual case in a stream, and indexing is faster than a reduction.
        min_x, max_x = (x.min(), x.max()) if len(x) > 1 else (x[0], x[0])
        self._min_x, self._max_x = min(self._min_x, min_x), max(self._max_x, max_x)
        spans_period = 0 < self._period * (1 - ROUNDING_TOLERANCE) < self._max_x - self._min_x
        if not spans_period:
            return x, _MAX_ROUNDING_ERROR
        state = self._bound_state.state
        if state.rank[0] == self._space.dimension:  # Points past the first μ are not stored.
            return x, _MAX_ROUNDING_ERROR_UNMERGED
        points: Points = np.concatenate([state.nodes[: state.rank[0]], x])[:, None]
        _, first_indices, labels = np.unique(
            self._space.label_distinct_points(points), return_index=True, return_inverse=True
        )
        return points[first_indices[labels[-len(x) :]], 0], _MAX_ROUNDING_ERROR

    def _compute_float64_threshold(self, sample_count: int) -> float:
        """Return the fit variance below which float64 suffices, relative to the minimum noise.

        Rounding to float64 moves the points by about ε√m. By Bernstein's inequality on the circle,
        or Markov's on an interval, that changes J by at most this shift times the derivative bound
        times the standard deviation of the fit.
        """
        derivative_bound = self._space.dimension ** (1 if self._period else 2)
        max_deviation = _FLOAT64_ERROR_BUDGET / (MACHINE_EPSILON * derivative_bound)
        return float(max_deviation**2 / sample_count)
