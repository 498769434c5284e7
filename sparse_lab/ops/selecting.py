"""Some rows of a sparse tensor, or some lines along another axis: by ids, or by a slice."""

from typing import Any

import numpy as np

from ..backends import xp
from ..backends.interface import Array, Function, Size
from ..core.checks import check_axes
from ..core.op import bookkeeping, op
from ..core.pattern import Pattern
from ..core.segments import Segments, check_ids, trusted_segments
from ..core.tensor import SparseTensor, check_sparse, trusted
from .pairing import entries_before, matches
from .shaping import reshape


def _taking(
    body: Function, /, x: Any, ids: Any, axis: int = 0, *, drop_invalid: bool = False
) -> SparseTensor:
    x = check_sparse(x, rank=1, borrow=True)
    (axis,) = check_axes([axis], x.shape)
    picks = check_ids(ids, x.shape[axis], drop_invalid)
    taken = body(x, picks, axis)
    if len(picks.shape) == 1:
        return taken
    return reshape(taken, (*x.shape[:axis], *picks.shape, *x.shape[axis + 1 :]))


@op(_taking)
def take(x: SparseTensor, picks: Segments, axis: int) -> SparseTensor:
    """Pick rows of a sparse tensor by id, as `x[ids]` does, or lines along another axis.

    The tensor keeps the offsets of its rows, so a later batch costs only what its rows hold.

    Parameters
    ----------
    x : sparse tensor, of any shape with one or more axes
    ids : integer array of any shape, or Segments
        They may repeat. A negative id is an error: only a subscript counts from the end.
    axis : int
    drop_invalid : bool
        Give an empty row for an id that is out of range.

    Returns
    -------
    sparse tensor, with the shape of `ids` in place of `axis`

    Examples
    --------
    >>> x = sl.from_dense([[1, 0, 2], [0, 0, 0], [0, 3, 0]])
    >>> sl.to_dense(sl.take(x, [2, 0, 2]))
    array([[0, 3, 0],
           [1, 0, 2],
           [0, 3, 0]])
    """
    lines = x.segments(axis)  # work out ids
    pairs, entries = matches(lines, picks)
    values = xp.gather(x.values, entries)  # gather
    return trusted(_cells(x, entries, axis, pairs, in_order=axis == 0), values)


def sliced(x: SparseTensor, axis: int, start: Size, step: int, length: Size) -> SparseTensor:
    """The `length` lines along `axis` at `start`, `start + step` and so on."""
    lines = x.segments(axis)
    if axis and not lines.is_sorted:  # a look at every entry is cheaper than sorting them
        entries, ids = None, lines.ids
    elif step != 1 and xp.known(length <= x.nnz):
        return take(x, xp.arange(length) * step + start, axis)
    else:
        first, last = (start, start + (length - 1) * step)[:: 1 if step > 0 else -1]
        span = xp.vector([first, last + 1]) * xp.astype(length > 0, np.int64)
        begin, end = (xp.bounds(entries_before(lines, span[i : i + 1]))[1] for i in (0, 1))
        entries = xp.arange(end - begin)
        entries = entries + begin if lines.is_sorted else xp.gather(lines.order, entries + begin)
        ids = xp.gather(lines.ids, entries)
    distance = xp.astype(ids, np.int64) - start
    ids = distance if step == 1 else distance // step
    if entries is None or step != 1:
        within = (ids >= 0) & (ids < length)
        hits = xp.nonzero(within if step == 1 else within & (ids * step == distance))
        entries, ids = hits if entries is None else xp.gather(entries, hits), xp.gather(ids, hits)
    cells = _cells(x, entries, axis, trusted_segments(ids, length), in_order=step > 0)
    return trusted(cells, xp.gather(x.values, entries))


@bookkeeping
def _cells(x: SparseTensor, entries: Array, axis: int, new: Segments, in_order: bool) -> Pattern:
    """The cells of some entries, with `new` coordinates along one axis."""
    parts = [
        new if a == axis else trusted_segments(xp.gather(x.segments(a).ids, entries), size)
        for a, size in enumerate(x.shape)
    ]
    return Pattern.by_axis(parts, new.size, in_order and x.pattern.coalesced, x.pattern.distinct)
