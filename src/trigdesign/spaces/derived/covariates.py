"""Covariate columns appended to a harmonic basis: trends, offsets and a frequency derivative.

The columns are scaled to a magnitude of about 1 at the samples, but are not orthogonalized.
`AugmentedSpace` appends them. Its subclasses are `CovariateSpace` for fits and `DriftSpace` for
designs. Throughout, t is the time, m the number of points, and a rhythm is a harmonic space.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.base import Space
from trigdesign.spaces.numerics.harmonics import TAU


class Covariate(ABC):
    """A block of additional regressors. Messages refer to it by its `name`."""

    name: str

    @property
    def column_count(self) -> int:
        """The number of regressors in the block."""
        return 1

    @abstractmethod
    def evaluate_columns(self, points: Points, harmonic_rows: Array) -> Array:
        """Return the regressors at `points`, with shape (m, column_count).

        The first coordinate of a point is its time. `harmonic_rows` is the design matrix of the
        harmonic basis at the same points.
        """


@dataclass(frozen=True)
class PolynomialTrend(Covariate):
    """`scale` times the Legendre polynomials P₁, ..., P_degree of (t − center) / half_range."""

    center: float
    half_range: float
    degree: int = 1
    scale: float = 1.0
    name: str = "the trend"

    @property
    @override
    def column_count(self) -> int:
        return self.degree

    @override
    def evaluate_columns(self, points: Points, harmonic_rows: Array) -> Array:
        times = (points[:, 0] - self.center) / self.half_range
        return np.asarray(self.scale * np.polynomial.legendre.legvander(times, self.degree)[:, 1:])


class LinearTrend(PolynomialTrend):
    """The trend of degree 1, whose column is the standardized time (t − center) / half_range."""

    @classmethod
    def from_times(cls, x: Array, weights: Array) -> LinearTrend:
        """Return the trend that is centered on the weighted mean of the sample times `x`.

        `half_range` is half the range of `x`, or 1 if all times are equal.
        """
        return cls(float(np.average(x, weights=weights)), float(np.ptp(x)) / 2 or 1.0)


@dataclass(frozen=True)
class GroupOffset(Covariate):
    """The indicator of the points whose second coordinate equals `group_index`."""

    group_index: int
    name: str = "the offsets"

    @override
    def evaluate_columns(self, points: Points, harmonic_rows: Array) -> Array:
        return np.asarray(points[:, 1:2] == self.group_index, float)


@dataclass(frozen=True)
class LevelShifts(Covariate):
    """One step function per entry of `times`, which is −1 before that time and 1 from it on."""

    times: Array
    name: str = "the offsets"

    @property
    @override
    def column_count(self) -> int:
        return len(self.times)

    @override
    def evaluate_columns(self, points: Points, harmonic_rows: Array) -> Array:
        return np.where(points[:, :1] >= self.times, 1.0, -1.0)


class FrequencyDerivative(Covariate):
    """The derivative of a fitted rhythm with respect to its frequency, which linearizes the model.

    Parameters
    ----------
    rhythm : Space
        The harmonic space of one period.
    coefficients : ndarray
        The fitted coefficients, starting with those of `rhythm`.
    time_axis : LinearTrend
        The standardized time. The phase at its center is held fixed.

    Attributes
    ----------
    frequency_scale : float
        The change in frequency that corresponds to a coefficient of 1, in cycles per unit of time.
    """

    name = "the period"

    def __init__(self, rhythm: Space, coefficients: Array, time_axis: LinearTrend) -> None:
        self._time_axis = time_axis
        derivative = compute_phase_derivative(coefficients[: rhythm.dimension]) * rhythm.degrees
        norm = float(np.linalg.norm(derivative)) or 1.0
        self._unit_derivative = derivative / norm
        self.frequency_scale = 1 / (TAU * norm * time_axis.half_range)

    @override
    def evaluate_columns(self, points: Points, harmonic_rows: Array) -> Array:
        """Return the standardized time times the rhythm's phase derivative, with shape (m, 1).

        The coefficients of the derivative are scaled to unit norm, unless they are all zero.
        """
        times = self._time_axis.evaluate_columns(points, harmonic_rows)
        return np.asarray((harmonic_rows @ self._unit_derivative)[:, None] * times)


def compute_phase_derivative(coefficients: Array) -> Array:
    """Return the coefficients after differentiating each cosine and sine pair by its phase.

    The pair (a, b) becomes (b, −a), and the constant becomes 0.
    """
    derivative = np.zeros(len(coefficients))
    derivative[1::2] = coefficients[2::2]
    derivative[2::2] = -coefficients[1::2]
    return derivative


class AugmentedSpace(Space):
    """A harmonic basis, followed by the columns of covariates, which have degree 0.

    Parameters
    ----------
    rhythm : Space
        The harmonic space on one input. If it has a period grid, every period gets the same
        covariate columns.
    covariates : sequence of Covariate
        At least one block of columns.
    """

    is_bounded = False

    def __init__(self, rhythm: Space, covariates: Sequence[Covariate]) -> None:
        self._rhythm = rhythm
        self._covariates = list(covariates)
        self.domain = rhythm.domain
        self.resolution = rhythm.resolution
        self.term_periods = rhythm.term_periods
        self.period_grid_size = rhythm.period_grid_size
        column_count = sum(covariate.column_count for covariate in covariates)
        self.degrees = np.r_[rhythm.degrees, np.zeros(column_count, int)]

    @property
    @override
    def period_grid(self) -> Array:
        return self._rhythm.period_grid

    @override
    def rows(self, points: Points) -> Array:
        """Return the harmonic columns, followed by those of each covariate in order.

        The shape is (m, dimension), or (m, period_grid_size, dimension) with a period grid.
        """
        # The axis of a period grid moves to the front, so that the columns broadcast along it.
        harmonic_rows = self._rhythm.rows(points[:, :1]).swapaxes(0, -2)
        columns = np.hstack(
            [covariate.evaluate_columns(points, harmonic_rows) for covariate in self._covariates]
        )
        columns = np.broadcast_to(columns, (*harmonic_rows.shape[:-1], columns.shape[1]))
        return np.concatenate([harmonic_rows, columns], -1).swapaxes(0, -2)

    @override
    def list_term_names(self, unit: str = "") -> list[str]:
        names = self._rhythm.list_term_names(unit)
        for covariate in self._covariates:
            names += [covariate.name] * covariate.column_count
        return names


class CovariateSpace(AugmentedSpace):
    """The regression model of a rhythm with covariates, whose points are (time, group index).

    A time without a group index belongs to group 0.
    """

    @override
    def coerce_points(self, x: ArrayLike, name: str = "x") -> Points:
        """Return (time, group index) rows of shape (m, 2), from such rows or from times alone."""
        if np.shape(x)[1:] == (2,):
            return self._rhythm.coerce_points(np.ravel(x), name).reshape(-1, 2)
        return np.pad(self._rhythm.coerce_points(x, name), ((0, 0), (0, 1)))

    @override
    def estimate_rounding_error(self, points: Points) -> float:
        """Return the rounding error of the harmonic basis at the times, ignoring the covariates."""
        return self._rhythm.estimate_rounding_error(points[:, :1])


def append_covariates(rhythm: Space, covariates: Sequence[Covariate]) -> Space:
    """Return the `CovariateSpace` of `rhythm`, or `rhythm` itself if there are no `covariates`."""
    return CovariateSpace(rhythm, covariates) if covariates else rhythm
