"""Functions that a Python caller puts in a config in place of `module:function`."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, override

import numpy as np

from trigdesign._utils.errors import InputError
from trigdesign.study.plugins.loader import UserCodeLoader, is_installed_path

# The keys of a config whose value, or each item of it, may be `module:function`.
_REFERENCE_KEYS = {"method", "learner", "space", "name", "target", "noise", "variance", "metrics"}


class FunctionObjectLoader(UserCodeLoader):
    """A loader that also resolves references to function objects that were registered with it."""

    def __init__(self, directories: Iterable[str | Path] = ()) -> None:
        super().__init__(directories)
        self._functions: dict[str, Callable[..., Any]] = {}

    def convert_study(self, study: Mapping[str, Any]) -> dict[str, Any]:
        """Return a study as YAML would give it, with a reference in place of each function.

        Tuples, ranges and arrays become lists, and NumPy's scalars become Python's.
        """
        converted: dict[str, Any] = self._convert_value(study, ())
        return converted

    @property
    @override
    def loaded_modules(self) -> list[ModuleType]:
        """The imported user modules, and those that define a registered user function."""
        modules = map(inspect.getmodule, map(_unwrap_partial, self._functions.values()))
        return super().loaded_modules + [
            module
            for module in modules
            if module and not is_installed_path(getattr(module, "__file__", None) or "")
        ]

    @override
    def load_function(self, reference: str) -> Any:
        """Return the function registered as `reference`, or else load it from its module."""
        if reference in self._functions:
            return self._functions[reference]
        return super().load_function(reference)

    def _convert_value(self, value: Any, keys: tuple[str, ...]) -> Any:
        """Convert `value`, which is at the path `keys`, as `convert_study` describes.

        Raises InputError for a type that YAML cannot hold, or a function under a key that takes
        none.
        """
        if isinstance(value, Mapping):
            return {
                key: self._convert_value(item, (*keys, str(key))) for key, item in value.items()
            }
        if isinstance(value, np.ndarray | np.generic):
            return self._convert_value(value.tolist(), keys)
        if isinstance(value, list | tuple | range):
            return [self._convert_value(item, keys) for item in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        is_scheme = len(keys) == 2 and keys[0] == "schemes"
        if callable(value) and (is_scheme or keys[-1].rpartition(".")[2] in _REFERENCE_KEYS):
            return self._register_function(value)
        if value is None or isinstance(value, str | int | float):
            return value
        raise InputError(
            f"{'.'.join(keys)}: a study is stored as text, so it cannot hold a "
            f"{type(value).__name__}; bind it to your function with functools.partial"
        )

    def _register_function(self, function: Callable[..., Any]) -> str:
        """Return a reference that ends in the function's name, and differs between functions."""
        inner = _unwrap_partial(function)
        name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
        module_name = str(getattr(inner, "__module__", None))
        reference = f"{module_name}:{name}"
        while self._functions.setdefault(reference, function) is not function:
            module_name += "_"
            reference = f"{module_name}:{name}"
        return reference


def _unwrap_partial(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, partial) else function
