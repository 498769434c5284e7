"""The CUDA kernels, as plain functions: a GPU compiles them, and the simulator runs them.

Each is made for one reduction and one dtype, so that neither costs a branch. Nor does a test for
None, which the compiler settles. Arrays are flat, and come without their lengths, as in C.
"""
# Numba's stubs do not describe the calls that exist only inside a kernel. Kernels are left
# without annotations because their types are those of each launch.
# mypy: disable-error-code="call-arg, attr-defined, no-untyped-def"

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.extending import register_jitable

from .. import dtypes
from ..combine import COMBINE, add, larger, share, shift
from ..interface import Function

ALL_LANES = 0xFFFFFFFF
MOST_SLOTS = 1024  # four for each thread of the largest block


@functools.cache
def start_of(kind: str, dtype: np.dtype) -> Any:
    """What a total starts as. It is a float64, a complex128 or an int64, and is rounded last."""
    number = np.int64 if dtype.kind in "biu" else dtypes.widest(dtype).type
    return number(dtypes.identity(kind, dtype))


def reader(start: Any) -> Function:
    number = type(start)

    @register_jitable
    def read(table, picks, weights, height, width, i, column):
        """Entry i's value, and whether its row exists. With no table, it counts 1.

        A bad pick reads row 0 and drops it. Skipping the read would take a branch, and the reads
        of several entries could then not be under way together.
        """
        row = i if picks is None else picks[i]
        exists = True if picks is None else (row >= 0) & (row < height)
        value = number(1 if table is None else table[(row if exists else 0) * width + column])
        if weights is not None:
            value *= number(weights[i])
        return value if exists else start, exists

    return read


# Ids in any order: threads take entries, and meet at the totals.


def atomic(kind: str, number: Any) -> Function:
    """How a value joins `totals[i]` while other threads do the same."""
    combine, floats = COMBINE[kind], number is np.float64
    nan_bits, upwards = (2**63 - 1, True) if kind == "max" else (-1, False)

    def plus(totals, i, value):
        cuda.atomic.add(totals, i, value)

    def times(totals, i, value):
        # No instruction multiplies. So swap the product in, unless the total has changed meanwhile.
        bits = totals.view(np.int64)
        seen = np.int64(bits[i])
        while True:
            product = number(seen.view(number) * value).view(np.int64)
            found = np.int64(cuda.atomic.cas(bits, i, seen, product))
            if found == seen:
                return
            seen = found  # a second plain read might come from a stale cache

    def extreme(totals, i, value):
        seen = totals[i]  # most values lose, and a read is far cheaper than an atomic
        if seen == seen and combine(seen, value) != seen:
            # Only integers have a one-step max. But the bits of positive floats are in the floats'
            # order, and those of negative ones in reverse. NaN gets the bits that beat all.
            bits = number(value).view(np.int64) if value == value else nan_bits
            reverse = floats and bits < 0
            if upwards and reverse:
                cuda.atomic.min(totals.view(np.uint64), i, np.uint64(bits))
            elif upwards:
                cuda.atomic.max(totals.view(np.int64), i, bits)
            elif reverse:
                cuda.atomic.max(totals.view(np.uint64), i, np.uint64(bits))
            else:
                cuda.atomic.min(totals.view(np.int64), i, bits)

    return register_jitable({"sum": plus, "prod": times}.get(kind, extreme))


@functools.cache
def by_ids(kind: str, dtype: np.dtype) -> Function:
    """A reduction into `totals`, which are all `start_of`. Bad ids are skipped, and set `fault`.

    Atomics on one address queue, so two things keep them few. A warp first joins neighbours that
    have the same id, which serves sorted ids. And a block keeps totals of its own for the ids that
    it meets first, which serves common ids, since those tend to come early.
    """
    combine, start = COMBINE[kind], start_of(kind, dtype)
    number, read, join = type(start), reader(start), atomic(kind, type(start))

    @register_jitable
    def entry(table, picks, weights, height, width, ids, size, n, i, column):
        at = min(i, size - 1)  # past the end, the last id comes again with nothing to add
        value, exists = read(table, picks, weights, height, width, at, column)
        id_ = np.int64(ids[at])
        return id_ if exists & (id_ >= 0) & (id_ < n) else -1, value if i < size else start

    @register_jitable
    def join_run(id_, value):
        """Whether this lane starts a run of equal ids, and the total from it to the run's end."""
        lane, lanes = cuda.laneid, min(cuda.blockDim.x, 32)
        is_first = (cuda.shfl_up_sync(ALL_LANES, id_, 1) != id_) | (lane == 0)
        firsts = np.uint32(cuda.ballot_sync(ALL_LANES, is_first)) | 1 << lanes
        length, gap = cuda.ffs(firsts >> (lane + 1)), 1
        while cuda.any_sync(ALL_LANES, gap < length):
            other = cuda.shfl_down_sync(ALL_LANES, value, gap)
            value, gap = combine(value, other) if gap < length else value, 2 * gap
        return is_first, value

    def kernel(totals, table, picks, weights, height, width, ids, size, n, fault):
        owners = cuda.shared.array(MOST_SLOTS, np.int64)
        own_totals = cuda.shared.array(MOST_SLOTS, number)
        thread, threads = cuda.threadIdx.x, cuda.blockDim.x
        slots = tile = 4 * threads
        for slot in range(thread, slots, threads):
            owners[slot], own_totals[slot] = -1, start
        cuda.syncthreads()

        column, met_bad_id = cuda.blockIdx.x % width, False  # a block keeps to one column
        for first in range(cuda.blockIdx.x // width * tile, size, cuda.gridDim.x // width * tile):
            # Neighbouring threads read neighbouring entries. Four reads share one wait for memory.
            i, given = first + thread, (table, picks, weights, height, width, ids, size, n)
            a, b = entry(*given, i, column), entry(*given, i + threads, column)
            c, d = entry(*given, i + 2 * threads, column), entry(*given, i + 3 * threads, column)
            for id_, value in (a, b, c, d):
                is_first, total = join_run(id_, value)
                met_bad_id |= id_ < 0
                if is_first and id_ >= 0:
                    slot = (id_ * 0x9E3779B1 >> 16) & (slots - 1)  # a hash: any slot would do
                    owner = owners[slot]
                    if owner == -1:
                        owner = cuda.atomic.cas(owners, slot, -1, id_)
                    if owner == -1 or owner == id_:
                        join(own_totals, slot, total)
                    else:
                        join(totals, id_ * width + column, total)
        if met_bad_id:
            fault[0] = 1

        cuda.syncthreads()
        for slot in range(thread, slots, threads):
            if owners[slot] != -1:
                join(totals, owners[slot] * width + column, own_totals[slot])

    return kernel


# Offsets: a team of lanes takes a whole segment, so nothing is shared and no atomic is needed.


class Team(NamedTuple):
    """Lanes of one warp: `across` side by side over the columns, `down` deep over the entries."""

    across: int
    down: int

    def seating(self) -> tuple[Function, Function]:
        across, down = self

        @register_jitable
        def seats(n, width):
            """This thread's seats. All lanes of a warp get as many, because all must shuffle."""
            count = n * ((width + across - 1) // across) * across * down
            return range(cuda.grid(1), count + cuda.laneid, cuda.gridsize(1))

        @register_jitable
        def task(seat, offsets, n, width):
            """A seat's segment, column and depth, and where the segment starts and stops."""
            team, place = divmod(seat, across * down)
            segment, strip = divmod(team, (width + across - 1) // across)
            column, depth = strip * across + place % across, place // across
            if segment >= n or column >= width:
                return segment, column, down, 0, 0  # a spare seat
            first, stop = np.int64(offsets[segment]), np.int64(offsets[segment + 1])
            return segment, column, depth, first, stop

        return seats, task

    def pooling(self, combine: Function) -> Function:
        across, size = self.across, self.across * self.down

        def pool(value):
            """A column's lanes swap in pairs, ever further apart, until each has the total."""
            gap = across
            while gap < size:
                value, gap = combine(value, cuda.shfl_xor_sync(ALL_LANES, value, gap)), 2 * gap
            return value

        return register_jitable(pool if self.down > 1 else lambda value: value)


def reader_within(start: Any) -> Function:
    read = reader(start)

    @register_jitable
    def value(table, picks, weights, height, width, order, first, stop, column, i):
        at = min(max(i, first), stop - 1)  # outside `first:stop`, an end is read and dropped
        entry = at if order is None else order[at]
        found, _ = read(table, picks, weights, height, width, entry, column)
        return found if i == at else start

    return value


@register_jitable
def finished(total, divisors, segment):
    if divisors is None:
        return total
    return total / divisors[segment] if divisors[segment] != 0 else 0.0


@functools.cache
def by_offsets(kind: str, dtype: np.dtype, team: Team) -> Function:
    """A reduction of the rows `order[offsets[s]:offsets[s + 1]]` for each segment s."""
    combine, start, down = COMBINE[kind], start_of(kind, dtype), team.down
    value, pool, (seats, task) = reader_within(start), team.pooling(combine), team.seating()

    def kernel(out, table, picks, weights, height, width, order, offsets, n, divisors):
        for seat in seats(n, width):
            segment, column, depth, first, stop = task(seat, offsets, n, width)
            given = table, picks, weights, height, width, order, first, stop, column
            total, i = start, first + depth
            while i < stop:  # four reads share one wait for memory
                a, b = value(*given, i), value(*given, i + down)
                c, d = value(*given, i + 2 * down), value(*given, i + 3 * down)
                total = combine(combine(combine(combine(total, a), b), c), d)
                i = min(i + 4 * down, stop)  # `min` stops an unrolling that would part the reads
            total = pool(total)
            if depth == 0:
                out[segment * width + column] = finished(total, divisors, segment)

    return kernel


@functools.cache
def by_tiles(kind: str, dtype: np.dtype, team: Team) -> Function:
    """`by_offsets` for single values, where neighbouring teams would each fetch a shared sector.

    So a block fetches the entries of all its teams, a tile at a time, into shared memory.
    """
    combine, start, down = COMBINE[kind], start_of(kind, dtype), team.down
    number, value, pool = type(start), reader_within(start), team.pooling(combine)

    def kernel(out, table, picks, weights, height, width, order, offsets, n, divisors):
        tile, bounds = cuda.shared.array(MOST_SLOTS, number), cuda.shared.array(257, np.int64)
        thread, threads, lanes = cuda.threadIdx.x, cuda.blockDim.x, min(cuda.blockDim.x, 32)
        teams, own, depth = threads // down, thread // down, thread % down
        slot = 4 * (thread - cuda.laneid) + cuda.laneid  # a warp fills four runs that adjoin
        for base in range(cuda.blockIdx.x * teams, n, cuda.gridDim.x * teams):
            for k in range(thread, teams + 1, threads):
                bounds[k] = offsets[min(base + k, n)]
            cuda.syncthreads()
            begin, end, first, stop = bounds[0], bounds[teams], bounds[own], bounds[own + 1]
            given, total = (table, picks, weights, height, 1, order, begin, end, 0), start
            # A warp's run starts with a sector, whatever the dtype. There is always one tile, whose
            # barriers guard `bounds` too.
            for left in range(begin - begin % lanes, end + 1, 4 * threads):
                i = left + slot
                if i < end:
                    a, b = value(*given, i), value(*given, i + lanes)
                    c, d = value(*given, i + 2 * lanes), value(*given, i + 3 * lanes)
                    tile[slot], tile[slot + lanes] = a, b
                    tile[slot + 2 * lanes], tile[slot + 3 * lanes] = c, d
                cuda.syncthreads()
                for j in range(max(first - left, 0) + depth, min(stop - left, 4 * threads), down):
                    total = combine(total, tile[j])
                cuda.syncthreads()
            total = pool(total)
            if depth == 0 and base + own < n:
                out[base + own] = finished(total, divisors, base + own)

    return kernel


@functools.cache
def softmax(real: Any, team: Team) -> Function:
    """All of a softmax of sorted entries. The second and third passes find them in the cache."""
    highest, added, (seats, task) = team.pooling(larger), team.pooling(add), team.seating()
    narrow, down = team.across == 1, team.down

    def kernel(out, values, width, offsets, n):
        width = 1 if narrow else width
        for seat in seats(n, width):
            _, column, depth, first, stop = task(seat, offsets, n, width)
            peak, total = real(-math.inf), 0.0
            for i in range(first + depth, stop, down):
                peak = larger(peak, values[i * width + column])
            peak = highest(peak)
            for i in range(first + depth, stop, down):
                total += math.exp(real(shift(values[i * width + column], peak)))
            whole = real(added(total))
            for i in range(first + depth, stop, down):
                weight = math.exp(real(shift(values[i * width + column], peak)))
                out[i * width + column] = share(weight, whole)

    return kernel


@functools.cache
def dots(dtype: np.dtype, team: Team) -> Function:
    """The dot products of picked rows. A team's lanes read neighbouring numbers of one pair."""
    start, down, pool = start_of("sum", dtype), team.down, team.pooling(add)
    number, (seats, _) = type(start), team.seating()

    def kernel(out, a, rows, b, columns, width):
        for seat in seats(len(out), 1):
            i, depth = divmod(seat, down)
            total = start
            if i < len(out):
                left = (i if rows is None else rows[i]) * width
                right = (i if columns is None else columns[i]) * width
                for k in range(depth, width, down):
                    total += number(a[left + k]) * number(b[right + k])
            total = pool(total)
            if depth == 0 and i < len(out):
                out[i] = total

    return kernel
