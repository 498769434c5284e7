"""How the cells of one step look, what lights up when a result is hovered, and the arrows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparse_lab.trace.steps import Named, row_width
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.canvas import Canvas, Look
from sparse_lab.views.draw.grids import CellPainter, Style
from sparse_lab.views.steps.tones import Tones

Cell = tuple[Array, int]


class Arrow(NamedTuple):
    """From one cell to another. Pointing at the result with this `key` lights it."""

    start: Cell
    end: Cell
    tone: int | None
    look: Look
    key: int


class ScenePainter(CellPainter):
    """A painter that a scene fills in, once it knows which cells are drawn."""

    def __init__(self, tones: Tones) -> None:
        self.tones = tones
        self.own_tones: dict[Array, np.ndarray] = {}  # for this step, these come first
        self.faded: set[Array] = set()
        self.looks: dict[Cell, Look] = {}
        self.texts: dict[Cell, str] = {}
        self.notes: dict[Cell, str] = {}
        self.keys: dict[Cell, int] = {}
        self.lit: dict[Cell, set[int]] = defaultdict(set)
        self.arrows: list[Arrow] = []
        self._views: dict[tuple, Array] = {}

    def view(self, named: Named, made: bool = False) -> Array:
        """Return the array that is drawn for a name. A step's output, `made`, is drawn apart."""
        array = named.value if isinstance(named.value, Array) else None
        key = made, named.name, array
        if key not in self._views:
            self._views[key] = replace(array) if array else Array(named.data.reshape(1))
        return self._views[key]

    def tone(self, array: Array, cell: int) -> int | None:
        """Return the segment of a cell."""
        tones = self.own_tones[array] if array in self.own_tones else self.tones.of(array)
        if tones is None or not len(tones) or array.data.size % len(tones):
            return None
        return int(tones[cell // (array.data.size // len(tones))])

    def stress(self, array: Array, cells: Iterable[int], look: Look = "strong") -> None:
        """Give some cells a look."""
        self.looks.update({(array, int(cell)): look for cell in cells})

    def light(self, array: Array, cells: Iterable[int], key: int) -> None:
        """Light some cells whenever the result with this key is hovered."""
        for cell in cells:
            self.lit[array, int(cell)].add(key)

    def style(self, array: Array, cell: int) -> Style:
        """Return the look of one cell."""
        at = array, cell
        look = self.looks.get(at, "faded" if array in self.faded else "plain")
        lit_by, note = tuple(self.lit.get(at, ())), self.notes.get(at, "")
        return Style(self.tone(*at), look, self.keys.get(at), lit_by, self.texts.get(at), note)

    def draw_arrows(self, canvas: Canvas, across: bool) -> None:
        """Draw the arrows between the cells that were just drawn."""
        rows: dict[tuple, list[Arrow]] = defaultdict(list)
        for arrow in self.arrows:
            if arrow.start in self.boxes and arrow.end in self.boxes:
                rows[_row(arrow.start), _row(arrow.end), arrow.look == "missing"].append(arrow)
        bundles = [some for row in rows.values() for some in self._bundled(row)]
        for bundle in sorted(bundles, key=lambda some: any(x.look == "strong" for x in some)):
            start = self.boxes[max(arrow.start for arrow in bundle)]
            end = self.boxes[min(arrow.end for arrow in bundle)]
            look = "strong" if any(x.look == "strong" for x in bundle) else bundle[0].look
            keys = [arrow.key for arrow in bundle]
            canvas.arrow(start, end, bundle[0].tone, look, across=across, lit_by=keys)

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
