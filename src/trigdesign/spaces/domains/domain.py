"""Sampling domains: a box, a torus, or a union of intervals (windows) on one input.

A domain provides its measure, search grids, quadrature rules and periodic wrapping. Arrays
of m points have shape (m, input_count).
"""

import copy
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import eval_legendre, roots_legendre

from trigdesign._utils.arrays import (
    UNDERFLOW_FLOOR,
    Array,
    Points,
    build_tensor_grid,
    require_finite_array,
)
from trigdesign._utils.errors import InputError, require_memory
lazy from trigdesign.spaces.distributions.univariate_bases import (
    FourierBases,
    LegendreBases,
    UnivariateBases,
)

#: Values that differ by at most this fraction of their scale may differ only by rounding.
ROUNDING_TOLERANCE = 1e-9
# Windows that exclude less than this fraction of a period cover it, up to rounding.
_FULL_PERIOD_TOLERANCE = 1e-12
# A Chebyshev grid needs about π/2 times the points of a uniform one for the same central spacing.
_CHEBYSHEV_OVERSAMPLING = 1.6
# Polynomials of high degree peak at the boundary, so nodes follow the arcsine density there. The
# weights' variance grows as 1.23 per input, which outweighs the gain on more inputs than this.
_MAX_ARCSINE_INPUTS = 4


class Domain:
    """A box whose axes are bounded or periodic. On one input it may be restricted to windows.

    Parameters
    ----------
    lower, upper : array_like of shape (input_count,)
        The corners of the box.
    periodic : bool or array_like of shape (input_count,), default False
        Whether each axis is periodic, with the side length as its period.

    Attributes
    ----------
    lower, upper : ndarray of shape (window_count, input_count)
        The bounds of each window. A window that crosses the end of the period has `upper` beyond
        that end.
    extent : ndarray of shape (input_count,)
        The side lengths of the unrestricted box.
    periods : ndarray of shape (input_count,)
        The period of each axis, or 0 if it is not periodic.
    wraparound_mask : ndarray of shape (input_count,)
        Whether each axis is periodic and unrestricted, so that it has no boundary.
    windows : ndarray of shape (n, 2) or None
        The windows as the user specified them, or None if the domain is unrestricted.
    is_uniform : bool
        Whether the measure is the uniform one of the set, and not a distribution of the user's.
    """

    is_uniform = True

    def __init__(self, lower: ArrayLike, upper: ArrayLike, periodic: ArrayLike = False) -> None:
        self.lower = np.array(lower, float, ndmin=2)
        self.upper = np.array(upper, float, ndmin=2)
        self.input_count: int = self.lower.shape[1]
        self.extent: Array = self.upper[0] - self.lower[0]
        self.periods: Array = np.where(periodic, self.extent, 0.0)
        self.wraparound_mask: Array = self.periods > 0
        self.windows: Array | None = None

    @classmethod
    def from_box(cls, bounds: ArrayLike, input_count: int, name: str) -> Domain:
        """Return the bounded box with one (start, end) pair for all inputs, or one for each.

        Another shape, or start ≥ end, raises an `InputError` that calls the parameter `name`.
        """
        pairs = np.atleast_2d(require_finite_array(bounds, name))
        if pairs.shape not in {(1, 2), (input_count, 2)} or (pairs[:, 0] >= pairs[:, 1]).any():
            raise InputError(
                f"{name} must give (start, end), start < end, for {input_count} input(s), "
                f"not {pairs.tolist()}"
            )
        lower, upper = np.broadcast_to(pairs, (input_count, 2)).T
        return cls(lower, upper)

    @property
    def is_restricted(self) -> bool:
        """Whether the domain is a union of windows instead of the full box."""
        return self.windows is not None

    @property
    def is_finite(self) -> bool:
        """Whether every point of the domain lies between `lower` and `upper`."""
        return True

    @property
    def uniform_domain(self) -> Domain:
        """The set between `lower` and `upper` with the uniform measure, for grids and searches."""
        return self

    @property
    def support_bounds(self) -> Array:
        """The (start, end) of each input of an unrestricted domain, which may be infinite."""
        return np.column_stack([self.lower[0], self.upper[0]])

    @property
    def axis_labels(self) -> list[str]:
        """The label of each input in a figure."""
        if self.input_count == 1:
            return ["x"]
        return [f"Input {axis + 1}" for axis in range(self.input_count)]

    @property
    def total_lengths(self) -> Array:
        """The length along each input, summed over the windows."""
        return np.asarray((self.upper - self.lower).sum(0))

    @property
    def grid_oversampling(self) -> Array:
        """For each input, the approximate ratio of actual to requested points in `build_grid`."""
        return np.where(self.wraparound_mask, 1, _CHEBYSHEV_OVERSAMPLING)

    def restrict_to_windows(self, windows: ArrayLike | None) -> Domain:
        """Return the union of the (start, end) `windows`, or this domain if they are None.

        Overlapping windows are merged. On a periodic axis, a window with end < start wraps around
        the end of the period, and windows that cover a whole period give an unrestricted domain.
        `InputError` is raised on several inputs, and for end < start on a nonperiodic axis.
        """
        if windows is None:
            return self
        if self.input_count > 1:
            raise InputError(
                f"within needs one input, not {self.input_count}; on several, pass candidates"
            )
        user_windows = np.atleast_2d(require_finite_array(windows, "within"))
        if user_windows.shape[1:] != (2,) or not len(user_windows):
            raise InputError(
                f"within must be a list of (start, end) pairs, not shape {user_windows.shape}"
            )
        period = self.periods[0]
        starts, ends = user_windows.T
        if period:
            ends = np.where(ends < starts, starts + (ends - starts) % period, ends)
            shifts = period * np.floor((starts - starts.min()) / period)
            starts, ends = starts - shifts, ends - shifts
        elif (ends < starts).any():
            start, end = user_windows[ends < starts][0]
            raise InputError(
                f"within: the window ({start:g}, {end:g}) ends before it starts, "
                "and the domain is not periodic"
            )
        merged = _merge_intervals(starts, ends, period)
        region = copy.copy(self)
        if period and merged[0, 1] - merged[0, 0] >= period * (1 - _FULL_PERIOD_TOLERANCE):
            region.lower, region.upper = merged[:1, :1], merged[:1, :1] + period
            return region
        region.lower, region.upper = merged[:, :1], merged[:, 1:]
        region.wraparound_mask = np.array([False])
        region.windows = user_windows
        return region

    def from_unit(self, unit: Array) -> Points:
        """Map points of the unit cube to the domain, preserving the uniform distribution.

        `unit` and the result have shape (m, input_count). Each window has a probability
        proportional to its length, or an equal one if all lengths are zero.
        """
        widths = self.upper - self.lower
        if len(widths) == 1:
            return np.asarray(self.lower + unit * widths)
        masses = widths[:, 0] if widths.any() else np.ones(len(widths))
        breakpoints = np.concatenate([[0], np.cumsum(masses)]) / masses.sum()
        indices = np.minimum(np.searchsorted(breakpoints, unit[:, 0], "right"), len(widths)) - 1
        return np.asarray(self.lower[indices] + (unit - breakpoints[indices, None]) * widths.sum())

    def to_unit(self, points: Points) -> Array:
        """Return the coordinates of `points` in an unrestricted domain, scaled to [0, 1]."""
        return np.asarray((self.wrap_points(points) - self.lower[0]) / self.extent)

    def random(self, rng: np.random.Generator, count: int) -> Points:
        """Return `count` independent points from the distribution of the inputs."""
        return self.from_unit(rng.random((count, self.input_count)))

    def transform_quadrature_nodes(self, unit: Array) -> tuple[Points, Array]:
        """Map uniform points of the unit cube to nodes, with importance weights whose mean is 1.

        The nodes follow the arcsine density on the axes that have a boundary, on up to
        `_MAX_ARCSINE_INPUTS` inputs. `unit` is overwritten.
        """
        uses_arcsine = ~self.wraparound_mask & (self.input_count <= _MAX_ARCSINE_INPUTS)
        angles = np.pi * unit[:, uses_arcsine]
        unit[:, uses_arcsine] = np.sin(angles / 2) ** 2
        return self.from_unit(unit), np.prod(np.pi / 2 * np.sin(angles), axis=1)

    def build_univariate_bases(self, max_degree: int) -> UnivariateBases | None:
        """Return polynomials or harmonics of each input, or None if the domain is no product."""
        if self.periods.all():
            return FourierBases(self.periods, max_degree)
        return LegendreBases(self.lower[0], self.extent, max_degree)

    def build_grid_axes(self, counts: Sequence[int]) -> list[list[Array]]:
        """Return the coordinates of a tensor grid, indexed by window and then by input.

        An axis without a boundary has counts[axis] equispaced points. Any other axis has
        Chebyshev–Lobatto points, which cluster at the boundary as optimal designs do. A window with
        the fraction f of the total length has about 1.6·√f·counts[axis] of them, and at least 3
        unless its length is zero.
        """
        widths = self.upper - self.lower
        length_fractions = widths / np.maximum(self.total_lengths, UNDERFLOW_FLOOR)
        grids = []
        for lower, upper, fractions in zip(self.lower, self.upper, length_fractions, strict=True):
            axes = []
            for axis, count in enumerate(counts):
                if self.wraparound_mask[axis]:
                    unit = np.arange(count) / count
                else:
                    step_count = int(_CHEBYSHEV_OVERSAMPLING * count * np.sqrt(fractions[axis]))
                    unit = np.sin(np.linspace(0, np.pi / 2, max(step_count, 2) + 1)) ** 2
                axes.append(np.unique(lower[axis] * (1 - unit) + upper[axis] * unit))
            grids.append(axes)
        return grids

    def count_grid_points(self, counts: Sequence[int]) -> int:
        """Return the length of `build_grid(counts)`, without building the grid."""
        return sum(math.prod(map(len, axes)) for axes in self.build_grid_axes(counts))

    def build_grid(self, counts: Sequence[int]) -> Points:
        """Return the points of the tensor grids of `build_grid_axes(counts)`, window by window."""
        float_count = 2 * self.input_count * self.count_grid_points(counts)
        require_memory(float_count, f"a grid on {self.input_count} input(s)")
        return np.concatenate([build_tensor_grid(axes) for axes in self.build_grid_axes(counts)])

    def build_quadrature_rule(self, counts: Sequence[int]) -> tuple[Points, Array]:
        """Return the nodes and weights of a tensor-product rule for the uniform mean.

        Each axis has counts[axis] nodes: of the midpoint rule if it has no boundary, and of the
        Gauss–Legendre rule otherwise. The weights sum to 1.
        """
        require_memory(
            4 * self.input_count * np.prod(counts, dtype=float), "an integral of this order"
        )
        axis_nodes, axis_weights = [], []
        for count, wraps_around in zip(counts, self.wraparound_mask, strict=True):
            if wraps_around:
                nodes = (2 * np.arange(count) + 1) / count - 1
                weights = np.full(count, 1 / count)
            else:
                nodes, weights = compute_gauss_legendre_rule(count)
            axis_nodes.append((nodes + 1) / 2)
            axis_weights.append(weights)
        points = self.uniform_domain.from_unit(build_tensor_grid(axis_nodes))
        return points, build_tensor_grid(axis_weights).prod(1)

    def locate_in_windows(self, points: Points) -> tuple[Points, Points, Points]:
        """Return the points shifted by whole periods to their nearest windows, with their bounds.

        Returns
        -------
        shifted : ndarray of shape (m, input_count)
            The shifted points.
        lower, upper : ndarray of shape (m, input_count)
            The bounds of each point's window. They are infinite on an axis without a boundary.
        """
        centers = (self.lower + self.upper) / 2
        half_widths = (self.upper - self.lower) / 2
        cycles = np.round((points[:, None] - centers) / self.extent)
        shifted = points[:, None] - cycles * self.periods
        nearest = (np.abs(shifted - centers) - half_widths).max(2).argmin(1)
        lower = np.where(self.wraparound_mask, -np.inf, self.lower[nearest])
        upper = np.where(self.wraparound_mask, np.inf, self.upper[nearest])
        return shifted[np.arange(len(points)), nearest], lower, upper

    def contains_points(self, points: Points) -> Array:
        """Return whether each point lies in the domain, within `ROUNDING_TOLERANCE` × `extent`.

        Periodic coordinates are compared modulo the period.
        """
        shifted, lower, upper = self.locate_in_windows(points)
        tolerance = ROUNDING_TOLERANCE * self.extent
        return np.asarray(((shifted >= lower - tolerance) & (shifted <= upper + tolerance)).all(1))

    def wrap_points(self, points: Points) -> Points:
        """Return the points with each axis of `wraparound_mask` reduced to [lower, upper).

        If no coordinate changes, the result is `points` itself and not a copy.
        """
        if not np.count_nonzero(self.wraparound_mask):
            return points
        is_outside = self.wraparound_mask & ((points < self.lower[0]) | (points >= self.upper[0]))
        if not np.count_nonzero(is_outside):
            return points
        wrapped = self.lower[0] + (points - self.lower[0]) % self.extent
        # The remainder can round up to a whole period.
        wrapped = np.where(wrapped < self.upper[0], wrapped, self.lower[0])
        return np.where(is_outside, wrapped, points)

    def map_to_user_windows(self, points: Points) -> Points:
        """Return the points shifted by whole periods into the windows as the user specified them.

        A window that wraps around is split at the end of the period, and a point outside all
        windows is clipped to the nearest. An unrestricted or nonperiodic domain returns
        `wrap_points(points)`.
        """
        period = self.periods[0]
        if self.windows is None or not period:
            return self.wrap_points(points)
        intervals = []
        for start, end in self.windows:
            if end < start:
                period_end = period * np.ceil(start / period) if end >= 0 else period / 2
                intervals += [(period_end - period, end), (start, period_end)]
            else:
                intervals.append((start, end))
        user_region = copy.copy(self)
        user_region.lower, user_region.upper = np.array(intervals).T[:, :, None]
        shifted, lower, upper = user_region.locate_in_windows(points)
        return np.asarray(np.clip(shifted, lower, upper))

    def compute_euclidean_embedding(self, points: Points) -> Array:
        """Return coordinates for Euclidean distances, with each periodic axis mapped to a circle.

        The circumference of the circle is the period, so short distances are preserved. The columns
        are the nonperiodic inputs, then the cosine coordinates of the circles, then their sine
        coordinates.
        """
        is_periodic = self.periods > 0
        radii = self.extent[is_periodic] / (2 * np.pi)
        circles = radii * np.exp(1j * points[:, is_periodic] / radii)
        return np.hstack([points[:, ~is_periodic], circles.real, circles.imag])


def compute_gauss_legendre_rule(count: int) -> tuple[Array, Array]:
    """Return `count` Gauss–Legendre nodes on [−1, 1], and their weights, normalized to sum to 1."""
    # SciPy's weights are sensitive to the rounding of the nodes: with 2,000 nodes, the outermost
    # weights have an error of 2e-8.
    x = roots_legendre(count)[0]
    scaled_derivatives = count * (eval_legendre(count - 1, x) - x * eval_legendre(count, x))
    return x, (1 - x) * (1 + x) / scaled_derivatives**2


def _merge_intervals(starts: Array, ends: Array, period: float) -> Array:
    """Return the union as sorted, disjoint (start, end) rows, modulo `period` unless it is 0."""
    merged: list[list[float]] = []
    for start, end in sorted(zip(starts, ends, strict=True)):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    while period and len(merged) > 1 and merged[-1][1] >= merged[0][0] + period:
        _, first_end = merged.pop(0)
        merged[-1][1] = max(merged[-1][1], first_end + period)
    return np.array(merged)
