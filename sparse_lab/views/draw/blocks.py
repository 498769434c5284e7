"""Pieces of a picture that know their size, and ways to put them together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sparse_lab.views.draw.canvas import MARGIN, WIDTH, Canvas
from sparse_lab.views.draw.text import clip, text_width

ROOM = WIDTH - 2 * MARGIN
CODE_FONT = 12.5
NOTE_FONT = 12


@dataclass(eq=False)
class Block:
    """A rectangle, and how to draw it with its top left corner at (x, y)."""

    width: float
    height: float
    draw: Callable[[Canvas, float, float], object]


def space(width: float = 0, height: float = 0) -> Block:
    """Return an empty block."""
    return Block(width, height, lambda *_: None)


def label(text: str, style: str = "note", room: float = ROOM) -> Block:
    """Return one line of text."""
    mono = "code" in style
    size = CODE_FONT if mono else NOTE_FONT if "note" in style else 14
    widen = 1.12 if "bold" in style and not mono else 1
    text = clip(text, room / widen, size, mono)
    width = text_width(text, size, mono) * widen
    return Block(width, size + 6, lambda canvas, x, y: canvas.text(x, y + size, text, style))


def beside(blocks: Sequence[Block], gap: float = 24, centred: bool = False) -> Block:
    """Put blocks in a row, with their tops or their middles level."""
    height = max((block.height for block in blocks), default=0)

    def draw(canvas: Canvas, x: float, y: float) -> None:
        for block in blocks:
            block.draw(canvas, x, y + centred * (height - block.height) / 2)
            x += block.width + gap

    return Block(max(0, sum(block.width + gap for block in blocks) - gap), height, draw)


def stack(blocks: Sequence[Block | None], gap: float = 0) -> Block:
    """Put blocks under each other. None stands for one that is not needed."""
    present = [block for block in blocks if block is not None and block.height]

    def draw(canvas: Canvas, x: float, y: float) -> None:
        for block in present:
            block.draw(canvas, x, y)
            y += block.height + gap

    width = max((block.width for block in present), default=0)
    return Block(width, max(0, sum(block.height + gap for block in present) - gap), draw)


def flow(blocks: Sequence[Block], room: float = ROOM, gap: float = 28) -> Block:
    """Put blocks in rows, like words on a page."""
    rows: list[list[Block]] = []
    for block in blocks:
        if rows and beside([*rows[-1], block], gap).width <= room:
            rows[-1].append(block)
        else:
            rows.append([block])
    return stack([beside(row, gap) for row in rows], gap=10)
