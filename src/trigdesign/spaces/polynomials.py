"""Polynomials of several inputs, in a basis of products of orthonormal polynomials.

Each basis function is an earlier one times a univariate polynomial, so evaluating it takes one
multiplication per point, whatever the number of inputs.
"""

from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_integer
from trigdesign.spaces.index_sets import build_index_set
from trigdesign.spaces.legendre import Legendre, build_polynomial_domain
lazy from trigdesign.spaces.domains.weighted import count_distributions

_DEFAULT_INPUT_COUNT = 2


class Polynomials(Legendre):
    """Polynomials up to `order`, with the mean under the inputs' distribution as inner product.

    Parameters
    ----------
    order : int
        The maximum degree. Order 1 is the linear model.
    inputs : int, optional
        The number of inputs. The default is 2, unless a list for another parameter implies it.
    box : (float, float) or sequence of (float, float), default (-1, 1)
        The (start, end) of the domain, for all inputs or for each. The inputs are uniform on it.
    distribution : SciPy distribution or list of them, optional
        The distribution of the inputs at which the fit will be used, for all inputs or for each.
        They are independent, and their support replaces `box`.
    truncation : str or array_like of shape (dimension, inputs), default "total_degree"
        The terms. With "total_degree", a term's degrees sum to at most `order`. With
        "hyperbolic_cross", the product of (degree + 1) is at most `order` + 1. An array lists the
        degrees of each basis function.

    Attributes
    ----------
    dimension : int
        The parameter count. For total degree it is C(order + inputs, inputs).
    input_degrees : ndarray of shape (dimension, inputs)
        The degree of each basis function in each input.

    Examples
    --------
    >>> td.Polynomials(2, inputs=3, box=(0, 1)).dimension
    10
    >>> td.Polynomials(8, inputs=10, truncation="hyperbolic_cross").dimension
    471
    """

    def __init__(
        self,
        order: int,
        inputs: int | None = None,
        box: ArrayLike | None = None,
        distribution: Any = None,
        truncation: str | ArrayLike = "total_degree",
    ) -> None:
        order = require_integer(order, "order")
        if inputs is None:
            inputs = _infer_input_count(box, distribution, truncation)
        input_count = require_integer(inputs, "inputs", 1)
        self._exponents, self.degrees = build_index_set(truncation, order, input_count)
        self._is_total_degree = isinstance(truncation, str) and (
            truncation == "total_degree" or input_count == 1
        )
        self.domain = build_polynomial_domain(box, distribution, self._exponents)
        self.resolution = tuple((self._exponents.max(0) + 1).tolist())

    @cached_property
    @override
    def is_haar_space(self) -> bool:
        """Whether the space holds all polynomials up to a degree, on one uniform input."""
        return self.input_count == 1 and self._is_total_degree and self.domain.is_uniform

    @cached_property
    @override
    def exponents(self) -> Array | None:
        return self._exponents if self._is_total_degree else None

    @cached_property
    @override
    def input_degrees(self) -> Array:
        return self._exponents

    @override
    def rows(self, points: Points) -> Array:
        """Return the products of orthonormal polynomials, with shape (len(points), dimension).

        Column j has the degrees `input_degrees[j]`. A total-degree space is sorted by degree, and
        then lexicographically: on two inputs the leading monomials are 1, x, y, x², xy, y², ...
        """
        factors = self._univariate_bases.evaluate_functions(points).transpose(0, 2, 1)
        column_count, tree = self._product_tree
        columns = np.ones((column_count, len(points)))
        for axis, (terms, parents, degrees) in enumerate(tree):
            columns[terms] = columns[parents] * factors[axis, degrees]
        return columns[: self.dimension].T

    @cached_property
    def _product_tree(self) -> tuple[int, list[tuple[Array, Array, Array]]]:
        """The term count, and for each input the terms that end in it, their parents and degrees.

        The parent of a term is the term without its last factor. Parents that the space lacks
        follow its own terms.
        """
        term_indices = {tuple(row): term for term, row in enumerate(self._exponents.tolist())}
        tree = []
        for axis in reversed(range(self.input_count)):
            links = []
            for exponent, term in list(term_indices.items()):
                if exponent[axis] and not any(exponent[axis + 1 :]):
                    parent = (*exponent[:axis], 0, *exponent[axis + 1 :])
                    parent_index = term_indices.setdefault(parent, len(term_indices))
                    links.append((term, parent_index, exponent[axis]))
            terms, parents, degrees = np.array(links, int).reshape(-1, 3).T
            tree.append((terms, parents, degrees))
        return len(term_indices), tree[::-1]


def _infer_input_count(box: ArrayLike | None, distribution: Any, truncation: Any) -> int:
    """Return the length of the first parameter that has an entry per input, or the default."""
    if distribution is not None and (count := count_distributions(distribution)) is not None:
        if not count:
            raise InputError("distribution is an empty list")
        return count
    if not isinstance(truncation, str):
        terms = require_finite_array(truncation, "truncation")
        return terms.shape[-1] if terms.ndim > 1 else 1
    pair_count = 0 if box is None else len(np.atleast_2d(require_finite_array(box, "box")))
    return pair_count if pair_count > 1 else _DEFAULT_INPUT_COUNT
