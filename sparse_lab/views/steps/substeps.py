"""Splits steps into substeps: a reduction is told a segment at a time, or an entry at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from sparse_lab.trace.folds import fold, members
from sparse_lab.trace.links import Link, links
from sparse_lab.trace.steps import Named, TracedStep, row_width
from sparse_lab.views.draw.text import number
from sparse_lab.views.steps.phrases import adds_up, examples, value

MOST_SEGMENTS = 10  # that get a substep each
MOST_ENTRIES = 32  # that are followed one at a time
_MOST_REDUCTIONS = 3  # in a function whose reductions are told a segment at a time
CELL_KINDS = ("read", "test", "update")
SEGMENT_KINDS = ("reduce", "write", "normalise")


@dataclass(frozen=True)
class Substep:
    """One picture's worth of a step."""

    step: TracedStep
    focus: int | None = None  # the unit of the output that the caption is about
    unfinished: bool = False  # the units after the focus are not filled in yet
    route: int | None = None  # the one entry that is arriving
    so_far: dict[int, np.ndarray] = field(default_factory=dict)  # results, with that entry in
    earlier: np.ndarray | None = None  # the focus's result without it
    board: tuple[list[Named], ...] = ()  # what its loop reads, grouped by the positions read
    changing: tuple[Named, ...] = ()  # what else its loop writes

    def is_waiting(self, unit: int) -> bool:
        """Tell whether a unit of the output does not hold its result yet."""
        return self.unfinished and (self.route is not None or unit > (self.focus or 0))

    def interim(self, cell: int) -> str:
        """Write what a cell that is waiting holds for now, if anything."""
        unit, at = divmod(cell, self.step.routes[0].width)
        if unit in self.so_far:
            return number(self.so_far[unit][at])
        return number(self.step.before.data.flat[cell]) if self.step.before else ""


def links_of(substep: Substep, cell: int, part: int = 0) -> list[Link]:
    """Return the links into one cell that have come about by this substep."""
    found = links(substep.step, cell, part)
    if substep.route is None:
        waits = substep.unfinished and substep.is_waiting(cell // substep.step.routes[0].width)
        return [] if waits else found
    kept = [(x, x.routes <= substep.route) for x in found if x.routes is not None]
    return [x._replace(cells=x.cells[keep], routes=x.routes[keep]) for x, keep in kept]  # type: ignore[index]


def substeps_of(steps: Sequence[TracedStep], follow: int | None) -> list[Substep]:
    """Return the substeps of a run. `follow` is the segment that the learner asked for."""
    few = sum(step.kind == "reduce" for step in steps) <= _MOST_REDUCTIONS
    substeps: list[Substep] = []
    for cell_by_cell, group in groupby(steps, lambda step: step.kind in CELL_KINDS):
        if cell_by_cell:
            substeps += _on_one_board(list(group))
            continue
        for step in group:
            sums_up = step.statement is None and len(steps) > 3  # what the steps before it did
            apart = few and follow is None and not (step.round or step.part or sums_up)
            segments = _segments(step) if apart else []
            substeps += [Substep(step, unit, unit != segments[-1]) for unit in segments]
            substeps += [] if segments else [Substep(step, _focus(step, follow))]
    return substeps


def unit_count(step: TracedStep) -> int:
    """Return how many places the routes of a step can end at."""
    if step.kind == "normalise":
        return len(step.routes[0].sizes)
    return step.targets[0].data.size // max(1, step.routes[0].width)


def _segments(step: TracedStep) -> list[int]:
    """Return the segments to visit: those with entries, and an empty one."""
    if step.kind != "reduce" or len(step.routes[0].targets) > MOST_ENTRIES:
        return []
    used = set(step.routes[0].targets.tolist())
    empty = [unit for unit in range(min(unit_count(step), MOST_ENTRIES + 1)) if unit not in used]
    return sorted([*used, *empty[: step.before is None]]) if len(used) < MOST_SEGMENTS else []


def _focus(step: TracedStep, follow: int | None) -> int | None:
    """Choose the example that a move's caption works through."""
    if step.kind == "ravel":
        return next(iter(examples(step)), None)
    routes = [x for x in step.routes if not x.part]
    as_a_whole = step.kind in ("reshape", "concatenate", "copy", "return")
    if as_a_whole or not routes or not step.targets or not unit_count(step):
        return None
    if step.kind in SEGMENT_KINDS and follow is not None and follow < unit_count(step):
        return follow
    if step.about is not None:
        return step.about
    if not routes[0].targets.size or step.kind == "sort":
        return 0 if step.kind in (*SEGMENT_KINDS, "sort") else None
    if step.kind in ("linked", "call"):  # the cell where most meet, or else one that is not its own
        moved = [x.targets[x.origins != x.targets] for x in routes] + [x.targets for x in routes]
        return int(np.bincount(np.concatenate(moved)).argmax())
    if step.kind in SEGMENT_KINDS and routes[0].sizes.max() > 1:
        return int(routes[0].sizes.argmax())
    origins, targets = routes[0].origins[:12], routes[0].targets[:12]
    repeats = [at for at, origin in enumerate(origins) if origin in origins[:at]]
    return int(targets[[*repeats, *np.flatnonzero(origins != targets), 0][0]])


def _on_one_board(steps: Sequence[TracedStep]) -> list[Substep]:
    """Show the same arrays in every step of a loop, so that the picture holds still."""
    read: dict[str, Named] = {}
    written: dict[str, Named] = {}
    places: dict[str, dict[int, int]] = {}  # the entry of each array that each round reads
    for step in steps:
        for pick in step.via + step.picks:
            read.setdefault(pick.source.name, pick.source)
            entry = pick.cells[0] // row_width(pick.source.array) if len(pick.cells) else -1
            places.setdefault(pick.source.name, {})[step.round] = entry
        if step.kind == "update" and step.before:
            written.setdefault(step.output.name, Named(step.output.name, step.before))
    substeps = []
    for step in steps:
        output = step.output.name if step.kind == "update" else ""
        picks = step.via + step.picks
        picks = tuple(x for x in picks if (x.source.name, x.cells) != (output, step.written))
        own = {pick.source.name: pick.source for pick in picks}
        read |= own
        written |= {name: x for name, x in own.items() if name in written}
        written |= {output: step.output} if output else {}
        few = len(read.keys() | written.keys()) <= 6
        groups: list[list[Named]] = []
        for x in (x for name, x in read.items() if name in own or few and name not in written):
            if group := next((g for g in groups if _in_step(g[0], x, places)), None):
                group.append(x)
            else:
                groups.append([x])
        others = [x for name, x in written.items() if few and name != output and name not in own]
        substeps.append(Substep(step, board=tuple(groups), changing=tuple(others)))
    return substeps


def _in_step(a: Named, b: Named, places: dict[str, dict[int, int]]) -> bool:
    """Tell whether a loop reads two arrays at the same position in every round."""
    here, there = places[a.name], places[b.name]
    rounds = here.keys() & there.keys()
    plain = a.array.labels is None and b.array.labels is None and len(a.data) == len(b.data)
    return plain and bool(rounds) and all(here[n] == there[n] for n in rounds)


@np.errstate(all="ignore")
def can_hold_the_totals(substep: Substep) -> bool:
    """Tell whether a reduction's dtype holds each running total, at the digits that are shown."""
    dtype = substep.step.targets[0].data.dtype
    totals = (x.so_far[x.focus or 0] for x in entry_by_entry(substep)[:-1])
    return all(adds_up(value(x), value(x.astype(dtype))) for x in totals)


def entry_by_entry(substep: Substep) -> list[Substep]:
    """Follow a reduction as a loop would do it. Of a large one, follow the segment in focus."""
    step, routes = substep.step, substep.step.routes[0]
    order = np.arange(len(routes.targets))
    if len(order) > MOST_ENTRIES:
        order = routes.into(substep.focus or 0)[:MOST_ENTRIES]
    substeps: list[Substep] = []
    so_far: dict[int, np.ndarray] = {}
    for route in order.tolist():
        unit = int(routes.targets[route])
        arrived = routes.into(unit)
        arrived = arrived[arrived <= route]
        rows, earlier = members(step, unit, arrived), so_far.get(unit)
        earlier = rows[0] if earlier is None and len(rows) > len(arrived) else earlier
        result = fold(step.how, rows)
        result = routes.origins[arrived][result] if step.how.startswith("arg") else result
        so_far = {**so_far, unit: result}
        substeps.append(Substep(step, unit, True, route, so_far, earlier))
    return [*substeps, replace(substep, unfinished=False)]
