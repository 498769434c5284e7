"""A warp's 32 lanes over the sectors of memory that they touch, one request at a time."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from sparse_lab.course.pictures.editable import RIGHT, Editable, Slide, Slides
from sparse_lab.simulator.counts import SECTOR, requests, sector_of
from sparse_lab.simulator.intrinsics import WARP
from sparse_lab.simulator.memory import Step
from sparse_lab.simulator.orders import lockstep
from sparse_lab.simulator.scheduler import Launch
from sparse_lab.views.draw.canvas import MARGIN, Canvas, Look
from sparse_lab.views.draw.text import clip, counted

MOST_REQUESTS = 40
PITCH = (RIGHT - MARGIN) / WARP
LANES, MEMORY, SLOT = 44, 146, 19  # the tops of the two parts, and the height of an element


def warp_sectors(
    kernel: Any,
    *args: Any,
    tries: Mapping[str, dict[str, Any]] | None = None,
    predict: bool = False,
) -> Editable:
    """Step through the requests that one warp of ``kernel(*args)`` makes to its first argument.

    The arguments between the first and the last can be edited. The result is the number of sectors.
    """
    names = list(Launch(kernel, args, 1, WARP).arguments)

    def draw(**edited: Any) -> Slides:
        return _slides(Launch(kernel, [args[0], *edited.values(), args[-1]], 1, WARP))

    return Editable(draw, dict(zip(names[1:-1], args[1:-1], strict=True)), tries, predict)


def _slides(launch: Launch) -> Slides:
    name, array = next(iter(launch.arguments.items()))
    if not isinstance(array, np.ndarray) or not array.flags.c_contiguous or array.itemsize < 4:
        raise ValueError(f"{name} is drawn, so it must be a plain array of 4 or 8-byte numbers")
    run = launch.run(lockstep)
    if run.error:
        raise run.error
    made = [each for each in requests(run) if each[0].cell and each[0].cell.array == name]
    if len(made) > MOST_REQUESTS:
        raise ValueError(f"that makes {len(made)} requests, and {MOST_REQUESTS} can be drawn")
    opening = f"{name} lies in sectors of {SECTOR} bytes, each with {SECTOR // array.itemsize} of "
    steps = [Slide(opening + "its numbers.", partial(paint_request, launch, name, []))]
    total = 0
    for at, request in enumerate(made, 1):
        total += len(sectors_of(launch, request))
        caption = tell_request(launch, request)
        if len(made) > 1:
            caption = f"Request {at} of {len(made)}. {caption} That makes {total} sectors so far."
        steps.append(Slide(caption, partial(paint_request, launch, name, request)))
    title, asks = f"What {launch.function.__name__} reads", "how many sectors does memory move"
    return Slides(title, steps, total, still=(len(made) + 3) // 4, asks=asks)


def sectors_of(launch: Launch, request: list[Step]) -> set[int]:
    return {sector_of(launch, step) for step in request}


def tell_request(launch: Launch, request: list[Step]) -> str:
    assert request[0].cell
    used = len({step.cell for step in request}) * launch.given[request[0].cell.array].itemsize
    sectors = len(sectors_of(launch, request))
    return (
        f"For {counted(len(request), 'lane')}, memory moves {counted(sectors, 'sector')}: "
        f"{SECTOR * sectors:,} bytes, of which {used} are wanted."
    )


def paint_request(launch: Launch, name: str, request: list[Step], canvas: Canvas) -> float:
    """A sector is a column of elements. Of an array with too many, only those touched are drawn."""
    array, touched = launch.given[name], sectors_of(launch, request)
    depth, count = SECTOR // array.itemsize, -(-array.nbytes // SECTOR)
    drawn = list(range(count)) if count <= WARP else sorted(touched)
    by_lane = {step.thread % launch.threads.volume % WARP: step for step in request}
    users = defaultdict(list)
    canvas.text(MARGIN, 18, clip(request[0].line.text, 800, 12.5, True) if request else "", "code")
    canvas.text(MARGIN, LANES - 7, "lanes (a dashed one sits this request out)", "note")
    for lane in range(WARP):
        x, step = MARGIN + lane * PITCH, by_lane.get(lane)
        box = partial(canvas.cell, x + 1, LANES, str(lane), width=PITCH - 2, height=24)
        if not step or not step.cell:
            box(look="missing" if request else "plain")
            continue
        sector = sector_of(launch, step)
        users[int(np.ravel_multi_index(step.cell.position, array.shape))].append(lane)
        box(sector, key=lane, tip=f"lane {lane}: {step.cell}, in sector {sector}")
        end = MARGIN + (drawn.index(sector) + 0.5) * PITCH, MEMORY - 2
        canvas.arrow((x + PITCH / 2, LANES + 24), end, sector, lit_by=[lane])
    bottom = MEMORY + depth * SLOT
    for column, sector in enumerate(drawn):
        x, tone = MARGIN + column * PITCH, sector if sector in touched else None
        canvas.text(x + PITCH / 2, bottom + 13, str(sector), "note", "middle")
        for slot in range(min(depth, array.size - sector * depth)):
            lanes = users[sector * depth + slot]
            look: Look = "plain" if lanes else "faded" if sector in touched else "missing"
            text = "+" if lanes[1:] else str(lanes[0]) if lanes else "×" * (sector in touched)
            y, size = MEMORY + slot * SLOT, {"width": PITCH - 2, "height": SLOT - 1}
            canvas.cell(x + 1, y, text, tone, look, lit_by=lanes, **size)  # type: ignore[arg-type]
    which = "The sectors" if count <= WARP else f"Those touched of the {count:,} sectors"
    key = "A number is the lane that wants it, + is several, and × is moved for nothing."
    canvas.text(MARGIN, bottom + 30, clip(f"{which} of {name}. {key}", 900, 11), "note")
    return bottom + 32
