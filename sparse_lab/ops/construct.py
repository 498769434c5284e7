"""Sparse tensors from scratch, from ragged rows, and from features."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import (
    ANYTHING,
    INTEGERS,
    REALS,
    check_array,
    check_dtype,
    check_iterable,
    check_same,
    check_shape,
    check_vector,
    common_dtype,
)
from ..core.op import bookkeeping, op, recipe
from ..core.pattern import Pattern
from ..core.segments import Segments, check_ids, trusted_segments
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import coalesce


@recipe
def empty(shape: Any, dtype: Any = np.float64, *, backend: str | None = None) -> SparseTensor:
    """A sparse tensor with no entries.

    Parameters
    ----------
    shape : sequence of int
    dtype : dtype
    {backend}

    Returns
    -------
    sparse tensor, of that shape

    Examples
    --------
    >>> sl.empty((10**9, 10**9), np.float32)
    SparseTensor(shape=(1000000000, 1000000000), nnz=0, dtype=float32)
    """
    shape = check_shape(shape)
    values = xp.asarray(np.empty(0, check_dtype(dtype)))
    return trusted(Pattern(xp.full((0, len(shape)), 0, np.int64), shape, 0, coalesced=True), values)


@recipe
def ones(indices: Any, shape: Any, dtype: Any = np.float64) -> SparseTensor:
    """A sparse tensor with a one at each given place. A place given twice adds up to 2.

    Parameters
    ----------
    indices : integer array, shape [nnz, rank]
    shape : sequence of int, length rank
    dtype : dtype

    Returns
    -------
    sparse tensor, of that shape

    Examples
    --------
    >>> sl.to_dense(sl.ones([[0, 1], [1, 0]], (2, 3)))
    array([[0., 1., 0.],
           [1., 0., 0.]])
    """
    indices = check_array(indices, "indices", INTEGERS, rank=1)
    one = xp.full((), 1, check_dtype(dtype))
    return SparseTensor(indices, xp.broadcast_to(one, xp.shape(indices)[:1]), shape)


@recipe
def column_ids(x: Any) -> SparseTensor:
    """Replace each value by its column: a row of one-hot features becomes a row of feature ids.

    Parameters
    ----------
    x : sparse tensor, shape [..., columns]

    Returns
    -------
    int64 sparse tensor, with the shape and the cells of `x`

    Examples
    --------
    >>> sl.column_ids(sl.from_dense([[0, 0.5, 0.1], [0.9, 0, 0]])).values
    array([1, 2, 0])
    """
    x = coalesce(check_sparse(x, rank=1))
    return trusted(x.pattern, xp.indices([x.pattern.column(x.ndim - 1)])[:, 0])


def _of_rows(body: Function, /, rows: Any) -> SparseTensor:
    if not hasattr(rows, "shape") and not isinstance(rows, (list, tuple)):
        return from_ragged(list(check_iterable(rows, "rows")))  # its rows choose the back end
    return coalesce(rows) if is_sparse(rows) else body(*_check_ragged(rows))


@bookkeeping
def _check_ragged(rows: Any) -> tuple[Array, Segments]:
    """The values of all rows end to end, and the row of each."""
    if is_sparse(rows):
        x = coalesce(check_sparse(rows, rank=2))
        return x.values, x.segments(0)
    if xp.name != "numpy" and not isinstance(rows, (list, tuple)):
        rows = check_array(rows, "rows", ANYTHING, rank=2)
        count, *length = xp.shape(rows)
        xp.require(len(length) == 1, "Each row must have one axis, but has {n}.", n=len(length))
        lengths = xp.full((count,), length[0], np.int64)
        return xp.reshape(rows, (-1,)), Segments.from_lengths(lengths)
    rows = rows if isinstance(rows, (list, tuple)) else list(check_iterable(rows, "rows"))
    values = _end_to_end(rows)
    sizes = (
        [xp.shape(xp.asarray(row))[0] for row in rows] if xp.in_graph() else list(map(len, rows))
    )
    return values, Segments.from_lengths(xp.vector(sizes))


def _end_to_end(rows: Sequence[Any]) -> Array:
    kinds = set(map(type, rows))
    if kinds <= {list, tuple}:
        return check_vector(list(chain.from_iterable(rows)), "Each row", ANYTHING)
    if kinds == {np.ndarray}:
        with suppress(TypeError, ValueError):  # they differ in dtype or rank
            return check_vector(np.concatenate(rows, casting="no"), "Each row", ANYTHING)
    for position, row in enumerate(rows):
        if isinstance(row, (str, bytes)) or not hasattr(row, "__len__"):
            raise TypeError(f"Each row must be a list or a vector, but row {position} is {row!r}.")
    arrays = [check_vector(row, "Each row", ANYTHING) for row in rows]
    # An empty row has no dtype to contribute: that of `np.array([])` is an accident.
    typed = [x for x, row in zip(arrays, rows, strict=True) if not isinstance(row, (list, tuple))]
    arrays = [x for x in arrays if tuple(x.shape) != (0,)] or typed
    dtype = common_dtype(*(own := set(map(xp.dtype, arrays))))
    if xp.name == "numpy" and dtype.kind in "fc" and own & {np.dtype("i8"), np.dtype("u8")}:
        return _end_to_end([x.tolist() for x in arrays])  # a list is checked for lost digits
    return xp.concatenate([xp.astype(row, dtype) for row in arrays])


@op(_of_rows)
def from_ragged(values: Array, rows: Segments) -> SparseTensor:
    """Rows of unequal length as a matrix that is missing the end of each short row.

    Parameters
    ----------
    rows : sequence of n vectors, or a `tf.RaggedTensor`
        Numbers, bools or strings. Zeros are stored like any other value.

    Returns
    -------
    sparse tensor, shape [n, longest row]

    Examples
    --------
    >>> sl.to_dense(sl.from_ragged([[4, 0], [], [7]]), fill=-1)
    array([[ 4,  0],
           [-1, -1],
           [ 7, -1]])
    """
    columns = xp.arange(rows.size) - rows.spread(rows.offsets[:-1])
    width = xp.bounds(rows.counts - 1)[1] + 1
    parts = [rows, trusted_segments(columns, width)]
    return trusted(Pattern.by_axis(parts, rows.size, coalesced=True), values)


@recipe
def merge(coordinates: Any, values: Any, shape: Any) -> SparseTensor:
    """Join examples, each a list of coordinates and a list of values, into one batch.

    Parameters
    ----------
    coordinates : ragged integers [batch, entries], or a list of them
        One ragged array if an example has one axis, and else one for each of its axes. Ragged
        means lists of unequal length, or the sparse tensor that parsing such records gives.
    values : ragged array [batch, entries]
    shape : int or sequence of int
        The shape of one example.

    Returns
    -------
    sparse tensor, shape [batch, *shape]

    Examples
    --------
    >>> sl.to_dense(sl.merge([[], [3, 0], [1]], [[], [0.5, 2.0], [7.0]], 4))
    array([[0. , 0. , 0. , 0. ],
           [2. , 0. , 0. , 0.5],
           [0. , 7. , 0. , 0. ]])
    """
    shape = check_shape(shape)
    per_axis = [coordinates] if len(shape) == 1 else coordinates
    if not isinstance(per_axis, (list, tuple)) or len(per_axis) != len(shape):
        raise ValueError(f"For examples of shape {shape}, give a list of {len(shape)} coordinates.")
    values, examples = _check_ragged(values)
    parts = [examples]
    for size, (places, own) in zip(shape, map(_check_ragged, per_axis), strict=True):
        message = "There are {second} examples of values, but {first} of coordinates."
        check_same((own.num_segments,), (examples.num_segments,), message)
        message = "Example {position} has {needs} values, but {has} coordinates."
        xp.require(own.counts == examples.counts, message, has=own.counts, needs=examples.counts)
        parts.append(check_ids(places, size, name="coordinates"))
        parts[-1].check()
    return coalesce(trusted(Pattern.by_axis(parts, examples.size), values))


def _with_boundaries(body: Function, /, x: Any, boundaries: Any) -> SparseTensor:
    x = check_array(x, "x", REALS, rank=1)
    boundaries, dtype = check_vector(boundaries, "boundaries", REALS), xp.dtype(x)
    if dtypes.family(dtype) == "f":  # a float32 0.7 must not fall below a float64 0.7
        boundaries, dtype = xp.astype(boundaries, dtype), dtypes.working(dtype)
    else:
        dtype = dtypes.widest(common_dtype(dtype, xp.dtype(boundaries)))
    x, boundaries = xp.astype(x, dtype), xp.astype(boundaries, dtype)
    rising = xp.concatenate([boundaries[:1] == boundaries[:1], boundaries[1:] > boundaries[:-1]])
    message = "The boundaries must increase, but {value} at position {position} does not."
    xp.require(rising, message, value=boundaries)
    positions, ids = body(x, boundaries)
    return trusted(Pattern.at(positions, xp.shape(x), coalesced=True), ids)


@op(_with_boundaries)
def bucketize(x: Array, boundaries: Array) -> tuple[Array, Array]:
    """Replace numbers by the id of their bucket. Each column has its own range of ids.

    With b boundaries there are b + 1 buckets, and column j has the ids from j * (b + 1). A value
    on a boundary belongs to the bucket above it. NaN has no bucket, and is missing.

    Parameters
    ----------
    x : real array, shape [..., columns]
    boundaries : real array, shape [b]
        In increasing order.

    Returns
    -------
    int64 sparse tensor, of the shape of `x`

    Examples
    --------
    >>> sl.to_dense(sl.bucketize([[-1, 5], [10, np.nan]], [0, 10]), fill=-1)
    array([[ 0,  4],
           [ 2, -1]])
    """
    bucket = xp.searchsorted(boundaries, x)
    ids = bucket + xp.arange(xp.shape(x)[-1]) * (xp.shape(boundaries)[0] + 1)
    positions = xp.nonzero(xp.reshape(x == x, (-1,)))  # NaN equals nothing
    return positions, xp.gather(xp.reshape(ids, (-1,)), positions)
