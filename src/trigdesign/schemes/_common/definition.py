"""The description of a built-in sampling method, and the lookup of one by its name.

J is the integrated variance of the fit, and μ the number of parameters.
"""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import build_unknown_name_error
from trigdesign.noise.base import Noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


@dataclass(frozen=True)
class MethodCost:
    """The time and memory of a method, beyond one greedy step per sample.

    It is used to size jobs, and affects no result.
    """

    #: Seconds per parameter for a numerical optimization of the whole design.
    search_seconds_per_parameter: float = 0.0
    #: Passes over the samples, at O(μ²) each, in which it compares designs or refits.
    sample_pass_count: int = 0
    #: Seconds per sample and per μ³, if each step factorizes a matrix.
    factorization_seconds: float = 0.0
    #: Whether it holds μ × μ matrices even where J itself takes O(μ) per sample.
    uses_dense_matrices: bool = False
    #: Whether it holds the noise covariance of all its candidates, under correlated noise.
    holds_candidate_covariance: bool = False
    #: Whether a study builds a separate design for every sample count.
    is_rebuilt_at_every_size: bool = False
    #: Further nanoseconds per sample and parameter, where it holds no matrix.
    linear_nanoseconds: float = 0.0
    #: Further doubles per parameter, where it holds no matrix.
    linear_floats: int = 0
    #: `function(μ, size)`, which returns the further doubles that a dense method holds.
    count_floats: Callable[[int, int], float] | None = None


@dataclass(frozen=True)
class MethodDefinition:
    """Everything that the library, the config and the figures need to know about a method.

    Attributes
    ----------
    sample_points
        `function(space, size, ...)`, which returns `size` points in order, or those and their
        weights. As a user's method does, it may request `rng`, `region`, `noise` and `observe` by
        name. Its other parameters are its options, which are validated by their annotations.
    color
        The color of its curves in figures.
    supports_pools
        Whether `region` may be a `PoolDomain`.
    is_weighted
        Whether it returns weights.
    list_budgets
        `function(space, size, **options)`, which returns the sample counts at which a study
        builds a separate design. None for a nested method, whose designs are prefixes.
    validate_settings
        `function(space, size, region, **options)`, which raises InputError if it cannot run.
    compute_curve
        `function(space, size, region, noise)`, which returns J at each size from 1 in closed
        form, or None where there is no formula.
    is_random
        `function(**options)`, for a method in which some options leave `rng` unused.
    cost
        Its time and memory.
    """

    sample_points: Callable[..., Any]
    color: str
    supports_pools: bool = False
    is_weighted: bool = False
    list_budgets: Callable[..., Iterable[int]] | None = None
    validate_settings: Callable[..., None] | None = None
    compute_curve: Callable[[Space, int, Domain, Noise], Array | None] | None = None
    is_random: Callable[..., bool] | None = None
    cost: MethodCost = MethodCost()


@cache
def list_method_names() -> list[str]:
    """Return the names of the built-in methods, without importing them."""
    modules = pkgutil.iter_modules([str(Path(__file__).parents[1])])
    return [module.name for module in modules if not module.name.startswith("_")]


@cache
def load_method_definition(name: str) -> MethodDefinition:
    """Import the built-in method called `name`, and return its definition.

    Raises InputError for an unknown name.
    """
    if name not in list_method_names():
        raise build_unknown_name_error("method", name, list_method_names())
    definition: MethodDefinition = import_module(f"trigdesign.schemes.{name}").METHOD
    return definition
