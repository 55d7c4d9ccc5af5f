"""A hash of a kernel and of everything that it uses, which keys its compiled code.

numba's cache notices an edit only to the file that defines the compiled function. This hash covers
the functions, constants and named tuples that a kernel reaches in any module. It reads them as they
are in memory, so an edit after the import cannot give old code a new key.
"""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from trigdesign._utils.compiled.decorators import FASTMATH_FLAGS_BY_KERNEL


def hash_code(*roots: Any) -> str:
    """Return a hash of some functions, classes or constants, and of the globals that they use."""
    return hashlib.sha256(repr(list(_describe_value(roots, set()))).encode()).hexdigest()[:24]


def _describe_value(value: Any, visited: set[Any]) -> Iterator[object]:
    """Yield items whose `repr` determines the behavior of `value`."""
    if isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, tuple):
        yield type(value).__name__
        for item in value:
            yield from _describe_value(item, visited)
    elif isinstance(value, FunctionType | type):
        yield value.__name__, sorted(FASTMATH_FLAGS_BY_KERNEL.get(value, ()))
        if value not in visited:
            visited.add(value)
            yield from _describe_definition(value, visited)
    else:
        yield value


def _describe_definition(definition: Any, visited: set[Any]) -> Iterator[object]:
    if isinstance(definition, type):
        yield getattr(definition, "_fields", None)
        if definition in FASTMATH_FLAGS_BY_KERNEL:
            yield from _describe_value(tuple(get_operator_methods(definition).values()), visited)
    elif hasattr(definition, "registry"):  # It is a `singledispatch` function.
        yield from _describe_value(tuple(definition.registry.items()), visited)
    else:
        yield definition.__defaults__
        yield from _describe_bytecode(definition.__code__, definition.__globals__, visited)


def _describe_bytecode(
    code: CodeType, namespace: dict[str, Any], visited: set[Any]
) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_bytecode(constant, namespace, visited)
        else:
            yield constant
    for name in code.co_names:
        if name in namespace:
            yield from _describe_value(namespace[name], visited)


def get_operator_methods(cls: type) -> dict[str, Any]:
    """Return the arithmetic operators that a class defines, by names such as `__add__`."""
    names = ("__add__", "__sub__", "__mul__", "__truediv__", "__neg__")
    return {name: vars(cls)[name] for name in names if name in vars(cls)}
