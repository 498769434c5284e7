"""The source above a picture: the running line, and what the lines before it came to."""

import ast
from collections.abc import Sequence

from sparse_lab.trace.source import Source
from sparse_lab.trace.steps import TracedStep
from sparse_lab.views.draw.blocks import CODE_FONT, NOTE_FONT, ROOM
from sparse_lab.views.draw.canvas import MARGIN, WIDTH, Canvas, SourceLine
from sparse_lab.views.draw.sheet import brief
from sparse_lab.views.draw.text import clip, text_width

MOST_ROWS = 9
_PITCH = 19
_TEXT_ROOM = ROOM - 24


def _rows(lines: Sequence[SourceLine]) -> list[SourceLine]:
    """Carry each long line on in the next row."""
    rows = []
    for text, running, start, stop, note in lines:
        while (row := clip(text, _TEXT_ROOM, CODE_FONT, mono=True)) != text:
            cut = len(row) - 1
            rows.append(SourceLine(text[:cut], running, start, stop))
            text, start, stop = text[cut:], max(0, start - cut), max(0, stop - cut)
        rows.append(SourceLine(text, running, start, stop, note))
    return rows


class Listing:
    """A traced function's body, which keeps one height through all of its steps."""

    def __init__(self, source: Source | None) -> None:
        self._lines = source.listing() if source else {}
        self._indent = min((len(s) - len(s.lstrip()) for s in self._lines.values()), default=0)
        rows = _rows([SourceLine(line[self._indent :]) for line in self._lines.values()])
        self.height = _PITCH * min(len(rows), MOST_ROWS) + 8 * bool(rows)

    def draw(self, canvas: Canvas, top: float, step: TracedStep) -> None:
        """Draw the lines around the one that `step` runs. The player gets all."""
        running, lines = _running_lines(step.statement), []
        for number, line in self._lines.items():
            start, stop = (max(0, at - self._indent) for at in _span(step.part, number, line))
            known = step.known.get(number, ()) if number not in running else ()
            note = ",  ".join(f"{x.name} = {brief(x.value, 7)}" for x in known)
            text = line[self._indent :].replace("\t", " ")
            lines.append(SourceLine(text, number in running, start, stop, note))
        with canvas.apart(top, top + self.height, lines):
            _draw_rows(canvas, top, _rows(lines))


def _draw_rows(canvas: Canvas, top: float, rows: Sequence[SourceLine]) -> None:
    at = [n for n, row in enumerate(rows) if row.running]
    page = MOST_ROWS - 3  # turning whole pages keeps the text still for as long as possible
    first = max(0, min(at[0], (at[-1] - 2) // page * page, len(rows) - MOST_ROWS)) if at else 0
    for n, (text, running, start, stop, note) in enumerate(rows[first : first + MOST_ROWS]):
        y, style = top + n * _PITCH, "code note" if at and not running else "code"
        if running:
            canvas.rect(MARGIN, y, ROOM, _PITCH, "glow", radius=0)
        canvas.text(MARGIN + 12, y + 14, text, style, part=slice(start, stop))
        spare = _TEXT_ROOM - text_width(text, CODE_FONT, mono=True) - 24
        if note and spare > 90:
            canvas.text(WIDTH - MARGIN - 8, y + 14, clip(note, spare, NOTE_FONT), "note", "end")
    if len(rows) > MOST_ROWS:  # like a scroll bar, to show that there is more
        scale = MOST_ROWS * _PITCH / len(rows)
        canvas.rect(MARGIN, top + first * scale, 3, MOST_ROWS * scale, "bar", radius=1.5)


def _span(node: ast.stmt | ast.expr | None, number: int, line: str) -> tuple[int, int]:
    """Return the first character of a line that belongs to a node, and the one past the last."""
    if node is None or not node.lineno <= number <= (node.end_lineno or 0):
        return 0, 0
    start = node.col_offset if number == node.lineno else len(line) - len(line.lstrip())
    stop = node.end_col_offset if number == node.end_lineno else None
    before, through = (line.encode()[:at].decode(errors="ignore") for at in (start, stop))
    return len(before), len(through)  # the tree counts bytes


def _running_lines(statement: ast.stmt | None) -> range:
    if statement is None:
        return range(0)
    header = getattr(statement, "test", None) or getattr(statement, "iter", statement)
    last = header.end_lineno if not hasattr(header, "body") or header is not statement else 0
    return range(statement.lineno, max(statement.lineno, last or 0) + 1)
