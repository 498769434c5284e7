"""Ordinary functions about which a picture once said something false."""

import itertools
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparse_lab as sl
from tests.views.svg import Drawing
from tests.views.witness import check_arrows, check_captions, in_a_cell

V = np.array([5.0, 1, 3])


def told(body, **arguments):
    source = f"def f({', '.join(arguments)}):\n    " + body.replace("\n", "\n    ")
    helper = "def add_to(groups, k, x):\n    groups[k].append(x)\n"
    helper += "def bump(x):\n    x += 1\n"
    explanation = sl.explain(in_a_cell(f"import collections\n{helper}{source}"), **arguments)
    assert explanation.error is None
    check_captions(explanation.steps)
    assert all(Drawing(step.svg).arrows is not None for step in explanation.steps)
    return explanation


def frame():
    return pd.DataFrame({"k": ["x", "y", "x"], "v": [1, 2, 4]})


SENTENCES = {
    "m[0, 2] = 9\nreturn m": ({"m": sparse.lil_array(np.eye(3))}, "with 4 stored entries"),
    "add_to(g, 'a', 7)": ({"g": {"a": [1], "b": [2]}}, "g['a'] is [1, 7]"),
    "v[v > 2][0] = 99": ({"v": V}, "v[v > 2] is a copy, so v does not change"),
    "w = v[1:]\nw[0] = 9": ({"v": V.copy()}, "v and w share their memory"),
    "out = np.zeros(3)\nnp.add.at(out, [0, -1, 2], v)": ({"v": V}, "id −1 counts from the end"),
    "out = np.zeros(1, int)\nnp.add.at(out, [0, 0], v)": (
        {"v": np.array([0.5, 0.7])},
        "0.5 + 0.7 = 1.2, but int64 cuts off fractions, so out[0] = 0",
    ),
    "y = v + v": ({"v": np.uint8([200])}, "200 + 200 = 400, but uint8 cannot hold that"),
    "out = collections.defaultdict(int)\nout['k'] += v[0]": ({"v": V}, "out['k'] = 5. The key"),
    "if a == 0 and b > 4:\n    a = 2": ({"a": 1, "b": 5}, "1 == 0 is False"),
    "y = z * z": ({"z": np.array([1 + 2j])}, "(1+2j) × (1+2j) = −3+4j"),
    "y = t[1] - t[0]": ({"t": np.array([0, 3], "M8[D]")}, "= 3 days"),
    "y = (-a) ** 2": ({"a": 7}, "y = (−7) ** 2 = 49"),
    "y = d.groupby('k')['v'].sum()": ({"d": frame()}, "{x: 5, y: 2}"),
    "d.loc[d.v > 1, 'v'] = 0": ({"d": frame()}, "d['v'] is {0: 1, 1: 0, 2: 0}"),
    "m = [[0] * 2] * 2\nm[0][1] = v[0]": ({"v": V}, "m is [[0, 5], [0, 5]]"),
    "v[0], v[1] = v[1], v[0]": ({"v": V.copy()}, "v[0] is 1, and comes from v[1]"),
}


@pytest.mark.parametrize("body", SENTENCES)
def test_the_caption_says_what_happened(body):
    arguments, sentence = SENTENCES[body]
    assert sentence in " ".join(step.caption for step in told(body, **arguments).steps)


def test_a_product_in_a_loop_reads_the_cells_that_its_ids_name():
    body = "out = np.zeros(3)\nfor k in range(3):\n    out[rows[k]] += vals[k] * x[cols[k]]"
    first = told(body, rows=[2, 0, 1], cols=[1, 2, 0], vals=V, x=V * 10).steps[2]
    assert first.arrows == [(("vals", (0,)), ("out", (2,))), (("x", (1,)), ("out", (2,)))]
    assert sorted(start.text for start, *_ in Drawing(first.svg).arrows) == ["10", "5"]


def test_arrows_into_a_matrix_end_at_their_cells():
    step = told("out = np.zeros((3, 3))\nout[r, c] = x", r=[0, 2, 2], c=[1, 0, 2], x=V).steps[2]
    assert sorted((a.text, b.text) for a, b, _ in Drawing(step.svg).arrows) == [
        (t, t) for t in "135"
    ]


def test_a_variable_keeps_what_it_read_after_its_array_changes():
    body = "out = np.zeros(1)\nfirst = v[0]\nv[0] = v[1]\nout[0] = first"
    last = told(body, v=V.copy()).steps[4]
    assert last.arrows == [(("first", ()), ("out", (0,)))] and "v[0]" not in last.caption


def test_equal_numbers_are_not_the_same_array():
    body = "total = sl.segment_sum(v, ids)\ny = w[ids]\nz = total[ids]"
    *_, other, own, _ = told(body, v=V, ids=np.array([0, 1, 0]), w=np.array([8.0, 1])).steps
    assert "own segment" in own.caption and "own segment" not in other.caption


def test_pointing_at_a_total_in_the_last_step_lights_its_entries():
    last = Drawing(told("paid = sl.segment_sum(v, [1, 0, 1])\nreturn paid", v=V).steps[-1].svg)
    assert "h1" in last.strip("result")[1].classes
    assert ["f1" in cell.classes for cell in last.strip("v")] == [True, False, True]


def test_the_still_is_about_the_largest_segment_and_shows_them_all():
    explanation = sl.explain(sl.segment_sum, [1, 2, 3, 4], [0, 1, 1, 2])
    assert "2 + 3 = 5" in Drawing(explanation.svg).words
    assert Drawing(explanation.svg).texts("result") == ["1", "5", "4"]


CELLS = [[0, 0], [0, 2], [1, 1]]
UNOPENED = [
    "sl.reduce_mean(x, axis=1, implicit_zeros=True)",
    "sl.reduce_sum(x, axis=0)",
    "sl.to_dense(x)",
    "sl.retain(x, np.array([True, False, True])).values",
    "sl.put(x, sl.SparseTensor([[0, 2], [1, 0]], [8.0, 9], (2, 3))).values",
    "sl.embedding_bag(x.values, [2, 0, 2], [1, 1, 0], weights=x.values, combine='sum')",
]


@pytest.mark.parametrize("call", UNOPENED)
def test_an_op_has_arrows_without_being_opened(call):
    def nudged(values):
        return fn(sl.SparseTensor(CELLS, values, (2, 3)))

    fn = in_a_cell(f"def f(x):\n    y = {call}\n    return y")
    explanation = sl.explain(fn, sl.SparseTensor(CELLS, V, (2, 3)))
    step = [step for step in explanation.steps if Drawing(step.svg).arrows][-1]
    shape = np.shape(explanation.result)
    changed = {
        (k, at)
        for k in range(3)
        for at in np.ndindex(shape)
        if nudged(V + np.eye(3)[k])[at] != nudged(V)[at]
    }
    assert {(a[1][0], b[1]) for a, b in step.arrows if a[0] == "x.values"} == changed


@pytest.mark.parametrize(
    "call",
    [
        "np.add.reduceat(v, [2, 0, 1])",
        "np.add.reduceat(v, [0, 2, 2, 1])",
        "np.unique(v)",
        "np.sort(v)",
    ],
)
def test_numpy_calls(call):
    check_arrows(in_a_cell(f"def f(v):\n    return {call}"), {"v": V}, "v")


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_offsets_point_at_the_entries_where_lines_start(form):
    x = form(np.array([[0, 7, 8], [0, 0, 0], [9, 0, 6]]))
    drawing = Drawing(sl.show(x).svg)
    stored = drawing.strip("column" if x.format == "csr" else "row")
    assert [stored.index(end) for _, end, _ in drawing.arrows] == x.indptr.tolist()
    assert [start.text for start, *_ in drawing.arrows] == [str(at) for at in x.indptr]
    assert "showing" not in drawing.words


def test_messages_travel_along_the_edges_of_a_graph():
    body = "messages = x[senders] * 2\nreturn sl.segment_sum(messages, receivers, 3)"
    ids = {"senders": np.array([1, 2, 0, 0]), "receivers": np.array([0, 0, 2, 0])}
    drawing = Drawing(told(body, x=V, **ids).as_graph().svg)
    nodes = [cell for cell in drawing.cells[:7] if cell.height == 30]
    edges = [(nodes.index(a), nodes.index(b)) for a, b, _ in drawing.arrows[:4]]
    assert edges == list(zip(*ids.values(), strict=True))
    assert [cell.text for cell in drawing.cells[:7]] == ["2", "6", "10", "10", "18", "0", "10"]
    with pytest.raises(ValueError, match="No messages are passed"):
        sl.explain(sl.segment_sum, V, [0, 1, 2]).as_graph()


@pytest.mark.parametrize("seed", range(10))
def test_no_message_covers_another_or_a_node(seed):
    rng = np.random.default_rng(seed)
    x = np.arange(rng.integers(3, 7))
    loops = [0, 0, *x[1:]]
    senders, receivers = (np.append(loops, rng.choice(x, 5)) for _ in "ab")
    fn = in_a_cell("def f(x, s, r):\n    return sl.segment_sum(x[s], r, len(x))")
    cells = Drawing(sl.explain(fn, x, senders, receivers).as_graph().svg).cells
    for a, b in itertools.combinations(cells[: len(senders) + len(x)], 2):
        (left, right), (top, bottom) = (sorted([a, b], key=attrgetter(at)) for at in "xy")
        assert left.x + left.width <= right.x or top.y + top.height <= bottom.y


RECORDS = np.array([(1, 2.0), (1, 3.0)], [("k", int), ("v", float)])
FALSEHOODS = {
    "bump(v.copy())": ({"v": V}, ", v is [6"),
    "v.copy()[0] = 9": ({"v": V}, "v[0] = 9"),
    "list(v).append(9)": ({"v": [1, 2]}, "v[2] = 9"),
    "m[0], m[1] = m[1], m[0]": ({"m": np.eye(2)}, "read before anything is written"),
    "r['v'][0] = 7": ({"r": RECORDS}, "is a copy"),
    "v[:0][:] = 7": ({"v": V}, "is a copy"),
    "p = {'a': v, 'b': v * 2}\np['b'] += 1": ({"v": V}, "the write shows in both"),
    "k = list(d)": ({"d": {0: 0, 1: 1}}, "gets the values of d"),
    "first = v[0]\ndel v[0]\ny = first + 1": ({"v": [1, 2]}, "v[0] is 1, so y"),
}


@pytest.mark.parametrize("body", FALSEHOODS)
def test_the_caption_does_not_say_what_did_not_happen(body):
    arguments, sentence = FALSEHOODS[body]
    assert sentence not in " ".join(step.caption for step in told(body, **arguments).steps)


def test_a_helper_that_swaps_its_arguments_leads_to_the_right_one():
    def first(a, b):
        return a[0]

    def swapped(a, b):
        return first(b, a)

    def f(x, y):
        z = swapped(x, y)
        return z

    assert sl.explain(f, V, V.copy()).steps[1].arrows == [(("y", (0,)), ("z", ()))]


def test_a_loop_variable_gets_its_row_before_the_row_is_used():
    steps = told("for row in m:\n    y = row.sum() + 1", m=np.eye(2)).steps
    assert [step.arrows[0][1][0] for step in steps[1:4]] == ["row", "row.sum()", "y"]


def test_a_write_through_a_row_carries_the_new_values():
    steps = told("for row in m:\n    row *= 7", m=np.eye(2)).steps
    shared = next(step for step in steps if "share their memory" in step.caption)
    drawing = Drawing(shared.svg)
    ((start, end, _),) = drawing.arrows
    assert [x.text for x in drawing.cells if x.y == start.y and x.x < end.x] == ["7", "0"]


def test_a_helper_that_moves_equal_values_unseen_gets_no_arrows():
    def smallest(x):
        x.sort()
        return x[0]

    def f(x):
        y = smallest(x)
        return y

    assert sl.explain(f, np.ones(2)).steps[1].arrows == []


@pytest.mark.parametrize(
    "body", ["return {'a': v[:1], 'b': v[1:]}", "return dict(a=v[:1], b=v[1:])"]
)
def test_a_dict_of_arrays_is_told_with_its_keys(body):
    assert told(body, v=V).steps[-1].caption.endswith("{'a': [5], 'b': [1, 3]}.")


@pytest.mark.parametrize(("ids", "repeats"), [([2, 2], True), ([2, -1], False), ([-1, -1], True)])
def test_two_ids_for_one_cell_are_not_called_a_repeat(ids, repeats):
    caption = told("return v[ids]", v=V, ids=np.array(ids)).steps[1].caption
    assert ("An id that repeats" in caption) == repeats


def captions_of(source, *arguments):
    return [step.caption for step in sl.explain(in_a_cell(source), *arguments).steps]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok"])
def test_the_stored_values_of_a_scipy_matrix_go_by_a_name_that_it_has(form):
    A = sparse.coo_array([[1.5, 0, 2.5], [0, 4, 0]]).asformat(form)
    step = sl.explain(in_a_cell("def f(A):\n    return sl.to_dense(A)"), A).steps[-1]
    assert len(step.arrows) == 3
    assert len(Drawing(step.svg).arrows) == 3
    assert "A.indices" not in step.svg  # to SciPy, those are not the coordinates
    for (name, at), (_, cell) in step.arrows:
        assert eval(name, {"A": A})[at] == A.toarray()[cell]
        assert name in step.caption


@pytest.mark.parametrize("body", ["np.add.at(o, i, v)", "for k in range(3): o[i[k]] += v[k]"])
def test_an_array_that_is_given_twice_is_named_once(body):
    f = in_a_cell(f"def acc(o, i, v):\n    {body}\ndef f(v, i):\n    acc(v, i, v)\n    return v")
    explanation = check_arrows(f, {"v": V, "i": np.array([2, 0, 0])}, ["v"])
    assert explanation.steps[1].caption.count("v is ") == 1


@pytest.mark.parametrize(
    ("shape", "axis", "place"), [((4,), 0, "[1]"), ((4, 2), 0, "[1]"), ((2, 4, 2), -2, "[0, 1, 0]")]
)
@pytest.mark.parametrize("ending", ["", " + 1"])
def test_reduceat_tells_its_quirk_once_at_the_segment_that_has_it(shape, axis, place, ending):
    source = f"def f(v):\n    return np.add.reduceat(v, [0, 2, 2], {axis}){ending}"
    (caption,) = [x for x in captions_of(source, np.ones(shape)) if "not below the next" in x]
    assert f"{place} = " in caption


def test_a_move_whose_result_is_dropped_is_shown_and_said_to_be():
    dropped = captions_of("def f(v):\n    np.add.reduceat(v, [0, 2])\n    return v", V)
    assert "5 + 1 = 6. This line does not keep the result." in dropped[1]
    kept = captions_of("def f(v):\n    np.add.at(v.view(), [0], 0)\n    return v", V)
    assert not any("does not keep" in caption for caption in kept)


def test_values_that_are_repeated_are_not_said_to_be_only_moved():
    assert "only copied" in captions_of("def f(v):\n    return np.tile(v, 2)", V)[1]


def test_a_scipy_matrix_keeps_its_own_names_when_it_is_converted():
    f = in_a_cell("def f(A):\n    x = sl.as_sparse(A)\n    return x")
    step = sl.explain(f, sparse.csr_array([[0, 4.0]])).steps[1]
    assert step.arrows == [(("A.data", (0,)), ("x.values", (0,)))]


def test_lists_in_a_list_are_not_called_an_array():
    for made, said in (("[[]] * 2", "a nested list"), ("np.zeros((2, 0))", "an array")):
        steps = sl.explain(in_a_cell(f"def f():\n    g = {made}\n    return g")).steps
        assert steps[1].caption.endswith(f"which is {said} of shape 2 × 0.")


@pytest.mark.parametrize("change", ["", "outer.__doc__ = 'Generated.'"])
def test_only_a_docstring_that_was_written_is_quoted(change):
    source = f"""
import functools
def double(x):
    "Twice as much."
    return 2 * x
@functools.wraps(double)
def outer(x):
    return double(x)
{change}
def f(x):
    y = outer(x)
    return y
"""
    said = " ".join(step.caption for step in sl.explain(in_a_cell(source), V).steps)
    assert "Generated" not in said and ("Twice as much" in said) == (not change)


def test_a_write_to_one_of_several_views_is_not_put_down_to_another():
    explanation = told("parts = np.split(v, [1])\nparts[1] += 1\nreturn v", v=V.copy())
    said = [step.caption for step in explanation.steps]
    assert "Now v is [5, 2, 4]." in said and not any("parts[0] share" in x for x in said)


@pytest.mark.parametrize("target", ["(i,)", "[i]"])
def test_a_name_that_gets_part_of_a_result_is_not_said_to_equal_it(target):
    steps = told(f"{target} = np.nonzero(v)\nj, k = np.argmin(v), 0\nreturn i", v=V).steps
    assert steps[1].caption == "After nonzero(v), i is [0, 1, 2]."
    assert steps[2].caption == "j = argmin(v), which is 1."


@pytest.mark.parametrize("ids", [[1, -1, 0], [1, 2, 0]])
def test_an_order_is_called_ascending_only_if_it_is(ids):
    explanation = told("return sl.Segments(ids, 3, drop_invalid=True).order", ids=np.array(ids))
    ascending = [ids[at] for at in explanation.result] == sorted(ids)
    assert any("smallest to largest" in x.caption for x in explanation.steps) == ascending


def test_a_reversal_is_not_said_to_keep_some_of_the_values():
    assert told("return v[::-1]", v=V).steps[1].caption.startswith("The values are only moved")


@pytest.mark.parametrize("op", [sl.segment_sum, sl.segment_mean, sl.segment_prod])
@pytest.mark.parametrize("dtype", [float, complex])
def test_checking_extreme_numbers_raises_no_floating_point_error(op, dtype):
    values = np.array([np.inf, 1, 1e308, 1e308, 3e-308, 3e-308], dtype)
    with np.errstate(all="raise"):
        steps = sl.explain(op, values, [0, 0, 1, 1, 2, 2]).steps
        inside = [x for step in steps for opener in step.inside.values() for x in opener()]
        assert all(step.svg for step in [*steps, *inside])
