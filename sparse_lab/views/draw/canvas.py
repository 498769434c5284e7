"""The marks that every picture is made of, and the SVG document that holds them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from importlib.resources import files
from typing import Literal, NamedTuple

from sparse_lab.views.draw.router import Box, route
from sparse_lab.views.draw.text import clip, wrap

WIDTH = 860  # fits a 900-pixel window
MARGIN = 12
CELL_WIDTH = 48
CELL_HEIGHT = 30
CELL_FONT = 13
GAP = 4  # between two cells

PLAYER = files(__package__) / "player"
STYLE = (PLAYER / "player.css").read_text(encoding="utf-8")
PALETTE = tuple(re.findall(r"\.t\d {color: (#\w+)", STYLE))
WRONG = 5  # the tone of what should not be: a mistake, NaN or ∞
_STILL_STYLE = re.sub(r"/\*.*?\*/|\n *|(?<=[:;,}]) | (?={)", "", STYLE.split("/* The player.")[0])

Look = Literal["plain", "strong", "faded", "missing", "empty", "empty strong", "wrong"]
Point = tuple[float, float]

_NONE = slice(0, 0)
_NOT_IN_XML = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def as_text(text: str, quote: bool = False) -> str:
    """Escape `text` so that SVG and HTML show it, whatever it holds."""
    return escape(_NOT_IN_XML.sub("\ufffd", text), quote)


def _px(value: float) -> str:
    return f"{round(value, 1):g}"


def _rectangle(x: float, y: float, width: float, height: float, radius: float = 5) -> str:
    return f'x="{_px(x)}" y="{_px(y)}" width="{_px(width)}" height="{_px(height)}" rx="{radius}"'


class SourceLine(NamedTuple):
    """A line of a listing. ``text[start:stop]`` is stressed, and `note` stands beside it."""

    text: str
    running: bool = False
    start: int = 0
    stop: int = 0
    note: str = ""


class Svg(str):
    """A finished picture, which knows its parts: the player sets the words as real text."""

    marks: Sequence[str] = ()  # the drawing alone, which is `height` high from `top`
    top = height = 0.0
    lines: Sequence[SourceLine] = ()
    alarm = False


class Canvas:
    """A picture in the making. Coordinates are pixels from the top left.

    A mark's `tone` is its segment: it picks a colour of `PALETTE`; None or −1 is grey. A cell
    with ``key=k`` can be hovered or focused, which lights every mark with ``k`` in its `lit_by`.

    Examples
    --------
    >>> canvas = Canvas()
    >>> source = canvas.cell(20, 10, "3", tone=0, lit_by=[0])
    >>> canvas.arrow(source, canvas.cell(20, 90, "a & b", tone=0, key=0), tone=0, lit_by=[0])
    >>> "a &amp; b" in canvas.svg(canvas.caption(130, "One value moves."), "One value moves.")
    True
    """

    def __init__(self) -> None:
        self._marks: list[str] = []
        self._keys: set[int] = set()
        self._cells: list[Box] = []
        self._arrows: list[tuple[str, complex, complex, bool]] = []  # routed once all cells are in
        self._words: list[str] = []  # the marks of the listing and of the caption
        self._edges: list[float] = []  # the top and the bottom of each of those two
        self._lines: list[SourceLine] = []
        self._alarm = False

    def _classes(self, names: str, tone: int | None, lit_by: Iterable[int] = ()) -> str:
        classes = [name for name in names.split() if name != "plain"]
        if tone is not None and tone >= 0:
            classes.append(f"t{int(tone) % len(PALETTE)}")
        return " ".join([*classes, *(f"f{key}" for key in sorted(set(lit_by)))])

    def text(
        self, x: float, y: float, text: str, style: str = "", anchor: str = "", part: slice = _NONE
    ) -> None:
        """Write one line with its baseline at `y`, and a `part` of it bold and underlined.

        `style` holds any of ``note`` (small and muted), ``code``, ``bold`` and ``alarm``;
        `anchor` is ``start``, ``middle`` or ``end``.
        """
        extras = f' class="{style}"' * bool(style) + f' text-anchor="{anchor}"' * bool(anchor)
        before, middle, after = map(as_text, (text[: part.start], text[part], text[part.stop :]))
        middle = middle and f'<tspan class="part">{middle}</tspan>'
        self._marks.append(
            f'<text x="{_px(x)}" y="{_px(y)}"{extras}>{before}{middle}{after}</text>'
        )

    def rect(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        style: Literal["panel", "glow", "bar", "rule", "bg"] = "panel",
        tone: int | None = None,
        radius: float = 5,
    ) -> None:
        """Draw a grey panel, a yellow highlight, a solid bar, an outline or blank paper."""
        place = _rectangle(x, y, width, height, radius)
        self._marks.append(f'<rect class="{self._classes(style, tone)}" {place}/>')

    def path(self, outline: str, style: str = "rule", tone: int | None = None) -> None:
        """Draw SVG path data, stroked (``rule``) or filled (``bar``)."""
        self._marks.append(f'<path class="{self._classes(style, tone)}" d="{outline}"/>')

    def line(self, start: Point, end: Point, tone: int | None = None) -> None:
        """Draw a thin straight line."""
        self.path(f"M{_px(start[0])} {_px(start[1])}L{_px(end[0])} {_px(end[1])}", tone=tone)

    def cell(
        self,
        x: float,
        y: float,
        text: str,
        tone: int | None = None,
        look: Look = "plain",
        *,
        width: float = CELL_WIDTH,
        height: float = CELL_HEIGHT,
        key: int | None = None,
        lit_by: Iterable[int] = (),
        tip: str = "",
    ) -> Box:
        """Draw a box with a value in it. `tip` is its tooltip, and what a screen reader says."""
        shown = clip(text, width - 4, CELL_FONT)
        tip = tip or (text[:200] if shown != text else "")
        names, focus = f"c {look}", ""
        if key is not None:
            self._keys.add(key)
            names, focus, lit_by = f"{names} h h{key}", ' tabindex="0"', [*lit_by, key]
        self._marks.append(
            f'<g class="{self._classes(names, tone, lit_by)}"{focus}>'
            + (f"<title>{as_text(tip)}</title>" if tip else "")
            + f'<rect {_rectangle(x, y, width, height)}/><text x="{_px(x + width / 2)}" '
            f'y="{_px(y + height / 2 + 4.5)}">{as_text(shown)}</text></g>'
        )
        self._cells.append((complex(x, y), complex(x + width, y + height)))
        return self._cells[-1]

    def arrow(
        self,
        start: Point | Box,
        end: Point | Box,
        tone: int | None = None,
        look: Look = "plain",
        *,
        across: bool = False,
        lit_by: Iterable[int] = (),
    ) -> None:
        """Join two points, or the sides of two cells that face each other, past all other cells.

        The arrow leaves and arrives vertically, or horizontally if `across`.
        """
        ends = _port(start, end, across), _port(end, start, across)
        self._arrows.append((self._classes(f"a {look}", tone, lit_by), *ends, across))

    @contextmanager
    def apart(self, top: float, bottom: float, lines: Sequence[SourceLine] = ()) -> Iterator[None]:
        """Draw a listing or a caption across the picture, for the still alone."""
        drawing, self._marks = self._marks, self._words
        yield
        self._marks = drawing
        self._edges += top, bottom
        self._lines += lines

    def caption(self, y: float, text: str, lines: int = 1, alarm: bool = False) -> float:
        """Draw a sentence in a panel at least `lines` high, and return the y below it."""
        wrapped = caption_lines(text)
        height = 16 + 20 * max(lines, len(wrapped))
        top, self._alarm = y + (height - 20 * len(wrapped)) / 2, bool(alarm)
        with self.apart(y, y + height):
            self.rect(MARGIN, y, WIDTH - 2 * MARGIN, height)
            for row, line in enumerate(wrapped):
                self.text(MARGIN + 12, top + 15 + 20 * row, line, "alarm" if alarm else "")
        return y + height

    def svg(self, height: float, label: str, width: float = WIDTH) -> Svg:
        """Finish a stand-alone SVG document. `label` describes it to screen readers."""
        lit = ",".join(f".sl:has(.h{k}:is(:hover,:focus)) .f{k}" for k in sorted(self._keys))
        style = _STILL_STYLE + f"{lit}{{--on:1;--line:2.6px}}" * bool(lit)
        marks = self._marks + [
            f'<path class="{classes}" d="{route(start, end, across, self._cells)}"/>'
            for classes, start, end, across in self._arrows
        ]
        size = f'width="{_px(width)}" height="{_px(height)}"'
        svg = Svg(
            f'<svg xmlns="http://www.w3.org/2000/svg" class="sl" {size} '
            f'viewBox="0 0 {_px(width)} {_px(height)}" role="group" '
            f'aria-label="{as_text(label, quote=True)}"><style>{style}</style>'
            f'<rect class="bg" fill="#fff" {size}/>{"".join(self._words + marks)}</svg>'
        )
        edges = [0, *sorted(self._edges), height]
        top, bottom = max(zip(edges[::2], edges[1::2], strict=True), key=lambda e: e[1] - e[0])
        svg.top, svg.height = round(top), round(bottom - top)
        svg.marks, svg.lines, svg.alarm = marks, self._lines, self._alarm
        return svg


def _port(end: Point | Box, other: Point | Box, across: bool) -> complex:
    """Return a point as it is, and for a cell the middle of the side that faces `other`."""
    if not isinstance(end[0], complex):
        return complex(*end)
    middle, way = sum(end) / 2, 1 if across else 1j
    reach = way * (((end[1] - middle) / way).real + 1)
    return middle + reach if ((other[0] - middle) / way).real > 0 else middle - reach


def caption_lines(text: str) -> list[str]:
    """Break a caption into the lines that `Canvas.caption` draws."""
    return wrap(text, WIDTH - 2 * MARGIN - 24)
