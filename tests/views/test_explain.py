"""What the pictures and captions of `explain` teach, on examples worked by hand."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparse_lab as sl
from sparse_lab.core.op import bookkeeping
from tests.views.learners import CALLS, IDS, VALUES
from tests.views.svg import Drawing, every_step

MATRIX = sl.SparseTensor([[0, 0], [0, 3], [2, 1], [2, 2], [2, 3]], [3.0, 1, -2, -5, -4], (3, 4))
BY_ID = sorted(enumerate(IDS.tolist()))


def learner(name):
    fn, args = CALLS[name]
    return sl.explain(fn, *args)


def steps_of_kind(explanation, kind):
    return [step for step in explanation.steps if step.data.kind == kind]


def test_a_sparse_reduction_shows_both_forms_and_tells_missing_from_empty():
    explanation = sl.explain(sl.reduce_max, MATRIX, axis=1)
    assert explanation.title == "reduce_max(x, axis=1)"
    assert [step.caption for step in steps_of_kind(explanation, "reduce")] == [
        "Row 0 stores 3 and 1, so its maximum is 3. Its 2 gaps are missing, not zero.",
        "Row 1 stores nothing: it is empty, and gets −∞, the value that every maximum starts from.",
        "Row 2 stores −2, −5 and −4, so its maximum is −2. Its gap is missing, not zero.",
    ]
    still = Drawing(explanation.svg)
    assert "what it means" in still.words and "what is stored" in still.words
    assert still.texts("row") == still.texts("segments.ids") == ["0", "0", "2", "2", "2"]
    assert still.links("values", "peak") == [(0, 0), (1, 0), (2, 2), (3, 2), (4, 2)]
    assert sum("missing" in cell.classes for cell in still.cells) == 7
    assert ["empty" in cell.classes for cell in still.strip("peak")] == [False, True, False]


def test_a_segment_that_waits_does_not_look_like_an_empty_one():
    second = sl.explain(sl.segment_sum, [5, 7], [0, 2]).steps[2]
    done, empty, waiting = Drawing(second.svg).strip("result")
    assert (done.text, empty.text, waiting.text) == ("5", "0", "")
    assert "empty" in empty.classes and "empty" not in waiting.classes


def test_a_reduction_of_a_cube_names_the_line_that_it_reduces():
    cube = sl.from_dense(np.array([[[1, 0], [4, 2]], [[0, 0], [0, 7]]]))
    first = steps_of_kind(sl.explain(sl.reduce_max, cube, axis=1), "reduce")[0]
    assert first.caption == "x[0, :, 0] stores 1 and 4, so its maximum is 4."


def test_softmax_keeps_each_segment_in_one_colour_and_one_place():
    explanation = sl.explain(sl.segment_softmax, VALUES, IDS, 4)
    drawings = [Drawing(step.svg) for step in explanation.steps]
    names = "ids", "segments.ids"  # as the caller and as the listing know them
    ids = [d.strip(label.text) for d in drawings for label in d.labels if label.text in names]
    assert len(ids) > 10
    assert {tuple(cell.tone for cell in strip) for strip in ids} == {tuple(f"t{i}" for i in IDS)}
    assert len({(strip[-1].x, strip[-1].y) for strip in ids}) == 1
    captions = " ".join(step.caption for step in explanation.steps)
    assert "weights[0] = exp(2 − 3) = 0.368" in captions
    assert "Positions 0 and 2 have id 0, so they add up: total[0] = 0.368 + 1 = 1.37." in captions


def test_the_source_has_no_docstring_and_checks_get_no_step():
    explanation = sl.explain(sl.segment_sum, [1.0, 2.0], [0, 0])
    assert [step.data.kind for step in explanation.steps] == ["start", "reduce", "return"]
    assert (
        "Parameters" not in explanation.svg and ">return segments.sum(values)<" in explanation.svg
    )
    assert "ids goes by the name segments" in explanation.steps[0].caption
    flattening = sl.explain(sl.segment_sum, [[1, 2], [3, 4]], [[0, 1], [1, 1]]).steps[1]
    assert flattening.data.kind == "check"


@pytest.mark.parametrize("name", ["add_at", "fancy_add"])
def test_arrows_into_an_array_made_inside_the_function(name):
    assert Drawing(learner(name).svg).links("values", "out") == BY_ID


def test_bincount_and_indexing_get_arrows():
    explanation = learner("centred")
    assert Drawing(explanation.steps[1].svg).links("values", "bincount(…)") == BY_ID
    back = Drawing(steps_of_kind(explanation, "gather")[0].svg).links("mean", "mean[ids]")
    assert back == sorted((segment, position) for position, segment in BY_ID)


def test_the_lost_update_of_fancy_indexing_is_named():
    (step,) = steps_of_kind(learner("fancy_add"), "write")
    assert step.caption == (
        "Positions 0 and 2 have id 0, but += reads once and writes once: out[0] = 0 + 3 = 3. "
        "The 2 is lost."
    )
    lost = [start.text for start, _, classes in Drawing(step.svg).arrows if "missing" in classes]
    assert sorted(lost) == ["1", "2", "−4"]


def test_a_maximum_that_starts_from_zeros_shows_the_zero():
    assert (
        "out[0] = max(0, −2, −3) = 0"
        in steps_of_kind(learner("max_from_zeros"), "reduce")[0].caption
    )


def test_a_python_loop_draws_one_arrow_a_round():
    rounds = steps_of_kind(learner("indexed_loop"), "update")
    assert [Drawing(step.svg).links("values", "out") for step in rounds] == [[at] for at in BY_ID]
    assert rounds[2].caption == "Round 3: ids[2] is 0 and values[2] is 3, so out[0] = 2 + 3 = 5."
    assert "i = 2" in Drawing(rounds[2].svg).words


def test_a_loop_over_zipped_lists_knows_where_its_variables_came_from():
    explanation = learner("loop_over_lists")
    assert Drawing(explanation.svg).links("values", "best") == [(5, 3)]
    assert "3 > 2 is True, so the block runs" in steps_of_kind(explanation, "test")[2].caption


def test_where_fades_the_branch_that_is_not_taken():
    step = sl.explain(sl.where, [True, False], [1, 2], [7, 8]).steps[1]
    faded = [cell.text for cell in Drawing(step.svg).cells if "faded" in cell.classes]
    assert sorted(faded) == ["2", "7"]
    assert "result[1] = 8, as condition[1] is False" in step.caption


@pytest.mark.parametrize(
    ("op", "words"), [(sl.segment_cumsum, "running[1] = 0 + 7"), (sl.segment_rank, "ranks[1] = 1")]
)
def test_the_still_shows_the_idea_and_not_the_unsorting(op, words):
    explanation = sl.explain(op, [3, 1, 4, 1, 5, 9], [0, 1, 0, 1, 0, 2])
    assert words in explanation.steps[explanation.still].caption
    assert sl.explain(sl.scatter, [3, 1, 4], [2, 0, 1], 3).svg.count('class="a ') >= 3


def test_the_still_shows_the_result_and_not_a_stage_on_the_way():
    assert Drawing(sl.explain(sl.segment_mean, [1, 2, 6], [0, 0, 1]).svg).texts("result") == [
        "1.5",
        "6",
    ]
    assert Drawing(sl.explain(sl.scatter, [7, 8], [2, 0], 3).svg).texts("result") == ["8", "0", "7"]


def test_a_call_to_an_op_is_one_step_that_opens():
    def tidy(x):
        y = sl.coalesce(x)
        return y

    explanation = sl.explain(tidy, sl.SparseTensor([[1], [0], [1]], [2, 7, 3], (2,)))
    assert [step.data.kind for step in explanation.steps] == ["start", "linked", "return"]
    inside = explanation.steps[1].inside["Inside coalesce"]()
    assert any("values[1] = 2 + 3 = 5" in step.caption for step in inside)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 3)), min_size=1, max_size=8))
@pytest.mark.parametrize(("op", "fold"), [(sl.segment_sum, sum), (sl.segment_min, min)])
def test_one_entry_at_a_time_shows_the_running_results(op, fold, entries):
    values, ids = zip(*entries, strict=True)
    reduction = steps_of_kind(sl.explain(op, list(values), list(ids), 4), "reduce")[0]
    *arrivals, _ = reduction.inside["One entry at a time"]()
    assert len(arrivals) == len(entries)
    for count, step in enumerate(arrivals, 1):
        groups = [[v for v, i in entries[:count] if i == segment] for segment in range(4)]
        expected = [str(fold(group)).replace("-", "−") if group else "" for group in groups]
        assert Drawing(step.svg).texts(step.data.output.name) == expected


def test_the_steps_before_an_error_are_kept():
    explanation = learner("out_of_range")
    assert [step.data.kind for step in explanation.steps] == ["start", "map", "values", "error"]
    assert "IndexError: index 3 is out of bounds" in Drawing(explanation.svg).words
    assert explanation.steps[-1].data.statement.targets[0].value.id == "out"
    with pytest.raises(IndexError):
        _ = explanation.result


def test_bad_arguments_get_clear_messages():
    assert "Id 5 at position 1" in sl.explain(sl.segment_sum, [1, 2], [0, 5], 3).steps[-1].caption
    assert "missing 1 required" in sl.explain(sl.segment_sum, [1, 2]).steps[-1].caption
    with pytest.raises(TypeError, match=r"not explain\(f\(x\)\)"):
        sl.explain(np.zeros(3))
    with pytest.raises(ValueError, match="no segment 9: this call has 4"):
        sl.explain(sl.segment_sum, VALUES, IDS).follow(9)


def test_a_hidden_result_is_nowhere_in_what_the_notebook_stores():
    explanation = sl.explain(sl.segment_sum, [7000, 654], [0, 0])
    assert "7654" in explanation.svg
    bundle = explanation.hide_result().follow(0)._repr_mimebundle_()
    assert "7654" not in bundle["image/svg+xml"] + bundle["text/plain"]
    assert "7654" in explanation.steps[-1].svg
    explanation.close()


def test_a_million_entries_get_an_honest_summary_and_a_segment_to_follow():
    ids = np.arange(1_000_000) % 1000
    explanation = sl.explain(sl.segment_sum, np.ones(len(ids)), ids).follow(321)
    words = Drawing(explanation.svg).words
    assert "Positions 321, 1321, 2321, 3321, 4321 and 995 more have id 321" in words
    assert "of 1,000,000 values" in words and "1,000 segments: the largest has 1,000" in words
    assert sum(len(step.svg) for step in explanation.steps) < 100_000


def test_text_stays_text():
    def label(names, ids):
        chosen = names[ids]  # </text><script>alert(1)</script> a & b
        return chosen

    names = np.array(["<script>", "a & b", '"><b>', "\x00\x1b]]>"])
    explanation = sl.explain(label, names, np.array([1, 0, 2, 3]))
    for step in every_step(explanation.steps):
        drawing = Drawing(step.svg)
        assert "</text><script>alert(1)</script> a & b" in drawing.words
        assert drawing.texts("names")[:3] == names[:3].tolist()
    assert explanation.html().count("<script") == 1


def test_stills_are_the_same_in_every_process():
    code = (
        "import hashlib, sparse_lab as sl; from tests.views.learners import CALLS;"
        "svgs = [s.svg for n in ('softmax', 'to_csr', 'with_a_dict', 'loop_over_lists')"
        " for s in sl.explain(CALLS[n][0], *CALLS[n][1]).steps];"
        "print(len(svgs), hashlib.sha256(''.join(svgs).encode()).hexdigest())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    )
    assert first == second and int(first.split()[0]) > 30


def test_equal_keys_share_a_colour():
    keys = np.array([5, 3, 5, 7])
    last = Drawing(sl.explain(sl.unique, keys).steps[-1].svg)
    called = Drawing(sl.explain(sl.deduplicate, np.ones(4), keys).steps[1].svg)
    for drawing, names in ((last, ("x", "values")), (called, ("ids", "distinct"))):
        cells = [cell for name in names for cell in drawing.strip(name) if cell.text in "357"]
        assert len({(cell.text, cell.tone) for cell in cells}) == 3
        assert len({cell.tone for cell in cells}) == 3


def kinds_of(explanation):
    steps = dict.fromkeys(step.data for step in explanation.steps)
    return [step.kind for step in steps][1:-1]


def test_products_and_bags_are_drawn_as_ids_a_gather_and_a_reduction():
    table = np.arange(8.0).reshape(4, 2)
    product = sl.explain(sl.matmul, MATRIX, table)
    assert kinds_of(product) == ["ravel", "ravel", "gather", "map", "reduce"]
    numbering = Drawing(product.steps[2].svg)
    assert numbering.links("column", "columns.ids") == [(entry, entry) for entry in range(5)]
    assert Drawing(product.steps[1].svg).links("row", "rows.ids")
    assert "picked[4] = b[3] = [6, 7]" in product.steps[3].caption
    bag = sl.explain(sl.embedding_bag, table, [3, 0], [0, 0], weights=[1.0, 3.0], combine="mean")
    assert kinds_of(bag) == ["gather", "map", "reduce", "reduce", "map", "linked"]
    assert "result[0, 0] = 6 / 4 = 1.5" in bag.steps[-3].caption
    peaks = sl.explain(sl.reduce_max, MATRIX, axis=1, implicit_zeros=True)
    assert kinds_of(peaks)[:2] == ["ravel", "reduce"]


def test_padding_gets_no_arrow():
    picked = sl.explain(sl.gather, [5, 7], [-1, 1, 2], drop_invalid=True)
    assert Drawing(picked.svg).links("values", "result") == [(1, 1)]
    assert picked.steps[1].caption.endswith("result[1] = values[1] = 7. Padding fetches nothing.")
    nothing = sl.explain(sl.gather, [5, 7], [-1, 2], drop_invalid=True)
    assert nothing.steps[1].caption.startswith("No id is in range, so nothing is fetched.")
    bag = sl.explain(
        sl.embedding_bag, [-5.0, -7], [-1, 1], [0, 0], combine="max", drop_invalid=True
    )
    assert Drawing(bag.svg).links("rows", "result") == [(1, 0)]


def test_an_op_ends_on_what_its_frame_returns():
    explanation = sl.explain(sl.segment_max, [1.0], [0], 2, empty=9)
    assert "segments.max(values)[1] = −∞" in explanation.steps[-3].caption
    assert Drawing(explanation.steps[-1].svg).texts("result") == ["1", "9"]
    untouched = sl.explain(sl.coalesce, MATRIX)
    assert "needs none of these lines" in untouched.steps[-1].caption


def test_only_the_marker_makes_a_helper_bookkeeping():
    def check_twice(x):
        return x * 2

    def tidy(x):
        return x * 3

    def both(x):
        y = check_twice(x)
        return tidy(y)

    for helper in (check_twice, tidy):
        helper.__module__ = "sparse_lab.recipes.made_up"
    bookkeeping(tidy)
    _, first, second, *_ = sl.explain(both, np.ones(2)).steps
    assert list(first.inside) == ["Inside check_twice"] and not second.inside


def test_a_segments_goes_wherever_the_views_take_ids():
    segments = sl.Segments(IDS, 6)
    assert (
        Drawing(sl.explain(sl.segment_sum, VALUES, segments).svg).links("values", "result") == BY_ID
    )
    assert sl.show(VALUES, segments).caption == "6 entries in 6 segments"
    assert [bar.get_height() for bar in sl.plot.segment_sizes(segments).patches] == [
        2,
        2,
        0,
        2,
        0,
        0,
    ]
    assert sl.plot.graph(segments, IDS[::-1]).get_title("left").startswith("6 nodes")
    play = sl.playground(lambda values, segments: segments.sum(values), VALUES, segments)
    play.edit(segments="5 5 5 5 5 0")
    assert play.result.tolist() == [5, 0, 0, 0, 0, 8]


def test_a_caption_names_ids_that_are_not_called_ids():
    explanation = sl.explain(sl.embedding_bag, np.ones((3, 2)), [2, 1], [0, 0], 2)
    captions = [step.caption for step in steps_of_kind(explanation, "reduce")]
    assert "have id 0 in bags" in captions[0]
    assert "No entry has id 1 in bags" in captions[1]
