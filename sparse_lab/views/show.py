"""Still pictures of arrays, segmented values and sparse tensors."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparse_lab.trace.snapshots import Snapshots
from sparse_lab.trace.values import Array, Group, Ids, Other, ScalarValue, Sparse, Value
from sparse_lab.views.draw.blocks import Block, beside, flow, stack
from sparse_lab.views.draw.canvas import MARGIN, WRONG, Canvas
from sparse_lab.views.draw.grids import CellPainter, Style
from sparse_lab.views.draw.page import Picture
from sparse_lab.views.draw.sheet import Sheet, brief, flattened
from sparse_lab.views.draw.summaries import segment_sizes, sizes_of
from sparse_lab.views.draw.text import counted, digits_for, number


class _Marked(CellPainter):
    """Paints each entry in the colour of its segment, and outlines the cells that are wrong."""

    def __init__(self) -> None:
        self.segments: dict[Array, np.ndarray] = {}  # for a leading part of the array's shape
        self.wrong: dict[Array, np.ndarray] = {}

    def colour(self, items: Iterable[tuple[str, Value]]) -> None:
        """Colour ids by their segments, and the entries of a sparse matrix by their rows."""
        for _, x in flattened(items):
            if isinstance(x, Sparse) and len(x.shape) > 1:
                self.segments |= dict.fromkeys([x.indices, x.values], x.indices.data[:, x.axis])
                if x.offsets:
                    self.segments[x.offsets] = np.append(np.arange(x.shape[x.axis]), -1)
            elif isinstance(x, Ids):
                self.segments[x] = np.where(x.valid, x.data, -1)

    def style(self, array: Array, cell: int) -> Style:
        if array in self.wrong and self.wrong[array].flat[cell]:
            return Style(WRONG, "wrong")
        if array not in self.segments:
            return Style()
        ids = self.segments[array]
        return Style(tone=int(ids.flat[cell // (array.data.size // ids.size)]))


def show(x: Any, ids: Any = None) -> Picture:
    """Draw an array or a sparse tensor, or values in the colours of their segments.

    Parameters
    ----------
    x : array or sparse tensor
        On any back end. Large input is summarised, and the picture says what it left out.
    ids : array of int or Segments, optional
        The segment of each entry of `x`. Its shape is a leading part of the shape of `x`.

    Returns
    -------
    Picture
        Displays itself in a notebook, and has ``.svg``.

    Examples
    --------
    >>> show([3, 1, 4, 1], ids=[0, 2, 0, 2])
    <4 entries in 3 segments>
    """
    value, painter = Snapshots().take(x), _Marked()
    if isinstance(value, Other) and not value.is_data:
        raise TypeError(f"show draws arrays and sparse tensors, but was given {value.text}.")
    sheet = Sheet(painter)
    if ids is not None:
        return _segmented(value, Snapshots().take(ids), painter, sheet)
    painter.colour([("", value)])
    return _finish(sheet, sheet.values([("", value)]), _describe(value))


def _segmented(values: Value, ids: Value, painter: _Marked, sheet: Sheet) -> Picture:
    if isinstance(values, Other):
        return _finish(sheet, sheet.chip("values", values), values.text)
    if not isinstance(values, Array) or not isinstance(ids, Array):
        raise TypeError(
            f"show(values, ids) takes two dense arrays, but was given {_describe(values)} and "
            f"{_describe(ids)}. A sparse tensor needs no ids: show(x)."
        )
    if ids.data.size and ids.data.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers, but their dtype is {ids.data.dtype}.")
    if ids.data.shape != values.data.shape[: ids.data.ndim]:
        raise ValueError(
            f"The shape of ids, {ids.data.shape}, must be a leading part of the shape of values, "
            f"{values.data.shape}: one id for each row or for each value."
        )
    painter.colour([("ids", ids)])
    tones = painter.segments[values] = painter.segments.setdefault(ids, ids.data)
    both = [("ids", ids), ("values", values)]
    block = beside(sheet.tables(both), 14) if values.data.ndim > 1 else sheet.values(both)
    count = int(ids.data.max()) + 1 if ids.data.size else 0
    count = ids.num_segments if isinstance(ids, Ids) else count
    if len(sheet.shown(ids)) < ids.data.size and tones.min() >= 0:
        sparse_ids = count > 10_000_000  # too many to count the empty ones
        labels = np.unique(ids.data, return_inverse=True)[1] if sparse_ids else ids.data
        block = stack([block, segment_sizes(np.bincount(labels.ravel().astype(np.int64)))], 10)
    caption = f"{counted(ids.data.size, 'entry', 'entries')} in {counted(count, 'segment')}"
    return _finish(sheet, block, caption)


def side_by_side(named: Mapping[str, Any], differ: tuple[str, str] | None = None) -> Picture:
    """Draw several values under their names, and outline the cells in which two of them differ.

    Parameters
    ----------
    named : mapping from str to anything
        Arrays, sparse tensors, scalars, or tuples of them.
    differ : (str, str), optional
        The names of an expected and an actual value. These two are drawn last, together. Floats
        that agree to about five digits, and NaN with NaN, count as equal.

    Examples
    --------
    >>> side_by_side({"ids": [0, 0], "expected": [3, 0], "yours": [2, 0]}, ("expected", "yours"))
    <ids, expected, yours: 1 cell differs>
    """
    painter = _Marked()
    sheet = Sheet(painter)
    # Separate copies, so that one array under two names can be marked under only one of them.
    values = {name: Snapshots().take(value) for name, value in named.items()}
    others = [(name, value) for name, value in values.items() if name not in (differ or ())]
    painter.colour(others)
    sides = [flattened([(name, values[name])]) for name in differ or ()]
    pairs = list(zip(*sides, strict=True)) if len({*map(len, sides)}) == 1 else []
    wrong = [_mark(painter, expected[1], actual[1]) for expected, actual in pairs]
    compared = list(map(partial(_pair, sheet), pairs, wrong) if pairs else map(sheet.values, sides))
    count = sum(map(len, wrong))
    caption = ", ".join(named) + f": {counted(count, 'cell differs', 'cells differ')}" * bool(count)
    return _finish(sheet, stack([sheet.values(others), *compared], 16), caption)


def _mark(painter: _Marked, expected: Value, actual: Value) -> list[int]:
    """Mark the cells of `actual` that are wrong, and return the first index of each."""
    if isinstance(expected, ScalarValue) and isinstance(actual, ScalarValue):
        expected, actual = (Array(np.array([side.value])) for side in (expected, actual))
    if isinstance(expected, Sparse) and isinstance(actual, Sparse):
        entries = [
            [(*at, number(value, 5)) for at, value in zip(x.indices.data.tolist(), x.values.data)]  # noqa: B905
            for x in (expected, actual)
        ]
        unshared = set(entries[0]) ^ set(entries[1])
        for x, own in zip((expected, actual), entries, strict=True):
            painter.wrong[x.values] = np.array([entry in unshared for entry in own], bool)
        return [0] * len({entry[:-1] for entry in unshared})
    if not (isinstance(expected, Array) and isinstance(actual, Array)):
        return []
    a, b, kinds = expected.data, actual.data, {expected.data.dtype.kind, actual.data.dtype.kind}
    if a.shape != b.shape:
        return []
    if kinds & set("fc") and kinds <= set("biufc"):
        wrong = ~np.isclose(b, a, rtol=1e-5, atol=0, equal_nan=True)
        pairs = zip(a[wrong][:100], b[wrong][:100], strict=True)  # these must not read the same
        painter.digits = max(painter.digits, digits_for(pairs, 9))
    else:
        wrong = a.astype(object) != b.astype(object)
    painter.wrong[actual] = wrong
    return np.nonzero(wrong)[0].tolist()


def _pair(sheet: Sheet, pair: Sequence[tuple[str, Value]], wrong: list[int]) -> Block:
    (_, a), (name, b) = pair
    if isinstance(a, ScalarValue) and isinstance(b, ScalarValue):
        return flow([sheet.chip(*pair[0]), sheet.chip(name, b, wrong=bool(wrong))])
    return sheet.values(pair, wanted=wrong[:100])


def _describe(value: Value) -> str:
    if isinstance(value, Sparse):
        stored = counted(len(value.values.data), "stored entry", "stored entries")
        return f"sparse tensor of shape {sizes_of(value.shape)} with {stored}"
    if isinstance(value, Ids):
        return f"{counted(value.data.size, 'id')} of {counted(value.num_segments, 'segment')}"
    if isinstance(value, Array):
        return f"array of shape {sizes_of(value.data.shape)}"
    return counted(len(value.parts), "value") if isinstance(value, Group) else brief(value)


def _finish(sheet: Sheet, block: Block, caption: str) -> Picture:
    whole, canvas = stack([block, sheet.omissions()], 6), Canvas()
    whole.draw(canvas, MARGIN, 6)
    return Picture(caption, canvas.svg(whole.height + 14, caption, whole.width + 2 * MARGIN))
