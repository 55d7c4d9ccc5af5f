"""Detection of features of a basis or of a noise function that are narrower than a search grid.

A profile, which is the normalized basis or the logarithm of the noise variance, is evaluated on a
dense scan of the region. A point's prominence is the inner product of its forward and backward
differences, which is positive near a local extremum. Prominent points are added to search grids,
unless the prominence grows with the step as it does at a smooth extremum or a kink. The scan runs
only for a noise function or a space without `is_smooth` (docs/mathematics.md, "Narrow features").
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
lazy from scipy.spatial import KDTree

from trigdesign._utils.arrays import (
    UNDERFLOW_FLOOR,
    Array,
    Points,
    apply_in_chunks,
    compute_squared_norms,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE, Domain
from trigdesign.spaces.numerics.pattern_search import (
    build_covering_points,
    choose_grid_counts,
    minimize_by_pattern_search,
)

ProfileFunction = Callable[[Points], Array]

#: The fraction of the region that a feature must cover to be detected.
MIN_FEATURE_FRACTION = 1e-4
# On one input, this many equispaced points put two in every such feature.
_EQUISPACED_SCAN_SIZE = 20_000
# On several inputs, this many random points miss such a feature with probability 2e-6.
_RANDOM_SCAN_SIZE = 2**17
# The profile at a feature differs from that on both sides of it by at least this amount.
_MIN_PROFILE_DIFFERENCE = 0.01
# Doubling the step multiplies the prominence by 16 at a smooth extremum, and by 4 at a kink.
_MAX_PROMINENCE_GROWTH = 3
# The difference steps, in grid steps. The short one detects a shallow feature on a slope.
_STEP_SCALES = (1, 1 / 8)
# The limit on the points per profile, which bounds the growth of a search grid.
_MAX_FEATURE_POINT_COUNT = 512


class _ProfileFeatures(NamedTuple):
    """A profile, and the points that lie in its narrow features."""

    profile: ProfileFunction
    points: Points


def build_scan_points(region: Domain) -> Points:
    """Return fixed points that sample every feature covering `MIN_FEATURE_FRACTION` of `region`.

    On several inputs they are pseudorandom, and miss a feature of any shape with probability 2e-6.
    """
    if region.input_count == 1:
        midpoints = (np.arange(_EQUISPACED_SCAN_SIZE)[:, None] + 0.5) / _EQUISPACED_SCAN_SIZE
        return region.uniform_domain.from_unit(midpoints)
    return region.uniform_domain.random(np.random.default_rng(1), _RANDOM_SCAN_SIZE)


def build_search_grid(
    space: Space, region: Domain, variances: ProfileFunction | None = None, density: int = 0
) -> Points:
    """Return points of `region` that resolve the basis and include all narrow features.

    `variances` is the noise variance function, if any. `density` is as in `choose_grid_counts`.
    """
    features = NarrowFeaturePoints(space, region, variances)
    return features.extend_grid(build_covering_points(region, space.resolution, density))


class NarrowFeaturePoints:
    """The points in narrow features of the basis and of the noise variance.

    Parameters
    ----------
    space : Space
        The space, whose basis is scanned unless `space.is_smooth`.
    region : Domain
        The region to scan.
    variances : callable, optional
        The map from points to noise variances, if the noise depends on the point.

    Attributes
    ----------
    points : ndarray of shape (n, input_count)
        The detected points, of which there may be none.
    """

    def __init__(
        self, space: Space, region: Domain, variances: ProfileFunction | None = None
    ) -> None:
        self._region = region
        self._features: list[_ProfileFeatures] = []
        if not space.is_smooth:
            # Domains are hashed by identity, and only the space's domain recurs between calls.
            if region is space.domain:
                self._features.append(_find_cached_basis_features(space, region))
            else:
                self._features.append(_find_basis_features(space, region))
        if variances:
            self._features.append(_find_noise_features(space, region, variances))
        no_points = region.lower[:0]
        self.points = np.vstack([no_points, *(features.points for features in self._features)])

    def extend_grid(self, grid: Points) -> Points:
        """Return `grid`, followed by the points of the features that it does not sample."""
        additions = [
            self._select_unresolved_points(grid, features)
            for features in self._features
            if len(features.points)
        ]
        return np.vstack([grid, *additions])

    def _select_unresolved_points(self, grid: Points, features: _ProfileFeatures) -> Points:
        """Return the feature points whose profile differs from that at both nearest grid points.

        The Euclidean norm of each difference must exceed `_MIN_PROFILE_DIFFERENCE`.
        """
        tree = KDTree(self._region.compute_euclidean_embedding(grid))
        _, neighbors = tree.query(self._region.compute_euclidean_embedding(features.points), 2)
        values = features.profile(features.points)
        squared_differences = [
            compute_squared_norms(values - features.profile(grid[indices]))
            for indices in neighbors.clip(0, len(grid) - 1).T
        ]
        is_unresolved = np.min(squared_differences, 0) > _MIN_PROFILE_DIFFERENCE**2
        return np.asarray(features.points[is_unresolved])


def _find_basis_features(space: Space, region: Domain) -> _ProfileFeatures:
    """Return the profile basis / √dimension, and the points in its narrow features."""

    def evaluate_profile(points: Points) -> Array:
        return np.asarray(space.rows(points) / space.dimension**0.5)

    return _ProfileFeatures(evaluate_profile, _scan_profile(evaluate_profile, space, region))


_find_cached_basis_features = lru_cache(maxsize=4)(_find_basis_features)


def _find_noise_features(
    space: Space, region: Domain, variances: ProfileFunction
) -> _ProfileFeatures:
    """Return the log noise variance as a profile, and its local minima near narrow features.

    Minima in the same cell of a fine grid count once.
    """

    def evaluate_profile(points: Points) -> Array:
        return np.asarray(np.log(variances(points) + UNDERFLOW_FLOOR)[:, None])

    points = _scan_profile(evaluate_profile, space, region)
    # A scan point can lie off the minimum of a dip, where the variance is many times larger.
    radius = region.total_lengths * MIN_FEATURE_FRACTION ** (1 / region.input_count) / 2
    if len(points):
        points, _ = minimize_by_pattern_search(variances, region, points, radius)
    cells = points // (radius / 8 + UNDERFLOW_FLOOR)
    _, distinct_indices = np.unique(cells, return_index=True, axis=0)
    return _ProfileFeatures(evaluate_profile, points[distinct_indices])


def _scan_profile(profile: ProfileFunction, space: Space, region: Domain) -> Points:
    """Return the scan points at which `profile` has a prominent and abrupt local extremum.

    At most `_MAX_FEATURE_POINT_COUNT` points are returned: first the most prominent of each grid
    cell, and then the others by decreasing prominence.
    """
    grid_step = region.total_lengths / (choose_grid_counts(region, space.resolution) or 4)
    column_count = max(space.dimension, 16)
    points, lower, upper = region.locate_in_windows(build_scan_points(region))
    # The bounds move inward, because the value on a boundary can be isolated, as at a pole.
    lower = lower + ROUNDING_TOLERANCE * grid_step
    upper = upper - ROUNDING_TOLERANCE * grid_step
    directions = grid_step * np.random.default_rng(2).choice([-1, 1], points.shape)

    def compute_prominence(step_scale: float, indices: Array) -> Array:
        centers = points[indices]
        steps = step_scale * directions[indices]
        values = profile(centers)
        forward = values - profile((centers + steps).clip(lower[indices], upper[indices]))
        backward = values - profile((centers - steps).clip(lower[indices], upper[indices]))
        return np.asarray(np.vecdot(forward, backward))

    scores = np.zeros(len(points))
    for step_scale in _STEP_SCALES:
        prominence = apply_in_chunks(
            partial(compute_prominence, step_scale), np.arange(len(points)), column_count
        )
        indices = np.flatnonzero(prominence > _MIN_PROFILE_DIFFERENCE**2)
        if len(indices):
            double_step_prominence = apply_in_chunks(
                partial(compute_prominence, 2 * step_scale), indices, column_count
            )
            is_abrupt = double_step_prominence < _MAX_PROMINENCE_GROWTH * prominence[indices]
            scores[indices] = np.maximum(scores[indices], prominence[indices] * is_abrupt)
    ranked = points[np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]]
    # The best point of each cell comes first, so that one feature cannot exhaust the limit.
    cell_size = grid_step / (8 if region.input_count == 1 else 1)
    _, first_indices = np.unique(ranked // (cell_size + UNDERFLOW_FLOOR), axis=0, return_index=True)
    first_indices = np.sort(first_indices)
    prioritized = np.vstack([ranked[first_indices], np.delete(ranked, first_indices, 0)])
    return prioritized[:_MAX_FEATURE_POINT_COUNT]
