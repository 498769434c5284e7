"""Generated programs, whose arrows and captions an outside witness holds against what they do."""

import os
import random
import re

import numpy as np
import pytest

import sparse_lab as sl
from tests.views.svg import Drawing
from tests.views.witness import check_arrows, check_captions, in_a_cell, moved_by

PROGRAMS = 2 * int(os.environ.get("SPARSE_LAB_EXAMPLES", "30"))
HELPERS = """
def scatter_into(out, where, what):
    for k in range(len(where)):
        out[where[k]] += what[k]

def picked(values, where):
    chosen = values[where]
    return chosen + values

def collect(groups, key, value):
    groups[key].append(value)

def stored(into, at, value):
    into[at] = value
    return at

class Box:
    def __init__(self, w):
        self.w = w
"""
# Every vector has four cells and every matrix is square, so that equal lengths tell nothing.
# A and B are vectors, M a matrix, P and Q ids, I and J numbers; X and Y are new names.
VECTORS = [
    *("A[P]", "A[::-1]", "A", "A.copy()", "A + B", "A[P] + B[Q]", "M[I]", "M[:, I]", "M[P, Q]"),
    *("M.T[I]", "np.take(A, P)", "np.roll(A, I)", "np.cumsum(A)", "np.diag(M).copy()", "M[P][J]"),
    *("picked(A, P)", "np.where(P > Q, A, B)", "A + B[I]", "A + B.sum()", "(M + A)[I]"),
    *("M.reshape(-1)[I:I + 4]", "M.sum(axis=0)"),
    "np.concatenate([A[:1], B[1:]])",
    "np.array([A[I], B[J], M[I, J], A[0] + B[1]])",
    "np.bincount(P % 4, weights=A, minlength=4)",
    "sl.segment_sum(A, P % 4, 4)",
    "sl.gather(A, P % 4)",
    "sl.embedding_bag(M, P % 4, Q % 4, 4)[I]",
    "np.add.reduceat(A, P % 4)",
    "np.take_along_axis(M, P[:, None], 1)[:, 0]",
    "np.repeat(A, [2, 0, 1, 1])",
    "sl.segment_cumsum(A, P % 4)",
    "np.split(M, 2)[1][0]",
]
MATRICES = ["M[P]", "M[:, P]", "M.T", "M.copy()", "M + A[:, None]", "M[P[:, None], Q]"]
MATRICES += ["np.stack([A, B, A, B])"]
CHANGES = [
    *("A[I] = B[J]", "A[P] = B.copy()", "A[P] += B", "A += B", "A[1:] = B[:-1]", "A[P > 0] = B[I]"),
    *("M[I] = A", "M[:, I] += A", "M[P, Q] = A.copy()", "M[I][J] += A[I]", "M[I][1:] = A[:3]"),
    *("np.add.at(A, P, B.copy())", "np.add.at(M, (P, Q), A.copy())", "A[P][0] = B[0]"),
    "A[I], B[J] = B[J], A[I]",
    *("A[I] = A[J] = B[0]", "A[I] = B[J] = M[I, J]", "A[I], B[J] = M[0, I], M[1, J]"),
    "X, Y = A[:2], A[1:]\nX[0], Y[0], Y[2] = M[I, 0], M[I, 1], B[J]",
    "X = A[I]\nA[I] = B[J]\nB[0] = X",
    "X = A[1:]\nX[0] += B[I]",
    "X, Y = A[:2]\nB[I] = X + Y",
    "scatter_into(A, P, B)",
    "for k in range(4):\n    A[P[k]] += B[k] + B[Q[k]]",
    "for k, X in zip(P, B):\n    A[k] += X",
    "for k, X in enumerate(A):\n    A[P[k]] = B[k]\n    B[k] += X",
    "for X in M:\n    X[I] += A[J]",
    "X = 0\nfor Y in A[1:]:\n    X += Y\nB[I] = X",
    "X = []\nfor k in P:\n    X.append(A[k])\nB += np.array(X)",
    "X = {'u': A, 'w': B.copy()}\nX['w'][I] = X['u'][J]\nA += X['w']",
    "X = {}\nfor k, Y in zip(P, A):\n    X[k] = X.get(k, 0) + Y\nB[I] = X[P[0]]",
    "X = {'u': [A[0]], 'w': []}\ncollect(X, 'u', B[I])\nA[J] = X['u'][1]",
    "X = (A, B)\nX[0][I] += X[1][J]",
]
OTHERS = [  # these have arrows from cells whose nudges change nothing, or are not linear
    *("A[I] = 0", "A[A > 50] = 1", "A[:] = np.maximum(A, B)", "B[I] = A.max()", "A[:] = -A"),
    *("A[:] = M @ B / 100", "A[I] = (-B[J]) ** 2 / 50", "A[:] = np.abs(B - A) * B // 7"),
]
UNSEEN = [  # if the values are equal, nothing but the line itself shows these writes
    *("np.copyto(A[:2], B[2:])", "np.put(A, [I], B[J])", "A[::2].fill(B[I])", "A.flat[I] = B[J]"),
    *("X = np.multiply(B, 1, out=A)", "X = np.multiply(B, 1, A)", "X = stored(A, I, B[J])"),
    *("stored(M[I], J, A[0])", "X = Box(A)\nX.w *= B", "X = Box(A)\nX.w[I] = B[J]"),
    "X = M.tolist()\nY = X[I]\nY[0] = A[J]\nB[I] = X[I][0]",
    "X = A[I]\nstored(A, I, B[J])\nB[0] = X",
    "def X(k):\n    A[k] = B[J]\n    return k\nY = X(I)",
    "X = A[1:]\nX *= B[1:]",
]


def program(seed, more):
    rng = random.Random(seed)
    vectors, matrices, lines = ["a", "b"], ["m"], []
    for n in range(rng.randint(2, 5)):
        pool = rng.choice([VECTORS, MATRICES, CHANGES, CHANGES, more])
        names = {"A": rng.choice(vectors), "B": rng.choice(vectors), "M": rng.choice(matrices)}
        names |= {"P": rng.choice("pq"), "Q": rng.choice("pq"), "X": f"x{n}", "Y": f"y{n}"}
        names |= {"I": str(rng.randrange(4)), "J": str(rng.randrange(-2, 4))}
        line = "".join(names.get(letter, letter) for letter in rng.choice(pool))
        if pool is VECTORS or pool is MATRICES:
            line = f"v{n} = {line}"
            (vectors if pool is VECTORS else matrices).append(f"v{n}")
        lines += line.split("\n")
    lines.append(f"return np.vstack([{', '.join(vectors + matrices)}])")
    return "def f(a, b, m, p, q):\n    " + "\n    ".join(lines)


def inputs(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 3 if seed % 3 == 0 else 99, (6, 4))  # some with many equal numbers
    values = values if seed % 2 else values + 0.25
    ids = rng.integers(-1, 4, (2, 4))
    return {
        "a": values[0].copy(),
        "b": values[1].copy(),
        "m": values[2:].copy(),
        "p": ids[0],
        "q": ids[1],
    }


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_arrows_lead_where_nudges_go_and_captions_add_up(seed):
    linear, arguments = seed % 5 > 0, inputs(seed)
    source = program(seed, CHANGES if linear else OTHERS)
    fn = in_a_cell(HELPERS + source)
    print(source)
    if not linear:  # a whole nudge could tip a comparison, and masks are checked apart
        arguments |= {name: arguments[name] + 0.125 for name in "abm"}
    explanation = check_arrows(fn, arguments, "abm", exactly=linear)
    check_captions(explanation.steps)
    for step in explanation.steps[:: 1 + len(explanation.steps) // 8]:
        assert len(Drawing(step.still).arrows) <= max(
            len(x.arrows + x.lost) for x in explanation.steps if x.data is step.data
        )


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_arrows_are_those_of_distinct_values_when_all_values_are_equal(seed):
    source = (
        program(seed, UNSEEN) + "\ndef g(a, b, m, p, q):\n    y = f(a, b, m, p, q)\n    return y"
    )
    print(source)
    fn, rng = in_a_cell(HELPERS + source, "g"), np.random.default_rng(seed)
    ids = {name: inputs(seed)[name] for name in "pq"}
    shapes = {"a": 4, "b": 4, "m": (4, 4)}
    distinct = {name: 1 + rng.random(shape) for name, shape in shapes.items()} | ids
    equal = {name: np.ones(shape) for name, shape in shapes.items()} | ids
    call = sl.explain(fn, **equal).steps[1]
    for name in shapes if call.arrows else ():
        moved = moved_by(fn, distinct, name)
        true = {((name, start), ("y", end)) for end, starts in moved.items() for start in starts}
        assert {x for x in call.arrows if (x[0][0], x[1][0]) == (name, "y")} == true


@pytest.mark.parametrize("seed", range(10))
def test_ids_and_masks_steer_arrows_and_send_none(seed):
    def f(a, p, mask):
        out = np.zeros(4)
        np.add.at(out, p, a)
        kept = out[mask]
        return kept

    given = inputs(seed)
    p, mask = given["p"], given["q"] > 0
    steps = {step.data.kind: step for step in sl.explain(f, given["a"], p, mask).steps}
    assert sorted(steps["reduce"].arrows) == [(("a", (k,)), ("out", (p[k] % 4,))) for k in range(4)]
    kept = [k for k in range(4) if mask[k]]
    selected = steps.get("select") or steps["copy"]
    assert selected.arrows == [(("out", (k,)), ("kept", (n,))) for n, k in enumerate(kept)]


def test_the_witness_notices_a_false_arrow_and_a_missing_one(monkeypatch):
    fn = in_a_cell("def f(a, p):\n    y = a[p]\n    return y")
    arguments = {"a": np.ones(3), "p": np.array([2, 0])}
    true = check_arrows(fn, arguments, "a")
    monkeypatch.setattr(sl, "explain", lambda *_, **__: true)
    for arrows in (true.steps[1].arrows[1:], [*true.steps[1].arrows, (("a", (1,)), ("y", (0,)))]):
        true.steps[1].arrows = arrows
        with pytest.raises(AssertionError):
            check_arrows(fn, arguments, "a")


def steps_of(body, **arguments):
    return sl.explain(in_a_cell(f"def f({', '.join(arguments)}):\n    {body}"), **arguments).steps


@pytest.mark.parametrize(
    "expression", ["(v[1:] - v[:-1])[[2, 0]]", "(abs(v) + abs(v))[::-1]", "sl.to_dense(x + x * 2)"]
)
def test_a_cell_that_a_caption_names_holds_that_value_when_read_as_python(expression):
    given = {"v": np.array([3, 1, 4, 9]), "x": sl.from_dense(np.array([[0, 2], [5, 0]]))}
    step = steps_of(f"return {expression}", **given)[-1]
    _, cell, stated = re.search(r"(result\[0\] = |comes from )(.*\])(.*)\.$", step.caption).groups()
    first = step.data.output.data[step.data.output.data != 0][0]
    assert eval(cell.replace("′", ""), given) == first
    assert stated in ("", f" = {first}")


@pytest.mark.parametrize("key", ["m > 2", "p"])
def test_a_constant_does_not_come_from_a_mask_or_a_grid_of_ids(key):
    m, p = np.array([[1, 3], [4, 1]]), np.array([[0, 1], [1, 1]])
    step = steps_of(f"m[{key}] = 0\n    return m", m=m, p=p)[-2]
    assert step.caption.startswith("The constant goes to m[")
    assert step.arrows == []
    assert not Drawing(step.svg).arrows


def test_a_write_to_unknown_cells_names_no_cell_of_a_second_name():
    step = steps_of("b = a\n    b += [1]\n    return a", a=[3, 1])[-2]
    assert step.caption.startswith("Now a is [3, 1, 1]. a and b are two names for one object")
    assert step.arrows == []


def test_the_quirk_of_reduceat_names_its_segment():
    steps = steps_of("return np.add.reduceat(v, [0, 2, 2])", v=np.arange(4))
    assert ["Segment 1 is not empty" in x.caption for x in steps[1:]] == [False, True, False]


def test_a_name_that_is_made_up_for_a_gather_keeps_its_brackets():
    steps = steps_of("return sl.gather(v + v, p) * 2", v=np.arange(3), p=np.array([2, 0]))
    assert (("v + v", (2,)), ("(v + v)[p]", (0,))) in steps[-2].arrows


def test_a_function_returns_once_though_finally_runs_later():
    body = "try:\n        return x\n    finally:\n        x[0] = 0"
    captions = [step.caption for step in steps_of(body, x=np.array([3, 7]))]
    assert [text.partition(".")[0] for text in captions if "returns" in text] == [
        "f returns [0, 7]"
    ]


def test_each_target_of_a_chain_shows_its_own_write():
    steps = steps_of("a[p] = a[p + 1] = 1\n    return a", a=np.zeros(4, int), p=np.array([0, 2]))
    writes = [step.data.output.data.tolist() for step in steps if step.data.kind == "write"]
    assert writes == [[1, 0, 1, 0], [1, 1, 1, 1]]


def test_a_broadcast_value_that_arrives_twice_is_named_once():
    given = {"m": np.zeros((2, 2)), "p": np.array([1, 1]), "v": np.array([3.0, 5])}
    captions = " ".join(x.caption for x in steps_of("np.add.at(m, p, v)\n    return m", **given))
    assert "Position 0 goes to m[1, 0] 2 times" in captions


@pytest.mark.parametrize("axis", [1, -1, -2])
def test_reduceat_has_arrows_along_any_axis(axis):
    m = 2 ** np.arange(9).reshape(3, 3)  # so a sum tells which cells are in it
    step = steps_of(f"return np.add.reduceat(m, [0, 2, 1], axis={axis})", m=m)[-1]
    total = np.zeros((3, 3), int)
    for (_, source), (_, target) in step.arrows:
        total[target] += m[source]
    assert total.tolist() == np.add.reduceat(m, [0, 2, 1], axis=axis).tolist()


def test_every_result_of_unique_has_arrows():
    flags = "return_counts=True, return_index=True, return_inverse=True"
    step = steps_of(
        f"u, first, back, n = np.unique(k, {flags})\n    return n", k=np.array([7, 4, 7])
    )[1]
    found = {name: [] for name in ("u", "first", "back", "n")}
    for (_, (source,)), (name, (target,)) in sorted(step.arrows):
        found[name].append((source, target))
    assert found["u"] == found["n"] == [(0, 1), (1, 0), (2, 1)]
    assert found["first"] == [(0, 1), (1, 0)]
    assert found["back"] == [(0, 0), (1, 1), (2, 2)]
    assert Drawing(step.svg).arrows


def test_equal_rows_share_one_place():
    step = steps_of("return np.unique(m, axis=0)", m=np.array([[2, 1], [0, 1], [2, 1]]))[-1]
    rows = {(source[0], target[0]) for (_, source), (_, target) in step.arrows}
    assert rows == {(0, 1), (1, 0), (2, 1)}
    assert "result[1] is [2, 1], and comes from m[0] and m[2]" in step.caption


def test_a_name_that_an_unpacking_uses_twice_gets_no_arrows():
    line = "_, _, n = np.unique(k, return_index=True, return_counts=True)"
    assert steps_of(f"{line}\n    return n", k=np.array([7, 4, 7]))[1].arrows == []


def test_a_value_that_is_written_twice_is_not_lost():
    given = {"m": np.zeros((2, 2)), "p": np.array([1, 1]), "v": np.array([3.0, 5])}
    step = steps_of("m[p] = v\n    return m", **given)[-2]
    assert "2 times, with the same value each time" in step.caption


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("v[1], v[3] = v[3], v[1]", {("v", (1,)), ("v", (3,))}),
        ("v[2], w[0] = w[0], v[2]", {("v", (2,)), ("w", (0,))}),
        ("v[0], v[2] = 0, v[0]", {("v", (2,))}),
    ],
)
def test_a_swap_has_arrows_only_into_the_cells_that_it_writes(line, written):
    given = {"v": np.array([3.0, 1, 4, 9]), "w": np.array([2.0, 7, 5, 8])}
    f = in_a_cell(f"def f(v, w):\n    {line}\n    return v + w")
    steps = check_arrows(f, given, ["v", "w"]).steps
    assert {end for _, end in steps[1].arrows} == written
    assert check_captions(steps) and Drawing(steps[1].svg).arrows
    outer = in_a_cell("def g(v, w):\n    z = f(v.copy(), w.copy())\n    return z", "g", f=f)
    check_arrows(outer, given, ["v", "w"])


@pytest.mark.parametrize(("mode", "used"), [("clip", 2), ("wrap", 1)])
def test_an_id_out_of_range_is_told_though_the_example_is_another(mode, used):
    given = {"v": np.array([3.0, 1, 4]), "p": np.array([0, 0, 4])}
    step = steps_of(f"return np.take(v, p, mode='{mode}')", **given)[-1]
    assert f"The id 4 is out of range, and {used} is used in its place." in step.caption


def test_a_dense_target_is_not_headed_as_what_is_stored():
    given = {"v": np.arange(5.0), "x": sl.SparseTensor([[1], [3]], [8.0, 9], (5,))}
    words = Drawing(steps_of("return sl.put(v, x)", **given)[-1].svg).words
    assert "what it means" in words and "what is stored" not in words


@pytest.mark.parametrize(("dtype", "fits"), [("uint8", False), ("bool", False), ("int64", True)])
def test_a_running_sum_ends_in_the_total_only_if_its_dtype_holds_that(dtype, fits):
    step = steps_of(f"return np.cumsum(v, dtype='{dtype}')", v=np.array([1, 1, 1, 255]))[-1]
    assert ("is the total" in step.caption) == fits


def test_two_parts_that_are_spelled_alike_but_call_something_have_two_names():
    given = {"v": np.arange(3), "p": iter([[0, 1], [2, 2]])}
    step = steps_of("return v[next(p)] - v[next(p)]", **given)[-1]
    assert {name for (name, _), _ in step.arrows} == {"v[next(p)]", "v[next(p)]′"}


def test_a_vector_that_fills_a_row_is_not_said_to_have_rows():
    given = {"m": np.zeros((2, 3)), "p": np.array([False, True]), "v": np.arange(3.0)}
    assert steps_of("m[p] = v\n    return m", **given)[-2].caption.startswith("v goes to m[1], so")


@pytest.mark.parametrize("function", ["max", "min"])
def test_python_compares_whole_rows_though_columns_would_give_the_same(function):
    assert steps_of(f"return {function}(rows)", rows=[[1, 2], [3, 4]])[-1].arrows == []


@pytest.mark.parametrize("read", ["out[p]", "out[:, p]", "np.take(out, p)"])
def test_entries_fetch_from_their_own_segments_only_where_they_went(read):
    given = {"out": np.zeros((3, 3)), "p": np.array([2, 0, 2]), "m": np.ones((3, 3))}
    step = steps_of(f"np.add.at(out, p, m)\n    return {read}", **given)[-1]
    assert ("its own segment" in step.caption) == (read == "out[p]")


def test_an_order_that_is_clipped_does_not_reorder():
    body = "return np.take(v[:2], np.argsort(v), mode='clip')"
    assert steps_of(body, v=np.array([3, 1, 4]))[-1].caption.startswith("Each id fetches")


def test_a_cell_is_not_quoted_after_a_generator_has_changed_it():
    body = "first = v[0]\n    for x in (v.pop(0) for _ in range(2)):\n        y = x * first"
    steps = steps_of(body, v=[3, 1, 4])
    assert not any("v[0] is 3" in step.caption for step in steps if step.data.round)


def test_a_call_that_gives_none_may_have_moved_equal_values():
    source = "def g(v):\n    w = v.reverse()\n    return v[0]\ndef f(v):\n    y = g(v)"
    step = sl.explain(in_a_cell(source), [3, 1, 3]).steps[1]
    assert (step.data.kind, step.arrows) == ("call", [])


@pytest.mark.parametrize("kind", ["max", "min", "argmax", "argmin"])
def test_a_nan_that_wins_is_not_just_called_the_largest_or_smallest(kind):
    steps = sl.explain(getattr(sl, f"segment_{kind}"), [1, np.nan, 3, 4], [0, 0, 1, 1]).steps
    told = [step.caption for step in steps if "have id" in step.caption]
    assert len(told) > 1 and all(("NaN beats every number" in x) == ("id 0" in x) for x in told)


@pytest.mark.parametrize(
    "lines",
    [
        "a, b = np.split(v, [3])",
        "a, _, b = np.split(v, p[:2] + [0, 3])",
        "parts = np.array_split(v, 3); a, b = parts[2], parts[0]",
        "a, b = np.split(m, [1], axis=1)",
        "a, b = np.vsplit(m, 2)",
        "b, a = np.split(v, [0])",
    ],
)
def test_each_piece_of_a_split_has_arrows(lines):
    f = in_a_cell(f"def f(v, m, p):\n    {lines}\n    return np.append(b, a)")
    given = {"v": np.ones(4), "m": np.ones((2, 3)), "p": np.array([1, 0])}
    steps = check_arrows(f, given, "vm").steps
    (step,) = [step for step in steps if step.data.how == "split"]
    assert len(step.arrows) == step.data.inputs[0].data.size and Drawing(step.svg).arrows


def test_each_of_many_pieces_is_drawn_in_a_colour_of_its_own():
    drawing = Drawing(steps_of("y = np.split(v, 6)", v=np.arange(6))[1].svg)
    assert all(start.tone == end.tone for start, end, _ in drawing.arrows)
    assert len({end.tone for _, end, _ in drawing.arrows}) == 6


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("kind", ["sum", "prod", "max", "min"])
@pytest.mark.parametrize("shape", [(4,), (4, 2)])
def test_a_scan_has_arrows_from_the_earlier_entries_of_each_segment(kind, exclusive, shape):
    call = f"sl.segment_cum{kind}(v, p, exclusive={exclusive})"
    f = in_a_cell(f"def f(v, p):\n    y = {call}\n    return y")
    given = {"v": np.full(shape, 2.0), "p": np.array([1, 0, 1, 1])}
    steps = check_arrows(f, given, "v", exactly=kind in ("sum", "prod")).steps
    assert ("own value is left out" in steps[1].caption) == exclusive
    assert [*steps[1].inside] == [f"Inside segment_cum{kind}"]


def test_coalesce_has_arrows_without_being_opened():
    x = sl.SparseTensor([[1, 0], [0, 2], [1, 0]], [2, 9, 3], (2, 3))
    step = steps_of("y = sl.coalesce(x)", x=x)[1]
    assert Drawing(step.svg).links("x.values", "y.values") == [(0, 1), (1, 0), (2, 1)]
    assert step.caption.endswith("y.values[1] = 2 + 3 = 5.")


@pytest.mark.parametrize("values", [[True, True], ["b", "a"]])
def test_coalesce_claims_no_sum_of_what_it_does_not_add(values):
    x = sl.SparseTensor([[1], [int(values[0] is True)]], values, (2,))
    step = steps_of("y = sl.coalesce(x)", x=x)[1]
    assert len(step.arrows) == 2 and "comes from x.values[" in step.caption


@pytest.mark.parametrize(
    ("ones", "working"), [(1, "1 + 255 = 256"), (3, "1 + 1 + 1 + 255 = 258"), (9, "9 + 255 = 264")]
)
def test_a_running_sum_is_worked_where_it_first_wraps_round(ones, working):
    step = steps_of("y = np.cumsum(v, dtype=v.dtype)", v=np.uint8([1] * ones + [255, 1]))[1]
    assert f": {working}, but uint8 cannot hold that, so y[{ones}] = {ones - 1}." in step.caption


@pytest.mark.parametrize(("p", "rows"), [(1, ["13"]), ([2, 0], ["10", "16"])])
def test_a_vector_that_is_written_along_a_row_has_one_arrow_for_it(p, rows):
    given = {"m": np.arange(9).reshape(3, 3), "p": p, "v": np.array([10, 20, 30])}
    step = steps_of("m[p] += v", **given)[1]
    ends = sorted((start.text, end.text) for start, end, _ in Drawing(step.svg).arrows)
    assert ends == [("30", first) for first in rows] and len(step.arrows) == 3 * len(rows)


def test_a_vector_that_is_written_down_a_column_stays_upright():
    step = steps_of("m[:, 0] = v", m=np.zeros((3, 3)), v=np.array([10, 20, 30]))[1]
    assert len({start.x for start, _, _ in Drawing(step.svg).arrows}) == 1
    assert len({start.y for start, _, _ in Drawing(step.svg).arrows}) == 3


@pytest.mark.parametrize(
    "lines",
    [
        "lo, hi = np.split(v, 2); lo[0], hi[0] = w[0], w[1]; return v",
        "a = v[1:]; v[1] = v[2] = w[0]; return a",
        "a = v; a[0], v[1] = w[0], w[1]; return a",
        "a = v[1:]; v[1], v[2] = v[2], v[1]; return a",
    ],
)
def test_every_write_of_a_statement_reaches_the_views(lines):
    f = in_a_cell(f"def f(v, w):\n    {lines}")
    check_captions(check_arrows(f, {"v": np.arange(4), "w": np.array([10, 20])}, "vw").steps)


@pytest.mark.parametrize(
    "lines",
    [
        "np.copyto(v[:1], v[2:]); return v",
        "np.put(v, [0], v[2]); return v",
        "a = v[:2]; v[::2].fill(v[2]); return a",
        "a = v[:2]; v[0], v[2] = v[2], v[0]; return a",
    ],
)
def test_a_write_of_an_equal_value_leaves_no_link_to_what_it_replaced(lines):
    last = steps_of(lines, v=np.array([3, 1, 3]))[-1]
    assert not any(0 in x.origins[x.targets == 0] for x in last._board.stage.origins)


@pytest.mark.parametrize(
    "expression",
    [
        *("np.abs(a - b)", "np.clip(a + 200, 0, 255)", "np.abs(a - b) < 120", "np.square(a)"),
        *("np.add(a, b)", "np.negative(b)", "np.power(b, 2)", "np.left_shift(a, 2)"),
        *("np.float_power(a - b, 1)", "np.abs(b) * 2", "np.sqrt(a + b)"),
    ],
)
def test_a_function_of_narrow_integers_is_worked_only_as_far_as_it_adds_up(expression):
    step = steps_of(f"y = {expression}", a=np.uint8([100, 7]), b=np.uint8([200, 2]))[1]
    assert check_captions([step])


@pytest.mark.parametrize("lines", ["a = v; a[0], v[0] = w", "a = v[::-1]; v[3], a[0] = w[0], w[1]"])
def test_two_writes_to_one_cell_under_two_names_get_no_arrows(lines):
    told = steps_of(lines, v=np.arange(4), w=np.array([10, 20]))[2:-1]
    assert told and not any(step.arrows for step in told)


def test_a_name_that_is_unpacked_into_twice_is_told_once():
    step = steps_of("_, _, c = np.split(v, 3)", v=np.arange(6))[1]
    assert step.caption == "Now _ is [2, 3] and c is [4, 5]."


@pytest.mark.parametrize("write", ["a[0] += 1", "a[a < 0] = 0", "a[0], a[1] = a[1], a[0]"])
def test_a_view_that_a_helper_did_not_write_to_gets_no_step(write):
    f = in_a_cell(f"def g(a):\n    {write}\ndef f(v):\n    b = v[2:]\n    g(v)\n    return b")
    kinds = [step.data.kind for step in check_arrows(f, {"v": np.arange(4.0) + 1}, "v").steps]
    assert kinds == ["start", "select", "call", "return"]


@pytest.mark.parametrize(
    "line",
    ["a[0], a, b = w[1], b, a", "a[0], a = w[0], a[1:]", "a = g(a)", "a = g(a) + 1", "a, b = b, a"],
)
def test_a_name_that_is_given_away_shares_no_write(line):
    source = "def g(x):\n    x[0] = 0\n    return x * 2\n"
    f = in_a_cell(f"{source}def f(v, w):\n    a, b = v, w\n    {line}\n    return v")
    steps = sl.explain(f, np.arange(4.0) + 1, np.arange(4.0) + 10).steps
    assert not any("shows in both" in step.caption for step in steps)
    assert all(len({x.name for x in step.data.outputs}) == len(step.data.outputs) for step in steps)
    assert any(step.caption.startswith("Now v is") for step in steps) == (line != "a, b = b, a")


LAYER = """
class Layer:
    def replace(self, x):
        self.h = x
"""


@pytest.mark.parametrize("values", [[1.0, 2, 3, 4], [1.0] * 4], ids=["other", "equal"])
@pytest.mark.parametrize(
    "lines",
    [
        "s = Layer(); s.h = v * 1; s.h *= w; return s.h + 1",
        "s = Layer(); s.h = v * 1; s.replace(w); return s.h + 1",
        "s = Layer(); s.h = v * 1; t = s.h; t[0] = w[1]; return s.h + 1",
        "s, t = Layer(), Layer(); s.h = v * 1; t.h = w * 1; s = t; return s.h + 1",
        "k = v[0]\n    for k in range(1, 2):\n        w[0] = k\n    return w",
        "b = v.copy(); assert np.multiply(b, w, out=b) is b; return b",
        "z = np.lib.stride_tricks.as_strided(v, (2,), (0,)); z[0] = w[0]; return z",
        "st = [v[0], w[0]]; return np.array([st.pop(), 0])",
    ],
)
def test_a_call_has_no_arrows_from_what_a_name_used_to_hold(lines, values):
    f = in_a_cell(f"{LAYER}def g(v, w):\n    {lines}\ndef f(v, w):\n    y = g(v, w)\n    return y")
    given = {"v": np.array(values[:2]), "w": np.array(values[2:])}
    moved = {name: moved_by(f, given, name) for name in given}
    true = {((n, a), ("y", b)) for n in given for b, starts in moved[n].items() for a in starts}
    assert {x for x in sl.explain(f, **given).steps[1].arrows if x[1][0] == "y"} in (true, set())


@pytest.mark.parametrize("v", [np.float16([2048, 1]), np.float32([2**24, 1])])
@pytest.mark.parametrize("line", ["y = v.sum()", "y = sl.segment_sum(v, [0, 0])"])
def test_a_sum_that_its_dtype_rounds_is_not_written_out(line, v):
    assert not any("+ 1 =" in step.caption for step in steps_of(line, v=v))


def test_the_last_step_is_the_result_though_its_line_changes_something_else():
    assert steps_of("return v.pop()", v=[3, 1, 7])[-1].caption.startswith("f returns 7.")


@pytest.mark.parametrize(
    "line", ["y[0] = w[0] - g(w)", "y[0], y[1] = w[0], g(w)", "y[1] = w[0] + g(w) + w[0]"]
)
def test_a_read_comes_before_the_call_that_overwrites_it(line):
    source = "def g(x):\n    x[0] = x[1]\n    return x[0]\n"
    f = in_a_cell(f"{source}def f(w):\n    y = np.zeros(2)\n    {line}\n    return y")
    check_captions(check_arrows(f, {"w": np.array([3.0, 5])}, "w").steps)


@pytest.mark.parametrize(("start", "offered"), [(2040, True), (2048, False)])
def test_a_sum_that_stalls_is_not_replayed_as_if_it_grew(start, offered):
    given = {"y": np.full(1, start, np.float16), "v": np.ones(3, np.float16)}
    assert bool(steps_of("np.add.at(y, [0, 0, 0], v)", **given)[1].inside) == offered


def test_what_an_unknown_call_was_given_is_not_called_the_reason_for_its_result():
    steps = steps_of("v[0] = d.setdefault(0, v[1])", d={0: 3}, v=np.array([1, 7]))
    assert not any(" so " in step.caption for step in steps)


def test_an_integer_division_by_zero_has_no_infinity():
    with np.errstate(all="ignore"):
        assert steps_of("y = v[0] // v[1]", v=np.array([12, 0]))[1].caption.endswith("y = 0.")
