"""Moving entries by arithmetic on their coordinates. The values are never looked at."""

import math
from itertools import pairwise
from typing import Any

from ..backends.base import Backend, Shape
from .checks import check_axes, check_count, check_iterable, check_same, listed
from .coordinates import columns, strides
from .editing import joined
from .frame import op
from .limits import volume
from .tensor import SparseTensor, check_sparse, is_sparse, trusted


@op
def transpose(x: Any, axes: Any = None) -> SparseTensor:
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
    xp, x = check_sparse(x)
    order = range(x.ndim)[::-1] if axes is None else check_axes(axes, x.shape)
    if len(order) != x.ndim:
        raise ValueError(f"axes={axes!r} must name each axis of shape {x.shape} once.")
    indices, shape = columns(xp, x, order)
    return trusted(indices, x.values, shape)


@op
def reshape(x: Any, shape: Any) -> SparseTensor:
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
    xp, x = check_sparse(x, beside=shape)
    shape = _check_new_shape(xp, x.shape, shape)
    blocks = []
    for old, new in _independent_blocks(xp, x.shape, shape):
        positions = xp.ravel(x.indices, strides(x.shape, old))
        blocks.append(xp.unravel(positions, new))
    indices = xp.concatenate(blocks, axis=1)
    return trusted(indices, x.values, shape, x._coalesced)


def _check_new_shape(xp: Backend, old: Shape, wanted: Any) -> Shape:
    sizes = listed(wanted)
    free = [a for a, size in enumerate(sizes) if xp.known(size == -1)]
    if len(free) > 1:
        raise ValueError(f"Only one size can be -1, but the new shape is {wanted!r}.")
    shape = [1 if a in free else check_count(xp, size, "A size") for a, size in enumerate(sizes)]
    for a in free:
        rest = math.prod(shape)
        rest = max(rest, 1) if isinstance(rest, int) else xp.maximum(rest, 1)
        shape[a] = check_count(xp, math.prod(old) // rest, "The size that -1 stands for")
    xp.require(
        volume(xp, old) == volume(xp, tuple(shape)),
        "The shape {old} has {cells} cells, which do not fill the shape {new}.",
        old=old,
        cells=volume(xp, old),
        new=tuple(-1 if a in free else size for a, size in enumerate(shape)),
    )
    return tuple(shape)


def _independent_blocks(xp: Backend, old: Shape, new: Shape) -> list[tuple[range, Shape]]:
    """Runs of old axes, with the new sizes that each becomes. Each run's cells fit in int64."""
    cuts = [(0, 0), (len(old), len(new))]
    if all(isinstance(size, int) for size in (*old, *new)) and math.prod(old) >= 2**63:
        before = {math.prod(new[:j]): j for j in range(1, len(new))}
        cuts[1:1] = [
            (i, before[p]) for i in range(1, len(old)) if (p := math.prod(old[:i])) in before
        ]
    blocks = [(range(i, next_i), new[j:next_j]) for (i, j), (next_i, next_j) in pairwise(cuts)]
    for _, sizes in blocks:
        xp.require(
            volume(xp, sizes) < 2**63,
            "Going from shape {old} to {new} needs positions beyond int64. Reshape fewer axes.",
            old=old,
            new=new,
        )
    return blocks


@op
def concat(xs: Any, axis: int = 0) -> SparseTensor:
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
    if is_sparse(xs) or not (xs := list(check_iterable(xs, "xs"))):
        raise ValueError("concat needs a list of one or more sparse tensors.")
    xp, *xs = check_sparse(*xs, rank=1)
    (axis,) = check_axes([axis], xs[0].shape)
    before, after = xs[0].shape[:axis], xs[0].shape[axis + 1 :]
    shifted, length = [], 0
    for x in xs:
        message = "Shapes {a} and {b} must agree on every axis but {axis}."
        fields = {"a": xs[0].shape, "b": x.shape, "axis": axis}
        xp.require(x.ndim == xs[0].ndim, message, **fields)
        check_same(xp, x.shape[:axis] + x.shape[axis + 1 :], before + after, message, **fields)
        step = xp.vector([length if a == axis else 0 for a in range(x.ndim)])
        length = check_count(xp, length + x.shape[axis], "The joined length")
        shifted.append(trusted(x.indices + step, x.values, x.shape))
    whole = joined(xp, *shifted)
    return trusted(whole.indices, whole.values, (*before, length, *after))
