"""The public functions that run a sampling method."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError, require_integer, require_memory
from trigdesign.noise.conversion import NoiseLike
from trigdesign.schemes._common.observer import BudgetedObserver
from trigdesign.schemes._method import Samples, SamplingMethod
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_points


def collect(
    method: str | Callable[..., Any],
    space: Space,
    size: int,
    seed: int = 0,
    *,
    noise: NoiseLike = 1.0,
    within: ArrayLike | None = None,
    among: ArrayLike | None = None,
    observe: Callable[[Array], ArrayLike] | None = None,
    **options: Any,
) -> Samples:
    """Run a sampling method, and return its points with any observed values and weights.

    Parameters
    ----------
    method : str or callable
        The name of a built-in method, or a function `method(space, size, ...)`.
    space : Space
        The functions that will be fitted.
    size : int
        The number of samples.
    seed : int
        The seed of the method's random generator.
    noise : float, array, callable or Correlated
        The noise, as in `fit`. Entry i of an array belongs to the i-th sample.
    within : array of shape (windows, 2), optional
        The (start, end) windows to sample in.
    among : array of shape (rows,) or (rows, inputs), optional
        The only points to choose from, each at most once. The integrated variance is then the mean
        over them. It needs a scalar `noise`, and no `within`.
    observe : callable, optional
        A function from points to their measured values. The method `adaptive` needs it.
    **options
        Options of the method.

    Returns
    -------
    Samples
        The points `x` in order, the values `y` if `observe` is given, and any `weights`.

    Examples
    --------
    >>> td.collect("passive", td.Trigonometric(1), 5, observe=np.sin).y
    """
    sampling_method = SamplingMethod(method, options)
    region = space.restrict_domain(within)
    size = require_integer(size, "size")
    require_memory(4 * size * space.input_count, f"a size of {size:,}")
    if not size:
        return Samples(space.export_points(np.zeros((0, space.input_count))))
    if among is None:
        among = space.finite_points
    if among is not None:
        if within is not None or not isinstance(noise, float | int):
            raise InputError("among goes with equal noise and without within; design takes both")
        pool_points = space.validate_points(among, "among")
        if not len(pool_points):
            raise InputError("among holds no points")
        region = PoolDomain(space.domain, pool_points)
        space = orthonormalize_on_points(space, pool_points)
    sampling_method.validate_settings(space, size, region)

    def observe_points(points: Points) -> ArrayLike:
        assert observe is not None
        return observe(space.export_points(points))

    seed = require_integer(seed, "seed")
    samples = sampling_method.collect_samples(
        space, size, seed, region, noise, observe_points if observe else None
    )
    if observe and samples.y is None:
        observer = BudgetedObserver(observe_points, space.validate_points, size)
        observer(samples.x)
        samples = samples._replace(y=observer.values)
    return samples._replace(x=space.export_points(samples.x))


def sample(
    method: str | Callable[..., Any], space: Space, size: int, seed: int = 0, **options: Any
) -> Array:
    """Return the first `size` points of a sampling method, in order.

    Parameters
    ----------
    method : str or callable
        The name of a built-in method, or a function `method(space, size, ...)`.
    space : Space
        The functions that will be fitted.
    size : int
        The number of samples.
    seed : int
        The seed of the method's random generator.
    **options
        `noise`, `within`, `among` and `observe` as in `collect`, and options of the method.

    Returns
    -------
    ndarray of shape (size,) or (size, inputs)
        The points.

    Examples
    --------
    >>> td.sample("equispaced", td.Trigonometric(1, period=24), 3).shape
    (3,)
    """
    return collect(method, space, size, seed, **options).x
