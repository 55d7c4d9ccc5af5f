"""Conversion of a config's `space.distribution` to SciPy's frozen continuous distributions."""

import difflib
import math
from contextlib import suppress
from typing import Any

import numpy as np
lazy from scipy import stats

from trigdesign._utils.errors import InputError, build_unknown_name_error


def build_distributions(entry: Any) -> Any:
    """Return the `distribution` argument of a space, for that key's value in a config.

    Parameters
    ----------
    entry : str, dict or list
        The name of a continuous distribution in `scipy.stats`; a mapping of that `name`, the shape
        parameters, `loc` and `scale`; or a list with one of those for each input.

    Returns
    -------
    frozen distribution, or list of them
        A list if `entry` is one.

    Raises
    ------
    InputError
        If a name is unknown or discrete, or a parameter is unknown, missing or invalid.

    Examples
    --------
    >>> float(build_distributions({"name": "beta", "a": 2, "b": 6}).mean())
    0.25
    """
    if not isinstance(entry, list):
        return _build_distribution(entry)
    if not entry:
        raise InputError("the list is empty")
    return list(map(_build_distribution, entry))


def _build_distribution(entry: Any) -> Any:
    """Return the frozen distribution for a name, or for a mapping of a name and parameters."""
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in options:
        raise InputError("the key 'name' is required")
    name = options.pop("name")
    family = _find_family(name)
    shape_names = (family.shapes or "").replace(",", " ").split()
    parameter_names = [*shape_names, "loc", "scale"]
    for key in options:
        if key not in parameter_names:
            raise build_unknown_name_error(f"parameter of {name}", key, parameter_names)
    for key in shape_names:
        if key not in options:
            raise InputError(f"the parameter {key!r} of {name} is required")

    parameters = {key: _parse_parameter(key, value) for key, value in options.items()}
    with np.errstate(all="ignore"):
        distribution = family(**parameters)
        is_valid = np.isfinite(distribution.median())  # SciPy gives NaN for invalid parameters.
    if not is_valid:
        assignments = ", ".join(f"{key} = {value:g}" for key, value in parameters.items())
        raise InputError(
            f"{name} is not defined for {assignments}; "
            f"see scipy.stats.{name} for the range of each parameter"
        )
    return distribution


def _find_family(name: Any) -> Any:
    """Return the instance of `scipy.stats.rv_continuous` called `name`."""
    if not isinstance(name, str):
        raise InputError(f"the name must be text, such as norm, not {name!r}")
    members = vars(stats)
    families = {
        key: value for key, value in members.items() if isinstance(value, stats.rv_continuous)
    }
    if name in families:
        return families[name]
    if isinstance(members.get(name), stats.rv_discrete):
        raise InputError(f"{name} is discrete, but an input's distribution must be continuous")
    # There are over a hundred choices, too many to list.
    (closest,) = difflib.get_close_matches(name.lower(), families, n=1, cutoff=0)
    raise InputError(
        f"unknown distribution {name!r}; did you mean {closest!r}? "
        "(choices: the continuous distributions of scipy.stats)"
    )


def _parse_parameter(name: str, value: Any) -> float:
    """Return `value` as a float. It may be infinite, as a limit of `truncnorm` may."""
    number = math.nan
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)
    if math.isnan(number) or isinstance(value, bool):
        raise InputError(f"{name} must be a number, not {value!r}")
    return number
