"""The functions of a space, plus a stationary residual.

The kernel is 1 + Σ_k v_k·φ_k(x)·φ_k(z) + c·Matérn(‖x − z‖/ℓ). The variances v_k sum to 1, and decay
as a learned power of the degree. Its posterior mean is generalized least squares with the residual
as correlated noise, and a prior on the coefficients. It models a function that nearly lies in the
space. Features hold the basis φ, and then the standardized coordinates.
"""

from typing import NamedTuple, override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.base import Space
from trigdesign.surrogates.kernels.base import KernelDerivatives, KernelFamily, KernelLinearization
from trigdesign.surrogates.kernels.coordinates import (
    StandardizedCoordinates,
    compute_squared_distances,
    evaluate_matern,
)

# The prior of the power of the degree, of log c and of log(1/ℓ), where ℓ is relative to the root
# mean square norm of the coordinates. c may vanish, for a function that does lie in the space.
_PRIOR_MEANS = np.array([-1.0, -2.0, 0.7])
_PRIOR_STANDARD_DEVIATIONS = np.array([2.0, 5.0, 0.7])


class _Hyperparameters(NamedTuple):
    term_variances: Array
    residual_variance: float
    inverse_length: float


class SpaceWithResidualKernel(KernelFamily):
    """The kernel for `space`, with a residual that is isotropic in `coordinates`."""

    def __init__(self, space: Space, coordinates: StandardizedCoordinates) -> None:
        self._space = space
        self._coordinates = coordinates
        self._log_degrees = np.log(space.degrees.clip(1))
        self.initial_parameters = np.zeros(len(_PRIOR_MEANS))

    @override
    def compute_features(self, points: Points) -> Array:
        return np.hstack([self._space.rows(points), self._coordinates.transform_points(points)])

    @override
    def compute_covariances(self, parameters: Array, left: Array, right: Array) -> Array:
        term_variances, residual_variance, inverse_length = self._unpack_parameters(parameters)
        left_rows, left_coordinates = self._split_features(left)
        right_rows, right_coordinates = self._split_features(right)
        distances = np.sqrt(compute_squared_distances(left_coordinates, right_coordinates))
        residual = residual_variance * evaluate_matern(inverse_length * distances)
        return np.asarray(1 + residual + (left_rows * term_variances) @ right_rows.T)

    @override
    def compute_variances(self, parameters: Array, features: Array) -> Array:
        term_variances, residual_variance, _ = self._unpack_parameters(parameters)
        rows, _ = self._split_features(features)
        return np.asarray(1 + residual_variance + rows**2 @ term_variances)

    @override
    def linearize_matrix(self, parameters: Array, features: Array) -> KernelLinearization:
        term_variances, residual_variance, inverse_length = self._unpack_parameters(parameters)
        rows, coordinates = self._split_features(features)
        r = np.sqrt(compute_squared_distances(*[coordinates * inverse_length] * 2))
        residual = residual_variance * evaluate_matern(r)
        length_derivative = -residual * r**2 * (1 + r) / (3 + r * (3 + r))
        centered_logs = self._log_degrees - term_variances @ self._log_degrees
        power_derivative = (rows * (term_variances * centered_logs)) @ rows.T
        derivatives = [power_derivative, residual, length_derivative]

        def compute_derivatives(matrix: Array, vector: Array) -> KernelDerivatives:
            return KernelDerivatives(
                _PRIOR_STANDARD_DEVIATIONS * [np.vdot(matrix, each) for each in derivatives],
                _PRIOR_STANDARD_DEVIATIONS
                * np.column_stack([each @ vector for each in derivatives]),
            )

        matrix = 1 + residual + (rows * term_variances) @ rows.T
        return KernelLinearization(matrix, compute_derivatives)

    def _split_features(self, features: Array) -> list[Array]:
        return np.hsplit(features, [self._space.dimension])

    def _unpack_parameters(self, parameters: Array) -> _Hyperparameters:
        power, log_variance, log_rate = _PRIOR_MEANS + _PRIOR_STANDARD_DEVIATIONS * parameters
        log_variances = power * self._log_degrees
        term_variances = np.exp(log_variances - log_variances.max())
        return _Hyperparameters(
            term_variances / term_variances.sum(),
            np.exp(log_variance),
            np.exp(log_rate) / np.sqrt(self._coordinates.count),
        )
