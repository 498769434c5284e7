"""Draw each moment of a kernel's run: its source, its arrays, and a timeline of its threads."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparse_lab.simulator.memory import Cell, Step
from sparse_lab.simulator.races import changes, contested_cells
from sparse_lab.trace.source import source_of
from sparse_lab.trace.steps import TracedStep
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.blocks import ROOM, Block, beside, flow, label, space, stack
from sparse_lab.views.draw.canvas import CELL_HEIGHT, GAP, Canvas, Look
from sparse_lab.views.draw.grids import HEADER, Strip, Strips, cell_width_for, gutter_for
from sparse_lab.views.draw.listing import Listing
from sparse_lab.views.draw.painter import Arrow, Painter, Style
from sparse_lab.views.draw.painter import Cell as Place
from sparse_lab.views.draw.sheet import Sheet
from sparse_lab.views.panel import Panel, series
from sparse_lab.views.threads.story import Moment, Story, array_name, arrows_of

FOLLOWED = 6  # cells that get a lane of their own
REMARKS = 110  # the room to the right of the lanes


def _tone(cell: Cell) -> int:
    """The segment's colour. A shared array takes that of its block."""
    return sum(cell.position[:1]) if cell.block is None else cell.block


def panels(story: Story, timeline: Callable[[Moment], Block]) -> list[Panel]:
    """Draw every moment. Below its arrays goes the `timeline` of what the threads have done."""
    arrays = [_Arrays(story, moment).block for moment in story.moments]
    tallest, drawn = max(block.height for block in arrays), []
    sources = [source for source in map(source_of, story.launch.functions) if source]
    for moment, block in zip(story.moments, arrays, strict=True):
        last = story.run.error if moment.ending else moment.row and moment.row[-1]
        file, number, _ = last and last.line or ("", 0, "")
        holders = [s for s in sources if s.code.co_filename == file and number in s.listing()]
        running = ast.Pass(lineno=number, end_lineno=number) if holders else None
        source = Listing([*holders, *sources, None][0])
        line = TracedStep("values", statement=running)
        scene = stack([Block(ROOM, tallest, block.draw), timeline(moment)], 8)
        arrows = [arrow for step in moment.row for arrow in arrows_of(step)]
        drawn.append(Panel(moment.caption, scene, source, line, moment.alarm, arrows))
    return series(drawn)


class _Arrays(Painter):
    """Memory at one moment, with what that touches stressed. Only written arrays have colours."""

    def __init__(self, story: Story, moment: Moment) -> None:
        super().__init__(usual=36)
        self._story, self._moment, self._memory, blocks = story, moment, {}, []
        self._touched = [x.cell for own in moment.row for x in (*own.inputs, own) if x.cell]
        for memory in filter(lambda memory: memory.data.size, story.run.memories):
            shape, place = memory.data.shape, (memory.name, memory.block)
            places = tuple(",".join(map(str, at)) for at in np.ndindex(shape)) if shape[1:] else ()
            self._memory[array := Array(memory.data.ravel(), labels=places or None)] = memory
            cells = [cell for cell in [*story.should_be, *self._touched] if cell[:2] == place]
            wanted = [int(np.ravel_multi_index(cell.position, shape)) for cell in cells]
            blocks.append(Sheet(self).value(array_name(*place), array, wanted=wanted))
        self.block = flow(blocks)

    def text(self, array: Array, cell: int) -> str:
        done = None if self._moment.ending else self._moment.done
        return self._story.held(self._memory[array].cell(cell), done)

    def style(self, array: Array, cell: int) -> Style:
        at, touched = self._memory[array].cell(cell), self._touched
        if self._moment.ending and at in self._story.should_be:
            return Style(_tone(at), "wrong")
        written = at[:2] in self._story.written
        if at in touched:
            return Style(_tone(at if written else touched[-1]), "strong")
        look: Look = "missing" if self.text(array, cell) == "?" else "plain"
        return Style(_tone(at) if written else None, look)


class Timeline(Painter):
    """Paints lanes, which have a cell only where one is given a text. Some are `ruled`."""

    def __init__(self, pitch: float, ruled: bool = False) -> None:
        super().__init__(pitch - GAP)
        self._ruled = ruled

    def lanes(self, names: Iterable[str], headings: Iterable[str], gutter: float = 0) -> Strips:
        """Return an empty strip for each name."""
        labels = tuple(heading or " " for heading in headings)
        lines = [Strip(name, Array(np.empty(len(labels)), labels=labels)) for name in names]
        height = CELL_HEIGHT if self._ruled else CELL_HEIGHT + 8  # arrows may end between bricks
        return Strips(lines, self, ROOM, gutter, fixed=(self.usual, height))

    def draw(self, cell: Place, width: float, canvas: Canvas, x: float, y: float) -> Style:
        """Draw a cell, or the stretch of a lane that has none."""
        if self.styles[cell].text is not None:
            return super().draw(cell, width, canvas, x, y)
        if self._ruled:
            y += CELL_HEIGHT / 2
            canvas.line((x - GAP / 2, y), (x + width + GAP / 2, y), self.tone(*cell))
        return Style()


def clock(left: str, earlier: int, way: str) -> Block:
    """Return the line above a timeline, which says how much has scrolled out of it."""
    time = label(f"{earlier} earlier, " * (earlier > 0) + f"time {way}")
    words = label(left, room=ROOM - time.width - 12)
    return beside([words, time], ROOM - words.width - time.width)


class Lanes:
    """Time runs across the page, along a lane for each thread and for the cells that they share."""

    def __init__(self, story: Story) -> None:
        self.story, steps, launch = story, story.steps, story.launch
        stored = [s.cell for s in steps if s.cell and (s.stores or s.cell.block is not None)]
        damaged = [steps[at].cell for at in story.lost]
        cells = dict.fromkeys([*filter(None, damaged), *contested_cells(steps), *stored])
        followed = sorted(list(cells)[:FOLLOWED], key=lambda c: (c.block is None, c.block, c))
        several, size = launch.blocks.volume > 1, launch.threads.volume
        blocks = [f"block {n // size}, " * several for n in range(launch.size)]
        self._threads = [f"{block}thread {n}" for n, block in enumerate(blocks)]
        self._cells = {c: array_name(str(c), c.block if several else None) for c in followed}
        self._gutter = gutter_for([*self._threads, *self._cells.values()], 160)
        room = ROOM - self._gutter - REMARKS
        needed = min(130, GAP + max(map(cell_width_for, ["barrier", *map(self._label, steps)])))
        # One more column, the first, is for what memory held before these steps.
        self._columns = min(int(room // needed) - 1, max(6, len(steps)))
        self._pitch = room / (self._columns + 1)

    def _label(self, step: Step) -> str:
        if step.kind in ("cas", "swap"):
            return f"swap {self.story.shown(step.after)}" if changes(step) else "no swap"
        value = step.operands[-1] if step.stores and step.is_atomic else step.after
        return f"{step.kind.rstrip('_')} {self.story.shown(value)}" if step.cell else step.kind

    def __call__(self, moment: Moment) -> Block:
        """Draw the latest steps, with arrows between the threads and memory."""
        story, painter = self.story, Timeline(self._pitch, ruled=True)
        first, blank = max(0, moment.done - self._columns), [""] * (self._columns + 1)
        headings = ["", *(str(step.cell or "") for step in story.steps[first : moment.done])]
        threads = painter.lanes(self._threads, headings + blank[len(headings) :], self._gutter)
        lanes: dict[Any, Array] = {n: line.array for n, line in enumerate(threads.lines)}
        memory = self._memory(painter, lanes, first, moment) if self._cells else None
        for at in range(first, moment.done):
            self._step(painter, {who: (x, 1 + at - first) for who, x in lanes.items()}, at, moment)
        known = ""
        for now in (step for step in moment.row if step.variables):
            values = ",  ".join(f"{name} = {story.shown(x)}" for name, x in now.variables.items())
            known = f"in thread {now.thread}:  {values}"
        states = _remarked(threads, [self._state(n, moment) for n in range(story.launch.size)])
        return painter.with_arrows(stack([clock(known, first, "→"), states, memory], 6))

    def _memory(
        self, painter: Timeline, lanes: dict[Any, Array], first: int, moment: Moment
    ) -> Block:
        """Add the `lanes` of the cells, which start with what they held after `first` steps."""
        story, remarks = self.story, []
        strips = painter.lanes(self._cells.values(), [""] * (self._columns + 1), self._gutter)
        for cell, line in zip(self._cells, strips.lines, strict=True):
            lanes[cell], held = line.array, story.held(cell, first)
            painter.tones[line.array] = np.array([_tone(cell)])
            painter.styles[line.array, 0] = Style(None, "missing" if held == "?" else "faded", held)
            wrong = moment.ending and cell in story.should_be
            remarks.append(f"should be {story.shown(story.should_be[cell])}" if wrong else "")
        block = stack([label(" in memory"), _remarked(strips, remarks, "note alarm bold")])
        height = block.height + 6
        return beside([Block(0, height, lambda c, x, y: c.rect(x, y, ROOM, height)), block], 0)

    def _state(self, thread: int, moment: Moment) -> str:
        size, error = self.story.launch.threads.volume, self.story.run.error
        if moment.ending and error:
            return "stopped here" if thread == error.thread else ""
        for step in [] if moment.ending else self.story.run.steps[moment.done :]:
            if step.kind == "barrier" and step.thread // size == thread // size:
                return "at the barrier"
            if step.thread == thread:
                return "next: " + ("atomic" if step.is_atomic else step.kind)
        return "" if error else "done"

    def _step(self, painter: Painter, column: dict[Any, Place], at: int, moment: Moment) -> None:
        """Fill in the column of one step. It has a place for each thread and each shared cell."""
        story, step = self.story, self.story.steps[at]
        now: Look = "strong" if moment.row and at == moment.done - 1 else "plain"
        if step.cell is None:
            for thread in range(step.thread, step.thread + story.launch.threads.volume):
                painter.styles[column[thread]] = Style(look=now, text=self._label(step))
            return
        tone, lit_by = _tone(step.cell), self._feeds(at, moment.done)
        look: Look = "wrong" if at in story.lost else now
        style = Style(tone, look, self._label(step), at, lit_by, tip=story.moments[at + 1].caption)
        painter.styles[column[step.thread]] = style
        if step.cell in column:
            painter.styles[column[step.cell]] = replace(style, text=story.shown(step.after))
            down = column[step.thread], column[step.cell]
            for source, _ in arrows_of(step):
                start, end = down if source == ("thread", (step.thread,)) else down[::-1]
                painter.arrows.append(Arrow(start, end, tone, now, lit_by))

    def _feeds(self, at: int, done: int) -> set[int]:
        """This step and the later ones that its value went into. Hovering one of them lights it."""
        reached, holders = set(), set[object]()
        for later, step in enumerate(self.story.steps[at:done], at):
            arrows = arrows_of(step)
            if later == at or any(start in holders for start, _ in arrows):
                reached.add(later)
                holders.update(end for _, end in arrows[-1:])
            elif step.kind == "write":
                holders.discard(arrows[0][1])
        return reached


def _remarked(lanes: Strips, remarks: Sequence[str], style: str = "note") -> Block:
    """Put a few words at the end of each lane."""
    words = stack([label(text, style, REMARKS - GAP) for text in remarks], CELL_HEIGHT + GAP - 18)
    return beside([lanes, stack([space(height=HEADER + 7), words])], GAP)
