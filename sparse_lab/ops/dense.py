"""Between dense arrays and sparse tensors."""

import math
from typing import Any

from ..backends import xp
from ..backends.interface import Array, Function, Size
from ..core.checks import ANYTHING, REALS, check_array, check_count, check_scalar
from ..core.limits import check_size
from ..core.op import op
from ..core.pattern import Pattern
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import coalesce, without_repeats
from .editing import retain
from .ordering import segment_rank


def _of_dense(body: Function, /, x: Any, ignore_value: Any = None) -> SparseTensor:
    x = check_array(x, "x", ANYTHING)
    ignored = check_scalar(0 if ignore_value is None else ignore_value, xp.dtype(x), "ignore_value")
    positions, values = body(xp.reshape(x, (-1,)), ignored)
    if type(shape := xp.shape(x, any_rank=True)) is not tuple:
        return xp.sparse_of_any_rank(positions, values, shape)  # type: ignore[attr-defined]
    return trusted(Pattern.at(positions, shape, coalesced=True), values)


@op(_of_dense)
def from_dense(cells: Array, ignored: Any) -> tuple[Array, Array]:
    """Store the cells of a dense array that are not 0, False or "".

    Parameters
    ----------
    x : array of any shape
        Numbers, bools or strings. In a TensorFlow graph even its rank may be unknown.
    ignore_value : scalar, optional
        Leave out this value instead. It may be NaN.

    Returns
    -------
    sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> x = sl.from_dense([[1, 2, 0], [0, 0, 5]])
    >>> x.indices.tolist(), x.values.tolist()
    ([[0, 0], [0, 1], [1, 2]], [1, 2, 5])
    >>> sl.from_dense([0.0, np.nan, 2.0], ignore_value=np.nan).values
    array([0., 2.])
    """
    keep = cells == cells if ignored != ignored else cells != ignored  # NaN equals nothing
    positions = xp.nonzero(keep)
    return positions, xp.gather(cells, positions)


def _into_dense(body: Function, /, x: Any, fill: Any = None) -> Array:
    x = check_sparse(x, borrow=True)
    instead = "Stay sparse: the reductions, sl.reduce_sparse and sl.matmul need no dense form."
    check_size(x.shape, x.dtype, instead, x)
    fill = check_scalar(0 if fill is None else fill, x.dtype, "fill")
    return xp.reshape(body(without_repeats(x), fill), x.shape)


@op(_into_dense)
def to_dense(x: SparseTensor, fill: Any) -> Array:
    """Write out every cell of a sparse tensor. Entries at the same cell add up.

    Parameters
    ----------
    x : sparse tensor of any shape
    fill : scalar, optional
        For the missing cells. By default 0, False or "".

    Returns
    -------
    array, with the shape and dtype of `x`

    Examples
    --------
    >>> sl.to_dense(sl.SparseTensor([[0, 1], [1, 0]], [0.0, 4.0], (2, 2)), fill=np.nan)
    array([[nan,  0.],
           [ 4., nan]])
    """
    cells = x.segments(*range(x.ndim))
    return xp.place(x.values, cells.ids, cells.num_segments, fill)


def _by_rows(body: Function, /, x: Any, k: Any) -> SparseTensor:
    if is_sparse(x):
        return body(coalesce(check_sparse(x, REALS, rank=1)), check_count(k, "k"))
    x, k = check_array(x, "x", REALS, rank=1), check_count(k, "k")
    *leading, width = shape = xp.shape(x)
    xp.require(k <= width, "k={k} is more than a row of shape {shape} holds.", k=k, shape=shape)
    positions, values = body(xp.reshape(x, (math.prod(leading), width)), k)
    return trusted(Pattern.at(positions, shape, coalesced=True), values)


@op(_by_rows)
def top_k(rows: Any, k: Size) -> Any:
    """Keep the k largest values of each row.

    Of equal values the first is kept. NaN counts as the largest, as it does for a maximum.

    Parameters
    ----------
    x : real array or sparse tensor, shape [..., width]
        Missing cells take no part, so a sparse row may keep fewer than k.
    k : int
        For an array, at most `width`.

    Returns
    -------
    sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> sl.to_dense(sl.top_k([[1, 7, 3, 3], [-4, -1, -9, -2]], 2))
    array([[ 0,  7,  3,  0],
           [ 0, -1,  0, -2]])
    """
    if isinstance(rows, SparseTensor):
        segments = rows.pattern.groups(tuple(range(rows.ndim - 1)))
        ranks = segment_rank(rows.values, segments, descending=True)
        return retain(rows, ranks < k)
    height, width = xp.shape(rows)
    # Sorted back to front, ties end up with the lowest position last, among the largest.
    best = width - 1 - xp.argsort(xp.flip(rows, 1))[:, width - k :]
    positions = xp.reshape(xp.arange(height)[:, None] * width + best, (-1,))
    positions = xp.gather(positions, xp.argsort(positions))
    return positions, xp.gather(xp.reshape(rows, (-1,)), positions)
