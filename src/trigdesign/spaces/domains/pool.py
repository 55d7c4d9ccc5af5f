"""A finite pool of candidate points as a sampling domain, for pool-based active learning."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError
from trigdesign.spaces.domains.domain import Domain


class PoolDomain(Domain):
    """A finite list of candidate points inside a continuous domain.

    Parameters
    ----------
    domain : Domain
        The enclosing domain, which supplies the bounds, the periods and the metric.
    points : ndarray of shape (row_count, input_count)
        The rows of the pool, which may contain duplicates. A read-only copy is stored.
    """

    def __init__(self, domain: Domain, points: Points) -> None:
        super().__init__(domain.lower, domain.upper, domain.periods > 0)
        self._enclosing_domain = domain
        self.points = points.copy()
        self.points.flags.writeable = False

    @override
    def random(self, rng: np.random.Generator, count: int) -> Points:
        """Return `count` rows drawn without replacement, cycling once the pool is exhausted."""
        return self.points[np.resize(rng.permutation(len(self.points)), count)]

    @override
    def build_univariate_bases(self, max_degree: int) -> None:
        return None

    @override
    def compute_euclidean_embedding(self, points: Points) -> Array:
        """Return the embedding of `points` that the enclosing domain defines."""
        return self._enclosing_domain.compute_euclidean_embedding(points)

    def find_row_indices(
        self, points: Points, visits: Counter[tuple[float, ...]] | None = None
    ) -> Array:
        """Return the row index of each point, assigning duplicate rows in round-robin order.

        Parameters
        ----------
        points : ndarray of shape (m, input_count)
            Points that equal rows of the pool exactly. Any other point raises `InputError`.
        visits : Counter, optional
            The number of earlier occurrences of each point. It is updated in place, so that
            successive calls continue the round-robin order.
        """
        if visits is None:
            visits = Counter()
        row_indices = []
        for point in map(tuple, points.tolist()):
            matching_rows = self._row_indices_by_point.get(point)
            if not matching_rows:
                raise InputError(f"the method chose {list(point)}, which is not a row of the pool")
            row_indices.append(matching_rows[visits[point] % len(matching_rows)])
            visits[point] += 1
        return np.array(row_indices, int)

    def find_first_occurrences(self, points: Points) -> Array:
        """Return the sorted indices of the points that use a pool row for the first time."""
        _, first_indices = np.unique(self.find_row_indices(points), return_index=True)
        return np.sort(first_indices)

    @cached_property
    def _row_indices_by_point(self) -> dict[tuple[float, ...], list[int]]:
        row_indices = defaultdict(list)
        for row_index, point in enumerate(self.points.tolist()):
            row_indices[tuple(point)].append(row_index)
        return row_indices
