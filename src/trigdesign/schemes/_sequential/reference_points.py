"""The random points at which Cohn's criterion averages the variance of the prediction."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

# The basis is evaluated for as many steps at once as give this many entries.
_ENTRIES_PER_BATCH = 2**16


class ReferencePointSampler:
    """A source of `points_per_step` random points of `region` for each step of a design.

    With `is_fixed`, every step gets the same points.
    """

    def __init__(
        self,
        space: Space,
        region: Domain,
        rng: np.random.Generator,
        points_per_step: int,
        is_fixed: bool,
    ) -> None:
        self._space = space
        self._region = region
        self._rng = rng
        self.points_per_step = points_per_step
        self._fixed_points = region.random(rng, points_per_step) if is_fixed else None

    def draw_points(self, step_count: int) -> Points:
        """Return the points of the next steps, with shape (steps, points per step, inputs)."""
        if self._fixed_points is not None:
            return np.broadcast_to(self._fixed_points, (step_count, *self._fixed_points.shape))
        points = self._region.random(self._rng, step_count * self.points_per_step)
        return points.reshape(step_count, self.points_per_step, -1)

    def iter_basis_rows(self) -> Iterator[Array]:
        """Yield the basis at the points of each step, with shape (points per step, parameters)."""
        space = self._space
        if self._fixed_points is not None:
            yield from repeat(space.rows(self._fixed_points))
        step_count = max(1, _ENTRIES_PER_BATCH // (self.points_per_step * space.dimension))
        while True:
            points = self.draw_points(step_count).reshape(-1, space.input_count)
            yield from space.rows(points).reshape(step_count, self.points_per_step, -1)
