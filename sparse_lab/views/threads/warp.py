"""A whole warp: the lanes side by side, and a row for each thing that they do together."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sparse_lab.simulator.counts import SECTOR, sector_of
from sparse_lab.simulator.memory import Step
from sparse_lab.simulator.scheduler import Run
from sparse_lab.views.draw.blocks import ROOM, Block, label, stack
from sparse_lab.views.draw.canvas import CELL_FONT, Look
from sparse_lab.views.draw.painter import Arrow, Cell, Style
from sparse_lab.views.draw.text import counted, listing, text_width
from sparse_lab.views.threads.picture import Timeline, clock
from sparse_lab.views.threads.story import Moment, Story, arrows_of

MOST_ROWS = 40
LATEST = 420  # pixels for the latest rows


def _together(row: list[Step], step: Step) -> bool:
    """Whether a step is one more lane's share of what the row does."""
    first, other = ((s.kind, s.line, s.cell and s.cell.array) for s in (row[0], step))
    return first == other and not _threads(row) & _threads([step])


def _met(row: Sequence[Step]) -> dict[int, tuple[Any, Any]]:
    """What each thread brought to a meeting, and what it got."""
    return {thread: both for step in row for thread, both in step.met.items()}


def _threads(row: Sequence[Step]) -> set[int]:
    return set(_met(row) or (step.thread for step in row))


def _sources(row: Sequence[Step]) -> dict[int, int]:
    """For each thread of a shuffle, whose offer it takes. One that gets garbage is left out."""
    return {end[0]: start[0] for step in row for (_, start), (_, end) in arrows_of(step)}


def _answer(kind: str, got: Any) -> str:
    if kind in ("all_sync", "any_sync", "eq_sync"):
        return str(bool(got))
    return f"{int(got[0] if isinstance(got, tuple) else got) % 2**32:#x}"


class WarpStory(Story):
    """Each moment is a row: one access that several lanes make, or one meeting."""

    def _rows(self, run: Run) -> list[list[Step]]:
        rows: list[list[Step]] = []
        for step in run.steps:
            if rows and _together(rows[-1], step):
                rows[-1].append(step)
            elif len(rows) < MOST_ROWS:
                rows.append([step])
            else:
                break
        return rows

    def _opening(self) -> str:
        return (
            f"{counted(self.launch.size, 'thread')} will run this code. The threads of a warp are "
            "its lanes, and a row shows what they do together."
        )

    def _caption(self, at: int, row: list[Step]) -> str:
        first, count = row[0], len(_threads(row))
        if first.kind == "barrier" or (first.cell and count == 1):
            return super()._caption(at, row)
        who = f"All {count} lanes" if count == self.launch.size else counted(count, "lane")
        return self._accesses(who, at, row) if first.cell else self._meeting(who, row)

    def _accesses(self, who: str, at: int, row: list[Step]) -> str:
        first, cells = row[0], Counter(step.cell for step in row)
        assert first.cell
        verbs = {"read": "read", "write": "write to", "swap": "try to swap a value into"}
        verbs["load"] = f"start an atomic {first.part_of} by reading"
        verb = verbs.get(first.kind, f"do an atomic {first.kind.rstrip('_')} on")
        where = first.cell if len(cells) == 1 else f"{len(cells)} cells of {first.cell.array}"
        told = [f"{who} {verb} {where}."]
        if first.cell.block is None:
            sectors = counted(len({sector_of(self.launch, step) for step in row}), "sector")
            told.append(f"That touches {sectors} of {SECTOR} bytes.")
        [(hottest, crowd)] = cells.most_common(1)
        if crowd > 1 and first.is_atomic and first.stores:
            told.append(f"{crowd} of them queue on {hottest}.")
        if lost := sum(at + n in self.lost for n in range(len(row))):
            told.append(f"That loses {counted(lost, 'update')}: others wrote there since the read.")
        return " ".join(told)

    def _meeting(self, who: str, row: list[Step]) -> str:
        kind, got = row[0].kind, {n: x for n, (_, x) in _met(row).items()}
        if kind == "syncwarp":
            return f"{who} meet. What each wrote before, the others of its mask can now read."
        if kind.startswith("shfl"):
            sources = _sources(row)
            moved = [(n, m) for n, m in sources.items() if m != n]
            moves = [f"lane {n} gets {self.shown(got[n])} from lane {m}" for n, m in moved[:2]]
            text = ", ".join(moves + ["and so on"] * (len(moved) > 2)) or "none moves"
            garbage = " A ? comes from a lane that takes no part, and is garbage."
            lost = garbage if len(sources) < len(got) else ""
            return f"{who} trade values, with no trip to memory: {text}.{lost}"
        answers = list(dict.fromkeys(_answer(kind, x) for x in got.values()))
        gets = "The answer is" if len(answers) == 1 else "The answers are"
        return f"{who} call {kind}. {gets} {listing(answers[:3], len(answers))}."


class Rows:
    """Time runs down the page. Numbers too wide for one lane are laid like bricks."""

    def __init__(self, story: Story) -> None:
        self.story, self._pitch = story, min(90, ROOM / story.launch.size)
        self._past = {moment.done: self._row(moment, "plain") for moment in story.moments[1:-1]}

    def __call__(self, moment: Moment) -> Block:
        """Draw as many of the latest rows as there is room for."""
        rows = [row for done, row in self._past.items() if done <= moment.done - len(moment.row)]
        rows += [self._row(moment, "strong")] if moment.row else []
        cut = next((n for n in range(len(rows)) if stack(rows[n:]).height <= LATEST), len(rows) - 1)
        numbers = Timeline(self._pitch, True).lanes([""], map(str, range(self.story.launch.size)))
        return stack([clock("thread", cut, "↓"), Block(ROOM, 34, numbers.draw), *rows[cut:]])

    def _row(self, moment: Moment, look: Look) -> Block:
        story, first, places, boxes = self.story, moment.row[0], {}, {}
        for at, step in enumerate(moment.row, moment.done - len(moment.row)):
            if step.cell:
                text = story.shown(step.operands[-1] if step.stores else step.after)
                tone = sector_of(story.launch, step) if step.cell.block is None else None
                own: Look = "wrong" if at in story.lost else look
                boxes[step.thread] = Style(tone, own, text, tip=f"{step.cell}: {text}")
                places[step.thread] = ",".join(map(str, step.cell.position))
        for n, (x, _) in _met(moment.row).items():
            mute = first.kind in ("barrier", "syncwarp", "activemask")
            text = "·" if mute else story.shown(int(x) if isinstance(x, bool) else x)
            boxes[n] = Style(look=look, text=text)
        if first.kind.startswith("shfl"):
            cells = self._shuffle(moment, look)
        else:
            cells = self._boxes(Timeline(self._pitch), boxes, places)[0]
        title = f"{first.kind.rstrip('_')} {first.cell.array}[…]" if first.cell else first.kind
        return stack([label(title, "note bold" if look == "strong" else "note"), cells])

    def _shuffle(self, moment: Moment, look: Look) -> Block:
        shown, sources, offers, gains = self.story.shown, _sources(moment.row), {}, {}
        key = moment.done * self.story.launch.size  # of lane 0
        for n, ((offer, _), got) in _met(moment.row).items():
            takers = {key + taker for taker in sources if sources[taker] == n}
            offers[n] = Style(n, text=shown(offer), lit_by=takers)
            gain = Style(sources.get(n), look, shown(got), key + n)
            gains[n] = gain if n in sources else Style(look="missing", text="?")
        painter = Timeline(self._pitch)
        (above, starts), (below, ends) = (self._boxes(painter, x, {}) for x in (offers, gains))
        for n, source in sources.items():
            own: Look = "faded" if source == n else "plain"
            painter.arrows.append(Arrow(starts[source], ends[n], source, own, [key + n]))
        return painter.with_arrows(stack([above, below], 14))

    def _boxes(
        self, painter: Timeline, boxes: dict[int, Style], places: dict[int, str]
    ) -> tuple[Block, dict[int, Cell]]:
        """Return a line of cells, each under its thread and its place, and where they are."""
        widest = max(text_width(box.text or "", CELL_FONT) for box in boxes.values())
        tiers = min(3, math.ceil((widest + 8) / self._pitch))
        headings = [places.get(n, "") for n in range(self.story.launch.size)]
        lanes = painter.lanes([""] * tiers, headings)
        cells = {n: (lanes.lines[n % tiers].array, n) for n in boxes}
        painter.styles |= {cells[n]: replace(box, span=tiers) for n, box in boxes.items()}
        return lanes, cells
