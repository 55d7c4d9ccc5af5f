"""The `Noise` interface, and `PerSampleNoise`, the noise of a fixed sequence of samples.

A `Noise` specifies the covariance matrix Q of samples whose points may not be chosen yet.
`bind_points` fixes the points and returns a `PerSampleNoise`, which the solvers use for whitening.
Throughout, m is the sample count, μ the parameter count, and * the conjugate transpose.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms

#: Maps a slice of sample indices to those rows of the design matrix, of shape (row_count, μ).
BasisRowProvider = Callable[[slice], Array]


class Noise(ABC):
    """The variances and covariances of the errors of samples at arbitrary points."""

    #: Whether Q is diagonal.
    is_independent = True
    #: Whether the noise is specified by sample index, so that it is undefined at other points.
    is_per_sample = False
    #: Whether the variance is a function of the point.
    is_point_dependent = False
    #: Whether the correlation depends on the order of the samples.
    has_serial_correlation = False

    @abstractmethod
    def evaluate_variances(self, points: Points, sample_indices: Array | None = None) -> Array:
        """Return the noise variance of a sample at each point, with shape (m,).

        `sample_indices` are the indices of these samples in the sampling sequence, by default
        0, 1, ... Only noise that is specified per sample uses them.
        """

    def compute_cross_covariances(
        self, previous_points: Points, candidates: Points
    ) -> Array | None:
        """Return the covariances of the m previous samples with a next sample at each candidate.

        The result has shape (m, candidate_count), and is None for independent noise.
        """
        return None

    def bind_points(self, points: Points) -> PerSampleNoise:
        """Return the noise of samples taken at `points`, in that order."""
        return PerSampleNoise(self.evaluate_variances(points))

    @property
    def variance_function(self) -> Callable[[Points], Array] | None:
        """The function from points to variances, or None unless `is_point_dependent`."""
        return self.evaluate_variances if self.is_point_dependent else None

    @property
    def uncorrelated_noise(self) -> Noise:
        """The noise without the correlation that a `Correlated` adds, if there is any."""
        return self


class PerSampleNoise(Noise):
    """The noise of m fixed samples, and its decomposition into innovations.

    With Q = L·diag(d²)·L* and L unit lower triangular, the innovations L⁻¹n of the noise n are
    independent, with standard deviations d. Innovation i depends only on samples 0 to i. This
    class represents independent noise, for which L = I; `CovarianceMatrixNoise` is the general one.

    Parameters
    ----------
    variances : ndarray of shape (m,)
        The diagonal of Q.
    """

    is_per_sample = True

    def __init__(self, variances: Array) -> None:
        self.variances = variances

    @property
    def covariance_matrix(self) -> Array:
        """Q as a dense array of shape (m, m)."""
        return np.diag(self.variances)

    @override
    def evaluate_variances(self, points: Points, sample_indices: Array | None = None) -> Array:
        """Return the stored variances at `sample_indices`, or all of them, ignoring `points`."""
        return self.variances if sample_indices is None else self.variances[sample_indices]

    @override
    def bind_points(self, points: Points) -> PerSampleNoise:
        """Return this noise itself, whose samples are already fixed. `points` is ignored."""
        return self

    def select_samples(self, index: Array) -> PerSampleNoise:
        """Return the noise of the samples that `index`, an integer or boolean array, selects."""
        return PerSampleNoise(self.variances[index])

    def select_prefix(self, sample_count: int) -> PerSampleNoise:
        """Return the noise of the first `sample_count` samples, reusing the factorization of Q."""
        return PerSampleNoise(self.variances[:sample_count])

    def propagate_variances(self, matrix: Array) -> Array:
        """Return the k variances diag(XQX*) of X @ noise, for a `matrix` X of shape (k, m)."""
        return compute_squared_norms(matrix * self.innovation_standard_deviations)

    @cached_property
    def innovation_standard_deviations(self) -> Array:
        """The vector d, of shape (m,). A zero denotes an exact (noise-free) observation."""
        return np.asarray(np.sqrt(self.variances))

    def transform_to_innovations(self, values: Array) -> Array:
        """Return L⁻¹ @ `values`, which decorrelates the noise without rescaling it.

        Axis 0 of `values` indexes the m samples. For independent noise, the result is `values`
        itself and not a copy.
        """
        return values

    def transform_from_innovations(self, innovations: Array) -> Array:
        """Return L @ `innovations`, the inverse of `transform_to_innovations`."""
        return innovations

    def transform_rows_to_innovations(self, row_provider: BasisRowProvider) -> BasisRowProvider:
        """Return a provider of the rows of L⁻¹A, given one of the design matrix A.

        For independent noise the rows are still evaluated on demand.
        """
        return row_provider
