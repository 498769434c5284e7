"""The web edition, built once and opened from its files, in a browser that has no network."""

import json
import re
from urllib.parse import unquote, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from docs.site.build import STAMP, _owner_and_name, _remove_earlier, build
from sparse_lab.course.checking.declare import find, lessons
from sparse_lab.course.workspace import lesson_files, originals

from .browser import browser  # noqa: F401
from .support import sample
from .table import CASES

LESSON = "notebooks/05_max_and_the_empty_row.html"
# Steps each player to its end, and gives how many failed to.
STEP_ALL = """() => [...document.querySelectorAll(".player")].filter((box) => {
    const slider = box.querySelector(".sl-slider");
    if (!slider) return true;
    slider.value = slider.max;
    slider.dispatchEvent(new Event("input"));
    return !box.querySelector(".sl-count").textContent.startsWith(`step ${+slider.max + 1} `);
}).length"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    names = [lesson.stem for lesson in lesson_files()]
    build(folder, "OWNER/REPOSITORY", run=["05_max_and_the_empty_row", *sample(names, 0, "")])
    return folder


@pytest.fixture(scope="module")
def pages(site):
    return {
        path: BeautifulSoup(path.read_text("utf-8"), "html.parser")
        for path in sorted(site.rglob("*.html"))
    }


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(offline=True, reduced_motion="reduce"), []
    page.on("pageerror", lambda error: faults.append((page.url, error)))
    page.on("request", lambda r: r.url.startswith("http") and faults.append((page.url, r.url)))
    yield page
    page.close()
    assert faults == []


def test_no_link_is_dead(pages):
    targets = {path: {tag["id"] for tag in soup.select("[id]")} for path, soup in pages.items()}
    links = {
        (path.parent, link.path or path.name, link.fragment)
        for path, soup in pages.items()
        for tag in soup.select("a[href], link[href], [src]")
        if not (link := urlsplit(tag.get("href") or tag["src"])).scheme
    }
    assert len(links) > len(pages)
    for folder, name, fragment in links:
        assert (file := (folder / unquote(name)).resolve()).is_file()
        assert not fragment or unquote(fragment) in targets[file], (file, fragment)


def test_pages_step_and_fit_a_phone_and_a_desk(site, pages, page):
    for path in [site / "index.html", site / LESSON, *sample(pages, 40, 0)]:
        page.goto(path.as_uri())
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert page.evaluate(STEP_ALL) == 0, path


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1280, "light")])
def test_axe_finds_nothing_serious(site, pages, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    found = {}
    for path in [site / "index.html", site / LESSON, *sample(pages, 4, width)]:
        page.goto(path.as_uri())
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        for rule in Axe().run(page).response["violations"]:
            if rule["impact"] in ("serious", "critical"):
                found[path.name, rule["id"]] = rule["nodes"][0]["html"][:200]
    assert found == {}


def test_each_lesson_is_small_has_its_pictures_and_can_be_taken_away(site, pages):
    for lesson in lesson_files():
        path = site / "notebooks" / lesson.with_suffix(".html")
        assert path.stat().st_size < 2_000_000
        download, binder, colab = (a["href"] for a in pages[path].select(".launchers a"))
        notebook = (originals() / lesson).read_text("utf-8")
        assert (path.parent / download).read_text("utf-8") == notebook
        assert all("OWNER/REPOSITORY" in a and a.endswith(lesson.name) for a in (binder, colab))
        assert len(pages[path].select(".player")) >= notebook.count("vnd.sparse-lab.recording")


def test_each_op_has_its_docstring_and_its_steps(pages):
    by_name = {path.stem: soup for path, soup in pages.items() if "reference" in path.parts}
    for name in CASES:
        assert "Parameters" in by_name[name].text or "Examples" in by_name[name].text, name
        if name.islower():  # a class has no one call to step through
            assert len(json.loads(by_name[name].select_one(".player script").text)["levels"][0]) > 1


def test_hints_and_predictions_open_on_a_click_and_no_solution_shows(site, page):
    page.goto((site / LESSON).as_uri())
    answer = page.get_by_text("segment_max: [nan")
    expect(answer).to_be_hidden()
    page.get_by_text("Predict first, then open").click()
    expect(answer).to_be_visible()
    expect(page.get_by_text("Hint 2 of").first).to_be_hidden()
    page.get_by_text("Hint 1 of").first.click()
    expect(page.get_by_text("Hint 2 of").first).to_be_visible()
    text = re.sub(r"\s", "", page.locator("article").text_content())
    for name in lessons()["lesson05"]:
        assert re.sub(r"\s", "", find(name).source.partition("\n")[2]) not in text


def test_the_front_page_opens_on_a_stepper_and_search_finds_an_op(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / "index.html").as_uri())
    expect(page.get_by_role("button", name="Play")).to_be_in_viewport()
    page.goto((site / "search.html").as_uri() + "?q=logsumexp")
    expect(page.locator("#search-results")).to_contain_text("segment_logsumexp")


def test_nobody_s_files_are_lost(tmp_path):
    for name in ("notes.txt", "old.html"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        build(tmp_path)
    (tmp_path / STAMP).write_text("old.html")
    _remove_earlier(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {STAMP, "notes.txt"}


@pytest.mark.parametrize(
    "given", ["a/b.c", "https://github.com/a/b.c/", "git@github.com:a/b.c.git"]
)
def test_a_repository_may_be_named_as_people_do(given):
    assert _owner_and_name(given) == "a/b.c"
    with pytest.raises(ValueError, match="OWNER/REPOSITORY"):
        _owner_and_name(given + '"><script>')
