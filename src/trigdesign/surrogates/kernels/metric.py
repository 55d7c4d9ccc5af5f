"""A rational quadratic kernel in a learned Mahalanobis metric, plus a linear trend.

The kernel is 1 + c·xᵀz/d + (1 + ‖M(x − z)‖²/2α)^(−α), on d standardized coordinates. The matrix M
may rotate them, so it models functions that vary mostly along a few oblique directions (Vivarelli
and Williams, 1999). The shape α ranges from rough to Gaussian.
"""

from typing import NamedTuple, override

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.surrogates.kernels.base import KernelDerivatives, KernelFamily, KernelLinearization
from trigdesign.surrogates.kernels.coordinates import (
    StandardizedCoordinates,
    compute_squared_distances,
)

# M has at most this many rows, which bounds the number of hyperparameters on many inputs.
_MAX_RANK = 10
# The prior root mean square norm of a row of M: about one length scale across the domain.
_ROW_NORM = 0.5
# The prior mean and standard deviation of log α, and of log c.
_LOG_SHAPE_MEAN, _LOG_SHAPE_STANDARD_DEVIATION = 1.0, 1.5
_LOG_SLOPE_MEAN, _LOG_SLOPE_STANDARD_DEVIATION = -4.0, 3.0


class _Hyperparameters(NamedTuple):
    metric: Array
    shape: float
    slope_variance: float


class MetricKernel(KernelFamily):
    """The kernel on `coordinates`. Its metric starts as isotropic as its rank allows."""

    def __init__(self, coordinates: StandardizedCoordinates) -> None:
        self._coordinates = coordinates
        count = coordinates.count
        self._entry_scale = _ROW_NORM / np.sqrt(count)
        rank = min(count, _MAX_RANK)
        metric = np.arange(rank)[:, None] == np.arange(count) % rank
        self.initial_parameters = np.r_[metric.ravel(), 0.0, 0.0]

    @override
    def compute_features(self, points: Points) -> Array:
        return self._coordinates.transform_points(points)

    @override
    def compute_covariances(self, parameters: Array, left: Array, right: Array) -> Array:
        metric, shape, slope_variance = self._unpack_parameters(parameters)
        distances = compute_squared_distances(left @ metric.T, right @ metric.T)
        radial = np.exp(-shape * np.log1p(distances / (2 * shape)))
        return np.asarray(radial + 1 + (slope_variance * left) @ right.T)

    @override
    def compute_variances(self, parameters: Array, features: Array) -> Array:
        slope_variance = self._unpack_parameters(parameters).slope_variance
        return 2 + slope_variance * compute_squared_norms(features)

    @override
    def linearize_matrix(self, parameters: Array, features: Array) -> KernelLinearization:
        metric, shape, slope_variance = self._unpack_parameters(parameters)
        x, mapped = features, features @ metric.T
        ratios = compute_squared_distances(*[mapped / np.sqrt(2 * shape)] * 2)
        logs = np.log1p(ratios)
        radial = np.exp(-shape * logs)
        # ∂K/∂M is −slopes·M(x − z)(x − z)ᵀ.
        slopes = radial / (1 + ratios)
        shape_derivative = (slopes * ratios - radial * logs) * shape * _LOG_SHAPE_STANDARD_DEVIATION
        trend_factor = slope_variance * _LOG_SLOPE_STANDARD_DEVIATION

        def compute_derivatives(matrix: Array, vector: Array) -> KernelDerivatives:
            weights = matrix * slopes
            moments = 2 * x.T @ (weights @ x - weights.sum(1)[:, None] * x)
            gradient = np.r_[
                (metric @ moments).ravel() * self._entry_scale,
                np.vdot(matrix, shape_derivative),
                trend_factor * np.vdot(x, matrix @ x),
            ]
            jacobian = np.c_[
                _compute_metric_jacobian(slopes * vector, mapped, x) * self._entry_scale,
                shape_derivative @ vector,
                trend_factor * x @ (vector @ x),
            ]
            # K is quadratic in a row of M that is near 0, where the Jacobian shows no curvature.
            eigenvalues, eigenvectors = np.linalg.eigh(moments * self._entry_scale**2)
            row_curvature = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T
            curvature = np.pad(np.kron(np.eye(len(metric)), row_curvature), (0, 2))
            return KernelDerivatives(gradient, jacobian, curvature)

        matrix = radial + 1 + (slope_variance * x) @ x.T
        return KernelLinearization(matrix, compute_derivatives)

    def _unpack_parameters(self, parameters: Array) -> _Hyperparameters:
        count = self._coordinates.count
        return _Hyperparameters(
            parameters[:-2].reshape(-1, count) * self._entry_scale,
            np.exp(_LOG_SHAPE_MEAN + _LOG_SHAPE_STANDARD_DEVIATION * parameters[-2]),
            np.exp(_LOG_SLOPE_MEAN + _LOG_SLOPE_STANDARD_DEVIATION * parameters[-1]) / count,
        )


def _compute_metric_jacobian(weights: Array, mapped: Array, x: Array) -> Array:
    """Return −Σ_j weights[i, j]·(mapped_i − mapped_j)(x_i − x_j)ᵀ for each i, flattened."""

    def multiply_rows(left: Array, right: Array) -> Array:
        return np.asarray((left[:, :, None] * right[:, None]).reshape(len(left), -1))

    products = multiply_rows(mapped, x)
    mixed_terms = multiply_rows(mapped, weights @ x) + multiply_rows(weights @ mapped, x)
    return np.asarray(mixed_terms - weights.sum(1)[:, None] * products - weights @ products)
