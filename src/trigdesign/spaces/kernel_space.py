"""The leading eigenfunctions of a kernel (its Karhunen–Loève basis), by the Nyström method.

The kernel matrix on quadrature nodes gives eigenvectors, which the kernel extends to functions. A
QR factorization on a finer rule makes these orthonormal.
"""

from collections.abc import Callable
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import eigh

from trigdesign._utils.arrays import Array, Points, apply_in_chunks, require_finite_array
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.spaces.base import Space
from trigdesign.spaces.custom import build_function_region, estimate_resolution
from trigdesign.spaces.integration.quasi_monte_carlo import REPLICATE_COUNT, ReplicatedRule
from trigdesign.spaces.measures.qr import orthonormalize_columns

#: The largest `dimension`, for which the eigenproblem takes some seconds.
MAX_KERNEL_DIMENSION = 1000
# The Nyström method has at least this many nodes, and this many per eigenfunction.
_MIN_NODE_COUNT = 1024
_NODES_PER_FUNCTION = 4
# The rule that orthonormalizes the functions has this many nodes.
_FINE_NODE_COUNT = 2**15
# An eigenfunction whose eigenvalue is below this fraction of the largest is mostly rounding error.
_MIN_RELATIVE_EIGENVALUE = 1e-13
# A kernel matrix is asymmetric or indefinite if it is so by more than this fraction of its trace.
_MATRIX_TOLERANCE = 1e-8


class KernelSpace(Space):
    """The span of the leading eigenfunctions of a positive semidefinite kernel.

    Among spaces of its dimension, it best approximates a random function with that covariance.

    Parameters
    ----------
    kernel : callable
        `kernel(x, z)`, for points of shape (m,) and (n,) on one input, and (m, input_count) and
        (n, input_count) on several. It returns the matrix of shape (m, n), or is an elementwise
        formula that broadcasts, such as `lambda x, z: np.exp(-abs(x - z))`.
    dimension : int
        The number of eigenfunctions, at most 1,000.
    region : (float, float) or sequence of (float, float)
        The box, as one (start, end) pair per input. The inputs are uniform on it.
    distribution : SciPy distribution or list of them, optional
        The distribution of one input, or of each. Its support replaces `region`.

    Attributes
    ----------
    eigenvalues : ndarray of shape (dimension,)
        In decreasing order. They are the variances of the random function's coefficients.

    Examples
    --------
    >>> td.KernelSpace(np.minimum, dimension=3, region=(0, 1)).eigenvalues.round(3).tolist()
    [0.405, 0.045, 0.016]
    """

    def __init__(
        self,
        kernel: Callable[[Array, Array], ArrayLike],
        dimension: int,
        region: ArrayLike | None = None,
        distribution: Any = None,
    ) -> None:
        if not callable(kernel):
            raise InputError(f"kernel must be a function of two arrays of points, not {kernel!r}")
        dimension = require_integer(dimension, "dimension", 1)
        if dimension > MAX_KERNEL_DIMENSION:
            raise InputError(f"dimension is {dimension:,}; the limit is {MAX_KERNEL_DIMENSION:,}")
        self.domain = build_function_region(region, distribution)
        self.degrees = np.arange(1, dimension + 1)  # Degree 0 would denote the constant.
        self.resolution = estimate_resolution(dimension, self.input_count)
        node_count = max(_MIN_NODE_COUNT, 1 << (_NODES_PER_FUNCTION * dimension - 1).bit_length())
        self._nodes, weights = ReplicatedRule(self.domain, node_count).collect_nodes()
        self._kernel = kernel
        self._is_elementwise = self._detect_elementwise_kernel()
        self.eigenvalues, eigenvectors = self._solve_eigenproblem(np.sqrt(weights))
        self._node_weights = eigenvectors * np.sqrt(weights)[:, None] / self.eigenvalues
        blocks = (
            self.rows(block.points) * np.sqrt(block.weights)[:, None]
            for block in ReplicatedRule(self.domain, _FINE_NODE_COUNT).iterate_blocks(1)
        )
        transform, _ = orthonormalize_columns(
            blocks,
            dimension,
            total_weight=REPLICATE_COUNT,
            format_error=lambda index: f"kernel has only {index} independent eigenfunctions",
        )
        self._node_weights = self._node_weights @ transform

    @override
    def rows(self, points: Points) -> Array:
        """Return the eigenfunctions, with shape (len(points), dimension)."""
        if not len(points):
            return np.zeros((0, self.dimension))
        return apply_in_chunks(
            lambda chunk: self._evaluate_kernel(chunk) @ self._node_weights,
            points,
            len(self._nodes),
        )

    def _detect_elementwise_kernel(self) -> bool:
        """Return whether the kernel fails to return a matrix for two lists of points."""
        x, z = self.export_points(self._nodes[:2]), self.export_points(self._nodes[:3])
        try:
            return np.shape(self._kernel(x, z)) != (2, 3)
        except ValueError:  # The two lengths do not broadcast.
            return True

    def _evaluate_kernel(self, points: Points) -> Array:
        """Return the kernel between `points` and the nodes."""
        x, z = self.export_points(points), self.export_points(self._nodes)
        result = self._kernel(x[:, None], z[None]) if self._is_elementwise else self._kernel(x, z)
        values = require_finite_array(result, "the result of kernel")
        if values.shape != (len(x), len(z)):
            raise InputError(
                f"kernel must return a value for each pair of points, of shape {(len(x), len(z))}, "
                f"not {values.shape}"
            )
        return values

    def _solve_eigenproblem(self, root_weights: Array) -> tuple[Array, Array]:
        """Return the leading eigenpairs of the weighted kernel matrix, after validating it."""
        matrix = self._evaluate_kernel(self._nodes) * np.outer(root_weights, root_weights)
        tolerance = _MATRIX_TOLERANCE * np.abs(matrix.diagonal()).sum()
        if np.abs(matrix - matrix.T).max() > tolerance / len(matrix):
            raise InputError("kernel is not symmetric: kernel(x, z) differs from kernel(z, x)")
        eigenvalues, eigenvectors = eigh(matrix, driver="evd")
        if eigenvalues[0] < -tolerance:
            raise InputError(
                f"kernel is not positive semidefinite: it has the eigenvalue {eigenvalues[0]:.3g}"
            )
        rank = np.count_nonzero(eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1])
        if rank < self.dimension:
            raise InputError(
                f"dimension is {self.dimension}, but only {rank} eigenvalues of kernel are above "
                "rounding error"
            )
        leading = slice(None, -self.dimension - 1, -1)
        return eigenvalues[leading], eigenvectors[:, leading]
