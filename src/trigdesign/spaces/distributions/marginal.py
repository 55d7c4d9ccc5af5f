"""The distribution of one input: its quantiles, orthonormal polynomials and quadrature rules.

The polynomials p_k satisfy b_{k+1} p_{k+1}(x) = (x − a_k) p_k(x) − b_k p_{k−1}(x). Their
coefficients come from the discretized Stieltjes procedure (Gautschi, 2004, section 2.2).
"""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import logsumexp, ndtri

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.spaces.distributions.density import adapt_scipy_distribution
from trigdesign.spaces.distributions.discretization import (
    build_composite_rule,
    partition_support,
    subdivide_cells,
)
from trigdesign.spaces.distributions.quantiles import QuantileTable

# A polynomial has no norm in double precision if more than this fraction of its square lies in
# the part of an infinite tail that is nearest to the cutoff.
_MAX_TAIL_FRACTION = 1e-12
# That part is the last cell, and all nodes within this range of the smallest log weight.
_TAIL_LOG_DENSITY_RANGE = 20.0
# SciPy declares some finite ends as infinite. A density has such an end if it becomes zero within
# this many interquartile ranges of the median, from a log weight that is far above underflow.
_MAX_END_DISTANCE, _MIN_END_LOG_WEIGHT = 1e3, -300.0
# An induced density is tabulated at this many normal scores, and this many more per degree.
_INDUCED_GRID_SIZE = 4000
_INDUCED_GRID_SIZE_PER_DEGREE = 200
# On a circle, cells with a smaller log mass than this do not affect a moment.
_MIN_LOG_MASS = -60.0
# Beyond this many periods of the highest harmonic, tails are dropped, if they have so little mass.
_MAX_PERIOD_COUNT, _MAX_DROPPED_MASS = 50_000, 1e-12
# A cell of a trigonometric rule spans at most one period of the highest harmonic, which a
# polynomial of this degree then resolves.
_DEGREE_PER_PERIOD = 24


class Recurrence(NamedTuple):
    """The coefficients a_k and b_{k+1} for k below the highest degree that exists."""

    diagonal: Array
    off_diagonal: Array

    @property
    def max_degree(self) -> int:
        """The highest degree that the coefficients define."""
        return len(self.diagonal)

    def evaluate_polynomials(self, x: Array, count: int, constant: Array | float = 1.0) -> Array:
        """Return `constant`·p_k(x) for k < `count`, of shape (count, len(x)); 0 past the last."""
        values = np.zeros((count, len(x)))
        values[0] = constant
        for degree in range(min(count - 1, self.max_degree)):
            following = (x - self.diagonal[degree]) * values[degree]
            if degree:
                following -= self.off_diagonal[degree - 1] * values[degree - 1]
            values[degree + 1] = following / self.off_diagonal[degree]
        return values


class Marginal:
    """The distribution of one input, given as a continuous SciPy distribution."""

    def __init__(self, distribution: Any) -> None:
        self.density = adapt_scipy_distribution(distribution)
        self._cells = partition_support(self.density)
        self._recurrences: dict[int, Recurrence] = {}

    @property
    def is_bounded(self) -> bool:
        """Whether both ends of the support are finite."""
        return bool(np.isfinite(self.density.support).all())

    @cached_property
    def quantiles(self) -> QuantileTable:
        """The quantile function."""
        return QuantileTable(self.density, self._cells)

    def get_recurrence(self, max_degree: int) -> Recurrence:
        """Return the recurrence up to `max_degree`, or up to the last degree that has a norm."""
        if max_degree not in self._recurrences:
            self._recurrences[max_degree] = self._run_stieltjes_procedure(max_degree)
        return self._recurrences[max_degree]

    def require_degree(self, degree: int) -> None:
        """Raise `InputError` unless the distribution has the moments that `degree` needs."""
        max_degree = self.get_recurrence(degree).max_degree
        if max_degree < degree:
            raise InputError(
                f"polynomials of degree {degree} need moments up to order {2 * degree}, which "
                f"distribution {self.density.name} lacks, or has beyond double precision; "
                f"its highest degree is {max_degree}"
            )

    def compute_induced_quantiles(self, probabilities: Array, degrees: Array) -> Array:
        """Return quantiles of the densities p_k² times this one, with k from `degrees`."""
        max_degree = int(degrees.max(initial=0))
        grid_size = _INDUCED_GRID_SIZE + _INDUCED_GRID_SIZE_PER_DEGREE * max_degree
        require_memory(2 * grid_size * (max_degree + 1), f"sampling at degree {max_degree:,}")
        # The grid is finest near the median, where polynomials oscillate fastest in the score.
        first, last = np.arcsinh(self.quantiles.score_range)
        edges = np.sinh(np.linspace(first, last, grid_size + 1))
        centers = (edges[1:] + edges[:-1]) / 2
        root_masses = self.get_recurrence(max_degree).evaluate_polynomials(
            self.quantiles.evaluate_quantiles(centers),
            max_degree + 1,
            np.exp(-(centers**2) / 4) * np.sqrt(np.diff(edges)),
        )
        scores = np.empty(len(degrees))
        for degree in np.unique(degrees):
            cdf = np.r_[0, np.cumsum(root_masses[degree] ** 2)]
            is_selected = degrees == degree
            scores[is_selected] = np.interp(probabilities[is_selected], cdf / cdf[-1], edges)
        return self.quantiles.evaluate_quantiles(scores)

    def compute_quantiles(self, probabilities: Array) -> Array:
        """Return the quantile of each probability."""
        return self.quantiles.evaluate_quantiles(ndtri(probabilities))

    def build_trigonometric_rule(self, shortest_period: float) -> tuple[Array, Array]:
        """Return nodes and weights for the mean of harmonics down to `shortest_period`."""
        cells = self._select_cells_to_wrap(shortest_period)
        cells = subdivide_cells(cells, (np.diff(cells)[:, 0] // shortest_period).astype(int) + 1)
        nodes, log_weights = build_composite_rule(self.density, cells, _DEGREE_PER_PERIOD)
        return nodes.ravel(), np.exp(log_weights - logsumexp(log_weights)).ravel()

    def condition_on_windows(self, windows: Array, period: float) -> Marginal:
        """Return the distribution given that the input lies in the disjoint (start, end) `windows`.

        They are repeated if `period` is not 0. Only the quantiles of the result are defined.
        """
        cells = self._cells
        if period:
            cells = self._select_cells_to_wrap(period)
            first_cycle, last_cycle = (cells[[0, -1], [0, 1]] - windows[0, 0]) // period
            shifts = period * np.arange(first_cycle, last_cycle + 1)
            windows = (windows + shifts[:, None, None]).reshape(-1, 2)
        overlaps = np.concatenate([cells.clip(start, end) for start, end in windows])
        overlaps = overlaps[overlaps[:, 0] < overlaps[:, 1]]
        if not len(overlaps):
            raise InputError(f"within has probability 0 under distribution {self.density.name}")
        conditional = copy.copy(self)
        conditional.quantiles = QuantileTable(self.density, overlaps)
        return conditional

    def _select_cells_to_wrap(self, period: float) -> Array:
        """Return the cells that matter on a circle, or raise `InputError` if they are too wide."""
        log_masses = logsumexp(build_composite_rule(self.density, self._cells, 0).log_weights, 1)
        distances = np.abs(self._cells - self.density.median).max(1)
        is_near = 2 * distances < _MAX_PERIOD_COUNT * period
        if np.exp(log_masses[~is_near]).sum() > _MAX_DROPPED_MASS:
            raise InputError(
                f"distribution {self.density.name} is too wide to wrap around the period, or its "
                "tails are too heavy; use a circular one, such as vonmises or wrapcauchy"
            )
        return np.asarray(self._cells[is_near & (log_masses > _MIN_LOG_MASS)])

    def _run_stieltjes_procedure(self, max_degree: int) -> Recurrence:
        """Return the recurrence, from the vectors of p_k times the square roots of the weights."""
        nodes, log_weights = build_composite_rule(self.density, self._cells, 2 * max_degree)
        is_tail = self._find_tail_nodes(nodes, log_weights).ravel()
        center, scale = self.density.median, self.density.interquartile_range
        x = (nodes.ravel() - center) / scale
        current = np.exp((log_weights - logsumexp(log_weights)) / 2).ravel()
        previous, norm = np.zeros_like(current), 0.0
        diagonal, off_diagonal = [], []
        for _ in range(max_degree):
            following = x * current - norm * previous
            mean = following @ current
            following -= mean * current
            norm = np.sqrt(following @ following)
            previous, current = current, following / norm
            if np.sum(current[is_tail] ** 2) > _MAX_TAIL_FRACTION:
                break
            diagonal.append(center + scale * mean)
            off_diagonal.append(scale * norm)
        return Recurrence(np.array(diagonal), np.array(off_diagonal))

    def _find_tail_nodes(self, nodes: Array, log_weights: Array) -> Array:
        """Return a mask of the nodes next to the points at which infinite tails are cut off."""
        is_tail = np.zeros(nodes.shape, bool)
        for end, cell in zip(self.density.support, (0, -1), strict=True):
            distance = np.abs(nodes[cell] - self.density.median).max()
            has_ended = distance < _MAX_END_DISTANCE * self.density.interquartile_range
            has_ended &= log_weights[cell].max() > _MIN_END_LOG_WEIGHT
            if np.isinf(end) and not has_ended:
                is_on_side = np.sign(nodes - self.density.median) == np.sign(end)
                is_tail[cell] = True
                min_log_weight = log_weights[is_on_side & np.isfinite(log_weights)].min()
                is_tail |= is_on_side & (log_weights < min_log_weight + _TAIL_LOG_DENSITY_RANGE)
        return is_tail
