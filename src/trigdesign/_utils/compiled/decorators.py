"""Decorators that mark the functions and classes that numba may compile. They do not import numba.

A kernel takes numbers, C-contiguous arrays, and named tuples of those. Compiled code sees an array
as a pointer to its elements, so a kernel allocates nothing and is told every length. A marked
function stays a plain Python function, and runs uncompiled under `NUMBA_DISABLE_JIT=1`.
"""

from collections.abc import Callable
from typing import Any

#: Each marked object, with the LLVM fast-math flags of its floating-point operations.
FASTMATH_FLAGS_BY_KERNEL: dict[Any, set[str]] = {}


def kernel[T: Callable[..., Any]](function: T) -> T:
    """Mark a function, a `singledispatch` function, or a named tuple with its operators.

    The compiler may fuse a multiplication and an addition.
    """
    FASTMATH_FLAGS_BY_KERNEL[function] = {"contract"}
    return function


def strict_kernel[T: Callable[..., Any]](function: T) -> T:
    """Mark a kernel in which every operation must be rounded as it is written."""
    FASTMATH_FLAGS_BY_KERNEL[function] = set()
    return function


def reassociating_kernel[T: Callable[..., Any]](function: T) -> T:
    """Mark a kernel whose sums may be taken in any order, so that they can be vectorized."""
    FASTMATH_FLAGS_BY_KERNEL[function] = {"contract", "reassoc", "nsz"}
    return function
