"""A harmonic model whose period is known only to lie in an interval.

Design criteria are minimax over the interval, which is discretized into a grid of equispaced
frequencies. For samples that span a time T, the information matrix oscillates as a function of the
frequency, with one oscillation per 1/(2·order·T). The grid resolves these oscillations, and is
refined at the local maxima of the criterion (docs/mathematics.md, "Power").
"""

import copy
import math
from collections.abc import Callable
from typing import Never, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, apply_in_chunks, require_finite_array
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.spaces.base import Space, check_dimension_limit
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.numerics.harmonics import TAU
from trigdesign.spaces.numerics.pattern_search import add_neighbor_points, find_local_maxima
from trigdesign.spaces.periods import Periods

#: The limit on the oscillations of the information matrix in a range, which bounds the grid size.
MAX_OSCILLATION_COUNT = 4000
# The grid frequencies per oscillation during a design search, whose cost is proportional to them.
_SEARCH_GRID_DENSITY = 5
# The grid frequencies per oscillation that bracket every local maximum for refinement.
_REFINEMENT_GRID_DENSITY = 12
# A range with less than two oscillations still has this many grid intervals.
_MIN_INTERVAL_COUNT = 8
# Only this many of the highest local maxima are refined, which bounds the cost.
_MAX_PEAK_COUNT = 100


class PeriodRange(Space):
    """The constant and the harmonics of one period that is known only to lie in a range.

    The value of a design is its worst case over the range. To fit data, select one period with
    `at`. The range itself has no single basis, so `basis` and `kernel` raise `InputError`.

    Parameters
    ----------
    periods : (float, float)
        The shortest and the longest period, in the unit of x.
    order : int, default 1
        The number of harmonics.
    span : (float, float), optional
        The interval in which designs lie. The default is from 0 to twice the longest period.

    Attributes
    ----------
    periods : (float, float)
        The shortest and the longest period.
    order : int
        The number of harmonics.
    dimension : int
        The parameter count at one period, 2·order + 1.

    Examples
    --------
    >>> td.design(td.PeriodRange((20, 28), span=(0, 48)), 12, criterion="power")
    """

    has_constant_leverage = True
    is_bounded = False

    def __init__(self, periods: ArrayLike, order: int = 1, span: ArrayLike | None = None) -> None:
        bounds = require_finite_array(periods, "periods")
        if bounds.shape != (2,) or not 0 < bounds[0] <= bounds[1]:
            raise InputError(
                f"periods must be (shortest, longest), and positive, not {bounds.tolist()}"
            )
        shortest, longest = float(bounds[0]), float(bounds[1])
        self.periods = (shortest, longest)
        self.order = require_integer(order, "order", 1)
        check_dimension_limit(2 * self.order + 1)
        self.domain = Domain.from_box((0, 2 * longest) if span is None else span, 1, "span")
        self.degrees = np.arange(self.order + 1).repeat(2)[1:]
        self.term_periods = shortest / np.arange(1, self.order + 1)
        nyquist_count = int(2 * self.domain.extent[0] / self.term_periods[-1]) + 1
        self.resolution = (max(nyquist_count, 4 * self.order),)

    @property
    @override
    def error_region(self) -> None:
        """None, because the inner product is the mean over all time."""
        return None

    def at(self, period: float) -> Periods:
        """Return the space of one known period, with the same order and span.

        Parameters
        ----------
        period : float
            The period, in the unit of x. It need not lie in the range.

        Returns
        -------
        Periods
            A space that has a single basis, and so can be fitted.

        Examples
        --------
        >>> td.PeriodRange((20, 28), order=2).at(24).term_periods.tolist()
        [24.0, 12.0]
        """
        return Periods(period, self.order, (self.domain.lower[0, 0], self.domain.upper[0, 0]))

    @override
    def rows(self, points: Points) -> Never:
        """Raise `InputError`, because a range of periods has no single design matrix.

        `at` and `build_period_grid_space` return spaces that can be evaluated.
        """
        raise InputError(
            "a PeriodRange has a basis for each period, so it is supported only by design, "
            "smallest_design, design_weights, score and power; select one period with .at(period)"
        )

    @override
    def build_period_grid_space(self, length: float, fineness: int = 1) -> Space:
        """Return the space on a frequency grid that resolves samples spanning the time `length`.

        `fineness` divides the frequency step. `InputError` is raised if the information matrix has
        more than `MAX_OSCILLATION_COUNT` oscillations in the range.
        """
        return _PeriodGridSpace(self, length, fineness)


class _PeriodGridSpace(Space):
    """One harmonic basis per frequency of an equispaced grid, followed by any extra frequencies.

    It is the discretization of a `PeriodRange` on which criteria are evaluated. Frequencies are in
    cycles per unit of x. A range of zero width has one grid frequency.
    """

    has_constant_leverage = True
    is_bounded = False

    def __init__(self, period_range: PeriodRange, length: float, fineness: int) -> None:
        self.domain = period_range.domain
        self.resolution = period_range.resolution
        self.degrees = period_range.degrees
        self.term_periods = period_range.term_periods
        self._order = period_range.order
        shortest, longest = period_range.periods
        self._frequency_band = Domain(1 / longest, 1 / shortest)
        bandwidth = self._frequency_band.extent[0]
        self._oscillation_count = int(2 * self._order * length * bandwidth) + 1
        if self._oscillation_count > MAX_OSCILLATION_COUNT:
            max_length = length * MAX_OSCILLATION_COUNT / self._oscillation_count
            raise InputError(
                f"this range of periods supports a time span of at most {max_length:.4g}, "
                f"not {length:.4g}; narrow the range, or shorten the span"
            )
        interval_count = max(_SEARCH_GRID_DENSITY * self._oscillation_count, _MIN_INTERVAL_COUNT)
        self._interval_count = fineness * interval_count if bandwidth else 0
        self._extra_frequencies = np.zeros(0)
        self.period_grid_size = self._interval_count + 1

    @property
    @override
    def error_region(self) -> None:
        return None

    @property
    @override
    def period_grid(self) -> Array:
        """The grid periods from longest to shortest, followed by those of the extra frequencies."""
        band = self._frequency_band
        frequencies = np.linspace(band.lower[0, 0], band.upper[0, 0], self._interval_count + 1)
        return np.asarray(1 / np.r_[frequencies, self._extra_frequencies])

    @override
    def rows(self, points: Points) -> Array:
        """Return the basis at each period, with shape (len(points), period_grid_size, dimension).

        The last axis is 1, and then √2 cos and √2 sin of each harmonic in increasing order.
        """
        x = points[:, 0]
        fundamentals = np.vstack(
            [self._evaluate_grid_phasors(x), _evaluate_phasors(self._extra_frequencies, x)]
        )
        # The point axis is contiguous, because the other axes are too short for fast inner loops.
        rows = np.ones((self.period_grid_size, self.dimension, len(x)))
        harmonic = np.sqrt(2)
        for order in range(1, self._order + 1):
            harmonic = harmonic * fundamentals
            rows[:, 2 * order - 1] = harmonic.real
            rows[:, 2 * order] = harmonic.imag
        return rows.transpose(2, 0, 1)

    @override
    def refine_period_grid(self, values: Callable[[Space], Array]) -> Space:
        """Return a copy whose extra frequencies are the local maximizers of `values` and neighbors.

        Only the `_MAX_PEAK_COUNT` highest maxima are refined, and earlier extra frequencies are
        discarded. A grid without intervals is returned unchanged.
        """
        if not self._interval_count:
            return self

        def evaluate_chunk(frequencies: Points) -> Array:
            # A grid without intervals still starts with the lowest frequency, which is skipped.
            return values(self._replace_grid(0, frequencies[:, 0]))[1:]

        def evaluate_criterion(frequencies: Points) -> Array:
            return apply_in_chunks(evaluate_chunk, frequencies, self.dimension**2)

        band = self._frequency_band
        resolution = (self._oscillation_count + 1,)
        peak_count = min(2 * self._oscillation_count + 2, _MAX_PEAK_COUNT)
        peaks, _ = find_local_maxima(
            evaluate_criterion, band, resolution, peak_count, band.lower, _REFINEMENT_GRID_DENSITY
        )
        extra_frequencies = add_neighbor_points(peaks, band, resolution)[:, 0]
        return self._replace_grid(self._interval_count, extra_frequencies)

    @override
    def select_frequency(self, frequency: float) -> Space:
        """Return a copy with two frequencies: the lowest of the range, and then `frequency`."""
        return self._replace_grid(0, np.array([frequency]))

    def _evaluate_grid_phasors(self, x: Array) -> Array:
        """Return exp(2πi·f·x) for the n equispaced frequencies f, from 2√n exponentials per x.

        The shape is (n, len(x)).
        """
        band = self._frequency_band
        step = band.extent[0] / max(self._interval_count, 1)
        # Each frequency is the sum of a coarse and a fine one, so its phasor is their product.
        table_size = math.isqrt(self._interval_count) + 1
        coarse = band.lower[0, 0] + table_size * step * np.arange(table_size)
        fine = step * np.arange(table_size)
        phasors = _evaluate_phasors(coarse, x)[:, None] * _evaluate_phasors(fine, x)
        return np.asarray(phasors.reshape(table_size**2, len(x))[: self._interval_count + 1])

    def _replace_grid(self, interval_count: int, extra_frequencies: Array) -> Space:
        """Return a copy with `interval_count` + 1 grid frequencies, then `extra_frequencies`."""
        space = copy.copy(self)
        space._interval_count = interval_count
        space._extra_frequencies = extra_frequencies
        space.period_grid_size = interval_count + 1 + len(extra_frequencies)
        return space


def _evaluate_phasors(frequencies: Array, x: Array) -> Array:
    """Return exp(2πi·f·x), with shape (len(frequencies), len(x))."""
    return np.asarray(np.exp(TAU * 1j * np.outer(frequencies, x)))
