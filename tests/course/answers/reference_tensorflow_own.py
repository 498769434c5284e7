import numpy as np
import tensorflow as tf

import sparse_lab as sl
from tests.course.answers import right, wrong


@right("drop_short_rows")
def _(rows, k):
    return rows.filter(lambda row: tf.shape(row.indices)[0] > k - 1)


@wrong("drop_short_rows", says="exactly k entries")
def _(rows, k):
    return rows.filter(lambda row: tf.size(row.values) > k)


@wrong("drop_short_rows", says="counts missing cells too")
def _(rows, k):
    return rows.filter(lambda row: row.dense_shape[0] >= k)


@right("look_up_in_shards")
def _(shards, ids):
    return [shards[i % len(shards)][i // len(shards)] for i in ids]


@wrong("look_up_in_shards", says="dealt out like cards")
def _(shards, ids):
    return sl.gather(np.vstack(shards), ids)


@wrong("look_up_in_shards", says="grouped by shard")
def _(shards, ids):
    k = len(shards)
    return np.vstack([shard[ids[ids % k == s] // k] for s, shard in enumerate(shards)])


@right("join_stored_words")
def _(x):
    return [b" ".join(filter(None, row)) for row in tf.sparse.to_dense(x).numpy()]


@wrong("join_stored_words", says="spare spaces")
def _(x):
    return [b" ".join(row) for row in tf.sparse.to_dense(x).numpy()]


@wrong("join_stored_words", says="have vanished")
def _(x):
    rows = x.indices[:, 0]
    return tf.strings.unsorted_segment_join(x.values, rows, max(rows, default=-1) + 1, " ")
