"""What the frames of the segment ops share: axes, padding, wide rows and empty segments."""

import math
from typing import Any

import numpy as np

from ..backends import xp
from ..backends.interface import Array
from ..core.checks import check_array, check_axes, check_same, check_scalar, per_row
from ..core.op import bookkeeping
from ..core.segments import Segments, check_entries, check_ids, trusted_segments


class Grouped:
    """Checked `values`, with a row for each entry of `segments`, and the way back for a result."""

    has_spare = False

    def __init__(
        self, values: Any, ids: Any, n: Any, axis: Any, drop_invalid: bool, families: str
    ) -> None:
        self.segments = segments = check_ids(ids, n, drop_invalid)
        if type(axis) is not int or axis:
            values = check_array(values, "values", families)
            axis, count = check_axis(axis, values), len(segments.shape)
            message = (
                "Each value needs one id: ids has shape {second}, so from axis {axis} on the shape "
                "of the values must begin with that, but it is {shape}."
            )
            shape = xp.shape(values)
            check_same(shape[axis : axis + count], segments.shape, message, axis=axis, shape=shape)
            values = move_axes(values, axis, 0, count)
        self.values, self.axis = check_entries(values, segments, families), axis

    def with_spare(self) -> tuple[Array, Segments]:
        """The arguments for a body that takes a vector of ids. Padding goes to one more segment."""
        values, segments = self.values, self.segments
        if not segments.padded and len(segments.shape) == 1:
            return values, segments
        self.has_spare = segments.padded
        if self.has_spare and xp.has_gradients:  # which a NaN among the padding would spoil
            values = self._without_padding(values, 0)
        return values, trusted_segments(segments.ids, segments.num_segments + int(self.has_spare))

    def by_column(self) -> tuple[Array, Segments]:
        """`with_spare`, for a body that takes a vector. Each column gets segments of its own."""
        values, segments = self.with_spare()
        if len(shape := xp.shape(values)) == 1:
            return values, segments
        width = math.prod(shape[1:])
        ids = xp.astype(segments.ids, np.int64)[:, None] * width + xp.arange(width)
        columns = trusted_segments(xp.reshape(ids, (-1,)), segments.num_segments * width)
        return xp.reshape(values, (-1,)), columns

    def from_columns(self, result: Array) -> Array:
        """The result for each segment of `by_column`, with the columns side by side again."""
        row, own = xp.shape(self.values)[1:], xp.shape(result)[1:]
        result = xp.reshape(result, (self.segments.num_segments + self.has_spare, *row, *own))
        return move_axes(result, 1 + len(row), 1, len(own))

    def per_segment(self, result: Array, empty: Any = None, axes: int = 1) -> Array:
        """Finish a result whose first `axes` axes take the place of those of the ids."""
        if self.has_spare:
            result = result[:-1]
        if empty is not None:
            result = fill_empty(result, self.segments.counts, empty)
        return move_axes(result, 0, self.axis, axes) if self.axis else result

    def per_entry(self, result: Array, padding: Any = 0) -> Array:
        """Finish a result that has a cell for each value."""
        shape, leading = xp.shape(self.values), self.segments.shape
        if self.segments.padded:
            result = self._without_padding(xp.reshape(result, shape), padding)
        result = xp.reshape(result, (*leading, *shape[1:]))
        return move_axes(result, 0, self.axis, len(leading)) if self.axis else result

    def _without_padding(self, rows: Array, fill: Any) -> Array:
        return xp.where(per_row(self.segments.valid, rows), rows, xp.full((), fill, xp.dtype(rows)))


@bookkeeping
def check_axis(axis: Any, x: Array) -> int:
    """One axis of `x`, counted from the front."""
    if axis is None or len(axes := check_axes(axis, xp.shape(x))) != 1:
        raise TypeError(f"axis must be one integer, but is {axis!r}.")
    return axes[0]


@bookkeeping
def move_axes(x: Array, source: int, target: int, count: int = 1) -> Array:
    """`x` with `count` neighbouring axes moved, so that they begin at `target`."""
    if source == target or not count:
        return x
    moving = range(source, source + count)
    others = [axis for axis in range(len(xp.shape(x))) if axis not in moving]
    return xp.transpose(x, (*others[:target], *moving, *others[target:]))


@bookkeeping
def fill_empty(result: Array, counts: Array, empty: Any) -> Array:
    """Empty means a count of 0: a segment may well hold the reduction's identity."""
    dtype = xp.dtype(result)
    fill = xp.full((), check_scalar(empty, dtype, "empty"), dtype)
    return xp.where(per_row(counts == 0, result), fill, result)


@bookkeeping
def without_padding(values: Array, segments: Segments) -> tuple[Array, Segments]:
    if not segments.padded:
        return values, segments
    real = xp.nonzero(segments.valid)
    ids = xp.gather(segments.unchecked, real)
    return xp.gather(values, real), trusted_segments(ids, segments.num_segments)
