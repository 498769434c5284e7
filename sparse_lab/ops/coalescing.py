"""Putting the entries of a sparse tensor in order, and adding up repeats."""

from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import common_dtype
from ..core.op import bookkeeping, op
from ..core.pattern import Pattern, runs
from ..core.segments import Segments
from ..core.tensor import SparseTensor, check_sparse, trusted


def _unless_coalesced(body: Function, /, x: Any) -> SparseTensor:
    x = check_sparse(x)
    if x.pattern.is_coalesced():
        return x
    result = body(x)
    x.pattern.distinct = x.pattern.distinct or bool(xp.known(result.nnz == x.nnz))
    return result


@op(_unless_coalesced)
def coalesce(x: SparseTensor) -> SparseTensor:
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
    keys = x.pattern.keys()
    order = xp.argsort(keys)
    same_cell = runs(xp.gather(keys, order))
    firsts = xp.gather(order, same_cell.offsets[:-1])
    cells = x.pattern.take(firsts, coalesced=True)
    sorted_values = xp.gather(x.values, order)
    values = _add_repeats(sorted_values, same_cell, cells)
    return trusted(cells, values)


def _add_repeats(values: Array, segments: Segments, cells: Pattern) -> Array:
    dtype = xp.dtype(values)
    if dtypes.family(dtype) == "s":
        message = "The cell {cell} holds several strings, which cannot be added. Keep one."
        xp.require(segments.counts == 1, message, cell=cells.indices)
        return values
    total = segments.max(values) if dtype == np.bool_ else segments.sum(values)
    if xp.dtype(total) != dtype:
        xp.require(
            xp.astype(xp.astype(total, dtype), xp.dtype(total)) == total,
            "The entries at {cell} add up to {total}, which {dtype} cannot hold. Use int64 values.",
            cell=cells.indices,
            total=total,
            dtype=dtype.name,
        )
    return xp.astype(total, dtype)


@bookkeeping
def without_repeats(x: SparseTensor) -> SparseTensor:
    """One entry for each stored cell, in any order."""
    return x if x.pattern.is_distinct() else coalesce(x)


@bookkeeping
def retyped(x: SparseTensor, dtype: np.dtype) -> SparseTensor:
    """`x` with values of `dtype`. A cell that holds True twice is still just True, or 1."""
    if x.dtype == dtype:
        return x
    x = without_repeats(x) if x.dtype == np.bool_ else x
    return trusted(x.pattern, xp.astype(x.values, dtype))


@bookkeeping
def alike(*xs: SparseTensor) -> list[SparseTensor]:
    """The tensors in a dtype that holds them all."""
    dtype = common_dtype(*(x.dtype for x in xs))
    return [retyped(x, dtype) for x in xs]
