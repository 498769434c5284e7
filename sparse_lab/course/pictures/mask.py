"""An attention mask cut into tiles: those that are computed, and those that are skipped."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparse_lab.course.pictures.editable import Editable, Slide, Slides
from sparse_lab.views.draw.canvas import MARGIN, Canvas, Look
from sparse_lab.views.draw.text import counted

MOST_TOKENS = 16
PITCH, GAP, LEFT, TOP = 21, 5, 84, 40
TRIES: dict[str, dict[str, Any]] = {
    "tiles of 2": {"size": 2},
    "tiles of 8": {"size": 8},
    "lined up with the tiles": {"lengths": [4, 8, 4]},
    "one long sequence": {"lengths": [16]},
}

Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def block_mask(rule: Rule, lengths: Any, size: int) -> Editable:
    """Cut the mask ``rule(ids, queries, keys)`` into tiles, a row of them at a time.

    The result is the number of tiles that must be computed.
    """
    fields = {"lengths": np.asarray(lengths), "size": size}
    return Editable(partial(_slides, rule), fields, TRIES)


def _slides(rule: Rule, lengths: np.ndarray, size: int) -> Slides:
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise ValueError("lengths: give a whole number of 0 or more for each sequence")
    if not 1 <= sum(lengths.tolist()) <= MOST_TOKENS:
        raise ValueError(f"lengths: there is room for 1 to {MOST_TOKENS} tokens")
    if size not in range(1, MOST_TOKENS + 1):
        raise ValueError(f"size: give a whole number from 1 to {MOST_TOKENS}")
    ids, size = np.repeat(np.arange(len(lengths)), lengths), int(size)
    tokens = np.arange(len(ids))
    mask = np.broadcast_to(rule(ids, tokens[:, None], tokens), (len(ids), len(ids))).astype(bool)
    starts = tokens[::size]
    live = np.logical_or.reduceat(np.logical_or.reduceat(mask, starts), starts, axis=1)
    computed = live[tokens[:, None] // size, tokens // size]
    captions = [f"Of {counted(mask.size, 'pair')} of tokens, the rule allows {mask.sum()}."]
    for row, start in enumerate(starts):
        rows = slice(start, start + size)
        captions.append(
            f"Row {row} of tiles needs {live[row].sum()} of its {len(live)}. That is "
            f"{counted(computed[rows].sum(), 'score')}, for {mask[rows].sum()} allowed."
        )
    captions.append(
        f"In all, {live.sum()} of {counted(live.size, 'tile')} must be computed: "
        f"{counted(computed.sum(), 'score')} in place of {mask.size}, for {mask.sum()} allowed."
    )
    paint = partial(_paint, ids, mask, live, size)
    steps = [Slide(text, partial(paint, at)) for at, text in enumerate(captions)]
    return Slides("A block mask", steps, int(live.sum()), asks="how many tiles must be computed")


def _paint(
    ids: np.ndarray, mask: np.ndarray, live: np.ndarray, size: int, now: int, canvas: Canvas
) -> float:
    """Point at a tile in the list on the right to light its cells."""
    edges = [token * PITCH + token // size * GAP for token in range(len(ids))]
    side, box = edges[-1] + PITCH, partial(canvas.cell, width=PITCH - 1, height=PITCH - 1)
    right = LEFT + side + 24
    canvas.text(LEFT, 14, "keys", "note")
    canvas.text(MARGIN, TOP + 15, "queries", "note")
    canvas.text(right, TOP - 7, "the tiles that each row computes", "note")
    for token, edge in enumerate(edges):
        canvas.text(LEFT + edge + 10, TOP - 7, str(token), "note", "middle")
        canvas.text(LEFT - 6, TOP + edge + 15, str(token), "note", "end")
    for (query, key), allowed in np.ndenumerate(mask):
        row, column = query // size, key // size
        x, y, is_computed = LEFT + edges[key], TOP + edges[query], row < now and live[row, column]
        lit = [row * len(live) + column] * int(is_computed)
        if allowed:
            look: Look = "strong" if row == now - 1 else "plain"
            box(x, y, "•", ids[query], look, lit_by=lit)
        elif is_computed:
            box(x, y, "×", lit_by=lit)
        elif row >= now:
            box(x, y, "", look="missing")
    for row, column in np.ndindex(live[:now].shape):
        x, y = LEFT + edges[column * size], TOP + edges[row * size]
        width, height = (min(size, len(ids) - at * size) * PITCH - 1 for at in (column, row))
        if live[row, column]:
            place = right + live[row, :column].sum() * PITCH, y + (height - PITCH + 1) / 2
            canvas.cell(*place, str(column), width=21, height=20, key=row * len(live) + column)
        else:
            canvas.rect(x, y, width, height)
            canvas.text(x + width / 2, y + height / 2 + 4, "skip" * (width > 30), "note", "middle")
    key_to_marks = "• is allowed, in its sequence's colour. × is computed and then thrown away."
    canvas.text(LEFT, TOP + side + 18, key_to_marks, "note")
    return TOP + side + 22
