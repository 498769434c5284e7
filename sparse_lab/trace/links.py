"""Which cells each cell of a step's output was made from. Arrows, lights and lineage read this."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from sparse_lab.trace.indexing import moved
from sparse_lab.trace.steps import Formula, Named, Routes, TracedStep, row_width
from sparse_lab.trace.values import Array, Group, Value, is_one, rounds_to, same

MOST_FOLLOWED = 2000  # cells of one array, for them to be followed from step to step
Cell: TypeAlias = tuple[str, tuple[Any, ...]]
# These calls make values that do not depend on those of their arguments.
BLANK = {"literal", "range", "arange", "len"}
BLANK |= {fill + like for fill in ("zeros", "ones", "empty") for like in ("", "_like")}
_SIZE = re.compile(r"len\(.*\)|.*\.(size|ndim|shape\[.*\])")


class Link(NamedTuple):
    """Cells that went into one cell: as values, as a write that was lost, or as its ids."""

    source: Named
    cells: np.ndarray
    role: Literal["value", "lost", "id"] = "value"
    routes: np.ndarray | None = None  # the number of the route that each cell took


def is_followed(step: TracedStep) -> bool:
    """Tell whether the links of a step are known. If not, it has none."""
    return bool(step.routes or step.formula) or step.kind == "cumsum"


def links(step: TracedStep, cell: int, part: int = 0) -> list[Link]:
    """Return what went into one cell of ``step.targets[part]``."""
    output = step.targets[part]
    if step.kind == "cumsum":
        return [Link(step.inputs[0], np.arange(cell + 1))]
    if step.kind in ("ravel", "unravel"):
        source, entry = step.inputs[0], cell // row_width(output.array)
        assert step.formula
        strides = step.formula.result.data if step.kind == "ravel" else 1
        return [Link(source, entry * row_width(source.array) + np.flatnonzero(strides))]
    if step.formula and not step.routes:
        return _of_formula(step, step.formula, cell)
    return [x for routes in step.routes if routes.part == part for x in _along(step, routes, cell)]


def _along(step: TracedStep, routes: Routes, cell: int) -> Iterator[Link]:
    unit, within = divmod(cell, routes.width)
    arriving = routes.into(int(routes.targets[unit]) if step.kind == "normalise" else unit)
    arriving = arriving if step.reach is None else arriving[arriving < unit + step.reach]
    cells = routes.origins[arriving] * routes.source_width + within % routes.source_width
    lost = max(0, len(arriving) - 1) if step.kind == "write" else 0
    for source in step.ids if routes.source in step.ids else [routes.source]:  # as in a count
        yield Link(source, cells[lost:], "value", arriving[lost:])
        if lost:
            yield Link(source, cells[:lost], "lost", arriving[:lost])
    for ids in step.ids if routes.slots is not None else ():
        assert routes.slots is not None
        each = ids.data.shape[-1] if step.callee.endswith("_nd") else 1
        slots = (routes.slots[arriving, None] * each + np.arange(each)).ravel()
        yield Link(ids, slots, "id", np.repeat(arriving, each))


def _of_formula(step: TracedStep, formula: Formula, cell: int) -> list[Link]:
    shape = step.output.data.shape
    if step.kind == "update":
        if cell not in step.written:
            return []
        cell, size = cell - step.written[0], len(step.written)
        while shape and np.prod(shape[1:]) >= size:
            shape = shape[1:]
    found = [Link(pick.source, np.asarray(pick.cells), "id") for pick in step.via]
    place = np.unravel_index(cell, shape)
    for leaf in taken(formula, place):
        own = cell_at(leaf.result, place)
        if leaf.pick:
            found.append(Link(leaf.pick.source, np.array([leaf.pick.cells[own]])))
        if leaf.result.name and (step.kind == "map" or not leaf.pick):
            found.append(Link(leaf.result, np.array([own]), "id" if leaf.pick else "value"))
    return found


def cell_at(named: Named, place: Sequence[Any]) -> int:
    """Return the cell of an operand that is broadcast to one place of the result."""
    cell = 0
    shape = named.data.shape
    for at, size in zip((0,) * len(shape) + tuple(place), (1,) * len(place) + shape, strict=True):
        cell = cell * size + int(at) % size
    return cell


def taken(formula: Formula, place: Sequence[Any]) -> Iterator[Formula]:
    """Yield the values that go into one cell. The branch that a `where` passes over does not."""
    parts = formula.parts
    if formula.operator == "where":
        test = parts[0].result
        parts = parts[0], parts[1 if test.data.flat[cell_at(test, place)] else 2]
    if not parts:
        yield formula
    for part in parts:
        yield from taken(part, place)


def named_cell(named: Named, cell: int) -> Cell:
    """Return a cell as a name and an index. A dict's index is its key."""
    index: list[Any] = [int(at) for at in np.unravel_index(cell, named.data.shape)]
    if labels := getattr(named.value, "labels", None):
        index[0] = labels[index[0]]
    return named.name, tuple(index)


def reached(step: TracedStep, part: int) -> Sequence[int]:
    """Return the cells of an output that may have links."""
    return step.written if step.kind == "update" else range(step.targets[part].data.size)


def lineage(
    steps: Sequence[TracedStep], arguments: Sequence[Named], wanted: Sequence[Named], library: bool
) -> list[Routes] | None:
    """Follow the arguments to the `wanted` values. None if a step on the way is not understood."""
    sources = [part for given in arguments for part in given.parts()]
    if any(x.data.size > MOST_FOLLOWED for x in sources):
        return None
    known: dict[Any, Any] = {}
    held: dict[str, Value] = {}

    def put(named: Named, cells: list[frozenset] | None) -> None:
        known[named.name] = known[getattr(named.value, "identity", None)] = cells
        held[named.name] = named.value

    def get(named: Named, in_place: bool = False) -> list[frozenset] | None:
        # In the library, an integer that no step made is a size. Elsewhere only its name can tell.
        whole = isinstance(getattr(named.value, "value", None), int | np.integer)
        constant = named.is_literal or (whole and (library or _SIZE.fullmatch(named.name)))
        default: Any = [frozenset()] * named.data.size if constant else None
        cells = known.get(getattr(named.value, "identity", 0), default)
        if named.name in held and (in_place or _still(held[named.name], named)):
            cells = known[named.name]
        return cells if cells is not None and len(cells) == named.data.size else None

    for n, source in enumerate(sources):
        put(source, [frozenset([(n, cell)]) for cell in range(source.data.size)])
    for step in steps:
        if step.kind == "left out":
            return None
        if step.kind == "return" and not step.routes:
            continue
        made = [_followed(step, part, get) for part in range(len(step.targets))]
        for target, cells in zip(step.targets, made, strict=True):
            put(target, cells)
    found = []
    for part, target in enumerate(wanted):
        if (cells := get(target)) is None:
            return None
        for n, source in enumerate(sources):
            pairs = [(at, to) for to, some in enumerate(cells) for m, at in sorted(some) if m == n]
            origins, targets = np.array(pairs, int).reshape(-1, 2).T
            found += [Routes(source, origins, targets, part=part)] if pairs else []
    return found


def _still(value: Value, named: Named) -> bool:
    """Tell whether a name holds what it did. No step need show a change to an object's field."""
    if not (isinstance(value, Array) and isinstance(named.value, Array)):
        return rounds_to(value, named.value)
    watched = "." not in named.name and value.memory == named.value.memory
    return is_one(value, named.value) or (watched and same(value, named.value))


def _followed(step: TracedStep, part: int, get: Any) -> list[frozenset] | None:
    """Return, for each cell of one output, the cells of the arguments that it comes from."""
    target = step.targets[part]
    if target.data.size > MOST_FOLLOWED:
        return None
    cells: list[frozenset] = [frozenset()] * target.data.size
    if not is_followed(step) or (step.how == "unique" and part):
        blank = step.callee.rpartition(".")[2] in BLANK
        return cells if blank else None
    if isinstance(step.before, Array) and len(step.routes) < 2:  # it is changed in place
        if (old := get(Named(target.name, step.before), "." not in target.name)) is None:
            return None
        cells = old + cells[len(old) :]
    for kept in (x for x in step.kept if x.part == part):
        if (old := get(kept.source)) is None:
            return None
        for cell in kept.targets:
            cells[cell] = old[cell]
    for cell in reached(step, part):
        values = [x for x in links(step, cell, part) if x.role == "value" and x.cells.size]
        stays = step.how != "=" and not step.fresh or not (values or step.kind == "update")
        new = set(cells[cell] if stays else ())
        for link in values:
            if (given := get(link.source)) is None or len(new) > MOST_FOLLOWED // 10:
                return None
            new.update(*(given[at] for at in link.cells))
        cells[cell] = frozenset(new)
    return cells


def copied(given: Named, *outputs: Named) -> TracedStep:
    """Return the step in which some outputs get the parts of a value, if they do hold them."""
    sources, targets = given.parts(), [part for x in outputs for part in x.parts()]
    unpacked = isinstance(given.value, Group) and not isinstance(outputs[0].value, Group)
    step, routes = TracedStep("values", tuple(sources) if unpacked else (given,), outputs), []
    if not sources or [x.data.size for x in sources] != [y.data.size for y in targets]:
        return step
    for part, (x, y) in enumerate(zip(sources, targets, strict=True)):
        routes.append(Routes(x, cells := np.arange(x.data.size), cells, part=part))
        if x.value is not y.value and not moved(x.data, cells, y.data.ravel()):
            return step
    return replace(step, kind="copy", routes=tuple(routes))


def at_once(steps: Sequence[TracedStep], plain: bool) -> TracedStep:
    """Make one step of those of a swap, which all read before any of them writes."""
    outputs = list({x.name: x for step in steps for x in step.targets}.values())
    inputs = tuple(x for step in steps for x in step.inputs)
    plain &= all(is_followed(x) and x.kind in ("update", "read", "copy", "map") for x in steps)
    bare = [x.formula.result.value for x in steps if x.formula and not x.formula.parts]
    plain &= not any(getattr(x, "memory", ()) for x in bare)  # a view is read only when it is used
    if not plain or any(x.data.size > MOST_FOLLOWED for x in outputs):
        return TracedStep("values", inputs, tuple(outputs))
    names = [x.name for x in outputs]
    found: dict[tuple[int, int], list[Link]] = {}
    for step in reversed(steps):  # so that the last write to a cell is the one that counts
        for part, target in enumerate(step.targets):
            for cell in reached(step, part):
                values = [x for x in links(step, cell, part) if x.role == "value"]
                found.setdefault((names.index(target.name), cell), values)
    kept = []
    for name, old in {x.output.name: x.before for x in reversed(steps) if x.before}.items():
        part = names.index(name)
        cells = np.array([at for at in range(old.data.size) if (part, at) not in found], int)
        kept.append(Routes(Named(name, old), cells, cells, part=part))
    routes = [
        Routes(link.source, link.cells, np.full(len(link.cells), cell), part=part)
        for (part, cell), values in sorted(found.items(), key=lambda item: item[0])
        for link in values
    ]
    remark = "The whole right side is read before anything is written."
    sources = tuple(x.source for x in routes)
    step = TracedStep("linked", sources, tuple(outputs), routes=tuple(routes), remark=remark)
    return replace(step, kept=tuple(kept)) if routes else TracedStep("values", inputs, step.outputs)
