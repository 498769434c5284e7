"""Draw each moment of a kernel's run: its source, its arrays, and a timeline of its threads."""

import ast
from collections.abc import Callable
from functools import partial

import numpy as np

from sparse_lab.simulator.memory import Cell, Step
from sparse_lab.simulator.races import changes, contested_cells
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
        source, line = (
            Listing([*holders, *sources, None][0]),
            TracedStep("values", statement=running),
        )
        scene = stack([Block(ROOM, tallest, block.draw), timeline(moment)], 8)
        arrows = [arrow for step in moment.row for arrow in arrows_of(step)]
        drawn.append(Panel(moment.caption, scene, source, line, moment.alarm, arrows))
    return series(drawn)


class _Arrays(CellPainter):
    """Memory at one moment, with what that touches stressed. Only written arrays have colours."""

    usual = 36

    def __init__(self, story: Story, moment: Moment) -> None:
        self._story, self._moment, self._memory, blocks = story, moment, {}, []
        self._touched = [x.cell for own in moment.row for x in (*own.inputs, own) if x.cell]
        for memory in filter(lambda memory: memory.data.size, story.run.memories):
            shape, place = memory.data.shape, (memory.name, memory.block)
            labels = (
                tuple(",".join(map(str, at)) for at in np.ndindex(shape)) if shape[1:] else None
            )
            self._memory[array := Array(memory.data.ravel(), labels=labels)] = memory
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


class Lanes:
    """Time runs across the page, along a lane for each thread and for the cells that they share."""

    def __init__(self, story: Story) -> None:
        self.story, steps = story, story.steps
        stored = [s.cell for s in steps if s.cell and (s.stores or s.cell.block is not None)]
        damaged = [steps[at].cell for at in story.lost]
        cells = dict.fromkeys([*filter(None, damaged), *contested_cells(steps), *stored])
        followed = sorted(list(cells)[:FOLLOWED], key=lambda c: (c.block is None, c.block, c))
        self._memory_y = 50 + LANE * story.launch.size + 8
        self._cell_y = {cell: self._memory_y + 6 + 32 * row for row, cell in enumerate(followed)}
        widest = max([52, *(text_width(self._label(step), CELL_FONT) for step in steps)])
        self._columns = max(6, min(int((RIGHT - LEFT) // min(widest + 14, 130)), len(steps)))

    def _label(self, step: Step) -> str:
        if step.kind in ("cas", "swap"):
            return f"swap {self.story.shown(step.after)}" if changes(step) else "no swap"
        value = step.operands[-1] if step.stores and step.is_atomic else step.after
        return f"{step.kind.rstrip('_')} {self.story.shown(value)}"

    def __call__(self, moment: Moment) -> Block:
        """Draw the latest steps, with arrows between the threads and memory."""
        return Block(
            ROOM, self._memory_y + 32 * len(self._cell_y) + 4, partial(self._lanes, moment)
        )

    def _lanes(self, moment: Moment, canvas: Canvas, x: float, y: float) -> None:
        story, launch, first = self.story, self.story.launch, max(0, moment.done - self._columns)
        now, several = moment.row[0] if moment.row else None, launch.blocks.volume > 1
        if now and now.variables:
            names = ",  ".join(f"{name} = {story.shown(x)}" for name, x in now.variables.items())
            label(f"in thread {now.thread}:  {names}").draw(canvas, x, y)
        canvas.text(RIGHT, y + 32, f"{first} earlier, " * bool(first) + "time →", "note", "end")
        for thread in range(launch.size):
            top, moving = y + 50 + LANE * thread, now and now.cell and now.thread == thread
            canvas.text(x, top + 17, f"thread {thread}", "bold" if moving else "")
            if several:
                canvas.text(
                    LEFT - 10, top + 16, f"block {thread // launch.threads.volume}", "note", "end"
                )
            canvas.line((LEFT, top + BOX / 2), (RIGHT, top + BOX / 2))
            canvas.text(RIGHT + 8, top + 16, self._state(thread, moment), "note")
        if self._cell_y:
            canvas.text(x + 6, y + self._memory_y - 4, "in memory", "note")
            canvas.rect(x, y + self._memory_y, ROOM, 32 * len(self._cell_y) + 4)
        for cell, below in self._cell_y.items():
            top, tone, held = y + below, _tone(cell), story.held(cell, first)
            name = f"{cell}" + f" b{cell.block}" * (several and cell.block is not None)
            canvas.text(x + 6, top + 16, clip(name, 86, CODE_FONT, True), "code")
            canvas.line((LEFT, top + BOX / 2), (RIGHT, top + BOX / 2), tone)
            before = Style(tone, "missing" if held == "?" else "faded", text=held)
            before.draw(canvas, LEFT - 44, top, 44, BOX)
            if moment.ending and cell in story.should_be:
                text = clip(f"should be {story.shown(story.should_be[cell])}", 96, NOTE_FONT)
                canvas.text(RIGHT + 4, top + 16, text, "note alarm bold")
        pitch = (RIGHT - LEFT) / self._columns
        for at in range(first, moment.done):
            self._step(canvas, LEFT + 4 + (at - first) * pitch, y, pitch - 6, at, moment)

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

    def _step(
        self, canvas: Canvas, x: float, y: float, width: float, at: int, moment: Moment
    ) -> None:
        story, step = self.story, self.story.steps[at]
        top, middle = y + 50 + LANE * step.thread, x + width / 2
        now: Look = "strong" if moment.row and at == moment.done - 1 else "plain"

        def box(top: float, text: str, height: float = BOX) -> None:
            canvas.rect(x, top, width, height, "bg")  # the lane runs behind it
            style._replace(text=text).draw(canvas, x, top, width, height)

        if step.cell is None:
            style = Style(look=now)
            return box(top, "barrier", LANE * (story.launch.threads.volume - 1) + BOX)
        look: Look = "wrong" if at in story.lost else now
        lit_by, tip = self._feeds(at, moment.done), story.moments[at + 1].caption
        style = Style(_tone(step.cell), look, at, lit_by, tip=tip)
        box(top, self._label(step))
        canvas.text(middle, top - 4, clip(str(step.cell), width + 4, NOTE_FONT), "note", "middle")
        if step.cell in self._cell_y:
            memory, thread = y + self._cell_y[step.cell], ("thread", (step.thread,))
            box(memory, story.shown(step.after))
            for ends in arrows_of(step):
                side = middle + step.is_atomic * (6 if ends[0] == thread else -6)
                start, end = ((side, top + BOX + 1 if e == thread else memory - 1) for e in ends)
                canvas.arrow(start, end, style.tone, now, lit_by=lit_by)

    def _feeds(self, at: int, done: int) -> tuple[int, ...]:
        """This step and the later ones that its value went into. Hovering one of them lights it."""
        reached, holders = [], set[object]()
        for later, step in enumerate(self.story.steps[at:done], at):
            arrows = arrows_of(step)
            if later == at or any(start in holders for start, _ in arrows):
                reached.append(later)
                holders.update(end for _, end in arrows[-1:])
            elif step.kind == "write":
                holders.discard(arrows[0][1])
        return tuple(reached)
