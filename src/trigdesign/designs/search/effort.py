"""The budget of a search. Work is counted and never timed, so that a seed fixes the result."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from trigdesign._utils.errors import require_integer, require_positive_number

#: A function such as `tqdm`, which wraps the range of a search's rounds.
ProgressWrapper = Callable[[range], Iterable[int]]


class SearchEffort(NamedTuple):
    """The `effort`, `seed` and `progress` arguments of `design`."""

    #: Multiplies the number of rounds.
    factor: float
    seed: int
    progress: ProgressWrapper

    @classmethod
    def from_arguments(cls, effort: float, seed: int, progress: ProgressWrapper) -> SearchEffort:
        """Return the effort. Raises InputError unless `effort` is positive and `seed` is valid."""
        factor = require_positive_number(effort, "effort")
        return cls(factor, require_integer(seed, "seed"), progress)

    def create_rng(self) -> np.random.Generator:
        """Return a new generator with the search's seed."""
        return np.random.default_rng(self.seed)

    def iterate_rounds(self, default_count: float, min_round_count: int = 1) -> Iterable[int]:
        """Return the round indices of a search that takes `default_count` rounds at effort 1.

        There are at least `min_round_count` of them, and their range is wrapped in `progress`.
        """
        return self.progress(range(max(min_round_count, round(self.factor * default_count))))
