"""The choice of a basis in which the normal equations are well conditioned on some points.

The space's orthonormal basis is kept if it is well conditioned. Otherwise a Haar space without a
prior gets a Lagrange basis on some of the points, and any other is orthonormalized on them by QR.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError
from trigdesign.integrated_variance.lagrange.basis import LagrangeBasis
from trigdesign.integrated_variance.lagrange.underdetermined import MAX_RESOLVABLE_CONDITION
from trigdesign.linalg.qr import IncrementalQR
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis

# The space's basis is kept if the extreme eigenvalues of its information have a larger ratio.
_MIN_EIGENVALUE_RATIO = 1e-4
# That ratio is estimated on a subsample of about this many points per parameter, to save time.
_SUBSAMPLE_POINTS_PER_PARAMETER = 8
# With larger coefficients of a Lagrange function, the squares that a search forms would overflow.
_MAX_LAGRANGE_COEFFICIENT = 1e100


def choose_working_basis(space: Space, points: Points, prior_rows: Array) -> WorkingBasis:
    """Return a basis that is well conditioned on `points`, or raise InputError if rank deficient.

    `prior_rows` is a square root of the prior precision, scaled for unit noise at the points. A
    space with a range of periods keeps its own basis, and its rank is not checked.
    """
    if space.period_grid_size:
        return WorkingBasis(space, space.rows)
    parameter_count = space.dimension
    stride = max(1, len(points) // (_SUBSAMPLE_POINTS_PER_PARAMETER * parameter_count))
    rows = np.vstack([space.rows(points[::stride]), prior_rows])
    eigenvalues = np.linalg.eigvalsh(rows.T @ rows)
    if eigenvalues[0] > _MIN_EIGENVALUE_RATIO * eigenvalues[-1]:
        return WorkingBasis(space, space.rows)
    if space.is_haar_space and not len(prior_rows):
        return _build_lagrange_basis(space, points)

    unit_noise = PerSampleNoise(np.ones(len(points)))
    qr = IncrementalQR.from_samples(
        lambda chunk: space.rows(points[chunk]), parameter_count, unit_noise
    )
    solution = qr.add_prior(prior_rows).solve_minimum_norm(1 / MAX_RESOLVABLE_CONDITION)
    if not solution.is_full_rank:
        raise InputError(
            f"the allowed points have rank {solution.rank}, so no size can determine the "
            f"{parameter_count} parameters; allow more points, or lower the order"
        )
    transform = solution.covariance_factor
    return WorkingBasis(space, lambda x: space.rows(x) @ transform, transform)


def _build_lagrange_basis(space: Space, points: Points) -> WorkingBasis:
    """Return a Lagrange basis whose nodes, one per parameter, are among the distinct `points`.

    Raises InputError if there are too few distinct points, or a coefficient of the basis exceeds
    `_MAX_LAGRANGE_COEFFICIENT`.
    """
    _, distinct_indices = np.unique(space.label_distinct_points(points), return_index=True)
    x = points[distinct_indices, 0]
    if len(x) < space.dimension:
        raise InputError(
            f"the allowed points take only {len(x)} distinct positions, so no size can "
            f"determine the {space.dimension} parameters; allow more points, or lower the order"
        )
    lagrange = LagrangeBasis(space, x, np.ones(len(x)))
    if np.abs(lagrange.orthonormal_transform).max() > _MAX_LAGRANGE_COEFFICIENT:
        raise InputError("the allowed points are so close together that J overflows at any size")
    return WorkingBasis(space, lagrange.evaluate_basis, *lagrange.compute_space_transform())
