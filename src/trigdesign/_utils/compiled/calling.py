"""Calling a kernel. numba is imported at the first call, and not before."""

from collections.abc import Callable
from typing import Any

import numpy as np

lazy from trigdesign._utils.compiled.compiler import compile_kernel


class BoundKernelState:
    """The first argument of some kernels: a named tuple whose arrays they modify in place."""

    def __init__(self, state: Any) -> None:
        self.state = state
        self._type_description = _describe_type(state)

    def call_kernel(self, kernel: Callable[..., float], *arguments: Any) -> float:
        """Return `kernel(state, *arguments)`, computed by compiled code."""
        return float(compile_kernel(kernel, self._type_description)((self.state, *arguments)))


def _describe_type(value: Any) -> tuple[Any, ...]:
    """Return a hashable value that differs wherever the compiled code for `value` would."""
    if isinstance(value, tuple):
        return type(value).__name__, *map(_describe_type, value)
    return (value.dtype.char if isinstance(value, np.ndarray) else type(value).__name__,)
