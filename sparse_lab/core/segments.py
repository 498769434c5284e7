"""Which segment each entry belongs to, and all that follows from that."""

import functools
import math
from typing import Any

import numpy as np

from ..backends import backend_of, dtypes, get, running, xp
from ..backends.common import Backend
from ..backends.interface import Array, Rows, Shape, Size
from .checks import (
    ANYTHING,
    INTEGERS,
    NUMBERS,
    REALS,
    check_array,
    check_count,
    check_same,
    check_vector,
    per_row,
)
from .kept import Keeper, kept
from .limits import INT64, check_size
from .op import bookkeeping, recipe

TOO_MANY = "Renumber the ids with sl.unique, so that only the segments in use get a row."


class Segments(Keeper):
    """Ids that are checked once, and that keep what is learnt about them.

    Pass one wherever ids go. Counts, offsets and the sorting order are worked out when first
    needed, so a graph network pays for its edges once and not in every layer.

    Parameters
    ----------
    ids : integer array of any shape
        The segment of each entry, in any order. They are copied.
    num_segments : int, optional
        By default the largest id plus one.
    drop_invalid : bool
        Treat ids that are negative or too large as padding, which every op then skips.

    Examples
    --------
    >>> payers = sl.Segments([0, 2, 0, 2], 4)
    >>> sl.segment_sum([1, 2, 3, 4], payers)
    array([4, 0, 6, 0])
    >>> payers.counts, payers.offsets
    (array([2, 0, 2, 0]), array([0, 2, 2, 4, 4]))
    >>> payers.spread(payers.max([1, 2, 3, 4]))
    array([3, 4, 3, 4])
    """

    num_segments: Size
    shape: Shape
    """That of the ids as they were given. Everywhere else they are a vector."""
    size: Size
    padded = False
    is_compressed = False
    """Whether it was made from offsets, and so has ids only once they are asked for."""
    lasting = False
    """Whether it outlives the running op, so that a back end may invest in its order."""
    _checked: bool | None = True  # None if a graph checks them only when it runs
    _bare = False  # whether `size` is only the caller's word: no values that long have come
    _name, _advice = "ids", ""

    def __init__(self, ids: Any, num_segments: Any = None, *, drop_invalid: bool = False) -> None:
        vars(self).update(vars(_own_copy(ids, num_segments, drop_invalid)), lasting=True)

    @classmethod
    def from_offsets(cls, offsets: Any) -> "Segments":
        """Segment s holds the entries from `offsets[s]` up to `offsets[s + 1]`, as in CSR.

        Examples
        --------
        >>> sl.Segments.from_offsets([0, 2, 2, 3]).ids
        array([0, 0, 2])
        """
        return _from_offsets(offsets)

    @classmethod
    def from_lengths(cls, lengths: Any) -> "Segments":
        """Segment s holds the next `lengths[s]` entries.

        Examples
        --------
        >>> sl.Segments.from_lengths([2, 0, 1]).ids
        array([0, 0, 2])
        """
        return _from_lengths(lengths)

    # What it knows

    @kept
    def unchecked(self) -> Array:
        """The ids as they came, for a kernel that checks them as it reads."""
        if self._bare:
            check_size((self.size,), INT64, "Keep the lengths, or their running sum.", self.offsets)
        return xp.expand(self.offsets, self.size)

    @property
    def ids(self) -> Array:
        """The id of each entry. Padding has the id `num_segments`."""
        if self.padded:
            return self._without_padding
        if self._checked is False:
            self.check()
        return self.unchecked

    @kept
    def _without_padding(self) -> Array:
        return xp.where(self.valid, self._wide_enough(), self.num_segments)

    @kept
    def valid(self) -> Array:
        """Which entries are not padding."""
        ids = self._wide_enough()
        return (ids >= 0) & (ids < self.num_segments)

    def _wide_enough(self) -> Array:
        """The ids as they came, in a dtype that holds `num_segments`."""
        fits = type(self.num_segments) is int and self.num_segments < 2**31
        return self.unchecked if fits else xp.astype(self.unchecked, np.int64)

    @kept
    def counts(self) -> Array:
        """How many entries each segment has."""
        if self.knows("offsets"):
            return xp.astype(self.offsets[1:] - self.offsets[:-1], np.int64)
        check_size((self.num_segments,), INT64, TOO_MANY, self)
        return xp.count(self)

    @kept
    def offsets(self) -> Array:
        """Where each segment starts and ends, once the entries are sorted."""
        return xp.concatenate([xp.vector([0]), xp.cumsum(self.counts)])

    @kept
    def is_sorted(self) -> bool:
        """Whether the ids are known never to fall."""
        return bool(xp.is_sorted(self.ids))

    @kept
    def order(self) -> Array:
        """The positions of the entries, sorted by id. Equal ids keep their order."""
        return xp.arange(self.size) if self.is_sorted else xp.argsort(self.ids)

    # Reducing by the ids, and gathering by them

    def sum(self, values: Any, divide_by: Any = None) -> Array:
        """Each segment's total. `divide_by` applies before rounding, and its zeros give 0."""
        return self.reduce("sum", values, divide_by)

    def max(self, values: Any) -> Array:
        return self.reduce("max", values)

    def min(self, values: Any) -> Array:
        return self.reduce("min", values)

    def prod(self, values: Any) -> Array:
        return self.reduce("prod", values)

    def reduce(self, kind: str, values: Any, divide_by: Any = None) -> Array:
        """The "sum", "prod", "max" or "min" of the rows of each segment."""
        if not (backend := running.get()):
            return _checked_reduce(self, kind, values, divide_by)
        rows = values if type(values) is Rows else Rows(values)
        dtype = backend.dtype(rows.table)
        if rows.weights is not None:
            dtype = dtypes.weighted(dtype, backend.dtype(rows.weights))
        dtype = dtypes.reduced(kind, dtype) if divide_by is None else dtypes.inexact(dtype)
        if kind != "prod":
            return backend.reduce(kind, rows, self, dtype, divide_by)
        return backend.zero_wins(
            lambda table: backend.reduce(kind, Rows(table, *rows[1:]), self, dtype, divide_by),
            rows.table,
        )

    def spread(self, results: Any) -> Array:
        """For each entry, the row of `results` that its id names. Padding gets zeros."""
        if not running.get():
            return _checked_spread(self, results)
        if not self.padded:
            return xp.spread(results, self)
        dtype, (n, *row) = xp.dtype(results), xp.shape(results)
        zero = xp.full((), b"" if dtypes.family(dtype) == "s" else 0, dtype)
        if xp.known(n == 0):
            return xp.copy(xp.broadcast_to(zero, (self.size, *row)))
        rows = xp.gather(results, xp.where(self.valid, self.unchecked, 0))
        return xp.where(per_row(self.valid, rows), rows, zero)

    def look_up(self, table: Array) -> Rows:
        """`spread`, for rows that are only to be weighed and reduced: they are never stored."""
        return Rows(table, self)

    # Checking

    @property
    def needs_check(self) -> bool:
        """Whether an id may yet turn out to be an error."""
        return self._checked is False and not self.padded

    def check(self) -> None:
        """Raise an error that names the first id out of range, if there is one."""
        ids, n = self.unchecked, self.num_segments
        low, high = xp.bounds(ids)
        in_range = (low >= 0) & (high < n)

        def name_it() -> None:
            shaped = xp.reshape(ids, self.shape)
            xp.require(
                (shaped >= 0) & (xp.astype(shaped, np.int64) < n),
                "Id {id} at position {position} of {name} is outside the range 0 <= id < {n}."
                + self._advice,
                id=self._kept.get("as given", shaped),
                name=self._name,
                n=n,
            )

        xp.cond(in_range, lambda: None, name_it)
        self._checked = xp.known(in_range)

    def found(self, all_in_range: bool) -> None:
        """Hear from a kernel that has read `unchecked`."""
        if all_in_range:
            self._checked = True
        elif not self.padded:
            self.check()

    def on(self, backend: Backend) -> "Segments":
        """The same segments on another back end. They are moved there once, or once to each GPU."""
        if backend.name == self.backend:
            return self
        home = None if backend.in_graph() else backend.scope()  # the copy outlives any graph

        def move() -> Segments:
            name = "offsets" if self.is_compressed else "unchecked"
            array = moved(self._kept[name], backend)
            narrow = backend.dtype(array) not in backend.id_dtypes
            there = {name: backend.astype(array, np.int64) if narrow else array}
            new = object.__new__(Segments)
            vars(new).update(vars(self), backend=backend.name, _scope=home, _kept=there)
            return new

        return self.keep((backend.name, home), lambda: backend.compute_for(home, move)[0])

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_compressed:
            return Segments.from_offsets, (self.for_pickle("offsets"),)
        ids = get(self.backend).reshape(self.for_pickle("unchecked"), self.shape)
        return functools.partial(Segments, drop_invalid=self.padded), (ids, self.num_segments)

    def __len__(self) -> int:
        return self.size

    def __tf_tracing_type__(self, context: Any) -> Any:  # or tf.function would call __array__
        return get("tensorflow").tracing_type(self)  # type: ignore[attr-defined]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(np.asarray(self.unchecked).reshape(self.shape), dtype, copy=copy)

    def __repr__(self) -> str:
        where = "" if self.backend == "numpy" else f", backend={self.backend!r}"
        return f"Segments({self.size} entries, num_segments={self.num_segments}{where})"


def moved(x: Array, backend: Backend) -> Array:
    """An array of any back end, on `backend`."""
    source = backend_of(x)
    return backend.asarray(x if source is backend else source.to_numpy(source.asarray(x)))


@bookkeeping
def trusted_segments(ids: Array | None, n: Size, size: Size = None, **known: Any) -> Segments:
    """Segments from a vector of ids that an op has made. They get neither a check nor a copy."""
    backend, new = running.get() or get("numpy"), object.__new__(Segments)
    if ids is not None:
        known["unchecked"], (size,) = ids, backend.shape(ids)
    else:
        new.is_compressed = known["is_sorted"] = True
    new.backend, new._scope, new._kept = backend.name, backend.scope(), known
    new.num_segments, new.size, new.shape = n, size, (size,)
    return new


Backend.group = staticmethod(trusted_segments)


@bookkeeping
def check_ids(
    ids: Any, n: Any, drop_invalid: bool | None = None, name: str = "ids", of: str = "num_segments"
) -> Segments:
    """Any ids as `Segments` below `n`. A `drop_invalid` of None means that there is no such option.

    Plain ids are not copied, and the first kernel that reads them checks their range.
    """
    backend = running.get() or get("numpy")
    n = n if n is None or (type(n) is int and 0 <= n < 2**63) else check_count(n, of)
    if type(ids) is Segments:
        segments = ids.on(backend)
        if n is None or n is ids.num_segments or backend.known(n == ids.num_segments):
            if segments._checked is None:
                segments.check()
            return segments
        drop_invalid = drop_invalid or ids.padded
        flat = segments.unchecked
        ids = backend.reshape(
            backend.where(segments.valid, flat, -1) if ids.padded else flat, ids.shape
        )
    given = check_array(ids, name, INTEGERS)
    ids = given if backend.dtype(given) in backend.id_dtypes else backend.astype(given, np.int64)
    shape = backend.shape(ids)
    flat = ids if len(shape) == 1 else backend.reshape(ids, (math.prod(shape),))
    segments = trusted_segments(flat, n)
    segments.shape, segments._checked, segments._name = shape, False, name
    if ids is not given:
        segments._kept["as given"] = given
    if drop_invalid:
        segments.padded = True
    elif drop_invalid is not None:
        segments._advice = " To skip such entries, pass drop_invalid=True."
    if n is None:
        low, high = backend.bounds(flat)
        segments.num_segments = min(max(high + 1, 0), 2**63 - 1) if type(high) is int else high + 1
        segments._checked = bool(backend.known((low >= 0) & (high < segments.num_segments)))
    # A framework's kernels report no bad id, and a bad id must not decide the result's size.
    if (backend.has_gradients or n is None) and not drop_invalid and not segments._checked:
        segments.check()
    return segments


@bookkeeping
def check_entries(values: Any, segments: Segments, families: str = NUMBERS) -> Array:
    """`values` with one entry in each row, however many axes the ids had."""
    values = check_array(values, "values", families)
    shape, leading = xp.shape(values), segments.shape
    message = (
        "Each value needs one id: ids has shape {second}, so the shape of the values must begin "
        "with that, but it is {shape}."
    )
    check_same(shape[: len(leading)], leading, message, shape=shape)
    segments._bare = False
    if len(leading) == 1 and type(shape[0]) is type(leading[0]):  # else a graph learns the size
        return values
    return xp.reshape(values, (segments.size, *shape[len(leading) :]))


@bookkeeping
def check_gradient(
    rows: Any, ids: Any, n: Any, drop_invalid: bool | None = None
) -> tuple[Array, Segments]:
    """The rows of a sparse gradient and their ids, given apart or as `tf.IndexedSlices`."""
    if ids is None:
        if not hasattr(rows, "dense_shape") or not hasattr(rows, "indices"):
            raise TypeError("Give the id of each row. Only tf.IndexedSlices brings its own.")
        rows, ids = rows.values, rows.indices
    return check_array(rows, "rows"), check_ids(ids, n, drop_invalid)


@bookkeeping
def check_room(values: Array, segments: Segments, *others: Any) -> None:
    """Refuse a result with a row like those of `values` for each of far too many segments."""
    dtype = dtypes.reduced("sum", xp.dtype(values))
    shape = (segments.num_segments, *xp.shape(values)[1:])
    check_size(shape, dtype, TOO_MANY, values, segments, *others)


def from_offsets(given: Any) -> Segments:
    """Checked segments that use the array of offsets that they are given."""
    given = check_vector(given, "offsets", INTEGERS)
    offsets = given if xp.dtype(given) in xp.id_dtypes else xp.astype(given, np.int64)
    (length,) = xp.shape(offsets)
    xp.require(length > 0, "The offsets are empty. Even no segments need [0].")
    if not (xp.is_sorted(offsets) and xp.known(offsets[0] == 0)):
        xp.require(
            xp.concatenate([offsets[:1] == 0, offsets[1:] >= offsets[:-1]]),
            "The offsets must start at 0 and never fall, but position {position} holds {offset}.",
            offset=given,
        )
    size = xp.bounds(offsets[-1:])[1]
    return trusted_segments(None, length - 1, size, offsets=offsets)


# What the public methods do when no op has called them, and so nothing has been checked.


@recipe
def _own_copy(ids: Any, num_segments: Any, drop_invalid: bool) -> Segments:
    if not isinstance(ids, Segments):
        ids = xp.copy(check_array(ids, "ids", INTEGERS))
    segments = check_ids(ids, num_segments, drop_invalid)
    if segments.needs_check:
        segments.check()
    return segments


@recipe
def _from_offsets(offsets: Any) -> Segments:
    segments = from_offsets(xp.copy(check_vector(offsets, "offsets", INTEGERS)))
    segments.lasting = segments._bare = True
    return segments


@recipe
def _from_lengths(given: Any) -> Segments:
    given = check_vector(given, "lengths", INTEGERS)
    lengths = xp.astype(given, np.int64)
    ends = xp.cumsum(lengths)
    message = "The length {length} at position {position} is negative, or too large for int64."
    xp.require((lengths >= 0) & (ends >= 0), message, length=given)
    segments = _from_offsets(xp.concatenate([xp.vector([0]), ends]))
    if xp.in_graph():  # a compiler can work out a sum ahead of time, but not a running sum
        segments.size = xp.sum(lengths)
        segments.shape = (segments.size,)
    return segments


@recipe
def _checked_reduce(segments: Segments, kind: str, values: Any, divide_by: Any) -> Array:
    if kind not in dtypes.UFUNCS:
        raise ValueError(f"There is no reduction {kind!r}. Choose from {', '.join(dtypes.UFUNCS)}.")
    segments = check_ids(segments, None)
    if type(values) is Rows:
        rows = _checked_spread(values.picks, values.table)
        values = (
            rows if values.weights is None else xp.transpose(xp.transpose(rows) * values.weights)
        )
    values = check_entries(values, segments, REALS if kind in ("max", "min") else NUMBERS)
    check_room(values, segments)
    if divide_by is not None:
        divide_by = check_vector(divide_by, "divide_by", REALS)
        message = "divide_by needs one number for each segment, {second}, but has shape {first}."
        check_same(xp.shape(divide_by), (segments.num_segments,), message)
    return segments.reduce(kind, values, divide_by)


@recipe
def _checked_spread(segments: Segments, results: Any) -> Array:
    results = check_array(results, "results", ANYTHING, rank=1)
    rows, *row_shape = xp.shape(results)
    return xp.reshape(check_ids(segments, rows).spread(results), (*segments.shape, *row_shape))
