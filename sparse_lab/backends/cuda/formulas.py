"""The work of one thread, for all that needs no teamwork.

CuPy makes a pass through memory for each operator. A formula makes one for a whole expression.
`each` stores what a formula returns for each cell i. `visit` lets it write for itself.
"""
# mypy: disable-error-code="call-arg, attr-defined, no-untyped-def"

import functools
import math
from typing import Any

import numpy as np
from numba import cuda
from numba.extending import register_jitable

from ..combine import COMBINE, share, shift
from ..interface import Function
from .kernels import atomic, start_of

ARGUMENTS = 7  # that a launch has room for; those that a formula does not take are None


@functools.cache
def each(formula: Function) -> Function:
    count, value = formula.__code__.co_argcount - 1, register_jitable(formula)

    def kernel(out, a, b, c, d, e, f, g):
        given, step, last = (a, b, c, d, e, f, g)[:count], cuda.blockDim.x, len(out) - 1
        i = 4 * cuda.grid(1) - 3 * cuda.threadIdx.x
        while i <= last:
            # Four cells share one wait for memory. Past the end, the last one comes again.
            j, k, m = min(i + step, last), min(i + 2 * step, last), min(i + 3 * step, last)
            found = value(i, *given), value(j, *given), value(k, *given), value(m, *given)
            out[np.uint64(i)], out[np.uint64(j)], out[np.uint64(k)], out[np.uint64(m)] = found
            i = min(
                i + 4 * cuda.gridsize(1), last + 1
            )  # `min` stops an unrolling, and its registers

    return kernel


@functools.cache
def visit(formula: Function) -> Function:
    count, work = formula.__code__.co_argcount - 2, register_jitable(formula)

    def kernel(out, size, a, b, c, d, e, f, g):
        i = cuda.grid(1)
        while i < size:
            work(i, out, *(a, b, c, d, e, f, g)[:count])
            i = min(i + cuda.gridsize(1), size)

    return kernel


@register_jitable
def split(i, width):
    """Cell i's row and column. A GPU divides slowly, so a vector has the width None."""
    if width is None:
        return i, 0
    row = np.int64(np.uint64(i) // np.uint64(width))
    return row, i - row * width


@register_jitable
def cell_of(i, ids, width):
    """Where cell i lies in a table whose rows the ids name."""
    if width is None:
        return np.int64(ids[i])
    row, column = split(i, width)
    return ids[row] * width + column


# Moving


def gathered(i, values, ids, width):
    return values[cell_of(i, ids, width)]


def place(i, out, values, ids, width):
    out[cell_of(i, ids, width)] = values[i]


def raveled(i, rows, columns, width):
    return rows[i] * width + columns[i]


def unravel(i, rows, columns, flat, width):
    rows[i], columns[i] = split(np.int64(flat[i]), width)


def interleave(i, out, width, a, b, c):
    out[i * width] = a[i]
    if b is not None:
        out[i * width + 1] = b[i]
    if c is not None:
        out[i * width + 2] = c[i]


# Questions. A thread that finds a case raises a flag, and many flags keep the writes apart.


def falls(i, flags, ids, step, strictly):
    before, after = ids[i * step], ids[(i + 1) * step]
    if not (after > before if strictly else after >= before):
        flags[i & (len(flags) - 1)] = 1


def outside(i, flags, ids, limits, width):
    if not 0 <= ids[i] < limits[split(i, width)[1]]:
        flags[i & (len(flags) - 1)] = 1


def extreme_score(i, flags, values):
    if not abs(values[i]) < 60:  # else exp is far from overflow and underflow, even in float32
        flags[i & (len(flags) - 1)] = 1


# Searching and sorting

GROUP = 8  # flags that one thread looks at


def true_in_group(i, mask, size):
    count = 0
    for k in range(i * GROUP, min((i + 1) * GROUP, size)):
        count += mask[k] != 0
    return count


def list_true(i, out, mask, size, ends):
    at = ends[i - 1] if i else 0
    for k in range(i * GROUP, min((i + 1) * GROUP, size)):
        if mask[k]:
            out[at], at = k, at + 1


@register_jitable
def not_above(keys, key, low, high):
    """How many of the rising keys are at most `key`, if that is between `low` and `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] <= key else (low, middle)
    return low


def landmark(i, keys, length, queries, size, gap):
    at = min(i * gap, size - 1)
    return not_above(keys, at if queries is None else queries[at], 0, length)


def between_landmarks(i, keys, queries, landmarks, gap_bits):
    low, high = landmarks[i >> gap_bits], landmarks[(i >> gap_bits) + 1]
    return not_above(keys, i if queries is None else queries[i], low, high)


def ordered(i, bits, top, infinity):
    """An integer that sorts as the float with these bits does. All NaN are equal, and last."""
    size = bits[i] & top
    return top if size > infinity else -size if bits[i] < 0 else size


def lowered(i, keys, low):
    return keys[i] - low


def rank(i, keys, ids, offsets, descending):
    """How many keys of its segment come before key i. Neighbours read the same ones together."""
    key, count = keys[i], 0
    for k in range(offsets[ids[i]], offsets[ids[i] + 1]):
        count += k < i if keys[k] == key else (keys[k] > key) == descending
    return count


def list_best(i, out, ranks, ids, order, k):
    if ranks[i] < k:
        out[ids[i] * k + ranks[i]] = i if order is None else order[i]


def claim_slot(i, firsts, slots, keys, bits):
    """Find key i's slot in a hash table, which ends up holding the key's first position."""
    key = keys[i]
    slot = np.int64(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
    while True:
        owner = firsts[slot]
        if owner == -1:
            owner = cuda.atomic.cas(firsts, slot, -1, np.int32(i))
        if owner == -1 or keys[owner] == key:
            break
        slot = (slot + 1) & (len(firsts) - 1)
    if i < owner:
        cuda.atomic.min(firsts, slot, np.int32(i))
    slots[i] = slot


def is_first(i, firsts, slots):
    return firsts[slots[i]] == i


# Values that meet the result of their segment


@functools.cache
def exponentials(real: Any) -> tuple[Function, Function, Function]:
    """The steps of a softmax. With no peaks, nothing is shifted."""

    @register_jitable
    def shifted(i, values, ids, width, peaks):
        if peaks is None:
            return values[i]
        return real(shift(values[i], peaks[cell_of(i, ids, width)]))

    def weight(i, values, ids, width, peaks):
        return math.exp(shifted(i, values, ids, width, peaks))

    def portion(i, weights, ids, width, totals):
        return share(weights[i], totals[cell_of(i, ids, width)])

    def log_portion(i, values, ids, width, peaks, logs):
        return shifted(i, values, ids, width, peaks) - logs[cell_of(i, ids, width)]

    return weight, portion, log_portion


def squared_deviation(i, values, ids, width, means):
    gap = values[i] - means[cell_of(i, ids, width)]
    return gap * gap


keep_lowest = atomic("min", np.int64)


def note_winner(i, firsts, values, ids, width, best):
    at = cell_of(i, ids, width)
    if 0 <= at < len(firsts) and (values[i] == best[at] or values[i] != values[i]):
        keep_lowest(firsts, at, split(i, width)[0])


@functools.cache
def running(kind: str, dtype: np.dtype, piece: int) -> tuple[Function, Function]:
    """The steps of a scan of sorted rows. A thread has one column of `piece` neighbouring rows."""
    combine, start = COMBINE[kind], start_of(kind, dtype)
    number = type(start)

    def tail(i, values, ids, width):
        """What a whole piece hands on: the total of its last run."""
        own, column = divmod(i, width)
        total, last = start, ids[own * piece + piece - 1]
        for row in range(own * piece, own * piece + piece):
            value = number(values[row * width + column])
            total = combine(total, value) if ids[row] == last else total
        return total

    def scan(i, out, values, ids, width, size, carried, exclusive):
        own, column = divmod(i, width)
        total, previous = start, ids[max(own * piece - 1, 0)]
        if carried is not None and own > 0:
            total = carried[i - width]
        for row in range(own * piece, min(own * piece + piece, size)):
            before, previous = total if ids[row] == previous else start, ids[row]
            total = combine(before, number(values[row * width + column]))
            out[row * width + column] = before if exclusive else total

    return tail, scan


# Two tensors in row-major order


def is_matched(i, ours, theirs, ranks):
    return theirs[max(ranks[i] - 1, 0)] == ours[i]


@functools.cache
def merging(kind: str) -> tuple[Function, Function]:
    """An entry's place follows from the other tensor's entries before it, less the shared ones."""
    combine, overwrites = COMBINE.get(kind, COMBINE["sum"]), kind == "put"

    def write_first(i, out, cells, keys, values, ranks, repeats):
        at = i + ranks[i] - (repeats[ranks[i] - 1] if ranks[i] else 0)
        cells[at], out[at] = keys[i], values[i] if overwrites else combine(values[i], 0.0)

    def write_second(i, out, cells, keys, values, ranks, repeats, shared, others):
        at, other = i + ranks[i] - repeats[i], others[ranks[i] - 1] if shared[i] else 0.0
        cells[at], out[at] = keys[i], values[i] if overwrites else combine(other, values[i])

    return write_first, write_second


# Products


def add_pairs(i, totals, firsts, inner, left, offsets, columns, right, lanes):
    """Some lanes share an entry of the left factor, and multiply it into a row of the right."""
    entry, lane = split(i, lanes)
    first, line, factor = firsts[entry], inner[entry], np.float64(left[entry])
    for k in range(offsets[line] + lane, offsets[line + 1], lanes):
        term = factor * right[k]  # `+ 0.0` would be fused into this, and leave an underflow's -0.0
        cuda.atomic.add(totals, first + columns[k], term if term != 0 else 0.0)
