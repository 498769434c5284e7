"""A loaded SavedModel has its gradients also where they lie in a branch or a loop."""

import os

import pytest
import tensorflow as tf

import sparse_lab as sl

from ..support import assert_same
from .test_products import OF_A, densely, drawn, for_any_size, slopes_of


def matrix(u):
    return tf.SparseTensor(tf.constant(OF_A)[: tf.size(u)], u, (5, 4))


def in_a_loop(reduce):
    def run(u):
        def step(turn, total):
            return turn + 1, total + tf.reduce_sum(reduce(u * tf.cos(total), OF_A[:, 0] % 2, 2))

        return tf.while_loop(lambda turn, _: turn < 2, step, (0, u[0]))[1]

    return run


def with_itself(combine):
    return lambda u: densely(combine(matrix(u), matrix(tf.cos(u))))


def with_its_dense_self(combine):
    return lambda u: combine(densely(matrix(u)), densely(matrix(tf.cos(u))))


JOBS = {
    "matmul": (
        lambda u: sl.matmul(matrix(u), u[:4, None]),
        lambda u: densely(matrix(u)) @ u[:4, None],
    ),
    "add": (with_itself(sl.add), with_its_dense_self(tf.add)),
    "maximum": (with_itself(sl.maximum), with_its_dense_self(tf.maximum)),
    "max in a loop": (in_a_loop(sl.segment_max), in_a_loop(tf.math.unsorted_segment_max)),
    "prod in a loop": (in_a_loop(sl.segment_prod), in_a_loop(tf.math.unsorted_segment_prod)),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_gradient_survives_loading(name, tmp_path):
    if name != "add" and not os.environ.get("SPARSE_LAB_THOROUGH"):
        pytest.skip("it takes a second to save and load: set SPARSE_LAB_THOROUGH=1")
    ours, theirs = JOBS[name]
    module, data = tf.Module(), drawn([(len(OF_A),)])
    module.run = for_any_size(ours, data)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert_same(slopes_of(loaded.run)(*data), slopes_of(theirs)(*data))
