"""Noise whose correlation decays with the lag (AR(1)) or the distance (exponential kernel)."""

from dataclasses import dataclass
from typing import override

import numpy as np
lazy from scipy.spatial.distance import cdist

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import (
    InputError,
    require_finite_number,
    require_memory,
    require_positive_number,
)
from trigdesign.noise.base import Noise, PerSampleNoise
from trigdesign.noise.covariance import build_noise_from_covariance
from trigdesign.noise.independent import VarianceLike
from trigdesign.spaces.domains.domain import Domain


@dataclass(frozen=True)
class Correlated:
    """A model of correlated noise, which also applies to samples that are not chosen yet.

    Samples i ≠ j have the correlation `shared` · `serial`^|i − j| · exp(−distance/`length`).
    A factor whose parameter is None is omitted. Pass an instance as the `noise` argument.

    Parameters
    ----------
    variance : float or callable, default 1.0
        The variance of one sample, or a function from points to variances.
    serial : float, optional
        The AR(1) coefficient in the order of sampling, between −1 and 1.
    length : float, optional
        The correlation length, which is positive and in the units of the points. Along a periodic
        input, the distance is the chord of a circle whose circumference is the period.
    shared : float, default 1.0
        The fraction of the variance that is correlated, between 0 and 1. The remainder is
        independent noise (a nugget effect).

    Examples
    --------
    The integrated variance of four samples, of which consecutive ones have correlation 0.5:

    >>> td.variance(td.Trigonometric(1, period=24), [0, 8, 16, 24], td.Correlated(1.0, serial=0.5))
    """

    variance: VarianceLike = 1.0
    serial: float | None = None
    length: float | None = None
    shared: float = 1.0

    def __post_init__(self) -> None:
        if self.serial is not None and abs(require_finite_number(self.serial, "serial")) > 1:
            raise InputError(f"serial must lie between -1 and 1, not {self.serial}")
        if self.length is not None:
            require_positive_number(self.length, "length")
        if require_finite_number(self.shared, "shared", 0) > 1:
            raise InputError(f"shared must be at most 1, not {self.shared}")


class DecayingCorrelationNoise(Noise):
    """The `Noise` that a `Correlated` model defines on a domain.

    Parameters
    ----------
    model : Correlated
        The parameters of the correlation.
    marginal_noise : Noise
        Independent noise with the variances of `model`.
    domain : Domain
        The domain that defines the distance between points.
    """

    is_independent = False

    def __init__(self, model: Correlated, marginal_noise: Noise, domain: Domain) -> None:
        self._model = model
        self._marginal_noise = marginal_noise
        self._domain = domain
        self.is_point_dependent = marginal_noise.is_point_dependent
        self.is_per_sample = marginal_noise.is_per_sample
        self.has_serial_correlation = model.serial is not None

    @property
    @override
    def uncorrelated_noise(self) -> Noise:
        return self._marginal_noise

    @override
    def evaluate_variances(self, points: Points, sample_indices: Array | None = None) -> Array:
        return self._marginal_noise.evaluate_variances(points, sample_indices)

    @override
    def compute_cross_covariances(self, previous_points: Points, candidates: Points) -> Array:
        previous_indices = np.arange(len(previous_points))
        candidate_indices = np.full(len(candidates), len(previous_points))
        return self._compute_covariances(
            previous_points, previous_indices, candidates, candidate_indices
        )

    @override
    def bind_points(self, points: Points) -> PerSampleNoise:
        """Return the noise of samples at `points`, in that order, with a dense covariance matrix.

        The diagonal includes the nugget variance. A diagonal matrix gives independent noise.
        """
        require_memory(5 * len(points) ** 2, f"correlated noise on {len(points):,} samples")
        sample_indices = np.arange(len(points))
        matrix = self._compute_covariances(points, sample_indices, points, sample_indices)
        np.fill_diagonal(matrix, self.evaluate_variances(points))
        return build_noise_from_covariance(matrix)

    def _compute_covariances(
        self, row_points: Points, row_indices: Array, column_points: Points, column_indices: Array
    ) -> Array:
        """Return the covariances between two sets of samples, without the nugget variance.

        The indices are those of the samples in the sampling sequence, and set the lag. The shape is
        (len(row_points), len(column_points)).
        """
        model = self._model
        covariance = model.shared * np.outer(
            np.sqrt(self.evaluate_variances(row_points, row_indices)),
            np.sqrt(self.evaluate_variances(column_points, column_indices)),
        )
        if model.serial is not None:
            covariance *= model.serial ** np.abs(np.subtract.outer(row_indices, column_indices))
        if model.length is not None:
            row_coordinates = self._domain.compute_euclidean_embedding(row_points)
            column_coordinates = self._domain.compute_euclidean_embedding(column_points)
            covariance *= np.exp(-cdist(row_coordinates, column_coordinates) / model.length)
        return np.asarray(covariance)
