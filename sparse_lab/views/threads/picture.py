"""Draw one moment of a kernel's run: its arrays, and a lane of time for each thread."""

import ast
from functools import partial
from typing import Any

import numpy as np

from sparse_lab.simulator.memory import Cell, Memory, Step
from sparse_lab.simulator.races import changes, contested_cells
from sparse_lab.trace.links import Cell as Place
from sparse_lab.trace.source import source_of
from sparse_lab.trace.steps import TracedStep
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.blocks import CODE_FONT, NOTE_FONT, ROOM, Block, flow, label, stack
from sparse_lab.views.draw.canvas import CELL_FONT, MARGIN, WIDTH, Canvas, Look
from sparse_lab.views.draw.grids import CellPainter, Style
from sparse_lab.views.draw.listing import Listing
from sparse_lab.views.draw.sheet import Sheet
from sparse_lab.views.draw.text import clip, text_width
from sparse_lab.views.panel import Panel, series
from sparse_lab.views.threads.story import Moment, Story, array_name, arrows_of

FOLLOWED = 6  # cells that get a lane of their own
LEFT, RIGHT = 150, WIDTH - MARGIN - 100  # where the lanes start and end
LANE, BOX = 42, 24


def _tone(cell: Cell) -> int:
    """The segment's colour. A shared array takes that of its block."""
    return sum(cell.position[:1]) if cell.block is None else cell.block


class KernelPainter(CellPainter):
    """Draws the source and the arrays of each moment. Below them goes the `timeline`."""

    usual = 36

    def __init__(self, story: Story) -> None:
        self.story, self.launch, self.steps = story, story.launch, story.steps
        self._changed = {step.cell[:2] for step in self.steps if step.cell and step.stores}
        self._drawn: dict[Array, tuple[Memory, Moment, list[Cell]]] = {}

    def timeline(self, moment: Moment) -> Block:
        """Draw what the threads have done so far."""
        raise NotImplementedError

    def panels(self) -> list[Panel]:
        """Draw every moment."""
        arrays = list(map(self._arrays, self.story.moments))
        tallest, panels = max(block.height for block in arrays), []
        sources = [source for source in map(source_of, self.launch.functions) if source]
        for moment, block in zip(self.story.moments, arrays, strict=True):
            last = self.story.run.error if moment.ending else moment.row and moment.row[-1]
            file, number, _ = last and last.line or ("", 0, "")
            holders = [s for s in sources if s.code.co_filename == file and number in s.listing()]
            running = ast.Pass(lineno=number, end_lineno=number) if holders else None
            scene = stack([Block(ROOM, tallest, block.draw), self.timeline(moment)], 8)
            source, line = (
                Listing([*holders, *sources, None][0]),
                TracedStep("values", statement=running),
            )
            arrows = [arrow for step in moment.row for arrow in arrows_of(step)]
            panels.append(Panel(moment.caption, scene, source, line, moment.alarm, arrows))
        return series(panels)

    def held(self, cell: Cell, done: int | None) -> Any:
        """What a cell holds after this many steps, or at the end."""
        for step in reversed(self.story.run.steps[:done]):
            if step.cell == cell:
                return step.after
        return self.launch.arguments[cell.array][cell.position] if cell.block is None else None

    def _arrays(self, moment: Moment) -> Block:
        touched = [step.cell for own in moment.row for step in (*own.inputs, own) if step.cell]
        blocks = []
        for memory in filter(lambda memory: memory.data.size, self.story.run.memories):
            shape, place = memory.data.shape, (memory.name, memory.block)
            labels = (
                tuple(",".join(map(str, at)) for at in np.ndindex(shape)) if shape[1:] else None
            )
            array = Array(memory.data.ravel(), labels=labels)
            self._drawn[array] = memory, moment, touched
            cells = [cell for cell in [*self.story.should_be, *touched] if cell[:2] == place]
            wanted = [int(np.ravel_multi_index(cell.position, shape)) for cell in cells]
            blocks.append(Sheet(self).value(array_name(*place), array, wanted=wanted))
        return flow(blocks)

    def text(self, array: Array, cell: int) -> str:
        """Return what a cell of memory holds."""
        memory, moment, _ = self._drawn[array]
        return self.story.shown(
            self.held(memory.cell(cell), None if moment.ending else moment.done)
        )

    def style(self, array: Array, cell: int) -> Style:
        """Stress what the moment touches. Only the arrays that are written have colours."""
        memory, moment, touched = self._drawn[array]
        at, unwritten = memory.cell(cell), self.text(array, cell) == "?"
        look: Look = "strong" if at in touched else "missing" if unwritten else "plain"
        tone = (
            _tone(at) if at[:2] in self._changed else _tone(touched[-1]) if at in touched else None
        )
        return Style(tone, "wrong" if moment.ending and at in self.story.should_be else look)


class LanePainter(KernelPainter):
    """Time runs across the page, along a lane for each thread and for the cells that they share."""

    def __init__(self, story: Story) -> None:
        super().__init__(story)
        stored = [s.cell for s in self.steps if s.cell and (s.stores or s.cell.block is not None)]
        damaged = [self.steps[at].cell for at in story.lost]
        cells = dict.fromkeys([*filter(None, damaged), *contested_cells(self.steps), *stored])
        followed = sorted(list(cells)[:FOLLOWED], key=lambda c: (c.block is None, c.block, c))
        self._memory_y = 50 + LANE * self.launch.size + 8
        self._cell_y = {cell: self._memory_y + 6 + 32 * row for row, cell in enumerate(followed)}
        widest = max((text_width(self._label(step), CELL_FONT) for step in self.steps), default=0)
        needed = min(max(widest + 14, 66), 130)
        self._columns = max(6, min(int((RIGHT - LEFT) // needed), len(self.steps)))

    def _label(self, step: Step) -> str:
        if step.kind in ("cas", "swap"):
            return f"swap {self.story.shown(step.after)}" if changes(step) else "no swap"
        value = step.operands[-1] if step.stores and step.is_atomic else step.after
        return f"{step.kind.rstrip('_')} {self.story.shown(value)}"

    def timeline(self, moment: Moment) -> Block:
        """Draw the latest steps, with arrows between the threads and memory."""
        height = self._memory_y + 32 * len(self._cell_y) + 4
        return Block(ROOM, height, partial(self._lanes, moment))

    def _lanes(self, moment: Moment, canvas: Canvas, x: float, y: float) -> None:
        first, size = max(0, moment.done - self._columns), self.launch.threads.volume
        now, shown = moment.row[0] if moment.row else None, self.story.shown
        if now and now.variables:
            names = ",  ".join(f"{name} = {shown(value)}" for name, value in now.variables.items())
            label(f"in thread {now.thread}:  {names}").draw(canvas, x, y)
        canvas.text(RIGHT, y + 32, f"{first} earlier, " * bool(first) + "time →", "note", "end")
        for thread in range(self.launch.size):
            top, moving = y + 50 + LANE * thread, now and now.cell and now.thread == thread
            canvas.text(x, top + 17, f"thread {thread}", "bold" if moving else "")
            if self.launch.size > size:
                canvas.text(LEFT - 10, top + 16, f"block {thread // size}", "note", "end")
            canvas.line((LEFT, top + BOX / 2), (RIGHT, top + BOX / 2))
            canvas.text(RIGHT + 8, top + 16, self._state(thread, moment), "note")
        if self._cell_y:
            canvas.text(x + 6, y + self._memory_y - 4, "in memory", "note")
            canvas.rect(x, y + self._memory_y, ROOM, 32 * len(self._cell_y) + 4)
        for cell, below in self._cell_y.items():
            name = (
                f"{cell} b{cell.block}"
                if cell.block is not None and self.launch.size > size
                else str(cell)
            )
            top, value = y + below, self.held(cell, first)
            canvas.text(x + 6, top + 16, clip(name, 86, CODE_FONT, True), "code")
            canvas.line((LEFT, top + BOX / 2), (RIGHT, top + BOX / 2), _tone(cell))
            look: Look = "missing" if value is None else "faded"
            canvas.cell(LEFT - 44, top, shown(value), _tone(cell), look, width=44, height=BOX)
            if moment.ending and cell in self.story.should_be:
                text = clip(f"should be {shown(self.story.should_be[cell])}", 96, NOTE_FONT)
                canvas.text(RIGHT + 4, top + 16, text, "note alarm bold")
        for at in range(first, moment.done):
            self._step(
                canvas, LEFT + 4 + (at - first) * (RIGHT - LEFT) / self._columns, y, at, moment
            )

    def _state(self, thread: int, moment: Moment) -> str:
        size, error = self.launch.threads.volume, self.story.run.error
        if moment.ending and error:
            return "stopped here" if thread == error.thread else ""
        for step in [] if moment.ending else self.story.run.steps[moment.done :]:
            if step.kind == "barrier" and step.thread // size == thread // size:
                return "at the barrier"
            if step.thread == thread:
                return "next: " + ("atomic" if step.is_atomic else step.kind)
        return "" if error else "done"

    def _step(self, canvas: Canvas, x: float, y: float, at: int, moment: Moment) -> None:
        step, width = self.steps[at], (RIGHT - LEFT) / self._columns - 6
        top, middle = y + 50 + LANE * step.thread, x + width / 2
        now: Look = "strong" if moment.row and at == moment.done - 1 else "plain"

        def box(top: float, text: str, tone: int | None, height: float = BOX, **more: Any) -> None:
            look = "wrong" if at in self.story.lost else now
            canvas.rect(x, top, width, height, "bg")
            canvas.cell(x, top, text, tone, look, width=width, height=height, **more)

        if step.cell is None:
            return box(top, "barrier", None, LANE * (self.launch.threads.volume - 1) + BOX)
        tone, lit_by, tip = (
            _tone(step.cell),
            self._feeds(at, moment.done),
            self.story.moments[at + 1].caption,
        )
        box(top, self._label(step), tone, key=at, lit_by=lit_by, tip=tip)
        canvas.text(middle, top - 4, clip(str(step.cell), width + 4, NOTE_FONT), "note", "middle")
        if step.cell in self._cell_y:
            memory, thread = y + self._cell_y[step.cell], ("thread", (step.thread,))
            box(memory, self.story.shown(step.after), tone, key=at, lit_by=lit_by, tip=tip)
            for ends in arrows_of(step):
                side = middle + step.is_atomic * (6 if ends[0] == thread else -6)
                start, end = ((side, top + BOX + 1 if e == thread else memory - 1) for e in ends)
                canvas.arrow(start, end, tone, now, lit_by=lit_by)

    def _feeds(self, at: int, done: int) -> list[int]:
        """This step and the later ones that its value went into. Hovering one of them lights it."""
        reached, holders = [], set[Place]()
        for later, step in enumerate(self.steps[at:done], at):
            arrows = arrows_of(step)
            if later == at or any(start in holders for start, _ in arrows):
                reached.append(later)
                holders.update(end for _, end in arrows[-1:])
            elif step.kind == "write":
                holders.discard(arrows[0][1])
        return reached
