"""The design problem over a continuous region."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign.designs.problem.base import DesignProblem, require_positive_variances
from trigdesign.designs.problem.feasible_intervals import compute_continuous_intervals
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE, Domain
from trigdesign.spaces.numerics.narrow_features import NarrowFeaturePoints
from trigdesign.spaces.numerics.pattern_search import build_covering_points

# On several inputs, the pool is the coarsest grid with this many points per parameter, up to a
# maximum density. Gradient steps on the points do the rest.
_GRID_POINTS_PER_PARAMETER = 8
_MAX_GRID_DENSITY = 3
# Noise counts as periodic if it repeats at this fraction of so many test points.
_MIN_PERIODIC_FRACTION = 0.95
_PERIODICITY_TEST_POINT_COUNT = 101


class ContinuousRegionProblem(DesignProblem):
    """Choose points anywhere in the region. It takes the arguments of `DesignProblem`."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        if not self.noise.is_independent:
            raise InputError(
                "noise is correlated, which needs a finite set of points; pass candidates"
            )
        if self.noise.is_per_sample:
            raise InputError("noise must be a number or a function, unless there are candidates")
        if self.noise.is_point_dependent and self.windows is not None:
            self._require_periodic_noise(require_finite_array(self.windows, "within").ravel())

    @cached_property
    def narrow_features(self) -> NarrowFeaturePoints:
        """Points on features of the noise or the basis that a grid could miss."""
        profile = self.compute_noise_variances if self.noise.is_point_dependent else None
        return NarrowFeaturePoints(self.space, self.region, profile)

    @cached_property
    @override
    def feasible_intervals(self) -> Domain:
        return compute_continuous_intervals(self, self.narrow_features)

    @cached_property
    @override
    def pool_points_and_variances(self) -> tuple[Points, Array]:
        """A grid of the feasible intervals, then points on narrow features, and their variances."""
        intervals = self.feasible_intervals
        grid = build_covering_points(intervals, self.space.resolution, self._choose_grid_density())
        feature_points = self.narrow_features.extend_grid(grid)[len(grid) :]
        points = np.vstack([grid, feature_points[intervals.contains_points(feature_points)]])
        return points, self.compute_noise_variances(points)

    @override
    def compute_noise_variances(self, points: Points) -> Array:
        if self.noise.is_point_dependent:
            points = self.to_user_coordinates(points)
        return require_positive_variances(self.noise.evaluate_variances(points))

    @override
    def build_design_noise(self, points: Points, candidate_indices: Array) -> PerSampleNoise:
        new_variances = require_positive_variances(self.noise.evaluate_variances(points))
        return PerSampleNoise(np.r_[self.existing_variances, new_variances])

    @override
    def find_candidate_indices(self, points: Points) -> Array:
        return np.full(len(points), -1)

    @override
    def build_nearest_design(self, points: Points) -> WorkingDesign:
        rows = self.evaluate_whitened_rows(points)
        return WorkingDesign(points, rows, self.find_candidate_indices(points))

    @override
    def to_user_coordinates(self, points: Points) -> Points:
        return self.region.map_to_user_windows(points)

    @override
    def compute_packing(
        self, max_count: int
    ) -> tuple[Array, Callable[[Array], WorkingDesign]] | None:
        """Return a greedy packing of shape (count, 1) and its builder; None on several inputs."""
        if self.space.input_count > 1:
            return None
        intervals = self.feasible_intervals
        _, x = self.spacing.pack_points(intervals.lower[:, 0], intervals.upper[:, 0], max_count)
        return x[:, None], self.build_nearest_design

    @override
    def find_closed_form_optimum(self, size: int) -> tuple[Points, float] | None:
        """Return the space's optimal points and their value in user units, or None.

        It is None with windows, existing points, a prior or point-dependent noise, if the space or
        the criterion has no closed form, and if the points violate the spacing.
        """
        # Sugiyama and Ogawa's optimum needs the whole domain, equal noise and no existing points.
        if self.region.is_restricted or len(self.existing_points) or self.noise.is_point_dependent:
            return None
        points = self.space.find_optimal_points(size)
        if points is None or not self.spacing.is_satisfied(points) or not self.ideal_value:
            return None
        variance = float(self.compute_noise_variances(points[:1])[0]) / self.replicates
        return self.to_user_coordinates(points), variance * self.ideal_value / size

    def _choose_grid_density(self) -> int:
        """Return the grid's points per unit of the space's resolution; 0 selects the default."""
        space = self.space
        if space.input_count == 1:
            return 0
        base_count = np.prod(self.feasible_intervals.grid_oversampling * space.resolution)
        ratio = _GRID_POINTS_PER_PARAMETER * space.dimension / base_count
        return int(np.clip(np.ceil(ratio ** (1 / space.input_count)), 1, _MAX_GRID_DENSITY))

    def _require_periodic_noise(self, window_ends: Array) -> None:
        """Raise InputError if the windows span more than a period and the noise is not periodic."""
        period = self.space.domain.periods[0]
        if not period or np.ptp(window_ends) <= period * (1 + ROUNDING_TOLERANCE):
            return
        start, end = window_ends.min(), window_ends.max() - period
        x = np.linspace(start, end, _PERIODICITY_TEST_POINT_COUNT + 2)[1:-1, None]
        variances = self.noise.evaluate_variances(x)
        is_equal = np.isclose(variances, self.noise.evaluate_variances(x + period), atol=0)
        if is_equal.mean() < _MIN_PERIODIC_FRACTION:
            raise InputError("noise differs between cycles, which windows cannot; pass candidates")
