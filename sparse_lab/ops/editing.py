"""Keeping, adding and overwriting entries."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes
from ..backends.base import Array, Backend
from .checks import ANYTHING, check_array, check_same, check_scalar, check_vector, common_dtype
from .coordinates import coalesce, ranks, sort_keys, strides
from .frame import op
from .limits import check_size
from .tensor import SparseTensor, check_sparse, is_sparse, trusted


@op
def retain(x: Any, mask: Any) -> SparseTensor:
    """Keep some of the stored entries, in their order.

    Parameters
    ----------
    x : sparse tensor of any shape
    mask : bool array, shape [nnz]
        One flag for each entry, in the order of `x.values`.

    Returns
    -------
    sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> x = sl.from_dense([3, -1, 0, 4])
    >>> sl.to_dense(sl.retain(x, x.values > 0))
    array([3, 0, 0, 4])
    """
    xp, x = check_sparse(x, beside=mask)
    mask = check_vector(xp, mask, "mask", "b")
    message = "The mask needs one flag for each of {nnz} entries, but has shape {first}."
    check_same(xp, xp.shape(mask), (x.nnz,), message, nnz=x.nnz)
    kept = xp.nonzero(mask)
    indices = xp.gather(x.indices, kept)
    values = xp.gather(x.values, kept)
    return trusted(indices, values, x.shape, x._coalesced)


@op
def fill_empty_rows(x: Any, value: Any) -> SparseTensor:
    """Give each row that stores nothing one entry, in its first column.

    Parameters
    ----------
    x : sparse tensor, shape [rows, ...]
    value : scalar
        The dtype of `x` must be able to hold it.

    Returns
    -------
    coalesced sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> sl.to_dense(sl.fill_empty_rows(sl.from_dense([[0, 5], [0, 0]]), -1))
    array([[ 0,  5],
           [-1,  0]])
    """
    xp, x = check_sparse(x, rank=1)
    # A string brings its own length, where the dtype of `x` might cut it short.
    dtype = None if dtypes.family(x.dtype) == "s" else x.dtype
    value = np.array(check_scalar(value, x.dtype, "value"), dtype)
    instead = "Leave the rows empty, and give the reductions an empty= value."
    check_size(xp, (x.shape[0], x.ndim), np.int64, instead, x.indices, x.values)
    for size in x.shape[1:]:
        message = "The rows of shape {shape} have no cell to fill."
        xp.require((size > 0) | (x.shape[0] == 0), message, shape=x.shape)
    rows = xp.nonzero(xp.count(x.indices[:, 0], x.shape[0]) == 0)
    indices = xp.stack([rows, *[rows * 0] * (x.ndim - 1)], axis=1)
    values = xp.broadcast_to(xp.asarray(value), xp.shape(rows))
    return coalesce(joined(xp, x, trusted(indices, values, x.shape)))


@op
def put(target: Any, updates: Any) -> SparseTensor | Array:
    """Overwrite the cells that `updates` stores. The target itself is not changed.

    Parameters
    ----------
    target : sparse tensor or dense array, of any shape
    updates : sparse tensor, of the same shape
        In any order. Its entries at the same cell add up first, and a stored zero overwrites.

    Returns
    -------
    sparse tensor or dense array, as `target` is
        In a dtype that holds both.

    Examples
    --------
    >>> sl.put([1, 2, 3, 4], sl.SparseTensor([[3], [0]], [0, 9], (4,)))
    array([9, 2, 3, 0])
    """
    xp, updates = check_sparse(updates, beside=target)
    message = "The target has shape {first}, so the updates must too, but have shape {second}."
    updates = coalesce(updates)
    if is_sparse(target):
        _, target = check_sparse(target, beside=updates)
        check_same(xp, target.shape, updates.shape, message)
        target, dtype = coalesce(target), common_dtype(target.dtype, updates.dtype)
        cells = xp.concatenate([updates.indices, target.indices])
        rivals = xp.concatenate([xp.astype(updates.values, dtype), xp.astype(target.values, dtype)])
        # The updates come first, so the first entry at each cell is the one that stays.
        _, first = ranks(xp, sort_keys(xp, cells, target.shape))
        indices, values = xp.gather(cells, first), xp.gather(rivals, first)
        return trusted(indices, values, target.shape, coalesced=True)
    target = check_array(xp, target, "target", ANYTHING)
    check_same(xp, xp.shape(target), updates.shape, message)
    dtype = common_dtype(xp.dtype(target), updates.dtype)
    positions = xp.ravel(updates.indices, strides(updates.shape))
    flat = xp.reshape(xp.astype(target, dtype), (-1,))
    flat = xp.place(xp.astype(updates.values, dtype), positions, math.prod(updates.shape), flat)
    return xp.reshape(flat, xp.shape(target))


def joined(xp: Backend, *xs: SparseTensor) -> SparseTensor:
    """The entries of all `xs` in one tensor, with the shape of the first."""
    dtype = common_dtype(*(x.dtype for x in xs))
    values = xp.concatenate([xp.astype(x.values, dtype) for x in xs])
    return trusted(xp.concatenate([x.indices for x in xs]), values, xs[0].shape)
