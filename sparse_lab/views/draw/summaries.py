"""Honest pictures of data that is too large to draw cell by cell."""

import numpy as np

from sparse_lab.trace.values import Array, Sparse
from sparse_lab.views.draw.blocks import Block, label, stack
from sparse_lab.views.draw.canvas import Canvas
from sparse_lab.views.draw.text import counted, number, sizes_of

_SPY_SIZE, _SPY_BINS = 160, 32
_BAR_HEIGHT, _MOST_BARS = 44, 60


def spy(x: Sparse) -> Block:
    """Draw where the entries lie along the last two axes. A larger dot is more entries."""
    extent = np.maximum(((1, 1) + x.shape)[-2:], 1)
    coordinates = np.pad(x.indices.data[:, -2:], ((0, 0), (max(0, 2 - len(x.shape)), 0)))
    bins = np.minimum(extent, _SPY_BINS)
    binned = np.minimum((coordinates / extent * bins + 1e-9).astype(int), bins - 1)
    counts = np.bincount(binned[:, 0] * bins[1] + binned[:, 1], minlength=bins.prod())
    pitch = int(min(12, _SPY_SIZE // bins.max()))
    sides = np.ceil(np.sqrt(counts / max(1, counts.max())) * (pitch - 1)).clip(min=2).astype(int)
    height, width = (bins * pitch + 4).tolist()

    def draw(canvas: Canvas, left: float, top: float) -> None:
        canvas.rect(left, top, width, height, "rule", radius=2)
        dots = [
            f"M{int(left) + 3 + at % bins[1] * pitch} {int(top) + 3 + at // bins[1] * pitch}"
            f"h{sides[at]}v{sides[at]}h-{sides[at]}"
            for at in np.flatnonzero(counts)
        ]
        canvas.path("".join(dots), "bar", tone=7)

    one_each = (bins == extent).all() and len(x.shape) <= 2
    notes = [f"{sizes_of(x.shape)}", f"{len(x.values.data):,} stored"]
    notes += [] if one_each else ["a dot stands for a block of cells"]
    notes += ["seen along the last two axes"] if len(x.shape) > 2 else []
    return stack([Block(width, height + 2, draw), *(label(note, room=230) for note in notes)])


def segment_sizes(sizes: np.ndarray, followed: int | None = None) -> Block:
    """Draw how many entries the segments have: a bar each, or a sample from large to small."""
    each = len(sizes) <= _MOST_BARS
    ranks = np.linspace(len(sizes) - 1, 0, _MOST_BARS).astype(int)
    bars = sizes if each else np.sort(sizes)[ranks]
    pitch = min(24, 480 // max(1, len(bars)))

    def draw(canvas: Canvas, x: float, y: float) -> None:
        for at, size in enumerate(bars):
            height = max(1, size / max(1, bars.max()) * _BAR_HEIGHT)
            tone = at if each and followed in (None, at) else None
            canvas.rect(x + at * pitch, y + _BAR_HEIGHT - height, pitch - 2, height, "bar", tone, 1)

    facts = (
        f"{counted(len(sizes), 'segment')}: the largest has {sizes.max(initial=0):,}, "
        f"the smallest {sizes.min(initial=sizes.max(initial=0)):,}; "
        f"{np.count_nonzero(sizes == 0):,} empty"
    )
    title = "segment sizes" if each else "segment sizes, a sample from largest to smallest"
    return stack([label(title), Block(pitch * len(bars), _BAR_HEIGHT + 3, draw), label(facts)])


def left_out(name: str, array: Array, shown: int) -> str:
    """Say how much of an array is drawn, and what all of it spans."""
    text = f"{name or 'The array'}: showing {shown:,} of {array.data.size:,} values"
    if array.data.dtype.kind in "iuf":
        low, high = np.fmin.reduce(array.data, None), np.fmax.reduce(array.data, None)
        text += f", which run from {number(low)} to {number(high)}"
        if nans := np.count_nonzero(np.isnan(array.data)):
            text += f"; {nans:,} NaN"
    return text + "."
