"""The projection of a Matérn kernel on a space, by weighted least squares on quadrature nodes.

With it, a process r that has this kernel splits into its part in the space, and the rest.
"""

import numpy as np

from trigdesign._utils.arrays import Array, apply_in_chunks
from trigdesign.spaces.base import Space
from trigdesign.surrogates.kernels.coordinates import compute_squared_distances, evaluate_matern

# The quadrature has at least this many nodes, and this many per parameter.
_MIN_NODE_COUNT = 1024
_NODES_PER_PARAMETER = 4
#: The omitted fraction of the variance is taken as at least this, for a pool that the space spans.
MIN_OMITTED_VARIANCE = 1e-3
# Basis functions that are combinations of others to within this fraction are dropped.
_RANK_TOLERANCE = 1e-10


class MaternProjection:
    """The projection on the columns of `node_rows`, the basis φ at nodes with `weights`.

    `node_coordinates` are those of the nodes, divided by the length scale.

    Attributes
    ----------
    projector : ndarray of shape (node_count, μ)
        The map from a row of values at the nodes to the coefficients of their projection.
    coefficient_covariance : ndarray of shape (μ, μ)
        The covariance of the coefficients of r's projection.
    omitted_variance : float
        The mean square of the rest of r, whose own is 1.
    """

    def __init__(self, node_rows: Array, node_coordinates: Array, weights: Array) -> None:
        root_weights = np.sqrt(weights)[:, None]
        self._node_coordinates = node_coordinates
        self.projector = np.linalg.pinv(node_rows * root_weights, _RANK_TOLERANCE).T * root_weights
        node_covariances = self.compute_coefficient_covariances(node_coordinates)
        self.coefficient_covariance = self.projector.T @ node_covariances
        retained_variance = weights @ np.vecdot(node_rows, node_covariances)
        self.omitted_variance = float(max(1 - retained_variance, MIN_OMITTED_VARIANCE))

    def compute_coefficient_covariances(self, coordinates: Array) -> Array:
        """Return the covariance of r at each point with the coefficients of its projection."""
        return apply_in_chunks(
            lambda chunk: (
                compute_matern_covariances(chunk, self._node_coordinates) @ self.projector
            ),
            coordinates,
            len(self._node_coordinates),
        )


def compute_matern_covariances(left: Array, right: Array) -> Array:
    """Return the kernel between two sets of coordinates that are divided by the length scale."""
    return evaluate_matern(np.sqrt(compute_squared_distances(left, right)))


def count_projection_nodes(space: Space) -> int:
    """Return the number of nodes for a projection on `space`, which is a power of two."""
    return max(_MIN_NODE_COUNT, 1 << (_NODES_PER_PARAMETER * space.dimension - 1).bit_length())
