"""How the CPU's loops read an entry. They are compiled apart for arguments of None."""

from typing import Any

from numba import uint64
from numba.extending import register_jitable


@register_jitable
def row_at(rows: Any, i: Any) -> Any:
    """The row of the table that entry `i` reads."""
    return uint64(i if rows is None else rows[uint64(i)])


@register_jitable
def lacks_row(rows: Any, i: Any, height: Any) -> bool:
    return False if rows is None else uint64(rows[uint64(i)]) >= uint64(height)


@register_jitable
def value_at(table: Any, at: Any, weights: Any, i: Any, like: Any) -> Any:
    """`table[at]` times the weight of entry `i`, in the dtype of the array `like`."""
    number = like.dtype.type
    return number(table[at]) if weights is None else number(table[at]) * number(weights[uint64(i)])


@register_jitable
def id_at(ids: Any, strides: Any, i: Any) -> Any:
    """Id `i`. With `strides`, a tuple, it is worked out from a row of coordinates."""
    if strides is None:
        return ids[uint64(i)]
    flat = 0
    for axis, stride in enumerate(strides):
        flat += ids[uint64(i * len(strides) + axis)] * stride
    return flat


@register_jitable
def write_coordinates(flat: Any, shape: Any, indices: Any, i: Any) -> None:
    """Make row `i` of `indices` the coordinates of the row-major position `flat`."""
    rest, row = uint64(flat), i * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        size = uint64(shape[axis])
        indices[uint64(row + axis)], rest = rest % size, rest // size
    indices[uint64(row)] = rest
