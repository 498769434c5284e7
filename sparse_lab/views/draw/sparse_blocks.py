"""A sparse tensor, twice: what it means and what is stored."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sparse_lab.trace.values import Array, Sparse
from sparse_lab.views.draw.blocks import Block, beside, label, space, stack
from sparse_lab.views.draw.canvas import Canvas
from sparse_lab.views.draw.grids import (
    HEADER,
    MOST_ROWS,
    Strip,
    Strips,
    cell_width_for,
    gutter_for,
    laid_out,
)
from sparse_lab.views.draw.painter import USUAL, Painter, Style
from sparse_lab.views.draw.summaries import spy
from sparse_lab.views.draw.text import axis_names, number

_MOST_CELLS = 160
_LEFT_SIDE = 290  # room for four columns and their result


class _Meaning(Painter):
    """Paints a dense grid of `x`, each cell like the stored entries that lie in it."""

    def __init__(self, x: Sparse, painter: Painter) -> None:
        super().__init__()
        self.values, self.painter = x.values, painter
        self.grid = Array(np.empty(x.shape, bool))
        self.stored: dict[int, list[int]] = {}
        for entry, cell in enumerate(np.ravel_multi_index(tuple(x.indices.data.T), x.shape)):
            self.stored.setdefault(int(cell), []).append(entry)

    def text(self, array: Array, cell: int) -> str:
        texts = [self.painter.text(self.values, entry) for entry in self.stored.get(cell, [])]
        return "+".join(texts).replace("+−", "−") or "·"

    def style(self, array: Array, cell: int) -> Style:
        styles = [self.painter.style(self.values, entry) for entry in self.stored.get(cell, [])]
        if not styles:
            return Style(look="missing")
        marked = next((style for style in styles if style.look in ("strong", "wrong")), styles[0])
        return replace(marked, lit_by={key for style in styles for key in style.lit_by})


def meaning(
    x: Sparse, painter: Painter, room: float, result: tuple[Array, int] | None = None
) -> Block:
    """Draw `x` as a dense grid with gaps, or as a spy plot if that would not fit.

    `result` is a vector with an entry for each row (axis 0) or column (1), to draw next to them.
    """
    inside = ((x.indices.data >= 0) & (x.indices.data < x.shape)).all()
    cells = math.prod(x.shape)
    if not x.shape or not cells or not inside:
        return label(f"shape {x.shape}")
    if max(cells, len(x.values.data)) > _MOST_CELLS or (1, *x.shape)[-2] > MOST_ROWS:
        return spy(x)
    dense, room = _Meaning(x, painter), room - 90 * bool(result and result[1] == 0)
    snug = {1: room, 2: 44 * x.shape[-1] + 18}.get(len(x.shape), 150 * cells**0.4)
    for width in (min(snug, room), room):
        block, grids = laid_out("", dense.grid, dense, width)
        if sum(len(grid.cells(dense.grid)) for grid in grids) == cells:
            return _with_result(grids[0], painter, *result) if result else block
    return spy(x)


def _with_result(table: Strips, painter: Painter, vector: Array, axis: int) -> Block:
    """Put each row's or column's result next to it, unless those of columns are too wide."""
    needed = max(9 * len(painter.text(vector, at)) + 6 for at in range(len(vector.data)))
    width = table.cell_width if axis else min(62, max(table.cell_width, needed))

    def draw(canvas: Canvas, x: float, y: float) -> None:
        table.draw(canvas, x, y)
        for at, start in (table.xs if axis else table.ys).starts.items():
            left = x + (table.gutter + start if axis else table.width + 28)
            top = y + (table.height + 18 if axis else HEADER + start)
            sign = (left + width / 2, top - 7, "↓") if axis else (left - 14, top + 19, "→")
            canvas.text(*sign, "note", "middle")
            painter.draw((vector, at), width, canvas, left, top)

    if not axis:
        return Block(table.width + 28 + width, table.height, draw)
    return Block(table.width, table.height + 50, draw) if needed <= width + 8 else table


def compressed(
    x: Sparse, painter: Painter, strips: Callable[..., Strips], room: float, gutter: float
) -> Block:
    """Draw what CSR or CSC stores: each offset points at the entry where its line starts."""
    assert x.offsets
    starts, across, lines = x.offsets, 1 - x.axis, axis_names(2)
    offsets = strips([Strip(f"{lines[x.axis]} offsets", starts)], room, gutter)
    stored = [Strip(lines[across], x.indices, across), Strip("values", x.values)]
    entries = strips(stored, room - 44, gutter, below=True)
    block = stack([offsets, entries], 46)

    def draw(canvas: Canvas, left: float, top: float) -> None:
        block.draw(canvas, left, top)
        tips = {at: painter.boxes[x.indices, stored[0].cell(at)] for at in entries.entries}
        end = left + entries.width, top + offsets.height + 46
        tips[len(x.values.data)] = canvas.cell(*end, "end", look="missing", width=40)
        for line in offsets.entries:
            if tip := tips.get(starts.data[line]):
                canvas.arrow(painter.boxes[starts, line], tip, painter.tone(starts, line))

    return Block(max(block.width, entries.width + 40), block.height, draw)


def titled(name: str, block: Block) -> Block:
    """Put a tensor's name above its grid."""
    words = [label(name, "code", 240)] if name else []
    return stack([beside([*words, stack([space(height=1.5), label("what it means")])], 8), block])


def two_sides(
    means: Block,
    lines: Sequence[Strip],
    room: float,
    stored: Callable[[float, float], Block],
    steady: bool = True,
    headed: bool = True,
) -> Block:
    """Put a grid beside what is stored, or above it where the entries need the room.

    `stored` draws the `lines`, given its room and its gutter. If `steady`, it starts at the same
    place whenever it can, so that it holds still from step to step.
    """
    gutter = max(74, gutter_for((line.name for line in lines), 160))
    longest = max(len(line.array.data) for line in lines)
    needed = gutter + (USUAL + 4) * min(longest, 12)
    left = max(means.width + 16, min(_LEFT_SIDE * steady, room - needed))
    texts = [number(cell) for line in lines for cell in line.array.data.flat[:20]]
    pitch = max([36, *map(cell_width_for, texts)]) + 5
    left = max(means.width + 16, min(left, room - gutter - pitch * longest))
    fits = left + gutter + pitch * (longest if longest <= 20 else 5) <= room
    heading = beside([space(gutter), label("what is stored" * headed)], 0)
    right = stack([space(height=1.5), heading, stored(room - left if fits else room, gutter)])
    return beside([means, right], left - means.width) if fits else stack([means, right], 6)
