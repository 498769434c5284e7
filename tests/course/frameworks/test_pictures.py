"""Arrows for other frameworks' own functions, held against nudges in those frameworks."""

import numpy as np
import pytest

import sparse_lab as sl
from tests.views.svg import Drawing
from tests.views.witness import check_arrows, check_captions, in_a_cell

SP = "tf.SparseTensor([[0, 0], [0, 2], [2, 1], [2, 2]], {}, [3, 3])"
CALLS = {
    "tensorflow": [
        "tf.gather(m, p)",
        "tf.gather(m, p[:3], axis=1)",
        "tf.gather(params=m, indices=p, batch_dims=1)",
        "tf.gather_nd(m, [[0, 1], [3, 2]])",
        "tf.gather_nd(m, [[3], [0]])",
        "tf.gather_nd(m, [[1, 0], [1, 1], [1, 2]])",
        "tf.boolean_mask(m, p > 0)",
        "tf.scatter_nd(p[:, None], v, [4])",
        "tf.scatter_nd(p[:, None], v, [2], bad_indices_policy='IGNORE')",
        "tf.scatter_nd(p[:, None], m, [3, 3])",
        "tf.tensor_scatter_nd_update(m, [[0, 1], [3, 2]], v[:2])",
        *(
            f"tf.tensor_scatter_nd_{how}(m[:, 0], p[:, None], v)"
            for how in ("add", "sub", "max", "min")
        ),
        *(
            f"tf.math.segment_{how}(v, [0, 0, 2, 2])"
            for how in ("sum", "mean", "max", "min", "prod")
        ),
        *(
            f"tf.math.unsorted_segment_{how}(m, p - 1, 3)"
            for how in ("sum", "mean", "max", "sqrt_n")
        ),
        *(f"tf.sparse.segment_{how}(m, p, [0, 0, 0, 2])" for how in ("sum", "mean", "sqrt_n")),
        "tf.split(m, [1, 3])[1]",
        "tf.concat([v, tf.reduce_sum(m, axis=0)], 0)",
    ],
    "torch": [
        "m[p]",
        "m[p, p]",
        "v.repeat((2, 1)) + v.repeat(1, 2, 1)[0]",
        "v[p > 0]",
        "m.index_select(1, p)",
        "torch.index_select(m, 0, p)",
        "torch.gather(m, 1, p[:, None])",
        "m.gather(0, p[None, :3])",
        "torch.zeros(3, 3).double().index_add(0, p, m)",
        "torch.index_add(m, 1, p[:3], m.flip(0))",
        "v.clone().index_add_(0, p, m[:, 0])",
        "v.index_add_(0, p, m[:, 0])",
        "v.index_add(0, p, m[:, 0], alpha=-0.5)",
        "v.index_add_(0, p, m[:, 0], alpha=2)",
        "v.index_put_((p,), m[:, 0], accumulate=True)",
        "m.index_put_((p[:2], p[:2]), v[:2])",
        "m.index_put((p[:2],), v[:3])",
        "torch.index_put(m, indices=[p], values=m.flip(0), accumulate=True)",
        "v.copy_(m[:, 0])",
        "v.chunk(2)[1]",
        "torch.split(m, [1, 2], dim=1)[1]",
        "v.scatter_add(0, p, m[:, 1])",
        "m.scatter_add(1, p[:2, None], m)",
        *(f"v.scatter_reduce(0, p, m[:, 0], '{how}')" for how in ("sum", "prod", "mean", "amax")),
        "v.scatter_reduce(0, p, m[:, 0], reduce='mean', include_self=False)",
    ],
    "jax": [
        "m[p]",
        "v[p + 3]",
        "m.at[p, 1].get()",
        "jax.numpy.split(v, 2)[1]",
        *(f"v.at[p + 2].{how}(m[:, 0])" for how in ("add", "subtract", "multiply", "max", "min")),
        "v.at[p + 2].add(m[:, 0], mode='clip')",
        "m.at[p[:2], p[:2]].set(v[:2])",
        "m.at[1:3].add(m[:2])",
        "v.at[p - 1].add(m[:, 0], mode='drop', wrap_negative_indices=False)",
        "jax.ops.segment_sum(v, p * 3 - 1, 3, mode='clip')",
        "jax.numpy.bincount(p - 1, v, length=3)",
        *(f"jax.ops.segment_{how}(v, p - 1, 3)" for how in ("sum", "prod", "max", "min")),
    ],
}
QUIRKS = [
    ("tensorflow", "tf.math.unsorted_segment_max(v, p, 3)", "y[1] = the lowest finite float64"),
    ("tensorflow", "tf.math.segment_max(v, [0, 0, 2, 2])", "is empty: y[1] = 0."),
    ("tensorflow", "tf.math.unsorted_segment_sum(v, p - 1, 3)", "2 ids are out of range"),
    (
        "tensorflow",
        f"tf.sparse.reduce_max({SP.format('-v')}, 1)",
        "Row 0 stores −5 and −1, so its maximum is −1",
    ),
    (
        "tensorflow",
        f"tf.sparse.reduce_sum({SP.format('v')}, 0)",
        "Column 2 stores 1 and 7, so its sum is 8",
    ),
    ("tensorflow", f"tf.sparse.to_dense({SP.format('v')})", "goes to its coordinates"),
    (
        "tensorflow",
        f"tf.nn.embedding_lookup_sparse(v, {SP.format('p')}, None)",
        "y[0] = (3 + 5) / 2 = 4",
    ),
    ("torch", "torch.zeros(3).double().scatter_reduce(0, p, -v, 'amax')", "max(0, −1, −7) = 0"),
    (
        "torch",
        "v.scatter_reduce(0, p, -v, 'amax', include_self=False)",
        "5 that was there takes no part",
    ),
    ("torch", "v.index_add(0, p, v, alpha=-1)", "y[0] = 5 + (−1) + (−7) = −3"),
    ("jax", "jax.ops.segment_max(v, p + 1, 3, mode='clip')", "The id 3 is out of range, and 2 is"),
    ("jax", "v[p + 7]", "The id 7 is out of range, and 3 is used in its place"),
    ("jax", "jax.ops.segment_max(v, p, 3)", "y[1] = −∞"),
]


def function(framework, call):
    module = pytest.importorskip(framework, reason=f"{framework} is not installed here")
    convert = (
        getattr(module, "numpy", module).asarray
        if framework == "jax"
        else getattr(module, "tensor" if framework == "torch" else "constant")
    )
    source = f"def f(v, m, p):\n    v, m, p = to(v), to(m), to(p)\n    y = {call}\n    return y"
    name = "tf" if framework == "tensorflow" else framework
    return in_a_cell(source, to=convert, **{name: module})


def arguments():
    m = np.array([[9.0, 2, 4], [6, 8, 11], [2.5, 12, 10], [13, 0.5, 14]])
    return {"v": np.array([5.0, 1, 3, 7]), "m": m, "p": np.array([2, 0, 2, 0])}


@pytest.mark.parametrize(
    ("framework", "call"), [(f, c) for f, calls in CALLS.items() for c in calls]
)
def test_arrows_lead_where_nudges_go(framework, call):
    chooses = "max" in call or "min" in call
    explanation = check_arrows(function(framework, call), arguments(), "vm", exactly=not chooses)
    check_captions(explanation.steps)
    assert any(Drawing(step.svg).arrows for step in explanation.steps)


@pytest.mark.parametrize(("framework", "call", "sentence"), QUIRKS)
def test_each_framework_gives_its_own_answer(framework, call, sentence):
    steps = sl.explain(function(framework, call), **arguments()).steps
    check_captions(steps)
    assert sentence in " ".join(step.caption for step in steps)
    assert Drawing(steps[-2].svg).arrows


UNKNOWN_FORMS = [
    ("tensorflow", "tf.boolean_mask(v, p * 0 + 1)"),
    (
        "tensorflow",
        "tf.sparse.to_dense(tf.SparseTensor([[0], [0]], v[:2], [2]), validate_indices=False)",
    ),
    ("torch", "v + v.add_(1)"),
    ("torch", "v; y[0], y[1] = y[1], y[0]"),  # each cell is a view, so this is no swap
    ("jax", "v.at[p + 2].add(v, mode=jax.lax.GatherScatterMode.CLIP)"),
]


@pytest.mark.parametrize(("framework", "call"), UNKNOWN_FORMS)
def test_a_form_that_no_rule_knows_gets_no_arrows(framework, call):
    steps = sl.explain(function(framework, call), **arguments()).steps[1:-1]
    assert [step for step in steps if step.data.output.name == "y"][-1].arrows == []


def test_a_variable_with_no_axes_can_change_under_another_name():
    fn = function("tensorflow", "z = tf.Variable(v[0]); z.assign(v[1])")
    assert sl.explain(fn, **arguments()).steps[-2].caption == "Now y is 1."


@pytest.mark.parametrize("v", [[5.0, 1, 3, 7], [0.0] * 4], ids=["other", "equal"])
@pytest.mark.parametrize(
    "lines",
    [
        "v[0]; v[0] = v[1]",
        "v[2]; v[1:] = v[:3].clone()",
        "v; w = v[0]; w += v[1]",
        "v; w = v[2:]; w.copy_(v[:2])",
    ],
)
def test_a_write_shows_in_a_view_whatever_value_it_brings(lines, v):
    check_arrows(function("torch", lines), arguments() | {"v": np.array(v)}, "v")


def test_a_framework_function_itself_can_be_explained():
    import tensorflow as tf

    step = sl.explain(tf.gather, tf.constant([5, 7]), [1, 1]).steps[1]
    assert step.arrows == [(("params", (1,)), ("result", (at,))) for at in (0, 1)]


def test_a_traced_tensor_can_still_grow():
    fn = function("torch", "torch.empty(0).double(); torch.index_select(v, 0, p, out=y)")
    explanation = sl.explain(fn, **arguments())
    assert explanation.result.tolist() == fn(**arguments()).tolist()
    assert len(explanation.result.resize_(50)) == 50
