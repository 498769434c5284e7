"""Ops that a GPU does in fewer passes than their bodies take. Each gives what its body gives."""

import functools
import math
from typing import Any

import numpy as np

from .. import dtypes
from ..interface import Array, Function, Rows
from . import formulas, kernels
from .arrays import id_dtype, row_width
from .backend import Cuda

NOWHERE = np.iinfo(np.int64).max
MOST_TOTALS = 1 << 28  # 2 GiB, for a product that is added up cell by cell


class Fused(Cuda):
    def fused_segment_softmax(self, body: Function, values: Array, segments: Any) -> Array:
        if not (values.size and (n := segments.num_segments)):
            return body(values, segments)
        width = row_width(values) or 1
        if self.in_order(segments, width) and self.longest(segments) <= self.piece:
            out = self.lib.empty(values.shape, values.dtype)
            blocks, team = self.teams(segments.size, n, width, values.dtype)
            kernel = kernels.softmax(values.dtype.type, team)
            self.launch(kernel, blocks, out, values, width, segments.offsets, n)
            return out
        moderate = self.is_large(values) and not self.finds(
            formulas.extreme_score, values.size, values
        )
        weights = self._softmax_step(
            0, values, segments, None if moderate else segments.max(values)
        )
        return self._softmax_step(1, weights, segments, segments.sum(weights))

    def fused_segment_log_softmax(self, body: Function, values: Array, segments: Any) -> Array:
        return self._softmax_step(2, values, segments, *self._peaks_and_logs(values, segments))

    def fused_segment_logsumexp(self, body: Function, values: Array, segments: Any) -> Array:
        peaks, logs = self._peaks_and_logs(values, segments)
        return peaks + logs

    def _peaks_and_logs(self, values: Array, segments: Any) -> tuple[Array, Array]:
        peaks = segments.max(values)
        totals = segments.sum(self._softmax_step(0, values, segments, peaks))
        return peaks, self.log(totals + (totals == 0))

    def _softmax_step(self, step: int, values: Array, segments: Any, *results: Any) -> Array:
        formula = formulas.exponentials(values.dtype.type)[step]
        given = values, segments.ids, row_width(values), *results
        return self.each(formula, values.shape, values.dtype, *given)

    def _winners(self, body: Function, values: Array, segments: Any, *, kind: str) -> Array:
        if not (self.is_large(values) and segments.num_segments):
            return body(values, segments)
        best = segments.reduce(kind, values)
        firsts = self.full(best.shape, NOWHERE, np.int64)
        given = values, segments.ids, row_width(values), best
        self.visit(formulas.note_winner, values.size, firsts, *given)
        return self.where(firsts == NOWHERE, -1, firsts)

    fused_segment_argmax = functools.partialmethod(_winners, kind="max")
    fused_segment_argmin = functools.partialmethod(_winners, kind="min")

    def _spread(
        self, body: Function, values: Array, segments: Any, ddof: float, *, power: float
    ) -> Array:
        """A float64 mean of float32 values has digits to spare, and needs no correction."""
        if not self.is_large(values) or values.dtype != np.float32:
            return body(values, segments, ddof)
        counts = segments.counts
        means = self.reduce("sum", Rows(values), segments, np.dtype(np.float64), counts)
        given = values, segments.ids, row_width(values), means
        squares = self.each(formulas.squared_deviation, values.shape, np.float64, *given)
        freedom = self.where(counts > ddof, counts - ddof, np.inf)
        return segments.sum(squares, divide_by=freedom) ** power

    fused_segment_var = functools.partialmethod(_spread, power=1)
    fused_segment_std = functools.partialmethod(_spread, power=0.5)

    # Order within a segment

    def _together(self, values: Array, segments: Any) -> tuple[Array, Array, Array | None]:
        """The values and the ids, sorted by id, and the order that did it if one was needed."""
        if segments.is_sorted:
            return values, segments.ids, None
        ids = self.expand(segments.offsets, segments.size)
        return self.gather(values, segments.order), ids, segments.order

    def _put_back(self, results: Array, order: Array | None) -> Array:
        return results if order is None else self.place(results, order, len(order), 0)

    def _can_count(self, values: Array, segments: Any) -> bool:
        return self.is_large(values) and self.longest(segments) <= self.piece // 4

    def _ranks(self, values: Array, segments: Any, descending: bool) -> tuple[Any, ...]:
        """In a short segment, counting is cheaper than sorting. All is as `_together` gives it."""
        keys, ids, order = self._together(self.as_integers(values), segments)
        given = keys, ids, segments.offsets, descending
        return self.each(formulas.rank, len(keys), np.uint8, *given), ids, order

    def fused_segment_rank(
        self, body: Function, values: Array, segments: Any, descending: bool
    ) -> Array:
        if not self._can_count(values, segments):
            return body(values, segments, descending)
        ranks, _, order = self._ranks(values, segments, descending)
        return self.astype(self._put_back(ranks, order), np.int64)

    def fused_segment_top_k(
        self, body: Function, values: Array, segments: Any, k: int, largest: bool
    ) -> Array:
        if not (k and self._can_count(values, segments)):
            return body(values, segments, k, largest)
        out = self.full((segments.num_segments, k), -1, np.int64)
        ranked = self._ranks(values, segments, largest)
        return self.visit(formulas.list_best, len(values), out, *ranked, k)

    def fused_top_k(self, body: Function, rows: Any, k: int) -> Any:
        if hasattr(rows, "nnz") or not self.is_large(rows) or rows.shape[1] > self.piece // 4:
            return body(rows, k)
        flat, offsets = rows.reshape(-1), self.arange(len(rows) + 1) * rows.shape[1]
        ranks, _, _ = self._ranks(
            flat, self.group(None, len(rows), len(flat), offsets=offsets), True
        )
        positions = self.nonzero(ranks < k)
        return positions, self.gather(flat, positions)

    def _running(
        self, body: Function, values: Array, segments: Any, exclusive: bool, *, kind: str
    ) -> Array:
        if not self.is_large(values) or values.dtype.char not in "fdil":
            return body(values, segments, exclusive)
        dtype = dtypes.reduced(kind, values.dtype)
        values, ids, order = self._together(values, segments)
        return self._put_back(self._scan(kind, values, ids, dtype, exclusive), order)

    def _scan(
        self, kind: str, values: Array, ids: Array, dtype: np.dtype, exclusive: bool
    ) -> Array:
        """What the pieces hand on is scanned first. Then each can go on from its true start."""
        piece, width, carried = min(self.block, 8), row_width(values) or 1, None
        tail, scan = formulas.running(kind, dtype, piece)
        if whole := (len(ids) - 1) // piece:
            tails = self.each(tail, (whole, width), dtypes.widest(dtype), values, ids, width)
            last_ids = ids[piece - 1 :: piece][:whole].copy()
            carried = self._scan(kind, tails, last_ids, tails.dtype, False)
        out, given = self.lib.empty(values.shape, dtype), (values, ids, width, len(ids), carried)
        return self.visit(scan, (whole + 1) * width, out, *given, exclusive)

    fused_segment_cumsum = functools.partialmethod(_running, kind="sum")
    fused_segment_cumprod = functools.partialmethod(_running, kind="prod")
    fused_segment_cummax = functools.partialmethod(_running, kind="max")
    fused_segment_cummin = functools.partialmethod(_running, kind="min")

    # Two tensors in row-major order meet by searching, with no sort.

    def _suit_a_merge(self, a: Any, b: Any) -> bool:
        if not (hasattr(a, "nnz") and hasattr(b, "nnz") and a.shape == b.shape):
            return False
        large = a.nnz and b.nnz and a.nnz + b.nnz >= self.large and math.prod(a.shape) < 2**62
        return large and a.dtype.char in "fd" and all(x.pattern.is_coalesced() for x in (a, b))

    def _shared(self, ours: Array, theirs: Array) -> tuple[Array, Array]:
        """For each of our keys, how many of theirs are no larger, and whether one is equal."""
        ranks = self.merge_ranks(theirs, ours, len(ours))
        return ranks, self.each(formulas.is_matched, len(ours), bool, ours, theirs, ranks)

    def _merged(self, body: Function, a: Any, b: Any, *, kind: str) -> Any:
        if not self._suit_a_merge(a, b):
            return body(a, b)
        of_a, of_b = a.pattern.keys(), b.pattern.keys()
        ranks, shared = self._shared(of_b, of_a)
        repeats = self.cumsum(shared)
        size = a.nnz + b.nnz - int(repeats[-1])
        cells = self.lib.empty(size, id_dtype(math.prod(a.shape)))
        values, (write_a, write_b) = self.lib.empty(size, a.dtype), formulas.merging(kind)
        before = self.merge_ranks(of_b, of_a, a.nnz)
        self.visit(write_a, a.nnz, values, cells, of_a, a.values, before, repeats)
        self.visit(write_b, b.nnz, values, cells, of_b, b.values, ranks, repeats, shared, a.values)
        return a.holding(cells, values)

    fused_add = functools.partialmethod(_merged, kind="sum")
    fused_maximum = functools.partialmethod(_merged, kind="max")
    fused_minimum = functools.partialmethod(_merged, kind="min")
    fused_put = functools.partialmethod(_merged, kind="put")

    def fused_multiply(self, body: Function, a: Any, b: Any) -> Any:
        if not self._suit_a_merge(a, b) or a.pattern is b.pattern:
            return body(a, b)
        ranks, shared = self._shared(keys := a.pattern.keys(), b.pattern.keys())
        both = self.nonzero(shared)
        partners = self.gather(b.values, self.gather(ranks, both) - 1)
        return a.holding(self.gather(keys, both), self.gather(a.values, both) * partners)

    def fused_matmul(self, body: Function, a: Any, b: Any) -> Any:
        """With more pairs than cells, each cell can have a total, and no pair is ever stored."""
        cells = a.shape[0] * b.shape[1]
        if not (hasattr(b, "nnz") and a.dtype.char in "fd" and self.large < cells <= MOST_TOTALS):
            return body(a, b)
        try:
            a.check_room(cells, b)
        except ValueError:  # the result may be too large, which the body finds out with little work
            return body(a, b)
        inner, lines = a.segments(1), b.segments(0)
        if cells > 4 * int(self.sum(inner.spread(lines.counts))):
            return body(a, b)
        totals = self.full((cells,), -0.0, np.float64)  # no sum is -0.0, so it marks a missing cell
        right = [self.gather(x, lines.order) for x in (b.segments(1).ids, b.values)]
        firsts, lanes = self.astype(a.segments(0).ids, np.int64) * b.shape[1], min(self.block, 32)
        given = firsts, inner.ids, a.values, lines.offsets, *right, lanes
        self.visit(formulas.add_pairs, a.nnz * lanes, totals, *given)
        stored = self.nonzero(totals.view(np.int64) != np.iinfo(np.int64).min)
        rows, columns = self.unravel(stored, (a.shape[0], b.shape[1]))
        offsets = self.searchsorted(rows, self.arange(a.shape[0] + 1, rows.dtype) - 1)
        values = self.astype(self.gather(totals, stored), a.dtype)
        return a.holding_rows(offsets, columns, values, b.shape[1], True)
