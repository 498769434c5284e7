"""The picture of a step: its values are laid out, and then its links light and join their cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from sparse_lab.trace.links import Link, is_followed, links, reached
from sparse_lab.trace.snapshots import MOST_PARTS
from sparse_lab.trace.steps import Named, Routes, TracedStep, enclosed, row_width
from sparse_lab.trace.values import Array, Other, ScalarValue, Sparse, Value, arrays_in, is_one
from sparse_lab.views.draw.blocks import ROOM, Block, beside, flow, space, stack
from sparse_lab.views.draw.canvas import Look
from sparse_lab.views.draw.grids import Strip, Strips, gutter_for
from sparse_lab.views.draw.painter import Arrow, Cell, Painter
from sparse_lab.views.draw.sheet import Sheet, flattened
from sparse_lab.views.draw.sparse_blocks import meaning, titled, two_sides
from sparse_lab.views.draw.summaries import segment_sizes
from sparse_lab.views.draw.text import axis_names
from sparse_lab.views.steps.phrases import examples
from sparse_lab.views.steps.substeps import CELL_KINDS, Substep, links_of, unit_count
from sparse_lab.views.steps.tones import KEPT, Tones, axes_of

IN_LINE = ("map", "cumsum", "normalise", "reshape", "concatenate", "copy")  # lit, with no arrows
_DROP, _SPAN = 62, 110  # the length of arrows that go down, and of those that go across
_SMALL = 200  # an array of this many cells is painted whole: a sparse grid may show any
_TANGLE = 48  # of more arrows than this, only those of the cell in focus are drawn
Bank = list[list[Named]]  # the arrays of each inner list are drawn entry for entry


@dataclass(frozen=True)
class Stage:
    """What all the pictures of one run share."""

    tones: Tones
    arguments: Sequence[Named]
    gutter: float
    cell_width: float
    origins: Sequence[Routes]  # from the arguments to the result


class Scene:
    """The picture of one substep."""

    def __init__(self, substep: Substep, stage: Stage) -> None:
        self.substep, self.step, self.stage, self.tones = substep, substep.step, stage, stage.tones
        self.painter = Painter(stage.cell_width, stage.tones.of)
        self._views: dict[tuple, Array] = {}
        self.sheet = Sheet(self.painter, steady=True)
        self.width = self.step.routes[0].width if self.step.routes else 1
        self.focus: Sequence[int] = ()  # the cells of the output that the caption is about
        if substep.focus is not None:
            self.focus = range(substep.focus * self.width, (substep.focus + 1) * self.width)
        self.followers: dict[Array, list[Array]] = {}  # drawn entry for entry with a source

    def block(self) -> Block:
        """Return the picture, with a note on whatever it leaves out."""
        step = self.step
        if step.kind == "return":  # it lights the arguments, however many steps lie between
            self.step = replace(step, kind="call", routes=tuple(self.stage.origins))
            self.substep = replace(self.substep, step=self.step)
            self._colour()
        if step.kind in CELL_KINDS:
            block = self._one_round()
        elif step.kind in IN_LINE:
            block = self._in_line()
        elif is_followed(step) and step.kind != "return":
            block = self._move()
        else:
            data = [x for x in step.inputs if arrays_in(x.value) or isinstance(x.value, Other)]
            only_data = data and step.kind in ("start", "return", "check")
            block = self._in_and_out(data if only_data else step.inputs)
        if is_followed(self.step):
            self._paint()
        return stack([block, self._sizes(), self.sheet.omissions()], 6)

    def _sizes(self) -> Block | None:
        """Sum up the segments, if they have too many entries to draw."""
        if self.step.kind not in ("reduce", "normalise"):
            return None
        routes = self.step.routes[0]
        entries = self.view(routes.source)
        if len(entries.data) <= 20 or len(self.sheet.shown(entries)) == entries.data.size:
            return None
        sizes = np.bincount(routes.targets, minlength=unit_count(self.step))
        return segment_sizes(sizes, self.substep.focus)

    # Laying out

    def view(self, named: Named, made: bool = False) -> Array:
        """Return the array that is drawn for a name. A step's output, `made`, is drawn apart."""
        array = named.value if isinstance(named.value, Array) else None
        key = made, named.name, array
        if key not in self._views:
            self._views[key] = replace(array) if array else Array(named.data.reshape(1))
        return self._views[key]

    def _seen(self, named: Named, made: bool = False) -> tuple[str, Value]:
        """Return a value under its name, made of the arrays that the painter knows it by."""
        value = named.value
        if isinstance(value, Sparse):
            value = replace(value, values=self.view(named.parts()[0], made))
        elif isinstance(value, Array):
            value = self.view(named, made)
        return named.name, value

    def _in_and_out(self, inputs: Sequence[Named], wanted: Sequence[int] = ()) -> Block:
        """Draw what went in and what came out, with nothing between them."""
        present = {x.name: x.value for x in inputs if getattr(x.value, "value", 0) is not None}
        given = [(name, x) for name, x in flattened(present.items()) if getattr(x, "is_data", True)]
        given.sort(key=lambda x: not (isinstance(x[1], Array) and self.tones.is_ids(x[1])))
        made = flattened({x.name: x.value for x in self.step.outputs}.items())
        sides = [[self._seen(Named(*x), side is made) for x in side[:8]] for side in (given, made)]
        has_rows = any(isinstance(x, Array) and x.data.ndim > 1 for side in sides for _, x in side)
        gutter = max(self.stage.gutter, gutter_for(name for side in sides for name, _ in side))
        margin = None if has_rows else gutter
        before, after = (self.sheet.values(x, ROOM, margin, wanted) for x in sides)
        if not before.height or not after.height:
            return stack([before, after])
        if has_rows and before.width + after.width + 60 <= ROOM:
            height = max(before.height, after.height)
            rule = Block(1, height, lambda canvas, x, y: canvas.line((x, y), (x, y + height)))
            return beside([before, rule, after], 28)
        width = max(before.width, after.width)
        rule = Block(width, 1, lambda canvas, x, y: canvas.line((x, y), (x + width, y)))
        return stack([before, rule, after], 10)

    def _strips(self, group: Sequence[Named], made: bool = False) -> list[Strip] | None:
        """Return arrays as strips, if they are vectors or a sparse tensor's coordinates."""
        lines = []
        for named in group:
            array = self.view(named, made and named in self.step.targets)
            if array.data.ndim == 1:
                lines.append(Strip(named.name, array))
            elif self.tones.is_coordinates(array) and row_width(array):
                # The coordinates that ids are made from come last, where the arrows start.
                names, formula = axis_names(row_width(array)), self.step.formula
                used = formula.result.data != 0 if formula and self.step.kind == "ravel" else False
                order = np.argsort(np.broadcast_to(used, len(names)), kind="stable")
                lines += [Strip(names[at], array, at) for at in order]
            else:
                return None
        return lines

    def _chip(self, named: Named, made: bool = False) -> Block:
        return self.sheet.chip(named.name, self.view(named, made) if named.parts() else named.value)

    def _in_line(self) -> Block:
        """Draw a step whose cells need no arrows: hovering shows which belong together."""
        step, output = self.step, self.step.output
        inputs = list({x.name: x for x in (*step.ids, *step.inputs)}.values())
        arrays = [x for x in inputs if isinstance(x.value, Array)]
        if not isinstance(output.value, Array) or len(step.outputs) > 1:
            return self._in_and_out(inputs)
        self._colour()
        self.focus = examples(step)[-1:]
        if step.kind == "normalise":
            units = step.routes[0].into(self.substep.focus or 0)[:24, None]
            self.focus = (units * self.width + np.arange(min(self.width, 24))).ravel().tolist()
        wanted = [cell // row_width(output.array) for cell in [*self.focus, *examples(step)]]
        context = [] if step.ids else self._context(output.array, [*arrays, output], ids=True)[:1]
        lines = self._strips([*context, *arrays, output], made=True)
        if not lines or not all(self.tones.lined_up(x.array, output.array) for x in arrays):
            return self._in_and_out(inputs, wanted)
        draw = partial(self.sheet.strips, lines, wanted=wanted)
        tensor = self.tones.tensor_of(output.array)
        means = tensor and self._grid(tensor, self.view(output, True))
        block = two_sides(means, lines, ROOM, draw) if means else draw(ROOM, self.stage.gutter)
        return stack([block, flow([self._chip(x) for x in inputs if x not in arrays])], 10)

    def _context(self, array: Array, shown: Sequence[Named], ids: bool = False) -> list[Named]:
        """Return the arguments whose entries go with those of `array`, to be drawn faded."""
        found = [x for x in self.stage.arguments if self.tones.lined_up(x.value, array)]
        found = [x for x in found if x.data.ndim == 1 and (self.tones.is_ids(x.array) or not ids)]
        for y in shown:
            found = [x for x in found if x.name != y.name and not is_one(x.value, y.value)]
        self.painter.faded.update(map(self.view, found))
        return found

    def _grid(self, tensor: Named, like: Array, result: tuple[Array, int] | None = None) -> Block:
        """Draw a sparse tensor's grid, with its entries lit and coloured as those of `like` are."""
        assert isinstance(tensor.value, Sparse)
        values = replace(tensor.value.values)
        if like.data.ndim == 1:
            self.followers.setdefault(like, []).append(values)
        drawn = replace(tensor.value, values=values)
        return titled(tensor.name, meaning(drawn, self.painter, ROOM, result))

    def _move(self) -> Block:
        """Draw where values come from and where they go, with room for arrows in between."""
        step, view = self.step, self.view
        carried = step.before is not None and len(step.routes) > 1  # the output shows what it held
        routes = step.routes[:1] if carried else step.routes
        sources = list({(x.source.name, id(x.source.value)): x.source for x in routes}.values())
        near = [[x] for x in sources or step.inputs if x.name]
        far = [[x] for x in step.targets[:MOST_PARTS]]
        first, output = near[0][0] if near else step.output, step.targets[0]
        alone = step.kind != "linked" and len(near) == 1
        tensor = self.tones.tensor_of(first.value) if alone else None
        unread = {x.name: x for x in step.inputs if all(x.name != y.name for y in sources)}
        others = [x for x in (*unread.values(), *step.ids) if isinstance(x.value, Array)]
        others = [x for x in others if x not in sources and x.value is not first.value]
        if step.kind == "reduce" and near and not tensor:
            others += self._context(first.array, [first, *others])[:2] if first.data.ndim else []
        for x in reversed(others):
            if near and self.tones.lined_up(x.value, first.value) and x not in far[0]:
                near[0].insert(len(near[0]) - 1 if x in step.inputs else 0, x)
                self.followers.setdefault(view(first), []).append(view(x))
            elif step.kind == "gather" and self.tones.lined_up(x.value, output.value):
                far[0].append(x)
            elif beside_it := [g for g in near[1:] if self.tones.lined_up(x.value, g[0].value)]:
                beside_it[0].insert(0, x)
            else:
                near.append([x])
        near = near[1:] + near[:1] if len(sources) == 1 else near  # arrows leave from the last
        self._colour()
        means = self._tensors(tensor, first, near, far) if near else None
        return self._between(near, far, means, upward=self.tones.goes_back(step) and not means)

    def _tensors(self, tensor: Named | None, first: Named, near: Bank, far: Bank) -> Block | None:
        """Add coordinates to the stored values of sparse tensors, and return their grids."""
        step, view, grids = self.step, self.view, []

        def add_indices(group: list[Named], x: Named, stored: Named, made: bool = False) -> None:
            of_scipy = getattr(x.value, "attribute", "values") != "values"  # its `indices` differ
            name = f"coordinates of {x.name}" if of_scipy else f"{enclosed(x.name)}.indices"
            indices = Named(name, arrays_in(x.value)[0])
            group.insert(len(group) * made, indices)
            self.followers.setdefault(view(stored, made), []).append(view(indices))
            self.painter.faded.add(view(indices))

        for made, bank, values in ((False, near, step.inputs), (True, far, step.outputs)):
            for given, group in product(values, bank):
                stored = group[0 if made else -1]
                if isinstance(given.value, Sparse) and stored.name == given.parts()[0].name:
                    add_indices(group, given, stored, made)
                    grids.append(self._grid(given, view(stored, made)))
        if tensor and not grids and self._strips(near[-1]) and self._strips(far[0], True):
            assert isinstance(x := tensor.value, Sparse)
            if step.kind == "reduce" and len(step.ids) == 1:
                add_indices(near[-1], tensor, first)
            axes = axes_of(step, x) or ()  # the results of a matrix's lines go beside them
            of_lines = len(axes) == 1 and len(x.shape) == 2 and step.output.data.ndim == 1
            result = (view(step.targets[0], True), axes[0]) if of_lines else None
            grids.append(self._grid(tensor, view(first), result))
        return (stack(grids, 8) if len(grids) < 3 else flow(grids)) if grids else None

    def _between(
        self, near: Bank, far: Bank, means: Block | None = None, upward: bool = False
    ) -> Block:
        """Put two banks of arrays one above the other or, if some have rows, side by side."""
        strips = [self._strips(x, bank is far) for bank in (near, far) for x in bank]
        across = not all(strips)

        def banks(room: float, gutter: float) -> Block:
            if across:
                left = self._tables(near, (room - _SPAN) * (0.55 if far else 1), False)
                return beside([left, self._tables(far, room - _SPAN - left.width, True)], _SPAN)
            # Going `upward`, the segments stay at the bottom.
            segments = upward or (self.step.kind == "reduce" and bool(self.step.ids) and not means)
            above, below = ([x[::-1] for x in far], near) if upward else (near, far)
            top = self._bank(above, upward, room, gutter)
            bottom = self._bank(below, not upward, room, gutter, "segment " * segments)
            if isinstance(bottom, Strips):
                bottom.indent = max(0, (top.width - bottom.width) / 2)
            return stack([top, space(height=_DROP * bool(near and far)), bottom])

        if means and not across:
            lines = [line for x in strips for line in x or ()]
            first = [x for group in (far if upward else near)[:1] for x in group]
            stored = any(self.tones.tensor_of(x.value) for x in first)
            block = two_sides(means, lines, ROOM, banks, headed=stored)
        else:
            block = banks(ROOM, self.stage.gutter)
        return self.painter.with_arrows(block, across)

    def _bank(
        self, bank: Bank, made: bool, room: float, gutter: float, under: str | None = None
    ) -> Block:
        """Draw a bank as strips. If a word goes `under` them, so do their positions."""
        blocks: list[Block] = []
        for group in bank:
            lines, wanted = self._strips(group, made) or [], self._wanted(group, made)
            own = gutter_for(line.name for line in lines)
            margin, below = own if blocks else max(gutter, min(own, 160)), under is not None
            if isinstance(group[0].value, ScalarValue):
                blocks.append(beside([space(max(0, gutter - own)), self._chip(group[0], made)], 0))
            else:
                blocks.append(self.sheet.strips(lines, room, margin, wanted, below, under or ""))
        return blocks[0] if len(blocks) == 1 else flow(blocks, room, 8)

    def _tables(self, bank: Bank, room: float, made: bool) -> Block:
        blocks = []
        for group in bank:
            if isinstance(group[0].value, ScalarValue):
                blocks.append(self._chip(group[0], made))
                continue
            side = "right" if made else "left"
            if not made and len(group) == 1 and self._fills_a_row(group[0]):
                self.view(group[0]).data, side = group[0].data[None], ""
            items = [self._seen(x, made and x in self.step.targets) for x in group]
            wanted = self._wanted(group, made)
            blocks.append(beside(self.sheet.tables(items, room, wanted, side), 14))  # type: ignore[arg-type]
        return stack(blocks, 8)

    def _fills_a_row(self, vector: Named) -> bool:
        """Tell whether a vector is written along a row. It is then drawn as one, with one arrow."""
        step, size = self.step, vector.data.size
        if step.before is None or vector.data.shape != step.before.data.shape[1:] or size < 2:
            return False
        for at in range(min(size, 24)):
            found = (x for cell in self.focus[:1] for x in links(step, cell - cell % size + at))
            own = (x for x in found if x.source.name == vector.name and x.role != "id")
            if {cell for link in own for cell in link.cells} != {at}:
                return False
        return vector.data.ndim == 1

    def _wanted(self, group: Sequence[Named], made: bool) -> list[int]:
        """Return the entries that must show if not all can: those that the caption is about."""
        step, focus, route = self.step, self.focus[:1], self.substep.route
        if not step.targets or not is_followed(step):
            return []
        cells = [*focus, *(step.routes[0].targets[:24] * self.width if step.routes else ())]
        found = [x for cell in cells[:1] for x in links(step, cell)]
        if crowded := any(len(x.cells) >= 10 for x in found):
            cells = cells[:1]
        if made and step.targets[0] in group:
            return [cell // max(1, row_width(self.view(step.targets[0]))) for cell in cells]
        found += [x for cell in cells[1:] for x in links(step, cell)]
        entries = []
        for link in (x for x in found if any(x.source.name == y.name for y in group)):
            done = 0 if link.routes is None else np.searchsorted(link.routes, route or 0)
            chosen = link.cells[max(0, int(done) - 3) :][:24].tolist()
            if crowded and step.how in ("max", "min") and link.role == "value" and route is None:
                winner = getattr(link.source.data.flat[link.cells], f"arg{step.how}")()
                chosen.insert(0, link.cells[winner])
            entries += [cell // row_width(self.view(link.source)) for cell in chosen]
        return entries

    def _one_round(self) -> Block:
        """Draw one line of a Python loop: the cells that it reads, and the one that it writes."""
        step, substep = self.step, self.substep
        size = sum(x.data.size for x in step.targets[:1])
        self.focus = step.written if step.kind == "update" else range(min(_SMALL, size))
        shown = {x.name for group in substep.board for x in group}
        variables = {x.name: x for x in step.inputs if x.name not in shown and x.parts()}
        leaves = step.formula.leaves() if step.formula else ()
        flowing = {x.result.name for x in leaves if not x.pick}
        near = [*substep.board, *([x] for name, x in variables.items() if name in flowing)]
        far = [[x] for x in (*step.targets[:MOST_PARTS], *substep.changing)]
        rest = [x for n, x in variables.items() if n not in flowing and n.isidentifier()]
        chips = [self._chip(x) for x in rest if isinstance(x.value, ScalarValue)]
        return stack([self._between(near, far), flow(chips)], 10)

    # Painting

    def _colour(self) -> None:
        step, painter = self.step, self.painter
        for named, tones in self.tones.of_step(step):
            painter.tones[self.view(named, named in step.targets)] = tones
        for output in step.targets[:1] if self.substep.step.kind in IN_LINE else ():
            if painter.tone(made := self.view(output, True), 0) is None:  # at least set it apart
                painter.tones[made] = np.array([KEPT])

    def _mark(self, array: Array, cell: int, key: int, stressed: bool) -> None:
        """Light a cell, and the entries that are drawn with it."""
        self.painter.styles[array, cell].lit_by.add(key)
        self.painter.stress(array, [cell] * stressed)
        for other in self.followers.get(array, ()):
            first = cell // row_width(array) * row_width(other)
            for at in range(first, first + min(row_width(other), 8)):
                self.painter.styles[other, at].lit_by.add(key)
                self.painter.stress(other, [at] * (stressed and other not in self.painter.faded))

    def _paint(self) -> None:
        step, painter = self.step, self.painter
        for source, others in self.followers.items():
            if len(tones := painter.tones.get(source, ())) == len(source.data):
                painter.tones |= {x: tones for x in others if x not in painter.tones}  # type: ignore[misc]
        for part, target in enumerate(step.targets[:MOST_PARTS]):
            output = self.view(target, True)
            size = output.data.size
            visible = range(size) if size <= _SMALL else self.sheet.shown(output)
            for cell in (cell for cell in visible if cell in reached(step, part)):
                key = 0 if step.kind in CELL_KINDS else cell // self.width + part * 10**6
                in_focus = not part and cell in self.focus
                painter.styles[output, cell].key = key
                self._mark(output, cell, key, in_focus)
                if step.kind in ("reduce", "write"):
                    self._paint_segment(output, cell, in_focus)
                for link in links_of(self.substep, cell, part):
                    self._paint_link(link, (output, cell), key, in_focus)
        turned = step.kind == "select" and self.width == 1 and step.output.data.ndim > 1
        if turned or (step.kind in ("linked", "call") and len(painter.arrows) > _TANGLE):
            painter.arrows = [arrow for arrow in painter.arrows if arrow.look == "strong"]
        self._fade_the_rest()

    def _paint_link(self, link: Link, end: Cell, key: int, in_focus: bool) -> None:
        """Light the cells that went into one cell, and join those that gave it their values."""
        painter, source = self.painter, self.view(link.source)
        keep = np.arange(len(link.cells))
        if source.data.size > _SMALL:
            keep = np.flatnonzero(np.isin(link.cells, self.sheet.shown(source)))
        contest = self.step.how in ("max", "min") and self.substep.route is None
        contest &= link.role == "value"
        for at, start in zip(keep, link.cells[keep].tolist(), strict=True):
            arriving = link.routes is None or self.substep.route in (None, link.routes[at])
            strong, value = in_focus and bool(arriving), source.data.flat[start]
            # Of the entries of a maximum, only the winner makes the result. NaN always wins.
            beaten = contest and value == value and value != end[0].data.flat[end[1]]
            self._mark(source, start, key, strong and link.role != "lost" and not beaten)
            look: Look = "strong" if strong else "faded" if self.step.kind == "reduce" else "plain"
            look = "missing" if link.role == "lost" else look
            tone = painter.tone(source, start) if painter.tone(*end) is None else painter.tone(*end)
            if link.role != "id":
                painter.arrows.append(Arrow((source, start), end, tone, look, [key]))

    def _fade_the_rest(self) -> None:
        """Fade what a selection leaves out, and the branches that a `where` passes over."""
        step, painter = self.step, self.painter
        chooses = self.tones.reorders(step) or (step.formula and step.formula.operator == "where")
        if chooses and step.targets and step.targets[0].data.size <= _SMALL:
            for x in (self.view(x) for x in step.inputs if isinstance(x.value, Array)):
                cells = range(x.data.size if x.data.size <= _SMALL else 0)
                painter.stress(x, (at for at in cells if not painter.styles[x, at].lit_by), "faded")

    def _paint_segment(self, output: Array, cell: int, in_focus: bool) -> None:
        """Show a segment that waits for its entries as pale, and one that has none as dashed."""
        style, step, unit = self.painter.styles[output, cell], self.step, cell // self.width
        style.look = "strong" if in_focus else "plain"
        if self.substep.is_waiting(unit):
            style.text = self.substep.interim(cell)
            style.look = style.look if style.text else "faded"
        elif not step.routes[0].into(unit).size:
            style.look = "strong" if in_focus else "faded"
            if step.kind == "reduce" and step.before is None:
                style.look, style.note = "empty strong" if in_focus else "empty", "empty"


def has_arrows(step: TracedStep) -> bool:
    """Tell whether the picture of a step has arrows."""
    return is_followed(step) and step.kind not in (*IN_LINE, "return", "test", "read")
