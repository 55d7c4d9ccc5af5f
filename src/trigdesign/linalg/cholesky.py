"""Weighted least squares by the normal equations and a Cholesky factorization.

This is the fastest solver, but forming the information matrix A*WA squares the condition number.
It is therefore used only for independent noise with positive variances and a well-conditioned
design; otherwise callers use `qr` instead. See Golub and Van Loan (2013), section 5.3.

A is the design matrix of m samples and μ parameters, W the diagonal matrix of weights proportional
to the reciprocal noise variances, and y the observed values. P1 is Sugiyama and Ogawa's paper on
optimal sampling in trigonometric polynomial spaces.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import (
    Array,
    Points,
    ScalarOrPerSeries,
    compute_squared_frobenius_norm,
    compute_squared_norms,
    get_lapack_routine,
    iter_chunk_slices,
)
from trigdesign._utils.errors import require_memory
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import TIGHT_FRAME_TOLERANCE, Space

# The largest condition number of A*WA at which the solution has ten correct digits.
_MAX_CONDITION_NUMBER = 1e4
#: A ridge of this relative size prevents rounding errors from making a matrix indefinite.
RELATIVE_RIDGE = 1e-13
# A diagonal entry below this fraction of the trace counts as zero, so that C² cannot overflow.
_MIN_RELATIVE_DIAGONAL = 1e-100
# Below this parameter count, importing SciPy would take far longer than the fit.
_MIN_SCIPY_PARAMETER_COUNT = 48


class CholeskySolution(NamedTuple):
    """A weighted least squares solution of full rank."""

    #: F, of shape (μ, μ), with covariance C = FFᵀ. A float denotes that multiple of the identity.
    covariance_factor: Array | float
    #: The estimates, of shape (μ,) or (μ, series_count). They are zero if there are no values.
    coefficients: Array
    #: The sum of squares of the fitted values, weighted by the reciprocal noise variances.
    explained_sum_of_squares: ScalarOrPerSeries


def compute_inverse_cholesky_factor(information: Array, without_scipy: bool = False) -> Array:
    """Return the upper triangular F for which FFᵀ is the inverse of `information`.

    `without_scipy` uses NumPy only, which avoids the import of SciPy. Raises `LinAlgError` unless
    `information` is positive definite.
    """
    if without_scipy:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(information)).T)
    upper, info = get_lapack_routine("potrf", information.dtype)(information.T)
    if info:
        raise np.linalg.LinAlgError
    return np.asarray(get_lapack_routine("trtri", upper.dtype)(upper, overwrite_c=True)[0])


def invert_with_ridge(information: Array) -> Array:
    """Return the inverse of `information` after adding a relative ridge to it in place.

    The result is finite for a singular design too, so that a search can start from one. If the
    ridge does not make `information` positive definite, or a diagonal entry is negligible,
    `build_ridge_matrix` is added to a copy too.
    """
    information.flat[:: len(information) + 1] *= 1 + RELATIVE_RIDGE
    diagonal = information.diagonal()
    if diagonal.min(initial=np.inf) < _MIN_RELATIVE_DIAGONAL * diagonal.sum():
        information = information + build_ridge_matrix(information)
    try:
        factor = compute_inverse_cholesky_factor(information)
    except np.linalg.LinAlgError:
        factor = compute_inverse_cholesky_factor(information + build_ridge_matrix(information))
    return np.asarray(factor @ factor.T)


def build_ridge_matrix(information: Array) -> Array:
    """Return a small multiple of the identity whose addition makes `information` invertible.

    The multiple is 10·`RELATIVE_RIDGE` times the trace, with 1 in place of a trace of 0.
    """
    return np.asarray(10 * RELATIVE_RIDGE * (information.trace() or 1) * np.eye(len(information)))


def solve_normal_equations(
    space: Space, points: Points, noise: PerSampleNoise, values: Array | None = None
) -> CholeskySolution | None:
    """Return the weighted least squares solution, or None if this solver would be inaccurate.

    If A*A = m·I, no factorization is needed and the coefficients are A*y/m (P1 Theorem 4).

    Parameters
    ----------
    space : Space
        The function space, of dimension μ.
    points : ndarray of shape (m, input_count)
        The sample points.
    noise : PerSampleNoise
        The noise of the samples.
    values : ndarray of shape (m,) or (m, series_count), optional
        The real or complex observations. They are not needed for the covariance.

    Returns
    -------
    CholeskySolution or None
        None if the noise is correlated, a variance is zero, or A*WA is singular or ill-conditioned.
    """
    parameter_count = space.dimension
    if not noise.is_independent or len(points) < parameter_count or not noise.variances.all():
        return None
    # The weights are scaled to a maximum of 1, and the results are scaled back.
    min_variance = noise.variances.min()
    weights = min_variance / noise.variances
    real_values = None if values is None else values.real
    information, right_side = _assemble_normal_equations(space, points, weights, real_values)
    if values is not None and values.dtype.kind == "c":
        _, imaginary_right_side = _assemble_normal_equations(space, points, weights, values.imag)
        right_side = right_side + 1j * imaginary_right_side
    if isinstance(information, float):
        return CholeskySolution(
            covariance_factor=float(np.sqrt(min_variance / information)),
            coefficients=right_side.T / information,
            explained_sum_of_squares=(
                compute_squared_norms(right_side) / (min_variance * information)
            ),
        )
    try:
        factor = compute_inverse_cholesky_factor(
            information, without_scipy=parameter_count < _MIN_SCIPY_PARAMETER_COUNT
        )
    except np.linalg.LinAlgError:
        return None
    if not _is_well_conditioned(information, factor):
        return None
    whitened_right_side = right_side @ factor
    return CholeskySolution(
        covariance_factor=factor * np.sqrt(min_variance),
        coefficients=factor @ whitened_right_side.T,
        explained_sum_of_squares=compute_squared_norms(whitened_right_side) / min_variance,
    )


def is_tight_design(space: Space, points: Points, noise: PerSampleNoise) -> bool:
    """Return whether `space` can show, without forming A*WA, that it is a multiple of I.

    It is False for correlated noise, a zero noise variance, or fewer than μ points.
    """
    if len(points) < space.dimension or not noise.is_independent or not noise.variances.all():
        return False
    return bool(space.is_tight_frame(points, noise.variances.min() / noise.variances))


def require_dense_matrix_memory(space: Space, message_suffix: str = "") -> None:
    """Raise `InputError` if the μ × μ arrays of a dense solver would exceed the memory limit.

    `message_suffix` follows the description of the space in the error message.
    """
    description = f"a space of {space.dimension:,} parameters{message_suffix}"
    require_memory(16 * space.dimension**2, description)


def _is_well_conditioned(information: Array, inverse_factor: Array) -> bool:
    """Return whether an upper bound on the condition number is below `_MAX_CONDITION_NUMBER`."""
    max_inverse_norm = _MAX_CONDITION_NUMBER / np.abs(information).sum(1).max()
    # The trace bounds the norm of the inverse cheaply, and its largest row sum more tightly.
    return bool(
        compute_squared_frobenius_norm(inverse_factor) < max_inverse_norm
        or np.abs(inverse_factor @ inverse_factor.T).sum(1).max() < max_inverse_norm
    )


def _assemble_normal_equations(
    space: Space, points: Points, weights: Array, values: Array | None
) -> tuple[Array | float, Array]:
    """Return A*WA, as a float if it is a multiple of the identity, and (A*Wy)ᵀ for real y.

    The second result has shape (μ,) or (series_count, μ), and is zero if `values` is None.
    """
    series_shape = () if values is None else values.shape[1:]
    if not series_shape:
        fast_result = space.compute_normal_equations(points, weights, values)
        if fast_result is not None:
            return fast_result
    require_dense_matrix_memory(space)
    parameter_count = space.dimension
    information = np.zeros((parameter_count, parameter_count))
    right_side = np.zeros((*series_shape, parameter_count))
    sqrt_weights = None if weights.min() == 1 else np.sqrt(weights)
    for chunk in iter_chunk_slices(len(points), parameter_count):
        rows = space.rows(points[chunk])
        if values is not None:
            right_side += (values[chunk].T * weights[chunk]) @ rows
        if sqrt_weights is not None:
            rows = rows * sqrt_weights[chunk, None]
        information += rows.T @ rows
    total_weight = float(weights.sum())
    max_difference = np.abs(information - total_weight * np.eye(parameter_count)).max()
    if max_difference <= TIGHT_FRAME_TOLERANCE * total_weight:
        return total_weight, right_side
    return information, right_side
