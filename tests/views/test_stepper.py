"""The widget's controls, driven from Python with exceptions in callbacks made fatal."""

import gc
import json
import tracemalloc
import weakref

import pytest
from ipywidgets.widgets import widget as widget_module

import sparse_lab as sl
from sparse_lab.views.draw.page import Picture, recording
from sparse_lab.views.draw.stepper import RECORDING, Stepper
from tests.views.learners import CALLS
from tests.views.player import drawing_on_show, is_on_show, press, sent, slide, step_on_show

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def explanation():
    fn, args = CALLS["softmax"]
    explanation = sl.explain(fn, *args)
    yield explanation
    explanation.close()


def test_every_button_opens_its_step_and_back_out_returns_to_it(explanation):
    clicks = 0
    for index, step in enumerate(explanation.steps):
        slide(explanation, index)
        assert explanation.current is step and is_on_show(explanation, step)
        assert [label for label, _ in step_on_show(explanation)["inside"]] == list(step.inside)
        for label, opener in step.inside.items():
            press(explanation, label)
            assert is_on_show(explanation, opener()[0]) and sent(explanation)["opened"]
            assert sent(explanation)["title"] == f"{explanation.title} › {label}"
            explanation.index = -1
            assert is_on_show(explanation, opener()[-1])
            press(explanation, None)
            assert is_on_show(explanation, step) and not sent(explanation)["opened"]
            clicks += 1
    assert clicks > 10


def test_a_click_opens_its_own_step_once_however_late_the_kernel_hears_of_moves(explanation):
    index = max(at for at, step in enumerate(explanation.steps) if step.inside)
    label, turn = next(iter(explanation.steps[index].inside)), explanation.controls.placed[0]
    press(explanation, label, index, turn)
    press(explanation, label, index, turn)
    slide(explanation, 1, turn)
    assert (sent(explanation)["title"].count("›"), explanation.index) == (1, 0)
    explanation.back()
    assert explanation.index == index
    with pytest.raises(ValueError, match="no button 'Inside'"):
        explanation.open("Inside")


def test_other_steps_can_be_played_in_the_same_widget():
    stepper = Stepper([Picture(f"old {n}", f"<svg>{n}</svg>") for n in range(5)], "<b>a & b</b>")
    widget = stepper.widget
    stepper.index = 4
    stepper.update([Picture("<i>new</i>", "<svg>a</svg>"), Picture("", "<svg>b</svg>")], index=1)
    assert stepper.widget is widget and "<svg>b</svg>" in drawing_on_show(stepper)
    assert [step["caption"] for step in sent(stepper)["levels"][0]] == ["<i>new</i>", ""]
    with pytest.raises(IndexError, match="no step 2"):
        stepper.index = 2
    with pytest.raises(ValueError, match="at least one step"):
        stepper.update([])
    stepper.close()


def test_a_notebook_gets_the_widget_a_still_and_a_recording(explanation):
    bundle = explanation._repr_mimebundle_()
    assert bundle[WIDGET_VIEW]["model_id"] == explanation.widget.model_id
    assert bundle["image/svg+xml"] == explanation.svg
    assert bundle["text/plain"] == f"<softmax(scores, ids): {len(explanation.steps)} steps>"
    saved = json.loads(bundle[RECORDING])
    (steps,) = saved["levels"]
    assert [step["caption"] for step in steps] == [step.caption for step in explanation.steps]
    assert saved["start"] == explanation.still % len(steps)
    assert len(bundle[RECORDING]) < sum(len(step.svg) for step in explanation.steps) / 2
    assert json.loads(explanation.hide_result()._repr_mimebundle_()[RECORDING])["start"] == 0


def test_calls_are_recorded_until_the_budget_is_spent(explanation):
    least = len(recording(explanation.steps, ""))
    texts = [recording(explanation.steps, "", budget=n) for n in (least // 2, least + 1, 10**9)]
    none, one, every = (json.loads(text)["levels"] for text in texts)
    assert (len(none), len(one)) == (1, 2)
    assert all(at for level in every for step in level for _, at in step["inside"])


def test_save_writes_a_page_and_never_over_a_notebook(explanation, tmp_path):
    explanation.save(tmp_path / "é.html")
    assert (tmp_path / "é.html").read_text(encoding="utf-8") == explanation.html()
    with pytest.raises(ValueError, match="should end in .html"):
        explanation.save(tmp_path / "lesson.ipynb")
    assert not (tmp_path / "lesson.ipynb").exists()


def test_two_hundred_closed_widgets_leave_memory_level():
    def made_and_closed():
        explanation = sl.explain(sl.segment_sum, [1.0, 2.0], [0, 0])
        explanation._repr_mimebundle_()
        explanation.index = 1
        explanation.open("One entry at a time")
        explanation.close()
        return weakref.ref(explanation)

    widgets = set(widget_module._instances)
    for _ in range(180):
        made_and_closed()
    tracemalloc.start()  # too slow to have on for all of them
    try:
        used = []
        for _ in range(2):
            closed = [made_and_closed() for _ in range(10)]
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert set(widget_module._instances) == widgets
    assert not any(reference() for reference in closed)
    assert used[1] - used[0] < 50_000  # one that stayed would hold more than that
