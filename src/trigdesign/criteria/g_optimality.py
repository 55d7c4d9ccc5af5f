"""G-optimality: the maximum prediction variance over the region in which the error is measured.

By the equivalence theorem of Kiefer and Wolfowitz (1960), a D-optimal approximate design is also
G-optimal if that region is the design region, so D-optimality is the surrogate criterion.
"""

import copy
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points, apply_in_chunks
from trigdesign.criteria.base import (
    Criterion,
    CriterionLinearization,
    MinimaxCriterion,
    compute_smooth_maximum,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.numerics.narrow_features import NarrowFeaturePoints
from trigdesign.spaces.numerics.pattern_search import (
    add_neighbor_points,
    build_covering_points,
    find_local_maxima,
)

# For one input, a grid of this density is within about 0.3% of each local maximum of the variance.
_GRID_POINTS_PER_PARAMETER = 16


class GOptimality(MinimaxCriterion):
    """The maximum prediction variance on a grid, whose basis rows are the contrast matrix.

    `refine_grid` adds the local maxima for a specific coefficient covariance to the grid.
    """

    name = "G"
    surrogate_name = "D"

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array:
        """Return the basis rows at the space's finite points, or else on a grid of the region."""
        space = basis.space
        if space.finite_points is not None:
            return basis.build_prediction_contrasts(space.finite_points)
        region = _get_prediction_region(space)
        density = _GRID_POINTS_PER_PARAMETER if space.input_count == 1 else 0
        grid = build_covering_points(region, space.resolution, density)
        grid = NarrowFeaturePoints(space, region).extend_grid(grid)
        return basis.build_prediction_contrasts(grid)

    @override
    def compute_components(self, covariance: Array) -> Array:
        """Return the prediction variance at each grid point, with shape (..., point_count)."""
        return _compute_prediction_variances(self._grid_rows, covariance)

    @override
    def compute_linearization(
        self, covariance: Array, norm_exponent: float
    ) -> CriterionLinearization:
        variances = _compute_prediction_variances(self._grid_rows, covariance)
        smoothed_value, linearized_value, weights = compute_smooth_maximum(
            variances, variances, norm_exponent
        )
        gram_matrix = self._grid_rows.mT @ (self._grid_rows * weights[..., None])
        return CriterionLinearization(smoothed_value, linearized_value, gram_matrix)

    @override
    def compute_analytic_bound(self, space: Space, points: Points) -> float:
        """Return the parameter count μ, or 0 if that bound does not apply.

        It applies if all `points` lie in the prediction region and there are no nuisance terms.
        """
        # The prediction variances at the m samples sum to μ, so their maximum is at least μ/m.
        is_inside = _get_prediction_region(space).contains_points(points).all()
        if is_inside and not space.nuisance_mask.any():
            return float(space.dimension)
        return 0.0

    @override
    def refine_grid(self, covariance: Array) -> Criterion:
        """Return a copy whose grid also has the local maxima of the variance, and their neighbors.

        A space with finitely many points returns `self`.
        """
        basis = self.working_basis
        space = basis.space
        if space.finite_points is not None:
            return self
        region = _get_prediction_region(space)

        def compute_chunk_variances(points: Points) -> Array:
            """Return the variance at each point, maximized over the period grid if there is one."""
            rows = basis.build_prediction_contrasts(points)
            variances = _compute_prediction_variances(rows, covariance)
            return np.asarray(variances.reshape(-1, len(points)).max(0))

        def compute_variances(points: Points) -> Array:
            return apply_in_chunks(compute_chunk_variances, points, space.row_size)

        feature_points = NarrowFeaturePoints(space, region).points
        maximizers = find_local_maxima(
            compute_variances, region, space.resolution, 4 * space.dimension, feature_points
        )[0]
        new_points = add_neighbor_points(maximizers, region, space.resolution)
        refined = copy.copy(self)
        refined.contrast_matrix = np.concatenate(
            [self._grid_rows, basis.build_prediction_contrasts(new_points)], -2
        )
        return refined

    @property
    def _grid_rows(self) -> Array:
        """The contrast matrix: the basis at the grid points, with shape (..., point_count, μ)."""
        assert self.contrast_matrix is not None
        return self.contrast_matrix


def _get_prediction_region(space: Space) -> Domain:
    """Return the space's error region, or its domain if it has none."""
    return space.error_region or space.domain


def _compute_prediction_variances(rows: Array, covariance: Array) -> Array:
    """Return φᵀCφ for each row φ, where C is `covariance`."""
    return np.asarray(np.vecdot(rows @ covariance, rows))
