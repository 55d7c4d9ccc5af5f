"""The `observe` argument of a method, which enforces its budget and records its observations."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError

ObservationFunction = Callable[[Points], ArrayLike]


class BudgetedObserver:
    """A callable that measures points, up to `budget` in all, and records points and values.

    Parameters
    ----------
    observe
        A function from points of shape (n, inputs) to their n values.
    validate_points
        A function that checks the points that the method asks for, and gives them that shape.
    budget
        The maximum number of observations.
    """

    def __init__(
        self,
        observe: ObservationFunction,
        validate_points: Callable[[ArrayLike], Points],
        budget: int,
    ) -> None:
        self._observe = observe
        self._validate_points = validate_points
        self._budget = budget
        self._point_batches = [validate_points([])]
        self._value_batches = [np.zeros(0)]
        self.observation_count = 0

    def __call__(self, x: ArrayLike) -> Array | float:
        """Observe and record the values at `x`, and return them, as one float for a scalar `x`.

        Raises InputError if that exceeds the budget, or unless there is one finite value per point.
        """
        points = self._validate_points(x)
        total_count = self.observation_count + len(points)
        if total_count > self._budget:
            raise InputError(
                f"the method tried to observe {total_count} points, "
                f"but its budget is {self._budget}"
            )
        observed: ArrayLike = self._observe(points.copy()) if len(points) else []
        values = np.array(require_finite_array(observed, "y"), ndmin=1)
        if values.shape != (len(points),):
            raise InputError(
                "observe must return one value for each point, "
                f"but returned shape {values.shape} for {len(points)} points"
            )
        self._point_batches.append(points)
        self._value_batches.append(values)
        self.observation_count = total_count
        return values.copy() if np.ndim(x) else float(values[0])

    def finalize_design(self, returned_points: ArrayLike | None, is_weighted: bool) -> Points:
        """Observe any further points that the method returned, and return all observed points.

        The method's return value is ignored if it has used its budget and returned no weights.
        Otherwise InputError is raised unless `returned_points` is None or starts with the observed
        points.
        """
        if returned_points is not None and (is_weighted or self.observation_count < self._budget):
            points = self._validate_points(returned_points)
            if not np.array_equal(points[: self.observation_count], self.points):
                raise InputError(
                    "the points that a method returns must start with those it observed"
                )
            self(points[self.observation_count :])
        return self.points

    @property
    def points(self) -> Points:
        """The observed points, in order."""
        return np.concatenate(self._point_batches)

    @property
    def values(self) -> Array:
        """The observed values, in order."""
        return np.concatenate(self._value_batches)
