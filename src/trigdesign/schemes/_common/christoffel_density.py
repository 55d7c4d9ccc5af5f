"""Sampling with density proportional to K(x, x), the inverse Christoffel function.

This is the optimal density for weighted least squares (Cohen and Migliorati, 2017). On a pool it
is leverage score sampling. The basis must be orthonormal under the measure that is sampled.

K(x, x) is the squared norm of the basis row at x, and μ the number of parameters.
"""

from collections.abc import Callable, Iterator
from functools import singledispatch

import numpy as np

from trigdesign._utils.arrays import (
    UNDERFLOW_FLOOR,
    Array,
    Points,
    apply_in_chunks,
    compute_squared_norms,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.distributions.univariate_bases import evaluate_legendre
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.domains.weighted import WeightedDomain
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_region
from trigdesign.spaces.numerics.narrow_features import NarrowFeaturePoints
from trigdesign.spaces.numerics.pattern_search import build_covering_points

#: A function from a count to that many new random points.
PointSampler = Callable[[int], Points]

# Proposals are drawn in batches of one size, so that the points do not depend on how many are used.
_BATCH_SIZE = 1024
# The envelope of rejection sampling exceeds the maximum on a grid by these factors: over the whole
# region, and within one cell of the grid.
_GLOBAL_ENVELOPE_FACTOR = 1.2
_CELL_ENVELOPE_FACTOR = 1.5
# Under a distribution, the envelope is the larger factor times the maximum of so many proposals.
_PILOT_SIZE = 2**14


def evaluate_kernel_diagonal(space: Space, points: Points) -> Array:
    """Return K(x, x), the squared norm of the basis row, at each point."""
    return apply_in_chunks(
        lambda chunk: compute_squared_norms(space.rows(chunk)), points, space.dimension
    )


def compute_christoffel_weights(space: Space, points: Points) -> Array:
    """Return the weights μ/K(x, x) of weighted least squares.

    With them, the weighted information matrix of m Christoffel points has the expectation m·I.
    """
    return space.dimension / (evaluate_kernel_diagonal(space, points) + UNDERFLOW_FLOOR)


def orthonormalize_for_sampling(space: Space, region: Domain) -> Space:
    """Return the space with a basis that is orthonormal under the measure of `region`."""
    if isinstance(region, PoolDomain):  # A method's space is already orthonormal on its pool.
        return space
    return orthonormalize_on_region(space, region)


@singledispatch
def build_christoffel_sampler(
    region: Domain, space: Space, rng: np.random.Generator
) -> PointSampler:
    """Return a sampler of `region` with K(x, x) times the density of its measure.

    The points are independent, except that one call draws distinct rows of a pool.
    """
    if space.has_constant_leverage:
        return lambda count: region.random(rng, count)
    if space.input_degrees is not None and space.input_count > 1:
        return _buffer_batches(_iterate_product_mixture_batches(space, rng, region), region)
    return _buffer_batches(_iterate_rejection_batches(space, rng, region), region)


@build_christoffel_sampler.register
def _build_weighted_sampler(
    region: WeightedDomain, space: Space, rng: np.random.Generator
) -> PointSampler:
    """Sample a product basis as a mixture, by inversion on each input, and others by rejection."""
    is_product = space.input_degrees is not None and region is space.domain
    iterate_batches = _iterate_induced_batches if is_product else _iterate_importance_batches
    return _buffer_batches(iterate_batches(space, rng, region), region)


def _buffer_batches(batches: Iterator[Points], region: Domain) -> PointSampler:
    """Return a sampler that draws consecutive points of `batches`."""
    buffered = [region.lower[:0]]

    def draw_points(count: int) -> Points:
        while sum(map(len, buffered)) < count:
            buffered.append(next(batches))
        drawn, unused = np.split(np.concatenate(buffered), [count])
        buffered[:] = [unused]
        return drawn

    return draw_points


@build_christoffel_sampler.register
def _build_pool_sampler(region: PoolDomain, space: Space, rng: np.random.Generator) -> PointSampler:
    """Sample without replacement, in the order of exponential waiting times."""
    rates = evaluate_kernel_diagonal(space, region.points) + UNDERFLOW_FLOOR

    def draw_points(count: int) -> Points:
        waiting_times = rng.exponential(size=len(rates)) / rates
        return region.points[np.argsort(waiting_times)[:count]]

    return draw_points


def _iterate_product_mixture_batches(
    space: Space, rng: np.random.Generator, region: Domain
) -> Iterator[Points]:
    """Yield batches from K(x, x)/μ, the uniform mixture of the products Π p_k(x_j)².

    p_k is the normalized Legendre polynomial of degree k, and x_j is input j.
    A point takes the degrees of a random basis function. Each of its inputs is then drawn from
    p_k² by rejection from the arcsine density, under Bernstein's bound p_k(cos θ)² sin θ ≤ 4/π.
    """
    assert space.input_degrees is not None
    while True:
        degrees = rng.choice(space.input_degrees, _BATCH_SIZE).ravel()
        x = np.empty(len(degrees))
        pending = np.arange(len(degrees))
        while len(pending):
            angles = np.pi * rng.random(len(pending))
            x[pending] = np.cos(angles)
            polynomials = evaluate_legendre(x[pending], max(space.resolution))
            densities = polynomials[np.arange(len(pending)), degrees[pending]] ** 2 * np.sin(angles)
            pending = pending[rng.random(len(pending)) * (4 / np.pi) >= densities]
        yield region.from_unit((x.reshape(_BATCH_SIZE, -1) + 1) / 2)


def _iterate_induced_batches(
    space: Space, rng: np.random.Generator, region: WeightedDomain
) -> Iterator[Points]:
    """Yield points that each take a random basis function, and follow the density it induces."""
    assert space.input_degrees is not None
    while True:
        degrees = rng.choice(space.input_degrees, _BATCH_SIZE)
        inputs = zip(region.marginals, rng.random(degrees.T.shape), degrees.T, strict=True)
        yield np.column_stack([each.compute_induced_quantiles(*column) for each, *column in inputs])


def _iterate_importance_batches(
    space: Space, rng: np.random.Generator, region: Domain
) -> Iterator[Points]:
    """Yield the accepted proposals of rejection sampling from the density of quadrature nodes."""

    def propose_points(count: int) -> tuple[Points, Array]:
        points, weights = region.transform_quadrature_nodes(rng.random((count, space.input_count)))
        return points, weights * evaluate_kernel_diagonal(space, points)

    envelope = _CELL_ENVELOPE_FACTOR * propose_points(_PILOT_SIZE)[1].max()
    while True:
        proposals, density_ratios = propose_points(_BATCH_SIZE)
        yield proposals[rng.random(_BATCH_SIZE) * envelope < density_ratios]


def _iterate_rejection_batches(
    space: Space, rng: np.random.Generator, region: Domain
) -> Iterator[Points]:
    """Yield the accepted proposals of rejection sampling.

    On one interval the envelope is constant in each cell of a grid, since a kernel that peaks at
    the ends would otherwise reject nearly every proposal.
    """
    grid = build_covering_points(region, space.resolution, 4)
    grid = np.unique(np.vstack([grid, NarrowFeaturePoints(space, region).points]), axis=0)
    densities = evaluate_kernel_diagonal(space, grid)
    is_piecewise = space.input_count == 1 and len(region.lower) == 1 and len(grid) > 1
    if is_piecewise:
        envelope = _CELL_ENVELOPE_FACTOR * np.maximum(densities[1:], densities[:-1])
        cell_masses = envelope * np.diff(grid[:, 0])
    else:
        envelope = np.array([_GLOBAL_ENVELOPE_FACTOR * densities.max()])
        cell_masses = np.ones(1)
    while True:
        cells = rng.choice(len(cell_masses), _BATCH_SIZE, p=cell_masses / cell_masses.sum())
        uniform = rng.random((_BATCH_SIZE, space.input_count))
        if is_piecewise:
            proposals = grid[cells] + uniform * (grid[cells + 1] - grid[cells])
        else:
            proposals = region.from_unit(uniform)
        thresholds = rng.random(_BATCH_SIZE) * envelope[cells]
        yield proposals[thresholds < evaluate_kernel_diagonal(space, proposals)]
