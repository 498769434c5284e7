"""One run of a kernel, worked into what its pictures show and say."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparse_lab.simulator.memory import Cell, Step
from sparse_lab.simulator.orders import one_at_a_time
from sparse_lab.simulator.races import Race, changes, describe, races
from sparse_lab.simulator.scheduler import Launch, Run
from sparse_lab.trace.links import Cell as Place
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.sheet import brief
from sparse_lab.views.draw.text import counted, digits_for, listing, number

MOST_STEPS = 120


def differences(run: Run, other: Run) -> dict[Cell, Any]:
    """The cells that end up different in `other`, however slightly, with their values there."""
    found = {}
    for name in (memory.name for memory in run.memories if memory.name in run.arrays):
        a, b = run.arrays[name], other.arrays[name]
        for position in map(tuple, np.argwhere((a != b) & ((a == a) | (b == b))).tolist()):
            found[Cell(name, None, position)] = b[position]
    return found


def array_name(name: str, block: int | None) -> str:
    """Each block has its own copy of a shared array."""
    return name if block is None else f"{name}, block {block}"


def arrows_of(step: Step) -> list[tuple[Place, Place]]:
    """Where a step's values go. What thread 3 holds is the cell ``("thread", (3,))``."""
    if step.cell is None:
        shuffled = step.met.items() if step.kind.startswith("shfl") else ()
        pairs = [(source, taker) for taker, ((_, source), _) in shuffled if source in step.met]
        return [(("thread", (source,)), ("thread", (taker,))) for source, taker in pairs]
    thread, cell = ("thread", (step.thread,)), (array_name(*step.cell[:2]), step.cell.position)
    stored = changes(step) if step.kind in ("cas", "swap") else step.stores
    return [(cell, thread)] * (step.kind != "write") + [(thread, cell)] * stored


class Moment(NamedTuple):
    """The state after `done` steps, of which `row` are new. The last moment is the `ending`."""

    done: int
    caption: str
    row: Sequence[Step] = ()
    alarm: bool = False
    ending: bool = False


class Story:
    """A run with its races, how it compares with one thread at a time, and a caption per step."""

    def __init__(self, launch: Launch, run: Run, quiet: frozenset[str], remark: str = "") -> None:
        self.launch, self.run, rows = launch, run, self._rows(run)
        self.steps = [step for row in rows for step in row]
        self.written = {step.cell[:2] for step in self.steps if step.cell and step.stores}
        self.races = {race.second: race for race in races(self.steps)}
        self.lost = {at: race for at, race in self.races.items() if race.stale_read is not None}
        self._in_turn = launch.run(one_at_a_time, quiet)
        self.differs = {} if run.error or self._in_turn.error else differences(run, self._in_turn)
        # Only a lost update shows that this order, and not the other, is the wrong one.
        damaged = {self.steps[at].cell for at in self.lost}
        self.should_be = {cell: x for cell, x in self.differs.items() if cell in damaged}
        held = defaultdict(list, {cell: [x] for cell, x in self.differs.items()})
        for step in filter(lambda step: step.cell, run.steps):
            held[step.cell] += step.before, step.after  # type: ignore[index]
        self.digits = digits_for(held.values())
        self.moments = [Moment(0, self._opening())]
        for end, row in zip(itertools.accumulate(map(len, rows)), rows, strict=True):
            alarm = any(at in self.lost for at in range(end - len(row), end))
            self.moments.append(Moment(end, self._caption(end - len(row), row), row, alarm))
        text, alarm = f"{self._ending()} {remark}".strip(), bool(run.error or self.should_be)
        self.moments.append(Moment(len(self.steps), text, alarm=alarm, ending=True))

    def shown(self, value: Any) -> str:
        """A cell's value. None is shared memory that nothing has written."""
        return "?" if value is None else number(value, self.digits)

    def held(self, cell: Cell, done: int | None) -> str:
        """What a cell holds after this many steps, or at the end."""
        start = self.launch.arguments[cell.array][cell.position] if cell.block is None else None
        latest = (step.after for step in reversed(self.run.steps[:done]) if step.cell == cell)
        return self.shown(next(latest, start))

    def _rows(self, run: Run) -> list[list[Step]]:
        """The steps that each moment adds."""
        return [[step] for step in run.steps[:MOST_STEPS]]

    def _opening(self) -> str:
        used = list(dict.fromkeys(step.cell.array for step in self.steps if step.cell))
        turn = f" On its turn, a thread makes one access to {listing(used[:3], len(used))}."
        start = f"{counted(self.launch.size, 'thread')} will run this code."
        return start + turn.replace(" and ", " or ") * bool(used)

    def _caption(self, at: int, row: list[Step]) -> str:
        step, race = row[0], self.races.get(at)
        if step.kind == "barrier":
            block = step.thread // self.launch.threads.volume
            return (
                f"Every thread of block {block} has reached the barrier, so it opens. What each "
                "wrote before it, all can safely read after it."
            )
        if race and race.stale_read is not None:
            read, erased = self.steps[race.stale_read], self.steps[race.first]
            return (
                f"Thread {step.thread} read {self.shown(read.before)} from {step.cell} before "
                f"thread {erased.thread} stored {self.shown(erased.after)} there. Now it writes "
                f"{self.shown(step.after)}, and thread {erased.thread}'s update is lost."
            )
        inputs = list(dict.fromkeys(f"{x.cell} = {self.shown(x.before)}" for x in step.inputs))
        using = f", with {listing(inputs[-3:], len(inputs))}," if inputs else ""
        return f"Thread {step.thread}{using} {describe(step, self.shown)}.{self._aside(step, race)}"

    def _aside(self, step: Step, race: Race | None) -> str:
        if step.part_of:
            return " For floats this atomic is a loop, and others can get between its steps."
        if step.is_atomic:
            return " No other thread can get between its read and its write."
        if race is None:
            return " What it now holds is a private copy." * (step.kind == "read")
        rival = self.steps[race.first]
        if step.kind != "write":
            return f" Thread {rival.thread} got there first, but only by luck."
        if rival.stores:
            return f" That replaces what thread {rival.thread} stored." * changes(step)
        return f" Thread {rival.thread} still holds the {self.shown(rival.before)} that it read."

    def _ending(self) -> str:
        skipped = len(self.run.steps) - len(self.steps)
        left_out = f"{counted(skipped, 'later step')} not drawn. " if skipped else ""
        if error := self.run.error:
            return f"{left_out}Thread {error.thread} {error.problem}"
        if self.differs:
            cell, other = next(iter((self.should_be or self.differs).items()))
            own = self.run.arrays[cell.array][cell.position]
            ends, other = f"{left_out}{cell} ends as {self.shown(own)}", self.shown(other)
            if self.should_be:
                return f"{ends} and should be {other}. No error is raised: try another order."
            return f"{ends}. With one thread at a time it is {other}: the order matters."
        luck = " This order did no harm, but is every order so kind?" if self.races else ""
        if self._in_turn.error:
            luck = " That was luck: with one thread at a time, the kernel fails."
        return f"{left_out}All done: {outcome(self.run, self.digits)}.{luck}"


def outcome(run: Run, digits: int, most: int = 8) -> str:
    """What the arrays that a run stored into hold at its end, or the fault that stopped it."""
    if run.error:
        return f"stopped: {run.error.kind}"
    stored = {step.cell.array for step in run.steps if step.cell and step.stores}
    ends = {name: Array(x.ravel()) for name, x in run.arrays.items() if name in stored}
    held = (f"{name} = {brief(x, most, digits)}" for name, x in ends.items())
    return listing(held) or "nothing was written"
