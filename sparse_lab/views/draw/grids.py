"""Arrays as cells. There is one grid, of strips that run across: a table has one for each row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sparse_lab.trace.values import Array
from sparse_lab.views.draw.blocks import CODE_FONT, NOTE_FONT, Block, beside, label, stack
from sparse_lab.views.draw.canvas import CELL_FONT, CELL_HEIGHT, GAP, Canvas
from sparse_lab.views.draw.painter import USUAL, Painter
from sparse_lab.views.draw.text import clip, number, text_width

NARROWEST, WIDEST = 30, 132
MOST_ROWS = 10
HEADER = 16
_SKIP = 18  # the room that a run of hidden entries takes


def pick(count: int, most: int, wanted: Iterable[int] = ()) -> list[int]:
    """Choose at most `most` of `count` positions: the wanted ones first, then the first ones.

    Examples
    --------
    >>> pick(3, 5), pick(1000, 4, wanted=[700, 20])
    ([0, 1, 2], [0, 1, 20, 700])
    """
    inside = (int(position) for position in islice(wanted, most) if 0 <= position < count)
    return sorted(list(dict.fromkeys([*inside, *range(min(count, most + 1))]))[: max(most, 1)])


class _Axis:
    """The positions that are drawn along one side of a grid: where each starts, and the gaps."""

    def __init__(self, shown: Sequence[int], count: int, size: float) -> None:
        self.starts, self.skips, at = dict[int, float](), list[float](), 0.0
        for previous, position in zip([-1, *shown], [*shown, count], strict=True):
            if position > previous + 1:
                self.skips.append(at + (_SKIP - GAP) / 2)
                at += _SKIP
            self.starts[position] = at
            at += size + GAP
        self.length = self.starts.pop(count)


def cell_width_for(text: str) -> float:
    """Return the width of a cell that holds `text`."""
    return text_width(text, CELL_FONT) * 1.08 + 6  # the text may be bold


def gutter_for(names: Iterable[str], most: float = 210) -> float:
    """Return the room that these names need to the left of their strips."""
    return min(most, max((text_width(name, CODE_FONT, True) for name in names), default=0) + 13)


@dataclass(frozen=True)
class Strip:
    """A named run of cells: a vector, or one `column` of a matrix laid on its side.

    With a `row`, it is all that lies under that index.
    """

    name: str
    array: Array
    column: int = 0
    row: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the axes that it runs along."""
        return self.array.data.shape[len(self.row) :] if self.row else self.array.data.shape[:1]

    def cell(self, entry: int) -> int:
        """Return the position of an entry in the flattened array."""
        shape, index = self.array.data.shape, self.row or (entry,)
        first = sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))
        return first + (entry if self.row else self.column)

    def heading(self, entry: int) -> str:
        """Return the position of an entry, or its key, written out."""
        if self.array.labels is None or self.row:
            return ",".join(map(str, np.unravel_index(entry, self.shape)))
        return number(self.array.labels[entry])


class Strips(Block):
    """Strips of one length under each other, so that each entry is a column."""

    indent = 0.0  # of the cells, while the names stay where they are

    def __init__(
        self,
        lines: Sequence[Strip],
        painter: Painter,
        room: float,
        gutter: float | None = None,
        wanted: Sequence[int] = (),
        below: bool = False,
        prefix: str = "",
        fixed: tuple[float, float] | None = None,
    ) -> None:
        """`below` puts the positions under the cells, each after `prefix` if that fits.

        Given a `fixed` width and height to keep for each cell, it draws them all.
        """
        self.lines, self.painter, self.below = lines, painter, below
        self.gutter = gutter_for(line.name for line in lines) if gutter is None else gutter
        count, room = math.prod(lines[0].shape), room - self.gutter
        fit = (list(range(count)), fixed[0]) if fixed else self._fit(count, room, wanted)
        self.entries: list[int] = fit[0]
        self.cell_width: float = fit[1]
        widths = (math.ceil(text_width(f"{prefix}{entry}", NOTE_FONT)) for entry in self.entries)
        titled = max([self.cell_width, *widths])
        self.prefix = prefix * (_Axis(self.entries, count, titled).length <= room)
        self.cell_width = titled if self.prefix else self.cell_width
        self.xs = _Axis(self.entries, count, self.cell_width)
        self.ys = _Axis(range(len(lines)), len(lines), fixed[1] if fixed else CELL_HEIGHT)
        width = self.gutter + (self.xs.length if count else 80)
        super().__init__(width, HEADER + self.ys.length - GAP + 13 * below, self._draw)

    def _fit(self, count: int, room: float, wanted: Sequence[int]) -> tuple[list[int], float]:
        """Choose the entries that fit in `room`, and a width for their cells."""
        most, needed = min(count, int(room // (NARROWEST + GAP))), {}
        for entry in pick(count, most, wanted):
            widths = [cell_width_for(self.painter.text(x.array, x.cell(entry))) for x in self.lines]
            needed[entry] = max(text_width(self.lines[0].heading(entry), NOTE_FONT), *widths)
        while True:
            shown = pick(count, most, wanted)
            least = min(WIDEST, math.ceil(max([NARROWEST, *(needed[entry] for entry in shown)])))
            spare = room - _Axis(shown, count, least).length
            if spare >= 0 or most <= 1:
                usual = USUAL if self.lines[0].row else self.painter.usual
                return shown, max(least, min(usual, least + spare // max(1, len(shown))))
            most -= 1

    def cells(self, array: Array) -> list[int]:
        """Return the cells of `array` that are drawn."""
        return [line.cell(e) for line in self.lines if line.array is array for e in self.entries]

    def _name(self, canvas: Canvas, x: float, y: float, name: str) -> None:
        name = clip(name, self.gutter - 12, CODE_FONT, mono=True)
        canvas.text(x - self.indent - 10, y, name, "code", "end")

    def _draw(self, canvas: Canvas, x: float, y: float) -> None:
        def note(x: float, y: float, text: str) -> None:
            if text := clip(text.strip(), self.cell_width + GAP, NOTE_FONT):
                canvas.text(x, y, text, "note", "middle")

        x, half = x + self.gutter + self.indent, self.cell_width / 2
        top = y if self.below else y + HEADER
        index_y = top + self.ys.length + 10 if self.below else top - 5
        for entry, dx in self.xs.starts.items():
            note(x + dx + half, index_y, self.prefix + self.lines[0].heading(entry))
        for skip in self.ys.skips:
            note(x + half, top + skip + 4, "⋮")
        for line, dy in zip(self.lines, self.ys.starts.values(), strict=True):
            if line.name:
                self._name(canvas, x, top + dy + 19, line.name)
            if not self.entries:
                canvas.text(x, top + dy + 19, "no entries", "note")
            for skip in self.xs.skips:
                note(x + skip, top + dy + 19, "…")
            for entry, dx in self.xs.starts.items():
                cell = line.array, line.cell(entry)
                style = self.painter.draw(cell, self.cell_width, canvas, x + dx, top + dy)
                note(x + dx + half, index_y + 13, style.note * (self.below and not dy))


class Table(Strips):
    """An array with its first axis running down, under its name. A vector is a single column."""

    def __init__(
        self,
        name: str,
        array: Array,
        painter: Painter,
        room: float,
        wanted: Sequence[int] = (),
        numbered: str = "left",
        within: tuple[int, ...] = (),
    ) -> None:
        """`numbered` is the side with the row numbers; `within` picks a slice of the array."""
        count = array.data.shape[len(within)] if array.data.size else 1
        rows, self.numbered = pick(count, MOST_ROWS, wanted), numbered
        labels = array.labels or range(count)
        keys = {at: clip(number(labels[at]), 60, NOTE_FONT) * bool(numbered) for at in rows}
        lines = [Strip(key, array, row=(*within, at)) for at, key in keys.items()]
        lines = lines if array.data.size else [Strip("", Array(np.empty(0)))]
        margin = max(text_width(key, NOTE_FONT) for key in keys.values()) + 7 * bool(numbered)
        super().__init__(lines, painter, room, margin)
        self.ys, self.gutter = _Axis(rows, count, CELL_HEIGHT), margin * (numbered == "left")
        self._title = label(name, "code", max(min(room, 200), self.xs.length))
        self.width = max(self.width - GAP, margin + self._title.width)
        self.height = 18 * bool(name) + HEADER + self.ys.length

    def _name(self, canvas: Canvas, x: float, y: float, name: str) -> None:
        x, anchor = (x - 6, "end") if self.numbered == "left" else (x + self.xs.length + 2, "")
        canvas.text(x, y, name, "note", anchor)

    def _draw(self, canvas: Canvas, x: float, y: float) -> None:
        if self._title.width:
            self._title.draw(canvas, x + self.gutter, y)
        super()._draw(canvas, x, y + 18 * bool(self._title.width))


def laid_out(
    name: str, array: Array, painter: Painter, room: float, wanted: Sequence[int] = ()
) -> tuple[Block, Sequence[Strips]]:
    """Draw a vector as a strip, a matrix as a table, and a higher rank as its matrices."""
    if array.data.ndim == 1:
        grid = Strips([Strip(name, array)], painter, room, None if name else 0, wanted)
        return grid, [grid]
    leading = array.data.shape[:-2] if array.data.size else ()
    total = math.prod(leading)
    for count in range(min(total, 6), 0, -1):  # fewer slices, until one shows whole
        share, rows = (room + 16) / count - 16, () if leading else wanted
        tables = [
            Table(name + str(list(at)) * bool(at), array, painter, share, rows, within=at)
            for at in islice(np.ndindex(leading), count)
        ]
        if all(len(table.entries) >= min(4, array.data.shape[-1]) for table in tables):
            break
    rest = label(f"Showing {count} of {total:,} slices.", room=room) if count < total else None
    return stack([beside(tables, 16), rest]), tables
