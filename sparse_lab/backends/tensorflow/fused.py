"""TensorFlow's own sparse kernels, wherever they keep the rules. `xp` is the back end."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from .. import dtypes
from ..interface import Array, Function
from .arrays import choose, is_inexact, on_the_cpu, ordered_integers, under_xla, vector
from .by_id import Groups, linear, never_falls, self_contained


def bags(table: Array, picks: Array, weights: Array | None, groups: Groups) -> Array:
    """The weighted sums of `table[picks]`, which are never stored."""
    (ids, n, is_sorted), (rows, *row) = groups, tf.unstack(tf.shape(table, tf.int64))

    def as_a_product() -> Array:
        factors = tf.ones_like(ids) if weights is None else weights
        cells = tf.stack([ids, picks], 1), tf.cast(factors, table.dtype), vector([n, rows])
        matrix = tf.reshape(table, vector([rows, math.prod(row)]))
        return tf.reshape(_product(*cells, matrix), vector([n, *row]))

    def in_runs() -> Array:
        return linear(
            lambda x, picks, ids, n, _: tf.sparse.segment_sum(x, picks, ids, n),
            lambda x, picks, ids, _, rows: tf.raw_ops.SparseSegmentSumGrad(
                grad=x, indices=picks, segment_ids=ids, output_dim0=tf.cast(rows, tf.int32)
            ),
            *(table, picks, ids, n, rows),
        )

    sums = choose(weights is None and table.dtype.is_floating and is_sorted, in_runs, as_a_product)
    return tf.ensure_shape(sums, [n if isinstance(n, int) else None, *table.shape[1:]])


def _product(indices: Array, values: Array, shape: Array, b: Array) -> Array:
    return tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, values, shape), b)


def matmul(xp: Any, body: Function, a: Any, b: Any) -> Any:
    if not (is_inexact(b) and a.pattern.knows("indices") and on_the_cpu()):
        return body(a, b)
    wide = dtypes.widest(a.dtype)
    small = not xp.is_variable(b) and a.shape[1] <= a.nnz
    cells = a.indices, xp.astype(a.values, wide), vector(a.shape)
    return xp.cond(
        small, lambda: xp.astype(_product(*cells, xp.astype(b, wide)), a.dtype), lambda: body(a, b)
    )


def _either(xp: Any, flag: Any, kernel: Function, body: Function, *xs: Any) -> Any:
    """The indices and values that `kernel` gives if `flag` holds, and else those of the body."""
    return xs[0].holding(*xp.cond(flag, kernel, lambda: ((y := body(*xs)).indices, y.values)))


def coalesce(xp: Any, body: Function, x: Any) -> Any:
    """A graph learns only when it runs that the entries are in order already."""
    if under_xla():
        raise ValueError(
            "XLA needs fixed sizes, but this op adds up a sparse tensor's repeats, whose number "
            "depends on the data. Pass jit_compile=False to tf.function or Model.compile, "
            "or use a segment_* op on its values and ids."
        )
    if not tf.is_symbolic_tensor(keys := x.pattern.keys()):
        return body(x)

    def parts(y: Any) -> tuple[Array, Array, Array]:
        return y.indices, y.values, y.pattern.keys()

    in_order, axes = never_falls(keys, strictly=True), tuple(range(x.ndim))
    indices, values, keys = xp.cond(in_order, lambda: parts(x), lambda: parts(body(x)))
    result = x.holding(indices, values)
    if x.pattern.knows(axes):  # the keys are row-major positions, which the next op may need
        result.pattern.keep(axes, lambda: xp.group(keys, math.prod(x.shape)))
    return result


def fill_empty_rows(xp: Any, body: Function, x: Any, value: Array) -> Any:
    if not on_the_cpu():
        return body(x, value)
    blanks = tf.zeros(vector([x.nnz]), tf.bool)  # the kernel only says where each entry goes
    cells, _, _, places = tf.raw_ops.SparseFillEmptyRows(
        indices=x.indices, values=blanks, dense_shape=vector(x.shape), default_value=False
    )
    cells, size = tf.ensure_shape(cells, [None, x.ndim]), xp.shape(cells)[0]
    values = choose(
        size == x.nnz, lambda: x.values, lambda: xp.place(x.values, places, size, value)
    )
    return x.holding(cells, values)


def _ordinary(a: Any, b: Any) -> Any:
    """TensorFlow's merges lose NaN."""
    suits = on_the_cpu() and a.ndim > 0 and a.dtype in (np.float32, np.float64)
    return suits and tf.math.is_finite(tf.reduce_sum(a.values) + tf.reduce_sum(b.values))


@self_contained
def _merged(a: Any, b: Any, left: Array, right: Array) -> tuple[Array, Array]:
    """The indices and values of the sum, with these values in the cells of `a` and of `b`."""
    found = []

    def forward(both: Array, of_a: Array, of_b: Array, shape: Array) -> Array:
        split = tf.shape(of_a)[0]
        parts = (tf.SparseTensor(*x, shape) for x in ((of_a, both[:split]), (of_b, both[split:])))
        found.append(tf.sparse.add(*parts))
        return found[-1].values

    def backward(slope: Array, of_a: Array, of_b: Array, _: Array) -> Array:
        cells = {"a_indices": of_a, "b_indices": of_b, "sum_indices": found[0].indices}
        return tf.concat(tf.raw_ops.SparseAddGrad(backprop_val_grad=slope, **cells), 0)

    both = tf.concat([left, right], 0)
    values = linear(forward, backward, both, a.indices, b.indices, vector(a.shape))
    return tf.ensure_shape(found[0].indices, [None, a.ndim]), values


def add(xp: Any, body: Function, a: Any, b: Any) -> Any:
    return _either(xp, _ordinary(a, b), lambda: _merged(a, b, a.values, b.values), body, a, b)


def extreme(xp: Any, better: Function, body: Function, a: Any, b: Any) -> Any:
    def merged() -> tuple[Array, Array]:
        # tf.sparse.maximum has no gradient. A complex sum lines up both values in each cell.
        zero = tf.zeros((), a.values.dtype)
        indices, both = _merged(a, b, tf.complex(a.values, zero), tf.complex(zero, b.values))
        return indices, sharing_ties(tf.math.real(both), tf.math.imag(both))

    @self_contained
    @tf.custom_gradient
    def sharing_ties(x: Array, y: Array) -> tuple[Array, Function]:
        best = better(x, y)

        def gradient(slope: Array) -> list[Array]:
            slope = tf.convert_to_tensor(slope)  # that of a tf.gather comes as slices
            slope = tf.where(x == y, slope / 2, slope)
            return [tf.where(side == best, slope, 0) for side in (x, y)]

        return best, gradient

    return _either(xp, _ordinary(a, b), merged, body, a, b)


def top_k(xp: Any, body: Function, rows: Array, k: Any) -> tuple[Array, Array]:
    def best(keys: Array) -> Array:
        return tf.math.top_k(keys, tf.cast(k, tf.int32)).indices

    if hasattr(rows, "nnz"):
        return body(rows, k)
    as_they_are = rows.dtype.is_floating and on_the_cpu() and ~tf.math.is_nan(tf.reduce_sum(rows))
    columns = choose(as_they_are, lambda: best(rows), lambda: best(ordered_integers(rows)))
    height, width = xp.shape(rows)
    positions = xp.reshape(xp.arange(height)[:, None] * width + tf.cast(columns, tf.int64), (-1,))
    positions = xp.gather(positions, xp.argsort(positions))
    return positions, xp.gather(xp.reshape(rows, (-1,)), positions)


def unique(xp: Any, body: Function, keys: Array) -> tuple[Array, Array]:
    return (*tf.unique(keys, tf.int64),) if keys.dtype in (tf.int32, tf.int64) else body(keys)
