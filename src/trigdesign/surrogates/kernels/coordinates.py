"""Standardized Euclidean coordinates of points, in which stationary kernels measure distance."""

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain

# The mean and variance of the coordinates are those of a pool, or of this many random points.
_REFERENCE_POINT_COUNT = 4096
# A coordinate whose standard deviation is below this fraction of its magnitude is constant.
_MIN_RELATIVE_SPREAD = 1e-12


class StandardizedCoordinates:
    """The Euclidean embedding of `region`, with each coordinate scaled to a variance of 1.

    If the points of `space` are row indices, its basis replaces the embedding. Constant coordinates
    are dropped, unless all are constant.
    """

    def __init__(self, space: Space, region: Domain) -> None:
        has_indices = space.finite_points is not None
        self._embed_points = space.rows if has_indices else region.compute_euclidean_embedding
        count = len(region.points) if isinstance(region, PoolDomain) else _REFERENCE_POINT_COUNT
        reference_points = region.random(np.random.default_rng(0), count)
        means, spreads = compute_column_moments(self._embed_points(reference_points))
        self._columns = np.flatnonzero(np.isfinite(spreads)) if spreads.min() < np.inf else [0]
        self._means, self._spreads = means[self._columns], spreads[self._columns]
        #: The number of coordinates.
        self.count = len(self._columns)

    def transform_points(self, points: Points) -> Array:
        """Return the coordinates of `points`, with shape (len(points), count)."""
        coordinates = self._embed_points(points)[:, self._columns]
        return np.asarray((coordinates - self._means) / self._spreads)


def compute_column_moments(values: Array) -> tuple[Array, Array]:
    """Return the mean and the standard deviation of each column, with inf for a constant one."""
    spreads = values.std(0)
    is_varying = spreads > _MIN_RELATIVE_SPREAD * np.abs(values).max(0)
    return values.mean(0), np.where(is_varying, spreads, np.inf)


def compute_squared_distances(left: Array, right: Array) -> Array:
    """Return the squared distance between each row of `left` and each row of `right`."""
    distances = left @ (-2 * right.T)
    distances += compute_squared_norms(left)[:, None]
    distances += compute_squared_norms(right)
    return np.asarray(distances.clip(0, out=distances))


def evaluate_matern(scaled_distances: Array) -> Array:
    """Return the Matérn kernel of smoothness 5/2, (1 + r + r²/3)·exp(−r), at each r."""
    r = scaled_distances
    return np.asarray((1 + r * (1 + r / 3)) * np.exp(-r))
