"""A box or torus whose inputs are independent, each with a distribution of its own.

Random points and means follow the distributions. Grids and searches cover a finite box, which on an
unbounded input holds all the points that a design for the space is likely to need
(docs/mathematics.md, "Input distributions"). Arrays of m points have shape (m, input_count).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import ndtri

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError
from trigdesign.spaces.distributions.marginal import Marginal
from trigdesign.spaces.distributions.univariate_bases import (
    RecurrenceBases,
    UnivariateBases,
)
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE, Domain

# The search box omits this probability at each infinite end, under the density that the input's
# highest degree induces.
_SEARCH_TAIL_PROBABILITY = 1e-3
# On a bounded input, a larger variance of the scores would put most quadrature nodes at the ends.
_MAX_BOUNDED_SCORE_VARIANCE = 2.0


class WeightedDomain(Domain):
    """A domain whose measure is the product of `marginals`. A periodic input wraps its marginal.

    Parameters
    ----------
    box : Domain
        The set that searches cover, with the uniform distribution.
    marginals : sequence of Marginal
        The distribution of each input.
    mean_degrees : ndarray of shape (input_count,)
        The mean polynomial degree of the basis in each input. Quadrature nodes extend further into
        the tails for a higher one.
    """

    is_uniform = False

    def __init__(self, box: Domain, marginals: Sequence[Marginal], mean_degrees: Array) -> None:
        super().__init__(box.lower, box.upper, box.periods > 0)
        self._box = box
        self.marginals = list(marginals)
        supports = np.array([marginal.density.support for marginal in marginals])
        self._supports = np.where(self.periods[:, None] > 0, [-np.inf, np.inf], supports)
        self._is_unbounded = np.isinf(supports).any(1) & (self.periods == 0)
        max_variances = np.where(self._is_unbounded, np.inf, _MAX_BOUNDED_SCORE_VARIANCE)
        self._score_scales = np.sqrt(np.minimum(1 + 2 * mean_degrees, max_variances))

    @classmethod
    def from_degrees(cls, marginals: Sequence[Marginal], degrees: Array) -> WeightedDomain:
        """Return the support of `marginals`, for polynomials with the rows of `degrees`."""
        bounds = []
        for marginal, max_degree in zip(marginals, degrees.max(0), strict=True):
            support = np.array(marginal.density.support)
            if not marginal.is_bounded:
                probabilities = np.array([_SEARCH_TAIL_PROBABILITY, 1 - _SEARCH_TAIL_PROBABILITY])
                quantiles = marginal.compute_induced_quantiles(probabilities, max_degree.repeat(2))
                support = np.where(np.isfinite(support), support, quantiles)
            bounds.append(support)
        return cls(Domain(*np.transpose(bounds)), marginals, degrees.mean(0))

    @property
    @override
    def is_finite(self) -> bool:
        return self.is_restricted or not self._is_unbounded.any()

    @property
    @override
    def uniform_domain(self) -> Domain:
        return self._box

    @property
    @override
    def support_bounds(self) -> Array:
        return self._supports

    @override
    def restrict_to_windows(self, windows: ArrayLike | None) -> Domain:
        """Return the union of `windows`, with the distribution conditional on them."""
        region = super().restrict_to_windows(windows)
        if region is not self:
            assert isinstance(region, WeightedDomain)
            region._box = self._box.restrict_to_windows(windows)
            vars(region).pop("_conditional_marginals", None)
        return region

    @override
    def from_unit(self, unit: Array) -> Points:
        """Return the quantiles of `unit`. At 0 and 1 they are the ends of the search box."""
        marginals = zip(self._conditional_marginals, unit.T, strict=True)
        points = np.column_stack([each.compute_quantiles(column) for each, column in marginals])
        if not self.is_finite:
            points = np.where(unit == 0, self.lower, np.where(unit == 1, self.upper, points))
        return self.wrap_points(points)

    @override
    def to_unit(self, points: Points) -> Array:
        """Return the coordinates in the box, or the CDF for an input that is unbounded."""
        unit = super().to_unit(points)
        for axis in np.flatnonzero(self._is_unbounded):
            unit[:, axis] = self.marginals[axis].density.evaluate_cdf(points[:, axis])
        return unit

    @override
    def transform_quadrature_nodes(self, unit: Array) -> tuple[Points, Array]:
        """Return nodes whose normal scores have an inflated variance, and their weights."""
        standard_scores = ndtri(unit)
        scores = standard_scores * self._score_scales
        log_weights = np.log(self._score_scales) + (standard_scores**2 - scores**2) / 2
        marginals = zip(self._conditional_marginals, scores.T, strict=True)
        columns = [marginal.quantiles.evaluate_quantiles(column) for marginal, column in marginals]
        return self.wrap_points(np.column_stack(columns)), np.exp(log_weights.sum(1))

    @override
    def contains_points(self, points: Points) -> Array:
        """Return whether each point lies in the windows, or without any in the support."""
        if self.is_restricted:
            return super().contains_points(points)
        tolerance = ROUNDING_TOLERANCE * self.extent
        starts, ends = self._supports.T
        return np.asarray(((points >= starts - tolerance) & (points <= ends + tolerance)).all(1))

    @override
    def build_univariate_bases(self, max_degree: int) -> UnivariateBases | None:
        if self.periods.all():
            return super().build_univariate_bases(max_degree)
        return RecurrenceBases(self.marginals, max_degree)

    @cached_property
    def _conditional_marginals(self) -> list[Marginal]:
        if not self.is_restricted:
            return self.marginals
        windows = np.hstack([self.lower, self.upper])
        return [self.marginals[0].condition_on_windows(windows, self.periods[0])]


def count_distributions(distribution: Any) -> int | None:
    """Return the length of a list of distributions, or None for one that all inputs have."""
    return len(distribution) if isinstance(distribution, list | tuple) else None


def parse_marginals(distribution: Any, input_count: int) -> list[Marginal]:
    """Return the marginal of each input, from one SciPy distribution or a list of them."""
    count = count_distributions(distribution)
    if count is None:
        return [Marginal(distribution)] * input_count
    if count != input_count:
        raise InputError(
            f"distribution lists {count} distribution(s), but the space has {input_count} input(s)"
        )
    return list(map(Marginal, distribution))
