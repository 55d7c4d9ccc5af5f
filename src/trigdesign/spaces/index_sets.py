"""The sets of multi-indices that select the terms of a polynomial or trigonometric space.

A multi-index holds a term's degree, or its frequency, in each input.
"""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, require_finite_array
from trigdesign._utils.errors import InputError, build_unknown_name_error, require_memory
from trigdesign.spaces.base import check_dimension_limit


class IndexSet(NamedTuple):
    """The terms of a polynomial space."""

    #: The degree of each term in each input, with shape (term_count, input_count).
    exponents: Array
    #: For each term, the lowest order whose space includes it.
    degrees: Array


def build_index_set(truncation: str | ArrayLike, order: int, input_count: int) -> IndexSet:
    """Return the terms of a named truncation, or those that `truncation` lists."""
    if not isinstance(truncation, str):
        return _validate_listed_terms(truncation, order, input_count)
    if truncation not in _TRUNCATIONS:
        raise build_unknown_name_error("truncation", truncation, _TRUNCATIONS)
    check_dimension_limit(max(order, input_count))
    return _TRUNCATIONS[truncation](order, input_count)


def enumerate_multi_indices(
    entries: Array, input_count: int, is_included: Callable[[Array], Array]
) -> Array:
    """Return the vectors of `entries` that `is_included` accepts, pruning after each input.

    `is_included` must accept every prefix of a vector that it accepts.
    """
    vectors = np.zeros((1, 0), int)
    for _ in range(input_count):
        check_dimension_limit(len(vectors) * len(entries))
        vectors = np.column_stack([vectors.repeat(len(entries), 0), np.tile(entries, len(vectors))])
        vectors = vectors[is_included(vectors)]
    return vectors


def _build_total_degree_set(order: int, input_count: int) -> IndexSet:
    """Return the terms with Σ degree ≤ `order`, by that sum and then lexicographically."""
    dimension = math.comb(order + input_count, input_count)
    check_dimension_limit(dimension)
    require_memory(dimension * (input_count + order), f"a space of {dimension:,} parameters")
    # A monomial has `order` factors. Factor 0 is the constant, and factor l > 0 is input l.
    monomials = combinations_with_replacement(range(input_count + 1), order)
    exponents = np.array(
        [np.bincount([0, *factors], minlength=input_count + 1)[1:] for factors in monomials], int
    )
    return IndexSet(exponents, exponents.sum(1))


def _build_hyperbolic_cross(order: int, input_count: int) -> IndexSet:
    """Return the terms with Π(degree + 1) ≤ `order` + 1, sorted by that product."""
    exponents = enumerate_multi_indices(
        np.arange(order, -1, -1), input_count, lambda vectors: (vectors + 1).prod(1) <= order + 1
    )
    degrees = (exponents + 1).prod(1) - 1
    term_order = np.argsort(degrees, kind="stable")
    return IndexSet(exponents[term_order], degrees[term_order])


def _validate_listed_terms(truncation: ArrayLike, order: int, input_count: int) -> IndexSet:
    """Return the rows of `truncation` in their order, or raise `InputError` if one is invalid."""
    terms = require_finite_array(truncation, "truncation")
    if terms.ndim == 1 and input_count == 1:
        terms = terms[:, None]
    if terms.shape[1:] != (input_count,) or not terms.size:
        raise InputError(
            f"truncation must list terms of {input_count} degree(s) each, not shape {terms.shape}"
        )
    is_invalid = ((terms % 1 != 0) | (terms < 0) | (terms > order)).any(1)
    if is_invalid.any():
        raise InputError(
            f"truncation holds {terms[is_invalid][0].tolist()}, but each degree must be an "
            f"integer from 0 to the order, {order}"
        )
    exponents = terms.astype(int)
    distinct, counts = np.unique(exponents, axis=0, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"truncation lists {distinct[counts.argmax()].tolist()} twice")
    return IndexSet(exponents, exponents.sum(1))


_TRUNCATIONS = {
    "total_degree": _build_total_degree_set,
    "hyperbolic_cross": _build_hyperbolic_cross,
}
