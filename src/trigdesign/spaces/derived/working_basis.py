"""The basis in which a design problem is computed, and contrast matrices in that basis.

The orthonormal basis can be ill-conditioned on the feasible region, so a design problem may use a
preconditioned one. A criterion is then a function of LCLᵀ, where C is the covariance of the working
coefficients and the contrast matrix L maps them to the quantities of interest. μ is the parameter
count, and m the number of points.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.base import Space


class WorkingBasis(NamedTuple):
    """A basis of a space that need not be orthonormal. A matrix of None denotes the identity.

    Attributes
    ----------
    space : Space
        The space that the basis spans.
    evaluate_rows : callable
        The map from points to the design matrix in this basis.
    to_orthonormal : ndarray of shape (μ, μ) or None
        The map from working coefficients to orthonormal coefficients.
    log_determinant : float or None
        log |det `to_orthonormal`|, if computing it from that matrix would be inaccurate.
    """

    space: Space
    evaluate_rows: Callable[[Points], Array]
    to_orthonormal: Array | None = None
    log_determinant: float | None = None

    def build_coefficient_contrasts(self, mask: Array | None = None) -> Array | None:
        """Return the contrast matrix of the orthonormal coefficients that `mask` selects.

        `mask` is Boolean, with shape (μ,). The default excludes the nuisance parameters. The result
        has shape (selected_count, μ), or is None for the identity.
        """
        if mask is None:
            mask = ~self.space.nuisance_mask
        if mask.all():
            return self.to_orthonormal
        contrasts = np.eye(len(mask)) if self.to_orthonormal is None else self.to_orthonormal
        return np.asarray(contrasts[mask])

    def build_user_basis_contrasts(self, mask: Array | None = None) -> Array | None:
        """Return the contrast matrix of the user-defined functions' coefficients in `mask`.

        The shape is (selected_count, μ), and the default `mask` selects all functions. For a space
        without a `transform`, this equals `build_coefficient_contrasts(mask)`, which may be None.
        """
        transform = self.space.transform
        if transform is None:
            return self.build_coefficient_contrasts(mask)
        return self.convert_orthonormal_rows(transform if mask is None else transform[mask])

    def compute_log_jacobian(self) -> float:
        """Return log |det| of the map from working coefficients to user-basis coefficients."""
        log_determinant = self.log_determinant
        if log_determinant is None:
            log_determinant = _compute_log_determinant(self.to_orthonormal)
        return _compute_log_determinant(self.space.transform) + log_determinant

    def build_prediction_contrasts(self, points: Points) -> Array:
        """Return the contrast matrix of the predictions at `points`, without nuisance terms.

        The shape is (m, μ), or (period_grid_size, m, μ) for a space with a period grid.
        """
        contrasts = self.build_coefficient_contrasts()
        nuisance_mask = self.space.nuisance_mask
        if contrasts is None or not nuisance_mask.any():
            return self.evaluate_rows(points).swapaxes(0, -2)
        return self.space.rows(points).swapaxes(0, -2)[..., ~nuisance_mask] @ contrasts

    def convert_orthonormal_rows(self, rows: Array) -> Array:
        """Return the working-basis form of `rows`, which act on orthonormal coefficients."""
        return rows if self.to_orthonormal is None else rows @ self.to_orthonormal


def _compute_log_determinant(matrix: Array | None) -> float:
    """Return log |det `matrix`|, where None denotes the identity."""
    return 0.0 if matrix is None else float(np.linalg.slogdet(matrix)[1])
