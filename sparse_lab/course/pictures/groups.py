"""Tokens sorted into tiles that each meet one expert, and gathered back."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparse_lab.course.pictures.editable import Editable, Slide, Slides
from sparse_lab.views.draw.canvas import MARGIN, WIDTH, Canvas, Look
from sparse_lab.views.draw.text import counted, listing, number

WEIGHTS = np.array([2, 10, -1, 5])  # each expert's matrix, of 1 by 1
MOST_TOKENS, LARGEST_TILE = 12, 4
LEFT, GAP = 84, 8
ROWS = {"experts": 8, "tokens": 40, "inputs": 140, "outputs": 210, "result": 310}
TRIES: dict[str, dict[str, Any]] = {
    "one busy expert": {"experts": [1] * 9},
    "tiles of 1": {"tile": 1},
    "tiles of 4": {"tile": 4},
}

Plan = Callable[[np.ndarray, int, int], tuple[Any, Any]]


class Layer(NamedTuple):
    experts: np.ndarray
    slots: np.ndarray
    owners: np.ndarray
    inputs: np.ndarray  # both of the shape (tiles, tile)
    outputs: np.ndarray


def grouped_tiles(plan: Plan, experts: Any, tile: int) -> Editable:
    """Run the tokens 1, 2, 3, ... through the ``slots, owners`` of ``plan(experts, 4, tile)``.

    The four experts multiply by 2, 10, −1 and 5. The result is each token's answer.
    """
    return Editable(partial(_slides, plan), {"experts": np.asarray(experts), "tile": tile}, TRIES)


def _slides(plan: Plan, experts: np.ndarray, tile: int) -> Slides:
    if experts.ndim != 1 or not 1 <= len(experts) <= MOST_TOKENS:
        raise ValueError(f"experts: give one for each of 1 to {MOST_TOKENS} tokens")
    if experts.dtype.kind not in "iu" or not set(experts) <= set(range(len(WEIGHTS))):
        raise ValueError(f"experts: each is a whole number from 0 to {len(WEIGHTS) - 1}")
    if tile not in range(1, LARGEST_TILE + 1):
        raise ValueError(f"tile: give a whole number from 1 to {LARGEST_TILE}")
    slots, owners = map(np.asarray, plan(experts, len(WEIGHTS), int(tile)))
    inputs = np.zeros((len(owners), int(tile)), int)
    if not len(set(slots) & set(range(inputs.size))) == len(slots) == len(experts):
        raise ValueError("each token needs a slot of its own, inside the tiles")
    inputs.flat[slots] = np.arange(1, len(experts) + 1)
    layer = Layer(experts, slots, owners, inputs, inputs * WEIGHTS[owners, None])
    loads = np.bincount(experts, minlength=len(WEIGHTS))
    busy = np.flatnonzero(loads).tolist()
    steps = [
        Slide(f"The experts' loads are {listing(map(str, loads))}.", partial(_paint, layer, -1, 0))
    ]
    for expert in busy:
        tiles = np.sum(owners == expert)
        caption = (
            f"Expert {expert} has {counted(loads[expert], 'token')}, so it takes "
            f"{counted(tiles, 'tile')}, with {counted(tiles * tile - loads[expert], 'spare slot')}."
        )
        steps.append(Slide(caption, partial(_paint, layer, expert, 0)))
    endings = [
        f"Each tile meets its owner's matrix. That is {counted(len(owners), 'product')} of one "
        "shape, and none has to wait for another.",
        f"A gather by the same slots puts the answers back in order. It took "
        f"{counted(inputs.size, 'slot')}. A capacity that drops nothing would take "
        f"{len(loads)} × {loads.max()} = {len(loads) * loads.max()}.",
    ]
    steps += [
        Slide(text, partial(_paint, layer, len(loads), at)) for at, text in enumerate(endings, 1)
    ]
    asks = "what is each token's answer"
    return Slides("Tokens in tiles", steps, layer.outputs.ravel()[slots], asks=asks)


def _paint(layer: Layer, newest: int, stage: int, canvas: Canvas) -> float:
    """Experts up to `newest` have their tokens. Stage 1 multiplies, and stage 2 gathers back."""
    tiles, tile = layer.inputs.shape
    pitch = min(48, (WIDTH - MARGIN - LEFT - GAP * tiles) / layer.inputs.size)
    lefts = [LEFT + slot * pitch + slot // tile * GAP for slot in range(layer.inputs.size)]
    token_in = {slot: token for token, slot in enumerate(layer.slots)}
    for name, y in ROWS.items():
        canvas.text(LEFT - 10, y + 19, name, "code", "end")
    for slot, x in enumerate(lefts):
        owner, lit = layer.owners[slot // tile], [token_in[slot]] if slot in token_in else []
        for row, array, is_shown in [
            ("inputs", layer.inputs, owner <= newest),
            ("outputs", layer.outputs, stage > 0),
        ]:
            look: Look = "missing" if not is_shown else "plain" if lit else "faded"
            text, tone = number(array.flat[slot]) * int(is_shown), owner if is_shown else None
            canvas.cell(x, ROWS[row], text, tone, look, width=pitch - 1, lit_by=lit)
        if slot % tile == 0 and owner <= newest:
            canvas.rect(x, ROWS["inputs"] + 36, tile * pitch - 1, 28)
            middle, label = x + tile * pitch / 2, f"× {number(WEIGHTS[owner])}"
            canvas.text(middle, ROWS["inputs"] + 55, label, "bold" * (stage == 1), "middle")
    for token, (expert, slot) in enumerate(zip(layer.experts, layer.slots, strict=True)):
        x, there = LEFT + token * 52, lefts[slot] + pitch / 2
        canvas.cell(x, ROWS["experts"], str(expert), expert, "faded", lit_by=[token])
        look = "strong" if expert == newest else "plain"
        canvas.cell(x, ROWS["tokens"], str(token + 1), expert, look, key=token)
        if expert <= newest:
            ends = (x + 24, ROWS["tokens"] + 30), (there, ROWS["inputs"] - 2)
            canvas.arrow(*ends, expert, "strong" if expert == newest else "faded", lit_by=[token])
        if stage < 2:
            canvas.cell(x, ROWS["result"], "", look="missing")
        else:
            canvas.cell(x, ROWS["result"], number(layer.outputs.flat[slot]), expert, key=token)
            ends = (there, ROWS["outputs"] + 30), (x + 24, ROWS["result"] - 2)
            canvas.arrow(*ends, expert, lit_by=[token])
    return ROWS["result"] + 32
