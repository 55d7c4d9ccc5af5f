"""Recursive least squares (P2 Proposition 2) on rows of the design matrix, for any noise.

Correlated samples are first transformed to independent innovations. `RecursiveLearner` applies the
square-root updates only, which is accurate enough to choose points. `RefactorizingLearner` also
maintains a QR factorization, from which it restarts so that rounding error does not accumulate.

J is the integrated variance of the fit, μ the number of parameters, and m the number of samples. Q
is the covariance matrix of the noise. P2 is Sugiyama and Ogawa's paper on two-stage incremental
active learning.

See docs/mathematics.md, "Updates".
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.sample_buffer import SampleBuffer
from trigdesign.linalg.qr import RANK_TOLERANCE, IncrementalQR
from trigdesign.linalg.square_root_rls import ROW_SPACE_TOLERANCE, SquareRootEstimator
from trigdesign.noise.innovations import InnovationsFilter

# The number of samples per update of the QR factorization, enough for blocked LAPACK routines.
_BUFFER_CAPACITY = 128
# Once J is this many times below its peak, rounding errors made at the peak become significant.
_MAX_VARIANCE_DECREASE_FACTOR = 1e6


class RecursiveLearner:
    """A square-root recursive least squares estimator with optional decorrelation of the noise.

    Parameters
    ----------
    estimator : SquareRootEstimator
        The initial state, which is updated in place.
    covariance_name : str, optional
        If given, covariances that are not positive semidefinite raise an `InputError` that uses
        this parameter name.

    Attributes
    ----------
    innovations : InnovationsFilter or None
        None while the noise is independent. Once it is set, every sample and candidate must come
        with its covariances with the earlier samples.
    """

    def __init__(self, estimator: SquareRootEstimator, covariance_name: str | None = None) -> None:
        self._estimator = estimator
        self._covariance_name = covariance_name
        self.innovations: InnovationsFilter | None = None

    @property
    def estimator(self) -> SquareRootEstimator:
        """The fit to all samples added so far."""
        return self._estimator

    def add_sample(
        self, row: Array, variance: float, values: Array, covariances: Array | None
    ) -> None:
        """Update the fit with a sample whose noise may be correlated with the earlier samples'.

        Parameters
        ----------
        row : ndarray of shape (μ,)
            The basis functions at the sample point.
        variance : float
            The noise variance.
        values : ndarray of shape (series,)
            The observed values, which may be empty.
        covariances : ndarray of shape (m, 1) or None
            Q[:m, m], the noise covariances with the m earlier samples.
        """
        noise_deviation = variance**0.5
        if self.innovations and covariances is not None:
            row, noise_deviation, values = self.innovations.append_sample(
                row, values, covariances[:, 0], variance, self._covariance_name
            )
        self.add_independent_sample(row, noise_deviation, values)

    def add_independent_sample(self, row: Array, noise_deviation: float, values: Array) -> None:
        """Update the fit with a sample whose independent noise has this standard deviation."""
        self._estimator.add_sample(row, noise_deviation, values if len(values) else None)

    def decorrelate_candidates(
        self, rows: Array, variances: Array, covariances: Array | None
    ) -> tuple[Array, Array]:
        """Return the row and the standard deviation of each candidate's innovation.

        For n candidates, `rows` has shape (n, μ), `variances` (n,) and `covariances` (m, n).
        """
        if self.innovations and covariances is not None:
            return self.innovations.compute_candidate_innovations(
                rows, covariances, variances, self._covariance_name
            )
        return rows, np.sqrt(variances)


class RefactorizingLearner(RecursiveLearner):
    """A recursive learner whose rounding error does not accumulate, in O(μ²) memory.

    Samples are buffered, and are added to a QR factorization in blocks. Reading `estimator` applies
    the pending samples by recursive updates. It solves the factorization instead if some of them
    have left the buffer, or if J has decreased so far that earlier rounding errors could matter.

    Parameters
    ----------
    parameter_count : int
        The number μ of basis functions.
    series_count : int
        The number of values per sample.
    covariance_name : str, optional
        As in `RecursiveLearner`.

    Attributes
    ----------
    rank_tolerance : float
        Singular values below this fraction of the largest are treated as zero.
    """

    def __init__(
        self, parameter_count: int, series_count: int, covariance_name: str | None = None
    ) -> None:
        estimator = SquareRootEstimator.create_empty(parameter_count, series_count)
        super().__init__(estimator, covariance_name)
        self.rank_tolerance = RANK_TOLERANCE
        # J of the estimator, cached because it costs O(μ²).
        self._variance = 0.0
        self._qr = IncrementalQR(parameter_count, series_count)
        self._series_count = series_count
        # The number of samples that the estimator lacks.
        self._pending_count = 0
        # The row, noise standard deviation and values of each sample that the factorization lacks.
        self._buffer = SampleBuffer(_BUFFER_CAPACITY, parameter_count, series_count)

    @property
    @override
    def estimator(self) -> SquareRootEstimator:
        """The fit to all samples, after the pending updates or a refactorization are applied."""
        self._estimator.row_space_tolerance = max(ROW_SPACE_TOLERANCE, self.rank_tolerance)
        buffered_count = self._buffer.sample_count
        if 0 < self._pending_count <= buffered_count:
            rows, noise_deviations, values = self._buffer.get_samples()
            for index in range(buffered_count - self._pending_count, buffered_count):
                self._estimator.add_sample(rows[index], noise_deviations[index], values[index])
            self._variance = self._estimator.variance
        if (
            self._pending_count > buffered_count
            or self._estimator.peak_variance > _MAX_VARIANCE_DECREASE_FACTOR * self._variance
        ):
            self._flush_buffer()
            self._estimator = self._qr.solve_minimum_norm(self.rank_tolerance)
            self._variance = self._estimator.variance
        self._pending_count = 0
        return self._estimator

    @override
    def add_independent_sample(self, row: Array, noise_deviation: float, values: Array) -> None:
        """Buffer the sample until `estimator` is read. A full buffer is flushed first."""
        if self._buffer.sample_count == _BUFFER_CAPACITY:
            self._flush_buffer()
        self._buffer.append_sample(row, noise_deviation, values)
        self._pending_count += 1

    def add_prior_rows(self, prior_rows: Array) -> None:
        """Add a zero-mean prior with the precision matrix RᵀR, where R is `prior_rows`.

        Each nonzero row of R, of shape (k, μ), becomes a pseudo-observation of the value zero. It
        is normalized, as in `IncrementalQR.add_prior`. A ridge penalty λ is R = √λ·I.
        """
        zero_values = np.zeros(self._series_count)
        for row in prior_rows:
            norm = float(np.linalg.norm(row))
            self.add_independent_sample(row / norm, 1 / norm, zero_values)

    @property
    def condition_estimate(self) -> float:
        """A rough condition number of the weighted rows, whose norm omits the buffered samples."""
        return self._qr.estimate_condition_number(self.estimator)

    def schedule_refactorization(self) -> None:
        """Make the next read of `estimator` solve the QR factorization."""
        self._pending_count = _BUFFER_CAPACITY + 1

    def _flush_buffer(self) -> None:
        """Move the buffered samples into the QR factorization."""
        rows, noise_deviations, values = self._buffer.get_samples()
        self._qr.add_samples(rows, noise_deviations, values)
        self._buffer.clear_samples()
