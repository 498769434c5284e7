"""The backward picture shows TensorFlow's gradients, and says true things about them."""

import re

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab.core.tensor import is_sparse
from tests import cases, recipe_cases
from tests.browser import browser  # noqa: F401
from tests.support import assert_on, assert_same, leaves
from tests.threads.test_view import FAULTS, fatal_callbacks  # noqa: F401
from tests.views import gradient_programs as programs
from tests.views.gradient_programs import NUMBER, check_arithmetic, value_of
from tests.views.player import is_on_show, press
from tests.views.svg import Drawing, every_step

tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed")

EXAMPLES = {
    name: example
    for name, example in (cases.EXAMPLES | recipe_cases.EXAMPLES).items()
    if example.gradient and getattr(example.args[0], "dtype", None) == np.float64
}
TIED = sl.from_dense([[3.0, 0, 3], [0, -2, -5]])


def one_where(a, b):
    quotient = a / b
    return sl.where(b != 0, quotient, 0)


def one_tf_where(x):
    doubled = 2 * x
    return tf.where(doubled > 0, tf.math.log(doubled), 0)


def nested(x):
    return 3 * one_tf_where(x)


def reuses(x, ids):
    total = sl.segment_sum(x * x, ids)
    total += 2.0
    return x / sl.gather(total, ids)


def many_ways(x):
    parts = []
    for power in range(1, 40):
        parts.append(x**power / power)
    pair = tf.add_n(parts), tf.stack([x[i] for i in (1, 1, 0)])
    return tf.reduce_max(pair[0]) * pair[1] + tf.gather(x, [0, 0, 1]) - x[0]


def plain_gradient(fn, x, *args, upstream=None, **kwargs):
    """The oracle: a tape, and nothing of the tracer."""
    x = sl.to(x, "tensorflow")
    watched = x.values if is_sparse(x) else x
    with tf.GradientTape() as tape:
        tape.watch(watched)
        parts = [getattr(part, "values", part) for part in leaves(fn(x, *args, **kwargs))]
    result = next(part for part in parts if part.dtype.is_floating)
    seed = None if upstream is None else tf.constant(upstream(result.shape), result.dtype)
    gradient = tape.gradient(result, watched, seed)
    return None if gradient is None else np.asarray(tf.convert_to_tensor(gradient)), seed


def texts(svg):
    return [cell.text for cell in Drawing(svg).cells]


def weights(shape):
    return np.arange(1.0, 1 + np.prod(shape)).reshape(shape)


@pytest.fixture(scope="module")
def explained():
    found = {}
    for name, example in EXAMPLES.items():
        call = example.fn, *example.args
        expected, seed = plain_gradient(*call, upstream=weights, **example.kwargs)
        found[name] = sl.explain_gradient(*call, upstream=seed, **example.kwargs), expected
    return found


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_op_has_the_gradient_of_a_plain_tape(explained, name):
    backwards, expected = explained[name]
    gradient = backwards.result
    assert_same(getattr(gradient, "values", gradient), expected)
    if expected is None:
        assert backwards.steps[-1].caption.startswith("No gradient reaches")
        return
    drawn = [
        value_of(text) for text in texts(backwards.steps[-1].svg) if re.fullmatch(NUMBER, text)
    ]
    for value in expected.ravel():
        assert np.isclose(drawn, value, rtol=0.006, atol=1e-12).any()
    assert not any(step.alarm for step in backwards.steps)


def test_the_sums_in_every_caption_are_right(explained):
    steps = [step for each, _ in explained.values() for step in every_step(each.steps)]
    assert sum(check_arithmetic(step.caption) for step in steps) > 100


def test_every_variable_has_its_real_gradient():
    x, ids = tf.constant([1.0, 2, 3]), [0, 1, 0]
    with tf.GradientTape() as tape:
        tape.watch(x)
        squares = x * x
        total = sl.segment_sum(squares, ids) + 2
        gathered = sl.gather(total, ids)
        result = x / gathered
    expected = tape.gradient(result, [result, gathered, total, total, squares, x])
    backwards = sl.explain_gradient(reuses, x, ids)
    steps, operations = backwards.steps, backwards.operations
    found = [*(each.gradient for each in operations), operations[-1].inputs[0].so_far]
    assert_same(found, expected)
    assert (
        "grad x so far" in Drawing(steps[1].svg).words and "gradients add up" in steps[-2].caption
    )


def test_loops_lists_and_tuples_lose_nothing():
    x = np.array([0.5, 0.25])
    backwards = sl.explain_gradient(many_ways, x)
    assert_same(backwards.result, plain_gradient(many_ways, x)[0])
    assert "not shown" in backwards.steps[-1].caption
    assert sum(check_arithmetic(step.caption) for step in backwards.steps) > 10


@pytest.mark.parametrize(
    ("call", "caption"),
    [
        (
            (sl.segment_min, [2, 5, 2], [0, 0, 0]),
            "values[0] and values[2] tie for the minimum, 2, so they share the gradient of",
        ),
        ((sl.segment_max, [0, -2, -1], [0, 0, 0]), "values[0] is the maximum, 0, so it alone"),
        ((sl.segment_prod, [2, 0, 3], [0, 0, 0]), "values[1] gets 1 × 2 × 3 = 6."),
        ((sl.gather, [7, 8], [1, 1]), "read twice, so it gets 1 + 1 = 2. values[0] was never"),
        ((sl.segment_sum, [7, 8, 9], [1, 0, 1]), "values[0] and values[2] went into"),
        ((sl.reduce_max, TIED, 1), "tie for the maximum, 3"),
        ((lambda v: sl.scatter(v, [1, 1], 2), [7, 8]), "v[0], which it overwrote, gets 0"),
        ((lambda v: sl.segment_mean(v, [0, 0]), [7, 8]), "each gets 1 / 2 = 0.5"),
        ((lambda v: tf.reduce_max(v), [7, 8, 8]), "v[1] and v[2] tie for the maximum, 8"),
        ((sl.segment_softmax, [2, 1, 3], [0, 0, 0]), "is [0, 0, 0]. The sum of the result"),
    ],
)
def test_captions_teach_with_the_numbers(call, caption):
    assert any(caption in step.caption for step in sl.explain_gradient(*call).steps)


def alarms(steps):
    return [step for step in steps if step.alarm]


def test_one_where_is_caught_at_the_division():
    backwards = sl.explain_gradient(one_where, [6, 6, 6], np.array([3.0, 0, -2]))
    (start,) = alarms(backwards.steps)
    assert "quotient[1], which is ∞, was not taken, so it gets 0" in backwards.steps[1].caption
    assert start is backwards.steps[2] and "a[1] gets 0 × ∞ = NaN" in start.caption
    assert backwards.svg == start.still and start.svg.count('class="c wrong') == 1
    assert "started in a / b" in backwards.steps[-1].caption
    assert "NaN" not in backwards.hide_result().svg
    assert not alarms(every_step(sl.explain_gradient(sl.safe_divide, [6, 6], [3, 0]).steps))


def test_a_nan_is_marked_once_and_followed_into_a_call(tmp_path):
    backwards = sl.explain_gradient(nested, [2, 0])
    (start,) = alarms(backwards.steps)
    backwards.index = backwards.steps.index(start)
    (label,) = start.inside
    press(backwards, label)
    (inside,) = alarms(inner := start.inside[label]())
    assert is_on_show(backwards, inner[0])
    assert "doubled[1] gets 0 × ∞ = NaN" in inside.caption
    assert "The NaN is passed on to x[1]" in inner[-1].caption
    press(backwards, None)
    assert backwards.current is start
    backwards.save(tmp_path / "page.html")
    assert "doubled[1] gets" in (tmp_path / "page.html").read_text(encoding="utf-8")
    backwards.close()


def norms(x, ids):
    n = sl.segment_sum(tf.ones_like(x), ids, 3)
    total = sl.segment_sum(tf.sqrt(x * x), ids, 3)
    return tf.where(n > 0, total / n, 0)


def test_only_what_reaches_the_input_is_blamed():
    backwards = sl.explain_gradient(norms, [0, 2, 3], [0, 0, 2])
    (start,) = alarms(backwards.steps)
    assert start.caption.startswith("The ∞ starts here. At sqrt(x * x)[0]")
    assert backwards.steps[2].caption.startswith("A harmless NaN starts here. At (total / n)[1]")
    assert "The ∞ turns into NaN at x[0]" in backwards.steps[-2].caption
    assert backwards.steps[-1].caption.endswith("sqrt(x * x).")
    healthy = sl.explain_gradient(norms, [1, 2, 3], [0, 0, 2])
    assert not alarms(healthy.steps) and "harmless" in healthy.steps[2].caption


def test_the_cell_that_is_blamed_is_one_that_does_harm():
    def spread(x):
        return sl.segment_sum(x, [2], 3) / tf.zeros(3)

    (start,) = alarms(sl.explain_gradient(spread, [1]).steps)
    assert "[2] gets 1 × ∞ = ∞" in start.caption
    outer = sl.explain_gradient(lambda x: 2 * one_tf_where(sl.segment_sum(x, [1], 2)), [3])
    inner = [step.caption for step in every_step(outer.steps)]
    assert not alarms(every_step(outer.steps)) and sum("harmless" in text for text in inner) == 2


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[0] * x[1],
        lambda x: x[0] * tf.cast(x[1] > 0, x.dtype),
        lambda x: x[0] * sum(float(x[k]) for k in [1]),
        lambda x: 2 * tf.reduce_min(x),
        lambda x: x[x < 1] * 2,
    ],
)
def test_a_cell_with_a_slope_of_0_is_not_called_unread(fn):
    captions = " ".join(step.caption for step in sl.explain_gradient(fn, [0, 3]).steps)
    assert "never read" not in captions


def test_a_cell_that_was_read_in_vain_is_told_so():
    steps = sl.explain_gradient(lambda x: x[0] * x[1], [0, 3]).steps
    assert "x[1] gets 0. It was read, but 0 comes back." in steps[2].caption


@pytest.mark.parametrize("seed", programs.SEEDS)
def test_generated_programs_against_finite_differences(seed):
    fn, x, source = programs.program(seed, tf, tf.constant)
    programs.check_against_nudges(fn, x, tf.constant, source)


@pytest.mark.parametrize("seed", programs.SEEDS)
def test_generated_trouble_is_blamed_only_if_it_arrives(seed):
    fn, x, source = programs.program(seed, tf, tf.constant, programs.TROUBLE)
    programs.check_blame(fn, x, tf.constant, source)


def test_arrows_run_backwards():
    backwards = sl.explain_gradient(
        lambda v: sl.segment_max(v, [1, 1, 0]), [1, 5, 2], upstream=[3, 4]
    )
    drawing = Drawing(backwards.steps[1].svg)
    assert drawing.links("grad result", "grad v") == [(0, 2), (1, 0), (1, 1)]
    assert backwards.steps[1].arrows == [
        (("grad result", (a,)), ("grad v", (b,))) for a, b in [(0, 2), (1, 0), (1, 1)]
    ]
    assert drawing.texts("grad v") == ["0", "4", "3"]
    assert [end.text for _, end, look in drawing.arrows if "missing" in look] == ["0"]
    assert all(start.tone == end.tone for start, end, _ in drawing.arrows)


def test_the_gradient_comes_back_in_the_form_of_the_argument(backend):
    backwards = sl.explain_gradient(sl.reduce_max, sl.to(TIED, backend), axis=1, upstream=[4, 7])
    assert_on(backwards.result, backend)
    assert_same(backwards.result, TIED.with_values([2, 2, 7, 0.0]))
    assert_same(backwards.output, np.array([3.0, -2]))


def test_variables_scalars_and_functions_without_source():
    assert sl.explain_gradient(lambda x: x * x, 3).result == 6
    assert_same(sl.explain_gradient(tf.square, tf.Variable([1.0, 2])).result, np.array([2.0, 4]))
    assert sl.explain_gradient(tf.function(tf.square), [1, 2]).result.tolist() == [2, 4]


def test_where_a_gradient_stops_is_named():
    backwards = sl.explain_gradient(lambda x: 1 + tf.constant(np.sqrt(2 * x)), [1, 2])
    assert backwards.result is None and "It stops at sqrt(2 * x)" in backwards.steps[-1].caption
    assert sl.explain_gradient(sl.segment_argmax, [1, 2], [0, 0]).result is None
    backwards = sl.explain_gradient(lambda x: 2 * tf.sparse.reduce_max(x, 1), TIED)
    assert "stops at tf.sparse.reduce_max" in backwards.steps[-1].caption
    with pytest.raises(LookupError, match="SparseReduceMax"):
        _ = backwards.result


def test_errors_are_clear():
    backwards = sl.explain_gradient(sl.gather, [1.0], [4])
    assert "Id 4" in backwards.steps[-1].caption and "Id 4" in backwards.svg
    with pytest.raises(TypeError, match="must hold real numbers"):
        sl.explain_gradient(sl.where, [True], [1.0], [2.0])
    with pytest.raises(TypeError, match="by position"):
        sl.explain_gradient(sl.gather, values=[1.0], ids=[0])
    with pytest.raises(ValueError, match=r"shape \(1,\), but it has shape \(2,\)"):
        sl.explain_gradient(sl.gather, [1.0], [0], upstream=[1, 2])


def large():
    ids = np.arange(100_000) % 1000
    return sl.explain_gradient(one_where, np.ones(ids.size), 999.0 - ids)


def test_large_input_says_what_is_left_out_and_still_shows_the_nan():
    backwards = large()
    assert "a[999]," in backwards.steps[2].caption
    assert "NaN" in texts(backwards.svg) and "of 100,000 values" in backwards.svg
    assert len(backwards.html()) < 200_000


def markup(a_very_long_name_for_an_array_that_goes_on_and_on):
    x = a_very_long_name_for_an_array_that_goes_on_and_on * -1.234e-20  # <script>a & b</script>
    return tf.concat([x, x[:7] * 123456.7, tf.exp(x[:1])], 0)


def test_nothing_overlaps_and_the_layout_holds_still(browser, explained):
    odd = [
        sl.explain_gradient(markup, np.arange(30.0)),
        sl.explain_gradient(nested, [2, 0, -1e-9]),
        sl.explain_gradient(lambda x: tf.matmul(x, x) * x, np.full((2, 9, 9), -1 / 3)),
        large(),
    ]
    assert "<script>" not in odd[0].svg
    for backwards in [*odd, *(each for each, _ in explained.values())]:
        assert len({re.search(r'height="(.*?)"', step.svg)[1] for step in backwards.steps}) == 1
    steps = [step for backwards in odd for step in backwards.steps]
    stills = [backwards.svg for backwards, _ in explained.values()]
    page = browser.new_page(viewport={"width": 900, "height": 700})
    page.set_content("".join([*(step.svg for step in steps), *stills]))
    assert page.evaluate(FAULTS) == []
    page.close()


@pytest.mark.parametrize("combine", ["sum", "mean", "max"])
def test_rows_that_a_kernel_never_stores_have_their_own_step_backwards(combine):
    table, ids, bags = np.array([[-1.0], [-5.0], [-3.0]]), [2, -1, 2, 1], [0, 0, 1, 1]
    options = {"combine": combine, "drop_invalid": True}
    backwards = sl.explain_gradient(sl.embedding_bag, table, ids, bags, **options)
    expected = {"sum": [0, 1, 2], "mean": [0, 0.5, 1.5], "max": [0, 0, 2]}[combine]
    assert backwards.result.ravel().tolist() == expected
    reduction, gather = backwards.operations
    assert reduction.inputs[0].by_ids and gather.gathers
    assert "a gather is a segment sum: table[2, 0] was read twice" in backwards.steps[2].caption


def test_a_gradient_passes_unchanged_only_if_it_does_to_every_input():
    def sums(x):
        return x[1:] + x[:-1]

    def differences(x):
        return x[1:] - x[:-1]

    assert "unchanged" in sl.explain_gradient(sums, [1.0, 4, 9]).steps[1].caption
    assert "unchanged" not in sl.explain_gradient(differences, [1.0, 4, 9]).steps[1].caption


@pytest.mark.parametrize(
    ("fn", "helps"),
    [
        (lambda x: x - tf.reduce_mean(x), True),
        (lambda x: tf.reduce_sum(x - tf.reduce_mean(x)), False),
        (lambda x: tf.nn.relu(-x), False),
    ],
)
def test_weights_are_suggested_only_where_they_give_a_slope(fn, helps):
    backwards = sl.explain_gradient(fn, tf.constant([1.0, 3.0]))
    assert not np.any(backwards.result)
    assert ("Try weights" in backwards.steps[-1].caption) == helps


def test_a_sum_that_does_not_add_up_at_the_digits_shown_is_left_out():
    def nearly_cancels(x):
        small = 0.5341 * x
        return small - 0.534 * x

    said = " ".join(step.caption for step in sl.explain_gradient(nearly_cancels, [1.0]).steps)
    (total,) = re.findall(r"gradients add up: (\S+)\. ", said)
    assert value_of(total) == pytest.approx(0.5341 - 0.534, rel=0.01)
