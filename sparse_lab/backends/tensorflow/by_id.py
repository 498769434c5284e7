"""Gathering and reducing by id, with gradients that are right to any order."""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model import save_context

from .. import dtypes
from ..common import per_row
from ..interface import Array, Function, Size
from .arrays import argsort, choose, graph, is_inexact, on_the_cpu, under_xla, vector

FEW = 4096
"""With fewer ids, looking whether they are sorted costs more than it can save."""


class Groups(NamedTuple):
    """A `Segments` as bare tensors, which a gradient can use once their graph is finished."""

    ids: Array
    n: Size
    is_sorted: Any = False

    @classmethod
    def of(cls, segments: Any) -> "Groups":
        ids, n = segments.ids, segments.num_segments
        promised = segments.knows("is_sorted") and segments.is_sorted
        is_sorted = on_the_cpu() and (promised or segments.keep("rising", lambda: rising(ids)))
        return cls(ids, n + 1 if segments.padded else n, is_sorted)  # a spare one for padding


def never_falls(ids: Array, strictly: bool = False) -> Array:
    return tf.reduce_all(ids[1:] > ids[:-1] if strictly else ids[1:] >= ids[:-1])


def rising(ids: Array) -> Any:
    """Whether to use the kernels for sorted ids, which are several times as fast."""
    few = ids.shape[0] is not None and ids.shape[0] < FEW
    return not few and on_the_cpu() and never_falls(ids)


def self_contained(function: Function) -> Function:
    """Lets a function that has its own gradient run in a branch or a loop.

    That gradient may use only tensors of the branch, and none from around it. A loaded SavedModel
    rebuilds its branches, which would lose even those, but it keeps its functions.
    """

    def with_copies(args: Any) -> Any:
        return function(
            *tf.nest.map_structure(
                lambda x: tf.identity(x) if tf.is_symbolic_tensor(x) else x, args
            )
        )

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not graph():
            return function(*args)
        if not save_context.in_save_context():
            return with_copies(args)
        if getattr(graph(), "is_control_flow_graph", False):
            return tf.function(lambda: with_copies(args), autograph=False)()
        # A saved gradient refuses the slices that a later tf.gather sends. A reshape joins them.
        return tf.nest.map_structure(lambda y: tf.reshape(y, tf.shape(y)), with_copies(args))

    return call


@self_contained
def linear(forward: Function, backward: Function, x: Array, *given: Any) -> Array:
    """`forward(x, *given)`, for two maps that are linear in `x`, and each other's gradient."""

    def with_gradient(x: Array) -> tuple[Array, Function]:
        y = forward(x, *given)

        def gradient(slope: Array) -> Array:
            slope = tf.ensure_shape(slope, y.shape)
            if save_context.in_save_context():  # a SavedModel holds no gradient of a gradient
                return backward(slope, *given)
            return linear(backward, forward, slope, *given)

        return y, gradient

    x = tf.convert_to_tensor(x)
    return tf.custom_gradient(with_gradient)(x) if is_inexact(x) else forward(x, *given)


def count(groups: Groups) -> Array:
    ids, n = groups.ids, tf.convert_to_tensor(groups.n, tf.int64)
    if on_the_cpu():
        return tf.raw_ops.DenseBincount(input=ids, size=n, weights=tf.zeros([0], tf.int64))
    return _plain("sum", tf.ones_like(ids), groups)


def _plain(kind: str, values: Array, groups: Groups) -> Array:
    """TensorFlow's own reduction. An empty segment gives the furthest finite number, not inf."""
    ids, n = groups.ids, tf.convert_to_tensor(groups.n, tf.int64)
    if (kind, values.dtype, values.shape.rank) == ("sum", tf.int64, 1) and not on_the_cpu():
        return tf.scatter_nd(ids[:, None], values, [n])  # a GPU has no segment sum of int64

    def in_runs() -> Array:
        out = getattr(tf.math, f"segment_{kind}")(values, ids)  # it ends at the last id
        out = tf.pad(out, [[0, n - tf.shape(out, tf.int64)[0]], *[[0, 0]] * (out.shape.rank - 1)])
        if kind == "sum":
            return out
        start = 1 if kind == "prod" else getattr(values.dtype, "min" if kind == "max" else "max")
        return tf.where(per_row(count(groups) == 0, out), tf.constant(start, out.dtype), out)

    in_any_order = getattr(tf.math, f"unsorted_segment_{kind}")
    out = choose(groups.is_sorted, in_runs, lambda: in_any_order(values, ids, n))
    return tf.ensure_shape(out, [tf.get_static_value(n), *values.shape[1:]])


def _rows(values: Array, ids: Array) -> Array:
    faster = values.shape.rank == 1 and on_the_cpu()
    return tf.gather_nd(values, ids[:, None]) if faster else tf.gather(values, ids)


def _widened(values: Array) -> Array:
    wide = tf.as_dtype(dtypes.widest(np.dtype(values.dtype.as_numpy_dtype)))
    # A GPU cannot add int64 by id, and float64 counts exactly. int64 has the bits of uint64.
    return tf.cast(
        values, tf.float64 if values.dtype.is_bool else tf.int64 if wide.is_unsigned else wide
    )


def take(values: Array, ids: Array) -> Array:
    """`values[ids]`, with a dense gradient."""

    def add_back(rows: Array, ids: Array, n: Size) -> Array:
        def add_up() -> Array:
            return tf.cast(_plain("sum", _widened(rows), Groups(ids, n, rising(ids))), rows.dtype)

        def put_back() -> Array:  # no value was read twice
            return tf.sparse.to_dense(tf.SparseTensor(ids[:, None], rows, vector([n])), None, False)

        short = type(n) is int and n < max(FEW, ids.shape[0] or 0)
        worth_a_look = rows.shape.rank == 1 and not short and on_the_cpu()
        return choose(worth_a_look and never_falls(ids, strictly=True), put_back, add_up)

    n = values.shape[0] or tf.shape(values, tf.int64)[0]
    return linear(lambda x, ids, _: _rows(x, ids), add_back, values, ids, n)


def total(values: Array, groups: Groups) -> Array:
    return linear(
        lambda x, groups: _plain("sum", _widened(x), groups),
        lambda sums, groups: _rows(tf.cast(sums, values.dtype), groups.ids),
        values,
        groups,
    )


@self_contained
def product(values: Array, groups: Groups) -> Array:
    @tf.custom_gradient
    def multiply(x: Array) -> tuple[Array, Function]:
        def gradient(upstream: Array) -> Array:
            whole, ids = product(x, groups), groups.ids
            ordinary = tf.reduce_all((whole != 0) & (whole - whole == 0))
            others = choose(ordinary, lambda: take(whole, ids) / x, lambda: _others(x, ids))
            return take(tf.ensure_shape(upstream, whole.shape), ids) * tf.math.conj(others)

        return _plain("prod", x, groups), gradient

    return multiply(_widened(values))


def _others(values: Array, ids: Array) -> Array:
    """The product of the rest of each entry's segment, where a division could not undo one."""
    order, positions = argsort(ids), tf.range(tf.size(ids))
    values, ids, one = take(values, order), _rows(ids, order), tf.ones((), values.dtype)

    def neighbour(x: Array, step: Any) -> Array:
        inside = (positions - step >= 0) & (positions - step < tf.size(ids))
        same = inside & (tf.roll(ids, step, 0) == ids)
        return tf.ensure_shape(tf.where(per_row(same, x), tf.roll(x, step, 0), one), x.shape)

    def beyond(side: int) -> Array:
        """Each turn doubles the number of neighbours in a product."""
        x, turns = neighbour(values, side), (ids.shape[0] or 2**30).bit_length()
        if under_xla():  # which cannot differentiate a loop inside a branch
            return functools.reduce(lambda x, k: x * neighbour(x, side << k), range(turns), x)
        return tf.while_loop(
            lambda _, step: tf.reduce_any(neighbour(tf.zeros_like(values), step) == 0),
            lambda x, step: (x * neighbour(x, step), 2 * step),
            (x, tf.constant(side)),
        )[0]

    return take(beyond(1) * beyond(-1), argsort(order))


@self_contained
def extreme(kind: str, values: Array, groups: Groups) -> Array:
    """The "max" or "min" of each segment, repaired for NaN and the infinities."""

    def occurs(flags: Array) -> Array:
        return _plain("max", tf.cast(flags, tf.float32), groups) > 0

    if values.dtype.is_bool:
        return occurs(values) if kind == "max" else ~occurs(~values)
    if not values.dtype.is_floating:
        return _plain(kind, values, groups)
    start = values.dtype.min if kind == "max" else values.dtype.max
    infinity, nan = (tf.constant(x, values.dtype) for x in (np.copysign(np.inf, start), np.nan))

    @tf.custom_gradient
    def reduce(values: Array) -> tuple[Array, Function]:
        raw = _plain(kind, values, groups)

        def repaired() -> Array:
            result = tf.where(occurs(values != infinity), raw, infinity)
            return tf.where(occurs(tf.math.is_nan(values)), nan, result)

        # Two passes that write nothing. A NaN or an infinity anywhere shows in the mean.
        furthest = tf.reduce_min(values) if kind == "max" else tf.reduce_max(values)
        ordinary = tf.math.is_finite(tf.reduce_mean(values)) & (furthest != start)
        result = choose(ordinary, lambda: tf.where(raw == start, infinity, raw), repaired)

        def gradient(upstream: Array) -> Array:
            equal = tf.equal(values, _rows(result, groups.ids))
            won = choose(ordinary, lambda: equal, lambda: equal | tf.math.is_nan(values))
            # Counts below 2**24 are exact in float32, which TensorFlow adds twice as fast.
            few = values.dtype == tf.float32 and (values.shape[0] or np.inf) < 2**24
            ties = _plain("sum", tf.cast(won, tf.float32 if few else tf.float64), groups)
            upstream = tf.cast(tf.ensure_shape(upstream, result.shape), ties.dtype)
            share = upstream / tf.maximum(ties, 1)
            # Losers get 0 even of an infinite gradient.
            return tf.where(won, take(tf.cast(share, values.dtype), groups.ids), 0)

        return result, gradient

    return reduce(values)


REDUCTIONS: dict[str, Function] = {
    "sum": total,
    "prod": product,
    **{kind: functools.partial(extreme, kind) for kind in ("max", "min")},
}
