"""The exceptions for invalid input, and the validators of scalar arguments that raise them."""

import difflib
import inspect
import math
import sys
from collections.abc import Callable, Collection, Iterable
from numbers import Real
from string.templatelib import Template, convert
from typing import Any, NamedTuple, override

_BYTES_PER_FLOAT = 8
_BYTES_PER_GIGABYTE = 2**30
#: The largest allocation that one computation may request.
MAX_MEMORY_BYTES = 16 * _BYTES_PER_GIGABYTE


class InputError(ValueError):
    """The exception for input that the caller can correct.

    The message names the parameter, the value received and, where one is known, the remedy.

    Examples
    --------
    >>> issubclass(td.InputError, ValueError)
    True
    """


class Option(NamedTuple):
    """A reference to an option within an error message, which each front end formats."""

    #: The option's name in snake case, such as "day_first".
    name: str


#: A part of an error message: literal text, an option, or a template that interpolates parts.
type MessagePart = str | Option | Template


class OptionError(InputError):
    """An `InputError` whose message refers to options independently of the front end.

    The command line formats `Option("skip")` as `--skip`, a study formats it as `pool.skip`, and
    `str` gives the bare name. Interpolated text, such as a cell or a path, is never rewritten.

    Parameters
    ----------
    message
        A template string that may interpolate `Option` values and other templates. An f-string
        cannot be used for either, because it would format them too early.
    optional_hint
        A remedy that is appended only if the front end supports all the options that it names.

    Examples
    --------
    >>> error = OptionError(t"{'--a'!r} is not a number; pass it to {Option('missing')}")
    >>> error.format_message(lambda option: f"pool.{option.name}")
    "'--a' is not a number; pass it to pool.missing"
    """

    def __init__(self, message: Template, optional_hint: Template | None = None) -> None:
        super().__init__(message, optional_hint)
        self.message = message
        self.optional_hint = optional_hint

    @override
    def __str__(self) -> str:
        return self.format_message(lambda option: option.name)

    def format_message(
        self, format_option: Callable[[Option], str], unsupported_options: Collection[Option] = ()
    ) -> str:
        """Return the message as text, with each option formatted by `format_option`.

        The optional hint is omitted if it interpolates one of the `unsupported_options`.
        """
        text = _render_template(self.message, format_option)
        hint = self.optional_hint
        if hint is None or any(option in hint.values for option in unsupported_options):
            return text
        return f"{text}; {_render_template(hint, format_option)}"


def _render_template(template: Template, format_option: Callable[[Option], str]) -> str:
    """Return `template` as an f-string would, except for its options and nested templates."""
    texts = []
    for item in template:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item.value, Option):
            texts.append(format_option(item.value))
        elif isinstance(item.value, Template):
            texts.append(_render_template(item.value, format_option))
        else:
            texts.append(format(convert(item.value, item.conversion), item.format_spec))
    return "".join(texts)


def _build_value_error(name: str | Option, problem: str) -> InputError:
    """Return the error "<name> <problem>", as an `OptionError` if `name` is an `Option`."""
    if isinstance(name, Option):
        return OptionError(t"{name} {problem}")
    return InputError(f"{name} {problem}")


def build_unknown_name_error(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `choices`, suggesting the closest match.

    `kind` is the noun for what the name refers to, such as "column".
    """
    choices = list(choices)
    if not choices:
        return InputError(f"unknown {kind} {name!r}; there are none to choose from")
    closest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0)[0]
    return InputError(
        f"unknown {kind} {name!r}; did you mean {closest!r}? (choices: {', '.join(choices)})"
    )


def check_keywords(function: Callable[..., Any], options: Iterable[str], keywords: type) -> None:
    """Raise `InputError` unless the TypedDict `keywords` has all `**options` of `function`."""
    for name in options:
        if name not in keywords.__annotations__:
            *parameter_names, _ = inspect.signature(function).parameters
            choices = [*parameter_names, *keywords.__annotations__]
            raise build_unknown_name_error(f"{function.__name__}() keyword", name, choices)


def require_finite_number(value: Any, name: str | Option, minimum: float = -math.inf) -> float:
    """Return `value` as a float, or raise `InputError` unless it is finite and ≥ `minimum`.

    Booleans are rejected. `name` identifies the parameter in the error message.
    """
    is_real = issubclass(type(value), Real) and not isinstance(value, bool)
    # The comparison also fails for NaN, and for integers that overflow a float.
    if not is_real or not abs(value) <= sys.float_info.max:
        raise _build_value_error(name, f"must be a finite number, not {value!r}")
    if value < minimum:
        raise _build_value_error(name, f"must be at least {minimum:g}, not {value}")
    return float(value)


def require_positive_number(value: object, name: str | Option) -> float:
    """Return `value` as a float, or raise `InputError` unless it is finite and positive."""
    number = require_finite_number(value, name)
    if number <= 0:
        raise _build_value_error(name, f"must be positive, not {value}")
    return number


def check_confidence_level(level: object) -> None:
    """Raise `InputError` unless `level` is a number strictly between 0 and 1."""
    if not 0 < require_finite_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, not {level}")


def require_integer(value: object, name: str | Option, minimum: int = 0) -> int:
    """Return `value` as an int, or raise `InputError` unless it is integral and ≥ `minimum`.

    A float with an integral value is accepted, and a Boolean is rejected.
    """
    number = require_finite_number(value, name, minimum)
    if not number.is_integer():
        raise _build_value_error(name, f"must be a whole number, not {value}")
    # An int is returned unchanged, because a float rounds integers above 2⁵³.
    return value if isinstance(value, int) else int(number)


def require_memory(float_count: float, description: str) -> None:
    """Raise `InputError` if `float_count` doubles would exceed `MAX_MEMORY_BYTES`.

    Call it before allocating. `description` names the computation in the error message.
    """
    byte_count = _BYTES_PER_FLOAT * float_count
    if byte_count > MAX_MEMORY_BYTES:
        raise InputError(
            f"{description} needs about {byte_count / _BYTES_PER_GIGABYTE:,.0f} GB of memory; "
            f"the limit is {MAX_MEMORY_BYTES // _BYTES_PER_GIGABYTE} GB"
        )
