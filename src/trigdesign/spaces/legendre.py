"""Tensor products of orthonormal polynomials, which on a box are Legendre's.

Throughout, m is the number of points, and l the index of an input.
"""

import math
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, build_tensor_grid
from trigdesign._utils.errors import InputError
from trigdesign.spaces.base import OrderLike, Space, check_dimension_limit, parse_orders
from trigdesign.spaces.distributions.univariate_bases import UnivariateBases
from trigdesign.spaces.domains.domain import Domain
lazy from trigdesign.spaces.domains.weighted import WeightedDomain, parse_marginals


class Legendre(Space):
    """Polynomials with a maximum degree in each input, in the tensor-product Legendre basis.

    The inner product is the mean over the box. The squared norm of the basis grows toward the
    boundary, so noise variance × dimension / sample count is not a lower bound on the integrated
    variance of a fit.

    Parameters
    ----------
    order : int or sequence of int
        The maximum degree. A sequence has one entry per input.
    box : (float, float) or sequence of (float, float), default (-1, 1)
        The (start, end) of the domain, for all inputs or for each.
    distribution : SciPy distribution or list of them, optional
        The distribution of the inputs, as in `Polynomials`. The basis is then orthonormal under it.

    Attributes
    ----------
    order : tuple of int
        The maximum degree in each input.
    dimension : int
        The parameter count, Π(order_l + 1).

    Examples
    --------
    >>> td.Legendre((2, 1), box=[(0, 10), (0, 1)]).dimension
    6
    """

    def __init__(
        self, order: OrderLike, box: ArrayLike | None = None, distribution: Any = None
    ) -> None:
        self.order = parse_orders(order)
        self.resolution = tuple(axis_order + 1 for axis_order in self.order)
        check_dimension_limit(math.prod(self.resolution))
        exponents = self._list_exponents()
        self.domain = build_polynomial_domain(box, distribution, exponents)
        self.degrees = exponents.max(1)

    @cached_property
    @override
    def is_haar_space(self) -> bool:
        """Whether there is one input, and it is uniform."""
        return self.input_count == 1 and self.domain.is_uniform

    @cached_property
    @override
    def exponents(self) -> Array | None:
        return self._list_exponents()

    @cached_property
    @override
    def input_degrees(self) -> Array:
        return self._list_exponents()

    @override
    def rows(self, points: Points) -> Array:
        """Return the products of orthonormal polynomials, with shape (m, dimension).

        Column j has the degrees `exponents[j]`, of which that of the last input varies fastest.
        """
        rows = np.ones((len(points), 1))
        all_factors = self._univariate_bases.evaluate_functions(points)
        for factors, count in zip(all_factors, self.resolution, strict=True):
            factor = factors[:, :count]
            # This is the row-wise Kronecker product.
            column_count = rows.shape[1] * factor.shape[1]
            rows = (rows[:, :, None] * factor[:, None]).reshape(len(points), column_count)
        return rows

    @override
    def compute_lagrange_factors(self, first: Array, second: Array) -> Array:
        """Return 4·(first[i] − second[j]) / (length of the domain) for every pair."""
        # An interval of length 4 has logarithmic capacity 1, which keeps long products in range.
        return np.asarray((first[:, None] - second) * (4 / self.domain.extent[0]))

    @cached_property
    def _univariate_bases(self) -> UnivariateBases:
        bases = self.domain.build_univariate_bases(max(self.resolution) - 1)
        assert bases is not None
        return bases

    def _list_exponents(self) -> Array:
        """Return every tuple of degrees as a row, with that of the last input varying fastest."""
        return build_tensor_grid([np.arange(count) for count in self.resolution])


def build_polynomial_domain(box: ArrayLike | None, distribution: Any, exponents: Array) -> Domain:
    """Return the box, or the support of `distribution`, for terms with the rows of `exponents`.

    Raises `InputError` if both are given, or if a distribution lacks the moments for its degree.
    """
    input_count = exponents.shape[1]
    if distribution is None:
        return Domain.from_box((-1, 1) if box is None else box, input_count, "box")
    if box is not None:
        raise InputError("the support of distribution replaces box, so pass only one of them")
    marginals = parse_marginals(distribution, input_count)
    for marginal, degree in zip(marginals, exponents.max(0).tolist(), strict=True):
        marginal.require_degree(degree)
    return WeightedDomain.from_degrees(marginals, exponents)
