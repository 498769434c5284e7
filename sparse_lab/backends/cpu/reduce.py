"""Large reductions on the CPU: which loop runs, and how the cores share the work."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import dtypes
from ..interface import Rows
from . import reduce_loops as loops
from .blocks import reduce_by_block
from .index import take
from .jit import MOST_REGISTERS, as_input, gather_first
from .pool import (
    CACHE_BYTES,
    SCAN,
    each,
    on_all_cores,
    rows_apart,
    stretches,
    threads_for,
    threads_with_own_result,
)
from .sort import learn_offsets


def reduce(kind: str, given: Rows, segments: Any, dtype: np.dtype, divisors: Any) -> np.ndarray:
    """`Primitives.reduce`."""
    (table, picks, weights), n = given, segments.num_segments
    if picks is not None and gather_first(table, picks.size):
        table = table[np.minimum(picks.ids, len(table) - 1)]
        rows: Any = np.where(picks.valid, np.arange(picks.size), -1)
    else:
        rows = None if picks is None else picks.unchecked
    width, divisors = math.prod(table.shape[1:]), as_input(divisors)
    result = np.empty((n, *table.shape[1:]), np.float64 if dtypes.is_half(dtype) else dtype)
    identity, out = as_input(dtypes.start(kind, dtype)), result.reshape(-1)
    out = out.view(np.uint8) if dtype == np.bool_ else out
    caches = len(out) * identity.itemsize / CACHE_BYTES
    offsets, order = _layout(segments, width, caches)
    if order is not None:
        rows = order if rows is None else _in_order(rows, picks, segments)
        weights = None if weights is None else take(weights, order)
    places = segments.unchecked if offsets is None else offsets
    entries = tuple(map(as_input, (table, rows, weights, places)))
    if offsets is not None:
        valid = _by_offsets(kind, entries, width, identity, divisors, out)
    elif width == 1 and caches > 4 * threads_with_own_result(segments.size, n):
        valid = reduce_by_block(kind, entries, out, identity, divisors)
    else:
        padded = segments.padded or (picks is not None and picks.padded)
        loop = _scattering(kind, entries, width, padded)
        valid = _apart(kind, loop, segments.size, width, identity, divisors, out)
    for ids in (picks, segments):
        if ids is not None:
            ids.found(valid)
    return result.astype(dtype, copy=False)


def _in_order(rows: np.ndarray, picks: Any, segments: Any) -> np.ndarray:
    """The rows to read, by segment. A graph's two ends keep that for as long as both live."""
    if not (picks.lasting and segments.lasting and rows is picks.unchecked):
        return take(rows, segments.order)
    kept = segments.keep("picks in order", WeakKeyDictionary)
    if picks not in kept:
        kept[picks] = take(rows, segments.order)
    return kept[picks]


def _layout(segments: Any, width: int, caches: float) -> tuple[Any, Any]:
    """Offsets, and the order to read the entries in, unless it is faster to go by the ids."""
    per_segment = segments.size / segments.num_segments
    if segments.is_compressed:
        return segments.offsets, None
    at_hand = segments.lasting or segments.knows("offsets")
    if at_hand and (width > 1 or per_segment >= 4) and segments.is_sorted:
        return segments.offsets, None
    if width < 8:
        return None, None
    if learn_offsets(segments):
        return segments.offsets, None
    # Sorting pays if the order is kept, or once the result has outgrown the cache.
    if not segments.lasting and (caches <= 1 or (caches <= 16 and per_segment >= 4)):
        return None, None
    return segments.offsets, segments.order


def _scattering(kind: str, entries: Any, width: int, padded: bool) -> Callable[..., bool]:
    """The loop that suits the width and a sample of the ids."""
    if width > 1:
        return partial(loops.scatter_rows(kind, width if width < 32 else 0), entries, width)
    if loops.repeats(entries[3], 64) > 0.75:
        return partial(loops.scatter_runs(kind), entries)
    return partial(
        loops.scatter(kind, 8 if loops.repeats(entries[3], 1) > 0.5 else 4, padded), entries
    )


def _apart(
    kind: str, loop: Any, m: int, width: int, identity: Any, divisors: Any, out: np.ndarray
) -> bool:
    """Each thread reduces a stretch of the `m` entries into a result of its own."""
    n = len(out) // width
    parts = stretches(m, threads_with_own_result(m, n, width))
    results = rows_apart(len(parts), len(out), identity.dtype)

    def job(own: np.ndarray, part: tuple[int, int]) -> bool:
        own[:] = identity[0]  # `fill` would hold the GIL
        return loop(own, *part)

    valid = all(each(job, zip(results[:, : len(out) + 1], parts, strict=True)))
    merge = loops.merge(kind, width == 1)
    on_all_cores(merge, results, width, divisors, out, length=n, cost=width * SCAN)
    return valid


def _by_offsets(
    kind: str, entries: Any, width: int, identity: Any, divisors: Any, out: np.ndarray
) -> bool:
    """Each thread takes whole segments, with about as many entries as any other."""
    strips = -(-width // MOST_REGISTERS)
    tile = width if width < 8 else min(-(-width // (8 * strips)), width // 8) * 8
    loop = loops.rows_by_offsets(kind, tile, tile == width) if width > 1 else loops.by_offsets(kind)
    offsets, n = entries[3], len(entries[3]) - 1
    m = offsets.item(-1)
    shares = stretches(m, threads_for((m + n) * (width + 7) // 8))[1:]
    cuts = np.array([start for start, _ in shares], offsets.dtype)
    firsts = offsets.searchsorted(cuts)
    if n * 8 < m and any(offsets[firsts] - cuts > m // (8 * len(shares) + 8)):
        # A long segment lies across a cut. Reduce its pieces apart, and then the pieces.
        finer, pieces = (
            np.insert(offsets, firsts, cuts),
            np.empty(len(out) + len(cuts) * width, identity.dtype),
        )
        valid = _by_offsets(kind, (*entries[:3], as_input(finer)), width, identity, None, pieces)
        owners = np.arange(n + 1) + firsts.searchsorted(np.arange(n + 1), "right")
        loop((as_input(pieces), None, None, as_input(owners)), width, identity, divisors, out, 0, n)
        return valid
    job = partial(loop, entries, width, identity, divisors, out)
    return all(each(job, pairwise([0, *firsts.tolist(), n])))
