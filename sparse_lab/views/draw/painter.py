"""How cells look, what lights up when one is pointed at, and the arrows between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sparse_lab.trace.steps import row_width
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.blocks import Block
from sparse_lab.views.draw.canvas import GAP, WIDTH, WRONG, Canvas, Look
from sparse_lab.views.draw.router import Box
from sparse_lab.views.draw.text import number

USUAL = 52
Cell = tuple[Any, int]  # an array, or a value that takes one cell, and a position in it


@dataclass
class Style:
    """How one cell looks. What is left at None comes from its array."""

    tone: int | None = None
    look: Look | None = None
    text: str | None = None
    key: int | None = None
    lit_by: set[int] = field(default_factory=set)
    note: str = ""  # goes under it
    tip: str = ""
    span: int = 1  # the columns that it covers, about its own


class Arrow(NamedTuple):
    """From one cell to another. Pointing at a cell with one of these `keys` lights it."""

    start: Cell
    end: Cell
    tone: int | None
    look: Look
    keys: Iterable[int]


class Painter:
    """Paints the cells of one picture. It may be filled in after they have been laid out."""

    def __init__(
        self, usual: float = USUAL, lasting: Callable[[Array], Any] = lambda _: None
    ) -> None:
        """`usual` is a cell's width, given room. `lasting` colours arrays that have no `tones`."""
        self.usual, self.digits, self._lasting = usual, 3, lasting
        self.tones: dict[Array, np.ndarray] = {}  # for a leading part of the array's shape
        self.faded: set[Array] = set()
        self.wrong: dict[Any, np.ndarray] = {}  # masks
        self.styles: dict[Cell, Style] = defaultdict(Style)
        self.arrows: list[Arrow] = []
        self.boxes: dict[Cell, Box] = {}  # where each cell was last drawn

    def tone(self, array: Any, cell: int) -> int | None:
        """Return the segment of a cell."""
        tones = self.tones.get(array, self._lasting(array)) if isinstance(array, Array) else None
        if tones is None or not tones.size or array.data.size % tones.size:
            return None
        return int(tones.flat[cell // (array.data.size // tones.size)])

    def text(self, array: Any, cell: int) -> str:
        """Return what a cell shows."""
        own = self.styles[array, cell].text
        return number(array.data.flat[cell], self.digits) if own is None else own

    def stress(self, array: Array, cells: Iterable[int], look: Look = "strong") -> None:
        """Give some cells a look."""
        for cell in cells:
            self.styles[array, int(cell)].look = look

    def style(self, array: Any, cell: int) -> Style:
        """Return the look of one cell."""
        own = self.styles[array, cell]
        tone = self.tone(array, cell) if own.tone is None else own.tone
        look = own.look or ("faded" if array in self.faded else "plain")
        if array in self.wrong and self.wrong[array].flat[cell]:
            tone, look = WRONG, "wrong"
        return replace(own, tone=tone, look=look)

    def draw(self, cell: Cell, width: float, canvas: Canvas, x: float, y: float) -> Style:
        """Draw one cell, and return how it looks."""
        style = self.style(*cell)
        reach = (style.span - 1) * (width + GAP) / 2
        left, right = (max(0, min(reach, room)) for room in (x - 1, WIDTH - 1 - x - width))
        looks = x - left, y, self.text(*cell), style.tone, style.look or "plain"
        self.boxes[cell] = canvas.cell(
            *looks, width=left + width + right, key=style.key, lit_by=style.lit_by, tip=style.tip
        )
        return style

    def with_arrows(self, block: Block, across: bool = False) -> Block:
        """Return a block with the arrows between its cells drawn over it."""

        def draw(canvas: Canvas, x: float, y: float) -> None:
            block.draw(canvas, x, y)
            rows: dict[tuple, list[Arrow]] = defaultdict(list)
            for arrow in self.arrows:
                if arrow.start in self.boxes and arrow.end in self.boxes:
                    rows[_row(arrow.start), _row(arrow.end), arrow.look == "missing"].append(arrow)
            bundles = [some for row in rows.values() for some in self._bundled(row)]
            for bundle in sorted(bundles, key=_is_strong):
                start = self.boxes[max(arrow.start for arrow in bundle)]
                end = self.boxes[min(arrow.end for arrow in bundle)]
                look = "strong" if _is_strong(bundle) else bundle[0].look
                keys = [key for arrow in bundle for key in arrow.keys]
                canvas.arrow(start, end, bundle[0].tone, look, across=across, lit_by=keys)

        return Block(block.width, block.height, draw)

    def _bundled(self, arrows: Sequence[Arrow]) -> list[Sequence[Arrow]]:
        """Let one arrow stand for those that fill a row: column for column, or from one cell."""
        (source, _), (target, cell) = arrows[0][:2]
        width = row_width(target)
        row = range(cell - cell % width, cell - cell % width + min(width, 40))
        whole = {x.end[1] for x in arrows} == {at for at in row if (target, at) in self.boxes}
        straight = all(x.start[1] % width == x.end[1] % width for x in arrows)
        if whole and (row_width(source) == 1 or (straight and row_width(source) == width)):
            return [arrows]
        return [[arrow] for arrow in {arrow[:2]: arrow for arrow in arrows}.values()]


def _row(cell: Cell) -> tuple[Array, int]:
    return cell[0], cell[1] // row_width(cell[0])


def _is_strong(arrows: Sequence[Arrow]) -> bool:
    return any(arrow.look == "strong" for arrow in arrows)
