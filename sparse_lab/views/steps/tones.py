"""Works out which entries belong to which segment, so that they keep one colour in every step."""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from sparse_lab.trace.reader import steps_of
from sparse_lab.trace.steps import Named, Routes, TracedStep, row_width
from sparse_lab.trace.values import Array, Coordinates, Sparse, arrays_in, is_one
from sparse_lab.views.draw.canvas import PALETTE
from sparse_lab.views.draw.sheet import flattened
from sparse_lab.views.steps.substeps import SEGMENT_KINDS, unit_count

KEPT = 7  # the tone of what is kept or made, when it has no segment
_PULLS = ("gather", "select", "sort", "nonzero")  # here the source's entries set the colours
_PUSHES = (*SEGMENT_KINDS, "linked", "call")  # and here the output's


def _named_in(step: TracedStep) -> Iterator[Named]:
    picked = (pick.source for pick in step.picks + step.via)
    parts = ((x.name, x.value) for x in (*step.inputs, *step.ids, *picked, *step.outputs))
    return (Named(*part) for part in flattened(parts))


def entries_of(routes: Routes, output: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return where routes start and end along the first axis of their source and output."""
    origins = routes.origins * routes.source_width // max(1, row_width(routes.source.array))
    return origins, routes.targets * routes.width // max(1, row_width(output))


def axes_of(step: TracedStep, x: Sparse) -> tuple[int, ...] | None:
    """Return the axes of `x` whose coordinates number the segments of a reduction, if some do."""
    origin = step.ids[0].array.axes_of if step.kind == "reduce" and len(step.ids) == 1 else None
    if not origin or not is_one(origin[0], x.indices):
        return None
    return origin[1] if unit_count(step) == math.prod(x.shape[a] for a in origin[1]) else None


class Tones:
    """The segment of each entry of each array in a run.

    Arrays whose entries a step lines up, such as the terms and the result of a sum, form a family.
    A reduction gives a family its colours; failing that, a gather or a sparse tensor's rows do.
    """

    def __init__(self, steps: Sequence[TracedStep], depth: int = 0) -> None:
        for run in (step.runs[0] for step in steps if step.kind == "call" and depth < 2):
            steps_of(run)  # which notes the conversions inside it
        self._identities: dict[int, tuple[list, Hashable]] = {}
        self._of_steps: dict[TracedStep, list[tuple[Named, np.ndarray]]] = {}
        self._parents: dict[Hashable, Hashable] = {}
        self._tones: dict[Hashable, np.ndarray] = {}
        self._ids = {self._look(ids.array) for step in steps for ids in step.ids}
        self._positions: set[Hashable] = set()
        self.reductions = [step for step in steps if step.kind == "reduce"]
        self._tensors = [x for s in steps for x in _named_in(s) if isinstance(x.value, Sparse)]
        for step in steps:
            self._line_up(step)
        for step in (x for x in steps if x.callee in ("sl.unique", "xp.unique")):
            self._from_keys(step)
        for kinds in (SEGMENT_KINDS, ("gather", "sort")):
            for step in (x for x in steps if x.kind in kinds):
                self._from_move(step)
        self._from_loops(steps)
        self._carry(steps)
        for x in (tensor.value for tensor in self._tensors):
            if isinstance(x, Sparse) and len(x.shape) > 1:
                self._give(x.values, x.indices.data[:, 0])
        for step in (x for x in steps if x.kind == "call" and depth < 2):
            self._from_inside(step, depth)
        self._carry(steps)

    def of(self, array: Array) -> np.ndarray | None:
        """Return a tone for each entry or for each cell, with −1 for none."""
        return self._tones.get(("cells", self._look(array)), self._tones.get(self._family(array)))

    def lined_up(self, a: object, b: object) -> bool:
        """Tell whether entry k of one array goes with entry k of the other."""
        return isinstance(a, Array) and isinstance(b, Array) and self._family(a) == self._family(b)

    def is_coordinates(self, array: Array) -> bool:
        """Tell whether an array is the indices of a sparse tensor."""
        indices = (arrays_in(tensor.value)[0] for tensor in self._tensors)
        return isinstance(array, Coordinates) or any(is_one(array, x) for x in indices)

    def is_ids(self, array: Array) -> bool:
        """Tell whether an array steers some move."""
        return self._look(array) in self._ids

    def goes_back(self, step: TracedStep) -> bool:
        """Tell whether a gather hands a reduction's results back to the entries they came from."""
        if step.kind != "gather" or not (ids := [self._look(x.array) for x in step.ids]):
            return False
        own = (x for x in self.reductions if [self._look(y.array) for y in x.ids] == ids)
        back = step.routes[0]  # the same ids may steer along another axis, or be clipped
        own = (x for x in own if unit_count(x) * back.width == back.source.data.size)
        own = (x for x in own if np.array_equal(x.routes[0].targets, back.origins))
        return any(self.lined_up(x.output.value, back.source.value) for x in own)

    def reorders(self, step: TracedStep) -> bool:
        """Tell whether a move only picks or sorts entries, which then keep their colours."""
        if step.kind in ("gather", "write") and len(step.ids) == 1:
            ids = step.ids[0].array
            return ids.data.dtype == bool or self._look(ids) in self._positions
        return step.kind in ("select", "sort", "nonzero", "concatenate")

    def tensor_of(self, array: object) -> Named | None:
        """Return the sparse tensor whose stored entries line up with those of `array`."""
        found = [x for x in self._tensors if self.lined_up(arrays_in(x.value)[1], array)]
        own = [x for x in found if any(is_one(part, array) for part in arrays_in(x.value))]
        return next(iter(own or found), None)

    def of_step(self, step: TracedStep) -> list[tuple[Named, np.ndarray]]:
        """Return the colours that one move gives its arrays, in place of their lasting ones."""
        if step.kind not in _PULLS + _PUSHES or not step.routes or not step.targets:
            return []
        source = step.routes[0].source.value
        keeps = self.reorders(step) or step.kind == "call" or isinstance(step.output.value, Sparse)
        if not isinstance(source, Array) or (keeps and self.of(source) is not None):
            return []
        if step not in self._of_steps:
            self._of_steps[step] = _by_routes(step, self.reorders(step))
        return self._of_steps[step]

    def _look(self, array: Array) -> Hashable:
        """Return an array's identity, as it was first seen: opening a call may yet change that."""
        return self._identities.setdefault(id(array.source), (array.source, array.identity))[1]

    def _family(self, array: Array) -> Hashable:
        look = self._look(array)
        while look in self._parents:
            look = self._parents[look]
        return look

    def _join(self, *values: object) -> None:
        arrays = [value for value in values if isinstance(value, Array)]
        for other in arrays[1:]:
            if len(other.data) == len(arrays[0].data) and not self.lined_up(arrays[0], other):
                self._parents[self._family(other)] = self._family(arrays[0])

    def _line_up(self, step: TracedStep) -> None:
        for named in _named_in(step):
            if isinstance(named.value, Sparse):
                self._join(named.value.values, named.value.indices)
        if not step.targets or not isinstance(output := step.targets[0].value, Array):
            return
        inputs, ids = [x.value for x in step.inputs], [x.value for x in step.ids]
        self._join(output, step.before)
        if step.kind == "map":
            arrays = (x for x in inputs if isinstance(x, Array))
            self._join(output, *(x for x in arrays if x.data.ndim == output.data.ndim))
        elif step.kind in ("cumsum", "ravel", "unravel", "reshape", "normalise"):
            self._join(output, *inputs, *ids)
        elif step.how in ("repeat", "mask") and all(x.data.ndim == 1 for x in step.ids):
            self._join(*inputs, *ids)
        for routes in step.routes[: 8 if step.kind == "copy" else 1]:
            source, target = routes.source.value, step.targets[routes.part].value
            if not (isinstance(source, Array) and isinstance(target, Array)):
                continue
            origins, targets = entries_of(routes, target)
            if step.kind in ("copy", "select") and np.array_equal(origins, targets):
                self._join(target, source)  # as for a column of a matrix
            elif routes.slots is not None:
                self._join(*ids, *(x.source.value for x in step.routes[1:] if step.looks_up))
                steered = (target, targets) if step.kind == "gather" else (source, origins)
                if not step.looks_up and np.array_equal(routes.slots, steered[1]):
                    self._join(steered[0], *ids)
        picked = step.kind == "gather" and self._look(step.inputs[-1].array) in self._positions
        distinct = picked and np.diff(np.sort(output.data, None)).all()
        if distinct or step.kind in ("sort", "nonzero"):
            self._positions.add(self._look(output))

    def _give(self, array: Array, tones: np.ndarray) -> None:
        """Colour a family that has no colours yet."""
        key = self._family(array) if len(tones) == len(array.data) else ("cells", self._look(array))
        if key not in self._tones and (tones >= 0).any() and array.data.size % len(tones) == 0:
            self._tones[key] = _compact(tones)

    def _from_keys(self, step: TracedStep) -> None:
        """Give equal keys one colour, where they are numbered."""
        arrays = [array for x in (*step.inputs, *step.outputs) for array in arrays_in(x.value)]
        if len(arrays) == 3:
            keys, one_of_each, inverse = arrays
            for array in (keys, inverse):
                self._give(array, inverse.data.ravel())
            self._give(one_of_each, np.arange(len(one_of_each.data)))

    def _from_move(self, step: TracedStep) -> None:
        """Let the colours of a move by ids last. Integers that are sorted count as ids."""
        keys = step.inputs[0].array if step.kind == "sort" else None
        if keys and keys.data.dtype.kind in "iu" and not self.tensor_of(keys):
            self._give(keys, keys.data.astype(np.int64))
        for named, tones in () if self.reorders(step) else self.of_step(step):
            if isinstance(named.value, Array):
                self._give(named.value, tones)

    def _from_loops(self, steps: Sequence[TracedStep]) -> None:
        """Colour what a loop reads by where it ends up."""
        found: dict[Hashable, tuple[Array, np.ndarray]] = {}
        for step in (x for x in steps if x.kind == "update" and x.written and x.picks + x.via):
            output = step.output.array
            self._give(output, np.arange(len(output.data)))
            for pick in (x for x in step.picks + step.via if x.cells):
                array, target = pick.source.array, step.written[0] // row_width(output)
                if (family := self._family(array)) not in found:
                    found[family] = array, np.full(len(array.data), -1, np.int32)
                found[family][1][pick.cells[0] // row_width(array)] = target
        for array, tones in found.values():
            self._give(array, tones)

    def _carry(self, steps: Sequence[TracedStep]) -> None:
        """Let entries take their colours along when they are sorted, picked or joined."""
        moves = [step for step in steps if step.routes and self.reorders(step)]
        moves = [x for x in moves if all(isinstance(r.source.value, Array) for r in x.routes)]
        for step in [*moves, *reversed(moves), *moves]:
            output = step.output.array
            arrived = np.full(len(output.data), -1) if self.of(output) is None else None
            for routes in step.routes:
                source = routes.source.array
                here, there = self.of(source), self.of(output)
                if (here is None) == (there is None):
                    continue
                origins, targets = entries_of(routes, output)
                if arrived is not None and here is not None and len(here) == len(source.data):
                    arrived[targets] = here[origins]
                elif there is not None and len(there) == len(output.data):
                    departed = np.full(len(source.data), -1)
                    departed[origins] = there[targets]
                    self._give(source, departed)
            if arrived is not None:
                self._give(output, arrived)

    def _from_inside(self, step: TracedStep, depth: int) -> None:
        """Give the arguments and results of a call the colours that they have inside it."""
        arrays = [array for named in _named_in(step) for array in arrays_in(named.value)]
        plain = [a for a in arrays if self.of(a) is None and a.data.size <= 1000]
        inner = Tones(steps_of(step.runs[0]) if plain else [], depth + 1)
        for array in plain:
            if (tones := inner.of(array)) is not None:
                self._give(array, tones)


def _by_routes(step: TracedStep, reorders: bool) -> list[tuple[Named, np.ndarray]]:
    """Colour the arrays of one move: the side that its ids name sets the colour."""
    routes, output = step.routes[0], step.targets[step.routes[0].part]
    if step.how == "split":  # each piece has a colour
        pieces = np.zeros(routes.source.data.size, np.int8)
        for way in step.routes:
            pieces[way.origins] = way.part
        return [(routes.source, pieces), *((x, np.array([n])) for n, x in enumerate(step.targets))]
    if not isinstance(output.value, Array):
        return []
    origins, targets = entries_of(routes, output.value)
    pulls, all_move = step.kind in _PULLS, origins.size * routes.width == routes.source.data.size
    tones = routes.targets if step.kind == "normalise" else origins if pulls else targets
    if reorders and (step.kind in ("select", "nonzero") or not all_move):
        tones = np.full(origins.size, KEPT)  # entries that are only kept get one colour

    def painted(size: int, units: np.ndarray) -> np.ndarray:
        colours = np.full(size, -1, np.int8)
        colours[units] = _compact(tones)
        return colours

    leaving = painted(routes.source.data.size // routes.source_width, routes.origins)
    if step.kind == "normalise":
        return [(x, leaving) for x in (output, routes.source, *step.ids)]
    arriving = painted(output.data.size // routes.width, routes.targets)
    if not reorders and pulls:
        leaving = _compact(np.arange(len(routes.source.data)))
    elif not reorders and step.kind in ("reduce", "write", "linked"):
        arriving = _compact(np.arange(len(output.data)))
    shared = np.bincount(routes.origins).max(initial=0) > 1 and not pulls  # it has no one segment
    found = [(output, arriving), *([] if shared else [(routes.source, leaving)])]
    for ids in step.ids if routes.slots is not None else ():
        each = ids.data.shape[-1] if step.callee.endswith("_nd") else 1
        found.append((ids, painted(ids.data.size // max(1, each), routes.slots)))  # type: ignore[arg-type]
    return found


def _compact(tones: np.ndarray) -> np.ndarray:
    """Keep only the place in the palette: a byte for each of what may be millions of entries."""
    return np.where(tones < 0, -1, tones % len(PALETTE)).astype(np.int8)
