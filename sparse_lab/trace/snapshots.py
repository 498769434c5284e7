"""Takes copies of a running program's values, on the host, that later lines cannot change."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparse_lab.backends import backend_of, running
from sparse_lab.backends.interface import Rows
from sparse_lab.core.pattern import Pattern
from sparse_lab.core.segments import Segments
from sparse_lab.trace import values
from sparse_lab.trace.values import HOMES, Array, Group, Other, ScalarValue, Sparse, Value, suffix

MOST_CELLS = 2**24  # in one array that is copied
MOST_BYTES = 400_000_000  # in all the copies of one run
MOST_PARTS = 8  # of a tuple, or of a list of arrays
_PYTHON_ITEM = 200  # reading an item of a list takes about as long as comparing this many bytes
_MEMORY = object()  # marks the live view of an array, beside its copy
_IMMUTABLE = (bool, int, float, complex, str, bytes, np.generic, type(None), type(...), slice)


class _TooLarge(Exception):
    """Its message says what is left out."""


class Snapshots:
    """Takes copies. An object that was neither changed nor written to gives
    the very same copy again.

    Examples
    --------
    >>> snapshots, x = Snapshots(), np.zeros(2)
    >>> before = snapshots.take(x)
    >>> snapshots.take(x) is before
    True
    >>> x[0] = 7
    >>> before.data, snapshots.take(x).data
    (array([0., 0.]), array([7., 0.]))
    """

    def __init__(self) -> None:
        self.work = 0  # bytes looked at so far: a measure of time that repeats exactly
        self._kept = 0
        self._latest: dict[Any, tuple[Any, Any]] = {}  # holding an object keeps its id its own
        self._writes: list[tuple[Any, np.ndarray | None]] = []  # each object, and its memory
        self._heard: dict[Any, int] = {}  # how many of the writes each copy has been held against

    def note_write(self, x: Any) -> None:
        """Hear that `x` may have been written to, which equal values would not show."""
        self._writes.append((x, self._latest.get((id(x), _MEMORY), (None, None))[1]))

    def _was_written(self, key: Any, x: Any, data: np.ndarray) -> bool:
        """Tell whether a write has reached `x`, or any part of it, since it was last asked."""
        since = self._writes[self._heard.get(key, len(self._writes)) :]
        self._heard[key] = len(self._writes)
        return any(
            _holds(x, other, data.ndim) if memory is None else np.shares_memory(data, memory)
            for other, memory in since
        )

    def take(self, x: Any, depth: int = 0) -> Value:
        """Copy `x`. This never raises: the program that is being watched must go on."""
        try:
            return self._take(x, depth)
        except _TooLarge as what:
            return Other(f"{what}, left out: too many to record", is_data=True)
        except Exception:
            return Other(f"a {type(x).__name__}")

    def _take(self, x: Any, depth: int = 0) -> Any:
        package = type(x).__module__.partition(".")[0]
        if isinstance(x, _IMMUTABLE):
            return ScalarValue(x)
        if isinstance(x, type | np.dtype) or callable(x):
            return Other(getattr(x, "__name__", None) or getattr(x, "name", "a function"))
        if package == "scipy" and hasattr(x, "tocoo"):
            coo = x.tocoo()
            offsets = self.take(x.indptr) if x.format in ("csr", "csc") and x.ndim == 2 else None
            own = x.format in ("coo", "csr", "csc") and len(x.data) == len(coo.data)
            parts = np.stack(coo.coords, axis=1), x.data if own else coo.data, coo.shape
            attribute = "data" if own else "tocoo().data"
            return self._sparse(x, *parts, offsets, int(x.format == "csc"), attribute)
        if type(x).__name__ == "SparseTensor":
            return self._sparse(x, x.indices, x.values, getattr(x, "dense_shape", x.shape))
        if isinstance(x, Segments):
            # An op's values have one entry in each row, however many axes their ids came with.
            shape = (x.size,) if running.get() else x.shape
            return self._once(x, tuple(map(int, shape)), self._ids)
        if isinstance(x, Pattern):
            return self._once(x, (), self._coordinates)
        if isinstance(x, Rows):
            table, ids, weights = map(self._take, x)
            return self._once(x, (table, ids, getattr(weights, "value", weights)), self._looked_up)
        if type(x).__name__ == "IndexedSlices":
            return Group({".indices": self.take(x.indices), ".values": self.take(x.values)})
        if isinstance(x, range) and len(x) > 1000:
            return Other(repr(x))
        if isinstance(x, list | tuple | range | dict):
            return self._collection(x, depth)
        if isinstance(x, set | frozenset):
            return Other(f"a set of {len(x):,}", is_data=True)
        if package == "pandas" and hasattr(x, "to_numpy"):
            return self._labelled(x)
        if isinstance(x, np.ndarray):
            return self._array(x, np.asarray(x), kind="array" if type(x) is np.ndarray else "other")
        if hasattr(x, "dtype") and (package in HOMES or backend_of(x).name != "numpy"):
            self._check_size(*x.shape)
            return self._tensor(x, HOMES.get(package, "numpy"))
        if dataclasses.is_dataclass(x) and depth < 2:
            names = [field.name for field in dataclasses.fields(x)][:MOST_PARTS]
            return Group({f".{name}": self.take(getattr(x, name), depth + 1) for name in names})
        return Other(f"a {type(x).__name__}")

    def _tensor(self, x: Any, home: str) -> Value:
        if home != "torch":
            data = np.asarray(x if home == "jax" else backend_of(x).to_numpy(x))
            return self._array(x, data, home=home)
        host = x.detach().cpu()
        if "sparse" in str(x.layout):
            coo = host.to_sparse_coo()
            return self._sparse(x, coo._indices().T, coo._values(), x.shape)
        # After `.numpy()`, PyTorch would refuse to resize the tensor ever again.
        data = np.from_dlpack(host.float() if "bfloat16" in str(x.dtype) else host)
        return self._array(x, data, home=home)

    def _labelled(self, x: Any) -> Value:
        """Copy something of pandas: a DataFrame as its columns, and each with its index."""
        self._check_size(*x.shape)
        labels = tuple(x.index) if hasattr(x, "index") else None
        column = partial(self._array, x, kind="other", labels=labels)
        if x.ndim == 1:
            return column(x.to_numpy())
        if x.shape[1] > MOST_PARTS or not x.columns.is_unique:
            return Other(f"a DataFrame of {x.shape[0]:,} × {x.shape[1]:,}", is_data=True)
        columns = {suffix(name): column(x[name].to_numpy(), suffix(name)) for name in x.columns}
        return Group(columns, keyed=True)

    def _check_size(self, *shape: int) -> None:
        cells = math.prod(shape)
        if cells > MOST_CELLS or (cells > 10_000 and self._kept > MOST_BYTES):
            raise _TooLarge(" × ".join(f"{size:,}" for size in shape) + " values")

    def _array(self, x: Any, data: np.ndarray, part: str = "", **traits: Any) -> Value:
        self._check_size(*data.shape)
        shared = data is x or (traits.get("home") == "torch" and x.data_ptr() == data.ctypes.data)
        memory = (data.ctypes.data, *data.strides) if shared else ()
        if shared:
            self._latest[id(x), _MEMORY] = x, data
        if data.ndim == 0:
            return ScalarValue(data[()], memory)
        if data.dtype == object and {list, dict, set, np.ndarray} & set(map(type, data.flat)):
            return Other("an array of containers", is_data=True)  # which may change
        if data.dtype.kind == "T":  # slices of `.flat` corrupt NumPy's variable-width strings
            data = data.astype(object)
        if np.ma.isMaskedArray(x):
            data = np.where(np.ma.getmaskarray(x), "--", data.astype(object))
        self.work += data.nbytes
        known = self._latest.get((id(x), part), (None, None))[1]
        known = None if self._was_written((id(x), part), x, data) else known
        place = traits.get("labels"), memory
        if not (known and (known.labels, known.memory) == place and _identical(known.data, data)):
            self._kept += data.nbytes
            self._latest[id(x), part] = x, Array(np.array(data, order="C"), memory=memory, **traits)
        return self._latest[id(x), part][1]

    def _once(self, x: Any, parts: tuple[Any, ...], make: Callable[..., Value]) -> Value:
        """Copy an object of the library's, which changes only if these parts of it do."""
        if (id(x), parts) not in self._latest:
            self._latest[id(x), parts] = x, make(x, *parts)
        return self._latest[id(x), parts][1]

    def _ids(self, x: Segments, *shape: int) -> Value:
        self._check_size(*shape)
        ids = self._take(x.unchecked)
        copy = values.Ids(ids.data.reshape(shape), num_segments=int(x.num_segments))
        values.converted(ids, copy)
        return copy

    def _coordinates(self, x: Pattern) -> Value:
        self._check_size(int(x.nnz), len(x.shape))
        indices, shape = self._take(x.indices), tuple(map(int, x.shape))
        return values.Coordinates(indices.data, source=indices.source, shape=shape)

    def _looked_up(self, x: Rows, table: Array, ids: values.Ids, weights: Any) -> Value:
        self._check_size(*(shape := (*ids.data.shape, *table.data.shape[1:])))
        rows, valid = np.zeros(shape, table.data.dtype), ids.valid
        rows[valid] = table.data[ids.data[valid]]
        if weights is not None:
            factors = weights.data if isinstance(weights, Array) else weights
            with np.errstate(all="ignore"):
                rows = (rows.T * np.transpose(factors)).T
        self.work, self._kept = self.work + rows.nbytes, self._kept + rows.nbytes
        return values.LookedUp(np.ascontiguousarray(rows), fetched=valid)

    def _sparse(self, x: Any, indices: Any, stored: Any, shape: Any, *layout: Any) -> Value:
        parts = self.take(indices), self.take(stored)
        sizes = tuple(int(size) for size in shape)
        if not (isinstance(parts[0], Array) and isinstance(parts[1], Array)):
            return Other(f"a sparse tensor of shape {sizes}, left out: too many entries", True)
        copy = Sparse(parts[0], parts[1], sizes, *layout)
        known = self._latest.get(id(x), (None, None))[1]
        written = known and stored is getattr(x, "data", None) and known.values is not copy.values
        if written or not values.same(known, copy):
            self._latest[id(x)] = x, copy
        return self._latest[id(x)][1]

    def _collection(self, x: Any, depth: int) -> Value:
        self._check_size(len(x))
        # A learner's own kind of list or dict may index by rules of its own.
        own = any(inspect.isfunction(getattr(type(x), f"__{n}item__", 0)) for n in ("get", "set"))
        items = list(x.values()) if isinstance(x, dict) else x
        self.work += _PYTHON_ITEM * len(x)
        if not isinstance(x, tuple) or len(x) > MOST_PARTS:
            data = _rectangle(items)
            if data is not None and isinstance(x, dict) and (data.ndim == 1 or len(x) > MOST_PARTS):
                return self._array(x, data, kind="other" if own else "dict", labels=tuple(x))
            if data is not None and not isinstance(x, dict):
                return self._array(x, data, kind="other" if own else "list")
        if depth > 1 or len(x) > MOST_PARTS:
            return Other(f"a {type(x).__name__} of {len(x):,} items", is_data=True)
        keys = x if isinstance(x, dict) else range(len(x))
        fields = getattr(x, "_fields", ()) or getattr(x, "__match_args__", ())
        names = [f".{name}" for name in fields] or list(map(suffix, keys))
        parts = {n: self.take(item, depth + 1) for n, item in zip(names, items, strict=True)}
        return Group(parts, isinstance(x, dict))


def _holds(x: Any, part: Any, depth: int) -> bool:
    """Tell whether `part` is `x`, or one of its rows if those are lists."""
    nested = depth > 1 and isinstance(part, list) and isinstance(x, list | tuple | dict)
    rows = (x.values() if isinstance(x, dict) else x) if nested else ()
    return x is part or any(_holds(row, part, depth - 1) for row in rows)


def _rectangle(items: Any) -> np.ndarray | None:
    """Return nested lists of equal lengths as an array, and None for anything else."""
    kinds = set(map(type, items))
    if kinds and kinds <= {list, tuple}:
        kinds = {type(item) for row in items for item in row}
        if len(set(map(len, items))) > 1:
            return None
        if kinds and kinds <= {list, tuple}:
            rows = [_rectangle(row) for row in items]
            fits = all(row is not None for row in rows) and len(set(map(np.shape, rows))) == 1  # type: ignore[arg-type]
            return np.array(rows) if fits else None
    if not all(issubclass(kind, _IMMUTABLE) for kind in kinds):
        return None
    # NumPy would turn the numbers in a list that also holds strings into strings.
    texts = any(issubclass(kind, str | bytes) for kind in kinds)
    return np.array(items, dtype=object if texts or (bool in kinds and kinds != {bool}) else None)


def _identical(a: np.ndarray, b: np.ndarray) -> bool:
    if a.dtype == b.dtype and a.dtype.kind == "f" and a.itemsize <= 8:  # as bits, −0 is not 0
        a, b = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    return a.dtype == b.dtype and values.equal(a, b)
