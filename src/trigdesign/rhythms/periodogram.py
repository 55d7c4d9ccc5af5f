"""The multiharmonic least squares periodogram, by nonuniform fast Fourier transforms (NUFFT).

At order 1 it is the Lomb-Scargle periodogram with a floating mean. The normal equations at every
frequency of an equispaced grid are assembled from type-1 NUFFTs, in O(m + N log N) for m samples
and N frequencies, and solved by Gaussian elimination vectorized over the frequencies. See
"Searching for a period" in docs/mathematics.md.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import finufft

from trigdesign._utils.arrays import Array, compute_squared_frobenius_norm, iter_chunk_slices
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.rhythms.dataset import RhythmDataset
from trigdesign.spaces.numerics.harmonics import TAU
from trigdesign.spaces.period_range import PeriodRange

#: The maximum size of the frequency grid, which bounds the memory of a search.
MAX_FREQUENCY_COUNT = 10**8
# The cost of the elimination at each frequency is cubic in the order.
_MAX_ORDER = 20
# The number of grid frequencies in one peak width, which is 1 / (order × time span).
_OVERSAMPLING_FACTOR = 5
# The number of Fourier sums in a block, over all columns, that still fits in a processor cache.
_MAX_TRANSFORM_SIZE = 2**18
# The relative accuracy of the NUFFT. A search refines its peaks by exact fits, without it.
_NUFFT_TOLERANCE = 1e-6
# A smaller pivot is dominated by the NUFFT error, so its column is treated as linearly dependent.
_MIN_PIVOT = 3e-5


class Periodogram(NamedTuple):
    """The goodness of fit at each period of a grid, as returned by `periodogram`.

    Attributes
    ----------
    periods : ndarray of shape (count,)
        The periods from the longest to the shortest, equispaced in frequency.
    power : ndarray of shape (count,)
        The fraction of the weighted variance about the mean that each period explains.
    """

    periods: Array
    power: Array


def periodogram(
    x: ArrayLike,
    y: ArrayLike,
    periods: ArrayLike,
    order: int = 1,
    errors: ArrayLike | None = None,
    *,
    count: int | None = None,
) -> Periodogram:
    """Return the R² of a fit of a mean and `order` harmonics at each period of a grid.

    At order 1 this is the Lomb-Scargle periodogram with a floating mean.

    Parameters
    ----------
    x : array_like of shape (m,)
        The sample times.
    y : array_like of shape (m,)
        The measured values of one series.
    periods : array_like of shape (2,)
        The shortest and the longest period, in the unit of `x`.
    order : int, default 1
        The number of harmonics, from 1 to 20.
    errors : float or array_like of shape (m,), optional
        The standard deviations of the values, which weight the fit.
    count : int, optional
        The number of periods. The default gives five in the width of a peak.

    Returns
    -------
    Periodogram
        The `periods`, equispaced in frequency, and the `power` at each, accurate to about 1e-6.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> periods, power = td.periodogram(x, y, (20, 28))
    """
    dataset = RhythmDataset.from_measurements(x, y, errors)
    return compute_periodogram(dataset, PeriodRange(periods, order), count)


def compute_periodogram(
    dataset: RhythmDataset, period_range: PeriodRange, frequency_count: int | None = None
) -> Periodogram:
    """Return the periodogram of `dataset`, with its mean and nuisance terms projected out.

    The order is that of `period_range`, and `frequency_count` is the `count` of `periodogram`.
    Raises `InputError` for several series, constant values, an order above `_MAX_ORDER`, or more
    than `MAX_FREQUENCY_COUNT` frequencies.
    """
    order = period_range.order
    if dataset.shifted_values.ndim > 1:
        raise InputError(
            "a search for the period takes one series at a time, but y has shape "
            f"{dataset.shifted_values.shape}"
        )
    if order > _MAX_ORDER:
        raise InputError(
            f"a search for the period takes an order of at most {_MAX_ORDER}, not {order}"
        )
    min_frequency = 1 / period_range.periods[1]
    max_frequency = 1 / period_range.periods[0]
    if frequency_count is None:
        peak_width_count = order * np.ptp(dataset.times) * (max_frequency - min_frequency)
        frequency_count = int(_OVERSAMPLING_FACTOR * (peak_width_count + 2))
    frequency_count = require_integer(frequency_count, "count", 2)
    if frequency_count > MAX_FREQUENCY_COUNT:
        raise InputError(
            f"this search has {frequency_count:,} periods to try, and the limit is "
            f"{MAX_FREQUENCY_COUNT:,}; raise the shortest period"
        )

    frequencies = np.linspace(min_frequency, max_frequency, frequency_count)
    frequency_step = (max_frequency - min_frequency) / (frequency_count - 1)
    sums = _FourierSums(dataset, order, frequency_step, frequency_count)
    power = np.empty(frequency_count)
    for start in range(0, frequency_count, sums.block_size):
        block_power = power[start : start + sums.block_size]
        weight_sums, column_sums = sums.compute_block_sums(frequencies[start])
        for chunk in iter_chunk_slices(len(block_power), 4 * order):
            block_power[chunk] = _compute_power(weight_sums[:, chunk], column_sums[..., chunk])
    return Periodogram(np.reciprocal(frequencies, out=frequencies), power)


class _FourierSums:
    """The sums Σⱼ cⱼ exp(2πi k f tⱼ) for harmonics k, over blocks of equispaced frequencies f.

    The coefficients c are the normalized weights, or a weighted column. Column 0 is the unit-norm
    residual of the null model (the mean and the nuisance terms), and the other columns are its
    orthonormalized nuisance terms. The times t are centered on their weighted mean.
    """

    def __init__(
        self, dataset: RhythmDataset, order: int, frequency_step: float, frequency_count: int
    ) -> None:
        # At order 0, the space is the mean and the nuisance terms, whatever the period.
        null_matrix = dataset.build_whitened_design_matrix(dataset.build_space(1, 0))
        if dataset.nuisance_terms:
            basis = np.linalg.qr(null_matrix)[0]
        else:
            basis = null_matrix / np.linalg.norm(null_matrix)
        residuals = dataset.whitened_values - basis @ (dataset.whitened_values @ basis)
        residual_norm = np.sqrt(compute_squared_frobenius_norm(residuals))
        if not residual_norm:
            raise InputError("the values are constant, so they have no period")
        self._weights: Any = basis[:, 0] ** 2
        self._columns = np.vstack([residuals / residual_norm, basis[:, 1:].T]) * np.abs(basis[:, 0])
        self._centered_times = dataset.times - dataset.linear_trend.center
        self._order = order
        self._frequency_step = frequency_step

        sample_count = len(residuals)
        max_block_size = max(_MAX_TRANSFORM_SIZE // len(self._columns), sample_count)
        block_count = math.ceil(frequency_count / max_block_size)
        self.block_size = math.ceil(frequency_count / block_count)
        # More upsampling narrows the spreading kernel, which lowers the cost of each sample.
        upsampling_factor = 2.0 if 4 * self.block_size < sample_count else 1.25
        self._nufft_plan = finufft.Plan(
            1,
            (self.block_size,),
            nthreads=1,  # One thread keeps the results reproducible.
            spread_sort=0,
            eps=_NUFFT_TOLERANCE,
            upsampfac=upsampling_factor,
        )

    def compute_block_sums(self, first_frequency: float) -> tuple[Array, Array]:
        """Return the Fourier sums at the `block_size` frequencies from `first_frequency` on.

        Returns
        -------
        weight_sums : complex ndarray of shape (2 * order, block_size)
            The sums of the weights, for harmonics 1 to 2 × order.
        column_sums : complex ndarray of shape (order, columns, block_size)
            The sums of each column, for harmonics 1 to order.
        """
        weight_sums = np.empty((2 * self._order, self.block_size), complex)
        column_sums = np.empty((self._order, len(self._columns), self.block_size), complex)
        # The NUFFT's modes are centered on zero, so modulation shifts them to the block's center.
        center_frequency = first_frequency + self.block_size // 2 * self._frequency_step
        fundamental_phasors = _compute_phasors(center_frequency * self._centered_times)
        phasors = fundamental_phasors
        for index in range(2 * self._order):
            self._nufft_plan.setpts(TAU * (index + 1) * self._frequency_step * self._centered_times)
            self._nufft_plan.execute(phasors * self._weights, weight_sums[index])
            if index < self._order:
                for column, output in zip(self._columns, column_sums[index], strict=True):
                    self._nufft_plan.execute(phasors * column, output)
            phasors = phasors * fundamental_phasors
        return weight_sums, column_sums


def _compute_phasors(cycles: Array) -> Array:
    """Return exp(2πi × cycles)."""
    # Within one cycle, single precision is as accurate as the NUFFT, and several times faster.
    angles = (TAU * (cycles - np.rint(cycles))).astype(np.float32)
    phasors = np.empty(len(cycles), complex)
    phasors.real = np.cos(angles)
    phasors.imag = np.sin(angles)
    return phasors


def _compute_power(weight_sums: Array, column_sums: Array) -> Array:
    """Return bᵀG⁻¹b at each frequency, by elimination on the normal equations [G | b].

    `_iter_normal_equation_rows` defines G and b. A regressor whose pivot is at most `_MIN_PIVOT` is
    omitted as linearly dependent.
    """
    rows = list(_iter_normal_equation_rows(weight_sums, column_sums))
    power = np.zeros(weight_sums.shape[1])
    while rows:
        pivot, *pivot_row = rows.pop(0)
        inverse_pivot = np.divide(1, pivot, out=np.zeros(len(pivot)), where=pivot > _MIN_PIVOT)
        power += pivot_row[-1] ** 2 * inverse_pivot
        for index, row in enumerate(rows):
            multiplier = pivot_row[index] * inverse_pivot
            row[:] = [
                entry - multiplier * pivot_entry
                for entry, pivot_entry in zip(row, pivot_row[index:], strict=True)
            ]
    return power


def _iter_normal_equation_rows(weight_sums: Array, column_sums: Array) -> Iterator[list[Array]]:
    """Yield each row of [G | b] from the diagonal on, with every entry an array over frequencies.

    G is the Gram matrix of the cosines and sines after the null model is projected out, and b holds
    their inner products with the residual.
    """
    # A regressor is a zero-based harmonic index, with np.real (cosine) or np.imag (sine).
    regressors = [(index, part) for index in range(len(column_sums)) for part in (np.real, np.imag)]
    null_projections = [
        [part(weight_sums[index]), *part(column_sums[index, 1:])] for index, part in regressors
    ]
    for i, (row_harmonic, row_part) in enumerate(regressors):
        row = []
        for j, (column_harmonic, column_part) in enumerate(regressors[i:], i):
            # The product-to-sum identities give cos a · exp(ib) and sin a · exp(ib) from the
            # Fourier sums at b − a and b + a.
            harmonic_gap = column_harmonic - row_harmonic
            at_difference = weight_sums[harmonic_gap - 1] if harmonic_gap else 1.0
            at_sum = weight_sums[row_harmonic + column_harmonic + 1]
            if row_part is np.real:
                doubled_product = column_part(at_difference) + column_part(at_sum)
            elif column_part is np.real:
                doubled_product = at_sum.imag - at_difference.imag
            else:
                doubled_product = at_difference.real - at_sum.real
            null_product = sum(
                map(np.multiply, null_projections[i], null_projections[j], strict=True)
            )
            row.append(doubled_product / 2 - null_product)
        yield [*row, row_part(column_sums[row_harmonic, 0])]
