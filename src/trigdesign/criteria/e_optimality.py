"""E-optimality: the largest variance of a unit-norm linear combination of the coefficients."""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.criteria.base import (
    CriterionLinearization,
    MinimaxCriterion,
    compute_smooth_maximum,
)
from trigdesign.spaces.derived.working_basis import WorkingBasis


class EOptimality(MinimaxCriterion):
    """The largest eigenvalue of the covariance in the user's basis.

    The components are the eigenvalues of the contrast covariance, in ascending order.
    """

    name = "E"

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array | None:
        return basis.build_user_basis_contrasts()

    @override
    def compute_components(self, covariance: Array) -> Array:
        contrast_covariance = self.compute_contrast_covariance(covariance)
        if contrast_covariance.shape[-1] == 2:
            return _compute_2x2_eigenvalues(contrast_covariance)
        return np.linalg.eigvalsh(contrast_covariance)

    @override
    def compute_linearization(
        self, covariance: Array, norm_exponent: float
    ) -> CriterionLinearization:
        contrast_covariance = self.compute_contrast_covariance(covariance)
        if contrast_covariance.shape[-1] == 2:
            eigenvalues = _compute_2x2_eigenvalues(contrast_covariance)
            eigenvectors = _compute_2x2_eigenvectors(contrast_covariance)
        else:
            eigenvalues, eigenvectors = np.linalg.eigh(contrast_covariance)
        smoothed_value, linearized_value, weights = compute_smooth_maximum(
            eigenvalues, eigenvalues, norm_exponent
        )
        gradient = (eigenvectors * weights[..., None, :]) @ eigenvectors.mT
        return CriterionLinearization(
            smoothed_value, linearized_value, self.transform_contrast_gradient(gradient)
        )


def _compute_2x2_eigenvalues(matrices: Array) -> Array:
    """Return the ascending eigenvalues of symmetric 2 × 2 matrices, in a tenth of LAPACK's time."""
    top_left, bottom_right = matrices[..., 0, 0], matrices[..., 1, 1]
    mean = (top_left + bottom_right) / 2
    radius = np.hypot(matrices[..., 0, 1], (top_left - bottom_right) / 2)
    return np.stack([mean - radius, mean + radius], -1)


def _compute_2x2_eigenvectors(matrices: Array) -> Array:
    """Return the eigenvectors as columns, in the order of `_compute_2x2_eigenvalues`."""
    half_difference = (matrices[..., 0, 0] - matrices[..., 1, 1]) / 2
    angle = np.arctan2(matrices[..., 0, 1], half_difference) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([-sin, cos, cos, sin], -1).reshape(matrices.shape)
