"""Finite gradients where a formula has no value, and clear errors for bad input."""

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import recipes as r

from ..cases import data, ints

INF, NAN = np.inf, np.nan
ZEROS, EYE, ONE_TWO = np.zeros((2, 2)), np.eye(2), data([1, 2])


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (lambda x: r.bag_of_words(x, [[1, -1], [-1, -1]]), [3, 4], [0, 1]),
        (lambda w: r.bag_of_words([3.0], [[0]], weights=w, count_padding=True), [[0]], [[0]]),
        (lambda x: r.neighbor_max(x, [[1, 1], [0, 0]]), [[-2], [-2]], [[0.5], [0.5]]),
        (lambda x: r.attention(x, x, lengths=[1, 0])[0], [[2, NAN], [INF, 1]], [[1, 0], [0, 0]]),
        (lambda x: r.attention(x, [[1.0, 2]])[0], [[-INF, -INF]], [[0, 0]]),
        (lambda g: r.combine([[7.0]], g, capacity=1), [[2], [3]], [[7], [0]]),
        (r.mean_iou, ZEROS, ZEROS),
        (r.dice, ZEROS, ZEROS),
        (r.recall, ZEROS, ZEROS),
        (r.accuracy, ZEROS, ZEROS),
        (lambda x: r.predict_classes(x)[0][:, 1], [[0], [-INF]], [[0.25], [0]]),
        (lambda x: r.box_overlap(x, [0, 0, 5, 5]), [1, 1, 1, 3], [0] * 4),
        (r.inverse_max_dcg, [0, 0], [0, 0]),
        (r.gini_impurity, [0, 0], [0, 0]),
        (lambda a: r.beta_mode(a, [1, 1.5, 3]), [1, 0.5, 3], [0, 0, 1 / 8]),
        (r.dirichlet_mode, [[1, 1], [0.5, 1.5]], ZEROS),
        (lambda loc: r.student_t_mean([1, 2], loc), [3, 3], [0, 1]),
        (r.student_t_variance, [1, 2, 4, INF], [0, 0, -0.5, 0]),
        (lambda scale: r.student_t_variance([1, 2, 4], scale), [1, 1, 1], [0, 0, 4]),
        (r.ndtr, [-INF, 0, 50], [0, (2 * np.pi) ** -0.5, 0]),
        (r.softplus_inverse, [0, 1e-10, 1000, INF], [0, 1e10, 1, 1]),
        (lambda a: r.matrix_power(a, [1, 64]), [[[1e200]], [[1]]], [[[1]], [[64]]]),
        (lambda x: r.lars_step(x, x)[0], [0, 0], [0, 0]),
        (lambda x: r.lamb_step(x, x, 0, 0, 1, epsilon=1)[0], [0, 0], [0.999] * 2),
        (lambda x: r.radam_step(x, x, 0, 0, 1, beta2=0.6)[0], [0, 0], [0.999] * 2),
        (lambda t: r.linear_schedule(t, 1, 4), [0, 9], [-0.25, 0]),
    ],
)
def test_gradient_at_a_guarded_point(tf, function, at, expected):
    x = tf.constant(data(at))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    np.testing.assert_allclose(tf.convert_to_tensor(tape.gradient(y, x)), expected, atol=1e-12)


def bad(message, fn, *args, error=ValueError, **kwargs):
    return pytest.param(message, error, fn, args, kwargs, id=f"{fn.__name__}: {message}")


ROW, OTHER_ROW = sl.from_dense([[1, 0]]), sl.from_dense([[0, 1]])
BAD = [
    bad(r"Id 2 at \(0, 1\)", r.bag_of_words, EYE, ints([[0, 2]])),
    bad("Id -2", r.bag_of_words, EYE, ints([[-2]])),
    bad("default_id", r.bag_of_words, EYE, ints([[0]]), default_id=2),
    bad("documents, length", r.bag_of_words, EYE, ints([0, 1])),
    bad("padding must be a single", r.bag_of_words, EYE, ROW, padding=[0, 1], error=TypeError),
    bad("integers", r.bag_of_words, EYE, EYE, error=TypeError),
    bad("several ids", r.bag_of_words, EYE, sl.SparseTensor([[0, 0]] * 2, [0, 1], (1, 1))),
    bad("same cells", r.prune_invalid, ROW, OTHER_ROW),
    bad("stores 1 cells", r.prune_invalid, ROW, data([[1, 1]])),
    bad("no family", r.fit_glm, EYE, ONE_TWO, "gamma"),
    bad("y must have shape", r.fit_glm, EYE, data([1])),
    bad("from 0 to 1", r.fit_glm, EYE, ONE_TWO, "logistic"),
    bad("1 throughout", r.fit_glm, EYE, data([1, 1]), "logistic"),
    bad("negative", r.fit_glm, EYE, -ONE_TWO, "poisson"),
    bad(r"nan at \(1, 0\)", r.fit_glm, data([[1], [NAN]]), ONE_TWO),
    bad("l1", r.fit_glm, EYE, ONE_TWO, l1=-1),
    bad("did not converge in 1 ", r.fit_glm, EYE, ONE_TWO, max_steps=1),
    bad("100 times", r.fit_glm, sl.empty((2, 10**12)), ONE_TWO),
    bad(r"\(2, 2\) and \(3, 3\)", r.neighbor_max, EYE, np.eye(3)),
    bad("100 times", r.neighbor_max, EYE, sl.empty((10**12, 2))),
    bad("adjacency must too", r.add_top_edges, EYE, np.eye(3), 1),
    bad("k=5", r.add_top_edges, EYE, EYE, 5),
    bad("length 3", r.attention, EYE, EYE, lengths=ints([3, 1])),
    bad("one for each passage", r.attention, EYE, EYE, lengths=ints([1])),
    bad("exclude_self", r.attention, EYE, EYE, exclude_self=True),
    bad("sentinel", r.attention, EYE, EYE, sentinel=data([1, 2, 3])),
    bad("values must begin", r.attention, EYE, ONE_TWO),
    bad("100 times", r.attention, EYE, EYE, groups=ints([0, 10**12])),
    bad("row for each token", r.dispatch, data([1]), EYE),
    bad("100 times", r.dispatch, EYE, EYE, 10**12),
    bad("capacity", r.dispatch, EYE, EYE, 1.5, error=TypeError),
    bad("outputs must begin", r.combine, data([1]), EYE),
    bad("no batches", r.running_max, []),
    bad("Batch 1 has width 3", r.running_max, [ROW, sl.from_dense([[1, 2, 3]])]),
    bad("one sparse tensor", r.running_max, ROW, error=TypeError),
    bad("does not fit", r.running_max, [ROW], empty=NAN),
    bad("Id 2 at position 0 of predictions", r.confusion_matrix, ints([0]), ints([2]), 2),
    bad("Each label", r.confusion_matrix, ints([0, 1]), ints([[0], [1]]), 2),
    bad("100 times", r.confusion_matrix, ints([0]), ints([0]), 10**10),
    bad("square", r.mean_iou, data([[1, 2]])),
    bad("binary head", r.predict_classes, ONE_TWO),
    bad("probabilities", r.precision_recall_counts, ints([1]), data([NAN])),
    bad("0 or 1", r.precision_recall_counts, ints([2]), data([1])),
    bad("counts must have shape", r.precision_recall_counts, ints([1]), data([1]), ints([0])),
    bad("inside out", r.box_overlap, data([5, 5, 2, 2]), data([0, 0, 9, 9])),
    bad("4", r.box_overlap, ONE_TWO, ONE_TWO),
    bad("negative", r.inverse_max_dcg, -ONE_TWO),
    bad("negative", r.gini_impurity, -ONE_TWO),
    bad("b must be positive", r.beta_mode, ONE_TWO, 0),
    bad("broadcast", r.beta_mode, ONE_TWO, data([1, 2, 3])),
    bad("position 0", r.beta_mode, ONE_TWO, 1, strict=True),
    bad("A mode needs", r.dirichlet_mode, data([0.5, 3, 5]), strict=True),
    bad("A mean needs", r.student_t_mean, ONE_TWO, strict=True),
    bad("A variance needs", r.student_t_variance, ONE_TWO, strict=True),
    bad("real numbers", r.ndtr, np.array([1j]), error=TypeError),
    bad("negative", r.softplus_inverse, -ONE_TWO),
    bad("from 0 to 1, but is 90", r.magnitude_mask, EYE, 90),
    bad("finite", r.magnitude_mask, data([NAN]), 0.5),
    bad("one id", r.shortlist, ONE_TWO, ints([1]), 1),
    bad("Class 1 .* no examples", r.rejection_sample, ints([0]), ONE_TWO),
    bad("above 0", r.rejection_sample, ints([0]), data([0])),
    bad("100 times", r.tril_ids, ints(10**6)),
    bad("integers", r.gcd, ONE_TWO, 2, error=TypeError),
    bad(r"2\*\*63", r.gcd, ints(-(2**63)), 0),
    bad(r"2\*\*63", r.gcd, np.array([2**63], np.uint64), 2),
    bad("never reaches 1", r.collatz_steps, ints([5, 0])),
    bad("beyond int64", r.collatz_steps, ints([2**62 + 1])),
    bad("negative", r.matrix_power, EYE, -1),
    bad("square", r.matrix_power, data([[1, 2]]), 2),
    bad("too large for int64", r.matrix_power, ints([[2]]), 63),
    bad("pass their ids", r.lars_step, EYE, data([[1, 2]])),
    bad("ids=ids", r.lars_step, EYE, (ONE_TWO, ints([0, 1])), error=TypeError),
    bad("Id 2", r.lars_step, EYE, EYE, ids=ints([0, 2])),
    bad("counted from 1", r.lamb_step, EYE, EYE, 0, 0, 0),
    bad("m must too", r.lamb_step, EYE, EYE, ONE_TWO, 0, 1),
    bad("beta2", r.radam_step, EYE, EYE, 0, 0, 1, beta2=1),
    bad("above the peak", r.linear_schedule, ONE_TWO, 0.1, 10, floor=1),
    bad("warmup_steps=20", r.linear_schedule, ONE_TWO, 0.1, 10, warmup_steps=20),
]


@pytest.mark.parametrize(("message", "error", "fn", "args", "kwargs"), BAD)
def test_bad_input_is_named(run, message, error, fn, args, kwargs):
    with pytest.raises(error, match=message):
        run(fn, *args, **kwargs)


def test_a_graph_refuses_when_it_runs(tf):
    spec = [tf.TensorSpec([None], tf.float32)]
    mode = tf.function(lambda a: r.beta_mode(a, 3, strict=True), input_signature=spec)
    assert mode([3.0]).numpy().tolist() == [0.5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="A mode needs"):
        mode([3.0, 0.5])


@pytest.mark.parametrize(
    "loop",
    [
        r.collatz_steps,
        lambda x: r.gcd(x, x),
        lambda x: r.matrix_power(x, 2),
        lambda x: r.fit_glm(x, [1]),
    ],
)
def test_a_loop_says_that_it_cannot_be_traced(tf, loop):
    with pytest.raises(TypeError, match="outside tf.function"):
        tf.function(loop, autograph=False)(tf.constant([[3]]))
