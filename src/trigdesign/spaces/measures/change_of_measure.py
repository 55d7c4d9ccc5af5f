"""Orthonormalization of a space with respect to another measure: a pool of points or a subregion.

The weighted design matrix is reduced to its QR factor, whose singular value decomposition reveals
the rank. At full rank the result is the symmetric (Löwdin) orthonormalization, which is the
orthonormal basis nearest to the original one. Ill-conditioned polynomial bases on a pool use
`ArnoldiBasis` instead.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, Points, iter_chunk_slices
from trigdesign._utils.errors import require_memory
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.measures.qr import update_r_factor
lazy from trigdesign.spaces.integration.quasi_monte_carlo import ReplicatedRule
lazy from trigdesign.spaces.measures.arnoldi import ArnoldiBasis

# A singular value below this fraction of the largest is zero up to rounding error.
_RANK_TOLERANCE = 1e-9
# A rule has twice the resolution per input, to integrate products, plus a margin of this size.
_SMOOTH_EXTRA_NODE_COUNT = 16
# The margin is larger for a basis whose resolution is unreliable.
_NONSMOOTH_EXTRA_NODE_COUNT = 512
# On more inputs a tensor-product rule is too large, and quasi-Monte Carlo replaces it.
_MAX_TENSOR_INPUT_COUNT = 3
# The size of that quasi-Monte Carlo rule, which must be a power of two.
_QMC_NODE_COUNT = 2**16
# Above this condition number QR loses too many digits, so polynomials use the Arnoldi recurrence.
_MAX_POLYNOMIAL_CONDITION = 1e6


class OrthonormalizedSpace(Space):
    """The functions of a space, in a basis that is orthonormal under a discrete measure.

    Combinations of functions that vanish at all points, with a singular value of at most
    `_RANK_TOLERANCE` times the largest, are dropped, so the dimension may decrease.

    Parameters
    ----------
    space : Space
        The original space.
    points : ndarray of shape (n, input_count)
        The support of the measure.
    weights : ndarray of shape (n,), optional
        The mass of each point. The default is 1/n.

    Attributes
    ----------
    condition_number : float
        The condition number of the original weighted design matrix. Rounding errors in the original
        basis are amplified by this factor.
    """

    def __init__(self, space: Space, points: Points, weights: Array | None = None) -> None:
        self._space = space
        self.domain = space.domain
        self.resolution = space.resolution
        self.is_smooth = space.is_smooth
        self.is_bounded = space.is_bounded
        self.finite_points = space.finite_points
        dimension = space.dimension
        require_memory(6 * dimension**2, f"a space of {dimension:,} parameters")
        if weights is None:
            weights = np.full(len(points), 1 / len(points))
        sqrt_weights = np.sqrt(weights)
        blocks = (
            space.rows(points[chunk]) * sqrt_weights[chunk, None]
            for chunk in iter_chunk_slices(len(points), dimension)
        )
        # A square initial factor keeps R square if there are fewer points than functions.
        r_factor = update_r_factor(np.zeros((dimension, dimension)), blocks)
        _, singular_values, right_vectors = np.linalg.svd(r_factor)
        largest, smallest = singular_values[0], singular_values[-1]
        self.condition_number = float(largest / max(smallest, UNDERFLOW_FLOOR * largest))
        is_nonzero = singular_values > _RANK_TOLERANCE * largest
        self._transform = right_vectors[is_nonzero].T / singular_values[is_nonzero]
        if is_nonzero.all():
            # The symmetric transform approximately preserves the degree of each basis function.
            self._transform = self._transform @ right_vectors
        self.degrees = space.degrees[: is_nonzero.sum()]

    @override
    def rows(self, points: Points) -> Array:
        return np.asarray(self._space.rows(points) @ self._transform)

    @override
    def export_points(self, points: Points) -> Array:
        return self._space.export_points(points)


def orthonormalize_on_points(space: Space, points: Points) -> Space:
    """Return the restriction of `space` to `points`, orthonormal in the mean over them.

    Its dimension is the numerical rank of the design matrix at `points`. A polynomial space whose
    condition number exceeds `_MAX_POLYNOMIAL_CONDITION` gives an `ArnoldiBasis`.
    """
    orthonormalized = OrthonormalizedSpace(space, points)
    if space.exponents is not None and orthonormalized.condition_number > _MAX_POLYNOMIAL_CONDITION:
        return ArnoldiBasis(space, points)
    return orthonormalized


def orthonormalize_on_region(space: Space, region: Domain) -> Space:
    """Return the functions of `space`, orthonormal under the measure of `region`.

    If `region` equals `space.error_region`, the result is `space` itself.
    """
    error_region = space.error_region
    if (
        error_region
        and error_region.is_uniform == region.is_uniform
        and np.array_equal([error_region.lower, error_region.upper], [region.lower, region.upper])
    ):
        return space
    points, weights = _build_region_rule(space, region)
    return OrthonormalizedSpace(space, points, weights)


def _build_region_rule(space: Space, region: Domain) -> tuple[Points, Array]:
    """Return nodes and weights that average products of basis functions over `region`.

    The shapes are (n, input_count) and (n,), and the weights sum to 1. The rule is a tensor product
    in each window, or quasi-Monte Carlo under a distribution and on many inputs.
    """
    if space.input_count > _MAX_TENSOR_INPUT_COUNT or not region.is_uniform:
        return ReplicatedRule(region, _QMC_NODE_COUNT).collect_nodes()
    extra_node_count = _SMOOTH_EXTRA_NODE_COUNT if space.is_smooth else _NONSMOOTH_EXTRA_NODE_COUNT
    extra_nodes_per_input = round(extra_node_count ** (1 / space.input_count))
    counts = [extra_nodes_per_input + 2 * count for count in space.resolution]
    if not region.is_restricted:
        return region.build_quadrature_rule(counts)
    window_rules = [
        Domain(lower, upper).build_quadrature_rule(counts)
        for lower, upper in zip(region.lower, region.upper, strict=True)
    ]
    points, weights = map(np.concatenate, zip(*window_rules, strict=True))
    window_lengths = (region.upper - region.lower)[:, 0] + UNDERFLOW_FLOOR
    weights = weights * window_lengths.repeat(counts[0])
    return points, weights / weights.sum()
