"""Compiling the CPU kernels. Numba does so once for each dtype, and keeps the result on disk."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

MOST_REGISTERS = 64
_intrinsic: Callable[..., Any] = intrinsic  # callers pass no `typing_context`


def compiled(loop: Callable[..., Any], *variant: Any) -> Callable[..., Any]:
    """`loop` as machine code that releases the GIL. `variant` tells apart closures of one name."""
    loop.__qualname__ += "".join(f"_{part}" for part in variant)
    # No loop allocates, so none needs Numba's reference counts, which cost an atomic each.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    options["fastmath"] = {"contract"}  # a multiply and an add as one; NaN and order are kept
    try:
        return numba.njit(loop, cache=True, **options)
    except RuntimeError:  # neither the install nor the home folder can be written to
        return numba.njit(loop, **options)


def as_input(x: np.ndarray | None) -> Any:
    """`x` flat, contiguous and read-only, so that one compiled loop serves every array."""
    if x is None:
        return None
    flat = np.ascontiguousarray(x, np.float32 if x.dtype == np.float16 else None).reshape(-1)
    flat.flags.writeable = False
    return flat


@_intrinsic
def registers(typing_context: Any, like: Any) -> Any:
    """Room for `MOST_REGISTERS` numbers like those in an array, on the stack.

    Nothing else can point there, so the compiler is free to keep them in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), MOST_REGISTERS)

    return numba.types.CPointer(like.dtype)(like), emit


@_intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start fetching `array[index]`. It is a hint, and never faults."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every cache
        return context.get_dummy_value()

    return numba.void(array, index), emit
