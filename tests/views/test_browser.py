"""Pictures, as Chromium renders them."""

import re

import numpy as np
import pytest
import scipy.sparse
from playwright.sync_api import expect

import sparse_lab as sl
from sparse_lab.views.draw.canvas import PALETTE, Canvas
from sparse_lab.views.draw.text import number
from sparse_lab.views.show import side_by_side
from tests.browser import browser  # noqa: F401
from tests.views.learners import CALLS, IDS, VALUES
from tests.views.svg import every_step
from tests.views.test_catalogue import EXAMPLES, explained
from tests.views.witness import in_a_cell

# Returns a line for each label that overlaps a label or a cell, or leaves its cell or the picture.
MEASURE = """(svgs) => svgs.flatMap((svg) => {
  const holder = document.querySelector("main"), faults = [];
  holder.innerHTML = svg;
  const box = (node) => node.getBoundingClientRect(), frame = box(holder.firstChild);
  const inside = (a, b) => a.left >= b.left - 0.5 && a.right <= b.right + 0.5
    && a.top >= b.top - 0.5 && a.bottom <= b.bottom + 0.5;
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  const marks = [...holder.querySelectorAll("svg > text, g > rect")].map((node) =>
    ({ box: box(node), name: (node.tagName == "rect" ? node.parentNode : node).textContent }));
  marks.forEach((mark, at) => {
    if (!inside(mark.box, frame) || mark.box.right > 900) faults.push(`cut off: ${mark.name}`);
    for (const other of marks.slice(0, at))
      if (meet(mark.box, other.box)) faults.push(`overlap: ${mark.name} | ${other.name}`);
  });
  for (const text of holder.querySelectorAll("g > text"))
    if (text.textContent && !inside(box(text), box(text.previousSibling)))
      faults.push(`too wide: ${text.textContent}`);
  return faults.map((fault) => `${fault} in ${holder.firstChild.ariaLabel}`);
})"""

# Returns the lowest contrast of any text with the paper and the tints behind it.
CONTRAST = """() => {
  const rgb = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map(Number);
  const light = (c) => c.map((v) => v / 255)
    .map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  return Math.min(...[...document.querySelectorAll("text")].map((text) => {
    const { x, y, width, height } = text.getBBox(), [cx, cy] = [x + width / 2, y + height / 2];
    let paper = [0, 0, 0];
    for (const rect of text.closest("svg").querySelectorAll("rect")) {
      const at = rect.getBBox(), style = getComputedStyle(rect);
      if (style.fill == "none" || cx < at.x || cx > at.x + at.width) continue;
      if (cy < at.y || cy > at.y + at.height) continue;
      const cover = style.opacity * style.fillOpacity;
      const tint = rgb(style.fill == "currentcolor" ? style.color : style.fill);
      paper = paper.map((v, i) => v * (1 - cover) + tint[i] * cover);
    }
    const ratio = light(rgb(getComputedStyle(text).fill)) / light(paper);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 900, "height": 900})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def awkward_pictures():
    """Long names, wide numbers, many entries, and ranks and shapes of every kind."""
    random = np.random.default_rng(0)
    wide = np.array([-1.23456e-200, 1e300, np.nan, -123456789.0, 0.00123, -np.inf])
    many, ids = random.normal(size=5000), random.integers(0, 300, 5000)
    matrix = scipy.sparse.random_array((2000, 3000), density=0.001, rng=0)
    cube = sl.from_dense(random.integers(0, 2, (3, 3, 3)) * 2.5)
    words = np.array(["WWWWWWWWWWWWWWWWWWWWWWWW", "日本語のテキストです", "", "a & b"])

    def a_function_with_long_names(the_measurements_of_every_single_penguin, island_of_each):
        total_for_each_of_the_islands_together = np.bincount(island_of_each, the_measurements_of_every_single_penguin) + np.zeros(4) + np.zeros(4)  # noqa: E501 # fmt: skip
        return total_for_each_of_the_islands_together[island_of_each]

    calls = [
        (a_function_with_long_names, wide, IDS),
        (sl.segment_softmax, many, ids),
        (sl.segment_sum, many.reshape(100, 50), ids[:100]),
        (sl.segment_max, np.arange(1, 11).reshape(5, 2), ids[:10].reshape(5, 2) % 12, 12),
        (sl.segment_mean, np.stack([wide] * 6).astype(complex), IDS),
        (sl.gather, words, [3, 1, 0, 2]),
        (CALLS["indexed_loop"][0], many[:40], ids[:40] % 4),
        (sl.reduce_max, matrix, 1),
        (sl.reduce_min, sl.from_dense(wide.reshape(2, 3)), 0),
        (sl.reduce_min, sl.from_dense(wide.reshape(2, 3)), 1),
        (sl.reduce_sum, sl.from_dense(np.eye(9, 14)), 1),
        *((sl.reduce_max, cube, axis) for axis in (0, (0, 2), None)),
        (CALLS["out_of_range"][0], VALUES, IDS),
    ]
    stills = [sl.show(x) for x in (matrix, cube, words, many.reshape(10, 10, 5, 10), 3.5)]
    stills += [sl.show(many, ids), side_by_side({"x": cube, "a": wide, "b": -wide}, ("a", "b"))]
    return stills + [step for call in calls for step in sl.explain(*call).steps]


@pytest.fixture(scope="module")
def pictures():
    steps = [step for example in EXAMPLES.values() for step in explained(example).steps[:25]]
    inside = every_step(explained(EXAMPLES["learner's softmax"]).steps)
    return list({step.svg: None for step in [*steps, *inside, *awkward_pictures()]})


# DejaVu Sans is the widest font that a browser falls back to.
@pytest.mark.parametrize(
    "font", ["", ".sl{font-family:'DejaVu Sans'!important}"], ids=["usual", "wide"]
)
def test_no_label_overlaps_another_or_is_cut_off(page, pictures, font):
    page.set_content(f"<style>{font}</style><main></main>")
    assert len(pictures) > 800
    assert page.evaluate(MEASURE, pictures) == []


# Returns, for each arrow, the texts of the cells that its tail touches and of those at its tip.
ENDS = """(svg) => {
  document.querySelector("main").innerHTML = svg;
  const cells = [...document.querySelectorAll("g.c")];
  return [...document.querySelectorAll("path.a")].map((arrow) => {
    arrow.setAttribute("d", arrow.getAttribute("d").split("m")[0]);  // without its head
    return [0, arrow.getTotalLength()].map((length) => {
      const { x, y } = arrow.getPointAtLength(length).matrixTransform(arrow.getScreenCTM());
      return cells.filter((cell) => {
        const at = cell.querySelector("rect").getBoundingClientRect();
        return x > at.left - 2 && x < at.right + 2 && y > at.top - 2 && y < at.bottom + 2;
      }).map((cell) => cell.querySelector("text").textContent);
    });
  });
}"""
# Returns the text of each cell that an arrow runs through, other than those at its ends.
CROSSED = """(svgs) => svgs.flatMap((svg) => {
  document.querySelector("main").innerHTML = svg;
  const cells = [...document.querySelectorAll(".c rect")].map((rect) => [rect.getBBox(), rect]);
  const holds = (at, { x, y }, by) =>
    x > at.x + by && x < at.x + at.width - by && y > at.y + by && y < at.y + at.height - by;
  return [...document.querySelectorAll("path.a")].flatMap((arrow) => {
    arrow.setAttribute("d", arrow.getAttribute("d").split("m")[0]);
    const length = arrow.getTotalLength();
    const way = Array.from({ length: 25 }, (_, n) => arrow.getPointAtLength(length * n / 24));
    return cells.filter(([at]) => way.some((point) => holds(at, point, 2))
      && !holds(at, way[0], -2) && !holds(at, way[24], -2))
      .map(([, rect]) => rect.parentNode.textContent);
  });
})"""
MOVES = [
    "y = v[p]",
    "y = m[p, q]",
    "y = m[:, p]",
    "m[p, q] = v",
    "w[p] += v",
    "np.add.at(m, (p, q), v)",
    "y = m.sum(axis=0)",
    "v[0], v[2] = v[2], v[0]",
    "for k in range(3): v[p[k]] += w[k] * m[q[k], 1]",
    "for k in range(3): m[0, k] = v[k] * w[q[k]]",
]


@pytest.mark.parametrize("line", MOVES)
def test_each_arrow_touches_the_cells_that_it_names(page, line):
    """No two cells of one array hold the same number, so a cell's text tells which it is."""
    v, w, m = np.array([11, 13, 17]), np.array([2, 3, 5]), np.arange(100, 1000, 100).reshape(3, 3)
    fn = in_a_cell(f"def f(v, w, m, p, q):\n    {line}")
    steps = sl.explain(fn, v, w, m, np.array([2, 0, 2]), np.array([1, 2, 0])).steps
    page.set_content("<main></main>")
    assert any(step.arrows for step in steps)
    for step in (step for step in steps if step.arrows):
        read = [x.source for x in (*step.data.routes, *step.data.picks)]
        before, after = ({x.name: x.data for x in side} for side in (read, step.data.targets))
        named = [
            [[number(before[a][i])], [number(after[b][j])]]
            for (a, i), (b, j) in step.arrows + step.lost
        ]
        assert sorted(page.evaluate(ENDS, step.svg)) == sorted(named), step.caption
    assert page.evaluate(CROSSED, [step.svg for step in steps]) == []


def test_an_arrow_goes_between_the_cells_in_its_way(page):
    page.set_content("<main></main>")
    random = np.random.default_rng(0)
    for across in (False, True):
        canvas, cells = Canvas(), {}
        for side, row, column in np.ndindex(2, 3, 3):
            x, y = 52 * column + 260 * side * across, 34 * row + 160 * side * (not across)
            cells[side, row, column] = canvas.cell(x, y, f"{side}{row}{column}")
        pairs = [
            ((n % 2, *random.integers(3, size=2)), (1 - n % 2, *random.integers(3, size=2)))
            for n in range(30)
        ]
        for start, end in pairs:
            canvas.arrow(cells[start], cells[end], across=across)
        svg = canvas.svg(300, "")
        assert page.evaluate(CROSSED, [svg]) == []
        assert page.evaluate(ENDS, svg) == [
            [["".join(map(str, at))] for at in ends] for ends in pairs
        ]
    straight = re.sub(r'class="a" d="[^"]*"', 'class="a" d="M49 15L400 15"', svg)
    assert "001" in page.evaluate(CROSSED, [straight])


@pytest.mark.parametrize("way", [1, -1])
def test_an_arrow_stays_on_its_cells_when_a_far_side_is_the_way_round(page, way):
    canvas = Canvas()
    ends = canvas.cell(200, 10, "top"), canvas.cell(200, 150, "end")
    canvas.cell(60, 44, "wall", width=330)
    canvas.arrow(*ends[::way])
    page.set_content("<main></main>")
    assert page.evaluate(ENDS, canvas.svg(200, "")) == [[["top"], ["end"]][::way]]


def test_the_measuring_finds_faults(page):
    canvas = Canvas()
    canvas.text(10, 20, "one label")
    canvas.text(30, 22, "another")
    canvas.text(840, 20, "off the edge")
    page.set_content("<main></main>")
    faults = page.evaluate(MEASURE, [canvas.svg(40, "")])
    assert [fault.partition(":")[0] for fault in faults] == ["overlap", "cut off"]


@pytest.mark.parametrize(("light", "paper"), [("true", "255, 255, 255"), ("false", "17, 17, 17")])
def test_text_has_enough_contrast_in_both_themes(page, light, paper):
    canvas = Canvas()
    for tone in range(-1, len(PALETTE)):
        for row, look in enumerate(["plain", "strong", "faded", "missing", "empty", "wrong"]):
            canvas.cell(60 + 50 * tone, 35 * row, "1", tone, look)
    failed = sl.explain(CALLS["out_of_range"][0], VALUES, IDS)
    svgs = canvas.svg(220, "") + "".join(step.svg for step in failed.steps)
    page.set_content(f'<body data-jp-theme-light="{light}">{svgs}')
    expect(page.locator(".bg").first).to_have_css("fill", f"rgb({paper})")
    assert page.evaluate(CONTRAST) >= 4.5


@pytest.mark.parametrize("action", ["hover", "focus"])
def test_pointing_at_a_result_lights_what_went_into_it(page, action):
    page.set_content(sl.explain(sl.segment_sum, [10, 20, 30], [0, 1, 0]).svg)
    lit = """() => [...document.querySelectorAll("g")].filter((cell) =>
        getComputedStyle(cell.querySelector("rect")).opacity == 1).map((g) => g.textContent)"""
    assert len(page.evaluate(lit)) == 8
    getattr(page.locator("g", has_text="40"), action)()
    assert page.evaluate(lit) == ["0", "0", "10", "30", "40"]
