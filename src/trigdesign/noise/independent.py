"""Independent noise whose variance is defined at every point: a constant, or a user's function."""

from collections.abc import Callable
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign.noise.base import Noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

#: A constant variance, or a function from points to variances.
VarianceLike = float | Callable[[Array], ArrayLike]


class HomoscedasticNoise(Noise):
    """Independent noise with the same `variance` at every point."""

    def __init__(self, variance: float) -> None:
        self._variance = variance

    @override
    def evaluate_variances(self, points: Points, sample_indices: Array | None = None) -> Array:
        return np.full(len(points), self._variance)


class HeteroscedasticNoise(Noise):
    """Independent noise whose variance is a user-defined function of the point.

    Parameters
    ----------
    function : callable
        Maps m points to one variance or to m variances. Every result is validated.
    space : Space
        Converts the points to the format that users see.
    region : Domain or None
        If present, periodic points are first shifted into its windows as the user specified them.
    name : str
        The parameter name to use in error messages.
    """

    is_point_dependent = True

    def __init__(
        self, function: Callable[[Array], ArrayLike], space: Space, region: Domain | None, name: str
    ) -> None:
        self._function = function
        self._space = space
        self._region = region
        self._name = name

    @override
    def evaluate_variances(self, points: Points, sample_indices: Array | None = None) -> Array:
        """Return the user's function at `points`, with shape (len(points),).

        A negative, nonfinite or wrongly shaped result raises `InputError`.
        """
        if self._region:
            points = self._region.map_to_user_windows(points)
        # The user's function is never called with an empty array.
        variances = self._function(self._space.export_points(points)) if len(points) else 0
        return np.full(len(points), validate_variances(variances, len(points), self._name))


def validate_variances(values: ArrayLike, sample_count: int | None, name: str) -> Array:
    """Return `values` as finite, nonnegative variances of shape () or (sample_count,).

    Any length is accepted if `sample_count` is None. Other values raise an `InputError` that calls
    the parameter `name`.
    """
    variances = require_finite_array(values, name)
    if sample_count is None:
        sample_count = variances.size
    if variances.shape not in {(), (sample_count,)}:
        raise InputError(
            f"{name} must be one variance, or one for each of the {sample_count} points, "
            f"not of shape {variances.shape}"
        )
    if variances.min(initial=0) < 0:
        raise InputError(f"{name} holds a negative variance, {variances.min():g}")
    return variances
