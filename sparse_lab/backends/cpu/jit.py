"""Compiling the CPU kernels. Numba does so once for each dtype, and keeps the result on disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import uint64
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from .. import dtypes
from ..cache import KernelCache
from .interrupts import uninterrupted
from .pool import CACHE_LINE

MOST_REGISTERS = 64
_intrinsic: Callable[..., Any] = intrinsic  # callers pass no `typing_context`


def compiled(
    loop: Callable[..., Any], *variant: Any, any_order: bool = False
) -> Callable[..., Any]:
    """`loop` as machine code that releases the GIL. `variant` tells apart closures of one name."""
    loop.__qualname__ += "".join(f"_{part}" for part in variant)
    # No loop allocates, so none needs Numba's reference counts, which cost an atomic each.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    options["fastmath"] = {"contract"}  # a multiply and an add as one; NaN and order are kept
    if any_order:  # so that a sum can be spread over the lanes of a vector
        options["fastmath"].add("reassoc")
    kernel: Any = numba.njit(loop, **options)
    kernel._compile_for_args = _compiling()(kernel._compile_for_args)
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        kernel._cache = KernelCache(loop)
    return kernel


@contextmanager
def _compiling() -> Iterator[None]:
    """Numba unrolls a short loop and then leaves it scalar, unless this one setting is on."""
    config: Any = numba.config
    with uninterrupted(), global_compiler_lock:  # so nobody else compiles with it meanwhile
        before, config.SLP_VECTORIZE = config.SLP_VECTORIZE, 1
        try:
            yield
        finally:
            config.SLP_VECTORIZE = before


def as_input(x: np.ndarray | None) -> Any:
    """`x` flat and read-only, in a dtype that Numba computes with. A column keeps its stride."""
    if x is None:
        return None
    x = x.astype(np.float32) if dtypes.is_half(x.dtype) else x
    flat = (x.view(np.uint8) if x.dtype == np.bool_ else x).reshape(-1)
    flat.setflags(write=False)
    return flat


def gather_first(table: np.ndarray, reads: int) -> bool:
    """Whether `as_input` would convert more rows than are read, so that gathering is cheaper."""
    return reads < len(table) and (not table.flags.c_contiguous or dtypes.is_half(table.dtype))


def as_words(x: np.ndarray) -> np.ndarray:
    """The bytes of `x` as flat unsigned integers, so that one loop moves data of any dtype."""
    return np.ascontiguousarray(x).reshape(-1).view(f"u{min(x.dtype.alignment, 8)}")


@register_jitable
def read_ahead(array: Any, i: Any) -> None:
    """For a loop that walks through `array`. The processor's own guess comes too late."""
    prefetch(array, uint64(i) + uint64(32 * _per_cache_line(array)))


@register_jitable(inline="always")  # so that the loop unrolls for a constant width
def prefetch_row(array: Any, start: Any, width: Any) -> None:
    for column in range(0, width, _per_cache_line(array)):
        prefetch(array, start + uint64(column))


@_intrinsic
def _per_cache_line(typing_context: Any, array: Any) -> Any:
    """`CACHE_LINE // array.itemsize` as a constant, so that loops over it unroll."""
    count = CACHE_LINE // numba.np.numpy_support.as_dtype(array.dtype).itemsize
    return numba.intp(array), lambda context, *_: context.get_constant(numba.intp, count)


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
    """Ask the processor to start fetching `array[index]`. It is a hint, and never faults.

    Unless the array is read-only it is fetched for writing, which takes it from other cores.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = context.make_array(array)(context, builder, args[0])
        cell = cgutils.get_item_pointer(context, builder, array, parts, [args[1]])
        address = builder.bitcast(cell, cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(int(array.mutable)), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, index), emit


@_intrinsic
def copy(typing_context: Any, target: Any, at: Any, source: Any, start: Any, length: Any) -> Any:
    """`target[at:][:length] = source[start:][:length]`, for contiguous arrays that lie apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        to, of = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [first])
            for kind, array, first in ((target, *args[:2]), (source, *args[2:4]))
        )
        size = numba.np.numpy_support.as_dtype(source.dtype).itemsize
        cgutils.raw_memcpy(builder, to, of, args[4], size)
        return context.get_dummy_value()

    signature = numba.void(target, numba.intp, source, numba.intp, numba.intp)
    return (signature, emit) if target.layout == source.layout == "C" else None


@_intrinsic
def nonzero_bits(typing_context: Any, array: Any, start: Any) -> Any:
    """`array[start : start + 64] != 0` as the bits of one word, in a few vector instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        vector = ir.VectorType(context.get_data_type(array.dtype), 64)
        values = builder.load(builder.bitcast(first, vector.as_pointer()), align=1)
        floats = isinstance(array.dtype, numba.types.Float)
        compare = builder.fcmp_unordered if floats else builder.icmp_unsigned
        return builder.bitcast(compare("!=", values, vector(None)), ir.IntType(64))

    return (numba.uint64(array, start), emit) if array.layout == "C" else None
