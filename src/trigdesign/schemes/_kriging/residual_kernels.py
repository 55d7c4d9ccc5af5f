"""Generic priors for the part of a function that its space omits.

The function is φᵀb + r, where b has a nearly flat prior, and r is a Gaussian process with a kernel
k. The coefficients of its projection are b + E[φ·r]. Each kernel is scaled so that the part of r
outside the space has a mean square of 1. There are n candidate points and μ parameters.
"""

from abc import ABC, abstractmethod
from functools import singledispatch
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.base import Space
from trigdesign.spaces.distributions.univariate_bases import UnivariateBases
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.integration.quasi_monte_carlo import ReplicatedRule
from trigdesign.surrogates.kernels.coordinates import (
    StandardizedCoordinates,
    compute_squared_distances,
)
from trigdesign.surrogates.kernels.matern_projection import (
    MaternProjection,
    compute_matern_covariances,
    count_projection_nodes,
)
from trigdesign.surrogates.kernels.pool_residual import PoolResidual
from trigdesign.surrogates.kernels.spectral import (
    compute_term_variances,
    evaluate_product_diagonal,
    evaluate_product_kernel,
)

# Under a geometric spectrum, the space omits this fraction of the function's variance.
_OMITTED_FRACTION = 0.01
# The spectrum goes to twice the highest degree of the space plus this margin. Up to a limit, it
# also goes to twice the degree that the design would resolve on a grid.
_DEGREE_MARGIN, _MAX_GRID_DEGREE = 8, 50
# Its decay ends in an inverse square, from this fraction of the first omitted degree's variance.
# Without that tail, a design with many more points than parameters would repeat a few of them.
_TAIL_FRACTION = 0.05
# The decay is the first of these that omits that much. They are dense near 0 and near 1.
_DECAY_GRID = 1 / (1 + np.geomspace(1e3, 1e-4, 160))
# The length scale of a stationary kernel is this multiple of the root mean square distance to the
# nearest of μ random points, so that the space nearly resolves it.
_LENGTH_MULTIPLE = 0.4


class ResidualKernel(ABC):
    """The kernel k on the candidate points.

    Attributes
    ----------
    variances : ndarray of shape (n,)
        k(x, x) at each candidate.
    projections : ndarray of shape (n, μ)
        The covariance of r(x) with the coefficients E[φ·r].
    """

    variances: Array
    projections: Array

    @abstractmethod
    def compute_covariances(self, left_indices: Array, right_indices: Array | slice) -> Array:
        """Return k between two subsets of the candidates."""


class GeometricSpectrumKernel(ResidualKernel):
    """The product kernel in which a term's variance decays geometrically with its total degree.

    The basis, whose values at `points` are `rows`, consists of eigenfunctions of this kernel.
    """

    def __init__(
        self, bases: UnivariateBases, input_degrees: Array, points: Points, rows: Array
    ) -> None:
        total_degrees = input_degrees.sum(1)
        for decay in _DECAY_GRID:
            whole_variance = np.sum(decay**bases.degrees) ** bases.input_count - 1
            omitted_variance = whole_variance - np.sum(decay ** total_degrees[total_degrees > 0])
            if omitted_variance >= _OMITTED_FRACTION * whole_variance:
                break
        first_omitted = input_degrees.max() + 1
        tail = decay**first_omitted * (first_omitted / bases.degrees.clip(first_omitted)) ** 2
        spectrum = np.maximum(decay**bases.degrees, _TAIL_FRACTION * tail)
        omitted_variance += spectrum.sum() ** bases.input_count - 1 - whole_variance
        spectrum /= omitted_variance ** (1 / bases.input_count)
        self._spectra = np.tile(spectrum, (bases.input_count, 1))
        self._features = np.ascontiguousarray(bases.evaluate_functions(points))
        self.variances = evaluate_product_diagonal(self._spectra, self._features)
        self.projections = rows * compute_term_variances(bases, self._spectra, input_degrees)

    @override
    def compute_covariances(self, left_indices: Array, right_indices: Array | slice) -> Array:
        features = self._features
        return evaluate_product_kernel(
            self._spectra, features[:, left_indices], features[:, right_indices]
        )


class StationaryKernel(ResidualKernel):
    """The Matérn kernel in standardized coordinates, projected by quadrature over `region`."""

    def __init__(self, space: Space, region: Domain, points: Points) -> None:
        coordinates = StandardizedCoordinates(space, region)
        nodes, weights = ReplicatedRule(region, count_projection_nodes(space)).collect_nodes()
        node_coordinates = coordinates.transform_points(nodes)
        random_points = region.random(np.random.default_rng(0), space.dimension)
        centers = coordinates.transform_points(random_points)
        squared_spacing = weights @ compute_squared_distances(node_coordinates, centers).min(1)
        length = _LENGTH_MULTIPLE * np.sqrt(squared_spacing)
        self._coordinates = coordinates.transform_points(points) / length
        projection = MaternProjection(space.rows(nodes), node_coordinates / length, weights)
        self._variance = 1 / projection.omitted_variance
        self.variances = np.full(len(points), self._variance)
        self.projections = projection.compute_coefficient_covariances(self._coordinates)
        self.projections *= self._variance

    @override
    def compute_covariances(self, left_indices: Array, right_indices: Array | slice) -> Array:
        coordinates = self._coordinates
        correlations = compute_matern_covariances(
            coordinates[left_indices], coordinates[right_indices]
        )
        return np.asarray(self._variance * correlations)


class PoolResidualKernel(ResidualKernel):
    """A `PoolResidual`, which is orthogonal to the space."""

    def __init__(self, residual: PoolResidual, points: Points, parameter_count: int) -> None:
        self._residual = residual
        self._features = residual.compute_features(points)
        self.variances = residual.compute_variances(self._features)
        self.projections = np.zeros((len(points), parameter_count))

    @override
    def compute_covariances(self, left_indices: Array, right_indices: Array | slice) -> Array:
        features = self._features
        return self._residual.compute_covariances(features[left_indices], features[right_indices])


@singledispatch
def build_residual_kernel(
    region: Domain, space: Space, points: Points, rows: Array, size: int
) -> ResidualKernel:
    """Return the kernel at `points` of the sampling `region`, where the basis is `rows`.

    `size` is the number of points in the design.
    """
    error_region = space.error_region or space.domain
    if space.input_degrees is not None:
        degree = int(space.input_degrees.max())
        grid_degree = min(int(size ** (1 / space.input_count)), _MAX_GRID_DEGREE)
        bases = error_region.build_univariate_bases(
            max(2 * degree + _DEGREE_MARGIN, 2 * grid_degree)
        )
        # A distribution with heavy tails has too few polynomials to represent the omitted part.
        if bases and bases.existing_degree >= degree + _DEGREE_MARGIN:
            return GeometricSpectrumKernel(bases, space.input_degrees, points, rows)
    return StationaryKernel(space, error_region, points)


@build_residual_kernel.register
def _build_pool_kernel(
    region: PoolDomain, space: Space, points: Points, rows: Array, size: int
) -> ResidualKernel:
    return PoolResidualKernel(PoolResidual(space, region), points, space.dimension)
