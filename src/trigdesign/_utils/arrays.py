"""Array type aliases, array validation, chunked evaluation and small linear algebra routines."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.linalg import get_blas_funcs, get_lapack_funcs

from trigdesign._utils.errors import InputError

Array = NDArray[Any]
#: Sample points. Inside the package they always have shape (point_count, input_count).
Points = Array
#: A float for one series, or an array of shape (series_count,) for several.
ScalarOrPerSeries = Any

MACHINE_EPSILON = float(np.finfo(float).eps)
#: Replaces zero in a denominator or in the argument of a logarithm.
UNDERFLOW_FLOOR = 1e-300

# A chunk has at least this many rows, so that BLAS calls on it are efficient.
_MIN_CHUNK_ROW_COUNT = 512
# A chunk of short rows has about this many entries, which amortizes the overhead per call.
_CHUNK_ENTRY_COUNT = 2**16


def require_finite_array(
    values: ArrayLike, name: str, *, allow_complex: bool = False, allow_infinite: bool = False
) -> Array:
    """Return `values` as a float or complex array, copying only if the dtype changes.

    Parameters
    ----------
    values : array_like
        The input to validate.
    name : str
        The parameter name to use in error messages.
    allow_complex : bool
        Whether to accept complex entries.
    allow_infinite : bool
        Whether to accept infinite entries. NaN is always rejected.

    Raises
    ------
    InputError
        If an entry is masked, not numeric, or of a kind that is not allowed. For NaN and
        infinity, the message gives the first index along axis 0.
    """
    if isinstance(values, float) and math.isfinite(values):
        return np.array(values)
    if hasattr(values, "recordmask") and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; remove them")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "mM":
            raise TypeError("convert dates and durations to numbers first")
        array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}".replace("np.str_", "")) from None
    if array.dtype.kind == "c" and not allow_complex:
        raise InputError(f"{name} must be real, not complex")
    is_valid = ~np.isnan(array) if allow_infinite else np.isfinite(array)
    if not is_valid.all():
        index = np.argwhere(~np.atleast_1d(is_valid))[0, 0]
        raise InputError(f"{name} holds NaN or infinity, first at index {index}")
    return array


def iter_chunk_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield consecutive slices that cover `row_count` rows of `column_count` entries each.

    A slice covers about `_CHUNK_ENTRY_COUNT` entries, but at least `_MIN_CHUNK_ROW_COUNT` rows
    unless it is the last.
    """
    chunk_size = max(_MIN_CHUNK_ROW_COUNT, _CHUNK_ENTRY_COUNT // max(column_count, 1))
    for start in range(0, row_count, chunk_size):
        yield slice(start, min(start + chunk_size, row_count))


def apply_in_chunks(function: Callable[[Array], Array], items: Array, column_count: int) -> Array:
    """Return `function(items)`, evaluated on chunks along axis 0 to bound the peak memory.

    `function` must treat rows independently, and `column_count` is the width of its temporaries.
    It is called once even if `items` is empty, so that the result has the right shape.
    """
    chunks = iter_chunk_slices(len(items) or 1, column_count)
    return np.concatenate([function(items[chunk]) for chunk in chunks])


def compute_squared_norms(rows: Array) -> Array:
    """Return the squared Euclidean norms along the last axis, which are real for complex rows."""
    return np.asarray(np.vecdot(rows, rows).real)


def compute_squared_frobenius_norm(matrix: Array) -> float:
    """Return the sum of the squared moduli of all entries, without copying a contiguous array."""
    entries = matrix.ravel("K")
    return float(np.vdot(entries, entries).real)


@cache
def get_lapack_routine(name: str, dtype: np.dtype[Any]) -> Any:
    """Return SciPy's wrapper of a LAPACK routine, named without its type prefix ("potrf").

    SciPy is imported on the first call, since small fits and the linear-time recurrence do not
    need it.
    """
    return get_lapack_funcs(name, dtype=dtype)


@cache
def get_blas_routine(name: str, dtype: np.dtype[Any]) -> Any:
    """Return SciPy's wrapper of a BLAS routine, named without its type prefix ("gemm")."""
    return get_blas_funcs(name, dtype=dtype)


def count_leading_true(mask: Array) -> int:
    """Return the index of the first false entry of `mask`, or its length if all are true."""
    return int(np.argmin(np.r_[mask, False]))


def compute_qr_r_factor(matrix: Array) -> Array:
    """Return the upper triangular R of the reduced QR factorization, without forming Q."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def build_tensor_grid(axes: list[Array]) -> Points:
    """Return the Cartesian product of `axes`, one point per row, the last axis varying fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
