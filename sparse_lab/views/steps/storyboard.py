"""Puts source, caption and picture together, so that the layout holds still from step to step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from sparse_lab.trace.folds import bears_out
from sparse_lab.trace.links import Cell, is_followed, named_cell, reached
from sparse_lab.trace.reader import origins_of, steps_of, worker_of
from sparse_lab.trace.recorder import TracedRun
from sparse_lab.trace.steps import Named, TracedStep
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.blocks import Block, flow
from sparse_lab.views.draw.grids import cell_width_for, gutter_for
from sparse_lab.views.draw.listing import Listing
from sparse_lab.views.draw.painter import USUAL
from sparse_lab.views.draw.text import number, short
from sparse_lab.views.panel import Panel, series
from sparse_lab.views.steps.captions import caption
from sparse_lab.views.steps.graph import rounds_in
from sparse_lab.views.steps.scenes import Scene, Stage
from sparse_lab.views.steps.substeps import (
    Substep,
    can_hold_the_totals,
    entry_by_entry,
    links_of,
    substeps_of,
)
from sparse_lab.views.steps.tones import Tones

ONE_AT_A_TIME = "One entry at a time"


class Slide(Panel):
    """One step of an explanation. It is drawn when it is first asked for.

    Attributes
    ----------
    caption : str
        What happens, with the actual numbers.
    svg : str
        The picture, with the source and the caption.
    arrows, lost : list of ((name, index), (name, index))
        From each cell that was read to the cell that it went into, and the writes that a later
        one replaced. They are empty where the tracer cannot know.
    data : TracedStep
        What was traced: its ``kind``, ``inputs``, ``outputs`` and ``routes``.
    inside : dict
        For each way to look inside this step, a function that returns more steps.
    """

    def __init__(self, board: "Storyboard", substep: Substep) -> None:
        self._board, self._substep = board, substep
        self.data, self.focus, self.listing = substep.step, substep.focus, board.listing
        self.alarm = self.data.kind == "error"

    @cached_property
    def caption(self) -> str:  # type: ignore[override]  # noqa: D102
        return caption(self._substep, self._board.run, self._board.stage.tones)

    @cached_property
    def still(self) -> str:
        """The picture with every segment done, and no blank space for taller steps."""
        whole = self._substep.unfinished and self._substep.route is None
        done = replace(self._substep, unfinished=False)
        return self._draw(self._board.scene(done) if whole else self.scene)

    @cached_property
    def arrows(self) -> list[tuple[Cell, Cell]]:  # type: ignore[override]  # noqa: D102
        return self._links("value")

    @cached_property
    def lost(self) -> list[tuple[Cell, Cell]]:  # noqa: D102
        return self._links("lost")

    def _links(self, role: str) -> list[tuple[Cell, Cell]]:
        step = self.data
        found = (
            (named_cell(link.source, start), named_cell(target, cell))
            for part, target in enumerate(step.targets if is_followed(step) else ())
            for cell in reached(step, part)
            for link in links_of(self._substep, cell, part)
            if link.role == role and link.source.name
            for start in link.cells.tolist()
        )
        return list(dict.fromkeys(found))

    @cached_property
    def inside(self) -> dict[str, Callable[[], Sequence["Slide"]]]:  # type: ignore[override]  # noqa: D102
        return self._board.openers(self._substep)

    def retold(self, caption: str) -> "Slide":
        """Return the same picture under another caption."""
        slide = Slide(self._board, self._substep)
        slide.caption, slide.room = caption, self.room
        return slide

    @cached_property
    def scene(self) -> Block:  # type: ignore[override]  # noqa: D102
        return self._board.scene(self._substep)


class Storyboard:
    """The slides of one run, or of one reduction in it that is followed an entry at a time."""

    def __init__(
        self,
        run: TracedRun,
        follow: int | None = None,
        within: Substep | None = None,
        graph: bool = False,
    ) -> None:
        self.run, self._follow, self._within = run, follow, within
        steps = steps_of(run)
        self.listing = Listing(worker_of(run).source)
        named = [x for step in steps for x in (*step.inputs, *step.ids, *step.outputs)]
        gutter = gutter_for((x.name for x in named if isinstance(x.value, Array)), most=195)
        origins, width = origins_of(run), _shared_width(named)
        self.stage = Stage(Tones(steps), steps[0].inputs, max(gutter, 64), width, origins)
        self.rounds = rounds_in(steps, self.stage.tones) if graph else []
        substeps = entry_by_entry(within) if within else substeps_of(steps, follow)
        self.slides = series([Slide(self, substep) for substep in substeps])
        self._openers: dict[TracedStep, dict[str, Callable[[], Sequence[Slide]]]] = {}

    def scene(self, substep: Substep) -> Block:
        """Return the picture of a substep, beside its graph if one was asked for."""
        arrays = Scene(substep, self.stage).block()
        begun = [x for x in self.rounds if x.steps.index(x.gather) <= x.steps.index(substep.step)]
        graphs = [x.block(substep) for x in begun[-1:] or self.rounds[:1]]
        return flow([*graphs, arrays], gap=16) if graphs else arrays

    def openers(self, substep: Substep) -> dict[str, Callable[[], Sequence[Slide]]]:
        """Return the ways to look inside a step. Its substeps share them."""
        step = substep.step
        if self._within is None and step not in self._openers:
            ways = {f"Inside {short(run.name, 20)}": (run, None) for run in step.runs[-1:]}
            plain = step.kind == "reduce" and step.gaps is None and step.routes[0].targets.size
            finds_position = step.how.startswith("arg")
            if plain and (finds_position or bears_out(step)):
                last = [slide._substep for slide in self.slides if slide.data is step][-1]
                if finds_position or can_hold_the_totals(last):
                    ways = {ONE_AT_A_TIME: (self.run, last), **ways}  # type: ignore[dict-item]
            self._openers[step] = {label: self._opener(*way) for label, way in ways.items()}
        return self._openers.get(step, {})

    def _opener(self, run: TracedRun, within: Substep | None) -> Callable[[], Sequence[Slide]]:
        graph = bool(self.rounds and within)
        return cache(lambda: Storyboard(run, self._follow, within, graph).slides)


def _shared_width(named: Sequence[Named]) -> float:
    """Return one width for the cells of all steps, unless a number is unusually long."""
    vectors = {x.array for x in named if isinstance(x.value, Array) and x.data.ndim == 1}
    texts = {number(cell) for vector in vectors for cell in vector.data[:16]}
    return max([USUAL, *(math.ceil(width) for width in map(cell_width_for, texts) if width < 68)])
