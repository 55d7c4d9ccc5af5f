"""Polynomials that are orthonormal on a finite set of points: Vandermonde with Arnoldi.

Each polynomial is an earlier one times an input, orthogonalized against all before it (Brubeck,
Nakatsukasa and Trefethen, 2021). No ill-conditioned matrix is formed, so a term is dropped only if
it is linearly dependent on the points, however skewed they are. It is chosen where a QR
factorization of the Legendre basis would lose too many digits.
"""

from typing import NamedTuple, override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import require_memory
from trigdesign.spaces.base import Space

# A term is dependent if orthogonalization leaves less than this fraction of its norm.
_BREAKDOWN_TOLERANCE = 1e-9


class _ArnoldiStep(NamedTuple):
    """The recurrence q[index] = (x[axis]·q[parent] − projections @ q[:index]) / norm.

    q holds the orthonormal polynomials, and x the scaled coordinates.
    """

    parent: int
    axis: int
    projections: Array
    norm: float


class ArnoldiBasis(Space):
    """The polynomials of `space`, orthonormal in the mean over `points`.

    Terms that are linearly dependent on `points` are dropped, so the dimension may decrease.

    Parameters
    ----------
    space : Space
        A polynomial space. The parent of a monomial is its quotient by its first input. In the
        order of `space.exponents`, multiplication by that input must map the monomials that precede
        the parent to monomials that precede the monomial itself.
    points : ndarray of shape (n, input_count)
        The support of the measure. Duplicates count with their multiplicity.
    """

    def __init__(self, space: Space, points: Points) -> None:
        assert space.exponents is not None
        self.domain = space.domain
        self.resolution = space.resolution
        self.is_bounded = space.is_bounded
        self._keys, first_indices, counts = np.unique(
            _encode_rows(points), return_index=True, return_counts=True
        )
        require_memory(len(counts) * space.dimension, f"the basis at {len(counts):,} points")
        self._center = np.median(points, axis=0)
        self._steps: list[_ArnoldiStep] = []
        self._values, retained_terms = self._orthonormalize_terms(
            space.exponents, self._scale_points(points[first_indices]), counts / len(points)
        )
        self.degrees = space.degrees[retained_terms]

    @override
    def rows(self, points: Points) -> Array:
        """Return the orthonormal polynomials, with shape (len(points), dimension).

        Points in the support of the measure use stored values, and others use the recurrence.
        """
        # The defining points use the stored values, because the recurrence is unstable there.
        keys = _encode_rows(points)
        indices = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        values = self._values[:, indices]
        is_new = self._keys[indices] != keys
        if is_new.any():
            values[:, is_new] = self._evaluate_recurrence(self._scale_points(points[is_new]))
        return values.T

    def _scale_points(self, points: Points) -> Array:
        """Return (points − center) / domain extent, with shape (input_count, len(points))."""
        return np.ascontiguousarray(((points - self._center) / self.domain.extent).T)

    def _orthonormalize_terms(
        self, exponents: Array, coordinates: Array, weights: Array
    ) -> tuple[Array, list[int]]:
        """Return a row of values for each independent term, and the indices of those terms.

        The values have shape (retained_count, len(weights)). Each retained term after the constant
        appends its recurrence to `_steps`.
        """
        values = np.empty((len(exponents), len(weights)))
        values[0] = 1
        retained_terms = [0]
        row_of_exponent = {tuple(exponents[0]): 0}
        for term, exponent in enumerate(exponents[1:], 1):
            axis = int(np.flatnonzero(exponent)[0])
            parent_exponent = exponent - (np.arange(len(exponent)) == axis)
            parent = row_of_exponent.get(tuple(parent_exponent))
            if parent is None:  # Every multiple of a dependent term is dependent.
                continue
            previous_basis = values[: len(retained_terms)]
            product = coordinates[axis] * values[parent]
            initial_norm = np.sqrt(weights @ product**2)
            projections = np.zeros(len(previous_basis))
            for _ in range(2):  # Classical Gram–Schmidt needs a second pass.
                correction = previous_basis @ (weights * product)
                product -= correction @ previous_basis
                projections += correction
            norm = float(np.sqrt(weights @ product**2))
            if norm > _BREAKDOWN_TOLERANCE * initial_norm:
                values[len(previous_basis)] = product / norm
                row_of_exponent[tuple(exponent)] = len(previous_basis)
                retained_terms.append(term)
                self._steps.append(_ArnoldiStep(parent, axis, projections, norm))
        return values[: len(retained_terms)], retained_terms

    def _evaluate_recurrence(self, coordinates: Array) -> Array:
        """Return the basis at scaled coordinates, with shape (dimension, point_count)."""
        values = np.ones((self.dimension, coordinates.shape[1]))
        for index, step in enumerate(self._steps, 1):
            product = coordinates[step.axis] * values[step.parent]
            values[index] = (product - step.projections @ values[:index]) / step.norm
        return values


def _encode_rows(points: Points) -> Array:
    """Return one sortable scalar per point. Adding zero makes −0 equal to 0."""
    contiguous = np.ascontiguousarray(points + 0.0)
    return contiguous.view(np.dtype((np.void, contiguous.itemsize * points.shape[1]))).ravel()
