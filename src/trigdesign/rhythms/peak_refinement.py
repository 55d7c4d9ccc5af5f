"""Detection of the local maxima of a periodogram, and their refinement by exact fits.

Parabolic interpolation estimates the power of each peak from the grid. A peak's period is refined
by one Gauss-Newton step and then by secant steps on the derivative of the residual sum of squares,
safeguarded by bisection. The optimum is assumed to lie between the peak's two grid neighbors.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import (
    MACHINE_EPSILON,
    UNDERFLOW_FLOOR,
    Array,
    compute_squared_frobenius_norm,
)
from trigdesign.rhythms.dataset import RhythmDataset
from trigdesign.rhythms.periodogram import MAX_FREQUENCY_COUNT, Periodogram, compute_periodogram
from trigdesign.spaces.derived.covariates import compute_phase_derivative
from trigdesign.spaces.numerics.harmonics import TAU
from trigdesign.spaces.period_range import PeriodRange

# Each refinement takes several exact fits, so only this many of the highest peaks are refined.
_MAX_REFINED_PEAK_COUNT = 6
# A peak below this fraction of the highest power cannot be the optimum.
_MIN_RELATIVE_POWER = 0.5
# The relative error of a peak's power, as interpolated from the default grid.
_INTERPOLATION_ERROR = 0.03
# The grid is refined by this factor if too many peaks are within that error of the highest.
_GRID_REFINEMENT_FACTOR = 4
# The iteration has converged at a step below this fraction of the period's standard error.
_STEP_TOLERANCE = 1e-5
# The iteration limit, for a peak at which the secant steps do not converge.
_MAX_ITERATION_COUNT = 30


class RefinedPeak(NamedTuple):
    """A `period` at a local minimum of the weighted residual sum of squares, `rss`."""

    period: float
    rss: float


class PeriodogramPeaks:
    """The local maxima of the periodogram of `dataset` over `period_range`.

    Attributes
    ----------
    peak_powers : ndarray of shape (peaks,)
        The interpolated power of each peak, from the longest period to the shortest.
    """

    def __init__(self, dataset: RhythmDataset, period_range: PeriodRange) -> None:
        self._dataset = dataset
        self._period_range = period_range
        spectrum = compute_periodogram(dataset, period_range)
        brackets, powers = _find_local_maxima(spectrum, period_range)
        tied_peak_count = np.count_nonzero(powers > (1 - _INTERPOLATION_ERROR) * powers.max())
        if tied_peak_count > _MAX_REFINED_PEAK_COUNT:
            # A time series with a long gap has many peaks of nearly equal power.
            grid_size = min(_GRID_REFINEMENT_FACTOR * len(spectrum.power), MAX_FREQUENCY_COUNT)
            spectrum = compute_periodogram(dataset, period_range, grid_size)
            brackets, powers = _find_local_maxima(spectrum, period_range)
        self._brackets = brackets
        self.peak_powers = powers
        indices = np.argsort(-powers, kind="stable")[:_MAX_REFINED_PEAK_COUNT]
        self._highest_indices = indices[powers[indices] >= _MIN_RELATIVE_POWER * powers.max()]

    def refine_highest_peaks(self) -> list[RefinedPeak]:
        """Return the refined candidates for the optimum, in decreasing order of grid power.

        They are the at most `_MAX_REFINED_PEAK_COUNT` highest peaks that have at least
        `_MIN_RELATIVE_POWER` of the maximum power.
        """
        return [self._refine_peak(index) for index in self._highest_indices]

    def refine_outermost_peaks(self, min_power: float) -> list[RefinedPeak]:
        """Return the refined peaks of longest and shortest period with at least `min_power`.

        A peak that `refine_highest_peaks` returns is omitted.
        """
        indices = np.flatnonzero(self.peak_powers >= min_power)
        outermost_indices = np.setdiff1d([*indices[:1], *indices[-1:]], self._highest_indices)
        return [self._refine_peak(index) for index in outermost_indices]

    def _refine_peak(self, index: int) -> RefinedPeak:
        """Return the local minimum of the residual sum of squares in the bracket at `index`."""
        dataset = self._dataset
        period_range = self._period_range
        rhythm_columns = slice(period_range.dimension)
        values = dataset.whitened_values
        centered_times = dataset.times - dataset.linear_trend.center
        max_period, period, min_period = self._brackets[index].tolist()
        previous_period = previous_slope = np.nan
        for iteration in range(_MAX_ITERATION_COUNT):
            space = dataset.build_space(period, period_range.order)
            matrix = dataset.build_whitened_design_matrix(space)
            coefficients = np.linalg.lstsq(matrix.T @ matrix, values @ matrix)[0]
            residuals = values - matrix @ coefficients
            peak = RefinedPeak(period, compute_squared_frobenius_norm(residuals))

            # The derivative of the fitted values with respect to the period.
            derivative_coefficients = (
                compute_phase_derivative(coefficients[rhythm_columns])
                * period_range.degrees
                * (-TAU / period**2)
            )
            jacobian = matrix[:, rhythm_columns] @ derivative_coefficients * centered_times
            # `slope` is the derivative of −rss / 2, and `curvature` the second one of rss / 2.
            slope = float(residuals @ jacobian)
            curvature = compute_squared_frobenius_norm(jacobian) + UNDERFLOW_FLOOR
            if iteration > 0:
                secant_curvature = (previous_slope - slope) / (period - previous_period)
                if secant_curvature > 0:
                    curvature = secant_curvature
            if slope > 0:
                min_period = period
            else:
                max_period = period

            step = slope / curvature
            period_se = np.sqrt(peak.rss / len(matrix) / curvature)
            tolerance = max(_STEP_TOLERANCE * period_se, 4 * MACHINE_EPSILON * period)
            if min(abs(step), max_period - min_period) <= tolerance:
                break
            previous_period = period
            previous_slope = slope
            if min_period < period + step < max_period:
                period += step
            else:
                period = (min_period + max_period) / 2
        return peak


def _find_local_maxima(spectrum: Periodogram, period_range: PeriodRange) -> tuple[Array, Array]:
    """Return each peak's three grid periods, longest first, and its interpolated power.

    The shapes are (peaks, 3) and (peaks,). An endpoint of the grid can be a peak, and is then its
    own missing neighbor.
    """
    padded = np.pad(spectrum.power, 1, constant_values=-1)
    peak_indices = np.flatnonzero((padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:]))
    left, center, right = padded[peak_indices + np.arange(3)[:, None]]
    # The vertex of the parabola through the three powers. An endpoint keeps its grid power.
    vertex_excess = (right - left) ** 2 / (8 * (2 * center - left - right))
    is_interior = np.minimum(left, right) >= 0

    last_index = len(spectrum.power) - 1
    bracket_indices = (peak_indices[:, None] + np.arange(-1, 2)).clip(0, last_index)
    # The endpoints are taken from `period_range`, since 1 / (1 / period) need not equal period.
    brackets = np.select(
        [bracket_indices == 0, bracket_indices == last_index],
        period_range.periods[::-1],
        spectrum.periods[bracket_indices],
    )
    return brackets, center + vertex_excess * is_interior
