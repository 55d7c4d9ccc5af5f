"""The column space of a model matrix, orthonormalized by QR factorization."""

from typing import override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, iter_chunk_slices, require_finite_array
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.measures.qr import find_constant_basis, orthonormalize_columns


class Features(Space):
    """The span of the columns of a model matrix, whose points are its row indices.

    Row indices start at 0. The inner product is the mean over the rows.

    Parameters
    ----------
    matrix : array_like of shape (row_count, dimension)
        The model matrix, with one row per candidate point. It must have full column rank.

    Attributes
    ----------
    transform : ndarray of shape (dimension, dimension)
        The map from the coefficients of a fit to the coefficients of the columns of `matrix`.

    Examples
    --------
    >>> td.design(td.Features([[1, -1], [1, 0], [1, 1]]), 4, criterion="D").points
    array([0, 0, 2, 2])
    """

    def __init__(self, matrix: ArrayLike) -> None:
        model_matrix = require_finite_array(matrix, "matrix")
        if model_matrix.ndim != 2 or not len(model_matrix) >= model_matrix.shape[1] > 0:
            raise InputError(
                "matrix must have a row for each point, a column for each parameter, and no fewer "
                f"rows than columns; its shape is {model_matrix.shape}"
            )
        row_count, column_count = model_matrix.shape
        require_memory(
            3 * model_matrix.size + 16 * column_count**2,
            f"a matrix of {row_count:,} by {column_count:,}",
        )
        row_blocks = [model_matrix[chunk] for chunk in iter_chunk_slices(row_count, column_count)]
        self.transform, _ = orthonormalize_columns(
            row_blocks,
            column_count,
            total_weight=row_count,
            format_error=lambda index: (
                f"matrix: column {index} is a combination of those before it"
            ),
        )
        self.constant_basis = find_constant_basis(row_blocks, self.transform)
        self._orthonormal_rows = model_matrix @ self.transform
        self.finite_points = np.arange(row_count, dtype=float)[:, None]
        self.domain = Domain(0, max(row_count - 1, 1))
        self.resolution = (column_count,)
        self.degrees = np.arange(column_count)

    @override
    def rows(self, points: Points) -> Array:
        """Return the rows of `matrix @ transform` at the row indices `points`, of shape (n, 1)."""
        return np.asarray(self._orthonormal_rows[self._require_row_indices(points, "a point")])

    @override
    def coerce_points(self, x: ArrayLike, name: str = "x") -> Points:
        """Return `x` with shape (n, 1), or raise `InputError` unless it holds valid row indices."""
        points = super().coerce_points(x, name)
        self._require_row_indices(points, name)
        return points

    @override
    def export_points(self, points: Points) -> Array:
        """Return `points` as integer row indices, with shape (len(points),)."""
        return points[:, 0].astype(int)

    def _require_row_indices(self, points: Points, name: str) -> Array:
        """Return `points` as integer row indices, or raise `InputError` if one is invalid."""
        x = points[:, 0]
        row_count = len(self._orthonormal_rows)
        is_invalid = (x != np.rint(x)) | (x < 0) | (x >= row_count)
        if is_invalid.any():
            raise InputError(
                f"{name} must be a number of a row, from 0 to {row_count - 1}, "
                f"not {x[is_invalid][0]:g}"
            )
        return x.astype(int)
