"""Keeping, adding and overwriting entries."""

from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import (
    ANYTHING,
    check_array,
    check_same,
    check_scalar,
    check_vector,
    common_dtype,
)
from ..core.limits import INT64, check_size
from ..core.op import op
from ..core.pattern import Pattern, ranks
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import alike, coalesce, retyped, without_repeats


def _with_mask(body: Function, /, x: Any, mask: Any) -> SparseTensor:
    x, mask = check_sparse(x, borrow=True), check_vector(mask, "mask", "b")
    message = "The mask needs one flag for each of {nnz} entries, but has shape {first}."
    check_same(xp.shape(mask), (x.nnz,), message, nnz=x.nnz)
    return body(x, mask)


@op(_with_mask)
def retain(x: SparseTensor, mask: Array) -> SparseTensor:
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
    kept = xp.nonzero(mask)
    cells = x.pattern.take(kept, x.pattern.coalesced, x.pattern.distinct)
    return trusted(cells, xp.gather(x.values, kept))


def _with_filling(body: Function, /, x: Any, value: Any) -> SparseTensor:
    x = check_sparse(x, rank=1, borrow=True)
    # A string brings its own length, where the dtype of `x` might cut it short.
    dtype = None if dtypes.family(x.dtype) == "s" else x.dtype
    value = np.array(check_scalar(value, x.dtype, "value"), dtype)
    instead = "Leave the rows empty, and give the reductions an empty= value."
    check_size((x.shape[0], x.ndim), INT64, instead, x)
    for size in x.shape[1:]:
        message = "The rows of shape {shape} have no cell to fill."
        xp.require((size > 0) | (x.shape[0] == 0), message, shape=x.shape)
    return body(coalesce(x), xp.asarray(value))


@op(_with_filling)
def fill_empty_rows(x: SparseTensor, value: Array) -> SparseTensor:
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
    rows = xp.nonzero(x.segments(0).counts == 0)
    indices = xp.stack([rows, *[rows * 0] * (x.ndim - 1)], axis=1)
    cells = Pattern(indices, x.shape, xp.shape(rows)[0], coalesced=True)
    return put(x, trusted(cells, xp.broadcast_to(value, xp.shape(rows))))


def _with_updates(body: Function, /, target: Any, updates: Any) -> SparseTensor | Array:
    updates = check_sparse(updates, borrow=True)
    message = "The target has shape {first}, so the updates must too, but have shape {second}."
    if is_sparse(target):
        target = check_sparse(target, borrow=True)
        check_same(target.shape, updates.shape, message)
        return body(*alike(coalesce(target), coalesce(updates)))
    target, updates = check_array(target, "target", ANYTHING), without_repeats(updates)
    check_same(xp.shape(target), updates.shape, message)
    dtype = common_dtype(xp.dtype(target), updates.dtype)
    flat = xp.reshape(xp.astype(target, dtype), (-1,))
    return xp.reshape(body(flat, retyped(updates, dtype)), xp.shape(target))


@op(_with_updates)
def put(target: SparseTensor | Array, updates: SparseTensor) -> SparseTensor | Array:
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
    if not isinstance(target, SparseTensor):
        cells = updates.segments(*range(updates.ndim))
        return xp.place(updates.values, cells.ids, cells.num_segments, target)
    rivals = stacked(updates, target)
    # The updates come first, so the first entry at each cell is the one that stays.
    _, firsts = ranks(rivals.pattern.keys())
    return trusted(rivals.pattern.take(firsts, coalesced=True), xp.gather(rivals.values, firsts))


def stacked(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The entries of two tensors of one shape and dtype, as one tensor."""
    indices = xp.concatenate([a.indices, b.indices])
    values = xp.concatenate([a.values, b.values])
    return trusted(Pattern(indices, a.shape, a.nnz + b.nnz), values)
