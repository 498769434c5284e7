"""One matrix in five formats: the arrays that each stores, and the bytes that they take."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import sparse_lab as sl
from sparse_lab.course.pictures.editable import Editable, Slide, Slides
from sparse_lab.views.draw.canvas import MARGIN, WIDTH, Canvas
from sparse_lab.views.draw.text import counted, number

MOST_LINES, MOST_ENTRIES, LARGEST_BLOCK = 8, 16, 4
PITCH, TOP, RIGHT, STRIPS = 30, 44, 290, 364
CELLS_TO_TRY = {
    "even rows": [(row, (2 * row + step) % 6) for row in range(6) for step in (1, 4)],
    "full blocks": [(row, row // 2 * 2 + step) for row in range(6) for step in (0, 1)],
    "one full row": [(2, column) for column in range(6)],
}

Arrays = dict[str, np.ndarray]
Marker = Callable[[float, float, Any, Any, Any], None]


def store(matrix: Any, block: int) -> dict[str, Arrays]:
    """The arrays of each format, with 4 bytes to a number. SciPy makes all but ELL's.

    Examples
    --------
    >>> store(np.array([[5, 6], [0, 7]]), block=2)["ELL"]["columns"].tolist()
    [[0, 1], [1, -1]]
    """
    csr = scipy.sparse.csr_array(matrix, dtype=np.float32).sorted_indices()
    coo, csc, bsr = csr.tocoo(), csr.tocsc(), csr.tobsr((block, block)).sorted_indices()
    lengths = np.diff(csr.indptr)
    is_real = np.arange(lengths.max()) < lengths[:, None]
    columns, values = np.full(is_real.shape, -1), np.zeros(is_real.shape, np.float32)
    columns[is_real], values[is_real] = csr.indices, csr.data
    formats = {
        "COO": {"rows": coo.row, "columns": coo.col, "values": coo.data},
        "CSR": {"offsets": csr.indptr, "columns": csr.indices, "values": csr.data},
        "CSC": {"offsets": csc.indptr, "rows": csc.indices, "values": csc.data},
        "ELL": {"columns": columns, "values": values},
        "BSR": {"offsets": bsr.indptr, "columns": bsr.indices, "values": bsr.data},
    }
    return {
        name: {part: a if part == "values" else a.astype(np.int32) for part, a in arrays.items()}
        for name, arrays in formats.items()
    }


def five_formats(x: Any, block: int = 2) -> Editable:
    """Step through what `store` makes of a small sparse matrix. The result is the fewest bytes."""
    tries = {
        label: {"x.indices": np.array(cells), "x.values": np.arange(len(cells)) % 9 + 1}
        for label, cells in CELLS_TO_TRY.items()
        if x.shape == (6, 6)
    }
    return Editable(_slides, {"x": sl.as_sparse(x), "block": block}, tries)


def _slides(x: Any, block: int) -> Slides:
    x = sl.coalesce(x)
    if x.ndim != 2 or not 1 <= min(x.shape) <= max(x.shape) <= MOST_LINES or x.nnz > MOST_ENTRIES:
        raise ValueError(
            f"x: there is room for {MOST_ENTRIES} entries in {MOST_LINES} by {MOST_LINES}"
        )
    fits = [size for size in range(1, LARGEST_BLOCK + 1) if not np.any(np.array(x.shape) % size)]
    if block not in fits:
        raise ValueError(f"block: it must divide both sides, so choose from {fits}")
    formats = store(x.to_scipy(), int(block))
    sizes = {name: sum(a.nbytes for a in arrays.values()) for name, arrays in formats.items()}
    slots, blocks = formats["ELL"]["values"], formats["BSR"]["values"]
    told = {
        "COO": "COO lists a row, a column and a value for each entry",
        "CSR": f"CSR sorts by row, and keeps {x.shape[0] + 1} offsets in place of the rows",
        "CSC": f"CSC sorts by column, and keeps {x.shape[1] + 1} offsets in place of the columns",
        "ELL": f"ELL gives every row as many slots as the longest needs, {slots.shape[1]}. It has "
        f"no offsets, and {counted(slots.size - x.nnz, 'slot')} of padding",
        "BSR": f"BSR is CSR for blocks of {block} × {block}. It has one column for each of its "
        f"{counted(len(blocks), 'block')}, and {counted(blocks.size - x.nnz, 'zero')} of padding",
    }
    opening = f"The matrix has {counted(x.nnz, 'entry', 'entries')}. Every number takes 4 bytes."
    paint = partial(_paint, x, formats, sizes)
    steps = [Slide(opening, partial(paint, ""))]
    for name, how in told.items():
        steps.append(Slide(f"{how}. In all it takes {sizes[name]} bytes.", partial(paint, name)))
    asks = "how many bytes does the smallest of the five formats take"
    return Slides("One matrix in five formats", steps, min(sizes.values()), still=2, asks=asks)


def _paint(
    x: Any, formats: dict[str, Arrays], sizes: dict[str, int], now: str, canvas: Canvas
) -> float:
    """An entry has its row's colour. Point at it in the matrix to see where it is stored."""
    keys = {tuple(cell): key for key, cell in enumerate(x.indices.tolist())}
    box = partial(canvas.cell, width=PITCH - 2, height=PITCH - 2)

    def mark(left: float, top: float, value: Any, row: Any, column: Any) -> None:
        if (key := keys.get((row, column))) is None:
            box(left, top, number(value), look="faded", tip="padding")
        else:
            box(left, top, number(value), row, lit_by=[key])

    canvas.text(MARGIN, 16, "The matrix", "bold")
    for row, column in np.ndindex(x.shape):
        left, top, key = MARGIN + 16 + column * PITCH, TOP + row * PITCH, keys.get((row, column))
        if key is None:
            box(left, top, "", look="missing")
        else:
            box(left, top, number(x.values[key]), row, key=key)
    for row in range(x.shape[0]):
        canvas.text(MARGIN, TOP + row * PITCH + 18, str(row), "note")
    for column in range(x.shape[1]):
        canvas.text(MARGIN + 30 + column * PITCH, TOP - 6, str(column), "note", "middle")
    if now:
        canvas.text(RIGHT, 16, f"What {now} stores", "bold")
        painter = {"ELL": _paint_slots, "BSR": _paint_blocks}.get(now, _paint_lists)
        painter(canvas, formats[now], mark)
    blocks = formats["BSR"]["values"]
    below_blocks = [top + len(blocks[0]) * PITCH for _, top in _block_corners(blocks)]
    top = max([TOP + max(x.shape[0], 4) * PITCH, *below_blocks]) + 16
    return _paint_sizes(canvas, top, {"dense": 4 * x.shape[0] * x.shape[1]} | sizes, now)


def _paint_offsets(canvas: Canvas, offsets: np.ndarray, pitch: float = 0) -> None:
    """With a `pitch`, an arrow leads from each offset to the position that it names."""
    for at, offset in enumerate(offsets):
        left = STRIPS + at * PITCH
        canvas.cell(left, TOP, str(offset), width=PITCH - 2, height=PITCH - 2)
        canvas.text(left + 14, TOP - 6, str(at), "note", "middle")
        if pitch:
            canvas.arrow((left + 14, TOP + PITCH - 2), (STRIPS + offset * pitch, TOP + 2 * PITCH))
    canvas.text(STRIPS - 8, TOP + 19, "offsets", "code", "end")


def _paint_lists(canvas: Canvas, arrays: Arrays, mark: Marker) -> None:
    lists, top, lines = dict(arrays), TOP, None
    if "offsets" in lists:
        _paint_offsets(canvas, lists["offsets"], PITCH)
        top, lines = TOP + 2 * PITCH, sl.ids_from_offsets(lists.pop("offsets"))
    rows, columns = lists.get("rows", lines), lists.get("columns", lines)
    for line, (name, array) in enumerate(lists.items()):
        canvas.text(STRIPS - 8, top + line * PITCH + 19, name, "code", "end")
        for at, entry in enumerate(zip(array, rows, columns, strict=True)):  # type: ignore[arg-type]
            mark(STRIPS + at * PITCH, top + line * PITCH, *entry)


def _paint_slots(canvas: Canvas, arrays: Arrays, mark: Marker) -> None:
    for left, (name, array) in zip((RIGHT, RIGHT + 9 * PITCH), arrays.items(), strict=True):
        canvas.text(left, TOP - 6, name, "code")
        for (row, slot), value in np.ndenumerate(array):
            mark(left + slot * PITCH, TOP + row * PITCH, value, row, arrays["columns"][row, slot])


def _block_corners(blocks: np.ndarray) -> Iterator[tuple[int, int]]:
    side = blocks.shape[1] * PITCH
    for at in range(len(blocks)):
        line, place = divmod(at, (WIDTH - STRIPS) // (side + 8))
        yield STRIPS + place * (side + 8), TOP + 72 + line * (side + 44)


def _paint_blocks(canvas: Canvas, arrays: Arrays, mark: Marker) -> None:
    offsets, columns, blocks = arrays.values()
    _paint_offsets(canvas, offsets)
    canvas.text(STRIPS - 8, TOP + 59, "columns", "code", "end")
    canvas.text(STRIPS - 8, TOP + 91, "values", "code", "end")
    rows, size = sl.ids_from_offsets(offsets), blocks.shape[1]
    for at, (left, top) in enumerate(_block_corners(blocks)):
        canvas.cell(left, top - 32, str(columns[at]), width=size * PITCH - 2, height=PITCH - 2)
        for (i, j), value in np.ndenumerate(blocks[at]):
            cell = rows[at] * size + i, columns[at] * size + j
            mark(left + j * PITCH, top + i * PITCH, value, *cell)


def _paint_sizes(canvas: Canvas, top: float, sizes: dict[str, int], now: str) -> float:
    """A format's bar appears at its own step."""
    reached = list(sizes).index(now or "dense")
    for at, (name, size) in enumerate(sizes.items()):
        y, length = top + 19 * at, 660 * size / max(sizes.values())
        canvas.text(MARGIN, y + 11, name, "note bold" if at == reached else "note")
        if at <= reached:
            canvas.rect(64, y, length, 13, "bar", 7 if at == reached else None, radius=0)
            canvas.text(70 + length, y + 11, f"{size} bytes", "note")
    return top + 19 * len(sizes)
