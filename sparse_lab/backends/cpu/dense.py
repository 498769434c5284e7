"""Copying and choosing among large dense arrays on all cores, where NumPy would use one."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numba import float64, uint64
from numba.extending import register_jitable

from .. import dtypes
from .jit import as_input, as_words, compiled
from .pool import SCAN, on_all_cores


def joined(arrays: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
    """A copy of the arrays end to end, in `dtype`."""
    if not arrays[0].ndim:
        return arrays[0].astype(dtype)
    *firsts, length = accumulate(map(len, arrays), initial=0)
    out = np.empty((length, *arrays[0].shape[1:]), dtype)

    def copy(start: int, stop: int) -> None:
        for first, x in zip(firsts, arrays, strict=True):
            piece = x[max(start - first, 0) : max(stop - first, 0)]
            out[max(start, first) :][: len(piece)] = piece

    on_all_cores(copy, length=length, cost=out.size / length / 2)
    return out


def indices(columns: Sequence[np.ndarray]) -> np.ndarray:
    dtype = np.result_type(*columns)
    given = tuple(as_input(np.ascontiguousarray(column, dtype)) for column in columns)
    out = np.empty((len(given[0]), len(given)), np.int64)
    on_all_cores(_interleave, given, out.reshape(-1), length=len(out))
    return out


@compiled
def _interleave(columns: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        for axis, column in enumerate(columns):  # a tuple, so the compiler knows how many
            out[i * uint64(len(columns)) + uint64(axis)] = column[i]


def greater(body: Any, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(a.shape, b.shape)
    a, b = np.broadcast_arrays(np.atleast_1d(a), b)
    out = np.empty(a.shape, bool)

    def compare(start: int, stop: int) -> None:
        np.greater(a[start:stop], b[start:stop], out=out[start:stop])

    on_all_cores(compare, length=len(out), cost=math.prod(a.shape[1:]) * SCAN)
    return out.reshape(shape)


def where(condition: np.ndarray, a: Any, b: Any) -> np.ndarray:
    """NumPy's branches at each element, and mispredicts."""
    dtype = np.result_type(*(np.asarray(x) if isinstance(x, (str, bytes)) else x for x in (a, b)))
    if dtype.kind not in "biuf" or not _line_up(condition.shape, a, b):
        return np.where(condition, a, b)
    out = np.empty(condition.shape, dtype)
    choices = (_operand(as_words(np.asarray(x, dtype)), x) for x in (a, b))
    on_all_cores(_where, as_input(condition), *choices, as_words(out), length=out.size, cost=SCAN)
    return out


def safe_divide(body: Any, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(a.shape, b.shape)
    if a.dtype.char not in "fd" or not _line_up(shape, a, b):
        quotient = np.asarray(a / b)
        np.copyto(quotient, 0, where=b == 0)
        return quotient
    out = np.empty(shape, a.dtype)
    on_all_cores(
        _divide, _operand(a, a), _operand(b, b), out.reshape(-1), length=out.size, cost=SCAN
    )
    return out


def safe_mean(body: Any, x: np.ndarray, weights: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    kept = x.shape[: x.ndim - len(axes)]
    in_rows = min(axes, default=-1) == len(kept) and x.size and x.dtype.kind != "c"
    if not (in_rows and _line_up(x.shape, weights)):
        return body(x, weights, axes)
    out = np.empty(kept)
    given = as_input(x), _operand(as_input(weights), weights), out.reshape(-1)
    on_all_cores(_row_means, *given, length=out.size, cost=x.size / out.size)
    return out


@partial(compiled, any_order=True)
def _row_means(x: Any, weights: Any, out: Any, start: int, stop: int) -> None:
    width = uint64(len(x) // len(out))
    for row in range(uint64(start), uint64(stop)):
        total = size = 0.0
        for i in range(row * width, row * width + width):
            weight = float64(_at(weights[0], weights[1], i))
            term = x[i] * weight
            total, size = total + (term if weight != 0 else 0.0), size + weight
        out[row] = total / size if size != 0 else 0


def rowwise_segment_sum(body: Any, values: np.ndarray, ids: np.ndarray, n: int) -> np.ndarray:
    if values.ndim > 1 or values.dtype.char not in "fdlq":
        return body(values, ids, n)
    out = np.empty((len(ids), n), values.dtype)

    def add(start: int, stop: int) -> None:
        totals = np.empty(n, dtypes.widest(values.dtype))
        _row_sums(as_input(values), as_input(ids), totals, out, start, stop)

    on_all_cores(add, length=len(ids), cost=ids.shape[1] + n)
    return out.reshape(-1)


@compiled
def _row_sums(values: Any, ids: Any, totals: Any, out: Any, start: int, stop: int) -> None:
    width = uint64(len(ids) // len(out))
    for row in range(uint64(start), uint64(stop)):
        totals[:] = 0
        for i in range(row * width, row * width + width):
            totals[uint64(ids[i])] += values[i]
        for segment, total in enumerate(totals):
            out[row, segment] = total


def _line_up(shape: tuple[int, ...], *operands: Any) -> bool:
    return all(np.shape(x) in ((), shape) for x in operands)


def _operand(array: np.ndarray, given: Any) -> tuple[Any, Any]:
    """A flat array or None, and the single number that stands for all if it is None."""
    return as_input(array) if np.ndim(given) else None, array.flat[0]


@register_jitable
def _at(array: Any, number: Any, i: Any) -> Any:
    return number if array is None else array[i]


@compiled
def _where(condition: Any, a: Any, b: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        yes, no = _at(a[0], a[1], i), _at(b[0], b[1], i)
        out[i] = yes if condition[i] else no


@compiled
def _divide(a: Any, b: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        divisor = _at(b[0], b[1], i)
        quotient = _at(a[0], a[1], i) / divisor
        out[i] = quotient if divisor != 0 else 0
