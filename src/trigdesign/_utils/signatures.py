"""Matching the parameters of a function to supplied arguments and to options, by name."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from trigdesign._utils.errors import InputError, build_unknown_name_error


@dataclass(frozen=True)
class PluginSignature:
    """The parameters of a method, learner, metric, space or target, after the positional ones."""

    #: The parameters for which the caller supplies a value, such as `rng`.
    requested_names: list[str]
    #: The other named parameters, which take their values from the config or from keywords.
    option_parameters: dict[str, inspect.Parameter]
    #: Whether the function has a `**options` parameter.
    accepts_any_option: bool

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        role: str,
        positional_names: Sequence[str] = (),
        supplied_names: Collection[str] = (),
    ) -> Self:
        """Return the parameters of `function`, split into supplied arguments and options.

        Parameters
        ----------
        function
            The function or class that will be called.
        role
            What the function is, such as "method", for error messages.
        positional_names
            The arguments that are passed by position, whatever the function calls them.
        supplied_names
            The arguments that are passed by keyword if the function has such a parameter.

        Raises
        ------
        InputError
            If `function` has fewer parameters than there are `positional_names`.
        """
        parameters = list(inspect.signature(function).parameters.values())
        if len(parameters) < len(positional_names):
            raise InputError(
                f"a {role} must take {', '.join(positional_names)} as its first arguments, "
                f"but it has {len(parameters)} parameter(s)"
            )
        remaining = parameters[len(positional_names) :]
        named = {
            parameter.name: parameter
            for parameter in remaining
            if parameter.kind not in {parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD}
        }
        return cls(
            requested_names=[name for name in named if name in supplied_names],
            option_parameters={name: named[name] for name in named if name not in supplied_names},
            accepts_any_option=any(item.kind is item.VAR_KEYWORD for item in remaining),
        )

    @property
    def required_option_names(self) -> list[str]:
        """The options that have no default."""
        parameters = self.option_parameters.values()
        return [parameter.name for parameter in parameters if parameter.default is parameter.empty]

    def check_options(self, options: Mapping[str, Any], noun: str = "option") -> None:
        """Raise `InputError` for an unknown or missing option, or for a string in place of a bool.

        The rejected strings are "yes", "no", "on" and "off", for a parameter with a Boolean
        default. A name in `requested_names` is unknown even if `accepts_any_option`. `noun` is what
        the error message calls an option.
        """
        for name in sorted(options):
            parameter = self.option_parameters.get(name)
            if parameter is None:
                if name in self.requested_names or not self.accepts_any_option:
                    raise build_unknown_name_error(noun, name, self.option_parameters)
            # YAML 1.2 reads `no` as text, which the function would take for true.
            elif isinstance(parameter.default, bool) and _is_boolean_word(options[name]):
                raise InputError(f"{name} must be true or false, not {options[name]!r}")
        for name in self.required_option_names:
            if name not in options:
                raise InputError(f"the {noun} {name!r} is required")


def _is_boolean_word(value: object) -> bool:
    """Return whether `value` is the string "yes", "no", "on" or "off", ignoring case."""
    return isinstance(value, str) and value.lower() in {"yes", "no", "on", "off"}
