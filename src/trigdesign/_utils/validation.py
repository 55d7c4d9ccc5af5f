"""Validation with pydantic, with its errors translated to `InputError` messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from trigdesign._utils.errors import InputError

# The text after "must be", by the prefix of pydantic's error type. The first match is used, and
# its fields are filled from the error's context.
_REQUIREMENT_BY_ERROR_PREFIX = {
    "int": "a whole number",
    "float": "a finite number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "dict": "`key: value` entries",
    "model": "`key: value` entries",
    "greater_than_equal": "at least {ge:,.15g}",
    "greater_than": "positive",
    "less_than_equal": "at most {le:,.15g}",
    "less_than": "below {lt:,.15g}",
    "literal": "{expected}",
}


def validate_value(annotation: Any, value: Any, name: str) -> Any:
    """Return `value` coerced to the type `annotation`, or raise an `InputError` about `name`.

    NaN and infinity are rejected, and so is a bool that pydantic would coerce to a number.
    """
    try:
        result = _get_type_adapter(annotation).validate_python(value)
    except ValidationError as error:
        requirements = " or ".join(map(_describe_requirement, error.errors()))
        raise InputError(f"{name} must be {requirements}, not {value!r}") from None
    if isinstance(value, bool) and not isinstance(result, bool):
        raise InputError(f"{name} must be a number, not {value}")
    return result


@contextmanager
def translate_validation_errors(root_name: str) -> Iterator[None]:
    """Raise the first error of a pydantic `ValidationError` as an `InputError`.

    The message starts with the dotted key path of the error or, at the top level, `root_name`.
    """
    try:
        yield
    except ValidationError as error:
        first_error = error.errors()[0]
        key_path = [key for key in first_error["loc"] if isinstance(key, str)]
        if first_error["type"] == "value_error":
            message = str(first_error["ctx"]["error"])
        elif first_error["type"] == "missing":
            message = f"the key {key_path.pop()!r} is required"
        else:
            has_list_index = len(key_path) < len(first_error["loc"])
            subject = key_path.pop() if key_path and not has_list_index else "each entry"
            requirement = _describe_requirement(first_error)
            message = f"{subject} must be {requirement}, not {first_error['input']!r}"
        location = ".".join(key_path) or root_name
        raise InputError(f"{location}: {message}" if location else message) from None


@cache
def _get_type_adapter(annotation: Any) -> TypeAdapter[Any]:
    """Return a cached validator of the type `annotation` that rejects NaN and infinity."""
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


def _describe_requirement(error: Any) -> str:
    """Return the text after "must be" for one entry of `ValidationError.errors()`.

    An error type without an entry in `_REQUIREMENT_BY_ERROR_PREFIX` gives "valid".
    """
    for prefix, template in _REQUIREMENT_BY_ERROR_PREFIX.items():
        if error["type"].startswith(prefix):
            return template.format_map(error.get("ctx", {}))
    return "valid"
