"""A basis of functions for each input of a box, from which product bases and kernels are built.

Each basis starts with the constant 1. Throughout, m is the number of points.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.numerics.harmonics import convert_to_real_basis, evaluate_harmonics
lazy from trigdesign.spaces.distributions.marginal import Marginal


class UnivariateBases(ABC):
    """The functions of each input up to a common degree.

    Attributes
    ----------
    degrees : ndarray of shape (function_count,)
        The degree of each function, which is the same on every input.
    input_count : int
        The number of inputs.
    """

    degrees: Array
    input_count: int

    @property
    def existing_degree(self) -> int:
        """The degree up to which every input has its functions. Later ones may be zero."""
        return int(self.degrees[-1])

    @abstractmethod
    def evaluate_functions(self, points: Points) -> Array:
        """Return the values at `points`, with shape (input_count, m, function_count)."""


class LegendreBases(UnivariateBases):
    """The Legendre polynomials, which are orthonormal on the box from `lower` with `extent`."""

    def __init__(self, lower: Array, extent: Array, max_degree: int) -> None:
        self._lower, self._extent = lower, extent
        self.degrees = np.arange(max_degree + 1)
        self.input_count = len(extent)

    @override
    def evaluate_functions(self, points: Points) -> Array:
        standardized = 2 * (points - self._lower) / self._extent - 1
        return evaluate_legendre(standardized.T, len(self.degrees))


class RecurrenceBases(UnivariateBases):
    """The orthonormal polynomials of `marginals`. Those whose moments are lacking are zero."""

    def __init__(self, marginals: Sequence[Marginal], max_degree: int) -> None:
        self._recurrences = [marginal.get_recurrence(max_degree) for marginal in marginals]
        self.degrees = np.arange(max_degree + 1)
        self.input_count = len(marginals)

    @property
    @override
    def existing_degree(self) -> int:
        return min(recurrence.max_degree for recurrence in self._recurrences)

    @override
    def evaluate_functions(self, points: Points) -> Array:
        inputs = zip(self._recurrences, points.T, strict=True)
        return np.array([each.evaluate_polynomials(x, len(self.degrees)) for each, x in inputs]).mT


class FourierBases(UnivariateBases):
    """The functions 1, √2 cos θ, √2 sin θ, √2 cos 2θ, ... of the phase θ in each of `periods`.

    They are orthonormal if the phases are uniform.
    """

    def __init__(self, periods: Array, max_degree: int) -> None:
        self._periods = periods
        self.degrees = np.arange(max_degree + 1).repeat(2)[1:]
        self.input_count = len(periods)

    @override
    def evaluate_functions(self, points: Points) -> Array:
        return np.array(
            [
                convert_to_real_basis(evaluate_harmonics(x, period, self.degrees[-1], np.sqrt(2)))
                for x, period in zip(points.T, self._periods, strict=True)
            ]
        )


def evaluate_legendre(x: Array, count: int) -> Array:
    """Return √(2n + 1)·Pₙ(x) for the degrees n < `count`, with shape (*x.shape, count).

    These Legendre polynomials are orthonormal in the mean over [−1, 1].
    """
    values = np.polynomial.legendre.legvander(x, count - 1)
    return np.asarray(values * np.sqrt(2 * np.arange(count) + 1))
