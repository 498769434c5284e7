"""From coordinates to ids: ordering cells, finding equal ones, and adding up repeats."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import dtypes
from ..backends.base import Array, Backend, Shape, Size
from .frame import op
from .limits import volume
from .tensor import SparseTensor, check_sparse, trusted


@op
def coalesce(x: Any) -> SparseTensor:
    """Put the entries in row-major order, and add up those at the same cell.

    Bools combine with *or*. Strings cannot be added, so there a repeat is an error, and so is
    a sum that a small integer dtype cannot hold. Stored zeros stay.

    Parameters
    ----------
    x : sparse tensor of any shape

    Returns
    -------
    sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> x = sl.coalesce(sl.SparseTensor([[1, 0], [0, 2], [1, 0]], [2, 9, 3], (2, 3)))
    >>> x.indices.tolist(), x.values.tolist()
    ([[0, 2], [1, 0]], [9, 5])
    """
    xp, x = check_sparse(x)
    if x._coalesced:
        return x
    keys = sort_keys(xp, x.indices, x.shape)
    if xp.known(xp.all(keys[1:] > keys[:-1])):
        vars(x)["_coalesced"] = True  # it cannot change, so one look is enough
        return x
    order = xp.argsort(keys)
    sorted_values = xp.gather(x.values, order)
    ids, starts = runs(xp, xp.gather(keys, order))
    indices = xp.gather(x.indices, xp.gather(order, starts))
    values = _add_repeats(xp, sorted_values, ids, indices)
    return trusted(indices, values, x.shape, coalesced=True)


def _add_repeats(xp: Backend, values: Array, ids: Array, cells: Array) -> Array:
    dtype, n = xp.dtype(values), xp.shape(cells)[0]
    family = dtypes.family(dtype)
    if family == "s":
        message = "The cell {cell} holds several strings, which cannot be added. Keep one."
        xp.require(xp.count(ids, n) == 1, message, cell=cells)
        return values
    total = xp.reduce("max" if family == "b" else "sum", values, ids, n)
    if xp.dtype(total) != dtype:
        xp.require(
            xp.astype(xp.astype(total, dtype), xp.dtype(total)) == total,
            "The entries at {cell} add up to {total}, which {dtype} cannot hold. Use int64 values.",
            cell=cells,
            total=total,
            dtype=dtype.name,
        )
    return xp.astype(total, dtype)


def strides(shape: Shape, axes: Sequence[int] | None = None) -> list[Size]:
    """How far a step along each axis moves in the row-major order of `axes`; 0 for the others."""
    axes = range(len(shape)) if axes is None else axes
    sizes = [shape[a] for a in axes]
    if any(isinstance(size, int) and size == 0 for size in sizes):  # the others may overflow
        return [0] * len(shape)
    steps = {a: math.prod(sizes[i + 1 :]) for i, a in enumerate(axes)}
    return [steps.get(a, 0) for a in range(len(shape))]


def columns(xp: Backend, x: SparseTensor, axes: Sequence[int]) -> tuple[Array, Shape]:
    """The coordinates of `x` along `axes`, and the lengths of those axes."""
    indices = xp.stack([x.indices[:, a] for a in axes], axis=1) if axes else x.indices[:, :0]
    return indices, tuple(x.shape[a] for a in axes)


def sort_keys(xp: Backend, indices: Array, shape: Shape) -> Array:
    """One int64 for each row of coordinates, in the same order as the rows."""

    def by_rank() -> Array:
        # Too many cells to number. But only nnz are in use, and nnz ** 2 does fit.
        nnz = xp.shape(indices)[0]
        keys = xp.full((nnz,), 0, np.int64)
        for axis in range(len(shape)):
            keys = ranks(xp, keys)[0] * nnz + ranks(xp, indices[:, axis])[0]
        return keys

    fits = volume(xp, shape) < 2**62
    return xp.cond(fits, lambda: xp.ravel(indices, strides(shape)), by_rank)


def runs(xp: Backend, sorted_keys: Array) -> tuple[Array, Array]:
    """Which run of equal keys each key is in, and where each run starts."""
    is_start = sorted_keys != xp.concatenate([sorted_keys[:1] - 1, sorted_keys[:-1]])
    return xp.cumsum(is_start) - 1, xp.nonzero(is_start)


def ranks(xp: Backend, keys: Array) -> tuple[Array, Array]:
    """Each key's place among the distinct keys, and the first position of each distinct key."""
    order = xp.argsort(keys)
    ids, starts = runs(xp, xp.gather(keys, order))
    return xp.place(ids, order, xp.shape(keys)[0], 0), xp.gather(order, starts)


def group(xp: Backend, indices: Array, shape: Shape) -> tuple[Array, Array]:
    """The distinct rows of coordinates in row-major order, and which of them each row is."""
    ids, first = ranks(xp, sort_keys(xp, indices, shape))
    return xp.gather(indices, first), ids


def number(xp: Backend, indices: Array, shape: Shape) -> tuple[Array, Size]:
    """Ids below some small n, equal where rows of coordinates are equal, and that n."""
    cells, nnz = volume(xp, shape), xp.shape(indices)[0]
    if isinstance(cells, int) and isinstance(nnz, int) and cells <= 4 * nnz:
        return xp.ravel(indices, strides(shape)), cells  # few enough to give every cell an id
    return xp.label(sort_keys(xp, indices, shape))
