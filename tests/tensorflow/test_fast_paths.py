"""Filled rows, distinct ids and ties take short ways in TensorFlow. Dense ops are the witness."""

import os

import numpy as np
import pytest
import tensorflow as tf

import sparse_lab as sl
from sparse_lab.backends.tensorflow import by_id

from ..support import NUMBERS, assert_same
from .graphs import unknown_sizes

THOROUGH = bool(os.environ.get("SPARSE_LAB_THOROUGH"))
X = tf.constant([1, 2, 2, 2, -1, 0], tf.float64)
CELLS = [[3, 1], [0, 2], [0, 1], [3, 0], [2, 2], [2, 0]]


@pytest.mark.parametrize("dtype", [*NUMBERS, "bytes"])
def test_filling_rows_of_any_rank(dtype):
    rng, fill = np.random.default_rng(0), b"long" if dtype == "bytes" else 1
    for shape in [(5,), (5, 3), (4, 2, 2), (0, 3), (0, 0)]:
        for share in (0, 0.3, 1) if THOROUGH else (0.3,):
            stored = rng.random(shape) < share
            indices = rng.permutation(np.argwhere(stored))
            values = rng.integers(1, 4, len(indices)).astype(dtype)
            empty = [row for row in range(shape[0]) if not stored[row].any()]
            cells = {(row, *[0] * (len(shape) - 1)): fill for row in empty}
            cells.update(zip(map(tuple, indices.tolist()), values.tolist(), strict=True))
            x = tf.SparseTensor(indices, sl.to(values, "tensorflow"), shape)
            y = sl.fill_empty_rows(x, fill)
            places = map(tuple, y.indices.numpy().tolist())
            assert list(zip(places, y.values.numpy().tolist(), strict=True)) == sorted(
                cells.items()
            )
            assert y.dtype == x.dtype


def of_two(op):
    def sparsely(x):
        a = tf.SparseTensor([[0], [1], [2]], x[:3], [5])
        return op(a, tf.SparseTensor([[1], [3], [4]], x[3:], [5])).values

    return sparsely


def across(reduce):
    """TensorFlow's reductions share a tie equally too."""
    return lambda x: reduce(tf.stack([[x[0], x[1], x[2], 0, 0], [0, x[3], 0, x[4], x[5]]]), 0)


JOBS = {
    "fill": (
        lambda x: sl.fill_empty_rows(tf.SparseTensor(CELLS, x, [5, 3]), 7).values,
        lambda x: tf.stack([x[2], x[1], 7, x[5], x[4], x[3], x[0], 7]),
    ),
    "maximum": (of_two(sl.maximum), across(tf.reduce_max)),
    "minimum": (of_two(sl.minimum), across(tf.reduce_min)),
    "segment_max": (
        lambda x: sl.segment_max(x, [0, 0, 0, 1, 1, 2], 3),
        lambda x: tf.stack([tf.reduce_max(x[:3]), tf.reduce_max(x[3:5]), x[5]]),
    ),
    "distinct ids": (lambda x: sl.gather(x, [0, 3, 4]), lambda x: tf.stack([x[0], x[3], x[4]])),
    "prod": (
        lambda x: sl.reduce_prod(
            tf.SparseTensor([[0, 0], [0, 1], [1, 0], [2, 1], [3, 0], [3, 1]], x, [4, 2]),
            1,
            implicit_zeros=True,
        ),
        lambda x: tf.stack([x[0] * x[1], 0 * x[2], 0 * x[3], x[4] * x[5]]),
    ),
}


def slope_of(function, upstream=None):
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.convert_to_tensor(tape.gradient(y, x, y * y if upstream is None else upstream))

    return run


def picked_from(function):
    """The gradient of a `tf.gather` arrives as slices, and not as a tensor."""
    return lambda x: tf.gather(y := function(x), tf.range(tf.size(y)))


RUNS = [(name, mode) for name in JOBS for mode in ("eager", "graph", "saved")]
QUICK = [run for run in RUNS if run[1] == "eager" or run == ("distinct ids", "saved")]


@pytest.mark.parametrize(("name", "mode"), RUNS if THOROUGH else QUICK)
def test_two_derivatives(name, mode, monkeypatch, tmp_path):
    monkeypatch.setattr(by_id, "FEW", 0)
    ours, theirs = map(picked_from, JOBS[name])
    if mode != "eager":
        ours = tf.function(ours, input_signature=[unknown_sizes(X)], autograph=False)
    if mode == "saved":
        module = tf.Module()
        module.run = ours
        tf.saved_model.save(module, str(tmp_path))
        ours = (module := tf.saved_model.load(str(tmp_path))).run
    for _ in range(2 if mode == "saved" else 3):  # a SavedModel holds no gradient of a gradient
        assert_same(ours(X), theirs(X))
        ours, theirs = slope_of(ours), slope_of(theirs)


@pytest.mark.parametrize("name", ["maximum", "minimum", "segment_max"])
def test_losers_get_nothing_of_an_infinite_gradient(name):
    ours, theirs = JOBS[name]
    ones = tf.ones_like(theirs(X))
    expected = np.where(slope_of(theirs, ones)(X) > 0, np.inf, 0)
    assert_same(slope_of(ours, ones * np.inf)(X), expected)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.complex64])
@pytest.mark.parametrize("ids", [[0, 3, 4], [3, 3, 4], []])
def test_the_gradient_of_a_gather_in_other_dtypes(ids, dtype, monkeypatch):
    monkeypatch.setattr(by_id, "FEW", 0)
    x, ids = tf.cast(X, dtype), np.array(ids, np.int64)
    slope = slope_of(lambda x: sl.gather(x, ids))(x)
    assert slope.dtype == dtype
    assert slope.numpy().tolist() == (np.bincount(ids, minlength=6) * X.numpy() ** 2).tolist()


@pytest.mark.parametrize("cell", [[0, -1], [-(2**63), 0], [0, 3], [2, 0]])
def test_a_cell_outside_the_shape_is_named(cell):
    with pytest.raises(ValueError, match="of entry 1 is outside the shape"):
        sl.fill_empty_rows(tf.SparseTensor([[1, 2], cell], [1, 2], [2, 3]), 0)
