"""Sherman-Morrison (Kalman) updates of the coefficient covariance C when samples are added.

A is the design matrix, μ the number of parameters, and J = tr C the integrated variance of the fit.
P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning.

For a sample with basis row φ and noise variance σ², and a criterion tr(CΓ), the terms are:

- covariance product: Cφ
- fit variance: φᵀCφ, the variance of the fitted value
- predictive variance: σ² + φᵀCφ
- gain vector: g = Cφ/√(σ² + φᵀCφ), so that the sample changes C to C − ggᵀ
- sensitivity: φᵀCΓCφ, where Γ is the criterion's Gram matrix

With the projector onto the null space of A for C, and σ² = 0, the same formulas are Gram-Schmidt
orthogonalization, and the predictive variance is the squared null-space residual ψ̃ of P2. See
"Updates" in docs/mathematics.md.
"""

import math
from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array, get_blas_routine, get_lapack_routine, iter_chunk_slices
from trigdesign.linalg.cholesky import RELATIVE_RIDGE

#: The maximum block size passed to LAPACK's blocked QR routines.
LAPACK_BLOCK_SIZE = 32


def compute_variance_increase(predictive_variance: Any, squared_null_residual: Any) -> Any:
    """Return the increase in J from a sample that increases the rank.

    This is P2 Theorem 1 with the erratum in docs/mathematics.md. The arguments are σ² + φᵀCφ and
    ψ̃, as floats or as arrays with one entry per candidate.
    """
    return predictive_variance / squared_null_residual


def compute_criterion_decrease(sensitivity: Any, predictive_variance: Any) -> Any:
    """Return the decrease in tr(CΓ) from a sample that does not increase the rank (P2 Theorem 1).

    The arguments are φᵀCΓCφ and σ² + φᵀCφ, as floats or as arrays with one entry per candidate.
    """
    return sensitivity / predictive_variance


def compute_gain_vector(covariance_product: Array, predictive_variance: float) -> Array:
    """Return g = Cφ/√(σ² + φᵀCφ), for which the updated covariance is C − ggᵀ."""
    return np.asarray(covariance_product / math.sqrt(predictive_variance))


def downdate_covariance_products(
    covariance_products: Array, rows: Array, gains: Array, columns: slice = slice(None)
) -> Array:
    """Return `rows` @ (C − GᵀG), given `covariance_products` = `rows` @ C.

    G is `gains`, with one gain vector per row. If the products and gains have more columns than
    `rows`, then `columns` selects those that correspond to the columns of `rows`.
    """
    return np.asarray(covariance_products - (rows @ gains[:, columns].T) @ gains)


def apply_gram_matrix(matrix: Array, gram_matrix: Array | None) -> Array:
    """Return `matrix` @ Γ in the dtype of `matrix`. A `gram_matrix` of None is the identity."""
    if gram_matrix is None:
        return matrix
    product: Array = matrix @ gram_matrix.astype(matrix.dtype, copy=False)
    return product


def subtract_product(matrix: Array, left: Array, right: Array) -> None:
    """Subtract `left @ right` from the Fortran-ordered `matrix` in place, without a temporary."""
    gemm = get_blas_routine("gemm", matrix.dtype)
    gemm(-1.0, left, right.T, 1.0, matrix, trans_b=1, overwrite_c=True)


def compute_sequential_gains(covariance: Array, rows: Array) -> Array:
    """Return the gain vectors of adding `rows` in order, as samples of unit noise variance.

    `rows` and the result G have shape (k, μ). The covariance after all k samples is C − GᵀG. A
    relative ridge of `RELATIVE_RIDGE` keeps the predictive covariance of the samples positive
    definite.
    """
    covariance_products = rows @ covariance
    predictive_covariance = covariance_products @ rows.T
    ridge = RELATIVE_RIDGE * predictive_covariance.trace()
    predictive_covariance.flat[:: len(rows) + 1] += 1 + ridge
    lower = np.linalg.cholesky(predictive_covariance)
    trtrs = get_lapack_routine("trtrs", lower.dtype)
    return np.asarray(trtrs(lower.T, covariance_products, trans=1)[0])


def update_covariance_factor(
    factor: Array, projections: Array, standard_deviations: Array
) -> tuple[Array, Array]:
    """Update F in C = FF* for k samples that do not increase the rank.

    This is the array form of the square-root Kalman filter. It uses orthogonal transformations
    only, so it remains accurate when J decreases by many orders of magnitude.

    Parameters
    ----------
    factor : ndarray of shape (μ, rank)
        The Fortran-ordered F, which is overwritten.
    projections : ndarray of shape (k, rank)
        The basis rows of the samples, multiplied by F.
    standard_deviations : ndarray of shape (k,)
        The standard deviations of their independent noise.

    Returns
    -------
    predictive_factor : ndarray of shape (k, k)
        The upper triangular R for which R*R is the predictive covariance of the samples.
    gains : ndarray of shape (μ, k)
        The gain vectors, as columns.
    """
    sample_count = len(standard_deviations)
    tpqrt = get_lapack_routine("tpqrt", factor.dtype)
    tpmqrt = get_lapack_routine("tpmqrt", factor.dtype)
    predictive_factor, reflectors, block_factors, _ = tpqrt(
        0, min(sample_count, LAPACK_BLOCK_SIZE), np.diag(standard_deviations), projections.conj().T
    )
    gains = np.zeros((len(factor), sample_count), factor.dtype, order="F")
    tpmqrt(
        0, reflectors, block_factors, gains, factor, side="R", overwrite_a=True, overwrite_b=True
    )
    return predictive_factor, gains


class CriterionDecreaseTracker:
    """Maintains the decrease in tr(CΓ) that each of n fixed candidates would give.

    Adding a sample costs O(nμ + μ²), where recomputing the decreases would cost O(nμ²).

    Parameters
    ----------
    rows : ndarray of shape (n, μ)
        The basis rows of the candidates.
    covariance : ndarray of shape (μ, μ)
        The initial C, which is not modified.
    gram_matrix : ndarray of shape (μ, μ), optional
        Γ. The default is the identity.
    """

    def __init__(self, rows: Array, covariance: Array, gram_matrix: Array | None = None) -> None:
        self._rows = rows
        self._covariance = covariance
        self._gram_matrix = gram_matrix
        self._fit_variances = np.empty(len(rows))
        self._sensitivities = np.empty(len(rows))
        for chunk in iter_chunk_slices(*rows.shape):
            products = rows[chunk] @ covariance
            self._fit_variances[chunk] = np.vecdot(products, rows[chunk])
            self._sensitivities[chunk] = np.vecdot(
                products, apply_gram_matrix(products, gram_matrix)
            )

    def compute_decreases(self, variances: Array | float = 1.0) -> Array:
        """Return the decrease for each candidate, of shape (n,), given its noise variance."""
        predictive_variances = variances + np.maximum(self._fit_variances, 0)
        return np.asarray(compute_criterion_decrease(self._sensitivities, predictive_variances))

    def add_sample(self, row: Array, variance: float = 1.0) -> None:
        """Update C and the decreases for a sample with basis `row` and noise `variance`."""
        product = self._covariance @ row
        gain = compute_gain_vector(product, variance + max(row @ product, 0))
        weighted_gain = gain if self._gram_matrix is None else self._gram_matrix @ gain
        # For each candidate φ, these are φᵀg and φᵀCΓg.
        gain_projections, cross_terms = (
            np.stack([gain, self._covariance @ weighted_gain]) @ self._rows.T
        )
        self._fit_variances -= gain_projections**2
        self._sensitivities += gain_projections * (
            gain_projections * (gain @ weighted_gain) - 2 * cross_terms
        )
        self._covariance = self._covariance - gain[:, None] * gain
