"""Harmonics of several incommensurate periods on one input, such as tidal constituents."""

from typing import override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.spaces.base import Space, check_dimension_limit
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.numerics.harmonics import convert_to_real_basis, evaluate_harmonics

# Periods that agree to this many significant digits differ only by rounding.
_SIGNIFICANT_DIGITS = 12


class Periods(Space):
    """The constant, and √2 cos and √2 sin of the harmonics of each of several periods.

    The inner product is the mean over all time, in which distinct frequencies are orthogonal. Any
    real x may be fitted. A harmonic that is common to several periods appears once.

    Parameters
    ----------
    periods : float or sequence of float
        The fundamental periods, in the unit of x.
    order : int, default 1
        The number of harmonics of each period.
    span : (float, float), optional
        The interval in which designs lie. The default starts at 0 and lasts for one beat period of
        the two closest frequencies, including the zero frequency of the constant.

    Attributes
    ----------
    periods : ndarray of shape (period_count,)
        The fundamental periods.
    order : int
        The number of harmonics of each period.
    term_periods : ndarray of shape ((dimension - 1) / 2,)
        The period of each cosine and sine pair, in the order of the basis.

    Examples
    --------
    >>> td.Periods([12.42, 12], span=(0, 360)).dimension
    5
    """

    has_constant_leverage = True
    is_bounded = False

    def __init__(self, periods: ArrayLike, order: int = 1, span: ArrayLike | None = None) -> None:
        self.periods = np.atleast_1d(require_finite_array(periods, "periods"))
        if self.periods.ndim != 1 or not self.periods.size or (self.periods <= 0).any():
            raise InputError(
                f"periods must be a list of positive numbers, not {self.periods.tolist()}"
            )
        self.order = require_integer(order, "order")
        check_dimension_limit(2 * self.order * len(self.periods) + 1)

        harmonic_numbers = np.arange(1, self.order + 1)
        harmonic_periods = (self.periods[:, None] / harmonic_numbers).ravel()
        _, first_indices, labels = np.unique(
            np.log(harmonic_periods).round(_SIGNIFICANT_DIGITS),
            return_index=True,
            return_inverse=True,
        )
        self._distinct_indices = np.sort(first_indices)
        self.term_periods = harmonic_periods[self._distinct_indices]
        # A common harmonic enters at the lowest order that includes it.
        min_orders = np.full(len(first_indices), self.order)
        np.minimum.at(min_orders, labels, np.tile(harmonic_numbers, len(self.periods)))
        self.degrees = np.r_[0, min_orders[labels[self._distinct_indices]].repeat(2)]

        frequencies = np.unique(np.r_[0, 1 / self.term_periods, 1 / self.periods[:1]])
        gaps = np.diff(frequencies)
        beat_period = 1 / gaps[gaps > 10.0**-_SIGNIFICANT_DIGITS * frequencies[-1]].min()
        self.domain = Domain.from_box((0, beat_period) if span is None else span, 1, "span")
        nyquist_count = int(2 * frequencies[-1] * self.domain.extent[0]) + 1
        self.resolution = (max(nyquist_count, self.dimension),)

    @property
    @override
    def error_region(self) -> None:
        """None, because the inner product is the mean over all time."""
        return None

    @override
    def rows(self, points: Points) -> Array:
        """Return the design matrix, with shape (len(points), dimension).

        The columns are 1, and then √2 cos and √2 sin for each of `term_periods`, which lists all
        harmonics of the first period before those of the next.
        """
        blocks = [
            evaluate_harmonics(points[:, 0], period, self.order, np.sqrt(2))
            for period in self.periods
        ]
        if len(blocks) == 1:
            return convert_to_real_basis(blocks[0])
        # Only the first block keeps its constant column.
        phasors = np.hstack([blocks[0], *(block[:, 1:] for block in blocks[1:])])
        return convert_to_real_basis(phasors.take(np.r_[0, self._distinct_indices + 1], axis=1))
