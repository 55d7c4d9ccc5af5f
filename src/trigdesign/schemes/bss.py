"""BSS subsampling (Batson, Spielman and Srivastava, 2012) of a large Christoffel design or a pool.

With m = dμ and d > 1, the eigenvalues of A*WA, relative to those of the large design, lie within a
factor of ((√d + 1)/(√d − 1))² of each other. Up to m = μ it takes the first steps for μ + 1.

μ is the number of parameters, A the design matrix of the m points, A* its adjoint, and W the
diagonal matrix of the weights.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import require_memory
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._common.christoffel_density import (
    build_christoffel_sampler,
    compute_christoffel_weights,
    orthonormalize_for_sampling,
)
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import DesignSizes, PositiveCount
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.measures.change_of_measure import OrthonormalizedSpace

# A step first examines between one and two times this many vectors, which nearly always suffices.
_SHORTLIST_SIZE = 1000


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    oversampling: PositiveCount = 20,
    sizes: DesignSizes = None,
) -> tuple[Points, Array]:
    """Return a weighted subset of a pool, or of `oversampling`·μ + `size` Christoffel points.

    A point may be chosen more than once. `sizes` is unused here: it sets the budgets of a study.
    """
    if isinstance(region, PoolDomain):
        points = region.points
        weights = np.full(len(points), 1 / len(points))
    else:
        space = orthonormalize_for_sampling(space, region)
        count = oversampling * space.dimension + size
        require_memory(3 * count * space.dimension, f"a design of {count:,} points to subsample")
        points = build_christoffel_sampler(region, space, rng)(count)
        weights = compute_christoffel_weights(space, points) / count
    vectors = OrthonormalizedSpace(space, points, weights).rows(points) * np.sqrt(weights)[:, None]
    chosen_indices, new_weights = _run_barrier_method(vectors, weights, size)
    return points[chosen_indices], new_weights


def _run_barrier_method(vectors: Array, weights: Array, size: int) -> tuple[list[int], Array]:
    """Return `size` indices of `vectors`, whose outer products sum to I, and their new weights.

    `vectors` has shape (count, μ), and is already scaled by the square roots of `weights`.
    A lower and an upper barrier move up at each step, and the spectrum stays between them.
    """
    vector_count, dimension = vectors.shape
    root_ratio = np.sqrt(max(size, dimension + 1) / dimension)
    upper_step = (root_ratio + 1) / (root_ratio - 1)
    lower_barrier = -dimension * root_ratio
    upper_barrier = dimension * root_ratio * upper_step
    gram_matrix = np.zeros((dimension, dimension))
    is_chosen = np.zeros(vector_count, bool)
    chosen_indices, scales = [], []
    all_indices = np.arange(vector_count)
    stride = max(1, vector_count // _SHORTLIST_SIZE)
    for step in range(size):
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
        upper_resolvent = 1 / (upper_barrier + upper_step - eigenvalues)
        lower_resolvent = 1 / (eigenvalues - lower_barrier - 1)
        upper_potential_change = (
            upper_step * upper_resolvent / (upper_barrier - eigenvalues)
        ).sum()
        lower_potential_change = (lower_resolvent / (eigenvalues - lower_barrier)).sum()
        # The paper's quadratic forms U and L, which are diagonal in the eigenbasis.
        upper_form = upper_resolvent**2 / upper_potential_change + upper_resolvent
        lower_form = lower_resolvent**2 / lower_potential_change - lower_resolvent
        # Any vector with U ≤ L keeps the guarantee. One that is not yet chosen is preferred.
        for candidates in (all_indices[step % stride :: stride], all_indices):
            squared_coordinates = (vectors[candidates] @ eigenvectors) ** 2
            upper_values, lower_values = np.stack([upper_form, lower_form]) @ squared_coordinates.T
            slack = (lower_values - upper_values) / weights[candidates]
            unchosen_slack = np.where(is_chosen[candidates], -np.inf, slack)
            if unchosen_slack.max() > 0:
                slack = unchosen_slack
                break
        position = slack.argmax()
        best = int(candidates[position])
        chosen_indices.append(best)
        is_chosen[best] = True
        scales.append(2 / (upper_values[position] + lower_values[position]))
        gram_matrix += scales[-1] * np.outer(vectors[best], vectors[best])
        lower_barrier += 1
        upper_barrier += upper_step
    normalization = size * dimension / gram_matrix.trace()
    return chosen_indices, scales * weights[chosen_indices] * normalization


METHOD = MethodDefinition(
    sample_points,
    color="#CC6677",
    supports_pools=True,
    is_weighted=True,
    list_budgets=list_default_budgets,
    cost=MethodCost(sample_pass_count=20, factorization_seconds=8e-9, uses_dense_matrices=True),
)
