"""Products that work in turns, against TensorFlow's dense ones."""

import os

import numpy as np
import pytest
import tensorflow as tf

import sparse_lab as sl
from sparse_lab.backends.tensorflow import products as in_tensorflow
from sparse_lab.ops import products

from ..products import cells, peaks
from ..support import assert_same

THOROUGH = bool(os.environ.get("SPARSE_LAB_THOROUGH"))  # some graphs take seconds to trace
RNG = np.random.default_rng(0)
OF_A, OF_B, PATTERN = cells(RNG, 14, (5, 4)), cells(RNG, 11, (4, 6)), cells(RNG, 17, (5, 6))
ONES = sl.coalesce(sl.ones(PATTERN, (5, 6)))


@pytest.fixture(autouse=True)
def few_at_a_time(monkeypatch):
    monkeypatch.setattr(products, "MOST_PAIRS", 5)
    monkeypatch.setattr(in_tensorflow, "MOST_GATHERED", 7)
    monkeypatch.setattr(in_tensorflow, "FEW", 0)


def densely(x):
    return tf.scatter_nd(x.indices, x.values, x.dense_shape)


def factors(u, v):
    """Their sizes are known where those of the values are."""
    given = (OF_A, u, (5, 4)), (OF_B, v, (4, 6))
    return [tf.SparseTensor(tf.constant(at)[: tf.size(x)], x, shape) for at, x, shape in given]


def sampled(a, b):
    return densely(sl.sampled_matmul(a, b, ONES))


JOBS = {
    "sparse": (
        lambda u, v: densely(sl.matmul(*factors(u, v))),
        lambda u, v: tf.matmul(*map(densely, factors(u, v))),
        [(14,), (11,)],
    ),
    "sampled": (sampled, lambda a, b: a @ b * (sl.to_dense(ONES) > 0), [(5, 3), (3, 6)]),
}


def slopes_of(function):
    def and_slopes(*data):
        with tf.GradientTape() as tape:
            tape.watch(data)
            results = tf.nest.flatten(function(*data))
            loss = sum(tf.reduce_sum(tf.sin(x / 9)) for x in results)
        return *results, *tape.gradient(loss, data)

    return and_slopes


def for_any_size(function, data):
    signature = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in data]
    return tf.function(function, input_signature=signature, autograph=False)


def drawn(shapes, dtype=np.float64):
    rng = np.random.default_rng(1)
    draws = [rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes]
    return [tf.constant(x if dtype == np.complex128 else x.real) for x in draws]


@pytest.mark.parametrize("mode", ["eager", "graph"] if THOROUGH else ["eager"])
@pytest.mark.parametrize("name", JOBS)
def test_two_derivatives(name, mode):
    ours, theirs, shapes = JOBS[name]
    data = drawn(shapes, np.complex128 if mode == "eager" else np.float64)
    twice = slopes_of(slopes_of(ours))
    found = (twice if mode == "eager" else for_any_size(twice, data))(*data)
    assert_same(found, slopes_of(slopes_of(theirs))(*data))


@pytest.mark.parametrize("name", JOBS if THOROUGH else ["sampled"])
def test_a_saved_model_has_the_gradient(name, tmp_path):
    ours, theirs, shapes = JOBS[name]
    module, data = tf.Module(), drawn(shapes)
    module.run = for_any_size(ours, data)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert_same(slopes_of(loaded.run)(*data), slopes_of(theirs)(*data))


def test_sampled_matmul_under_xla():
    _, theirs, shapes = JOBS["sampled"]
    compiled, data = tf.function(slopes_of(sampled), jit_compile=True), drawn(shapes)
    assert_same(compiled(*data), slopes_of(theirs)(*data))


def test_the_gradient_of_a_sampled_variable_holds_only_its_rows_in_use():
    a, b = tf.Variable(tf.ones((9, 4))), tf.ones((4, 2))
    with tf.GradientTape() as tape:
        values = sl.sampled_matmul(a, b, sl.ones([[7, 0], [7, 1], [2, 0]], (9, 2))).values
    slope = tape.gradient(values, a)
    assert_same((slope.indices, slope.values), (np.array([7, 2]), np.array([[2.0] * 4, [1] * 4])))


def test_memory_follows_the_result():
    found = peaks("graph", *["eager"] * THOROUGH)
    assert max(found.values()) < 25, found
