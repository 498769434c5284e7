"""`x[key]`, by NumPy's rules. It reads the key, and leaves the work to `take` and `sliced`."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function, Shape, Size
from ..core.checks import ANYTHING, broadcast_shape, check_array, check_same, is_one
from ..core.limits import INT64, check_size
from ..core.op import recipe
from ..core.pattern import Axes, Pattern
from ..core.segments import Segments
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import coalesce
from .dense import to_dense
from .editing import retain
from .pairing import shared_ids
from .selecting import sliced, take

ALL = slice(None)


@recipe
def subscript(x: Any, key: Any) -> SparseTensor | Array:
    """A sparse tensor or, if the key leaves no axis, the value of one cell."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    x, subscripts = _for_each_axis(check_sparse(x), items)
    arrays = {a: ids for a, ids in enumerate(subscripts) if _rank(ids)}
    block, groups = _groups(arrays)
    for axis, item in enumerate(subscripts):
        if axis in groups:
            x = _picked(x, {a: arrays[a] for a in groups[axis][0]})
        elif axis not in arrays and item is not ALL:
            steps = _steps(item, x.shape[axis]) if type(item) is slice else (item, 1, 1)
            x = sliced(x, axis, *steps)
    # The id arrays' common shape takes their place or, if other subscripts part them, comes first.
    layout: list[Any] = [a for a, item in enumerate(subscripts) if type(item) is slice]
    picking = [i for i, item in enumerate(items) if not _is_basic(item)]
    together = picking and picking[-1] - picking[0] < len(picking)
    at = [type(item) is slice for item in subscripts].index(False) if together else 0
    owners = {dim: axis for axis, (_, dims) in groups.items() for dim in dims}
    layout[at:at] = [owners.get(dim) for dim in range(len(block))]
    x = _laid_out(x, layout, dict(enumerate(block, at)))
    return x if x.ndim else to_dense(x)[()]


def _or_index_error(check: Function, /, *args: Any, **fields: Any) -> Any:
    """Run a check. For a bad subscript, NumPy's users expect an IndexError."""
    try:
        return check(*args, **fields)
    except ValueError as error:
        raise IndexError(*error.args) from None


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or type(item) is slice


def _rank(item: Any) -> int:
    return 0 if _is_basic(item) or type(item) is int else len(item.shape)


def _is_mask(item: Any) -> bool:
    if _is_basic(item) or type(item) is int:
        return False
    return (item.dtype if type(item) is SparseTensor else xp.dtype(item)) == np.bool_


def _item(item: Any) -> Any:
    """One part of a key, as None, `...`, a slice, an int, ids or a mask."""
    if type(item) is slice and item.start is item.stop is item.step is None:
        return ALL
    if _is_basic(item) or type(item) is int:
        return item
    if type(item) is Segments and item.padded:  # its -1 would count from the end
        raise IndexError("A subscript cannot skip padding. Write sl.take(x, segments, axis).")
    if type(item) is not np.ndarray and is_sparse(item):
        return check_sparse(item, "b")
    array = check_array(item, "A subscript", ANYTHING + "t")
    if 0 in tuple(array.shape) and xp.dtype(array).kind == "f":  # as [] is
        return xp.astype(array, np.int64)
    if dtypes.family(xp.dtype(array)) not in "biu":
        raise IndexError(
            "A subscript must be an integer, a slice, None, ..., or an array of integers or bools, "
            f"but this one holds {xp.dtype(array)}."
        )
    return array


def _for_each_axis(x: SparseTensor, items: list[Any]) -> tuple[SparseTensor, list[Any]]:
    """`x` with the axes that None adds, and a slice or ids in range for each of its axes."""
    used = [_rank(i) if _is_mask(i) else int(i is not None and i is not ...) for i in items]
    if sum(item is ... for item in items) > 1:
        raise IndexError("A subscript can hold only one ellipsis (...).")
    if (spare := x.ndim - sum(used)) < 0:
        raise IndexError(f"There are subscripts for {sum(used)} axes, but the shape is {x.shape}.")
    old, axes, subscripts = 0, list[int | None](), list[Any]()
    for item, count in zip([*items, ...], [*used, 0], strict=True):
        if item is ...:
            count, spare = spare, 0
            subscripts += [ALL] * count
        elif _is_mask(item):
            subscripts += _where(item, x.shape[old : old + count])
        elif _is_basic(item):
            subscripts.append(item or ALL)
        else:
            subscripts.append(_wrapped(item, x.shape[old], old))
        axes += range(old, old + count) if count or item is ... else [None]
        old += count
    return trusted(x.pattern.along(axes), x.values) if None in axes else x, subscripts


def _where(mask: Any, sizes: Shape) -> list[Array]:
    """The coordinates at which a mask is true. A single flag has an axis of its own."""
    shape = mask.shape if type(mask) is SparseTensor else xp.shape(mask)
    message = "A mask of shape {first} does not fit axes of lengths {second}."
    _or_index_error(check_same, shape, sizes, message)
    if type(mask) is not SparseTensor:
        return xp.unravel(xp.nonzero(xp.reshape(mask, (-1,))), sizes or (1,))
    mask = coalesce(mask)
    cells = retain(mask, mask.values).pattern
    return [cells.column(axis) for axis in range(len(sizes))] or [cells.by(()).ids]


def _wrapped(given: Any, size: Size, axis: int) -> Any:
    """Ids from 0 up. A negative one counts from the end."""
    if type(given) is int:
        ids = given + size if given < 0 else given
    else:
        ids = xp.astype(given, np.int64)
        ids = ids if xp.dtype(given).kind == "u" else xp.where(ids < 0, ids + size, ids)
    message = "The subscript {id} is out of range for axis {axis}, whose length is {size}."
    _or_index_error(xp.require, (ids >= 0) & (ids < size), message, id=given, axis=axis, size=size)
    return ids if _rank(ids) else _whole(ids)


def _whole(number: Any) -> Size:
    """An int or, if only a running graph will know it, an int64 scalar."""
    if number is None or type(number) is int:
        return number
    array = check_array(number, "A slice", "iu")
    if len(array.shape):
        raise TypeError(f"A slice holds single integers, but got shape {xp.shape(array)}.")
    return int(array) if xp.known(array == array) else xp.astype(array, np.int64)


def _steps(item: slice, size: Size) -> tuple[Size, int, Size]:
    """The start, step and length of a slice."""
    start, stop, step = map(_whole, (item.start, item.stop, item.step))
    if type(step := 1 if step is None else step) is not int or step == 0:
        raise ValueError("The step of a slice must not be 0, and a graph must know it in advance.")
    if all(n is None or type(n) is int for n in (start, stop, size)):
        ids = range(size)[start:stop:step]
        return ids.start if ids else 0, step if len(ids) > 1 else 1, len(ids)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clipped(end: Any, default: Size) -> Array:
        if end is None:
            return xp.astype(default, np.int64)
        end = xp.astype(end, np.int64)
        return xp.minimum(xp.maximum(xp.where(end < 0, end + size, end), low), high)

    start, stop = map(clipped, (start, stop), (low, high) if step > 0 else (high, low))
    return start, step, xp.maximum(-((start - stop) // step), 0)


def _groups(arrays: dict[int, Array]) -> tuple[Shape, dict[int, tuple[Axes, Axes]]]:
    """The common shape of the id arrays, and the groups of them that vary together.

    A group has its axes of the tensor, and of that shape. Rows and columns from `np.ix_` fall in
    two groups, so their pairs are never listed.
    """
    shapes = {axis: xp.shape(ids) for axis, ids in arrays.items()}
    block = _or_index_error(broadcast_shape, *shapes.values(), what="Id arrays of shapes")
    groups: list[tuple[set[int], set[int]]] = []
    for axis, shape in shapes.items():
        sizes = enumerate(shape, len(block) - len(shape))
        axes, dims = {axis}, {dim for dim, size in sizes if not is_one(size)}
        for other in [group for group in groups if group[1] & dims]:
            groups.remove(other)
            axes, dims = axes | other[0], dims | other[1]
        groups.append((axes, dims))
    return block, {min(a): (tuple(sorted(a)), tuple(sorted(d))) for a, d in groups}


def _picked(x: SparseTensor, arrays: dict[int, Array]) -> SparseTensor:
    """Pick along several axes at once. The picks lie along the first, and the rest shrink to 1."""
    (first, *rest), given = arrays, list(arrays.values())
    if not rest:
        return take(x, xp.reshape(given[0], (-1,)), first)
    shape = broadcast_shape(*map(xp.shape, given))
    check_size(shape, INT64, "Pick along one axis at a time.", x, *given)
    columns = [xp.reshape(xp.broadcast_to(ids, shape), (-1,)) for ids in given]
    wanted = Pattern.of(columns, x.pattern.sizes(axes := tuple(arrays)), math.prod(shape))
    lines, picks = shared_ids(x.pattern, axes, wanted, tuple(range(len(axes))))
    parts = [x.segments() if a in rest else x.segments(a) for a in range(x.ndim)]
    parts[first] = lines
    merged = Pattern.by_axis(parts, x.nnz, distinct=x.pattern.distinct)
    return take(trusted(merged, x.values), picks.ids, first)


def _laid_out(x: SparseTensor, layout: list[int | None], sizes: dict[int, Size]) -> SparseTensor:
    """Each new axis comes from an old one, which several may share, or is of length 1."""
    if layout == list(range(x.ndim)):
        return x
    olds = [old for old in layout if old is not None]
    parts: dict[Axes, Any] = {(new,): x.segments() for new, old in enumerate(layout) if old is None}
    for old in olds:
        parts[tuple(new for new, it in enumerate(layout) if it == old)] = x.segments(old)
    shape = tuple(
        sizes[new] if new in sizes else x.shape[old or 0] for new, old in enumerate(layout)
    )
    coalesced = x.pattern.coalesced and olds == sorted(olds)
    return trusted(Pattern(parts, shape, x.nnz, coalesced, x.pattern.distinct), x.values)
