"""Trigonometric polynomials with an arbitrary set of integer frequency vectors.

Optimal designs for these spaces are the reconstructing rank-1 lattices of `numerics.rank1_lattice`.

Throughout, m is the sample count, μ the parameter count, A the design matrix and A* its conjugate
transpose. k_l is the entry of the frequency vector k for input l.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.spaces.base import Space, check_dimension_limit
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.index_sets import enumerate_multi_indices
from trigdesign.spaces.numerics.harmonics import TAU, convert_to_real_basis, evaluate_harmonics
from trigdesign.spaces.numerics.rank1_lattice import (
    build_lattice_points,
    find_generating_vector,
    find_smallest_lattice,
)
lazy from trigdesign.spaces.domains.weighted import WeightedDomain, parse_marginals
lazy from trigdesign.spaces.measures.weighted_harmonics import orthonormalize_harmonics


class Frequencies(Space):
    """The constant, and √2 cos(k·x) and √2 sin(k·x) for each integer vector k in a set.

    The inner product is the mean over one period of each input.

    Parameters
    ----------
    frequencies : array_like of shape (n,) or (n, input_count)
        The integer frequency vectors or, on one input, the integers. The vectors k and −k denote
        the same cosine and sine pair.
    period : float or sequence of float, optional
        The period, for all inputs or for each. Designs then lie in [0, period). By default x is in
        radians, and designs lie in [−π, π).
    distribution : SciPy distribution or list of them, optional
        The distribution of the inputs at which the fit will be used, for all inputs or for each. It
        is wrapped around the period, and the basis is orthonormalized under it.

    Attributes
    ----------
    frequencies : ndarray of shape (pair_count + 1, input_count)
        The zero vector, and then one vector of each pair ±k, in the order of the basis.
    dimension : int
        The parameter count, 2·pair_count + 1.

    Examples
    --------
    >>> td.Frequencies([1, 3], period=24).dimension
    5
    """

    has_constant_leverage = True
    is_bounded = False

    def __init__(
        self, frequencies: ArrayLike, period: ArrayLike | None = None, distribution: Any = None
    ) -> None:
        self.frequencies = _parse_frequencies(frequencies)
        absolute_frequencies = np.abs(self.frequencies)
        self.resolution = tuple(2 * int(highest) + 1 for highest in absolute_frequencies.max(0))
        check_dimension_limit(max(self.resolution))
        self.degrees = np.repeat(self._compute_degrees(absolute_frequencies), 2)[1:]

        input_count = self.frequencies.shape[1]
        periods = require_finite_array(TAU if period is None else period, "period")
        if periods.shape not in {(), (input_count,)} or (periods <= 0).any():
            raise InputError(
                f"period must be a positive number, or one for each input, not {periods.tolist()}"
            )
        periods = np.broadcast_to(periods, input_count)
        lower = -periods / 2 if period is None else np.zeros(input_count)
        self.domain = Domain(lower, lower + periods, periodic=True)
        if distribution is not None:
            self._apply_distribution(distribution)
        elif input_count == 1:
            self.term_periods = periods[0] / self.frequencies[1:, 0]

    def _apply_distribution(self, distribution: Any) -> None:
        """Orthonormalize the basis under `distribution`, after which no lattice is optimal."""
        marginals = parse_marginals(distribution, self.input_count)
        self._orthonormalizing_transform = orthonormalize_harmonics(
            self._evaluate_harmonics, self.frequencies, self.degrees, marginals, self.domain.periods
        )
        self.domain = WeightedDomain(self.domain, marginals, np.zeros(self.input_count))
        self.has_constant_leverage = False

    @cached_property
    @override
    def input_degrees(self) -> Array | None:
        return np.abs(self.frequencies).repeat(2, axis=0)[1:] if self.domain.is_uniform else None

    @staticmethod
    def total_degree(
        order: int, inputs: int = 2, period: ArrayLike | None = None, distribution: Any = None
    ) -> Frequencies:
        """Return the space of all frequency vectors k with Σ|k_l| ≤ order.

        Parameters
        ----------
        order : int
            The maximum total degree.
        inputs : int, default 2
            The number of inputs.
        period : float or sequence of float, optional
            The period, as in `Frequencies`.
        distribution : SciPy distribution or list of them, optional
            The distribution of the inputs, as in `Frequencies`.

        Returns
        -------
        Frequencies
            The space whose frequencies fill an ℓ¹ ball.

        Examples
        --------
        >>> td.Frequencies.total_degree(3, inputs=2).dimension
        25
        """
        vectors = _enumerate_index_set(order, inputs, lambda magnitudes: magnitudes.sum(1))
        return Frequencies(vectors, period, distribution)

    @staticmethod
    def multiples(
        order: int,
        frequencies: ArrayLike,
        period: ArrayLike | None = None,
        distribution: Any = None,
    ) -> Frequencies:
        """Return the space of the first `order` multiples of each fundamental frequency.

        Parameters
        ----------
        order : int
            The number of multiples.
        frequencies : array_like of shape (n,) or (n, input_count)
            The fundamental integer frequencies.
        period : float or sequence of float, optional
            The period, as in `Frequencies`.
        distribution : SciPy distribution or list of them, optional
            The distribution of the inputs, as in `Frequencies`.

        Returns
        -------
        Frequencies
            The space, in which a multiple of several fundamentals appears once.

        Examples
        --------
        >>> td.Frequencies.multiples(2, [1, 5]).frequencies.ravel().tolist()
        [0, 1, 2, 5, 10]
        """
        fundamentals = np.atleast_1d(require_finite_array(frequencies, "frequencies"))
        multipliers = range(require_integer(order, "order") + 1)
        vectors = np.concatenate([multiplier * fundamentals for multiplier in multipliers])
        return Frequencies(vectors, period, distribution)

    @staticmethod
    def hyperbolic_cross(
        order: int, inputs: int = 2, period: ArrayLike | None = None, distribution: Any = None
    ) -> Frequencies:
        """Return the space of all frequency vectors k with Π max(1, |k_l|) ≤ order.

        Parameters
        ----------
        order : int
            The bound on the product, at least 1.
        inputs : int, default 2
            The number of inputs.
        period : float or sequence of float, optional
            The period, as in `Frequencies`.
        distribution : SciPy distribution or list of them, optional
            The distribution of the inputs, as in `Frequencies`.

        Returns
        -------
        Frequencies
            The space whose frequencies fill a hyperbolic cross.

        Examples
        --------
        >>> td.Frequencies.hyperbolic_cross(2, inputs=2).dimension
        21
        """
        order = require_integer(order, "order", 1)
        vectors = _enumerate_index_set(order, inputs, lambda magnitudes: magnitudes.clip(1).prod(1))
        return Frequencies(vectors, period, distribution)

    @override
    def rows(self, points: Points) -> Array:
        """Return the design matrix, with shape (m, dimension).

        The columns are 1, and then √2 cos θ and √2 sin θ for each k in `frequencies[1:]`, where
        θ = 2π Σ k_l·x_l/period_l. A distribution orthonormalizes them in order of degree.
        """
        rows = self._evaluate_harmonics(points)
        return rows if self.domain.is_uniform else rows @ self._orthonormalizing_transform

    def _evaluate_harmonics(self, points: Points) -> Array:
        """Return the constant, the cosines and the sines, with shape (m, dimension)."""
        phasors = np.full((len(points), len(self.frequencies)), np.sqrt(2), complex)
        for axis, period in enumerate(self.domain.periods):
            harmonics = evaluate_harmonics(points[:, axis], period, self.resolution[axis] // 2)
            # In FFT order, a negative frequency is a negative index.
            signed_harmonics = np.hstack([harmonics, harmonics[:, :0:-1].conj()])
            phasors *= signed_harmonics.take(self.frequencies[:, axis], axis=1)
        return convert_to_real_basis(phasors)

    def lattice(self) -> Array:
        """Return a small rank-1 lattice of m points with A*A = m·I, which is an optimal design.

        Returns
        -------
        ndarray of shape (m,) or (m, input_count)
            The smallest such lattice that the search finds.

        Examples
        --------
        >>> td.Frequencies([1], period=3).lattice().tolist()
        [0.0, 1.0, 2.0]
        """
        size, generating_vector = self._smallest_lattice
        return self.export_points(self._build_lattice(size, generating_vector))

    @override
    def find_optimal_points(self, size: int) -> Points | None:
        """Return a rank-1 lattice of `size` points with A*A = size·I, or None if none is found.

        If the search fails and `size` is a multiple of the size of `lattice()`, that lattice is
        replicated. The result is always None for size < μ, and under a distribution.
        """
        if size < self.dimension or not self.domain.is_uniform:
            return None
        min_size, min_size_vector = self._smallest_lattice
        if size == min_size:
            return self._build_lattice(size, min_size_vector)
        generating_vector = find_generating_vector(self._signed_frequencies, size)
        if generating_vector is not None:
            return self._build_lattice(size, generating_vector)
        if size % min_size:
            return None
        # Replicates of the smallest lattice are optimal too.
        return self._build_lattice(size, min_size_vector * (size // min_size))

    @staticmethod
    def _compute_degrees(absolute_frequencies: Array) -> Array:
        """Return the degree Σ|k_l| of each frequency vector k, from the rows |k|."""
        return np.asarray(absolute_frequencies.sum(1))

    @cached_property
    def _signed_frequencies(self) -> Array:
        """`frequencies`, followed by its negated nonzero rows, with shape (μ, input_count)."""
        return np.vstack([self.frequencies, -self.frequencies[1:]])

    @cached_property
    def _smallest_lattice(self) -> tuple[int, Array]:
        """The size and the generating vector of `lattice()`."""
        return find_smallest_lattice(self._signed_frequencies)

    def _build_lattice(self, size: int, generating_vector: Array) -> Points:
        """Return the rank-1 lattice scaled to the domain, with shape (size, input_count)."""
        return self.domain.uniform_domain.from_unit(build_lattice_points(size, generating_vector))


def _parse_frequencies(frequencies: ArrayLike) -> Array:
    """Return zero and the distinct vectors, sorted, each with a positive first nonzero entry.

    The shape is (pair_count + 1, input_count). Empty or nonintegral `frequencies` raise
    `InputError`.
    """
    vectors = require_finite_array(frequencies, "frequencies")
    if vectors.ndim == 1:
        vectors = vectors[:, None]
    if vectors.ndim != 2 or not vectors.size or (vectors % 1).any():
        raise InputError(
            "frequencies must be a list of integers or of integer vectors, "
            f"not {frequencies!r:.80}; use Periods for unrelated periods"
        )
    check_dimension_limit(int(np.abs(vectors).max()))
    leading_entries = vectors[np.arange(len(vectors)), (vectors != 0).argmax(1)]
    canonical = (vectors * np.sign(leading_entries)[:, None]).astype(int)
    return np.unique(np.vstack([np.zeros_like(canonical[:1]), canonical]), axis=0)


def _enumerate_index_set(
    order: int, input_count: int, compute_degrees: Callable[[Array], Array]
) -> Array:
    """Return the integer vectors k with compute_degrees(|k|) ≤ order."""
    order = require_integer(order, "order")
    check_dimension_limit(2 * order + 1)
    return enumerate_multi_indices(
        np.arange(-order, order + 1),
        require_integer(input_count, "inputs", 1),
        lambda vectors: compute_degrees(np.abs(vectors)) <= order,
    )
