"""Inside tf.function, forward and backward, against TensorFlow's own ops adding in float64.

Where TensorFlow's op has no gradient, both run forward only.
"""

import functools
import re
import time

import numpy as np
import tensorflow as tf

import sparse_lab as sl

from . import measure

LIMIT, WIDTH = 1.3, 32


def wide(x):
    return tf.cast(x, tf.float64)


def by_id(random, size):
    """Each case is a name, our function, TensorFlow's, the float inputs and the other inputs."""
    for columns in ((), (WIDTH,)):
        length = size // 8 if columns else size
        n, shape = length // 20, "rows" if columns else "numbers"
        x = tf.constant(random.uniform(0.5, 1.5, (length, *columns)), tf.float32)
        shuffled = tf.constant(random.integers(0, n, length))
        for order, ids in (("random", shuffled), ("sorted", tf.sort(shuffled))):

            def native(kind, x, ids, n=n, order=order):
                x = x if kind in ("max", "min") else wide(x)
                if order == "sorted":
                    return getattr(tf.math, f"segment_{kind}")(x, ids)
                return getattr(tf.math, f"unsorted_segment_{kind}")(x, ids, n)

            for kind in ("sum", "mean", "max", "min", "prod"):
                op, theirs = getattr(sl, f"segment_{kind}"), functools.partial(native, kind)
                name = f"segment_{kind}, {shape}, {order}"
                yield name, functools.partial(op, num_segments=n), theirs, [x], [ids]
                if kind == "sum":
                    made = sl.Segments(ids, n)
                    yield (
                        f"{name} Segments",
                        lambda x, _, s=made, op=op: op(x, s),
                        theirs,
                        [x],
                        [ids],
                    )
        yield f"gather, {shape}", sl.gather, lambda x, i: tf.gather(wide(x), i), [x[:n]], [shuffled]
    ids = tf.constant(random.integers(0, size // 20, size))
    yield (
        "segment_count",
        sl.segment_count,
        lambda i: tf.math.bincount(i, dtype=tf.int64),
        [],
        [ids],
    )
    yield "unique", sl.unique, lambda i: tuple(tf.unique(i, tf.int64)), [], [ids]
    lengths = tf.constant(random.integers(0, 40, size // 20))
    native = lambda n: tf.ragged.row_splits_to_segment_ids(tf.pad(tf.cumsum(n), [[1, 0]]))  # noqa: E731
    yield "ids_from_lengths", sl.ids_from_lengths, native, [], [lengths]


def bags(random, size):
    length, n, words = size // 4, size // 80, size // 50
    table = tf.constant(random.normal(size=(words, WIDTH)), tf.float32)
    ids = [tf.constant(random.integers(0, words, length)), tf.sort(random.integers(0, n, length))]
    for combine, name in (("sum", "sum"), ("mean", "mean"), ("sqrtn", "sqrt_n")):
        native = getattr(tf.sparse, f"segment_{name}")
        yield (
            f"embedding_bag, {combine}",
            functools.partial(sl.embedding_bag, num_bags=n, combine=combine),
            lambda table, i, b, native=native: native(wide(table), i, b, n),
            [table],
            ids,
        )

    def lookup(table, weights, i, b):
        cells = tf.SparseTensor(tf.stack([b, i], 1), wide(weights), (n, words))
        return tf.sparse.sparse_dense_matmul(cells, wide(table))

    def sparse_lookup(table, i, b):
        used, i = tf.unique(i)
        return tf.sparse.segment_sum(wide(tf.gather(table, used)), i, b, n)

    weights = tf.constant(random.random(length), tf.float32)
    ours = functools.partial(sl.embedding_bag, num_bags=n)
    weighted = lambda table, w, i, b: ours(table, i, b, weights=w)  # noqa: E731
    yield "embedding_bag, weights", weighted, lookup, [table, weights], ids
    yield "embedding_bag, a variable", ours, sparse_lookup, [tf.Variable(table)], ids
    yield "gather, a variable", sl.gather, tf.gather, [tf.Variable(table)], ids[:1]


def sparse(random, size):
    side = int((8 * size) ** 0.5)
    dense, other = (
        tf.constant(random.random((side, side)) * (random.random((side, side)) < 1 / 8), tf.float32)
        for _ in range(2)
    )
    a, b = tf.sparse.from_dense(dense), tf.sparse.from_dense(other)
    order = random.permutation(len(a.values))
    shuffled = tf.SparseTensor(tf.gather(a.indices, order), tf.gather(a.values, order), a.shape)
    mask, s = tf.constant(random.random(len(order)) < 0.5), tf.sparse

    def in_float64(x):
        return x.with_values(wide(x.values))

    def product(x, y):
        return s.sparse_dense_matmul(in_float64(x), wide(y))

    def row_sums(x):
        return tf.math.segment_sum(wide(x.values), x.indices[:, 0])

    def top_k(x):
        return tf.math.top_k(x, 10).values

    def row_maxima(x):
        return tf.math.segment_max(x.values, x.indices[:, 0])

    yield "matmul, a vector", sl.matmul, product, [a, dense[:, :1]], []
    yield "matmul, a matrix", sl.matmul, product, [a, dense[:, :8]], []
    yield "add", sl.add, s.add, [a, b], []
    yield "maximum", sl.maximum, s.maximum, [], [a, b]
    yield "minimum", sl.minimum, s.minimum, [], [a, b]
    yield (
        "reduce_sum",
        lambda x: sl.reduce_sum(x, 1),
        lambda x: s.reduce_sum(in_float64(x), 1),
        [a],
        [],
    )
    yield "reduce_sum, against segment_sum", lambda x: sl.reduce_sum(x, 1), row_sums, [a], []
    yield "reduce_max", lambda x: sl.reduce_max(x, 1), lambda x: s.reduce_max(x, 1), [], [a]
    yield "reduce_max, against segment_max", lambda x: sl.reduce_max(x, 1), row_maxima, [a], []
    yield "softmax", sl.softmax, lambda x: s.softmax(in_float64(x)), [a], []
    yield "coalesce, in order", sl.coalesce, s.reorder, [a], []
    yield "coalesce, shuffled", sl.coalesce, s.reorder, [shuffled], []
    yield "to_dense", sl.to_dense, s.to_dense, [a], []
    yield "from_dense", sl.from_dense, s.from_dense, [dense], []
    yield "top_k", lambda x: sl.top_k(x, 10), top_k, [dense[: side // 8]], []
    yield "retain", sl.retain, s.retain, [a], [mask]
    yield "transpose", sl.transpose, s.transpose, [a], []
    yield "reshape", lambda x: sl.reshape(x, (1, -1)), lambda x: s.reshape(x, (1, -1)), [a], []
    yield "concat", lambda *xs: sl.concat(xs), lambda *xs: s.concat(0, list(xs)), [], [a, b]
    yield (
        "fill_empty_rows",
        lambda x: sl.fill_empty_rows(x, 1),
        lambda x: s.fill_empty_rows(x, 1)[0],
        [a],
        [],
    )


def values_of(x):
    return x.values if isinstance(x, tf.SparseTensor) else x


def step(function, floats, others):
    """A call of one graph that gives the result, and the gradient of its squares."""

    @tf.function(autograph=False)
    def graph(floats, others):
        with tf.GradientTape() as tape:
            tape.watch(sources := [values_of(x) for x in floats])
            result = function(*floats, *others)
            if not floats:
                return result
            y = tf.cast(values_of(result), tf.float32)
        gradients = zip(tape.gradient(y, sources, y), sources, strict=True)
        dense = [g if isinstance(x, tf.Variable) else tf.convert_to_tensor(g) for g, x in gradients]
        return result if isinstance(result, tf.SparseTensor) else y, dense

    return functools.partial(graph, floats, others)


def cpu_seconds(calls, rounds):
    """The least CPU time of each call, which a busy machine disturbs less than the clock."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.process_time()
            call()
            times[name].append(time.process_time() - start)
    return {name: min(values) for name, values in times.items()}


def rows(options):
    random, size = np.random.default_rng(options.seed), int(10**6 * (options.scale or 1))
    for family in (by_id, bags, sparse):
        for name, ours, theirs, floats, others in family(random, size):
            if not re.search(options.only, name):
                continue
            calls = {"ours": step(ours, floats, others), "theirs": step(theirs, floats, others)}
            cpu = cpu_seconds(calls, options.rounds + 1)  # the first round traces
            clock = measure.medians(calls, options.rounds, budget=0.05)
            ratio = clock["ours"] / clock["theirs"]
            shown = f"**{ratio:.2f}**" if ratio > LIMIT else f"{ratio:.2f}"
            yield [
                name,
                *map(measure.ms, clock.values()),
                shown,
                f"{cpu['ours'] / cpu['theirs']:.2f}",
            ]


def main(options):
    header = [
        "inside tf.function",
        "sparse_lab, ms",
        "TensorFlow, ms",
        "ratio",
        "ratio of CPU time",
    ]
    measure.print_table(header, rows(options))
