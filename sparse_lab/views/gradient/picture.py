"""One operation of a backward pass, in a forward step's layout, with the arrows turned round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparse_lab.trace.gradient.backward import Operand, Operation
from sparse_lab.trace.gradient.forward import Sighting
from sparse_lab.trace.gradient.tape import Pin
from sparse_lab.trace.links import Cell
from sparse_lab.trace.steps import Named, TracedStep, row_width
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.blocks import Block, stack
from sparse_lab.views.draw.canvas import WRONG, Look
from sparse_lab.views.draw.grids import gutter_for
from sparse_lab.views.draw.painter import USUAL, Arrow
from sparse_lab.views.draw.text import axis_names
from sparse_lab.views.gradient.captions import Narration, indexable, subject
from sparse_lab.views.steps.scenes import Scene, Stage
from sparse_lab.views.steps.substeps import Substep
from sparse_lab.views.steps.tones import Tones

_GRADIENT = 1  # the tone of a cell in no segment
Colours = dict[Pin, np.ndarray]  # the segment of each cell, or −1


def _gradient_name(x: Sighting, complete: bool = True) -> str:
    return f"grad {indexable(x)}{'' if complete else ' so far'}"


def _links(given: Operand) -> list[list[int]]:
    return [] if given.links is None else np.argwhere(given.links).tolist()


def arrows_of(operation: Operation) -> list[tuple[Cell, Cell]]:
    """Return where the gradient goes, from cells of the result to cells of the inputs."""

    def cell(x: Sighting, at: int) -> Cell:
        return _gradient_name(x), tuple(map(int, np.unravel_index(at, x.value.shape)))

    result, inputs = operation.result, operation.inputs
    return [(cell(result, a), cell(x.seen, b)) for x in inputs for a, b in _links(x)]


def _segments(operation: Operation) -> Colours:
    """Colour a reduction by the rows of its result, and a gather by the rows that it reads."""
    given, ids = subject(operation), operation.ids
    source, result, links = given.seen, operation.result, given.links
    if given.cell_by_cell or links is None or not links.any():
        return {}
    if "softmax" in operation.words and ids is not None and not len(links) % len(ids):
        return dict.fromkeys([source.pin, result.pin], np.repeat(ids, len(links) // len(ids)))
    if operation.gathers or links.sum(axis=0).max() > 1:
        source, result, links = result, source, links.T
    rows = np.indices(result.value.shape or (1,))[0].ravel()
    spread = np.where(links.any(axis=0), rows[links.argmax(axis=0)], -1)
    return {result.pin: rows, source.pin: spread} if links.sum(axis=0).max() == 1 else {}


def setting(operations: Sequence[Operation], *ends: Sighting) -> tuple[Colours, float]:
    """Return what holds still from step to step: the colours, and the room for names."""
    colours = {pin: x for each in operations for pin, x in _segments(each).items()}
    for each in [*operations, *operations[::-1]]:  # cell by cell, the colours stay
        pins = [each.result.pin, *(x.seen.pin for x in each.inputs if x.cell_by_cell)]
        for known in [pin for pin in pins if pin in colours][:1]:
            colours = dict.fromkeys(pins, colours[known]) | colours
    names = [_gradient_name(x.seen, x.complete) for each in operations for x in each.inputs]
    names += [x.name for each in operations for x in each.constants]
    names += map(_gradient_name, [*ends, *(each.result for each in operations)])
    return colours, gutter_for(names, most=240)


class GradientScene(Scene):
    """One picture: forward values are painted faintly, and gradients fully."""

    def __init__(self, colours: Colours, gutter: float) -> None:
        super().__init__(Substep(TracedStep("values")), Stage(Tones([]), (), gutter, USUAL, ()))
        self.colours, self._stressed = colours, dict[Named, list[int]]()

    def tensor(self, x: Sighting, gradient: np.ndarray | None) -> Block:
        """Draw one tensor, with its gradient if one has arrived."""
        wrong = [] if gradient is None else np.flatnonzero(~np.isfinite(gradient))[:200].tolist()
        group = self._group(x, x.value if gradient is None else gradient, wrong, "wrong")
        block = self._between([group[:-1] if gradient is None else group], [])
        return stack([block, self.sheet.omissions()], 4)

    def operation(self, operation: Operation, told: Narration) -> Block:
        """Draw the inputs, the result, and the arrows. A dotted one has a slope of 0."""
        self.colours = self.colours | _segments(operation)
        about, origin, painter = subject(operation), operation.origin, self.painter
        result = self._group(operation.result, operation.gradient, told.results)
        start, look = self.view(result[-1]), "wrong" if origin and origin.harmful else "strong"
        # The input that the caption speaks of goes last, where the arrows arrive.
        others = [x for x in operation.inputs if x is not about][:2]
        inputs = {x: self._group(x.seen, x.so_far, complete=x.complete) for x in others}
        inputs[about] = self._group(about.seen, about.so_far, told.cells, look, about.complete)
        steered, constants = result if operation.gathers else inputs[about], operation.constants
        aligned = operation.gathers or operation.ids is not None or about.cell_by_cell
        beside = [x for x in constants if aligned and x.data.shape == steered[-1].data.shape[:1]]
        steered[:0] = beside
        if all(group[-1].data.ndim == 1 for group in [result, *inputs.values()]):
            if about.cell_by_cell and about.slopes is not None:
                result.insert(-1, Named("× slope", Array(np.diag(about.slopes))))
            facing = {len(group[-1].data): given for given, group in inputs.items()}
            near = [[x for g in inputs.values() for x in g if len(x.data) == n] for n in facing]
            block = self._between(near, [result[::-1]])
        else:
            facing = dict(enumerate(inputs))
            block = self._between([result], [group[::-1] for group in inputs.values()])
        painter.faded.update(map(self.view, [*constants, *result[:-1]]))
        for cell in self.sheet.shown(start):
            painter.styles[start, cell].key = cell
        for given in facing.values():
            self._join(given, start, *map(self.view, inputs[given][-2:]))
        loose = self.sheet.values(self._seen(x) for x in constants if x not in beside)  # type: ignore[misc]
        return stack([loose, block, self.sheet.omissions()], 6)

    def _join(self, given: Operand, start: Array, values: Array, end: Array) -> None:
        """Light and draw one input's arrows. Of a tangle between tables, draw the stressed ones."""
        painter, links = self.painter, _links(given)
        tangled = end.data.ndim > 1 and len(links) > max(start.data.size, end.data.size)
        for a, b in links:
            self._mark(end, b, a, False)
            self._mark(values, b, a, False)
            stressed = painter.styles[start, a].look and painter.styles[end, b].look
            look: Look = "strong" if stressed else "plain"
            if stressed or not tangled:
                look = look if np.asarray(given.slopes)[a, b] else "missing"
                painter.arrows.append(Arrow((start, a), (end, b), painter.tone(end, b), look, [a]))

    def _group(
        self,
        x: Sighting,
        gradient: np.ndarray,
        stressed: Sequence[int] = (),
        look: Any = "strong",
        complete: bool = True,
    ) -> list[Named]:
        """Return a tensor's coordinates if it is sparse, its values, and last its gradient."""
        painter, tones = self.painter, self.colours.get(x.pin)
        cells = [] if x.cells is None else zip(axis_names(x.cells.shape[1]), x.cells.T, strict=True)
        parts = [*cells, (x.name, x.value), (_gradient_name(x, complete), gradient)]
        group = [Named(name, Array(np.atleast_1d(data))) for name, data in parts]
        *faint, full = map(self.view, group)
        if tones is None and len(faint) > 2:
            tones = faint[0].data
        painter.faded.update(faint)
        painter.tones |= {} if tones is None else dict.fromkeys(faint, tones)
        usual = _GRADIENT if tones is None else tones
        painter.tones[full] = np.where(np.isfinite(gradient).ravel(), usual, WRONG)
        painter.stress(full, stressed, look)
        self._stressed[group[-1]] = [cell // row_width(full) for cell in stressed]
        return group

    def _wanted(self, group: Sequence[Named], made: bool) -> list[int]:
        return [entry for x in group for entry in self._stressed.get(x, ())]
