"""A cache cut into pages: the table, the pool, and where each new token goes."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from sparse_lab.course.pictures.editable import Editable, Slide, Slides
from sparse_lab.views.draw.canvas import MARGIN, WIDTH, Canvas, Look
from sparse_lab.views.draw.text import listing

MOST_TOKENS, MOST_SEQUENCES, LARGEST_PAGE = 16, 4, 4
TRIES = {"pages of 1": {"page_size": 1}, "pages of 4": {"page_size": 4}}

Writer = Callable[[list[str], int], Iterable[tuple[int, int]]]


def page_table(write: Writer, arrivals: Iterable[str], page_size: int) -> Editable:
    """Draw the ``(page, slot)`` that ``write(arrivals, page_size)`` yields for each new token.

    ``arrivals`` has the letter of each token's sequence. The result is the number of pages.
    """
    fields = {"arrivals": list(arrivals), "page_size": page_size}
    return Editable(partial(_slides, write), fields, TRIES)


def _slides(write: Writer, arrivals: list[str], page_size: int) -> Slides:
    arrivals = list("".join(map(str, arrivals)))
    if not all(map(str.isalpha, arrivals)):
        raise ValueError("arrivals: give one letter for each token")
    if not 1 <= len(arrivals) <= MOST_TOKENS or len(set(arrivals)) > MOST_SEQUENCES:
        room = f"1 to {MOST_TOKENS} tokens in {MOST_SEQUENCES} sequences"
        raise ValueError(f"arrivals: there is room for {room}")
    if page_size not in range(1, LARGEST_PAGE + 1):
        raise ValueError(f"page_size: give a whole number from 1 to {LARGEST_PAGE}")
    places = list(write(arrivals, int(page_size)))
    pages = len({page for page, _ in places})
    inside = set(places) <= set(np.ndindex(pages, int(page_size)))
    if not inside or not len(set(places)) == len(places) == len(arrivals):
        raise ValueError("each token needs a slot of its own, in pages that count up from 0")
    captions = ["No token has come yet, and every page of the pool is free."]
    for at, (name, (page, slot)) in enumerate(zip(arrivals, places, strict=True)):
        is_new = all(page != earlier for earlier, _ in places[:at])
        why = f"{name} has no room left, so it takes page {page}. " * is_new
        captions.append(f"{why}{_token(arrivals, at)} goes to slot {slot} of page {page}.")
    lengths = [arrivals.count(name) for name in sorted(set(arrivals))]
    captions.append(
        f"With {listing(map(str, lengths))} tokens, the pages have {pages * page_size} slots. "
        f"Room for the longest in every sequence would take {len(lengths) * max(lengths)}."
    )
    paint = partial(_paint, arrivals, places, int(page_size))
    steps = [Slide(text, partial(paint, at)) for at, text in enumerate(captions)]
    asks = "how many pages are taken"
    return Slides("A page table", steps, pages, still=len(arrivals), asks=asks)


def _token(arrivals: list[str], at: int) -> str:
    return f"{arrivals[at]}{arrivals[:at].count(arrivals[at])}"


def _paint(
    arrivals: list[str], places: list[tuple[int, int]], size: int, now: int, canvas: Canvas
) -> float:
    """Point at a page in the table to light its tokens."""
    names, pages = sorted(set(arrivals)), max(places)[0] + 1
    pitch = min(46, (WIDTH - 2 * MARGIN - 8 * pages) / (pages * size))
    lefts = [MARGIN + page * (size * pitch + 8) for page in range(pages)]
    pool = 104 + 34 * len(names) + 60
    canvas.text(MARGIN, 14, "tokens, as they come", "note")
    canvas.text(MARGIN, 86, "the page table", "note")
    canvas.text(MARGIN, pool + 66, "the pool", "note")
    for page, slot in np.ndindex(pages, size):
        if (page, slot) not in places[:now]:
            canvas.cell(lefts[page] + slot * pitch, pool, "", look="missing", width=pitch - 1)
    for page, left in enumerate(lefts):
        label = f"page {page}" if size * pitch > 50 else str(page)
        canvas.text(left + size * pitch / 2, pool + 45, label, "note", "middle")
    table: dict[str, list[int]] = {name: [] for name in names}
    for at, (name, (page, slot)) in enumerate(zip(arrivals, places, strict=True)):
        tone, token = names.index(name), _token(arrivals, at)
        look: Look = "strong" if at == now - 1 else "plain" if at < now else "faded"
        canvas.cell(MARGIN + at * 46, 22, token, tone, look, width=44, lit_by=[page] * (at < now))
        if at >= now:
            continue
        x = lefts[page] + slot * pitch
        canvas.cell(x, pool, token, tone, look, width=pitch - 1, lit_by=[page])
        table[name] += [page] * (page not in table[name])
    for tone, (name, row) in enumerate(table.items()):
        canvas.text(MARGIN + 4, 114 + 34 * tone, name, "bold")
        for at, page in enumerate(row):
            is_in_use = 0 < now <= len(places) and page == places[now - 1][0]
            x, y = MARGIN + 24 + at * 46, 94 + 34 * tone
            canvas.cell(
                x, y, str(page), tone, "strong" if is_in_use else "plain", width=42, key=page
            )
            if is_in_use:
                end = lefts[page] + (places[now - 1][1] + 0.5) * pitch, pool - 2
                canvas.arrow((x + 21, y + 31), end, tone, "strong", lit_by=[page])
    return pool + 70
