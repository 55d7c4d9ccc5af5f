"""Compiling kernels with numba, through its public extension interface and its own cache.

Only the entry point of a kernel takes arrays. It replaces each by a pointer to its elements, since
numba would otherwise pass seven words per array, and count references, at every inner call.
"""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import extending, types

from trigdesign._utils.compiled.code_hash import get_operator_methods, hash_code
from trigdesign._utils.compiled.decorators import FASTMATH_FLAGS_BY_KERNEL
from trigdesign._utils.compiled.double_double import (
    DOUBLE_DOUBLE_DTYPE,
    DoubleDouble,
    DoubleDoubleArray,
    compute_fused_multiply_add,
)

_registered_kernels: set[Any] = set()


@cache
def compile_kernel(
    kernel: Callable[..., float], state_type: tuple[Any, ...]
) -> Callable[[tuple[Any, ...]], float]:
    """Return a compiled function that applies `kernel` to a tuple of its arguments.

    `state_type` describes the type of the first argument.
    """
    if numba.config.DISABLE_JIT:
        return partial(_run_uncompiled, kernel)
    for marked in FASTMATH_FLAGS_BY_KERNEL.keys() - _registered_kernels:
        _register_overloads(marked)
        _registered_kernels.add(marked)

    def run_kernel(arguments: tuple[Any, ...]) -> float:
        return kernel(*_convert_arrays_to_pointers(arguments))

    # numba names the cache files after the function. A name for each version of the code makes an
    # edit recompile. One for each type and processor keeps concurrent jobs from sharing an index
    # file, which numba does not lock.
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    key = hash_code(kernel, DoubleDouble, state_type, processor, int(numba.config.OPT))
    run_kernel.__qualname__ = f"{kernel.__name__}_{key}"
    dispatcher: Callable[[tuple[Any, ...]], float] = numba.njit(
        run_kernel, cache=True, error_model="numpy", nogil=True, no_cfunc_wrapper=True
    )
    return dispatcher


def _run_uncompiled(kernel: Callable[..., float], arguments: tuple[Any, ...]) -> float:
    """Run a kernel in the interpreter, with the semantics that its compiled code has."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(convert_value, value))
        is_double_double = isinstance(value, np.ndarray) and value.dtype == DOUBLE_DOUBLE_DTYPE
        return value.view(DoubleDoubleArray) if is_double_double else value

    with np.errstate(all="ignore"):
        return kernel(*convert_value(arguments))


def _register_overloads(marked: Any) -> None:
    """Make a marked function, or the operators of a marked class, callable from compiled code."""
    fastmath = FASTMATH_FLAGS_BY_KERNEL[marked] or False
    options = {"error_model": "numpy", "fastmath": fastmath}
    options |= {"forceinline": True, "no_cfunc_wrapper": True}

    def register(function: Any, select_implementation: Callable[[type], Any]) -> None:
        extending.overload(function, jit_options=options, strict=False)(
            lambda *argument_types: select_implementation(_get_python_type(argument_types[0]))
        )

    if isinstance(marked, type):
        for name, method in get_operator_methods(marked).items():
            register(getattr(operator, name), {marked: method}.get)
    else:
        register(marked, getattr(marked, "dispatch", lambda _: marked))


def _get_python_type(numba_type: Any) -> type:
    """Return the class of a named tuple, or `float` for any other type."""
    return getattr(numba_type, "instance_class", float)


def _emit_fused_multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, values: builder.fma(*values)


_fused_multiply_add = extending.intrinsic(_emit_fused_multiply_add)
extending.overload(compute_fused_multiply_add, jit_options={"forceinline": True})(
    lambda a, b, c: lambda a, b, c: _fused_multiply_add(a, b, c)
)


def _get_pointer_type(value_type: Any) -> Any:
    """Return the type with each array, also inside tuples, replaced by an element pointer."""
    if isinstance(value_type, types.BaseTuple):
        item_types = [_get_pointer_type(item_type) for item_type in value_type]
        return types.BaseTuple.from_types(item_types, getattr(value_type, "instance_class", None))
    if not isinstance(value_type, types.Array):
        return value_type
    if value_type.layout != "C":
        raise TypeError(f"a kernel takes only C-contiguous arrays, not {value_type}")
    if value_type.dtype == numba.from_dtype(DOUBLE_DOUBLE_DTYPE):
        return types.CPointer(numba.typeof(DoubleDouble(0.0, 0.0)))
    return types.CPointer(value_type.dtype)


def _emit_pointer_conversion(typing_context: Any, arguments_type: Any) -> Any:
    def convert_value(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
        result_type = _get_pointer_type(value_type)
        if isinstance(value_type, types.BaseTuple):
            items = [
                convert_value(context, builder, item_type, builder.extract_value(value, index))
                for index, item_type in enumerate(value_type)
            ]
            return context.make_tuple(builder, result_type, items)
        if isinstance(value_type, types.Array):
            data = context.make_array(value_type)(context, builder, value).data
            return builder.bitcast(data, context.get_value_type(result_type))
        return value

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return convert_value(context, builder, arguments_type, values[0])

    return _get_pointer_type(arguments_type)(arguments_type), generate_code


_convert_arrays_to_pointers = extending.intrinsic(_emit_pointer_conversion)
