"""The text that figures and the pivot table show for config keys, their values and schemes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from trigdesign.study.config.sweeps import format_sweep_value
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.simulation.quantities import QUANTITY_TITLES

_FUNCTION_REFERENCE = re.compile(r"[^\W\d][\w.]*:([^\W\d]\w*)")
_FLAT_MAPPING = re.compile(r"\{(\w+: [^{}]*)\}")


def format_key(key: str) -> str:
    """Return a config key or an identifier as words, such as "noise ratio" for `noise.ratio`."""
    return re.sub(r"[._]+", " ", key).strip()


def format_heading(name: str) -> str:
    """Return the title of a built-in quantity, or else `name` as words with an initial capital."""
    words = format_key(name)
    # The case of a symbol, such as k or λ, is part of its meaning.
    is_symbol = len(words.partition(" ")[0]) == 1
    return QUANTITY_TITLES.get(name, words if is_symbol else words[:1].upper() + words[1:])


def format_value(value: Any, alternatives: Iterable[Any]) -> str:
    """Return `value` as text that differs from that of the other `alternatives`.

    A `module:function` reference is reduced to the function's name, if that is unique. A mapping
    such as `{name: ridge, penalty: 2}` becomes "ridge, penalty 2".
    """
    text = format_sweep_value(value)
    if flat_mapping := _FLAT_MAPPING.fullmatch(text):
        return re.sub(r"(\w+): ", _format_mapping_key, flat_mapping[1])
    match = _FUNCTION_REFERENCE.fullmatch(text)
    if not match:
        return text
    other_texts = set(map(format_sweep_value, alternatives)) - {text}
    is_unique = all(other.rpartition(":")[2] != match[1] for other in other_texts)
    return match[1] if is_unique else text


def format_assignments(values: Mapping[str, Any], alternatives: list[dict[str, Any]]) -> str:
    """Return text such as ", noise ratio = 10", for one of the `alternatives` of varied values."""
    return "".join(
        f", {format_key(key)} = {format_value(value, (other.get(key) for other in alternatives))}"
        for key, value in values.items()
    )


def format_varied_values(result: ScenarioResult, ignored_key: str | None = None) -> str:
    """Return `format_assignments` for the scenario's varied keys other than `ignored_key`."""
    values = {key: value for key, value in result.varied_values.items() if key != ignored_key}
    return format_assignments(values, result.sweep_combinations)


def format_scheme_name(result: ScenarioResult, label: str, names: Mapping[str, str]) -> str:
    """Return the name of a scheme. `names` may replace its label, or that of its family."""
    metadata, all_metadata = result.scheme_metadata[label], result.scheme_metadata.values()
    family = format_value(metadata.family, (other.family for other in all_metadata))
    suffix = format_assignments(metadata.swept, [other.swept for other in all_metadata])
    return names.get(label, names.get(metadata.family, family) + suffix)


def format_failure_suffix(results: list[ScenarioResult], label: str) -> str:
    """Return text such as " (2 of 10 failed)" for a scheme's trials, or "" if none failed."""
    failure_count = sum(result.count_failures(label) for result in results)
    trial_count = sum(result.seed_count for result in results)
    return f" ({failure_count} of {trial_count} failed)" if failure_count else ""


def _format_mapping_key(match: re.Match[str]) -> str:
    """Return the text before a value in a mapping. The key `name` is implied by its value."""
    return "" if match[1] == "name" else f"{format_key(match[1])} "
