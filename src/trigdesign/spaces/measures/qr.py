"""Orthonormalization of the columns of a tall matrix, by QR factorization in blocks of rows.

Only the triangular factor R is kept (sequential tall-skinny QR), so the memory does not depend on
the row count. Unlike a Cholesky factorization of the Gram matrix, this does not square the
condition number.
"""

from collections.abc import Callable, Iterable

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, compute_qr_r_factor
from trigdesign._utils.errors import InputError

# A column within this relative distance of the span of the previous ones is linearly dependent.
_RANK_TOLERANCE = 1e-10


def update_r_factor(r_factor: Array, row_blocks: Iterable[Array]) -> Array:
    """Return the QR factor R of a matrix after appending `row_blocks` to it.

    `r_factor` is the previous factor. That of an empty matrix is zero, or has no rows.
    """
    for block in row_blocks:
        r_factor = compute_qr_r_factor(np.vstack([r_factor, block]))
    return r_factor


def find_constant_basis(row_blocks: Iterable[Array], transform: Array) -> Array:
    """Return the column c for which A·`transform`·c is 1 in every row of the matrix A.

    `row_blocks` holds the rows of A. The shape is (μ, 1), or (μ, 0) if there is no such column.
    """
    column_count = len(transform)
    r_factor = update_r_factor(
        np.zeros((0, column_count + 1)),
        (np.column_stack([block, np.ones(len(block))]) for block in row_blocks),
    )
    columns, ones = r_factor[:, :-1], r_factor[:, -1:]
    # Unit column norms make the rank cutoff of `lstsq` independent of the columns' units.
    column_norms = np.linalg.norm(columns, axis=0).clip(UNDERFLOW_FLOOR)
    coefficients = np.linalg.lstsq(columns / column_norms, ones)[0] / column_norms[:, None]
    if np.linalg.norm(columns @ coefficients - ones) > _RANK_TOLERANCE * np.linalg.norm(ones):
        return np.zeros((column_count, 0))
    return np.linalg.solve(transform, coefficients)


def build_orthogonal_contrasts(columns: Array) -> Array:
    """Return μ − k orthonormal rows that are orthogonal to the `columns`, of shape (μ, k)."""
    return np.linalg.qr(columns, mode="complete").Q[:, columns.shape[1] :].T


def orthonormalize_columns(
    row_blocks: Iterable[Array],
    column_count: int,
    total_weight: float,
    format_error: Callable[[int], str],
) -> tuple[Array, float]:
    """Return the Gram–Schmidt transform T of a matrix A, for which (AT)ᵀ(AT) = total_weight·I.

    Parameters
    ----------
    row_blocks : iterable of ndarray
        Consecutive blocks of rows of A, with at least `column_count` rows in total.
    column_count : int
        The number of columns of A.
    total_weight : float
        The divisor that turns a sum over the rows into a mean.
    format_error : callable
        The map from the index of the first linearly dependent column, if there is one, to the
        message of the `InputError`.

    Returns
    -------
    transform : ndarray of shape (column_count, column_count)
        T, which is upper triangular with a positive diagonal.
    condition_estimate : float
        The largest magnitude in T if the columns of A are first scaled to a mean square of 1.
    """
    r_factor = update_r_factor(np.zeros((0, column_count)), row_blocks) / np.sqrt(total_weight)
    column_norms = np.linalg.norm(r_factor, axis=0)
    is_dependent = np.abs(r_factor.diagonal()) <= _RANK_TOLERANCE * column_norms
    if is_dependent.any():
        raise InputError(format_error(int(is_dependent.argmax())))
    transform = np.linalg.inv(r_factor) * np.sign(r_factor.diagonal())
    return transform, float(np.abs(transform * column_norms[:, None]).max())
