"""Which cells a sparse tensor stores. Tensors that differ only in their values share one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import get, running, xp
from ..backends.common import Backend
from ..backends.interface import Array, Shape, Size
from .kept import Keeper, kept
from .limits import volume
from .segments import Segments, moved, trusted_segments

Axes = tuple[int, ...]


class Pattern(Keeper):
    """The coordinates of `nnz` entries, in whichever form they came. Others are made on demand.

    `given` is an `[nnz, rank]` array, or `Segments` for groups of axes that cover them all: rows
    as offsets and columns as ids in CSR, or one row-major position for all the axes together.
    """

    def __init__(
        self, given: Any, shape: Shape, nnz: Size, coalesced: bool = False, distinct: bool = False
    ) -> None:
        backend = running.get() or get("numpy")
        self.backend, self._scope = backend.name, backend.scope()
        self.parts: dict[Axes, Segments] | None = given if type(given) is dict else None
        self._kept = {"indices": given} if self.parts is None else dict(given)
        self.shape, self.nnz, self.lasting = shape, nnz, True
        # These two say what is known. False means "perhaps not".
        self.coalesced, self.distinct = coalesced, coalesced or distinct

    @classmethod
    def at(cls, positions: Array, shape: Shape, coalesced: bool = False) -> "Pattern":
        """From row-major positions."""
        cells = trusted_segments(positions, math.prod(shape))
        return cls({tuple(range(len(shape))): cells}, shape, cells.size, coalesced)

    @classmethod
    def of(cls, columns: Sequence[Array], shape: Shape, nnz: Size, **known: bool) -> "Pattern":
        """From the coordinates along each axis."""
        parts = {(a,): trusted_segments(ids, shape[a]) for a, ids in enumerate(columns)}
        return cls(parts, shape, nnz, **known)

    @classmethod
    def by_axis(
        cls, parts: Sequence[Segments], nnz: Size, coalesced: bool = False, distinct: bool = False
    ) -> "Pattern":
        """From the segments of each axis, whose numbers are the shape."""
        shape = tuple([part.num_segments for part in parts])
        return cls({(a,): part for a, part in enumerate(parts)}, shape, nnz, coalesced, distinct)

    @kept
    def indices(self) -> Array:
        columns = [self.column(axis) for axis in range(len(self.shape))]
        return xp.indices(columns) if columns else xp.full((self.nnz, 0), 0, np.int64)

    def column(self, axis: int) -> Array:
        """Each entry's coordinate along one axis."""
        if self.parts is None and not self.knows((axis,)):
            return self.indices[:, axis]
        axes = (axis,) if self.knows((axis,)) else next(a for a in self.parts or {} if axis in a)
        if len(axes) == 1:
            return self._kept[axes].ids
        columns = self.keep(
            ("columns", axes), lambda: xp.unravel(self.by(axes).ids, self.sizes(axes))
        )
        return columns[axes.index(axis)]

    def sizes(self, axes: Sequence[int]) -> Shape:
        return tuple(self.shape[axis] for axis in axes)

    def by(self, axes: Axes) -> Segments:
        """The entries grouped by their row-major position among `axes`, which must fit int64."""
        segments = self._kept.get(axes)
        if segments is None:
            segments = self.keep(axes, lambda: self._segments(axes))
        segments.lasting = segments.lasting or self.lasting
        return segments

    def _segments(self, axes: Axes) -> Segments:
        if not axes:
            return trusted_segments(None, 1, self.nnz, offsets=xp.vector([0, self.nnz]))
        ids = xp.ravel([self.column(axis) for axis in axes], sizes := self.sizes(axes))
        leading = self.coalesced and axes == tuple(range(len(axes)))
        return trusted_segments(ids, math.prod(sizes), **{"is_sorted": True} if leading else {})

    def keys(self, axes: Axes | None = None) -> Array:
        """One integer for each entry, in the row-major order of `axes`, however long they are."""
        axes = tuple(range(len(self.shape))) if axes is None else axes

        def by_rank() -> Array:
            # Too many cells to number. But only nnz are in use, and nnz ** 2 does fit.
            keys = self.column(axes[0])
            for axis in axes[1:]:
                both = [ranks(x)[0].ids for x in (keys, self.column(axis))]
                keys = xp.ravel(both, (self.nnz, self.nnz))
            return keys

        if len(axes) == 1 or (fits := volume(self.sizes(axes)) < 2**62) is True:
            return self.by(axes).ids
        return self.keep(("keys", axes), lambda: xp.cond(fits, lambda: self.by(axes).ids, by_rank))

    def has_few_cells(self, axes: Axes) -> bool:
        cells = volume(self.sizes(axes))
        return type(cells) is int and type(self.nnz) is int and cells <= 4 * self.nnz

    def groups(self, axes: Axes) -> Segments:
        """`by`, with few enough segments that each can have a row, however long the axes are."""
        if self.has_few_cells(axes):
            return self.by(axes)
        firsts, ids = xp.unique(self.keys(axes))
        return trusted_segments(ids, xp.shape(firsts)[0])

    def is_coalesced(self) -> bool:
        """Look whether the entries are in row-major order, with no repeats."""
        if not self.coalesced and (self.rises_along(0) or xp.is_sorted(self.keys(), strictly=True)):
            self.coalesced = self.distinct = True  # it cannot change, so one look is enough
        return self.coalesced

    def is_distinct(self) -> bool:
        """Look whether no cell repeats, if that needs no sort: in CSR, CSC or row-major order."""
        self.distinct = self.distinct or self.rises_along(1) or self.is_coalesced()
        return self.distinct

    def rises_along(self, axis: int) -> bool:
        """Whether this is CSR (for axis 0) or CSC (for 1), and each line's entries are in order."""
        if xp.in_graph():  # a graph would learn it too late
            return False
        if len(self.shape) != 2 or not (self.knows((axis,)) and self.by((axis,)).is_compressed):
            return False
        return xp.rises_within(self.column(1 - axis), self.by((axis,)).offsets)

    def take(self, positions: Array, coalesced: bool = False, distinct: bool = False) -> "Pattern":
        """The cells of some entries."""
        if self.parts is None:
            given = xp.gather(self.indices, positions)
        else:
            given = {
                axes: trusted_segments(xp.gather(part.ids, positions), part.num_segments)
                for axes, part in self.parts.items()
            }
        return Pattern(given, self.shape, xp.shape(positions)[0], coalesced, distinct)

    def along(self, axes: Sequence[int | None]) -> "Pattern":
        """The same entries with only these axes, in this order. None adds an axis of length 1."""
        parts = [self.by(() if axis is None else (axis,)) for axis in axes]
        distinct = self.distinct and set(axes) >= set(range(len(self.shape)))
        new = Pattern.by_axis(parts, self.nnz, distinct=distinct)
        new.lasting = self.lasting
        return new

    def on(self, backend: Backend) -> "Pattern":
        """The same cells on the running back end."""
        indices = moved(self.indices, backend)
        return Pattern(indices, self.shape, self.nnz, self.coalesced, self.distinct)


def runs(sorted_keys: Array) -> Segments:
    """A segment for each run of equal keys."""
    is_start = sorted_keys != xp.concatenate([sorted_keys[:1] - 1, sorted_keys[:-1]])
    starts, (size,) = xp.nonzero(is_start), xp.shape(sorted_keys)
    offsets = xp.concatenate([starts, xp.vector([size])])
    return trusted_segments(None, xp.shape(starts)[0], size, offsets=offsets)


def ranks(keys: Array) -> tuple[Segments, Array]:
    """A segment for each distinct key, in rising order, and the first position of each."""
    if xp.is_sorted(keys):
        return (equal := runs(keys)), equal.offsets[:-1]
    order = xp.argsort(keys)
    equal = runs(xp.gather(keys, order))
    in_order = xp.expand(equal.offsets, equal.size)  # `ids` would first check that there is room
    ids = xp.place(xp.astype(in_order, np.int64), order, equal.size, 0)
    return trusted_segments(ids, equal.num_segments), xp.gather(order, equal.offsets[:-1])
