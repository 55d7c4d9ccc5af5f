"""Lagrange basis functions of a Haar space on one input, evaluated to full relative accuracy.

Every value is a product of gaps between points (`Space.compute_lagrange_factors`), so there is no
cancellation however closely the points cluster. Products are computed as sums of logarithms with
separate signs, which cannot overflow. Nodes are selected in weighted Leja order, which keeps the
basis functions small at the other points.

J is the integrated variance of the fit, and μ the number of parameters. In a Haar space, any μ
distinct points determine the function.

See docs/mathematics.md, "Computing J".
"""

from functools import lru_cache

import numpy as np

from trigdesign._utils.arrays import Array, compute_qr_r_factor
from trigdesign.spaces.base import Space

# Logarithms are clipped to this. Its exponential squares to inf, so an overflowing J is inf.
_MAX_LOG = 400.0
# Values with a smaller logarithm become zero, since subnormal numbers slow every later product.
_MIN_LOG = -300.0
# Replaces a zero gap or variance before its logarithm is taken. It is far too small to change J.
_ZERO_SUBSTITUTE = 1e-305
# The Leja selection tabulates all pairwise gaps, which is faster than one row per step, if there
# are at most this many points per selected point...
_MAX_TABULATED_RATIO = 3
# ...or at most this many points in all.
_MAX_TABULATED_COUNT = 512


def compute_signed_log_gaps(space: Space, first: Array, second: Array) -> tuple[Array, Array]:
    """Return log|gap| and sign(gap) for all pairs, each of shape (len(first), len(second)).

    |gap| is clipped from below at `_ZERO_SUBSTITUTE`, so every logarithm is finite.
    """
    gaps = space.compute_lagrange_factors(first, second)
    signs = np.copysign(1.0, gaps)
    np.abs(gaps, out=gaps)
    np.maximum(gaps, _ZERO_SUBSTITUTE, out=gaps)
    return np.log(gaps, out=gaps), signs


def convert_from_signed_logs(logs: Array, signs: Array) -> Array:
    """Return `signs`·exp(`logs`), stored in `logs`.

    A logarithm up to `_MIN_LOG` gives zero, and one above `_MAX_LOG` is clipped.
    """
    signs = signs * (logs > _MIN_LOG)
    logs.clip(_MIN_LOG, _MAX_LOG, out=logs)
    np.exp(logs, out=logs)
    return np.asarray(np.multiply(logs, signs, out=logs))


@lru_cache(maxsize=4)
def build_norm_quadrature(space: Space) -> tuple[Array, Array]:
    """Return the μ nodes and square-root weights of a rule that is exact for norms in `space`."""
    points, weights = space.domain.build_quadrature_rule([space.dimension])
    return points[:, 0], np.sqrt(weights)


def select_leja_indices(space: Space, x: Array, node_count: int, log_weights: Array) -> Array:
    """Return the indices of the first `node_count` points of `x` in weighted Leja order.

    Each point maximizes its entry of `log_weights` plus the sum of its log gaps to the points that
    were selected before it.
    """
    scores = log_weights.copy()
    selected_indices = np.empty(node_count, int)
    log_gap_table = None
    if len(x) <= max(_MAX_TABULATED_RATIO * node_count, _MAX_TABULATED_COUNT):
        log_gap_table = compute_signed_log_gaps(space, x, x)[0]
    for step in range(node_count):
        best_index = scores.argmax()
        selected_indices[step] = best_index
        if log_gap_table is None:
            scores += compute_signed_log_gaps(space, x[[best_index]], x)[0][0]
        else:
            scores += log_gap_table[best_index]
        scores[best_index] = -np.inf
    return selected_indices


class LagrangeBasis:
    """The Lagrange basis on μ nodes that are selected from `x` in weighted Leja order.

    The basis functions are of moderate size at all of `x`, so least squares in this basis is well
    conditioned. All ill-conditioning is confined to `orthonormal_transform`.

    Parameters
    ----------
    space : Space
        A Haar space on one input.
    x : ndarray of shape (n,)
        At least μ distinct points.
    variances : ndarray of shape (n,)
        The noise variance at each point. Precise points are preferred as nodes.

    Attributes
    ----------
    nodes : ndarray of shape (μ,)
        The selected points.
    orthonormal_transform : ndarray of shape (μ, μ)
        Maps coefficients in this basis to coefficients in an orthonormal one: the Lagrange basis of
        the quadrature nodes, normalized.
    """

    def __init__(self, space: Space, x: Array, variances: Array) -> None:
        self._space = space
        log_weights = -np.log(np.maximum(variances, _ZERO_SUBSTITUTE)) / 2
        self.nodes = x[select_leja_indices(space, x, space.dimension, log_weights)]
        logs, signs = _compute_pairwise_log_gaps(space, self.nodes)
        # The denominators of Lagrange's formula: each node's product of gaps to the others.
        self._denominator_logs = logs.sum(1)
        self._denominator_signs = signs.prod(1)
        grid, sqrt_weights = build_norm_quadrature(space)
        self.orthonormal_transform = self.evaluate_basis(grid[:, None]) * sqrt_weights[:, None]

    def compute_space_transform(self) -> tuple[Array, float]:
        """Return the matrix that maps coefficients to the space's basis, and its log |det|.

        The determinant comes from Vandermonde's formula, so it is accurate at any condition number.
        """
        grid, sqrt_weights = build_norm_quadrature(self._space)
        rotation = self._space.rows(grid[:, None]).T * sqrt_weights
        grid_logs = _compute_pairwise_log_gaps(self._space, grid)[0]
        # Both sums count each pair of points twice.
        log_vandermonde_ratio = (grid_logs.sum() - self._denominator_logs.sum()) / 2
        log_determinant = float(log_vandermonde_ratio + np.log(sqrt_weights).sum())
        return rotation @ self.orthonormal_transform, log_determinant

    def evaluate_basis(self, points: Array) -> Array:
        """Return the basis functions at `points` of shape (m, 1), as a matrix of shape (m, μ)."""
        logs, signs = compute_signed_log_gaps(self._space, points[:, 0], self.nodes)
        np.subtract(logs.sum(1)[:, None], logs, out=logs)
        logs -= self._denominator_logs
        signs *= signs.prod(1)[:, None]
        signs *= self._denominator_signs
        return convert_from_signed_logs(logs, signs)


def compute_inverse_lq_factor(space: Space, x: Array) -> Array:
    """Return L⁻¹, where A = LQ is the design matrix of at most μ distinct points `x`.

    Each leading block of the result, of shape (len(x), len(x)), is accurate in norm.

    The Lagrange functions of all μ nodes are tabulated on the quadrature grid, and eliminated from
    the last to the first by Gaussian elimination with row pivoting. Each step exchanges a node for
    a grid point, so every entry of both factors is again the value of a Lagrange function, and is
    computed as a product of gaps. The left factor is well conditioned, and its QR factorization
    makes the result orthonormal.
    """
    parameter_count = space.dimension
    point_count = len(x)
    nodes = _pad_with_leja_points(space, x)
    grid, sqrt_weights = build_norm_quadrature(space)
    grid_node_logs, grid_node_signs = compute_signed_log_gaps(space, grid, nodes)
    grid_logs, grid_signs = _compute_pairwise_log_gaps(space, grid)

    # Row k becomes, up to a constant, the Lagrange function of node k on the grid after the later
    # nodes have been exchanged for pivots. It starts as the product of gaps to the earlier nodes.
    logs = (grid_node_logs.cumsum(1) - grid_node_logs).T.copy()
    signs = (grid_node_signs.cumprod(1) * grid_node_signs).T.copy()
    # For each grid point, its square-root weight times its gaps to the pivots chosen so far.
    pivot_gap_logs = np.log(sqrt_weights)
    pivot_gap_signs = np.ones(parameter_count)
    pivots = np.empty(parameter_count, int)
    for node in reversed(range(parameter_count)):
        logs[node] += pivot_gap_logs
        signs[node] *= pivot_gap_signs
        pivot = logs[node].argmax()
        pivots[node] = pivot
        pivot_gap_logs += grid_logs[pivot]
        pivot_gap_logs[pivot] = -np.inf
        pivot_gap_signs *= grid_signs[:, pivot]
    pivot_entries = np.arange(parameter_count), pivots
    pivot_logs = logs[pivot_entries][:, None]
    pivot_signs = signs[pivot_entries][:, None]
    left_factor = convert_from_signed_logs(logs - pivot_logs, signs * pivot_signs)
    leading_block = np.s_[:point_count, :point_count]
    left_triangle = compute_qr_r_factor(left_factor[::-1].T)[::-1, ::-1][leading_block]

    # Entry (k, i) of the right factor is the Lagrange function of node i at pivot k, for the set of
    # the nodes up to k and the later pivots.
    pivot_node_logs = grid_node_logs[pivots]
    pivot_node_signs = grid_node_signs[pivots]
    node_logs, node_signs = _compute_pairwise_log_gaps(space, nodes)
    logs = (
        pivot_logs
        + pivot_node_logs.diagonal()[:, None]
        - pivot_node_logs[::-1].cumsum(0)[::-1]
        - node_logs.cumsum(1).T
    )
    signs = (
        pivot_signs * pivot_node_signs.diagonal()[:, None] * pivot_node_signs[::-1].cumprod(0)[::-1]
    )
    signs *= node_signs.cumprod(1).T * (-1.0) ** np.arange(parameter_count)[::-1, None]
    right_factor = np.tril(convert_from_signed_logs(logs, signs)[leading_block])
    return np.asarray(left_triangle @ right_factor)


def _pad_with_leja_points(space: Space, x: Array) -> Array:
    """Return `x` extended to μ points, by continuing it in Leja order on a grid of 2μ points."""
    missing_count = space.dimension - len(x)
    if missing_count <= 0:
        return x
    grid = space.domain.build_grid([2 * space.dimension])[:, 0]
    log_gap_products = compute_signed_log_gaps(space, grid, x)[0].sum(1)
    return np.concatenate(
        [x, grid[select_leja_indices(space, grid, missing_count, log_gap_products)]]
    )


def _compute_pairwise_log_gaps(space: Space, nodes: Array) -> tuple[Array, Array]:
    """Return the signed log gaps among `nodes`, with the factor 1 on the diagonal."""
    logs, signs = compute_signed_log_gaps(space, nodes, nodes)
    np.fill_diagonal(logs, 0)
    np.fill_diagonal(signs, 1)
    return logs, signs
