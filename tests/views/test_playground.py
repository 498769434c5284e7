"""Every control of the playground, driven as a browser would, against plain-Python answers."""

import gc
import re
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from ipywidgets.widgets import widget

import sparse_lab as sl
from tests import cases, oracle, recipe_cases
from tests.support import assert_on, assert_same
from tests.threads.test_view import fatal_callbacks  # noqa: F401
from tests.views.player import drawing_on_show as shown
from tests.views.player import is_on_show, sent
from tests.views.svg import Drawing

VALUES, IDS = np.array([2.0, 1, 3, -4, 6]), np.array([0, 1, 0, 2, 1])
DENSE = np.array([[3.0, 0, 0, 1], [0, 0, 0, 0], [0, -2, -5, -4]])
EXAMPLES = cases.EXAMPLES | recipe_cases.EXAMPLES


@pytest.fixture
def live():
    made = []

    def display(*args, **kwargs):
        made.append(sl.playground(*args, **kwargs))
        made[-1]._repr_mimebundle_()
        return made[-1]

    yield display
    for play in made:
        play.close()


def enter(play, name, value):
    play.form.fields[name].set_state(
        {"index": play.form.fields[name].options.index(value)}
        if play.choices(name)
        else {"value": value}
    )


def click(play, label):
    play.form.buttons[label].click()


def guess(play, text):
    play.form.guess.set_state({"value": text})
    play.form.guess._handle_custom_msg({"event": "submit"}, [])


def texts(svg):
    return [cell.text for cell in Drawing(svg).cells]


def typed(play, name):
    return play.arguments.fields[name].parse(play.form.fields[name].value)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_op_and_recipe_can_be_edited(live, name):
    example = EXAMPLES[name]
    args, kwargs = example.mapped(lambda x: x)
    if "float64" not in example.dtypes:
        args, kwargs = example.on("numpy", example.dtypes[0])
    play = live(example.fn, *args, **kwargs)
    # A trailing space changes no value, but sends every field through the parser.
    play.edit({field: f"{text} " for field, text in play.texts.items()})
    assert not play.mood, play.message
    assert_same(play.result, example.fn(*args, **kwargs), exact_dtype=True)
    assert is_on_show(play, play.steps[play.index])


def test_an_edit_redraws_with_the_new_numbers(live):
    play = live(sl.segment_sum, VALUES, IDS)
    enter(play, "values", "[10 20 30 40 50]")
    enter(play, "ids", "2,2,0,0,0")
    assert play.result.tolist() == [120, 0, 30]
    assert {"120", "30"} <= set(texts(shown(play)))
    assert any("30 + 40 + 50 = 120" in step.caption for step in play.steps)
    assert "→ [120, 0, 30]" in sent(play)["title"]
    enter(play, "num_segments", "4")
    enter(play, "empty", "-1")
    enter(play, "drop_invalid", True)
    enter(play, "ids", "2 2 0 0 9")
    assert play.result.tolist() == [70, -1, 30, -1]


def test_bad_input_leaves_the_last_good_picture_until_it_is_mended(live):
    play = live(sl.segment_sum, VALUES, IDS)
    before = shown(play)
    for text, message in [("0 x", "“x” is not"), ("0 1", "one id"), ("0 0 0 0 -1", "Id -1")]:
        enter(play, "ids", text)
        assert message in play.form.message.value
        assert (shown(play), play.form.fields["ids"].value) == (before, text)
        assert ("sl-bad" in play.form.fields["ids"]._dom_classes) == ("x" in text)
    enter(play, "ids", "0 1")
    enter(play, "values", "7 8")  # two edits that only make sense together
    assert (play.result.tolist(), play.mood) == ([7, 8], "")


def test_absurd_sizes_never_reach_the_function(live):
    largest = []

    def allocate(values, x, b):
        largest.append(max(np.max(values), x, np.prod(b)))
        return np.bincount(values), sum(range(int(np.arange(x).size))), np.zeros(b)

    play = live(allocate, [0], 3, (2, 2))
    for name, text in [("values", "1e9"), ("x", "10000000000"), ("b", "2000 2000 2000")]:
        enter(play, name, text)
        assert play.mood == "error" and play.message.startswith(f"{name}: ids and sizes")
        enter(play, name, "1")
    assert max(largest) < 100_000
    play = live(sl.segment_sum, [1], [0])
    play.edit(values="5000 1", ids="0 1e9")
    assert play.faulty == "ids" and "up to 2,000" in play.message


def by_op(salary, dept):
    return sl.segment_mean(salary, dept)


def by_bincount(dept, salary):
    return np.bincount(dept, salary) / np.maximum(np.bincount(dept), 1)


def by_loop(dept, salary):
    totals = np.zeros(3, int)
    for at in range(len(dept)):
        totals[dept[at]] += salary[at]
    return totals


def by_dict(dept, salary):
    totals = {}
    for key, amount in zip(dept, salary, strict=True):
        totals[key] = totals.get(key, 0) + amount
    return totals


def by_mask(salary, dept):
    return np.array([np.sum(salary[dept == key]) for key in np.unique(dept)])


def by_argmax(dept, salary):
    return sl.segment_argmax(salary, dept)


@pytest.mark.parametrize("fn", [by_op, by_bincount, by_loop, by_dict, by_mask, by_argmax])
def test_roles_come_from_how_each_argument_is_used(fn):
    play = sl.playground(fn, salary=np.array([30, 50, 40, 10]), dept=np.array([0, 1, 0, 2]))
    for label, name in [("an empty segment", "dept"), ("a repeat", "dept"), ("a tie", "salary")]:
        play.preset("Start over")
        before = dict(play.texts)
        play.preset(label)
        assert [field for field in before if play.texts[field] != before[field]] == [name]
    play.edit(salary="5000 90000 1 2")
    assert not play.mood, play.message


def test_ids_that_only_fetch_have_no_segment_to_empty():
    play = sl.playground(lambda x, places: (2 * x[places + 1]).sum(), VALUES, np.array([1, 2, 0]))
    assert "a repeat" in play.presets and "an empty segment" not in play.presets


def test_a_loop_that_ends_only_for_the_given_numbers_does_not_hang():
    def countdown(starts):
        n = starts[0]
        while n != 0:
            n -= 1
        return n

    assert sl.playground(countdown, [3]).result == 0


def test_a_setting_that_is_no_size_may_be_large():
    play = sl.playground(lambda pay, limit: np.array(pay) > limit, [1, 9000], 5)
    play.edit(limit="10000")
    assert play.result.tolist() == [False, False]


def test_every_reduction_of_segments(live):
    play = live(sl.segment_max, VALUES, IDS, 4)
    assert len(play.form.reduction.options) == 10
    for kind in play.form.reduction.options:
        play.form.reduction.value = kind
        assert_same(play.result, oracle.segment(kind, VALUES, IDS, 4))
        assert play.title.startswith(f"segment_{kind}(")


def test_every_axis_and_reduction_of_a_sparse_tensor(live):
    play = live(sl.reduce_max, cases.RANK_3, axis=1)
    axes = {"0": 0, "1": 1, "2": 2, "0, 1": (0, 1), "0, 2": (0, 2), "1, 2": (1, 2), "None": None}
    assert list(play.form.fields["axis"].options) == list(axes)
    for text, kind in zip([*axes, "0", "1"], play.form.reduction.options, strict=True):
        play.form.reduction.value = kind
        enter(play, "axis", text)
        assert_same(play.result, oracle.reduce(kind, cases.RANK_3, axes[text]))


def test_named_choices(live):
    play = live(sl.embedding_bag, cases.TABLE, [0, 2], [0, 0])
    enter(play, "combine", "mean")
    assert play.result.tolist() == [[3, 4]]


def test_every_cell_of_the_grid_goes_off_and_on(live):
    play = live(sl.to_dense, sl.from_dense(DENSE))
    for (_, cell), button in play.form.cells.items():
        button.click()
        assert np.argwhere(play.result != DENSE).tolist() == [list(cell)]
        assert button.description == ("·" if DENSE[cell] else f"{play.result[cell]:g}")
        button.click()
        assert (play.result == DENSE).all()
    for cell in np.argwhere(DENSE):
        play.toggle(tuple(cell))
    assert not play.result.any() and not play.mood
    enter(play, "x.indices", "1 1")
    enter(play, "x.values", "9")
    assert play.form.cells["x", (1, 1)].description == "9"


@pytest.mark.parametrize("dense", [["a", "", "b"], [True, False, True], [1j, 0, 2]], ids=str)
def test_a_grid_of_any_dtype_can_be_emptied_and_filled_again(live, dense):
    play = live(sl.to_dense, sl.from_dense(dense))
    for cell in (0, 2, 1, 1, 0, 2):
        play.form.cells["x", (cell,)].click()
        assert not play.mood, play.message
    assert play.result.tolist() == dense


def test_each_preset_does_what_it_says(live):
    play = live(sl.segment_max, VALUES, IDS)

    def after(label):
        click(play, label)
        values, ids = typed(play, "values"), typed(play, "ids")
        assert_same(play.result, oracle.segment("max", values, ids))
        assert play.message and not play.mood
        return values, ids

    assert 0 in np.bincount(after("an empty segment")[1])
    values, ids = after("a tie")
    assert np.bincount(ids[values == play.result[ids]]).max() == 2
    assert np.bincount(after("a repeat")[1]).max() == 3
    assert np.isnan(after("NaN")[0]).sum() == 1
    assert after("huge values")[0].min() > np.log(np.finfo(float).max)
    play.choose("sum")
    assert [x.tolist() for x in after("Start over")] == [VALUES.tolist(), IDS.tolist()]


def test_presets_of_a_sparse_tensor_follow_the_axis(live):
    play = live(sl.reduce_count, sl.from_dense(DENSE), axis=1)
    click(play, "an empty segment")
    assert play.result.tolist() == [0, 0, 3]
    enter(play, "axis", "0")
    click(play, "an empty segment")
    assert play.result.tolist() == [0, 1, 1, 2]
    click(play, "a repeat")
    assert play.form.cells["x", (0, 0)].description == "3+3"


def everything_sent(play):
    waiting = [play.widget, play.controls]
    for each in waiting:
        waiting += getattr(each, "children", ())
    return re.sub(r"IPY_MODEL_\w+", "", str([each.get_state() for each in waiting]))


def test_predict_mode_hides_the_result_until_a_guess(live, tmp_path):
    play = live(sl.segment_sum, [70000, 7777, 5], [0, 0, 1], predict=True)
    still = play._repr_mimebundle_()
    assert "77777" not in everything_sent(play) + still["image/svg+xml"] + still["text/plain"]
    click(play, "Check")
    guess(play, "lots")
    assert play.asking and "“lots” is not" in play.message
    guess(play, "77777 6")
    assert play.message.startswith("1 of 2 right: result[1] is 5, not 6.")
    assert "77777" in everything_sent(play)
    assert play._repr_mimebundle_() == still

    enter(play, "values", "80000 8888 1")
    assert "88888" not in everything_sent(play)
    assert not play.form.guess.value and not play.form.guess.disabled
    click(play, "Show me")
    assert "88888" in shown(play)
    play.save(tmp_path / "page.html")
    saved = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert saved.index("Predict first") < saved.index("88888")


def test_an_edit_that_raises_is_one_more_thing_to_predict(live):
    play = live(sl.segment_sum, [1, 2, 3, 4], [0, 0, 1, 1], predict=True)
    enter(play, "ids", "0 -1 1 1")
    assert play.asking and "Id -1" not in everything_sent(play)
    assert play.guess("error") and "Id -1" in play.current.caption
    enter(play, "ids", "0 x 1 1")  # no guess is marked against an input that has been replaced
    assert not play.guess("error") and "mend the input" in play.message
    play.predict = False
    enter(play, "ids", "0 1")
    play.predict = True
    assert play.asking and play.guess("error")


def test_the_predict_box_switches_the_mode(live):
    play = live(sl.segment_sum, [70000, 7777], [0, 0])
    for on in (True, False):
        play.form.predict.value = on
        assert ("77777" in everything_sent(play) + play.svg) != on


@pytest.mark.parametrize(
    ("call", "right", "wrong"),
    [
        ((sl.segment_softmax, [0, 1], [0, 0]), "0.27 .73", "0.28 0.72"),
        ((sl.segment_max, [np.nan], [1]), "-inf, nan", "0, nan"),
        ((sl.segment_sum, [100000], [0]), "100000", "100001"),
        ((sl.segment_any, [1, 0], [0, 1]), "1 0", "true true"),
        ((sl.transpose, sl.from_dense([[1, 2], [0, 0]])), "1 0; 2 0", "1 2 0 0"),
        ((sl.unique, ["b", "a", "b"]), "b a", "a b"),
        ((sl.gather, [1], [5]), "error", "1"),
        ((sl.gather, [1], [0]), "1", "1 1"),
    ],
)
def test_guesses_are_marked(live, call, right, wrong):
    play = live(*call, predict=True)
    assert "Id 5" not in everything_sent(play)
    assert (play.guess(right), play.guess(wrong)) == (True, False)


def test_edits_stay_on_the_back_end(live, backend):
    play = live(sl.matmul, sl.to(sl.from_dense(DENSE), backend), sl.to(np.ones(4), backend))
    play.toggle((0, 0))
    enter(play, "b", "1 2 3 4")
    assert_on(play.result, backend)
    assert_same(play.result, np.array([4.0, 0, -35]))


def test_a_function_gets_the_types_that_it_was_given_and_cannot_change_them(live):
    def meddle(array, items, series, matrix, *rest, scale=2):
        array += 1
        items.append(0)
        return array.tolist(), items, series["b"] * scale, matrix.format, len(rest[0])

    array, items = np.array([1]), [5]
    given = array, items, pd.Series([3, 4], ["a", "b"]), scipy.sparse.csr_array(DENSE)
    play = live(meddle, *given, np.zeros(10_000))
    play.edit(scale=10, series="7 8")
    assert play.result == ([2], [5, 0], 80, "csr", 10_000)
    assert (array.tolist(), items) == ([1], [5])
    assert "argument 5" in play.message


def test_an_input_that_raises_can_be_mended(live):
    play = live(sl.gather, [1, 2], [5])
    assert "ValueError" in play.message and "Id 5" in play.steps[-1].caption
    enter(play, "ids", "1")
    assert play.result.tolist() == [2]


def test_typed_markup_stays_text(live):
    play = live(sl.gather, ["a", "b"], [0])
    enter(play, "values", "<script>&x b")
    enter(play, "ids", "<script>")
    html = shown(play) + play.form.message.value
    assert "<script>" not in html and "<script>&x" in "".join(texts(shown(play)))
    assert "&lt;script&gt;" in play.form.message.value


def test_the_still_is_the_same_each_time(live):
    first, second = (live(sl.reduce_max, sl.from_dense(DENSE), 1)._repr_mimebundle_() for _ in "ab")
    assert all(first[kind] == second[kind] for kind in ("image/svg+xml", "text/plain"))
    assert "−∞" in texts(first["image/svg+xml"])


def test_edits_make_no_new_widgets_and_closing_frees_all():
    before = len(widget._instances)
    play = sl.playground(sl.reduce_max, sl.from_dense(DENSE), axis=1)
    counts = []
    for _ in range(3):
        for label in play.presets:
            click(play, label)
        counts.append(len(widget._instances))
    assert len(set(counts)) == 1
    play.close()
    assert len(widget._instances) == before
    gone = weakref.ref(play)
    del play
    gc.collect()
    assert gone() is None
