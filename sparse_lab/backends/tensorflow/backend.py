"""The "tensorflow" back end: the primitives as TensorFlow ops, so gradients and graphs work."""

import functools
import math
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.function.trace_type.default_types import Weakref

from .. import dtypes
from ..common import per_row
from ..interface import Array, Function, Rows, Shape, Size
from . import by_id, checks, fused, products
from .arrays import (
    TensorFlowArrays,
    choose,
    graph,
    is_inexact,
    on_the_cpu,
    ordered_integers,
    sizes_of,
    under_xla,
    vector,
)


class TensorFlow(TensorFlowArrays):
    name = "tensorflow"
    has_gradients = True
    # A graph's sizes are int64 tensors, and a GPU keeps int32 in the host's memory.
    id_dtypes = (np.dtype(np.int64),)
    fused_coalesce, fused_matmul, fused_add = fused.coalesce, fused.matmul, fused.add
    fused_top_k, fused_unique = fused.top_k, fused.unique
    fused_fill_empty_rows = fused.fill_empty_rows
    fused_sampled_matmul, trilinear = products.sampled_matmul, staticmethod(products.trilinear)
    fused_maximum = functools.partialmethod(fused.extreme, tf.maximum)
    fused_minimum = functools.partialmethod(fused.extreme, tf.minimum)

    def gather(self, values: Array, ids: Array) -> Array:
        if under_xla():  # which would drop the NaN gradient of a bad id
            ids = tf.maximum(tf.minimum(ids, tf.shape(values, ids.dtype)[0] - 1), 0)
        if self.is_variable(values):  # its gradient holds only the rows that were read
            return tf.cast(tf.gather(getattr(values, "cast_from", values), ids), values.dtype)
        return by_id.take(values, ids)

    def is_variable(self, x: Array) -> bool:
        return isinstance(x, tf.Variable) or hasattr(x, "cast_from")

    def place(self, values: Array, ids: Array, size: Size, fill: Any) -> Array:
        if values.shape.rank == 1 and not tf.is_tensor(fill) and on_the_cpu():
            cells = tf.SparseTensor(ids[:, None], values, vector([size]))
            return tf.sparse.to_dense(cells, self.full((), fill, self.dtype(values)), False)
        row = self.shape(values)[1:]
        out = self.full((size, *row), fill, self.dtype(values))
        write = functools.partial(tf.tensor_scatter_nd_update, out, ids[:, None], values)
        return self.cond(math.prod(row) > 0, write, lambda: out)  # it refuses rows with no cells

    def reduce(
        self, kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Array | None
    ) -> Array:
        (values, picks, weights), groups = rows, by_id.Groups.of(segments)
        wide = dtypes.widest(dtype)
        if picks is not None:
            picks, weights, groups = self._without_padding(picks, segments, weights, groups)
        if picks is not None and kind == "sum" and is_inexact(values) and on_the_cpu():
            values, picks = self._rows_in_use(values, picks)
            result = fused.bags(self.astype(values, wide), picks, weights, groups)
        else:
            values = tf.convert_to_tensor(values) if picks is None else self.gather(values, picks)
            if weights is not None or (divisors is not None and not is_inexact(values)):
                values = self.astype(values, wide)
            if weights is not None:
                values *= per_row(self.astype(weights, wide), values)
            if kind == "prod" and segments.padded:  # a NaN there must not reach the gradient
                values = self.where(
                    per_row(segments.valid, values), values, values.dtype.is_bool or 1
                )
            result = by_id.REDUCTIONS[kind](values, groups)
        if groups.n is not segments.num_segments:
            result = result[: segments.num_segments]
        if divisors is not None:
            result = self.astype(result, wide)
            divisors = per_row(self.astype(divisors, wide), result)
            result = self.where(divisors == 0, 0, result / self.where(divisors == 0, 1, divisors))
        return self.astype(result, dtype)

    def _without_padding(self, picks: Any, segments: Any, weights: Any, groups: Any) -> Any:
        if not (picks.padded or segments.padded):
            return picks.ids, weights, groups
        real, n = tf.logical_and(picks.valid, segments.valid), segments.num_segments
        if under_xla():  # sizes are fixed there, so padding goes to a spare segment
            spare = by_id.Groups(self.where(real, segments.ids, n), n + 1)
            return (
                picks.ids,
                weights if weights is None else tf.where(real, weights, tf.zeros_like(weights)),
                spare,
            )
        kept = self.nonzero(real)
        picks, weights, ids = (
            x if x is None else self.gather(x, kept) for x in (picks.ids, weights, segments.ids)
        )
        return picks, weights, by_id.Groups(ids, n, by_id.rising(ids))

    def _rows_in_use(self, table: Array, picks: Array) -> tuple[Array, Array]:
        """A table that is cheap to widen, and whose gradient stays sparse for a variable."""
        rows = self.shape(table)[0]
        small = not self.is_variable(table) and rows <= self.shape(picks)[0]
        if self.known(small):
            return table, picks
        used, picks = choose(
            small, lambda: (self.arange(rows), picks), lambda: (*tf.unique(picks, tf.int64),)
        )
        return self.gather(table, used), picks

    def count(self, segments: Any) -> Array:
        counts = by_id.count(by_id.Groups(segments.ids, segments.num_segments + 1))
        return counts[:-1]  # the last is the padding's

    def expand(self, offsets: Array, size: Size) -> Array:
        if on_the_cpu():
            return tf.ragged.row_splits_to_segment_ids(offsets)  # 3 times as fast as a search
        return tf.cumsum(by_id.count(by_id.Groups(offsets, size + 1)))[:-1] - 1

    def unique(self, keys: Array) -> tuple[Array, Array]:
        keys = keys if keys.dtype == tf.string else ordered_integers(keys)
        distinct, numbers = tf.unique(keys, out_idx=tf.int64)
        positions = self.arange(self.shape(keys)[0], np.float64)
        firsts = tf.math.unsorted_segment_min(positions, numbers, tf.size(distinct))
        return tf.cast(firsts, tf.int64), numbers

    def bounds(self, ids: Array) -> tuple[Size, Size]:
        if ids.shape.num_elements() == 0:
            return 0, -1
        # A GPU has no int64 minimum. With no ids, these reductions give int64's limits.
        low = tf.reduce_min(ids) if on_the_cpu() else -1 - tf.reduce_max(-1 - ids)
        high = tf.maximum(tf.reduce_max(ids), -1)
        return (low, high) if tf.is_symbolic_tensor(low) else (int(low), int(high))

    def surely_inside(self, indices: Array, shape: Shape) -> Any:
        if not (on_the_cpu() and shape):
            return super().surely_inside(indices, shape)
        highest = tf.reduce_max(tf.bitcast(indices, tf.uint64), 0)  # a negative one looks huge
        return tf.reduce_all(highest < tf.bitcast(vector(shape), tf.uint64))

    def is_sorted(self, ids: Array, strictly: bool = False) -> bool | None:
        if tf.is_symbolic_tensor(ids):
            return None
        with tf.init_scope():  # a graph sees these ids as a constant, so one look is enough
            return bool(by_id.never_falls(ids, strictly))

    def in_graph(self) -> bool:
        return not tf.executing_eagerly()

    def known(self, flag: Any) -> bool | None:
        return None if tf.is_symbolic_tensor(flag) else bool(flag)

    def require(self, ok: Any, message: str, **fields: Any) -> None:
        if ok is True or tf.executing_eagerly():
            return super().require(ok, message, **fields)
        if ok is False:  # known while tracing, although some sizes in the message may not be
            unknown = tf.nest.map_structure(lambda v: None if tf.is_tensor(v) else v, fields)
            raise ValueError(message.format(**unknown))
        checks.defer(ok, message, fields)

    def cond(self, flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        return (checks.cond if self.known(flag) is None else choose)(flag, if_true, if_false)

    def loop(self, goes_on: Function, step: Function, *state: Array) -> Any:
        if not graph():
            return super().loop(goes_on, step, *state)
        start = [tf.constant(x, tf.int64) if type(x) is int else x for x in state]
        shapes = [tf.TensorShape([None] * x.shape.rank) for x in start]
        return tf.while_loop(goes_on, lambda *xs: [*step(*xs)], start, shapes, 1)

    def run(self, job: Function, args: Any, kwargs: Any, outermost: bool) -> Any:
        if not outermost:
            return job(*args, **kwargs)
        with checks.collected() as made:
            result = tf.nest.map_structure(_exported, job(*args, **kwargs))
            if made.flags:
                mark = functools.partial(checks.marked, made.passed(), [*args, *kwargs.values()])
                result = tf.nest.map_structure(mark, result)
        return result

    def import_sparse(self, x: Any) -> tuple[Array, Array, Shape] | None:
        if isinstance(x, tf.RaggedTensor):
            x = x.to_sparse()
        if not isinstance(x, tf.SparseTensor):
            return None
        return x.indices, x.values, sizes_of(x.shape, x.dense_shape)

    def sparse_of_any_rank(self, positions: Array, values: Array, shape: Array) -> Any:
        """For `from_dense` in a graph that does not know the rank, and so cannot loop over axes."""
        sizes = tf.maximum(shape, 1)
        strides = tf.math.cumprod(tf.cast(sizes, tf.float64), exclusive=True, reverse=True)
        indices = positions[:, None] // tf.cast(strides, tf.int64) % sizes
        return tf.SparseTensor(indices, values, shape)

    def tracing_type(self, x: Any) -> Any:
        """A tf.function takes a `Segments` or a `SparseTensor` as it is, and traces for each."""
        return _ThatObject(weakref.ref(x))

    def scope(self) -> Any:
        return graph()

    def compute_for(self, scope: Any, compute: Callable[[], Any]) -> tuple[Any, bool]:
        # What was made eagerly learns eagerly, so that any number of graphs can capture it.
        with tf.init_scope() if scope is None and graph() else nullcontext():
            return compute(), scope is graph()


class _ThatObject(Weakref):
    """TensorFlow would tell two arguments apart with `==`, which compares a tensor's cells."""

    __hash__ = Weakref.__hash__

    def __eq__(self, other: Any) -> bool:
        alive = isinstance(other, Weakref) and self._ref() is not None
        return alive and self._ref() is other._ref()


def _exported(x: Any) -> Any:
    return tf.SparseTensor(x.indices, x.values, vector(x.shape)) if hasattr(x, "pattern") else x
