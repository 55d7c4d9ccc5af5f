"""The design model of a rhythm with a polynomial trend and level shifts as nuisance parameters."""

import copy
from collections.abc import Callable
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, require_finite_array
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.spaces.base import Space, check_dimension_limit
from trigdesign.spaces.derived.covariates import AugmentedSpace, LevelShifts, PolynomialTrend
from trigdesign.spaces.domains.domain import Domain


class DriftSpace(AugmentedSpace):
    """A harmonic basis, followed by Legendre polynomials in time and by step functions.

    Points are absolute times, not phases. The constant and all appended functions are nuisance
    parameters.

    Parameters
    ----------
    rhythm : Space
        The harmonic space, which may have a period grid.
    domain : Domain
        The interval in which new samples may be taken.
    trend_degree : int
        The degree of the polynomial trend.
    shift_times : ndarray
        The sorted times at which the level shifts.
    time_range : (float, float)
        The interval on which the polynomials are orthogonal.
    """

    def __init__(
        self,
        rhythm: Space,
        domain: Domain,
        trend_degree: int,
        shift_times: Array,
        time_range: tuple[float, float],
    ) -> None:
        start, end = time_range
        trend = PolynomialTrend((start + end) / 2, (end - start) / 2, trend_degree, scale=2.0)
        super().__init__(rhythm, [trend, LevelShifts(shift_times)])
        self.discontinuities = shift_times
        self.domain = domain
        nyquist_count = int(2 * domain.extent[0] / rhythm.term_periods.min()) + 1
        self.resolution = (max(nyquist_count, rhythm.dimension) + trend_degree + len(shift_times),)

    @property
    @override
    def nuisance_mask(self) -> Array:
        """A mask of shape (dimension,) that is true for the constant, the trend and the shifts."""
        return np.asarray(self.degrees == 0)

    @property
    @override
    def error_region(self) -> Domain | None:
        """The error region of the harmonic space, which is independent of `domain`."""
        return self._rhythm.error_region

    @override
    def refine_period_grid(self, values: Callable[[Space], Array]) -> Space:
        def evaluate_with_drift(rhythm: Space) -> Array:
            return values(self._replace_rhythm(rhythm))

        return self._replace_rhythm(self._rhythm.refine_period_grid(evaluate_with_drift))

    @override
    def select_frequency(self, frequency: float) -> Space:
        return self._replace_rhythm(self._rhythm.select_frequency(frequency))

    def _replace_rhythm(self, rhythm: Space) -> Space:
        """Return a copy whose harmonic space is `rhythm`, which differs only in its period grid."""
        space = copy.copy(self)
        space._rhythm = rhythm
        space.period_grid_size = rhythm.period_grid_size
        return space


def append_drift_terms(
    space: Space, times: Array, existing_times: Array, trend: int, offsets: ArrayLike
) -> Space:
    """Return `space` with a polynomial trend and level shifts, or unchanged if there are none.

    Parameters
    ----------
    space : Space
        A harmonic space on one input.
    times : ndarray
        Times whose range contains all new samples.
    existing_times : ndarray
        The times of the existing samples.
    trend : int or bool
        The degree of the trend. True means 1.
    offsets : array_like
        The times at which the level shifts. Duplicates count once.

    Raises
    ------
    InputError
        If there are terms to append but `space` has no `term_periods`, or if a shift does not lie
        in (earliest, latest] of `times` and `existing_times`.
    """
    trend_degree = require_integer(int(trend) if isinstance(trend, bool) else trend, "trend")
    if not trend_degree and not np.size(offsets):
        return space
    shift_times = np.unique(require_finite_array(offsets, "offsets"))
    if not len(space.term_periods):
        raise InputError(
            "trend and offsets need sines and cosines on one input, of order 1 or more, "
            "without a distribution"
        )
    check_dimension_limit(space.dimension + trend_degree + len(shift_times))
    all_times = np.r_[times, existing_times]
    start, end = all_times.min(), all_times.max()
    out_of_range = shift_times[(shift_times <= start) | (shift_times > end)]
    if len(out_of_range):
        raise InputError(
            f"offsets holds {out_of_range[0]:g}, which has sample times on one side only: "
            f"they run from {start:g} to {end:g}"
        )
    domain = Domain(times.min(), times.max() if np.ptp(times) else times.min() + 1)
    time_range = (start, max(end, domain.upper[0, 0]))
    return DriftSpace(space, domain, trend_degree, shift_times, time_range)
