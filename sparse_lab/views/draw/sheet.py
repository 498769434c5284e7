"""Draws any named value in the form that fits it, and keeps count of what was left out."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from sparse_lab.trace.values import Array, Group, Other, ScalarValue, Sparse, Value
from sparse_lab.views.draw.blocks import ROOM, Block, beside, flow, label, stack
from sparse_lab.views.draw.canvas import CELL_HEIGHT
from sparse_lab.views.draw.grids import Strip, Strips, Table, cell_width_for, laid_out
from sparse_lab.views.draw.painter import Painter
from sparse_lab.views.draw.sparse_blocks import compressed, meaning, titled, two_sides
from sparse_lab.views.draw.summaries import left_out
from sparse_lab.views.draw.text import axis_names, number


def brief(value: Value, most: int = 8, digits: int = 3) -> str:
    """Write a value on one line.

    Examples
    --------
    >>> import numpy as np
    >>> brief(Array(np.arange(20.0)), most=3)
    '[0, 1, 2, …]'
    """
    if isinstance(value, ScalarValue):
        x = value.value
        return repr(str(x)) if isinstance(x, str) else number(x, digits)
    if isinstance(value, Sparse):
        return f"sparse {'×'.join(map(str, value.shape))}, {len(value.values.data):,} stored"
    if isinstance(value, Group) and value.keyed:
        pairs = (f"{key[1:-1]}: {brief(part, most // 2)}" for key, part in value.parts.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, Group):
        return f"({', '.join(brief(part, most // 2) for part in value.parts.values())})"
    if isinstance(value, Other):
        return value.text
    if value.data.ndim > 1:
        return f"{'×'.join(map(str, value.data.shape))} array"
    items = [number(item, digits) for item in value.data[:most]]
    if value.labels is not None:
        items = [f"{number(key)}: {item}" for key, item in zip(value.labels, items, strict=False)]
    inside = ", ".join(items + ["…"] * (len(value.data) > most))
    return f"[{inside}]" if value.labels is None else f"{{{inside}}}"


def flattened(
    items: Iterable[tuple[str, Value]], keep_keys: bool = False
) -> list[tuple[str, Value]]:
    """Split every group that holds more than scalars into its parts. A dict may stay whole."""
    flat: list[tuple[str, Value]] = []
    for name, value in items:
        parts = value.parts if isinstance(value, Group) and not (keep_keys and value.keyed) else {}
        if any(type(part) is not ScalarValue for part in parts.values()):
            flat += flattened(((name + at, part) for at, part in parts.items()), keep_keys)
        else:
            flat.append((name, value))
    return flat


class Sheet:
    """Makes the blocks of one picture, with one painter."""

    def __init__(self, painter: Painter, steady: bool = False) -> None:
        """`steady` is for one picture of a series: it spends room on keeping things in place."""
        self.painter, self.steady = painter, steady
        self._drawn: dict[Array, tuple[str, set[int]]] = {}

    def _note(self, name: str, array: Array, *grids: Strips) -> None:
        cells = self._drawn.setdefault(array, (name, set()))[1]
        cells.update(cell for grid in grids for cell in grid.cells(array))

    def shown(self, array: Array) -> list[int]:
        """Return the cells of `array` that are drawn."""
        return sorted(self._drawn[array][1]) if array in self._drawn else []

    def omissions(self) -> Block:
        """Say what is not drawn."""
        lines = [
            left_out(name, array, len(cells))
            for array, (name, cells) in self._drawn.items()
            if len(cells) < array.data.size
        ]
        return stack([label(line) for line in dict.fromkeys(lines)])

    def strips(
        self, lines: Sequence[Strip], room: float = ROOM, *args: Any, **kwargs: Any
    ) -> Strips:
        """Draw vectors of one length, one under another. The options are those of `Strips`."""
        strips = Strips(lines, self.painter, room, *args, **kwargs)
        for line in lines:
            if line.array.data.ndim == 1:
                self._note(line.name, line.array, strips)
        return strips

    def value(
        self, name: str, value: Value, room: float = ROOM, wanted: Sequence[int] = ()
    ) -> Block:
        """Draw any one value. `wanted` are the entries that must show if not all can."""
        if isinstance(value, Array):
            block, grids = laid_out(name, value, self.painter, room, wanted)
            self._note(name, value, *grids)
            return block
        if not isinstance(value, Sparse):
            return self.chip(name, value, room)
        axes = axis_names(len(value.shape))
        lines = [Strip(axis, value.indices, at) for at, axis in enumerate(axes)]
        lines.append(Strip("values", value.values))
        self._note(f"{name}.{value.attribute}" if name else "Stored", value.values)
        stored: Callable[..., Block] = partial(self.strips, lines, wanted=wanted)
        if value.offsets:
            lines.append(Strip("column offsets", value.offsets))
            stored = partial(compressed, value, self.painter, self.strips)
        means = titled(name, meaning(value, self.painter, room))
        return two_sides(means, lines, room, stored, self.steady)

    def tables(
        self,
        items: Sequence[tuple[str, Array]],
        room: float = ROOM,
        wanted: Sequence[int] = (),
        numbered: str = "left",
    ) -> list[Table]:
        """Draw arrays of one length for a row of tables, with the row numbers on one side."""
        tables: dict[int, Table] = {}
        outermost = 0 if numbered == "left" else len(items) - 1
        for at in sorted(range(len(items)), key=lambda at: items[at][1].data.size):
            name, array = items[at]
            share = (room - sum(t.width + 14 for t in tables.values())) / (len(items) - len(tables))
            side = numbered if at == outermost else ""
            tables[at] = Table(name, array, self.painter, share, wanted, side)
            self._note(name, array, tables[at])
        return [tables[at] for at in range(len(items))]

    def values(
        self,
        items: Iterable[tuple[str, Value]],
        room: float = ROOM,
        gutter: float | None = None,
        wanted: Sequence[int] = (),
    ) -> Block:
        """Draw several values. Arrays of one length share their positions."""
        by_length: dict[int, list[tuple[str, Array]]] = {}
        large, small = [], []
        for name, value in flattened(items):
            if isinstance(value, Array) and value.data.ndim <= 2 and value.labels is None and name:
                by_length.setdefault(len(value.data), []).append((name, value))
            elif isinstance(value, Array | Sparse):
                large.append(self.value(name, value, room, wanted))
            else:
                small.append(self.chip(name, value, room))
        for group in by_length.values():
            columns = sum(array.data[:1].size for _, array in group)
            if all(array.data.ndim == 1 for _, array in group):
                large.append(self.strips([Strip(*item) for item in group], room, gutter, wanted))
            elif 58 * columns + 30 * len(group) <= room:
                large.append(beside(self.tables(group, room, wanted), 14))
            else:
                large += [self.value(*item, room, wanted) for item in group]
        return stack([flow(large, room), flow(small, room)], 10)

    def chip(self, name: str, value: Value, room: float = ROOM) -> Block:
        """Draw an array of one value, or anything that takes a few words, as a named cell."""
        if not isinstance(value, Array):
            self.painter.styles[value, 0].text = brief(value, digits=self.painter.digits)
        names = [label(name, "code", min(260, room / 2))] if name else []
        spare = room - sum(block.width + 10 for block in names)
        width = min(spare, max(40, cell_width_for(self.painter.text(value, 0)[:200]) + 8))
        cell = Block(width, CELL_HEIGHT, partial(self.painter.draw, (value, 0), width))
        return beside([*names, cell], 10, centred=True)
