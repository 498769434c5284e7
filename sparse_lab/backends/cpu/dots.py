"""Dot products of rows that are picked by id, and read where they lie."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64

from .. import dtypes
from .entries import row_at
from .jit import as_input, compiled, gather_first, prefetch_row
from .pool import on_all_cores

AHEAD = 16


def dots(a: np.ndarray, rows: Any, b: np.ndarray, columns: Any, dtype: np.dtype) -> np.ndarray:
    """`LikeNumPy.dots`."""
    length, width = len(a if rows is None else rows), a.shape[1]
    out = np.empty(length, dtypes.widest(dtype) if dtype.itemsize < 4 else dtype)
    given = *_readable(a, rows), *_readable(b, columns), width, as_input(dtypes.start("sum", dtype))
    on_all_cores(
        _dots(width if width <= 128 and width % 8 == 0 else 0),
        *given,
        out,
        length=length,
        cost=1 + width / 8,
    )
    return out.astype(dtype, copy=False)


def _readable(table: np.ndarray, ids: Any) -> tuple[Any, Any]:
    if ids is not None and gather_first(table, len(ids)):
        table, ids = table[ids], None
    return as_input(np.ascontiguousarray(table)), as_input(ids)


@functools.cache
def _dots(short: int) -> Callable[..., None]:
    """Unless `short` is 0 it is the width, which the compiler then knows."""

    def loop(
        a: Any,
        rows: Any,
        b: Any,
        columns: Any,
        width: Any,
        zero: Any,
        out: Any,
        start: int,
        stop: int,
    ) -> None:
        width = uint64(short or width)
        for i in range(start, stop):
            soon, fetched = min(i + AHEAD, stop - 1), short or min(int64(width), 128)
            prefetch_row(a, row_at(rows, soon) * width, fetched)
            prefetch_row(b, row_at(columns, soon) * width, fetched)
            left, right = row_at(rows, i) * width, row_at(columns, i) * width
            total, number = zero[0], zero.dtype.type
            for k in range(width):
                total += number(a[left + k]) * number(b[right + k])
            out[uint64(i)] = total

    return compiled(loop, short, any_order=True)
