"""Nested subspaces of lower order, which order selection compares."""

from itertools import compress
from typing import override

from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.base import Space


class TruncatedSpace(Space):
    """The span of the basis functions of `parent` whose degree is at most `order`."""

    is_bounded = False

    def __init__(self, parent: Space, order: int) -> None:
        self._parent = parent
        self._column_mask = parent.degrees <= order
        self.domain = parent.domain
        self.resolution = parent.resolution
        self.degrees = parent.degrees[self._column_mask]
        cosine_mask = self._column_mask[1::2][: len(parent.term_periods)]
        self.term_periods = parent.term_periods[cosine_mask]

    @override
    def rows(self, points: Points) -> Array:
        """Return the columns of the parent's design matrix whose degree is at most `order`."""
        return self._parent.rows(points)[:, self._column_mask]

    @override
    def list_term_names(self, unit: str = "") -> list[str]:
        return list(compress(self._parent.list_term_names(unit), self._column_mask))

    @override
    def coerce_points(self, x: ArrayLike, name: str = "x") -> Points:
        return self._parent.coerce_points(x, name)

    @override
    def estimate_rounding_error(self, points: Points) -> float:
        return self._parent.estimate_rounding_error(points)


def truncate_to_order(space: Space, order: int) -> Space:
    """Return the subspace of degree at most `order`, or `space` itself if that is all of it."""
    return space if order >= space.degrees.max() else TruncatedSpace(space, order)
