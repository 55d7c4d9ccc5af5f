"""Parameter sweeps: the parsing of `vary`, its Cartesian product, and labels for its values."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError

#: The values of each swept key. A key inside a section is dotted, as in `noise.ratio`.
SweepGrid = dict[str, list[Any]]

# The key that a scalar section sets. The scalar moves there when a dotted key adds to the section.
_SHORTHAND_KEY_BY_SECTION = {
    "noise": "variance",
    "space": "name",
    "distribution": "name",
    "target": "name",
    "learner": "name",
}
# The magnitude from which an integer does not fit in a signed 64-bit coordinate.
_INT64_UPPER_BOUND = 2**63


def parse_sweep_grid(entries: Any, prefix: str = "") -> SweepGrid:
    """Return the grid for the `entries` of a `vary` key, with `prefix` before each key.

    Nested mappings are flattened, so `noise: {ratio: [...]}` equals `noise.ratio: [...]`. A scalar
    is a list of one value. Raises InputError if a list is empty or has a duplicate.
    """
    if not isinstance(entries, dict):
        raise InputError(f"vary must be `key: [values]` entries, not {entries!r}")
    grid: SweepGrid = {}
    for key, entry in entries.items():
        dotted_key = f"{prefix}{key}"
        if isinstance(entry, dict):
            grid |= parse_sweep_grid(entry, f"{dotted_key}.")
            continue
        values = entry if isinstance(entry, list) else [entry]
        if not values:
            raise InputError(f"vary: {dotted_key} has no values")
        label, count = Counter(map(format_sweep_value, values)).most_common(1)[0]
        if count > 1:
            raise InputError(f"vary: {dotted_key} lists {label} twice")
        grid[dotted_key] = values
    return grid


def count_combinations(grid: SweepGrid) -> int:
    """Return the size of the Cartesian product of `grid`, without enumerating it."""
    return math.prod(map(len, grid.values()))


def iter_combinations(grid: SweepGrid) -> Iterator[dict[str, Any]]:
    """Return an iterator over the Cartesian product of `grid`, with the last key varying fastest.

    An empty grid has one combination, the empty dict.
    """
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def apply_overrides(entries: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the nested mapping `entries`, with `values` set at their dotted keys."""
    entries = dict(entries)
    for key in sorted(values, key=len):  # A whole section is set before the keys inside it.
        section_name, _, inner_key = key.partition(".")
        if not inner_key:
            entries[section_name] = values[key]
            continue
        entries[section_name] = _override_section(
            section_name, entries.get(section_name), {inner_key: values[key]}
        )
    return entries


def _override_section(name: str, section: Any, values: dict[str, Any]) -> Any:
    """Return the section `name` with `values` set. In a list of sections, each receives them."""
    shorthand_key = _SHORTHAND_KEY_BY_SECTION.get(name)
    if shorthand_key and isinstance(section, list):
        return [_override_section(name, item, values) for item in section]
    if not isinstance(section, dict):
        section = {shorthand_key: section} if shorthand_key and section is not None else {}
    return apply_overrides(section, values)


def format_sweep_value(value: Any) -> str:
    """Return `value` in YAML flow style, for a label or a coordinate. 1.0 is formatted as 1."""
    if isinstance(value, dict):
        items = ", ".join(f"{key}: {format_sweep_value(item)}" for key, item in value.items())
        return f"{{{items}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_sweep_value, value))}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_label_suffix(values: dict[str, Any]) -> str:
    """Return the text to append to a label for `values`, such as `, ridge = 1, candidates = 4`."""
    return "".join(f", {key} = {format_sweep_value(value)}" for key, value in values.items())


def build_coordinate(values: list[Any], none_is_missing: bool = False) -> Array:
    """Return `values` as a coordinate array: numeric if all are numbers, and otherwise strings.

    With `none_is_missing`, None becomes NaN or the empty string. Without it, None is `null`.
    """
    present_values = [value for value in values if value is not None or not none_is_missing]
    is_numeric = all(
        type(value) in {int, float} and abs(value) < _INT64_UPPER_BOUND for value in present_values
    )
    if is_numeric:
        return np.array([np.nan if value is None else value for value in values])
    labels = [
        "" if none_is_missing and value is None else format_sweep_value(value) for value in values
    ]
    return np.array(labels, object)
