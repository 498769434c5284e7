"""The merge path through a matrix's row ends and entries, cut into equal shares."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from sparse_lab.course.pictures.editable import RIGHT, Editable, Slide, Slides
from sparse_lab.views.draw.canvas import MARGIN, Canvas
from sparse_lab.views.draw.text import counted, listing

MOST_ROWS, MOST_ENTRIES, MOST_THREADS = 12, 24, 8
LEFT, TOP, DOWN = 128, 70, 30
TRIES = {
    "even rows": {"lengths": [3] * 6},
    "one long row": {"lengths": [0, 0, 18, 0, 0, 0]},
    "many empty rows": {"lengths": [2, *[0] * 9, 2]},
}

Place = tuple[int, int]  # the rows finished, and the entries taken
Walk = Callable[[np.ndarray], Iterable[Place]]


def merge_path(walk: Walk, lengths: Any, threads: int, predict: bool = False) -> Editable:
    """Draw the ``(row, entry)`` places that ``walk(offsets)`` yields, a thread's share at a time.

    ``lengths`` are those of the rows. The result is the number of steps of the busiest thread.
    """
    fields = {"lengths": np.asarray(lengths), "threads": threads}
    return Editable(partial(_slides, walk), fields, TRIES, predict)


def _slides(walk: Walk, lengths: np.ndarray, threads: int) -> Slides:
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise ValueError("lengths: give a whole number of 0 or more for each row")
    if not 1 <= len(lengths) <= MOST_ROWS or lengths.sum() > MOST_ENTRIES:
        raise ValueError(
            f"lengths: there is room for 1 to {MOST_ROWS} rows and {MOST_ENTRIES} entries"
        )
    if threads not in range(1, MOST_THREADS + 1):
        raise ValueError(f"threads: give a whole number from 1 to {MOST_THREADS}")
    offsets, n, size = np.append(0, np.cumsum(lengths)), len(lengths), int(lengths.sum())
    path = list(itertools.islice(walk(offsets), n + size + 2))
    moves = {(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(path)}
    if path[:1] + path[-1:] != [(0, 0), (n, size)] or not moves <= {(0, 1), (1, 0)}:
        raise ValueError(f"the walk must go from (0, 0) to ({n}, {size}), one step at a time")
    share = -(-(n + size) // int(threads))
    shares = [path[at : at + share + 1] for at in range(0, n + size, share)]
    by_rows = max(len(part) + part.sum() for part in np.array_split(lengths, int(threads)))
    captions = [
        "A step to the right takes an entry, and a step down finishes a row. "
        "The path turns down where offsets says that a row ends.",
        *(_caption(thread, part) for thread, part in enumerate(shares)),
        f"The path has {size} + {n} = {n + size} steps, and no thread takes more than {share}. "
        f"If each had an equal number of whole rows instead, the busiest would take {by_rows}.",
    ]
    steps = [Slide(text, partial(_paint, offsets, shares, at)) for at, text in enumerate(captions)]
    return Slides(
        "The merge path", steps, share, asks="how many steps does the busiest thread take"
    )


def _caption(thread: int, part: list[Place]) -> str:
    (row, entry), (last_row, last_entry) = part[0], part[-1]
    rows = [str(each) for each in range(row, last_row)]
    finishes = f"row{'s' * (len(rows) > 1)} {listing(rows)}" if rows else "no row"
    left_over = f" It stops inside row {last_row}, with a part of that row's total."
    return (
        f"Thread {thread} starts in row {row}, at entry {entry}. It takes "
        f"{counted(last_entry - entry, 'entry', 'entries')} and finishes {finishes}."
        + left_over
        * int(part[-2][0] == last_row)
    )


def _paint(offsets: np.ndarray, shares: list[list[Place]], now: int, canvas: Canvas) -> float:
    """A thread's steps have its colour and its number."""
    n, size = len(offsets) - 1, offsets[-1]
    across = min(44, (RIGHT - LEFT - 6) / max(size, 1))

    def point(place: Place) -> tuple[float, float]:
        return LEFT + place[1] * across, TOP + place[0] * DOWN

    canvas.text(LEFT, 14, "entries", "note")
    canvas.text(MARGIN, TOP - 8, "offsets[row + 1]", "note")
    for row in range(n + 1):
        canvas.line(point((row, 0)), point((row, size)))
    for thread, part in enumerate(shares):
        tone = thread if thread < now else None
        look: Any = "strong" if thread == now - 1 else "plain"
        for (row, entry), after in itertools.pairwise(part):
            x, y = point((row, entry))
            box = partial(canvas.cell, tone=tone, look=look, height=24, key=thread)
            if after[0] == row:
                box(x + 1, 22, str(entry), width=across - 2)
                canvas.rect(x, y - 2.5, across, 5, "bar", tone, 2)
            else:
                canvas.text(MARGIN, y + 19, f"row {row}", "note")
                box(MARGIN + 46, y + 3, str(offsets[row + 1]), width=36)
                canvas.rect(x - 2.5, y, 5, DOWN, "bar", tone, 2)
    for thread, part in enumerate(shares[:now]):
        x, y = point(part[0])
        canvas.rect(x - 6, y - 6, 12, 12, "bar", thread, 6)
        low = thread % 2 and (len(shares[0]) - 1) * across < 70  # or two names would overlap
        anchor, side = ("end", -8) if x + 60 > RIGHT else ("start", 8)
        y += 17 if low or anchor == "end" else -8
        canvas.text(x + side, y, f"thread {thread}", "note bold", anchor)
    return TOP + n * DOWN + 8
