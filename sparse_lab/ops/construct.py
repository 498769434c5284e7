"""Sparse tensors from scratch, from ragged rows, and from features."""

from typing import Any

import numpy as np

from .. import backends
from ..backends import backend_of, dtypes
from ..backends.base import Backend
from .checks import (
    ANYTHING,
    INTEGERS,
    REALS,
    check_array,
    check_iterable,
    check_same,
    check_shape,
    check_vector,
    common_dtype,
)
from .coordinates import coalesce
from .dense import from_dense
from .frame import op
from .layouts import ids_from_lengths
from .tensor import SparseTensor, check_sparse, is_sparse, trusted


def check_dtype(dtype: Any) -> np.dtype:
    """A NumPy or TensorFlow dtype as a NumPy one."""
    dtype = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    return np.dtype(str) if dtype.kind == "O" else dtype


@op
def empty(shape: Any, dtype: Any = np.float64, *, backend: str | None = None) -> SparseTensor:
    """A sparse tensor with no entries.

    Parameters
    ----------
    shape : sequence of int
    dtype : dtype
    backend : str, optional
        By default "numpy", or the back end of `shape`.

    Returns
    -------
    sparse tensor, of that shape

    Examples
    --------
    >>> sl.empty((10**9, 10**9), np.float32)
    SparseTensor(shape=(1000000000, 1000000000), nnz=0, dtype=float32)
    """
    xp, shape = check_destination(shape, backend)
    values = xp.asarray(np.empty(0, check_dtype(dtype)))
    return trusted(xp.full((0, len(shape)), 0, np.int64), values, shape, coalesced=True)


def check_destination(shape: Any, backend: str | None) -> tuple[Backend, tuple[Any, ...]]:
    """The back end and the shape of a tensor that is made from no array."""
    sizes = shape if isinstance(shape, (list, tuple)) else [shape]
    xp = backend_of(*sizes) if backend is None else backends.get(backend)
    return xp, check_shape(xp, shape)


@op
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
    xp = backend_of(indices, shape)
    indices = check_array(xp, indices, "indices", INTEGERS, rank=1)
    values = xp.full(xp.shape(indices)[:1], 1, check_dtype(dtype))
    return SparseTensor(indices, values, shape)


@op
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
    _, x = check_sparse(x, rank=1)
    x = coalesce(x)
    return x.with_values(x.indices[:, -1])


@op
def from_ragged(rows: Any) -> SparseTensor:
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
    if is_sparse(rows):
        return coalesce(rows)
    xp, values, lengths = _check_rows(rows)
    row = ids_from_lengths(lengths)
    starts = xp.cumsum(lengths) - lengths
    column = xp.arange(xp.shape(row)[0]) - xp.gather(starts, row)
    shape = (xp.shape(lengths)[0], xp.bounds(column)[1] + 1)
    return trusted(xp.stack([row, column], axis=1), values, shape, coalesced=True)


def _check_rows(rows: Any) -> tuple[Backend, Any, Any]:
    """The back end, all rows' values end to end, and the length of each row."""
    if backend_of(rows).name != "numpy" and not isinstance(rows, (list, tuple)):
        xp = backend_of(rows)
        rows = check_array(xp, rows, "rows", ANYTHING, rank=2)
        count, *length = xp.shape(rows)
        xp.require(len(length) == 1, "Each row must have one axis, but has {n}.", n=len(length))
        return xp, xp.reshape(rows, (-1,)), xp.full((count,), length[0], np.int64)
    rows = list(check_iterable(rows, "rows"))
    for position, row in enumerate(rows):
        if isinstance(row, (str, bytes)) or not hasattr(row, "__len__"):
            raise TypeError(f"Each row must be a list or a vector, but row {position} is {row!r}.")
    xp = backend_of(*rows)
    if all(isinstance(row, (list, tuple)) for row in rows):
        values = check_vector(xp, [item for row in rows for item in row], "Each row", ANYTHING)
        return xp, values, xp.vector([len(row) for row in rows])
    # An empty list has no dtype of its own to contribute.
    arrays = [None if isinstance(r, (list, tuple)) and not r else r for r in rows]
    arrays = [r if r is None else check_vector(xp, r, "Each row", ANYTHING) for r in arrays]
    filled = [row for row in arrays if row is not None]
    dtype = common_dtype(*{xp.dtype(row) for row in filled})
    values = xp.concatenate([xp.astype(row, dtype) for row in filled])
    return xp, values, xp.vector([0 if row is None else xp.shape(row)[0] for row in arrays])


@op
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
    _, shape = check_destination(shape, None)
    per_axis = [coordinates] if len(shape) == 1 else coordinates
    if not isinstance(per_axis, (list, tuple)) or len(per_axis) != len(shape):
        raise ValueError(f"For examples of shape {shape}, give a list of {len(shape)} coordinates.")
    xp, values, *per_axis = check_sparse(*map(from_ragged, [values, *per_axis]), rank=2)
    example, batch = values.indices[:, 0], values.shape[0]
    for axis in per_axis:
        message = "There are {second} examples of values, but {first} of coordinates."
        check_same(xp, axis.shape[:1], (batch,), message)
        has, needs = xp.count(axis.indices[:, 0], batch), xp.count(example, batch)
        message = "Example {position} has {needs} values, but {has} coordinates."
        xp.require(has == needs, message, has=has, needs=needs)
    places = [check_array(xp, axis.values, "coordinates", INTEGERS) for axis in per_axis]
    indices = xp.stack([example, *(xp.astype(place, np.int64) for place in places)], axis=1)
    return coalesce(SparseTensor(indices, values.values, (batch, *shape)))


@op
def bucketize(x: Any, boundaries: Any) -> SparseTensor:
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
    xp = backend_of(x, boundaries)
    x = check_array(xp, x, "x", REALS, rank=1)
    boundaries = check_vector(xp, boundaries, "boundaries", REALS)
    x, boundaries = _comparable(xp, x, boundaries)
    rising = xp.concatenate([boundaries[:1] == boundaries[:1], boundaries[1:] > boundaries[:-1]])
    message = "The boundaries must increase, but {value} at position {position} does not."
    xp.require(rising, message, value=boundaries)
    bucket = xp.searchsorted(boundaries, x)
    ids = bucket + xp.arange(xp.shape(x)[-1]) * (xp.shape(boundaries)[0] + 1)
    return from_dense(xp.where(x == x, ids, -1), ignore_value=-1)


def _comparable(xp: Backend, x: Any, boundaries: Any) -> tuple[Any, Any]:
    if dtypes.family(xp.dtype(x)) == "f":  # a float32 0.7 must not fall below a float64 0.7
        boundaries = xp.astype(boundaries, xp.dtype(x))
    dtype = dtypes.widest(common_dtype(xp.dtype(x), xp.dtype(boundaries)))
    return xp.astype(x, dtype), xp.astype(boundaries, dtype)
