"""Finding config files and parsing them by the YAML 1.2 core schema.

Snakemake parses them by YAML 1.1, in which `no` is false, 010 is 8 and 10:20 is 620. Here PyYAML
only composes the node graph, and this module resolves the scalars. Keys are labels, so they are
never resolved and remain strings.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml
lazy from snakemake.utils import update_config

from trigdesign._utils.errors import InputError

_CONFIG_FILE_NAMES = ("config.yaml", "config.yml")
# The nesting depth of a study's mapping: the root is 0 and `studies` is 1.
_STUDY_DEPTH = 2
# The tag that `_PlainScalarLoader` assigns.
_PLAIN_TAG = "plain"
# Null, boolean, integer and float, in the order of precedence of the core schema.
_SCALAR_PARSER_BY_PATTERN: dict[str, Callable[[str], Any]] = {
    "|~|null|Null|NULL": lambda text: None,
    "true|True|TRUE|false|False|FALSE": lambda text: text[0] in "tT",
    "[-+]?[0-9]+": int,
    "0o[0-7]+|0x[0-9a-fA-F]+": lambda text: int(text, 0),
    r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?": float,
    r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)": lambda text: float(text.replace(".", "")),
}
# Unicode spaces that a word processor or a web page inserts. To YAML they are not whitespace.
_UNICODE_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
_MISPLACED_SPACE = re.compile(rf"(?:^|[:,]|^-){_UNICODE_SPACE}|{_UNICODE_SPACE}$")


class _PlainScalarLoader(yaml.BaseLoader):
    """A loader that assigns `_PLAIN_TAG` to every scalar without quotes or an explicit tag.

    It is the pure Python loader, as Snakemake's is, so that both reject the same files.
    """


_PlainScalarLoader.add_implicit_resolver(_PLAIN_TAG, re.compile(""), None)


def find_config_file(*directories: Path) -> Path:
    """Return the absolute path of the config in the first of `directories` that has one.

    The file name is config.yaml or config.yml, in any letter case. Raises InputError if no
    directory has one, or if the first that does has several.
    """
    for directory in directories:
        paths = sorted(
            path for path in directory.iterdir() if path.name.lower() in _CONFIG_FILE_NAMES
        )
        if len(paths) > 1:
            raise InputError(f"both {paths[0]} and {paths[1]} exist; choose one with --configfile")
        if paths:
            return paths[0].absolute()
    raise InputError("there is no config.yaml; `trigdesign init` writes one")


def read_config(paths: Iterable[Path], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the recursive merge of the files at `paths` and `overrides`. Later entries win.

    `overrides` holds the values of --config, whose scalars are still strings.
    """
    config: dict[str, Any] = {}
    for path in paths:
        update_config(config, read_config_file(path))
    update_config(config, _parse_overrides(overrides))
    return config


def read_config_file(path: Path) -> dict[str, Any]:
    """Return the entries of one file, or raise an error that names the line of a syntax error."""
    try:
        with path.open("rb") as file:
            root = yaml.compose(file, _PlainScalarLoader)
    except yaml.YAMLError as error:
        raise InputError(_describe_syntax_error(path, error)) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path.name} must hold `key: value` entries, such as `studies:`")
    entries: dict[str, Any] = _construct_value(root, path, _parse_scalar)
    return entries


def _describe_syntax_error(path: Path, error: yaml.YAMLError) -> str:
    """Return a message that names the tab or Unicode space that caused `error`, if there is one."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
        context_index = (error.context_mark or error.problem_mark).line
        for index, line in enumerate(lines[: error.problem_mark.line + 1]):
            # A Unicode space in an indentation or after a key may fail only some lines later.
            prefix = r"\t|" if index >= context_index else r"^ *([\w-]+:)?"
            pattern = prefix + _UNICODE_SPACE
            if match := re.search(pattern, line.partition(" #")[0]):
                return _describe_whitespace(path, index, match[0][-1])
    return f"{path.name} is not valid YAML in UTF-8: {error}"


def _describe_whitespace(path: Path, line_index: int, character: str) -> str:
    name = "tab" if character == "\t" else unicodedata.name(character).lower()
    return f"{path.name}, line {line_index + 1}: replace the {name} by an ordinary space"


def _check_node(node: Any, path: Path) -> None:
    """Reject a tag that YAML does not define, and a Unicode space where YAML needs a space."""
    if node.tag.startswith("!"):
        raise InputError(f"{path.name}, line {node.start_mark.line + 1}: unknown tag {node.tag}")
    if node.tag == _PLAIN_TAG and (match := _MISPLACED_SPACE.search(node.value)):
        raise InputError(_describe_whitespace(path, node.start_mark.line, match[0][-1]))


def _parse_scalar(text: str) -> Any:
    """Return the null, boolean or number that `text` denotes, or else `text` itself."""
    for pattern, parse_text in _SCALAR_PARSER_BY_PATTERN.items():
        if re.fullmatch(pattern, text):
            return parse_text(text)
    return text


def _parse_overrides(value: Any, depth: int = 0) -> Any:
    """Parse the strings in `value` recursively, except under the keys that hold labels."""
    if isinstance(value, dict):
        label_keys = {(0, "leaderboards"), (_STUDY_DEPTH, "baseline")}
        return {
            key: item if (depth, key) in label_keys else _parse_overrides(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_parse_overrides(item, depth + 1) for item in value]
    return _parse_scalar(value) if isinstance(value, str) else value


def _construct_value(
    node: Any, path: Path, parse_scalar: Callable[[str], Any], depth: int = 0
) -> Any:
    """Return the Python value of a YAML node at nesting `depth` in the file at `path`."""
    _check_node(node, path)
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.tag.endswith(":str") else parse_scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_construct_value(item, path, parse_scalar, depth + 1) for item in node.value]
    return _construct_mapping(node, path, parse_scalar, depth)


def _construct_mapping(
    node: Any, path: Path, parse_scalar: Callable[[str], Any], depth: int
) -> dict[str, Any]:
    """Return the dict of a mapping node. Explicit keys override those merged with `<<`.

    Raises InputError for a repeated key. The values of `leaderboards` and of a study's `baseline`
    remain strings.
    """
    merged_entries: dict[str, Any] = {}
    explicit_entries: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key = key_node.value
        location = f"{path.name}, line {key_node.start_mark.line + 1}"
        if not isinstance(key, str):
            raise InputError(f"{location}: a key must be text")
        _check_node(key_node, path)
        if key in explicit_entries:  # PyYAML would keep the last, and silently drop a scheme.
            raise InputError(f"{location}: the key {key!r} is repeated")
        if key_node.tag == _PLAIN_TAG and key == "<<":
            value = _construct_value(value_node, path, parse_scalar, depth)
            # In a list of merged mappings, the earlier one takes precedence.
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise InputError(
                        f"{location}: << must merge a mapping such as *name, not {source!r}"
                    )
                merged_entries |= source
            continue
        # Leaderboards and baselines refer to keys, so their values remain strings too.
        is_leaderboards = key == "leaderboards" and isinstance(value_node, yaml.MappingNode)
        is_baseline = depth == _STUDY_DEPTH and key == "baseline" and bool(value_node.value)
        value_parser = str if is_leaderboards or is_baseline else parse_scalar
        explicit_entries[key] = _construct_value(value_node, path, value_parser, depth + 1)
    return merged_entries | explicit_entries
