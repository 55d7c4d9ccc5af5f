"""Discretization of a density by adaptive composite Gauss–Legendre quadrature.

The support is bisected until the density is a polynomial of low degree in every cell, to nearly
full relative accuracy. A Gauss rule in each cell then integrates the density times any polynomial,
far in the tails too. Weights are kept as logarithms, since those that matter for a high degree can
underflow (docs/mathematics.md, "Input distributions").
"""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.special import logsumexp

from trigdesign._utils.arrays import MACHINE_EPSILON, Array
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.spaces.distributions.density import Density

# A cell is tested on this many Chebyshev–Lobatto points, whose ends reveal a nearby kink.
_TEST_POINT_COUNT = 25
# It is accepted if the last three Chebyshev coefficients are below this fraction of the density.
_RELATIVE_TOLERANCE = 1e-12
# The rounding of x limits the accuracy in a cell to about this multiple of ε·|x|/width.
_ROUNDING_MULTIPLE = 50
# A density below e to this power is zero: its square root would underflow.
_MIN_LOG_DENSITY = -1400.0
# An infinite tail ends 2 to this power interquartile ranges from the median.
_MAX_TAIL_EXPONENT = 200
# Cells shrink toward a finite end down to 2 to minus this power of its distance from the median.
_MAX_END_EXPONENT = 45
# Bisection stops at this many cells, which only a density with numerical noise reaches.
_MAX_CELL_COUNT = 4000
# A cell narrower than this fraction of the interquartile range, whose mean density exceeds this
# multiple of its reciprocal, is next to a pole. Its weights are inaccurate, so the CDF scales them.
_MAX_POLE_WIDTH = 1e-5
_MIN_POLE_DENSITY = 10
# The total mass may differ from 1 by this much, for densities that SciPy computes numerically.
_MASS_TOLERANCE = 1e-6


class CompositeRule(NamedTuple):
    """A quadrature rule for a density, whose arrays have the shape (cell_count, node_count)."""

    nodes: Array
    log_weights: Array


def partition_support(density: Density) -> Array:
    """Return sorted (start, end) cells of positive mass, in each of which the density is smooth.

    Raises `InputError` if their mass is not 1.
    """
    edges = np.unique(np.concatenate([_list_edges(density, end) for end in density.support]))
    pending = np.column_stack([edges[:-1], edges[1:]])
    accepted = pending[:0]
    while len(pending):
        is_resolved, has_mass = _test_cells(density, pending)
        is_resolved |= len(accepted) + 2 * has_mass.sum() > _MAX_CELL_COUNT
        accepted = np.vstack([accepted, pending[is_resolved & has_mass]])
        pending = subdivide_cells(pending[~is_resolved & has_mass], 2)
    cells = accepted[np.argsort(accepted[:, 0])]
    mass = np.exp(logsumexp(build_composite_rule(density, cells, 0).log_weights))
    if not abs(mass - 1) < _MASS_TOLERANCE:
        raise InputError(f"the density of distribution {density.name} integrates to {mass:.7g}")
    return np.asarray(cells)


def subdivide_cells(cells: Array, counts: Array | int) -> Array:
    """Return the cells, with cell i split into counts[i] equal parts as rounding allows."""
    counts = np.broadcast_to(counts, len(cells))
    parents = np.arange(len(cells)).repeat(counts)
    offsets = np.arange(len(parents)) - (counts.cumsum() - counts)[parents]
    fractions = np.column_stack([offsets, offsets + 1]) / counts[parents, None]
    starts, ends = cells[parents, :1], cells[parents, 1:]
    parts = np.where(fractions < 1, starts + (ends - starts) * fractions, ends)
    return np.asarray(parts[parts[:, 0] < parts[:, 1]])


def build_composite_rule(density: Density, cells: Array, degree: int) -> CompositeRule:
    """Return a rule that integrates the density times polynomials up to `degree` in each cell."""
    node_count = (degree + _TEST_POINT_COUNT + 1) // 2
    require_memory(8 * node_count * (len(cells) + node_count), f"distribution {density.name}")
    unit_nodes, unit_weights = np.polynomial.legendre.leggauss(node_count)
    widths = np.diff(cells)
    nodes = cells[:, :1] + widths * (unit_nodes + 1) / 2
    log_densities = evaluate_finite_log_density(density, nodes)
    with np.errstate(divide="ignore"):
        log_weights = log_densities + np.log(widths * unit_weights / 2)
        log_masses = logsumexp(log_weights, axis=1)
        relative_widths = widths[:, 0] / density.interquartile_range
        is_near_pole = relative_widths < _MAX_POLE_WIDTH
        is_near_pole &= np.exp(log_masses) > _MIN_POLE_DENSITY * relative_widths
        if is_near_pole.any():
            masses = np.diff(density.evaluate_cdf(cells[is_near_pole])).clip(0)
            log_weights[is_near_pole] += np.log(masses) - log_masses[is_near_pole, None]
    return CompositeRule(nodes, log_weights)


def evaluate_finite_log_density(density: Density, x: Array) -> Array:
    """Return the log density, with −inf where it is undefined, infinite or negligible."""
    with np.errstate(all="ignore"):
        values = np.asarray(density.evaluate_log_density(x), float)
    return np.where(np.isfinite(values) & (values > _MIN_LOG_DENSITY), values, -np.inf)


def _list_edges(density: Density, end: float) -> Array:
    """Return points from the median to `end`, in geometric progression from each finite one."""
    median = density.median
    distances = density.interquartile_range * 2.0 ** np.arange(_MAX_TAIL_EXPONENT)
    edges = median + np.sign(end - median) * np.r_[0, distances[distances < abs(end - median)]]
    if np.isfinite(end):
        offsets = (median - end) / 2.0 ** np.arange(_MAX_END_EXPONENT)
        return np.concatenate([edges, end + offsets, [end]])
    # Some of SciPy's formulas fail further out than the point at which the density underflows.
    is_zero = np.isinf(evaluate_finite_log_density(density, edges[1:]))
    return np.asarray(edges[: 2 + np.r_[is_zero, True].argmax()])


def _test_cells(density: Density, cells: Array) -> tuple[Array, Array]:
    """Return whether a polynomial resolves the density in each cell, and whether it is nonzero."""
    unit_points, to_last_coefficients = _get_test_rule()
    widths = np.diff(cells)
    log_densities = evaluate_finite_log_density(density, cells[:, :1] + widths * unit_points)
    peaks = log_densities.max(1)
    has_mass = np.isfinite(peaks)
    relative_densities = np.exp(log_densities - np.where(has_mass, peaks, 0)[:, None])
    errors = np.abs(relative_densities @ to_last_coefficients).max(1)
    magnitudes = np.abs(cells).max(1).clip(density.interquartile_range)
    rounding_errors = _ROUNDING_MULTIPLE * MACHINE_EPSILON * magnitudes / widths[:, 0]
    # A subnormal density has few digits, if SciPy computes it before its logarithm.
    is_subnormal = peaks < np.log(np.finfo(float).tiny / _RELATIVE_TOLERANCE)
    is_cut_off = is_subnormal & (np.diff(np.sort(relative_densities), axis=1).min(1) == 0)
    return (errors < np.maximum(_RELATIVE_TOLERANCE, rounding_errors)) | is_cut_off, has_mass


@cache
def _get_test_rule() -> tuple[Array, Array]:
    """Return the test points in [0, 1], and the map from values to the last three coefficients."""
    points = np.polynomial.chebyshev.chebpts2(_TEST_POINT_COUNT)
    vandermonde = np.polynomial.chebyshev.chebvander(points, _TEST_POINT_COUNT - 1)
    return (points + 1) / 2, np.linalg.inv(vandermonde)[-3:].T
