"""Reductions: which kernel runs, and on what grid."""

import math
from typing import Any

import numpy as np

from .. import dtypes
from ..interface import Array, Rows
from . import kernels
from .arrays import CudaArrays, readable

INT64, FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
WIDE = 8  # columns, from which sorting the entries is cheaper than an atomic for each cell


class Cuda(CudaArrays):
    """What a real GPU and the simulator have in common."""

    piece = 512
    """The most entries that one team takes. A longer segment would keep all the others waiting."""

    def count(self, segments: Any) -> Array:
        if self.in_order(segments):  # a search for each segment will do
            ends = self.searchsorted(segments.ids, self.arange(segments.num_segments + 1) - 1)
            return ends[1:] - ends[:-1]
        return self._by_ids("sum", Rows(None), segments, INT64)

    def reduce(self, kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Any) -> Array:
        table, picks, weights = rows
        if dtype == np.uint64 and kind in ("max", "min"):
            # Kernels compare signed integers. With the top bit flipped, they are in the same order.
            top = np.iinfo(np.int64).min
            signed = Rows(table.astype(INT64) ^ top, picks, weights)
            return (self.reduce(kind, signed, segments, INT64, None) ^ top).astype(dtype)
        rows = Rows(readable(table), picks, readable(weights))
        divisors = None if divisors is None else self.astype(divisors, FLOAT64)
        if self._wants_offsets(table, segments, dtype):
            out = self._by_offsets(kind, rows, segments, dtype, divisors)
        else:
            out = self._by_ids(kind, rows, segments, dtype)
            if divisors is not None:
                out = self.lib.where(divisors == 0, 0, out.T / divisors).T
        return out.astype(dtype, "C", copy=False)

    def dots(self, a: Array, rows: Any, b: Array, columns: Any, dtype: np.dtype) -> Array:
        n, width = len(a if rows is None else rows), a.shape[1]
        if not n * width:
            return self.full((n,), 0, dtype)
        out = self.lib.empty(n, dtype if dtype.char in "fdFD" else dtypes.widest(dtype))
        blocks, team = self.teams(n * width, n, 1, dtype)
        given = readable(a), rows, readable(b), columns, width
        self.launch(kernels.dots(dtype, team), blocks, out, *given)
        return out.astype(dtype, copy=False)

    def in_order(self, segments: Any, width: int = 1) -> bool:
        """Whether the ids are sorted, if that is known or worth a look."""
        if segments.knows("is_sorted"):
            return segments.is_sorted
        few = not segments.padded and segments.num_segments < segments.size / 2
        if segments.size * width < max(self.large, 1) or not (few or segments.lasting):
            return False
        ids = segments.ids if segments.padded else self._ids(segments)
        if segments.keep("is_sorted", lambda: self.is_sorted(ids)) and segments.needs_check:
            ends = self.to_numpy(ids[:: max(len(ids) - 1, 1)])
            segments.found(ends[0] >= 0 and ends[-1] < segments.num_segments)
        return segments.is_sorted

    def longest(self, segments: Any) -> int:
        return segments.keep("longest", lambda: int(segments.counts.max()))

    def _wants_offsets(self, table: Array, segments: Any, dtype: np.dtype) -> bool:
        if not (table.size and segments.size and segments.num_segments):
            return False
        if dtype.kind == "c" or segments.is_compressed:  # no atomic is as wide as a complex number
            return True
        width = _width(table)
        if max(segments.size, 4 * self.block) * width < self.large:  # a block takes one column
            return False
        # Narrow rows are not worth fetching through the order: each would cost a whole sector.
        return self.in_order(segments, width) or width >= WIDE

    def _by_ids(self, kind: str, rows: Rows, segments: Any, dtype: np.dtype) -> Array:
        """The totals, not yet rounded. The kernel checks the ids as it reads them."""
        start, n, size = kernels.start_of(kind, dtype), segments.num_segments, segments.size
        row_shape = () if rows.table is None else rows.table.shape[1:]
        shape, width, fault = (n, *row_shape), math.prod(row_shape), None
        totals = (
            self.full(shape, start, start.dtype) if start else self.lib.zeros(shape, start.dtype)
        )
        if totals.size and size and (rows.table is None or rows.table.size):
            fault = self.lib.zeros(1, np.int32)
            blocks = width * self.blocks(-(-size // 4), width)
            given = *self._arguments(rows), self._ids(segments), size, n, fault
            self.launch(kernels.by_ids(kind, dtype), blocks, totals, *given)
        if doubtful := _doubtful(segments, rows.picks):
            in_range = fault is not None and not self.to_numpy(fault)[0]
            for each in doubtful:
                each.found(in_range)
        return totals

    def _by_offsets(
        self, kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Any
    ) -> Array:
        """Long segments are reduced piece by piece, and then their pieces' totals are."""
        for picks in _doubtful(rows.picks):
            picks.found(self.surely_inside(self._ids(picks), (picks.num_segments,)))
        rounds = segments.keep("rounds", lambda: self._rounds(segments))
        order = None if segments.is_sorted else segments.order
        for offsets, size in rounds:
            final, n = offsets is rounds[-1][0], len(offsets) - 1
            stored = dtype if final and not dtypes.is_half(dtype) else dtypes.widest(dtype)
            out = self.lib.empty((n, *rows.table.shape[1:]), stored)
            blocks, team = self.teams(size, n, _width(out), dtype)
            given = *self._arguments(rows), order, offsets, n, divisors if final else None
            kernel = kernels.by_tiles if _width(out) == 1 else kernels.by_offsets
            self.launch(kernel(kind, dtype, team), blocks, out, *given)
            rows, order = Rows(out), None
        return out

    def _rounds(self, segments: Any) -> list[tuple[Array, int]]:
        """The offsets of each round, and how many entries it reads."""
        longest, offsets, size, rounds = self.longest(segments), segments.offsets, segments.size, []
        while longest > self.piece:
            # Cut at every multiple of `piece`. A segment moves on by the cuts that come before it.
            cuts = self.lib.arange(0, size, self.piece)
            rounds.append((self.lib.sort(self.lib.concatenate([offsets, cuts])), size))
            size, longest = len(offsets) + len(cuts) - 1, longest // self.piece + 2
            offsets = self.arange(len(offsets)) - (-offsets // self.piece)
        return [*rounds, (offsets, size)]

    def teams(self, size: int, n: int, width: int, dtype: np.dtype) -> tuple[int, kernels.Team]:
        """The blocks, and a team that covers a row and gives a lane about 4 to 7 entries."""
        lanes = min(self.block, 32)
        across = min(1 << (width - 1).bit_length(), lanes)
        deepest = 1 if dtype.kind == "c" else lanes // across  # too wide for a shuffle
        down = min(1 << (size // n // 7).bit_length(), deepest)
        return self.blocks(n * -(-width // across) * across * down), kernels.Team(across, down)

    def _arguments(self, rows: Rows) -> tuple[Any, ...]:
        """What a kernel's `read` takes: the table, picks and weights, and the table's shape."""
        table, picks, weights = rows
        shape = (0, 1) if table is None else (len(table), _width(table))
        return table, None if picks is None else self._ids(picks), weights, *shape

    def _ids(self, segments: Any) -> Array:
        return segments.keep("contiguous", lambda: self.lib.ascontiguousarray(segments.unchecked))


def _width(table: Array) -> int:
    return math.prod(table.shape[1:])


def _doubtful(*all_segments: Any) -> list[Any]:
    return [each for each in all_segments if each is not None and each.needs_check]
