"""Exercises of lesson 17, Beyond one machine."""

import functools

import numpy as np
import tensorflow as tf

import sparse_lab as sl
from sparse_lab.course import Wrong, exercise


def some_matrix(rng, rows, width, low=-9):
    return sl.from_dense(
        rng.integers(low, 10, (rows, width)) * (rng.random((rows, width)) < 0.5) * 1.0
    )


def some_batches(rng, size):
    width = size // 4 + 2
    return tuple(some_matrix(rng, rng.integers(1, 4), width) for _ in range(size // 3 + 1)), width


def read_once(answer, batches, width):
    return answer(iter(batches), width)


def ignores_the_negative(batches, width):
    """A reading of -5 has the size 5. You looked only for the largest positive one."""
    return np.max([sl.to_dense(batch).max(axis=0, initial=0) for batch in batches], axis=0)


def keeps_the_last_batch(batches, width):
    """This is the answer for the last batch alone. Merge each batch with the summary so far."""
    *_, last = batches
    return np.abs(sl.to_dense(last)).max(axis=0)


@exercise(
    cases=[((sl.from_dense([[-5.0, 2, 0]]), sl.from_dense([[3.0, 1, 0]])), 3), ((), 2)],
    random=some_batches,
    run=read_once,
    mistakes=[ignores_the_negative, keeps_the_last_batch],
    banned=["sl.recipes.running_*"],
    hints=[
        "No size is below 0, so here it is right to start from `np.zeros(width)`.",
        "An entry's id is its column, `batch.indices[:, 1]`. Take a `sl.segment_max` of the sizes, "
        "and merge with `np.maximum`.",
    ],
)
def streamed_magnitudes(batches, width):
    largest = np.zeros(width)
    for batch in batches:
        here = sl.segment_max(np.abs(batch.values), batch.indices[:, 1], width)
        largest = np.maximum(largest, here)
    return largest


def averages_the_means(batches, width):
    """This is a mean of means, in which a batch with one entry counts as much as one with many.
    Keep totals and counts, and divide once at the end."""
    return np.mean([sl.reduce_mean(batch, axis=0) for batch in batches], axis=0)


def counts_the_gaps(batches, width):
    """You divided by the number of rows, so missing cells counted as zeros."""
    return np.concatenate([sl.to_dense(batch) for batch in batches]).mean(axis=0)


def reads_twice(batches, width):
    """All zeros: did you loop over the stream twice? It can be read only once."""
    return np.zeros(width)


@exercise(
    cases=[((sl.from_dense([[1.0, 0, 0], [3, 4, 0]]), sl.from_dense([[8.0, 0, 0]])), 3), ((), 2)],
    random=some_batches,
    run=read_once,
    mistakes=[averages_the_means, counts_the_gaps, reads_twice],
    hints=[
        "Means do not merge, but totals do, and so do counts. Keep one array of each.",
        "Use `sl.reduce_sum` and `sl.reduce_count` with `axis=0`, and `sl.safe_divide` at the end.",
    ],
)
def streamed_mean(batches, width):
    total, count = np.zeros(width), np.zeros(width)
    for batch in batches:
        total += sl.reduce_sum(batch, axis=0)
        count += sl.reduce_count(batch, axis=0)
    return sl.safe_divide(total, count)


def some_replicas(rng, size):
    n = size // 3 + 2
    lengths = rng.integers(1, 5, size // 6 + 2)
    rows = tuple(rng.integers(-9, 10, (length, 2)) * 1.0 for length in lengths)
    ids = tuple(rng.integers(0, n, length) for length in lengths)
    return rows, ids, rng.integers(1, 6, len(lengths)), n


def adds_the_means(rows, ids, examples, n):
    """You added the replicas' means, which makes the step too long. Weigh each by its share of
    the examples."""
    return sl.segment_sum(np.concatenate(rows), np.concatenate(ids), n)


def replicas_count_equally(rows, ids, examples, n):
    """Every replica got the same say, but some saw more examples than others."""
    return adds_the_means(rows, ids, examples, n) / len(rows)


@exercise(
    cases=[
        (
            (np.array([[4.0]]), np.array([[8.0], [4.0]])),
            (np.array([0]), np.array([0, 1])),
            [3, 1],
            3,
        )
    ],
    random=some_replicas,
    mistakes=[adds_the_means, replicas_count_equally],
    hints=[
        "A replica that saw 3 of 4 examples has the weight 3/4. Scale its rows by that.",
        "Join the scaled rows, and the ids, with `np.concatenate`. Then take a segment sum.",
    ],
)
def merge_replica_gradients(rows, ids, examples, n):
    shares = examples / examples.sum()
    scaled = [part * share for part, share in zip(rows, shares, strict=True)]
    return sl.segment_sum(np.concatenate(scaled), np.concatenate(ids), n)


def some_request(rng, size):
    width = size // 4 + 2
    table = rng.integers(-9, 10, (width + 1, 2)) * 1.0
    return some_matrix(rng, size // 2 + 1, width, low=1), table[1:], table[0]


@functools.cache
def traced(fn):
    """`fn` as a graph that does not know the batch size, as in an export."""
    dense = [tf.TensorSpec([None] * rank, tf.float64) for rank in (2, 1)]
    signature = [tf.SparseTensorSpec([None, None], tf.float64), *dense]
    return tf.function(lambda *args: fn(*args), input_signature=signature, autograph=False)


def in_a_graph(answer, x, table, default):
    args = [sl.to(arg, "tensorflow") for arg in (x, table, default)]
    try:
        result = traced(answer)(*args)
    except (AttributeError, NotImplementedError) as error:
        if "numpy" not in str(error):
            raise
        raise Wrong(
            "In a graph a tensor has no numbers yet, so NumPy cannot read it. Use `sl` and `tf`."
        ) from None
    answer(*args)  # a cached graph runs no Python, which would hide a call to the solution
    return result


def loses_the_last_rows(x, table, default):
    """Empty rows at the end have vanished. While tracing, `x.shape[0]` is None: take the number
    of rows from `x.dense_shape[0]`."""
    return exportable_bags(x, table, default)[: tf.reduce_max(x.indices[:, 0]) + 1]


def has_no_default(x, table, default):
    """An empty row got zeros. It should get `default`."""
    return exportable_bags(x, table, 0 * default)


def zeros_mean_empty(x, table, default):
    """A row whose mean happens to be 0 got the default. Empty means a count of 0."""
    means = has_no_default(x, table, default)
    return tf.where(means == 0, default, means)


@exercise(
    cases=[
        (sl.from_dense([[1.0, 3], [0, 0]]), [[4.0], [8.0]], [-1.0]),
        (sl.from_dense([[0.0, 0], [2, 2]]), [[4.0], [-4.0]], [7.0]),
    ],
    random=some_request,
    run=in_a_graph,
    mistakes=[loses_the_last_rows, has_no_default, zeros_mean_empty],
    hints=[
        'Start as `scores_of` does, with `n = x.dense_shape[0]`, and add `combine="mean"`.',
        "`sl.segment_count(rows, n) == 0` marks the empty rows. Give it a second axis with "
        "`[:, None]`, and choose with `sl.where`.",
    ],
)
def exportable_bags(x, table, default):
    rows, columns, n = x.indices[:, 0], x.indices[:, 1], x.dense_shape[0]
    means = sl.embedding_bag(table, columns, rows, n, weights=x.values, combine="mean")
    is_empty = sl.segment_count(rows, n) == 0
    return sl.where(is_empty[:, None], default, means)
