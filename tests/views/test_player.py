"""The player on a saved page, in Chromium and in Firefox."""

import os

import numpy as np
import pytest
from numba import cuda
from playwright.sync_api import expect

import sparse_lab as sl
from sparse_lab.views.draw.page import Picture
from sparse_lab.views.draw.stepper import Stepper
from tests.browser import browser  # noqa: F401
from tests.firefox import firefox_page, firefox_path

ACTIVE_MARKS = (
    "<script>window.ran = 1</script><style>body {display: none}</style>"
    '<image href="none.png" onerror="window.ran = 1"/><a href="javascript:0"><text>link</text></a>'
    '<foreignObject><img xmlns="http://www.w3.org/1999/xhtml" src="none.png"/></foreignObject>'
    '<rect width="9" height="9" onclick="window.ran = 1" style="fill: url(none.svg)"/>'
)
ACTIVE = """() => [window.ran, ...document.querySelectorAll(`.sl-player svg
  :is(script, style, image, a, foreignObject, img, [onclick], [style])`)]
  .filter(Boolean).map(String)"""

# Goes through every step, and returns what a reader would trip on.
FAULTS = """() => {
  const one = (selector) => document.querySelector(selector), faults = new Set(), tops = new Set();
  const box = (node) => node.getBoundingClientRect(), width = document.documentElement.clientWidth;
  for (let more = true; more; one(".sl-next").click()) {
    more = one(".sl-next").ariaDisabled !== "true";
    if (document.documentElement.scrollWidth > width) faults.add("the page scrolls sideways");
    const texts = document.createTreeWalker(one(".sl-player"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const node = texts.currentNode.parentNode, scale = node.getScreenCTM?.().a ?? 1;
      if (parseFloat(getComputedStyle(node).fontSize) * scale < 11.99)
        faults.add(`small: ${node.textContent}`);
    }
    for (const node of document.querySelectorAll("button, input, .sl-status, .sl-listing span"))
      if (box(node).left < 0 || box(node).right > width)
        faults.add(`out of view: ${node.outerHTML}`);
    const frame = box(one("svg"));
    for (const node of document.querySelectorAll("svg text")) {
      const { left, right, top, bottom } = box(node);
      if (node.textContent && (left < frame.left - 1 || right > frame.right + 1
        || top < frame.top - 1 || bottom > frame.bottom + 1))
        faults.add(`cut off: ${node.textContent}`);
    }
    tops.add(Math.round(frame.top + scrollY));
  }
  return [...faults, ...tops.size > 1 ? [`the drawing jumps: ${[...tops]}`] : []];
}"""
FOCUSED = "() => document.activeElement.ariaLabel ?? document.activeElement.textContent"
LIT = """() => [...document.querySelectorAll("svg > .c")].filter((cell) =>
  getComputedStyle(cell.querySelector("rect")).opacity == 1).map((g) => g.lastChild.textContent)"""
# For each travelling value: its text, and the cell that it covers at the start and at the end.
TRAVELS = """() => document.getAnimations().flatMap((animation) => {
  const box = (node) => node.getBoundingClientRect(), under = (copy, time) => {
    animation.currentTime = time;
    return [...document.querySelectorAll("svg > .c")].find((cell) =>
      Math.hypot(box(cell).x + box(cell).width / 2 - box(copy).x - box(copy).width / 2,
        box(cell).y - box(copy).y) < 3)?.textContent;
  };
  animation.pause();
  const end = animation.effect.getTiming().duration - 1;
  return [...animation.effect.target.children]
    .map((copy) => [copy.textContent, under(copy, 0), under(copy, end)].join(" "));
})"""
NEXT_AND_TRAVELS = f"() => (document.querySelector('.sl-next').click(), ({TRAVELS})())"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def page(request, browser, tmp_path_factory):
    if request.param == "chromium":
        yield browser.new_page()
        return
    if not firefox_path() and not os.environ.get("CI"):
        pytest.skip("no Firefox on PATH")
    with firefox_page(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def show(tmp_path):
    def show(page, stepper, width=900):
        stepper.save(tmp_path / "page.html")
        page.set_viewport_size({"width": width, "height": 900})
        page.goto((tmp_path / "page.html").as_uri())

    return show


def text(page, name):
    return page.evaluate("(name) => document.querySelector(`.sl-${name}`).textContent", name)


def tab_to(page, name):
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate(FOCUSED) == name:
            return
    raise AssertionError(f"Tab does not reach {name}")


def totals():
    return sl.explain(sl.segment_sum, [10, 20, 30], [0, 1, 0])


def a_softmax_with_a_name_that_is_wider_than_any_telephone(scores, ids):
    peak = sl.segment_max(scores, ids)
    weights = np.exp(scores - sl.gather(peak, ids))  # shifted, so that nothing can overflow here
    return weights / sl.gather(sl.segment_sum(weights, ids), ids)


def add_up(values, out):
    out[0] += values[cuda.grid(1)]


@pytest.fixture(scope="module")
def steppers():
    softmax, ids = a_softmax_with_a_name_that_is_wider_than_any_telephone, np.arange(14) % 3
    return [
        sl.explain(softmax, np.arange(14.0), ids),
        sl.explain(sl.reduce_max, sl.from_dense(np.eye(4, 9)), 1),
        sl.explain_threads(add_up, np.ones(2), np.zeros(1)),
    ]


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_every_step_is_readable_and_the_layout_holds_still(page, show, steppers, width):
    for stepper in steppers:
        show(page, stepper, width)
        assert page.evaluate(FAULTS) == []
        assert text(page, "status") == stepper.steps[-1].caption


def test_the_keyboard_works_everything_and_never_loses_the_focus(page, show):
    explanation = totals()
    show(page, explanation)
    last = len(explanation.steps)
    tab_to(page, "Next step")
    for _ in range(last + 1):
        page.keyboard.press("Enter")
    assert (page.evaluate(FOCUSED), text(page, "count")) == ("Next step", f"step {last} of {last}")
    show(page, explanation)
    tab_to(page, "Step")
    page.keyboard.press("ArrowRight")
    assert text(page, "status") == explanation.steps[1].caption
    tab_to(page, "One entry at a time")
    page.keyboard.press("Enter")
    assert page.evaluate(FOCUSED) == "Step" and text(page, "title").endswith(
        "› One entry at a time"
    )
    page.keyboard.press("End")
    tab_to(page, "Back out")
    page.keyboard.press("Enter")
    assert (page.evaluate(FOCUSED), text(page, "count")) == ("Step", f"step 2 of {last}")


def test_pointing_or_tabbing_lights_what_went_into_a_result(page, show):
    show(page, totals())
    page.mouse.move(1, 1)
    page.evaluate("() => document.querySelector('.sl-next').click()")
    everything = page.evaluate(LIT)
    x, y = page.evaluate("""() => {
      const { x, y } = document.querySelector("g.h").getBoundingClientRect();
      return [x + 9, y + 9];
    }""")
    page.mouse.move(x, y)
    assert page.evaluate(LIT) == ["0", "0", "10", "30", "40"]
    page.mouse.move(1, 1)
    assert page.evaluate(LIT) == everything and len(everything) == 8
    tab_to(page, "40")
    assert page.evaluate(LIT) == ["0", "0", "10", "30", "40"]


def test_values_travel_from_their_cells_to_their_result(page, show):
    show(page, totals())
    assert sorted(page.evaluate(NEXT_AND_TRAVELS)) == ["10 10 40", "30 30 40"]
    show(page, sl.explain(sl.segment_sum, [[1, 2], [9, 9], [30, 40]], [0, 1, 0]))
    assert sorted(page.evaluate(NEXT_AND_TRAVELS)) == ["1 1 31", "2 2 42", "30 30 31", "40 40 42"]


def test_only_shapes_and_text_are_taken_from_a_recording(page, show):
    words = "</script><!--<script><img src=x onerror=window.ran=1>"
    show(page, Stepper([Picture(words, f"<svg>{ACTIVE_MARKS}<text>kept</text></svg>")], words))
    assert page.evaluate(ACTIVE) == []
    assert [text(page, part) for part in ("title", "status", "drawing")] == [words, words, "kept"]


def test_reduced_motion_and_the_dark_theme_are_followed_and_nothing_is_fetched(browser, show):
    page, requests = browser.new_page(reduced_motion="reduce"), []
    page.on("request", lambda request: requests.append(request.url))
    show(page, totals())
    assert page.evaluate(NEXT_AND_TRAVELS) == []
    for scheme, paper, ink in [("light", 255, "31, 35, 40"), ("dark", 17, "240, 243, 246")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator(".sl-player")).to_have_css("background-color", f"rgb{(paper,) * 3}")
        expect(page.get_by_role("status")).to_have_css("color", f"rgb({ink})")
        expect(page.locator(".c text").first).to_have_css("fill", f"rgb({ink})")
    assert len(requests) == 1
    page.close()


def test_play_goes_to_the_end_and_starts_over_and_any_control_pauses_it(browser, show):
    page, explanation = browser.new_page(), totals()
    page.clock.install(time=0)
    show(page, explanation)
    page.clock.pause_at(10**6)
    play, last = page.locator(".sl-play"), len(explanation.steps)
    play.click()
    assert (text(page, "play"), text(page, "count")) == ("Pause", f"step 2 of {last}")
    page.clock.run_for(60_000)
    assert (text(page, "play"), text(page, "count")) == ("Play", f"step {last} of {last}")
    play.click()
    page.get_by_label("Next step").click()
    page.clock.run_for(60_000)
    assert (text(page, "play"), text(page, "count")) == ("Play", f"step 2 of {last}")
    page.close()
