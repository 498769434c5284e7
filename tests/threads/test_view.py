"""`explain_threads`: its captions against the run, its controls, and its layout in Chromium."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from ipywidgets import Widget
from ipywidgets.widgets import widget
from numba import cuda

import sparse_lab as sl
from tests.browser import browser  # noqa: F401
from tests.threads import kernels
from tests.views.player import slide
from tests.views.svg import Drawing


@pytest.fixture(autouse=True)
def fatal_callbacks(monkeypatch):
    """ipywidgets shows an exception from a callback and carries on."""

    def call(dispatcher, *args):
        for callback in dispatcher.callbacks:
            callback(*args)

    monkeypatch.setattr(widget.CallbackDispatcher, "__call__", call)


def racy(**options):
    return sl.explain_threads(kernels.racy_sum, *kernels.SUM, **options)


def texts(step):
    nodes = ElementTree.fromstring(step.svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(node.itertext()) for node in nodes]


def live(picture):
    picture._repr_mimebundle_()
    return picture


def enabled(picture):
    return [n for n in range(16) if not getattr(picture.buttons.get(f"thread {n}"), "disabled", 1)]


def test_captions_and_pictures_follow_the_numbers():
    picture = racy(order=[0, 1, 0, 1])
    assert [step.caption.split(".")[0] for step in picture.steps[1:]] == [
        "Thread 0, with ids[0] = 0, reads 0 from out[0]",
        "Thread 1, with ids[1] = 0, reads 0 from out[0]",
        "Thread 0, with values[0] = 2, writes 2 to out[0]",
        "Thread 1 read 0 from out[0] before thread 0 stored 2 there",
        "Thread 2, with ids[2] = 1, reads 0 from out[1]",
        "Thread 2, with values[2] = 5, writes 5 to out[1]",
        "out[0] ends as 3 and should be 5",
    ]
    in_time = [sorted(Drawing(step.svg).cells, key=lambda cell: cell.x) for step in picture.steps]
    boxes = [[x.text for x in cells if x.text.startswith(("read", "write"))] for cells in in_time]
    told = ["read 0", "read 0", "write 2", "write 3", "read 0", "write 5"]
    assert boxes == [told[:n] for n in range(8)]
    assert [("should be 5" in texts(step)) for step in picture.steps] == [False] * 7 + [True]
    assert "in thread 1:  i = 1" in texts(picture.steps[2])


def test_the_learner_chooses_who_goes_next():
    picture = live(racy())
    for thread in (1, 0, 0, 1):
        picture.buttons[f"thread {thread}"].click()
        assert picture.current.caption.startswith(f"Thread {thread}")
    assert (picture.index, picture.result["out"].tolist(), enabled(picture)) == (4, [3, 5], [2])
    picture.buttons["thread 0"].click()  # it has ended
    assert picture.index == 4

    slide(picture, 1)  # go back, and branch
    assert enabled(picture) == [0, 1, 2]
    picture.buttons["thread 1"].click()
    assert (picture.order[:2], picture.result["out"].tolist()) == ([1, 1], [5, 5])


def test_whole_orders():
    picture = live(racy())
    for button, out in [("One at a time", 5), ("Lose an update", 3), ("Lockstep", 3)]:
        picture.buttons[button].click()
        assert (picture.result["out"][0], picture.index, enabled(picture)) == (out, 7, [])
    drawn = []
    for _ in range(3):
        picture.buttons["Random"].click()
        drawn.append(picture.order)
    assert drawn == [racy(order="random", seed=seed).order for seed in range(3)]
    assert drawn[0] != drawn[1]
    picture.buttons["Start over"].click()
    assert (picture.index, enabled(picture)) == (0, [0, 1, 2])


def test_with_atomics_no_order_loses_an_update():
    picture = sl.explain_threads(kernels.atomic_sum, *kernels.SUM, order="race")
    assert "Of 6 possible orders, none loses" in picture.steps[-1].caption
    assert picture.outcomes() == {"out = [5, 5]": 6}


def test_a_thread_at_a_barrier_cannot_be_moved():
    picture = live(sl.explain_threads(kernels.block_sums, [1.0, 2], [0.0], True))
    picture.buttons["thread 0"].click()
    assert enabled(picture) == [1] and "at the barrier" in texts(picture.current)
    picture.buttons["thread 1"].click()
    picture.buttons["thread 0"].click()
    assert picture.current.caption.startswith("Thread 0 reads 1 from tile[0]")
    assert "barrier" in texts(picture.current)


def test_a_barrier_stands_in_the_lanes_of_its_own_block():
    order = [2, 3, 2]
    picture = sl.explain_threads(
        kernels.block_sums, range(4), [0.0] * 2, True, blocks=2, order=order
    )
    drawing = Drawing(picture.steps[3].svg)
    lanes = [drawing.texts(f"block {n // 2}, thread {n}") for n in range(4)]
    assert lanes == [[], [], ["write 2", "barrier"], ["write 3", "barrier"]]


def rereads(values, out):
    out[0] = values[0] * values[0] + values[1]


def test_a_cell_that_is_read_twice_is_named_once():
    caption = sl.explain_threads(rereads, [3, 4], [0], threads=1).steps[1].caption
    assert caption.startswith("Thread 0, with values[0] = 3 and values[1] = 4, writes 13")


def test_the_search_finds_a_missing_barrier():
    picture = sl.explain_threads(kernels.block_sums, [1.0, 2], [0.0], False, order="race")
    assert "reads tile[1], which no thread has written yet" in picture.steps[-1].caption


def warp_sum(values, out):
    total = values[cuda.laneid]
    for gap in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(0xFFFFFFFF, total, gap)
    if cuda.laneid == 0:
        out[0] = total


def votes(ids, out):
    lane = cuda.laneid
    mine = ids[lane]
    if cuda.ballot_sync(-1, mine == 0) >> lane & 1:
        out[lane, 10] = 1
    else:
        out[lane, 11] = 2
    cuda.syncwarp()
    cuda.atomic.add(out, (mine, 0), cuda.popc(cuda.match_any_sync(-1, mine)))


CROWD = np.ones(32), np.arange(32) // 8, np.zeros(4)


def test_a_warp_takes_one_step_for_what_its_lanes_do_together():
    picture = sl.explain_threads(warp_sum, np.arange(32), [0])
    captions = [step.caption for step in picture.steps]
    assert (
        captions[1] == "All 32 lanes read 32 cells of values. That touches 8 sectors of 32 bytes."
    )
    assert "lane 0 gets 16 from lane 16, lane 1 gets 17 from lane 17" in captions[2]
    assert captions[7:] == ["Thread 0 writes 496 to out[0].", "All done: out = [496]."]


def test_a_warp_parts_at_a_branch_and_joins_again():
    picture = sl.explain_threads(votes, np.arange(32) % 5, np.zeros((32, 12), int))
    for step, says in zip(
        picture.steps[2:-1],
        [
            "is 0x42108421",
            "7 lanes write",
            "25 lanes write",
            "meet",
            "and 2 more",
            "7 of them queue",
        ],
        strict=True,
    ):
        assert says in step.caption


def test_a_warp_loses_updates_and_its_lanes_can_be_moved():
    picture = live(sl.explain_threads(kernels.racy_sum, *CROWD))
    assert "That loses 28 updates" in picture.steps[-2].caption
    assert "out[0] ends as 1 and should be 8" in picture.steps[-1].caption
    picture.buttons["thread 31"].click()
    assert picture.order[0] == 31 and picture.index == 1


def test_a_lost_update_is_seen_in_a_large_total():
    for start in (100_000, 100_000.0):
        picture = sl.explain_threads(kernels.racy_sum, [1, 1], [0, 0], [start])
        assert "ends as 100001 and should be 100002" in picture.steps[-1].caption


@pytest.mark.parametrize(
    ("start", "each"),
    [(np.float32(2**23), 1), (2**62, 1), (0.0, 1e-30), (1.0, 2.0**-52), (123456.5, 0.25)],
)
def test_results_are_compared_and_told_apart_exactly(start, each):
    out = np.array([start])
    picture = sl.explain_threads(kernels.racy_sum, np.full(2, each, out.dtype), [0, 0], out)
    told = re.search(r"ends as (\S+) and should be (\S+)\. No", picture.steps[-1].caption)
    assert told[1] != told[2]
    assert sorted(picture.outcomes().values()) == [2, 4]


def test_rounding_that_depends_on_the_order_is_no_lost_update():
    picture = sl.explain_threads(kernels.atomic_sum, [0.1, 0.2, 0.3], [0] * 3, [0.0], order="race")
    assert picture.steps[-1].caption.endswith("the order matters.") and len(picture.outcomes()) == 2


def test_outcomes_that_differ_far_along_an_array_are_kept_apart():
    assert len(sl.explain_threads(kernels.racy_sum, [2, 3], [150, 150], [0] * 200).outcomes()) == 3


def test_each_step_lists_its_arrows_and_draws_them():
    cell, first, second = ("out", (0,)), ("thread", (0,)), ("thread", (1,))
    steps = racy(order=[0, 1, 0, 1]).steps
    wanted = [(cell, first), (cell, second), (first, cell), (second, cell)]
    assert [step.arrows for step in steps[:5]] == [[], *([arrow] for arrow in wanted)]
    ends = [(start.text, end.text) for start, end, _ in Drawing(steps[4].svg).arrows]
    assert ends == [("0", "read 0"), ("0", "read 0"), ("write 2", "2"), ("write 3", "3")]
    atomic = sl.explain_threads(kernels.atomic_sum, *kernels.SUM).steps[1]
    assert atomic.arrows == [(cell, first), (first, cell)]
    shuffle = sl.explain_threads(warp_sum, np.arange(32), [0]).steps[2]
    assert shuffle.arrows[:16] == [(("thread", (n + 16,)), ("thread", (n,))) for n in range(16)]


def counts_forever(out):
    while True:
        out[0] += 1


def test_a_long_run_says_what_it_left_out():
    picture = sl.explain_threads(counts_forever, [0])
    assert len(picture.steps) < 130 and picture.error.kind == "endless"
    assert re.match(r"[\d,]+ later steps not drawn.*never ends", picture.steps[-1].caption)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="at most 32 threads"):
        sl.explain_threads(kernels.unguarded, np.zeros(10**6), np.zeros(10**6))
    with pytest.raises(ValueError, match="at most 10,000 numbers"):
        sl.explain_threads(kernels.unguarded, np.zeros(10**6), np.zeros(10**6), threads=2)
    with pytest.raises(ValueError, match="'lockstep'"):
        racy(order="backwards")
    with pytest.raises(TypeError, match="expected a kernel"):
        sl.explain_threads([1, 2])


def test_closing_frees_every_widget():
    before = len(widget._instances)
    picture = live(racy())
    picture.buttons["Random"].click()
    assert isinstance(picture.widget, Widget)
    picture.close()
    assert len(widget._instances) == before


def markup(a_very_long_name_for_an_array_that_goes_on_and_on, table):
    i = cuda.grid(
        1
    )  # <script>alert(1)</script> a & b, and then a comment that runs on far past the edge of any picture  # noqa: E501
    table[i % 2, 1] += a_very_long_name_for_an_array_that_goes_on_and_on[i]
    a_very_long_name_for_an_array_that_goes_on_and_on[0] -= 1e-7


def test_source_stays_text():
    step = sl.explain_threads(markup, np.ones(2), np.zeros((2, 2))).steps[1]
    assert "<script>" not in step.svg
    assert any("<script>alert(1)</script> a & b" in text for text in texts(step))


# Labels that overlap, leave the picture, or stick out of their box.
FAULTS = """() => [...document.querySelectorAll("svg")].flatMap((svg, frame) => {
  const box = (node) => node.getBoundingClientRect(), labels = [...svg.querySelectorAll("text")];
  const inside = (a, b) => a.left >= b.left - .5 && a.right <= b.right + .5
    && a.top >= b.top - .5 && a.bottom <= b.bottom + .5;
  const boxes = labels.map(box), cells = [...svg.querySelectorAll(".c rect")];
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > .5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  const cellBoxes = cells.map(box);
  return labels.filter((label, n) => {
    const own = label.closest(".c")?.querySelector("rect");
    return label.textContent && (!inside(boxes[n], box(own ?? svg)) || box(svg).right > 900
      || boxes.some((other, m) => m !== n && meet(boxes[n], other))
      || cells.some((cell, m) => cell !== own && meet(boxes[n], cellBoxes[m])));
  }).map((label) => `frame ${frame}: ${label.textContent}`);
})"""
PICTURES = {
    "race": racy,
    "atomics": lambda: sl.explain_threads(kernels.atomic_sum, *kernels.SUM),
    "blocks": lambda: sl.explain_threads(kernels.block_sums, range(4), [0.0] * 2, True, blocks=2),
    "fault": lambda: sl.explain_threads(kernels.unguarded, [1], [0], threads=2),
    "library": lambda: sl.explain_threads(
        *kernels.library_reduction("max", [3, 8, 5], [0, 2, 3]), threads=2
    ),
    "long": lambda: sl.explain_threads(
        markup, np.full(40, -1.234e-30), np.full((2, 2), -123456.789), threads=2, blocks=2
    ),
    "warp": lambda: sl.explain_threads(warp_sum, np.arange(32), [0]),
    "wide warp": lambda: sl.explain_threads(warp_sum, np.linspace(-1e-5, 1e6, 32), [0.0]),
    "short warp": lambda: sl.explain_threads(warp_sum, np.arange(6), [0]),
    "votes": lambda: sl.explain_threads(votes, np.arange(32) % 5, np.zeros((32, 12), int)),
    "racy warp": lambda: sl.explain_threads(kernels.racy_sum, *CROWD),
    "many": lambda: sl.explain_threads(kernels.atomic_sum, np.ones(16), range(16), np.zeros(16)),
}


@pytest.mark.parametrize("name", PICTURES)
def test_nothing_overlaps_and_the_layout_holds_still(browser, name):
    steps = PICTURES[name]().steps
    assert len({ElementTree.fromstring(step.svg).get("height") for step in steps}) == 1
    page, inks = browser.new_page(viewport={"width": 900, "height": 700}), []
    page.set_content("".join(step.svg for step in steps))
    assert page.evaluate(FAULTS) == []
    for light in ("true", "false"):
        page.evaluate("(light) => document.body.dataset.jpThemeLight = light", light)
        inks.append(page.evaluate("getComputedStyle(document.querySelector('text')).fill"))
    page.close()
    assert inks[0] != inks[1]


def test_a_saved_page_steps_and_focus_lights_what_went_into_a_write(browser, tmp_path):
    racy().save(tmp_path / "race.html")
    page = browser.new_page()
    page.goto((tmp_path / "race.html").as_uri())
    for _ in range(5):
        page.get_by_label("Next step").click()
    assert "update is lost" in page.get_by_role("status").text_content()
    page.locator("g.c.wrong").first.focus()
    lit = page.evaluate(
        """[...document.querySelectorAll("g.h")]
        .filter((g) => getComputedStyle(g.querySelector("rect")).opacity === "1")
        .map((g) => g.querySelector("text").textContent)"""
    )
    page.close()
    assert lit == ["read 0", "write 3", "0", "3"]  # and not thread 0's "write 2"
