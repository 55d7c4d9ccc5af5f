"""D-optimality: (det C)^(1/μ), the geometric mean of the eigenvalues of the covariance.

C is the covariance of the μ coefficients, and L the contrast matrix. With nuisance parameters it is
Ds-optimality, which uses only the block of C for the s parameters of interest, and the exponent
1/s.
"""

from typing import Any, Self, override

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array
from trigdesign.criteria.base import Criterion, CriterionLinearization
from trigdesign.linalg.rank_two_updates import ExchangeUpdates
from trigdesign.spaces.derived.working_basis import WorkingBasis


class DOptimality(Criterion):
    """The normalized determinant of the covariance in the user's basis.

    A change of basis only multiplies the value by a constant. That constant is stored as a
    logarithm, and the contrast matrix is the identity or has orthonormal rows.
    """

    name = "D"

    _contrast_count: int
    _log_scale: float

    @override
    def bind_basis(self, basis: WorkingBasis) -> Self:
        """Return a bound copy, with the rows of L orthonormalized and their scale stored apart.

        Its `is_determinant` is True if there are no nuisance parameters.
        """
        criterion = super().bind_basis(basis)
        if criterion.contrast_matrix is None:
            criterion.is_determinant = True
            criterion._contrast_count = basis.space.dimension
            log_jacobian = basis.compute_log_jacobian()
        else:
            q_factor, r_factor = np.linalg.qr(criterion.contrast_matrix.T)
            criterion.contrast_matrix = q_factor.T
            criterion._contrast_count = len(r_factor)
            log_jacobian = np.log(np.abs(r_factor.diagonal())).sum()
        criterion._log_scale = 2 * log_jacobian / criterion._contrast_count
        return criterion

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array | None:
        return basis.build_user_basis_contrasts() if basis.space.nuisance_mask.any() else None

    @override
    def compute_value(self, covariance: Array) -> Any:
        log_determinant = np.linalg.slogdet(self.compute_contrast_covariance(covariance))[1]
        return np.exp(log_determinant / self._contrast_count + self._log_scale)

    @override
    def compute_linearization(
        self, covariance: Array, norm_exponent: float
    ) -> CriterionLinearization:
        value = self.compute_value(covariance)
        scale = np.asarray(value / self._contrast_count)[..., None, None]
        gram_matrix = scale * self._compute_log_determinant_gradient(covariance)
        return CriterionLinearization(value, value, gram_matrix)

    @override
    def compute_swap_decrease(self, swaps: ExchangeUpdates) -> Any:
        """Return the decrease in the value from each swap, computed from determinant ratios."""
        determinant_ratio = swaps.determinant_ratio
        current_value = self.compute_value(swaps.covariance)
        if self.contrast_matrix is not None:
            # Divide by the determinant ratio of the nuisance block of the information matrix.
            gradient = self._compute_log_determinant_gradient(swaps.covariance)
            entering_sensitivity, leaving_sensitivity, cross_sensitivity = (
                swaps.compute_sensitivities(gradient)
            )
            addition_ratio = swaps.addition_ratio - entering_sensitivity
            removal_ratio = swaps.removal_ratio + leaving_sensitivity
            cross_covariance = swaps.cross_covariance - cross_sensitivity
            nuisance_ratio = addition_ratio * removal_ratio + cross_covariance**2
            determinant_ratio = determinant_ratio / np.maximum(nuisance_ratio, UNDERFLOW_FLOOR**0.1)
        return current_value * (1 - determinant_ratio ** (-1 / self._contrast_count))

    @override
    def compute_log_hessian(self, fit_covariances: Array, relative_sensitivities: Array) -> Array:
        return np.asarray(
            relative_sensitivities
            * (2 * fit_covariances - self._contrast_count * relative_sensitivities)
        )

    def _compute_log_determinant_gradient(self, covariance: Array) -> Array:
        """Return Lᵀ(LCLᵀ)⁻¹L, the gradient of log det LCLᵀ with respect to C."""
        return self.transform_contrast_gradient(
            np.linalg.inv(self.compute_contrast_covariance(covariance))
        )
