"""Calling a sampling method, built-in or user-defined, and validating what it returns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign._utils.signatures import PluginSignature
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.schemes._common.definition import MethodDefinition, load_method_definition
from trigdesign.schemes._common.observer import BudgetedObserver, ObservationFunction
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain

# Lazy, so that a method that runs with its defaults does not import pydantic.
lazy from trigdesign._utils.validation import validate_value

_SUPPLIED_NAMES = ("rng", "region", "noise", "observe")


class Samples(NamedTuple):
    """The points that a sampling method chose, with any values and weights.

    Attributes
    ----------
    x : ndarray of shape (m,) or (m, inputs)
        The m points, in the order in which they were chosen.
    y : ndarray of shape (m,), or None
        The observed values, if there is a function to observe.
    weights : ndarray of shape (m,), or None
        The weights for a weighted least squares fit, if the method returns them.

    Examples
    --------
    >>> td.collect("equispaced", td.Trigonometric(1), 3).x
    """

    x: Array
    y: Array | None = None
    weights: Array | None = None


class SamplingMethod:
    """A sampling function bound to its options.

    Parameters
    ----------
    method
        The name of a built-in method, or a user's function.
    options
        Keyword arguments of the function.
    skip_validation
        Whether the options of a built-in method have already been converted to their types.

    Attributes
    ----------
    options
        The options. For a built-in method they include the defaults, so that naming a default in
        a config does not make another scheme.
    is_nested, is_random, is_weighted
        None for a user's function, since only running it can tell.
    """

    def __init__(
        self,
        method: str | Callable[..., Any],
        options: Mapping[str, Any],
        skip_validation: bool = False,
    ) -> None:
        self.options = dict(options)
        self.is_nested: bool | None = None
        self.is_random: bool | None = None
        self.is_weighted: bool | None = None
        if callable(method):
            self._definition = MethodDefinition(method, color="", supports_pools=True)
            self._signature = _inspect_method(method)
        else:
            self._definition = load_method_definition(method)
            self._signature = _inspect_built_in_method(self._definition.sample_points)
            self._complete_built_in_options(skip_validation)
        self._signature.check_options(self.options)
        self.uses_observations = "observe" in self._signature.requested_names

    def _complete_built_in_options(self, skip_validation: bool) -> None:
        """Convert the options, fill in the defaults, and set the traits that depend on them."""
        definition, defaults = self._definition, {}
        for name, parameter in self._signature.option_parameters.items():
            defaults[name] = parameter.default
            if name in self.options and not skip_validation:
                self.options[name] = validate_value(parameter.annotation, self.options[name], name)
        self.options = defaults | self.options
        self.is_nested = definition.list_budgets is None
        self.is_weighted = definition.is_weighted
        if definition.is_random:
            self.is_random = definition.is_random(**self.options)
        else:
            self.is_random = "rng" in self._signature.requested_names

    def validate_settings(self, space: Space, size: int, region: Domain) -> None:
        """Raise InputError if the method cannot take `size` samples of `space` in `region`."""
        if isinstance(region, PoolDomain):
            if size > len(region.points):
                raise InputError(
                    f"size is {size}, but there are {len(region.points)} rows to choose from"
                )
            if not self._definition.supports_pools:
                raise InputError(
                    "this method generates its own points, and cannot choose from a pool"
                )
            if "region" not in self._signature.requested_names:
                raise InputError(
                    "to choose from a pool, ask for `region`: its rows are region.points"
                )
        if self._definition.validate_settings:
            self._definition.validate_settings(space, size, region, **self.options)

    def list_budgets(self, space: Space, size: int, checkpoints: Sequence[int] = ()) -> list[int]:
        """Return the sample counts at which a built-in method that is not nested has a design.

        `checkpoints` are added to the option `sizes`, if the method has it.
        """
        assert self._definition.list_budgets is not None
        options = dict(self.options)
        if "sizes" in options:
            options["sizes"] = [*(options["sizes"] or []), *checkpoints]
        return list(self._definition.list_budgets(space, size, **options))

    def compute_curve(
        self, space: Space, size: int, region: Domain, noise: NoiseLike
    ) -> Array | None:
        """Return the integrated variance at sizes 1 to `size`, or None without a closed form."""
        if self._definition.compute_curve is None:
            return None
        return self._definition.compute_curve(space, size, region, resolve_noise(noise, space))

    def collect_samples(
        self,
        space: Space,
        size: int,
        seed: int,
        region: Domain,
        noise: NoiseLike,
        observe: ObservationFunction | None = None,
    ) -> Samples:
        """Run the method, and return its validated samples with `x` of shape (m, inputs).

        `observe` gives the values at any points that the method asks for. A method that observes
        may stop before it has taken `size` samples.
        """
        validate_points = partial(_validate_method_points, space, region)
        observer = None
        if self.uses_observations:
            if observe is None:
                raise InputError(
                    "this method needs observe, a function from points to their values"
                )
            observer = BudgetedObserver(observe, validate_points, size)
        supplied = {
            "rng": None if self.is_random is False else np.random.default_rng(seed),
            "region": region,
            "noise": noise,
            "observe": observer,
        }
        arguments = {name: supplied[name] for name in self._signature.requested_names}
        result = self._definition.sample_points(space, size, **arguments, **self.options)
        returned_points, weights = _split_points_and_weights(result, space, size)

        if observer is None:
            points, values = validate_points(returned_points), None
            if len(points) != size:
                raise InputError(f"the method returned {len(points)} points instead of {size}")
        else:
            points = observer.finalize_design(returned_points, is_weighted=weights is not None)
            values = observer.values
            if not len(points):
                raise InputError(f"the method observed 0 points instead of {size}")
        return Samples(points, values, _validate_weights(weights, len(points)))


def _inspect_method(function: Callable[..., Any]) -> PluginSignature:
    """Return the signature of a sampling function: its requested arguments and its options."""
    return PluginSignature.from_function(function, "method", ("space", "size"), _SUPPLIED_NAMES)


_inspect_built_in_method = cache(_inspect_method)


def _validate_method_points(space: Space, region: Domain, x: ArrayLike) -> Points:
    """Return a copy of the points, in the user's windows. Raise if one is outside `region`."""
    points = space.validate_points(x, "the method's result").copy()
    if isinstance(region, PoolDomain):
        region.find_row_indices(points)  # Raises for a point that is not a row of the pool.
    if not region.is_restricted:
        return points
    if not region.contains_points(points).all():
        raise InputError("the method returned points outside within")
    return region.map_to_user_windows(points)


def _split_points_and_weights(result: Any, space: Space, size: int) -> tuple[Any, Any]:
    """Return the (points, weights) in a method's `result`, with None if it has no weights.

    At a `size` of 2, a tuple of two single points is taken as points without weights.
    """
    is_pair = isinstance(result, tuple) and len(result) == 2 and np.ndim(result[1]) > 0
    if not is_pair:
        return result, None
    if size == 2 and np.shape(result[0]) == np.shape(result[1]) == (space.input_count,):
        return result, None
    return result[0], result[1]


def _validate_weights(returned_weights: Any, sample_count: int) -> Array | None:
    """Return the weights as an array, or None if there are none.

    Raises InputError unless they are `sample_count` finite, nonnegative numbers, not all zero.
    """
    if returned_weights is None:
        return None
    weights = require_finite_array(returned_weights, "the method's weights")
    if weights.shape != (sample_count,) or weights.min() < 0 or not weights.any():
        raise InputError(
            f"the method must return {sample_count} weights: none negative, and not all zero"
        )
    return weights
