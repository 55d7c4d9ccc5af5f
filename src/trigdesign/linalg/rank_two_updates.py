"""Rank-two updates of the covariance C when one sample is exchanged for another (Fedorov, 1972).

Replacing the leaving row ψ by the entering row φ changes the information matrix C⁻¹ by φφᵀ − ψψᵀ,
and the Woodbury identity gives the new C. The rows must be real and scaled to unit noise variance.
The exchange searches use these formulas to evaluate swaps without refactorizing.

μ is the number of parameters, and Γ the Gram matrix of a criterion tr(CΓ).
"""

from typing import Any, override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.linalg.rank_one_updates import apply_gram_matrix, subtract_product


class ExchangeUpdates:
    """The effects of all swaps of one leaving row ψ for one entering row φ.

    Results broadcast to shape (leaving_count, entering_count).

    Parameters
    ----------
    covariance : ndarray of shape (μ, μ)
        C before the swap.
    leaving_rows : ndarray of shape (leaving_count, μ)
        Rows of the current design.
    entering_rows : ndarray of shape (entering_count, μ)
        Rows of the candidates.

    Attributes
    ----------
    addition_ratio : ndarray of shape (entering_count,)
        1 + φᵀCφ, the factor on det C⁻¹ from only adding φ.
    removal_ratio : ndarray of shape (leaving_count, 1)
        1 − ψᵀCψ, the factor on det C⁻¹ from only removing ψ.
    cross_covariance : ndarray of shape (leaving_count, entering_count)
        ψᵀCφ.
    determinant_ratio : ndarray of shape (leaving_count, entering_count)
        The factor on det C⁻¹ from the swap. It is zero if the new design is singular.
    """

    def __init__(self, covariance: Array, leaving_rows: Array, entering_rows: Array) -> None:
        self.covariance = covariance
        self._leaving_products = leaving_rows @ covariance
        self._entering_products = entering_rows @ covariance
        self._set_ratios(
            np.vecdot(self._entering_products, entering_rows),
            np.vecdot(self._leaving_products, leaving_rows)[:, None],
            self._leaving_products @ entering_rows.T,
        )

    def compute_sensitivities(self, gram_matrix: Array | None) -> tuple[Any, Any, Any]:
        """Return φᵀCΓCφ, ψᵀCΓCψ and ψᵀCΓCφ. A `gram_matrix` Γ of None is the identity.

        Their shapes are (entering_count,), (leaving_count, 1) and (leaving_count, entering_count).
        """
        weighted_leaving = apply_gram_matrix(self._leaving_products, gram_matrix)
        entering_sensitivity = np.vecdot(
            self._entering_products, apply_gram_matrix(self._entering_products, gram_matrix)
        )
        leaving_sensitivity = np.vecdot(self._leaving_products, weighted_leaving)[:, None]
        cross_sensitivity = weighted_leaving @ self._entering_products.T
        return entering_sensitivity, leaving_sensitivity, cross_sensitivity

    def compute_updated_covariances(self) -> Array:
        """Return C after each swap, with shape (leaving_count, entering_count, μ, μ)."""
        leaving = self._leaving_products[:, None]
        entering = self._entering_products
        cross_covariance = self.cross_covariance[..., None]
        entering_factor = self.removal_ratio[..., None] * entering + cross_covariance * leaving
        leaving_factor = cross_covariance * entering - self.addition_ratio[..., None] * leaving
        correction = (
            entering_factor[..., None] * entering[..., None, :]
            + leaving_factor[..., None] * leaving[..., None, :]
        )
        return np.asarray(self.covariance - correction / self.determinant_ratio[..., None, None])

    def _set_ratios(
        self, entering_variance: Any, leaving_variance: Any, cross_covariance: Any
    ) -> None:
        """Set the public attributes from φᵀCφ, ψᵀCψ and ψᵀCφ."""
        self.addition_ratio = 1 + entering_variance
        self.removal_ratio = 1 - leaving_variance
        self.cross_covariance = cross_covariance
        self.determinant_ratio = (
            self.removal_ratio * self.addition_ratio + cross_covariance * cross_covariance
        )


class SingleExchangeUpdate(ExchangeUpdates):
    """The effect of one swap, in Python floats, which are several times faster than small arrays.

    The rows have shape (μ,). `compute_updated_covariances` is not supported; `update_covariance`
    applies the swap instead.
    """

    def __init__(self, covariance: Array, leaving_row: Array, entering_row: Array) -> None:
        rows = np.array([entering_row, leaving_row])
        self.covariance = covariance
        self._products = rows @ covariance
        fit_covariance = (self._products @ rows.T).tolist()
        (entering_variance, cross_covariance), (_, leaving_variance) = fit_covariance
        self._set_ratios(entering_variance, leaving_variance, cross_covariance)

    @override
    def compute_sensitivities(self, gram_matrix: Array | None) -> tuple[Any, Any, Any]:
        """Return φᵀCΓCφ, ψᵀCΓCψ and ψᵀCΓCφ as floats."""
        sensitivities = (apply_gram_matrix(self._products, gram_matrix) @ self._products.T).tolist()
        (entering_sensitivity, cross_sensitivity), (_, leaving_sensitivity) = sensitivities
        return entering_sensitivity, leaving_sensitivity, cross_sensitivity

    def update_covariance(self) -> None:
        """Apply the swap in place to `covariance`, which must be C-contiguous."""
        scaled_inverse = np.array(
            [
                [self.removal_ratio, self.cross_covariance],
                [self.cross_covariance, -self.addition_ratio],
            ]
        )
        # This is the inverse of the 2 × 2 capacitance matrix in the Woodbury identity.
        inverse = scaled_inverse / self.determinant_ratio
        subtract_product(self.covariance.T, self._products.T, inverse @ self._products)
