"""Ridge regression in a space, plus a residual that is orthogonal to the space on a pool.

The kernel is 1 + Σ_k ψ_k(x)·ψ_k(z)/μ + c·k_r(x, z), for a space of μ parameters. The ψ_k are its
basis functions, standardized on the pool, so the prior shrinks the combinations that vary least
there. k_r is a `PoolResidual`. Only c is learned, since a pool has few labels. Features hold ψ, and
then those of k_r.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_points
from trigdesign.surrogates.kernels.base import KernelDerivatives, KernelFamily, KernelLinearization
from trigdesign.surrogates.kernels.coordinates import compute_column_moments
from trigdesign.surrogates.kernels.pool_residual import PoolResidual

# The prior mean and standard deviation of log c.
_LOG_RESIDUAL_MEAN, _LOG_RESIDUAL_STANDARD_DEVIATION = -2.5, 1.5


class PoolKernel(KernelFamily):
    """The kernel for `space` on `pool`."""

    def __init__(self, space: Space, pool: PoolDomain) -> None:
        self._space = space
        self._means, spreads = compute_column_moments(space.rows(pool.points))
        self._spreads = spreads * np.sqrt(space.dimension)
        self._residual = PoolResidual(orthonormalize_on_points(space, pool.points), pool)
        self.initial_parameters = np.zeros(1)

    @override
    def compute_features(self, points: Points) -> Array:
        standardized = (self._space.rows(points) - self._means) / self._spreads
        return np.hstack([standardized, self._residual.compute_features(points)])

    @override
    def compute_covariances(self, parameters: Array, left: Array, right: Array) -> Array:
        return np.asarray(np.add(*self._compute_parts(parameters, left, right)))

    @override
    def compute_variances(self, parameters: Array, features: Array) -> Array:
        rows, others = np.hsplit(features, [self._space.dimension])
        residual = _compute_residual_variance(parameters) * self._residual.compute_variances(others)
        return np.asarray(1 + compute_squared_norms(rows) + residual)

    @override
    def linearize_matrix(self, parameters: Array, features: Array) -> KernelLinearization:
        ridge_part, residual = self._compute_parts(parameters, features, features)
        derivative = _LOG_RESIDUAL_STANDARD_DEVIATION * residual
        return KernelLinearization(
            ridge_part + residual,
            lambda matrix, vector: KernelDerivatives(
                np.array([np.vdot(matrix, derivative)]), derivative @ vector[:, None]
            ),
        )

    def _compute_parts(self, parameters: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """Return the covariances of the part in the space, and those of the residual."""
        left_rows, left_others = np.hsplit(left, [self._space.dimension])
        right_rows, right_others = np.hsplit(right, [self._space.dimension])
        residual = self._residual.compute_covariances(left_others, right_others)
        return 1 + left_rows @ right_rows.T, _compute_residual_variance(parameters) * residual


def _compute_residual_variance(parameters: Array) -> float:
    return float(np.exp(_LOG_RESIDUAL_MEAN + _LOG_RESIDUAL_STANDARD_DEVIATION * parameters[0]))
