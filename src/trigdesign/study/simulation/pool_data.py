"""The labeled rows of a study's pool, and their split into candidate rows and test rows."""

from dataclasses import dataclass
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points


@dataclass(frozen=True)
class PoolData:
    """The complete rows of a pool as numbers, of which each seed holds out a random subset.

    Attributes
    ----------
    x
        The inputs, of shape (rows, inputs), with categorical columns expanded to indicators.
    y
        The labels, of shape (rows,).
    input_names
        The name of each input. An indicator's name includes its category, as in `site = north`.
    input_counts
        For each column in the config's `x`, the number of inputs to which it was expanded.
    test_row_count
        The number of rows that each seed holds out for testing.
    dropped_row_count
        The number of rows that were excluded as incomplete.
    recoded_row_count
        The number of test rows with a category that no candidate row has.
    """

    x: Points
    y: Array
    input_names: list[str]
    input_counts: list[int]
    test_row_count: int
    dropped_row_count: int
    recoded_row_count: int = 0

    @property
    def bounding_box(self) -> Array:
        """The bounds of the inputs, of shape (inputs, 2), widened for a constant input."""
        lower, upper = self.x.min(0), self.x.max(0)
        margins = np.where(lower == upper, np.maximum(np.abs(lower), 1), 0)
        return np.column_stack([lower - margins, upper + margins])

    @property
    def eligible_points(self) -> Points:
        """The inputs of the rows that may be candidates in some seed."""
        return self.x

    def split_rows(self, seed: int) -> tuple[Array, Array]:
        """Return the indices of the test rows and of the candidate rows, for `seed`."""
        permutation = _permute_rows(len(self.y), seed)
        return permutation[: self.test_row_count], permutation[self.test_row_count :]


class FixedTestPoolData(PoolData):
    """A pool whose first `test_row_count` rows are the test rows of every seed."""

    @property
    @override
    def eligible_points(self) -> Points:
        return self.x[self.test_row_count :]

    @override
    def split_rows(self, seed: int) -> tuple[Array, Array]:
        """Return the indices of the test rows, and those of the candidates in random order.

        Rows with equal inputs are taken in order, so a fixed order would give every seed the labels
        of the same few rows.
        """
        permutation = _permute_rows(len(self.eligible_points), seed)
        return np.arange(self.test_row_count), self.test_row_count + permutation


def _permute_rows(row_count: int, seed: int) -> Array:
    """Return a permutation that is independent of the method's random numbers."""
    return np.random.default_rng([seed, 2]).permutation(row_count)
