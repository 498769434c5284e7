"""Arguments that a call changes in place, and lists that TensorFlow packs into one tensor."""

import numpy as np
import pytest

import sparse_lab as sl
from tests.views.witness import check_arrows, check_captions, in_a_cell


@pytest.mark.parametrize(
    "line", ["x[0], x[1] = x[1], x[0]", "u = x; u[1:] += y[1:]", "x.sort()", "x[0] -= y[1]"]
)
def test_the_last_picture_says_that_a_changed_argument_is_shown_as_it_came(line):
    f = in_a_cell(f"def f(x, y):\n    {line}\n    return x")
    last = sl.explain(f, np.array([7.0, 3.0, 5.0]), np.ones(3)).steps[-1]
    assert last.data.inputs[0].data.tolist() == [7, 3, 5]
    assert last.caption.endswith("It changed x in place: the picture shows what was passed in.")


def test_a_swap_is_noted_once_beside_its_line():
    f = in_a_cell("def f(x):\n    x[0], x[1] = x[1], x[0]\n    return x")
    assert sl.explain(f, np.array([7, 3])).steps[-1].svg.count("x = [3, 7]") == 1


@pytest.mark.parametrize(
    "call",
    [
        "tf.tensor_scatter_nd_update(m, [[1]], [v])",
        "tf.tensor_scatter_nd_add(m, [[1], [1]], updates=[v, m[0]])",
        "tf.tensor_scatter_nd_update(m, [[i, 2], [0, 0]], [v[2], v[0]])",
        "tf.scatter_nd([[i], [0]], [v, v], [3, 3])",
        "tf.gather([v, m[0]], [1, 1, 0])",
        "tf.gather_nd(m, [[i, 0], [0, i]])",
        "tf.math.unsorted_segment_sum([v, m[0], m[1]], [i, 0, i], 2)",
    ],
)
def test_a_list_of_tensors_has_arrows(call):
    tf = pytest.importorskip("tensorflow", reason="the lists are TensorFlow's")
    lines = ["m = tf.constant(a)", "v = tf.constant(b)", "i = tf.constant(1)", f"return {call}"]
    f = in_a_cell("\n    ".join(["def f(a, b):", *lines]), tf=tf)
    arguments = {"a": np.array([[1.0, 4, 9], [13, 6, 2]]), "b": np.array([10.0, 20, 35])}
    check_arrows(f, arguments, ["a", "b"])
    check_captions(sl.explain(f, **arguments).steps)
