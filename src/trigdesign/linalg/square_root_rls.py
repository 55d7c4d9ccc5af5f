"""Square-root recursive least squares for any rank: incremental projection learning.

The recursion of P2 Proposition 2 updates two pseudoinverses. Here, instead, correlated noise is
first transformed to independent innovations (see `noise.innovations`), and the state is a factor F
of the coefficient covariance C = FF* and an orthonormal basis of the null space of A. Both are
updated by Householder transformations, in O(μ²) per sample. See "Updates" in docs/mathematics.md;
`rank_one_updates` defines the terms.

A is the design matrix, μ the number of parameters, and J = tr C the integrated variance of the fit.
P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning.
"""

import numpy as np

from trigdesign._utils.arrays import (
    Array,
    compute_squared_frobenius_norm,
    compute_squared_norms,
    get_lapack_routine,
)
from trigdesign.linalg.rank_one_updates import (
    LAPACK_BLOCK_SIZE,
    compute_criterion_decrease,
    compute_variance_increase,
    subtract_product,
    update_covariance_factor,
)

#: A row whose null-space component has at most this relative norm is in the row space of A.
ROW_SPACE_TOLERANCE = 1e-10


class SquareRootEstimator:
    """The minimum-norm least squares estimate and its covariance, updated as samples are added.

    Parameters
    ----------
    factor_and_null_basis : ndarray of shape (μ, μ)
        The first `rank` columns are F, and the others are an orthonormal basis of the null space.
    rank : int
        The rank of the design matrix A.
    coefficients : ndarray of shape (μ, series_count), optional
        The estimates. Without them, only the covariance is maintained.

    Attributes
    ----------
    peak_variance : float
        The maximum of J over the updates so far, which sets the scale of the rounding errors.
    row_space_tolerance : float
        The tolerance for rank decisions, initially `ROW_SPACE_TOLERANCE`.
    """

    def __init__(
        self, factor_and_null_basis: Array, rank: int, coefficients: Array | None = None
    ) -> None:
        self.factor_and_null_basis = np.asfortranarray(factor_and_null_basis)
        self.rank = rank
        if coefficients is None:
            coefficients = np.zeros((len(factor_and_null_basis), 0))
        self.coefficients = coefficients
        self.peak_variance = self.variance
        self.row_space_tolerance = ROW_SPACE_TOLERANCE

    @classmethod
    def create_empty(
        cls, parameter_count: int, series_count: int = 0, ridge: float = 0.0
    ) -> SquareRootEstimator:
        """Return the state before any sample, whose information matrix is `ridge`·I."""
        factor_and_null_basis = np.eye(parameter_count, order="F") / np.sqrt(ridge or 1)
        rank = parameter_count if ridge else 0
        return cls(factor_and_null_basis, rank, np.zeros((parameter_count, series_count)))

    @property
    def covariance_factor(self) -> Array:
        """F in C = FF*, as a view of shape (μ, rank)."""
        return self.factor_and_null_basis[:, : self.rank]

    @property
    def null_basis(self) -> Array:
        """An orthonormal basis of the null space of A, as a view of shape (μ, μ − rank)."""
        return self.factor_and_null_basis[:, self.rank :]

    @property
    def variance(self) -> float:
        """The integrated variance J = tr C."""
        return compute_squared_frobenius_norm(self.covariance_factor)

    @property
    def is_full_rank(self) -> bool:
        """Whether the samples determine all μ coefficients."""
        return self.rank == len(self.factor_and_null_basis)

    def compute_squared_null_residuals(self, rows: Array) -> Array:
        """Return the squared norm of each row's null-space component, which is ψ̃(x) in P2.

        It is exactly zero for a row that is in the row space within `row_space_tolerance`.
        """
        squared_residuals = compute_squared_norms(rows @ self.null_basis)
        thresholds = self.row_space_tolerance**2 * compute_squared_norms(rows)
        return np.where(squared_residuals > thresholds, squared_residuals, 0)

    def compute_variance_change(
        self, rows: Array, standard_deviations: Array, reference_rows: Array | None = None
    ) -> Array:
        """Return the change in J if each candidate were the next sample.

        This is P2 Theorem 1 with the erratum in docs/mathematics.md.

        Parameters
        ----------
        rows : ndarray of shape (candidate_count, μ)
            The basis rows of the candidates.
        standard_deviations : ndarray of shape (candidate_count,)
            Their noise standard deviations.
        reference_rows : ndarray of shape (reference_count, μ), optional
            If present, a decrease is that of the summed prediction variance at these rows.

        Returns
        -------
        ndarray of shape (candidate_count,)
            Nonnegative for a candidate that increases the rank, and otherwise nonpositive. It is
            zero for a noise-free sample of a value that is already known exactly.
        """
        projections = rows @ self.covariance_factor
        predictive_variances = standard_deviations**2 + compute_squared_norms(projections)
        squared_residuals = self.compute_squared_null_residuals(rows)
        changes = compute_variance_increase(
            predictive_variances, np.where(squared_residuals > 0, squared_residuals, np.inf)
        )
        is_informative = self._is_informative(rows, predictive_variances, standard_deviations)
        is_decrease = (squared_residuals == 0) & is_informative
        cross_covariances = projections[is_decrease] @ self.covariance_factor.conj().T
        if reference_rows is not None:
            cross_covariances = cross_covariances @ reference_rows.T
        changes[is_decrease] = -compute_criterion_decrease(
            compute_squared_norms(cross_covariances), predictive_variances[is_decrease]
        )
        return np.asarray(changes)

    def compute_two_stage_cost(
        self, rows: Array, standard_deviations: Array, reference_rows: Array | None = None
    ) -> Array:
        """Return the cost that the two-stage scheme minimizes over candidates (P2 Figure 1).

        It is `compute_variance_change`, except that before full rank (stage 1) it is infinite for
        a candidate that does not increase the rank.
        """
        changes = self.compute_variance_change(rows, standard_deviations, reference_rows)
        if self.is_full_rank:
            return changes
        return np.where(self.compute_squared_null_residuals(rows) > 0, changes, np.inf)

    def add_sample(
        self, row: Array, standard_deviation: float, values: Array | None = None
    ) -> None:
        """Update the state with one sample, whether or not it increases the rank.

        `row` has shape (μ,) and `values` has shape (series_count,). Without `values`,
        `coefficients` is not updated. A noise-free sample of a value that is already known exactly
        is skipped.
        """
        rows = row[None]
        standard_deviations = np.array([standard_deviation])
        if values is not None:
            values = values[None]
        if rows.dtype.kind == "c":
            self.factor_and_null_basis = self.factor_and_null_basis.astype(complex, copy=False)
        projections = rows @ self.factor_and_null_basis
        if not self.is_full_rank and self.compute_squared_null_residuals(rows)[0]:
            self.apply_rank_increasing_update(rows, projections, standard_deviations, values)
        elif self.rank:
            projections = projections[:, : self.rank]
            if not standard_deviation:
                fit_variances = compute_squared_norms(projections)
                if not self._is_informative(rows, fit_variances, standard_deviations)[0]:
                    return
            self.apply_rank_preserving_update(rows, projections, standard_deviations, values)

    def apply_rank_increasing_update(
        self,
        rows: Array,
        projections: Array,
        standard_deviations: Array,
        values: Array | None = None,
    ) -> None:
        """Update the state with k samples that together increase the rank by k.

        Parameters
        ----------
        rows : ndarray of shape (k, μ)
            The basis rows.
        projections : ndarray of shape (k, μ)
            `rows @ factor_and_null_basis`.
        standard_deviations : ndarray of shape (k,)
            The standard deviations of the independent noise.
        values : ndarray of shape (k, series_count), optional
            The observations. Without them, `coefficients` is not updated.
        """
        sample_count = len(rows)
        rank = self.rank
        dtype = self.factor_and_null_basis.dtype
        # Rotate the null basis so that its first k columns span the rows' null-space components.
        reflectors, block_factors, _ = get_lapack_routine("geqrt", dtype)(
            min(sample_count, LAPACK_BLOCK_SIZE), projections[:, rank:].conj().T
        )
        get_lapack_routine("gemqrt", dtype)(
            reflectors, block_factors, self.null_basis, side="R", overwrite_c=True
        )
        new_columns = self.factor_and_null_basis[:, rank : rank + sample_count]
        # A cardinal function has minimum norm, and is 1 at one new sample and 0 at all others.
        inverse_r, _ = get_lapack_routine("trtri", dtype)(np.triu(reflectors[:sample_count]))
        cardinal_functions = new_columns @ inverse_r.conj().T
        if values is not None:
            residuals = values - rows @ self.coefficients
            self.coefficients = self.coefficients + cardinal_functions @ residuals
        if rank:
            subtract_product(self.covariance_factor, cardinal_functions, projections[:, :rank])
        np.multiply(cardinal_functions, standard_deviations, out=new_columns)
        self.rank += sample_count
        self.peak_variance = max(self.peak_variance, self.variance)

    def apply_rank_preserving_update(
        self,
        rows: Array,
        projections: Array,
        standard_deviations: Array,
        values: Array | None = None,
    ) -> None:
        """Update the state with k samples whose rows are in the row space of A.

        The parameters are as in `apply_rank_increasing_update`, except that `projections` is
        `rows @ covariance_factor`, of shape (k, rank).
        """
        predictive_factor, gains = update_covariance_factor(
            self.covariance_factor, projections, standard_deviations
        )
        if values is None:
            return
        residuals = values - rows @ self.coefficients
        if len(predictive_factor) == 1:
            whitened_residuals = residuals / predictive_factor
        else:
            whitened_residuals = np.linalg.solve(predictive_factor.conj().T, residuals)
        self.coefficients = self.coefficients + gains @ whitened_residuals

    def set_covariance(self, covariance: Array) -> None:
        """Replace F by a factor of `covariance`, of shape (μ, μ). The rank must be full.

        Negative eigenvalues are clipped to zero, and `peak_variance` is reset to the new J.
        """
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        self.factor_and_null_basis = np.asfortranarray(eigenvectors * np.sqrt(eigenvalues.clip(0)))
        self.peak_variance = self.variance

    def _is_informative(
        self, rows: Array, predictive_variances: Array, standard_deviations: Array
    ) -> Array:
        """Return a mask that is false for a noise-free sample of a value that is known exactly."""
        thresholds = self.row_space_tolerance**2 * self.peak_variance * compute_squared_norms(rows)
        return np.asarray((standard_deviations > 0) | (predictive_variances > thresholds))
