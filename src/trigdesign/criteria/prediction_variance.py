"""The mean prediction variance at specified points: V-optimality, or c-optimality for one point."""

from typing import override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, compute_qr_r_factor, require_finite_array
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.criteria.base import TraceCriterion
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis

# The optimum for few points is singular, so a search adds the trace of the covariance, with this
# relative weight.
_REGULARIZATION_WEIGHT = 1e-6


class At(TraceCriterion):
    """The design criterion that is the mean variance of the predictions at `points`.

    Pass an instance as the `criterion` argument. The resulting design determines all coefficients,
    even if a singular design would be sufficient for these predictions.

    Parameters
    ----------
    points : array_like of shape (point_count,) or (point_count, input_count)
        The prediction points. There must be at least one, and they may lie outside the domain.

    Attributes
    ----------
    points : ndarray
        The prediction points, as floats.

    Examples
    --------
    A design for extrapolating a cubic from [−1, 1] to x = 2:

    >>> td.design(td.Legendre(3), 52, criterion=td.At([2.0]))
    """

    def __init__(self, points: ArrayLike) -> None:
        self.points = require_finite_array(points, "the points of At")
        self._is_regularized = False
        if not self.points.size:
            raise InputError("At needs at least one point")

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array:
        """Return contrasts whose variances sum to the mean prediction variance at `points`.

        A regularized criterion appends a small multiple of the identity. Raises InputError if the
        basis at `points` is not finite, or is zero at all of them.
        """
        points = basis.space.coerce_points(self.points, "At")
        require_memory(4 * len(points) * basis.space.row_size, f"At, with {len(points):,} points,")
        rows = require_finite_array(
            basis.build_prediction_contrasts(points), "the basis at the points of At"
        )
        if not rows.any():
            raise InputError("every basis function is zero at the points of At")
        # The triangular factor has the same Gram matrix, and at most one row per parameter.
        contrasts = compute_qr_r_factor(rows / np.sqrt(len(points)))
        if not self._is_regularized:
            return contrasts
        parameter_count = contrasts.shape[-1]
        squared_norm = (contrasts**2).sum((-2, -1), keepdims=True)
        ridge_scale = np.sqrt(_REGULARIZATION_WEIGHT * squared_norm / parameter_count)
        return np.concatenate([contrasts, ridge_scale * np.eye(parameter_count)], -2)

    @override
    def build_regularized(self) -> At:
        """Return a copy that adds a small multiple of the trace of the covariance to the value."""
        regularized = At(self.points)
        regularized._is_regularized = True
        return regularized

    @override
    def compute_analytic_bound(self, space: Space, points: Points) -> float:
        """Return 0, since no bound is known."""
        # The inherited bound does not apply: an orthogonal design is not optimal for given points.
        return 0.0
