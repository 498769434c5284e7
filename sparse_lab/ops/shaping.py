"""Moving entries by arithmetic on their coordinates. The values are never looked at."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..backends import backend_of, xp
from ..backends.interface import Array, Function, Shape, Size
from ..core.checks import check_axes, check_count, check_iterable, check_same, listed
from ..core.limits import volume
from ..core.op import op
from ..core.pattern import Axes, Pattern
from ..core.segments import Segments, trusted_segments
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import alike


def _with_axes(body: Function, /, x: Any, axes: Any = None) -> SparseTensor:
    x = check_sparse(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else check_axes(axes, x.shape)
    if len(order) != x.ndim:
        raise ValueError(f"axes={axes!r} must name each axis of shape {x.shape} once.")
    return body(x, order)


@op(_with_axes)
def transpose(x: SparseTensor, axes: Axes) -> SparseTensor:
    """Reorder the axes. The entries keep their order, and `coalesce` would sort them.

    Parameters
    ----------
    x : sparse tensor of any shape
    axes : sequence of int, optional
        Every axis once, in the new order. By default they are reversed.

    Returns
    -------
    sparse tensor, shape [x.shape[a] for a in axes]

    Examples
    --------
    >>> sl.to_dense(sl.transpose(sl.from_dense([[0, 5, 7]])))
    array([[0],
           [5],
           [7]])
    """
    return trusted(x.pattern.along(axes), x.values)


def with_rank(x: SparseTensor, rank: int) -> SparseTensor:
    """`x` with axes of length 1 in front, as broadcasting adds them."""
    if rank == x.ndim:
        return x
    cells = x.pattern.along([*[None] * (rank - x.ndim), *range(x.ndim)])
    cells.coalesced = x.pattern.coalesced
    return trusted(cells, x.values)


def _with_shape(body: Function, /, x: Any, shape: Any) -> SparseTensor:
    x = check_sparse(x)
    shape = _check_new_shape(x.shape, shape)
    if len(blocks := _independent_blocks(x.shape, shape)) == 1:
        result = body(x, shape)
    else:
        parts = {tuple(new): x.segments(*old) for old, new in blocks}
        result = trusted(Pattern(parts, shape, x.nnz), x.values)
    result.pattern.coalesced, result.pattern.distinct = x.pattern.coalesced, x.pattern.distinct
    return result


@op(_with_shape)
def reshape(x: SparseTensor, shape: Shape) -> SparseTensor:
    """The same cells in row-major order, under another shape.

    Parameters
    ----------
    x : sparse tensor of any shape
    shape : sequence of int
        With as many cells. One size may be -1, and is then worked out.

    Returns
    -------
    sparse tensor, of that shape

    Examples
    --------
    >>> sl.to_dense(sl.reshape(sl.from_dense([0, 5, 0, 0, 7, 0]), (2, -1)))
    array([[0, 5, 0],
           [0, 7, 0]])
    """
    positions = x.segments(*range(x.ndim)).ids
    cells = Pattern.at(positions, shape)
    return trusted(cells, x.values)


def _check_new_shape(old: Shape, wanted: Any) -> Shape:
    sizes = listed(wanted)
    free = [a for a, size in enumerate(sizes) if xp.known(size == -1)]
    if len(free) > 1:
        raise ValueError(f"Only one size can be -1, but the new shape is {wanted!r}.")
    shape = [1 if a in free else check_count(size, "A size") for a, size in enumerate(sizes)]
    for a in free:
        rest = math.prod(shape)
        rest = max(rest, 1) if isinstance(rest, int) else xp.maximum(rest, 1)
        shape[a] = check_count(math.prod(old) // rest, "The size that -1 stands for")
    xp.require(
        volume(old) == volume(tuple(shape)),
        "The shape {old} has {cells} cells, which do not fill the shape {new}.",
        old=old,
        cells=volume(old),
        new=tuple(-1 if a in free else size for a, size in enumerate(shape)),
    )
    return tuple(shape)


def _independent_blocks(old: Shape, new: Shape) -> list[tuple[range, range]]:
    """Runs of old axes, with the new axes that each becomes. Each run's cells fit in int64."""
    cuts = [(0, 0), (len(old), len(new))]
    if all(isinstance(size, int) for size in (*old, *new)) and math.prod(old) >= 2**63:
        before = {math.prod(new[:j]): j for j in range(1, len(new))}
        cuts[1:1] = [
            (i, before[p]) for i in range(1, len(old)) if (p := math.prod(old[:i])) in before
        ]
    blocks = [(range(i, next_i), range(j, next_j)) for (i, j), (next_i, next_j) in pairwise(cuts)]
    for _, axes in blocks:
        xp.require(
            volume(new[axes.start : axes.stop]) < 2**63,
            "Going from shape {old} to {new} needs positions beyond int64. Reshape fewer axes.",
            old=old,
            new=new,
        )
    return blocks


def _of_several(body: Function, /, xs: Any, axis: int = 0) -> SparseTensor:
    if is_sparse(xs) or not (xs := list(check_iterable(xs, "xs"))):
        raise ValueError("concat needs a list of one or more sparse tensors.")
    if backend_of(xs).name != xp.name and xp.name == "numpy":  # a generator hid them
        return concat(xs, axis)
    first, *_ = xs = alike(*(check_sparse(x, rank=1, borrow=True) for x in xs))
    (axis,) = check_axes([axis], first.shape)
    message = "Shapes {a} and {b} must agree on every axis but {axis}."
    for x in xs:
        fields = {"a": first.shape, "b": x.shape, "axis": axis}
        xp.require(x.ndim == first.ndim, message, **fields)
        own, wanted = (t.shape[:axis] + t.shape[axis + 1 :] for t in (x, first))
        check_same(own, wanted, message, **fields)
    check_count(sum(x.shape[axis] for x in xs), "The joined length")
    return body(xs, axis)


@op(_of_several)
def concat(xs: list[SparseTensor], axis: int) -> SparseTensor:
    """Join sparse tensors along an axis.

    Parameters
    ----------
    xs : sequence of sparse tensors
        Their shapes agree, except along `axis`.
    axis : int

    Returns
    -------
    sparse tensor, whose length along `axis` is the sum of theirs

    Examples
    --------
    >>> sl.to_dense(sl.concat([sl.from_dense([[1, 0]]), sl.from_dense([[0, 0, 2]])], axis=1))
    array([[1, 0, 0, 0, 2]])
    """
    parts = []
    for a in range(xs[0].ndim):
        pieces = [x.segments(a) for x in xs]
        coordinates = _renumbered(pieces) if a == axis else _joined(pieces)
        parts.append(coordinates)
    values = xp.concatenate([x.values for x in xs])
    coalesced = axis == 0 and all(x.pattern.coalesced for x in xs)
    distinct = all(x.pattern.distinct for x in xs)
    return trusted(Pattern.by_axis(parts, xp.shape(values)[0], coalesced, distinct), values)


def _joined(pieces: list[Segments]) -> Segments:
    """The ids of the pieces, end to end."""
    ids = _shifted([s.ids for s in pieces], [0] * len(pieces), 0)
    return trusted_segments(ids, pieces[0].num_segments)


def _renumbered(pieces: list[Segments]) -> Segments:
    """Each piece's ids go on from the last one's. Offsets, if all have them, are smaller."""
    *starts, n = accumulate((s.num_segments for s in pieces), initial=0)
    if not all(s.is_compressed or _has_short_offsets(s) for s in pieces):
        return trusted_segments(_shifted([s.ids for s in pieces], starts, n), n)
    *starts, size = accumulate((s.size for s in pieces), initial=0)
    ends = [pieces[0].offsets, *(s.offsets[1:] for s in pieces[1:])]
    return trusted_segments(None, n, size, offsets=_shifted(ends, starts, size))


def _has_short_offsets(s: Segments) -> bool:
    return s.knows("is_sorted") and s.is_sorted and bool(xp.known(s.num_segments <= s.size))


def _shifted(vectors: list[Array], shifts: list[Size], limit: Size) -> Array:
    """The vectors end to end, each plus its shift. They stay int32 if that holds `limit`."""
    narrow = all(xp.dtype(x) == np.int32 for x in vectors) and xp.known(limit < 2**31)
    vectors = vectors if narrow else [xp.astype(x, np.int64) for x in vectors]
    pairs = zip(vectors, shifts, strict=True)
    return xp.concatenate([x if xp.known(shift == 0) else x + shift for x, shift in pairs])
