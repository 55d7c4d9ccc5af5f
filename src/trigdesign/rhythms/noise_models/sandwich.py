"""The heteroscedasticity correction, from the HC2 sandwich estimator (MacKinnon and White, 1985).

HC2 has a high variance in a short series. Its shape is therefore shrunk toward the identity, and it
may increase the mean variance of the tested directions but not decrease it.

μ is the number of parameters, m the number of samples, and q the number of tested coefficients.
"""

import numpy as np

from trigdesign._utils.arrays import Array, compute_squared_norms, iter_chunk_slices

# At this effective sample size, a basis column's HC2 estimate gets a shrinkage weight of 1/2.
_HALF_WEIGHT_SAMPLE_SIZE = 30.0
# If 1 − leverage is below this, a sample's residual carries no information about its variance.
_MIN_RESIDUAL_DOF = 1e-8


class SandwichEstimator:
    """The shrunken HC2 estimator for one design matrix.

    Parameters
    ----------
    basis : ndarray of shape (m, μ)
        An orthonormal basis of the columns of the whitened design matrix.
    tested_directions : ndarray of shape (μ, q)
        Orthonormal directions in that basis that span the tested coefficients.
    correction_weight : float
        The fraction of the correction that is applied, from 0 to 1.
    """

    def __init__(self, basis: Array, tested_directions: Array, correction_weight: float) -> None:
        self._basis = basis
        self._projector = tested_directions @ tested_directions.T
        self._correction_weight = correction_weight
        # Each sample contributes 1 − leverage residual degrees of freedom.
        self._residual_dof = 1 - compute_squared_norms(basis)
        squared_basis = basis**2
        effective_sizes = 1 / np.einsum("ij,ij->j", squared_basis, squared_basis)
        column_weights = np.sqrt(
            correction_weight * effective_sizes / (effective_sizes + _HALF_WEIGHT_SAMPLE_SIZE)
        )
        self._shrinkage_weights = np.outer(column_weights, column_weights)

    def compute_covariance_factors(self, residuals: Array, shape_weights: Array) -> Array:
        """Return a factor F of each series' covariance FFᵀ, relative to that for equal variances.

        Parameters
        ----------
        residuals : ndarray of shape (m, series)
            The residuals, normalized to a mean square of 1.
        shape_weights : ndarray of shape (series,)
            A further shrinkage weight for the shape of each covariance, from 0 to 1.

        Returns
        -------
        ndarray of shape (series, μ, μ)
            The factors, in the orthonormal basis.
        """
        identity = np.eye(len(self._projector))
        term_count = self._projector.trace()
        excess = self._compute_excess_covariances(residuals)
        covariances = identity + shape_weights[:, None, None] * self._shrinkage_weights * excess

        # Rescale the tested directions to the mean variance of HC2 before shrinkage, or at least 1.
        mean_excess = np.tensordot(excess, self._projector) / term_count
        target_variances = 1 + self._correction_weight * mean_excess.clip(0)
        mean_variances = np.tensordot(covariances, self._projector) / term_count
        scale_increments = np.sqrt(target_variances / mean_variances) - 1
        scaling_matrices = identity + scale_increments[:, None, None] * self._projector
        return np.asarray(scaling_matrices @ np.linalg.cholesky(covariances))

    def _compute_excess_covariances(self, residuals: Array) -> Array:
        """Return HC2 minus the identity, with shape (series, μ, μ).

        It is Σ (e²/(1 − h) − 1) bbᵀ over the basis rows b, with residual e and leverage h. A row
        with 1 − h ≤ `_MIN_RESIDUAL_DOF` is omitted.
        """
        dimension = self._basis.shape[1]
        sample_count, series_count = residuals.shape
        excess = np.zeros((series_count, dimension, dimension))
        for chunk in iter_chunk_slices(sample_count, series_count * dimension):
            rows = self._basis[chunk]
            residual_dof = self._residual_dof[chunk]
            variances = residuals[chunk].T ** 2 / residual_dof.clip(_MIN_RESIDUAL_DOF)
            excess_variances = (variances - 1) * (residual_dof > _MIN_RESIDUAL_DOF)
            if series_count > dimension:
                # With many series, it is cheaper to form the rows' outer products once.
                excess += np.tensordot(excess_variances, rows[:, :, None] * rows[:, None], 1)
            else:
                excess += (excess_variances[:, None] * rows.T) @ rows
        return excess
