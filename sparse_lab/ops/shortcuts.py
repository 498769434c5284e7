"""Faster ways through the most used ops, for the plainest arguments. A reader may skip this file.

A shortcut sees an op's arguments first. It returns the op's result, or None to leave the call to
the op's own source. That stays the definition, and the tests hold the two equal. A shortcut
reports no errors, and leaves the check of the ids to the kernel that reads them anyway.
"""

import functools
import math
from typing import Any

import numpy as np

from ..backends import backend_of
from ..backends.base import Array, Backend, require_in_range
from ..backends.dtypes import reduced
from . import (
    bags,
    cellwise,
    coordinates,
    dense,
    duplicates,
    products,
    reductions,
    segments,
    softmax,
)
from .frame import shortcut_of
from .limits import settings
from .tensor import SparseTensor, trusted

FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
INTEGERS = {np.dtype(np.int32), np.dtype(np.int64)}
NUMBERS = FLOATS | INTEGERS


@shortcut_of(segments.segment_sum, "sum")
@shortcut_of(segments.segment_mean, "mean")
@shortcut_of(segments.segment_max, "max")
@shortcut_of(segments.segment_min, "min")
@shortcut_of(softmax.segment_softmax, "softmax")
def _segments(kind: str, /, values: Any, ids: Any, num_segments: Any = None) -> Any:
    xp = backend_of(values, ids)
    if not (_is_table(xp, values, NUMBERS) and _is_vector(xp, ids, INTEGERS, len(values))):
        return None
    if kind == "softmax" and not (xp.is_large(values) and values.dtype in FLOATS):
        return None
    rows, check = values.reshape(len(values), -1), num_segments is not None
    if not (n := _modest(num_segments if check else _count_segments(xp, ids), rows.shape[1])):
        return None
    if kind == "softmax":
        return xp.softmax(rows, ids, n, check).reshape(values.shape)
    shape = (n, *values.shape[1:])
    if kind == "mean":
        total = xp.reduce_rows("sum", rows, None, None, ids, n, np.dtype(np.float64), check)
        return segments.divide(xp, total.reshape(shape), xp.count(ids, n), values.dtype)
    dtype = reduced(kind, values.dtype)
    return xp.reduce_rows(kind, rows, None, None, ids, n, dtype, check).reshape(shape)


@shortcut_of(bags.embedding_bag)
def _bags(table: Any, ids: Any, bags: Any, num_bags: Any, *, weights: Any = None) -> Any:
    xp = backend_of(table, ids, bags, weights)
    if not (_is_table(xp, table) and _is_vector(xp, ids, INTEGERS)):
        return None
    if not _is_vector(xp, bags, INTEGERS, len(ids)):
        return None
    if weights is not None and not _is_vector(xp, weights, FLOATS, len(ids)):
        return None
    rows = table.reshape(len(table), -1)
    if not (n := _modest(num_bags, rows.shape[1])):
        return None
    total = xp.reduce_rows("sum", rows, ids, weights, bags, n, table.dtype, True)
    return total.reshape(n, *table.shape[1:])


@shortcut_of(products.matmul)
def _matmul(a: Any, b: Any) -> Any:
    if not _is_tensor(a, NUMBERS) or len(a.shape) != 2:
        return None
    xp, (m, k) = backend_of(a.values, b), a.shape
    if not (type(a.values) is type(b) and _is_table(xp, b, NUMBERS) and b.dtype == a.values.dtype):
        return None
    if b.ndim > 2 or len(b) != k:
        return None
    rows = b.reshape(k, -1)
    if not _modest(m, rows.shape[1]):
        return None
    product = xp.reduce_rows("sum", rows, a.indices[:, 1], a.values, a.indices[:, 0], m, b.dtype)
    return product.reshape(m, *b.shape[1:])


@shortcut_of(reductions.reduce_sum, "sum")
@shortcut_of(reductions.reduce_max, "max")
@shortcut_of(reductions.reduce_min, "min")
def _reduce(kind: str, /, x: Any, axis: Any) -> Any:
    if not _is_tensor(x, NUMBERS) or type(axis) is not int or not -x.ndim <= axis < x.ndim:
        return None
    shape, strides, n = _without(x.shape, axis)
    if not _modest(n, 1):
        return None
    x = x if x._coalesced or kind == "sum" else coordinates.coalesce(x)
    return backend_of(x.values).reduce_cells(kind, x, strides, n).reshape(shape)


@shortcut_of(coordinates.coalesce)
def _coalesce(x: Any) -> Any:
    if not _is_tensor(x) or x._coalesced or not x.shape:
        return None
    xp = backend_of(x.values)
    parts = xp.is_large(x.values) and xp.coalesce(x, tuple(coordinates.strides(x.shape)))
    if not parts:
        return None
    if parts[1] is not x.values:
        return trusted(*parts, x.shape, coalesced=True)
    vars(x)["_coalesced"] = True  # it was so already
    return x


@shortcut_of(cellwise.add, "sum")
@shortcut_of(cellwise.maximum, "max")
@shortcut_of(cellwise.minimum, "min")
def _cellwise(kind: str, /, a: Any, b: Any) -> Any:
    if not (_is_tensor(a) and _is_tensor(b) and a.shape):
        return None
    xp = backend_of(a.values)
    alike = (a.shape, a.dtype, a.backend) == (b.shape, b.dtype, b.backend)
    if not alike or not (xp.is_large(a.values) or xp.is_large(b.values)):
        return None
    parts = xp.cellwise(
        kind, coordinates.coalesce(a), coordinates.coalesce(b), tuple(coordinates.strides(a.shape))
    )
    return parts and trusted(*parts, a.shape, coalesced=True)


@shortcut_of(dense.from_dense)
def _from_dense(x: Any) -> Any:
    xp = backend_of(x)
    parts = _is_table(xp, x) and xp.is_large(x) and xp.from_dense(x)
    return trusted(*parts, x.shape, coalesced=True) if parts else None


@shortcut_of(duplicates.unique)
def _unique(x: Any) -> Any:
    xp = backend_of(x)
    plain = _is_vector(xp, x, INTEGERS) and xp.is_large(x)
    return xp.unique(x) if plain else None


def _is_array(xp: Backend, x: Array, dtypes: set[Any]) -> bool:
    kind: Any = type(x)
    return kind is xp.array_type and x.dtype in dtypes


def _is_table(xp: Backend, x: Array, dtypes: set[Any] = FLOATS) -> bool:
    return _is_array(xp, x, dtypes) and x.ndim > 0 and x.size > 0


def _is_vector(xp: Backend, x: Array, dtypes: set[Any], length: int | None = None) -> bool:
    return _is_array(xp, x, dtypes) and x.ndim == 1 and length in (None, len(x))


def _is_tensor(x: Any, dtypes: set[Any] = FLOATS) -> bool:
    return type(x) is SparseTensor and _is_array(backend_of(x.values), x.values, dtypes)


def _count_segments(xp: Backend, ids: Array) -> int:
    low, high = xp.bounds(ids)
    require_in_range(low >= 0)
    return high + 1


def _modest(n: Any, width: int) -> int:
    """`n` as an int if so many rows are sure to pass `check_size`, and else 0."""
    n = int(n) if type(n) in (int, np.int64, np.int32) else 0
    return n if 0 < 8 * n * width <= settings.max_result_bytes else 0


@functools.lru_cache(256)
def _without(shape: tuple[int, ...], axis: int) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """The shape, the strides and the size of a reduction along `axis`."""
    kept = [a for a in range(len(shape)) if a != axis % len(shape)]
    sizes = tuple(shape[a] for a in kept)
    return sizes, tuple(coordinates.strides(shape, kept)), math.prod(sizes)
