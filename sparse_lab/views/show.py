"""Still pictures of arrays, segmented values and sparse tensors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sparse_lab.trace.snapshots import Snapshots
from sparse_lab.trace.values import Array, Group, Ids, Other, ScalarValue, Sparse, Value
from sparse_lab.views.draw.blocks import Block, beside, stack
from sparse_lab.views.draw.canvas import MARGIN, Canvas
from sparse_lab.views.draw.page import Picture
from sparse_lab.views.draw.painter import Painter
from sparse_lab.views.draw.sheet import Sheet, brief, flattened
from sparse_lab.views.draw.summaries import segment_sizes
from sparse_lab.views.draw.text import counted, digits_for, number, sizes_of
from sparse_lab.views.steps.phrases import described


def _colour(painter: Painter, items: Iterable[tuple[str, Value]]) -> None:
    """Colour ids by their segments, and the entries of a sparse matrix by their rows."""
    for _, x in flattened(items):
        if isinstance(x, Sparse) and len(x.shape) > 1:
            painter.tones |= dict.fromkeys([x.indices, x.values], x.indices.data[:, x.axis])
            if x.offsets:
                painter.tones[x.offsets] = np.append(np.arange(x.shape[x.axis]), -1)
        elif isinstance(x, Ids):
            painter.tones[x] = np.where(x.valid, x.data, -1)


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
    value, sheet = Snapshots().take(x), Sheet(Painter())
    if isinstance(value, Other) and not value.is_data:
        raise TypeError(f"show draws arrays and sparse tensors, but was given {value.text}.")
    if ids is not None:
        return _segmented(value, Snapshots().take(ids), sheet)
    _colour(sheet.painter, [("", value)])
    return _finish(sheet, sheet.values([("", value)]), _describe(value))


def _segmented(values: Value, ids: Value, sheet: Sheet) -> Picture:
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
    _colour(sheet.painter, [("ids", ids)])
    tones = sheet.painter.tones[values] = sheet.painter.tones.setdefault(ids, ids.data)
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
    sheet = Sheet(painter := Painter())
    # Separate copies, so that one array under two names can be marked under only one of them.
    values = {name: Snapshots().take(value) for name, value in named.items()}
    others = [(name, value) for name, value in values.items() if name not in (differ or ())]
    _colour(painter, others)
    sides = [flattened([(name, values[name])]) for name in differ or ()]
    pairs = list(zip(*sides, strict=True)) if len({*map(len, sides)}) == 1 else []
    wrong = [_mark(painter, expected[1], actual[1]) for expected, actual in pairs]
    paired = [sheet.values(pair, wanted=at[:100]) for pair, at in zip(pairs, wrong, strict=True)]
    compared = paired or map(sheet.values, sides)
    count = sum(map(len, wrong))
    caption = ", ".join(named) + f": {counted(count, 'cell differs', 'cells differ')}" * bool(count)
    return _finish(sheet, stack([sheet.values(others), *compared], 16), caption)


def _mark(painter: Painter, expected: Value, actual: Value) -> list[int]:
    """Mark the cells of `actual` that are wrong, and return the first index of each."""
    if isinstance(expected, Sparse) and isinstance(actual, Sparse):
        entries = [
            [(*at, number(value, 5)) for at, value in zip(x.indices.data.tolist(), x.values.data)]  # noqa: B905
            for x in (expected, actual)
        ]
        unshared = set(entries[0]) ^ set(entries[1])
        for x, own in zip((expected, actual), entries, strict=True):
            painter.wrong[x.values] = np.array([entry in unshared for entry in own], bool)
        return [0] * len({entry[:-1] for entry in unshared})
    if not (isinstance(expected, Array | ScalarValue) and isinstance(actual, Array | ScalarValue)):
        return []
    if expected.data.shape != actual.data.shape:
        return []
    a, b = np.atleast_1d(expected.data, actual.data)
    kinds = {a.dtype.kind, b.dtype.kind}
    if kinds & set("fc") and kinds <= set("biufc"):
        wrong: Any = ~np.isclose(b, a, rtol=1e-5, atol=0, equal_nan=True)
        pairs = zip(a[wrong][:100], b[wrong][:100], strict=True)  # these must not read the same
        painter.digits = max(painter.digits, digits_for(pairs, 9))
    else:
        wrong = a.astype(object) != b.astype(object)
    painter.wrong[actual] = wrong
    return np.nonzero(wrong)[0].tolist()


def _describe(value: Value) -> str:
    if isinstance(value, Sparse):
        return described(value).removeprefix("a ")
    if isinstance(value, Ids):
        return f"{counted(value.data.size, 'id')} of {counted(value.num_segments, 'segment')}"
    if isinstance(value, Array):
        return f"array of shape {sizes_of(value.data.shape)}"
    return counted(len(value.parts), "value") if isinstance(value, Group) else brief(value)


def _finish(sheet: Sheet, block: Block, caption: str) -> Picture:
    whole, canvas = stack([block, sheet.omissions()], 6), Canvas()
    whole.draw(canvas, MARGIN, 6)
    return Picture(caption, canvas.svg(whole.height + 14, caption, whole.width + 2 * MARGIN))
