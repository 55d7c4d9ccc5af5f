"""What a Gaussian process knows about the noise: its covariance, or a prior for its level.

The values have the covariance s·(K + e^ν·Q), where K is the kernel matrix, s the process variance,
and ν the log ratio of the noise variance to s. ν has a normal prior. m is the number of samples.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, override

import numpy as np

from trigdesign._utils.arrays import Array

# The process variance of values that are all zero, whose logarithm must be finite.
_MIN_SCALE = 1e-100
# Standardized values make s about 1. This is the prior standard deviation of its logarithm.
_LOG_SCALE_STANDARD_DEVIATION = 4.0


@dataclass(frozen=True)
class NoiseLevel(ABC):
    """The prior of ν, the matrix Q, and the relation of s to them."""

    log_ratio_mean: float
    log_ratio_standard_deviation: float
    #: The search for ν starts this many standard deviations above the mean.
    initial_score: float
    #: Small residuals shrink the posterior variance to no less than this fraction of it.
    min_calibration: ClassVar[float] = 0.0

    @abstractmethod
    def build_relative_covariance(self, sample_indices: Array) -> Array:
        """Return Q for the samples with these indices."""

    @abstractmethod
    def compute_scale(self, log_ratio: float, mean_square: float) -> float:
        """Return s, given ν and the mean square yᵀ(K + e^ν·Q)⁻¹y/m of the whitened values."""

    @abstractmethod
    def compute_scale_sensitivities(self, jacobian: Array, values: Array, dual: Array) -> Array:
        """Return the derivative of log s by each of the kernel's parameters, and last by ν.

        `dual` is (K + e^ν·Q)⁻¹y, and `jacobian` has the derivatives of K + e^ν·Q times it.
        """


@dataclass(frozen=True)
class WhiteNoise(NoiseLevel):
    """Independent noise of equal, unknown variance. s has its maximum likelihood value."""

    @override
    def build_relative_covariance(self, sample_indices: Array) -> Array:
        return np.eye(len(sample_indices))

    @override
    def compute_scale(self, log_ratio: float, mean_square: float) -> float:
        return mean_square + _MIN_SCALE

    @override
    def compute_scale_sensitivities(self, jacobian: Array, values: Array, dual: Array) -> Array:
        return np.asarray(-dual @ jacobian / (values @ dual + _MIN_SCALE))


@dataclass(frozen=True)
class KnownNoise(NoiseLevel):
    """Noise of a known covariance, so that s follows from ν."""

    relative_covariance: Array
    min_calibration: ClassVar[float] = 1.0

    @classmethod
    def from_covariance(cls, covariance: Array) -> KnownNoise:
        """Return the noise of standardized values with this nonzero `covariance`."""
        variance = covariance.diagonal().mean()
        return cls(np.log(variance), _LOG_SCALE_STANDARD_DEVIATION, 0, covariance / variance)

    @override
    def build_relative_covariance(self, sample_indices: Array) -> Array:
        return np.asarray(self.relative_covariance[np.ix_(sample_indices, sample_indices)])

    @override
    def compute_scale(self, log_ratio: float, mean_square: float) -> float:
        return float(np.exp(self.log_ratio_mean - log_ratio))

    @override
    def compute_scale_sensitivities(self, jacobian: Array, values: Array, dual: Array) -> Array:
        return np.append(np.zeros(jacobian.shape[1] - 1), -1)


#: Noise far below rounding error, so that the process interpolates.
NO_NOISE = WhiteNoise(log_ratio_mean=-50, log_ratio_standard_deviation=0, initial_score=0)
