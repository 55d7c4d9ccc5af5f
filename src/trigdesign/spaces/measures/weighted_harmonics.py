"""Orthonormalization of a trigonometric basis under independent input distributions.

On one input it is a QR factorization on a quadrature rule. On several, where such a rule would be
too large, it is a Cholesky factorization of the Gram matrix, whose entries are products of the
inputs' characteristic functions. μ is the parameter count.
"""

from collections.abc import Callable, Sequence

import numpy as np

from trigdesign._utils.arrays import Array, Points, iter_chunk_slices
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.spaces.distributions.marginal import Marginal
from trigdesign.spaces.measures.qr import update_r_factor

# A factorization of a matrix with a larger condition number leaves fewer than six digits.
_MAX_CONDITION_NUMBER = 1e10


def orthonormalize_harmonics(
    evaluate_rows: Callable[[Points], Array],
    frequencies: Array,
    degrees: Array,
    marginals: Sequence[Marginal],
    periods: Array,
) -> Array:
    """Return the Gram–Schmidt transform of the basis, taken in order of increasing degree.

    Parameters
    ----------
    evaluate_rows : callable
        The constant, and then √2 cos and √2 sin for each of `frequencies[1:]`.
    frequencies : ndarray of shape (pair_count + 1, input_count)
        The integer frequency vectors, starting with zero.
    degrees : ndarray of shape (μ,)
        The degree of each basis function.
    marginals : sequence of Marginal
        The distribution of each input.
    periods : ndarray of shape (input_count,)
        The period of each input.
    """
    dimension = len(degrees)
    require_memory(10 * dimension**2, f"a distribution on {dimension:,} parameters")
    term_order = np.argsort(degrees, kind="stable")
    shortest_periods = periods / (2 * np.abs(frequencies).max(0) + 1)
    rules = list(map(Marginal.build_trigonometric_rule, marginals, shortest_periods, strict=True))
    if len(rules) == 1:
        nodes, weights = rules[0]
        blocks = (
            evaluate_rows(nodes[chunk, None])[:, term_order] * np.sqrt(weights[chunk, None])
            for chunk in iter_chunk_slices(len(nodes), dimension)
        )
        r_factor = update_r_factor(np.zeros((dimension, dimension)), blocks)
        _require_conditioning(r_factor, marginals)
    else:
        gram_matrix = _compute_gram_matrix(frequencies, rules, periods)[term_order][:, term_order]
        _require_conditioning(gram_matrix, marginals)
        r_factor = np.linalg.cholesky(gram_matrix, upper=True)
    transform = np.empty((dimension, dimension))
    transform[np.ix_(term_order, term_order)] = np.linalg.inv(r_factor) * np.sign(np.diag(r_factor))
    return transform


def _compute_gram_matrix(
    frequencies: Array, rules: list[tuple[Array, Array]], periods: Array
) -> Array:
    """Return the means of the products of the real basis functions."""
    # Basis function k is the real part of amplitudes[k]·exp(i·vectors[k]·θ).
    vectors = frequencies.repeat(2, axis=0)[1:]
    amplitudes = np.r_[1, np.tile([1, -1j], len(frequencies) - 1) * np.sqrt(2)]
    sum_terms = np.outer(amplitudes, amplitudes)
    difference_terms = np.outer(amplitudes, amplitudes.conj())
    for entries, (nodes, weights), period in zip(vectors.T, rules, periods, strict=True):
        highest = 2 * np.abs(entries).max()
        harmonics = np.arange(-highest, highest + 1)
        characteristic = np.array(
            [weights @ np.exp(2j * np.pi / period * harmonic * nodes) for harmonic in harmonics]
        )
        sum_terms *= characteristic[highest + entries[:, None] + entries]
        difference_terms *= characteristic[highest + entries[:, None] - entries]
    return np.asarray((sum_terms + difference_terms).real / 2)


def _require_conditioning(matrix: Array, marginals: Sequence[Marginal]) -> None:
    if not np.linalg.cond(matrix) < _MAX_CONDITION_NUMBER:
        names = ", ".join(dict.fromkeys(marginal.density.name for marginal in marginals))
        raise InputError(
            f"distribution {names} covers too little of the period, so that harmonics of "
            "this order are ill conditioned; lower the order, or use Polynomials"
        )
