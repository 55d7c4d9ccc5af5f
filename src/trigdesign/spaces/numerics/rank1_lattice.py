"""Reconstructing rank-1 lattices, by a randomized component-by-component search.

The rank-1 lattice of size m with the generating vector z has the points j·z/m mod 1, for j = 0,
..., m − 1. It is reconstructing for a set of μ frequency vectors k if the residues k·z mod m are
distinct (Kämmerer, 2014). Then the design matrix A satisfies A*A = m·I, so the lattice is an
optimal design, by Theorem 1 of Sugiyama and Ogawa's paper on optimal sampling in trigonometric
polynomial spaces.
"""

import numpy as np

from trigdesign._utils.arrays import Array

# The approximate number of vectors tested per component, which bounds the cost of a failed search.
_CANDIDATE_COUNT = 256
# Sizes grow by one part in this many, so that the number of searches is logarithmic in the size.
_SIZE_STEP_DIVISOR = 200


def build_lattice_points(size: int, generating_vector: Array) -> Array:
    """Return the lattice in the unit cube, with shape (size, input_count)."""
    return np.asarray(np.arange(size)[:, None] * generating_vector % size / size)


def find_generating_vector(frequencies: Array, size: int) -> Array | None:
    """Return a vector z with distinct residues k·z mod `size`, or None if the search finds none.

    `frequencies` has shape (μ, input_count), and includes both k and −k. The vector z has shape
    (input_count,), and its first entry is 1. The search is seeded by `size`, and is not exhaustive.
    """
    rng = np.random.default_rng(size)
    candidates = np.ones((1, 1), int)
    for component_count in range(1, frequencies.shape[1] + 1):
        if component_count > 1:
            components = rng.permutation(size // 2 + 1)[: 4 * _CANDIDATE_COUNT]
            prefixes = candidates[: max(1, _CANDIDATE_COUNT // len(components))]
            candidates = np.column_stack(
                [prefixes.repeat(len(components), 0), np.tile(components, len(prefixes))]
            )
        projected_frequencies = np.unique(frequencies[:, :component_count], axis=0)
        residues = np.sort(candidates @ projected_frequencies.T % size)
        candidates = candidates[np.diff(residues).all(1)]
        if not len(candidates):
            return None
    return np.asarray(candidates[0])


def find_smallest_lattice(frequencies: Array) -> tuple[int, Array]:
    """Return the first size, in steps of 0.5% from μ, that has a generating vector, and the vector.

    The fallback is the lattice of the bounding box of `frequencies`, which always exists.
    """
    widths = 2 * np.abs(frequencies).max(0) + 1
    size = len(frequencies)
    while size < np.prod(widths, dtype=float):
        generating_vector = find_generating_vector(frequencies, size)
        if generating_vector is not None:
            return size, generating_vector
        size += 1 + size // _SIZE_STEP_DIVISOR
    return int(widths.prod()), compute_box_generating_vector(widths)


def compute_box_generating_vector(widths: Array) -> Array:
    """Return z = (1, n₁, n₁n₂, ...), which maps a box of `widths` n to consecutive integers."""
    return np.cumprod([1, *widths[:-1]])
