"""A generic prior for what a space omits on a pool: interactions and main effects, half each.

The interactions have an isotropic Matérn kernel. The main effect of a coordinate is a cosine series
in its rank, so skewed inputs are resolved where their rows are. Both are made orthogonal to the
space on the pool, where the sum has a mean square of 1.

Features hold the orthonormal basis φ, terms g, the main effects' functions, and the coordinates.
The projection removes g(x)·φ(z) + φ(x)·g(z) from the Matérn kernel.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points, apply_in_chunks, compute_squared_norms
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.surrogates.kernels.coordinates import StandardizedCoordinates
from trigdesign.surrogates.kernels.matern_projection import (
    MIN_OMITTED_VARIANCE,
    MaternProjection,
    compute_matern_covariances,
    count_projection_nodes,
)

# The Matérn length scale, relative to the root mean square norm of the coordinates.
_RELATIVE_LENGTH = 0.4
# The frequencies of a main effect. A term's variance decays as the square, as for Brownian motion.
_FREQUENCIES = np.arange(1, 7)


class PoolResidual:
    """The kernel on `pool`, for a `space` that is orthonormal on it."""

    def __init__(self, space: Space, pool: PoolDomain) -> None:
        self._space = space
        self._coordinates = StandardizedCoordinates(space, pool)
        self._length = _RELATIVE_LENGTH * np.sqrt(self._coordinates.count)
        nodes, weights = _sample_nodes(space, pool)
        rows, coordinates = space.rows(nodes), self._scale_points(nodes)
        self._projection = MaternProjection(rows, coordinates, weights)
        self._matern_variance = 0.5 / self._projection.omitted_variance
        self._rank_tables = [_tabulate_ranks(column, weights) for column in coordinates.T]
        effects = self._evaluate_main_effects(coordinates)
        self._effect_coefficients = self._projection.projector.T @ effects
        residuals = effects - rows @ self._effect_coefficients
        mean_square = float(weights @ compute_squared_norms(residuals))
        self._effect_scale = np.sqrt(0.5 / max(mean_square, MIN_OMITTED_VARIANCE))
        self._splits = np.cumsum([space.dimension, space.dimension, effects.shape[1]])

    def compute_features(self, points: Points) -> Array:
        """Return all that the kernel needs to know about `points`, one row for each."""
        rows, coordinates = self._space.rows(points), self._scale_points(points)
        terms = self._projection.compute_coefficient_covariances(coordinates)
        terms -= rows @ self._projection.coefficient_covariance / 2
        effects = self._evaluate_main_effects(coordinates) - rows @ self._effect_coefficients
        return np.hstack([rows, terms, self._effect_scale * effects, coordinates])

    def compute_covariances(self, left: Array, right: Array) -> Array:
        """Return the kernel between two sets of features."""
        left_rows, left_terms, left_effects, left_coordinates = np.hsplit(left, self._splits)
        rows, terms, effects, coordinates = np.hsplit(right, self._splits)
        matern = compute_matern_covariances(left_coordinates, coordinates)
        matern -= left_terms @ rows.T + left_rows @ terms.T
        return np.asarray(self._matern_variance * matern + left_effects @ effects.T)

    def compute_variances(self, features: Array) -> Array:
        """Return the diagonal of the kernel matrix."""
        rows, terms, effects, _ = np.hsplit(features, self._splits)
        matern = 1 - 2 * np.vecdot(rows, terms)
        return np.asarray(self._matern_variance * matern + compute_squared_norms(effects))

    def _scale_points(self, points: Points) -> Array:
        return np.asarray(self._coordinates.transform_points(points) / self._length)

    def _evaluate_main_effects(self, coordinates: Array) -> Array:
        columns = zip(coordinates.T, self._rank_tables, strict=True)
        ranks = np.column_stack([np.interp(column, *table) for column, table in columns])
        cosines = np.cos(np.pi * ranks[:, :, None] * _FREQUENCIES) / _FREQUENCIES
        return np.asarray(cosines.reshape(len(ranks), ranks.shape[1] * len(_FREQUENCIES)))


def _tabulate_ranks(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the distinct `values`, and the midpoints of their steps in the weighted CDF."""
    distinct_values, labels = np.unique(values, return_inverse=True)
    masses = np.bincount(labels, weights)
    return distinct_values, masses.cumsum() - masses / 2


def _sample_nodes(space: Space, pool: PoolDomain) -> tuple[Points, Array]:
    """Return the rows with equal weights, or for a large pool a fixed, weighted sample of them.

    Sampling by leverage keeps the rare rows on which a term depends, such as a rare category.
    """
    leverages = apply_in_chunks(
        lambda chunk: compute_squared_norms(space.rows(chunk)), pool.points, space.dimension
    )
    rates = (1 + leverages / space.dimension) / len(leverages)
    probabilities = np.minimum(count_projection_nodes(space) * rates, 1)
    is_node = np.random.default_rng(0).random(len(leverages)) < probabilities
    weights = 1 / probabilities[is_node]
    return pool.points[is_node], weights / weights.sum()
