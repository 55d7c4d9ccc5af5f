"""The innovations algorithm: an LDL* factorization of a noise covariance, one sample at a time.

The innovation of a sample is the residual of its noise after regression on the noise of the
previous samples. If the noise n has the covariance matrix Q = L·diag(d²)·L*, with L unit lower
triangular, the innovations are L⁻¹n, and they are independent with standard deviations d. Q may be
singular: an innovation with d = 0 is an exact linear constraint on the coefficients. Throughout, m
is the number of samples so far, and μ the parameter count. See "Updates" in docs/mathematics.md.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array, compute_squared_norms, get_lapack_routine
from trigdesign._utils.errors import InputError, require_memory

# The next four tolerances are relative to the squared magnitude of the terms that cancel.
# An innovation variance below this is rounding error, and is set to zero.
_ZERO_VARIANCE_TOLERANCE = 1e-13
# An innovation variance this far below zero is not rounding error, so Q is indefinite.
_NEGATIVE_VARIANCE_TOLERANCE = 1e-8
# A squared covariance with an exact innovation above this also shows that Q is indefinite.
_INDEFINITE_TOLERANCE = 1e-10
# A row with a squared norm below this is rounding error, and is set to zero.
_ZERO_ROW_TOLERANCE = 1e-22
# A Cholesky pivot above this fraction of its variance cannot be a zero perturbed by rounding.
_MIN_RELATIVE_PIVOT = 1e-7


class LDLFactors(NamedTuple):
    """The factors of Q = L·diag(d²)·L*."""

    #: The unit lower triangular L, of shape (m, m).
    unit_lower: Array
    #: The standard deviations d of the innovations, of shape (m,).
    standard_deviations: Array


class InnovationsFilter:
    """Converts samples with correlated noise, as they arrive, to independent innovations.

    It stores L⁻¹ and all samples, in O(m² + mμ) memory.

    Parameters
    ----------
    samples : ndarray of shape (m, μ + series_count)
        The initial samples, whose noise must be independent. A row is a basis row followed by the
        observed values, if any.
    variances : ndarray of shape (m,)
        The noise variances of the initial samples.

    Attributes
    ----------
    sample_variances : ndarray of shape (m,)
        The diagonal of Q for the samples so far.
    innovation_standard_deviations : ndarray of shape (m,)
        The vector d for the samples so far.
    """

    def __init__(self, samples: Array, variances: Array) -> None:
        self._sample_buffer = samples
        self._decorrelation_buffer = np.eye(len(variances))
        self.sample_variances = variances
        self.innovation_standard_deviations = np.sqrt(variances)

    @property
    def decorrelation_matrix(self) -> Array:
        """L⁻¹, of shape (m, m), which maps the noise to its innovations."""
        sample_count = len(self.sample_variances)
        return self._decorrelation_buffer[:sample_count, :sample_count]

    def compute_candidate_innovations(
        self, rows: Array, covariances: Array, variances: Array, name: str | None = None
    ) -> tuple[Array, Array]:
        """Return the innovation that each candidate would have as the next sample.

        Parameters
        ----------
        rows : ndarray of shape (candidate_count, μ)
            The basis rows of the candidates.
        covariances : ndarray of shape (m, candidate_count)
            The noise covariances of the previous samples with the candidates.
        variances : ndarray of shape (candidate_count,)
            The noise variances of the candidates.
        name : str, optional
            If present, a candidate that makes Q indefinite raises an `InputError` with this
            parameter name. Otherwise that is not checked.

        Returns
        -------
        innovation_rows : ndarray of shape (candidate_count, μ)
        standard_deviations : ndarray of shape (candidate_count,)
        """
        regression_weights, standard_deviations = self._fit_noise_regression(
            covariances, variances, name
        )
        return self._compute_innovation_rows(rows, regression_weights), standard_deviations

    def append_sample(
        self, row: Array, values: Array, covariance: Array, variance: float, name: str | None = None
    ) -> tuple[Array, float, Array]:
        """Store a sample and return its innovation.

        Parameters
        ----------
        row : ndarray of shape (μ,)
            The basis row. It is empty if only the factorization is needed.
        values : ndarray of shape (series_count,)
            The observed values, which may be empty.
        covariance : ndarray of shape (m,)
            The noise covariances of the previous samples with this one.
        variance : float
            The noise variance of this sample.
        name : str, optional
            As in `compute_candidate_innovations`.

        Returns
        -------
        innovation_row : ndarray of shape (μ,)
        standard_deviation : float
        innovation_values : ndarray of shape (series_count,)
        """
        sample_count = len(self.sample_variances)
        require_memory(3 * sample_count**2, f"correlated noise on {sample_count:,} samples")
        regression_weights, standard_deviations = self._fit_noise_regression(
            covariance[:, None], np.array([variance]), name
        )
        innovation_row = row
        if len(row):
            innovation_row = self._compute_innovation_rows(row[None], regression_weights)[0]
        previous_values = self._sample_buffer[:sample_count, len(row) :]
        innovation_values = values - regression_weights[0] @ previous_values

        self._prepare_buffers(values, regression_weights)
        self._sample_buffer[sample_count] = np.concatenate([row, values])
        self._decorrelation_buffer[sample_count, :sample_count] = -regression_weights[0]
        self._decorrelation_buffer[sample_count, sample_count] = 1
        self.sample_variances = np.append(self.sample_variances, variance)
        self.innovation_standard_deviations = np.append(
            self.innovation_standard_deviations, standard_deviations
        )
        return innovation_row, float(standard_deviations[0]), innovation_values

    def _prepare_buffers(self, values: Array, regression_weights: Array) -> None:
        """Grow full buffers geometrically, and promote them to complex if the new entries are."""
        sample_count = len(self.sample_variances)
        if sample_count == len(self._sample_buffer):
            extra_capacity = sample_count // 2 + 16
            self._sample_buffer = np.pad(self._sample_buffer, [(0, extra_capacity), (0, 0)])
            self._decorrelation_buffer = np.pad(self._decorrelation_buffer, (0, extra_capacity))
        sample_dtype = np.result_type(self._sample_buffer, values)
        self._sample_buffer = self._sample_buffer.astype(sample_dtype, copy=False)
        weight_dtype = np.result_type(self._decorrelation_buffer, regression_weights)
        self._decorrelation_buffer = self._decorrelation_buffer.astype(weight_dtype, copy=False)

    def _fit_noise_regression(
        self, covariances: Array, variances: Array, name: str | None
    ) -> tuple[Array, Array]:
        """Return the regression weights on the previous noise, and residual standard deviations.

        The shapes are (candidate_count, m) and (candidate_count,). A residual variance within
        rounding error of zero, or negative, gives the standard deviation 0. If `name` is present, a
        candidate that makes Q indefinite raises `InputError`.
        """
        innovation_covariances = (self.decorrelation_matrix @ covariances).conj().T
        is_noisy = self.innovation_standard_deviations > 0
        # Dividing by infinity gives an exact innovation the weight zero.
        divisors = np.where(is_noisy, self.innovation_standard_deviations**2, np.inf)
        innovation_weights = innovation_covariances / divisors
        regression_weights = innovation_weights @ self.decorrelation_matrix
        residual_variances = variances - np.vecdot(innovation_covariances, innovation_weights).real
        squared_scales = variances + np.abs(regression_weights) ** 2 @ self.sample_variances
        if name:
            # If Q is semidefinite, an innovation of zero variance has zero covariances.
            exact_scales = np.abs(self.decorrelation_matrix[~is_noisy]) ** 2 @ self.sample_variances
            thresholds = _INDEFINITE_TOLERANCE * np.outer(squared_scales, exact_scales)
            covaries_with_exact = np.abs(innovation_covariances[:, ~is_noisy]) ** 2 > thresholds
            is_negative = residual_variances < -_NEGATIVE_VARIANCE_TOLERANCE * squared_scales
            if is_negative.any() or covaries_with_exact.any():
                raise InputError(f"{name} is not positive semidefinite with the earlier samples")
        is_positive = residual_variances > _ZERO_VARIANCE_TOLERANCE * squared_scales
        return regression_weights, np.sqrt(np.where(is_positive, residual_variances, 0))

    def _compute_innovation_rows(self, rows: Array, regression_weights: Array) -> Array:
        """Return `rows` minus the weighted sums of the previous basis rows.

        A row that cancels to rounding error is set to zero.
        """
        previous_rows = self._sample_buffer[: regression_weights.shape[1], : rows.shape[1]].real
        squared_scales = np.abs(regression_weights) ** 2 @ compute_squared_norms(previous_rows)
        return flush_cancelled_rows(rows - regression_weights @ previous_rows, squared_scales)


def flush_cancelled_rows(rows: Array, squared_scales: Array) -> Array:
    """Return a copy of `rows` in which those that consist of cancellation error are zero.

    `squared_scales` holds, for each row, the squared magnitude of the terms that were summed. A row
    is zeroed if its squared norm is at most `_ZERO_ROW_TOLERANCE` times that. This is the case
    ξ = 0 in Sugiyama and Ogawa's paper on two-stage incremental active learning.
    """
    is_significant = compute_squared_norms(rows) > _ZERO_ROW_TOLERANCE * squared_scales
    return np.where(is_significant[:, None], rows, 0)


def factorize_ldl(covariance: Array) -> LDLFactors:
    """Return the LDL* factorization, without pivoting, of a positive semidefinite matrix.

    LAPACK's Cholesky factorization is used if every pivot is clearly positive, and otherwise
    `InnovationsFilter`, which detects zero pivots. An indefinite matrix raises `InputError`.
    """
    variances = covariance.diagonal().real
    potrf = get_lapack_routine("potrf", covariance.dtype)
    upper, info = potrf(covariance.T)
    standard_deviations = upper.diagonal().real.copy()
    if not info and (standard_deviations**2 > _MIN_RELATIVE_PIVOT * variances).all():
        upper /= standard_deviations[:, None]
        return LDLFactors(upper.T, standard_deviations)

    # A small diagonal shift makes a semidefinite matrix definite, but not an indefinite one.
    diagonal_shift = _INDEFINITE_TOLERANCE * variances.sum()
    info = potrf(covariance + diagonal_shift * np.eye(len(variances)))[1]
    if info:
        min_eigenvalue = np.linalg.eigvalsh(covariance)[0]
        raise InputError(
            f"noise is not positive semidefinite: it has the eigenvalue {min_eigenvalue:.3g}"
        )

    empty = np.zeros(0)
    innovations = InnovationsFilter(np.zeros((0, 0)), empty)
    for index, variance in enumerate(variances):
        innovations.append_sample(empty, empty, covariance[:index, index], variance)
    trtri = get_lapack_routine("trtri", covariance.dtype)
    unit_lower, _ = trtri(innovations.decorrelation_matrix.astype(covariance.dtype), lower=True)
    return LDLFactors(unit_lower, innovations.innovation_standard_deviations)
