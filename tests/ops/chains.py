"""Random programs that chain ops, each with what dense NumPy says that every step must give.

An op leaves its result in whichever form was cheapest, with promises about its order. Only a
chain shows whether the next op can take that.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import sparse_lab as sl

from ..support import NUMBERS


class Dense(NamedTuple):
    """A sparse tensor, written out."""

    values: np.ndarray
    stored: np.ndarray

    def each(self, function):
        return Dense(np.asarray(function(self.values)), np.asarray(function(self.stored)))


class Step(NamedTuple):
    name: str
    function: Any
    others: tuple
    """The arguments after the tensor."""
    expected: Any


def pick(rng, options):
    return options[rng.integers(len(options))]


def numbers(rng, shape, dtype):
    """Small and whole, so that every step is exact."""
    kind = np.dtype(dtype).kind
    values = rng.integers(0 if kind in "bu" else -3, 4, shape)
    return np.asarray(values + 1j * rng.integers(-1, 2, shape) if kind == "c" else values, dtype)


def awkward(rng, array):
    """The same array, laid out otherwise in memory."""
    if not array.ndim:
        return array
    strided = np.repeat(array, 2, -1)[..., ::2]
    swapped = array.astype(array.dtype.newbyteorder())
    return pick(rng, [array, strided, swapped, array.T.copy().T, array[::-1].copy()[::-1]])


def tensor(rng, shape, dtype):
    """A tensor in any container, perhaps with repeats, stored zeros and entries out of order."""
    cells = np.flatnonzero(rng.random(math.prod(shape)) < pick(rng, [0, 0.2, 0.5, 0.5, 0.8, 1]))
    if rng.random() < 0.4:
        cells = np.repeat(cells, rng.integers(1, 3, len(cells)))
    if rng.random() < 0.5:
        cells = rng.permutation(cells)
    values = numbers(rng, len(cells), dtype)
    dense = Dense(np.zeros(shape, dtype), np.zeros(shape, bool))
    np.add.at(dense.values.reshape(-1), cells, values)
    dense.stored.reshape(-1)[cells] = True
    indices = np.argwhere(np.ones(shape))[cells].astype(pick(rng, [np.int32, np.int64]))
    form = pick(rng, ["ours", "csr", "csc", "coo"])
    if form == "ours" or len(shape) != 2 or dtype == np.float16:
        return sl.SparseTensor(awkward(rng, indices), awkward(rng, values), shape), dense
    if form == "coo":
        return scipy.sparse.coo_array((values, tuple(indices.T)), shape), dense
    lines, within = indices.T[:: 1 if form == "csr" else -1]
    order = np.argsort(lines, kind="stable")
    offsets = np.searchsorted(lines[order], np.arange(shape[form == "csc"] + 1)).astype(lines.dtype)
    make = getattr(scipy.sparse, f"{form}_{pick(rng, ['array', 'matrix'])}")
    return make((values[order], within[order], offsets), shape), dense


def size(rng):
    return pick(rng, [0, 1, 1, *[2, 3, 4, 5, 7] * 3])


def some_axes(rng, rank):
    return tuple(rng.permutation(rank)[: rng.integers(rank + 1)].tolist())


def ids_below(rng, n, shape):
    dtype = pick(rng, [np.int32, np.int64, np.uint32])
    return awkward(rng, rng.integers(max(n, 1), size=shape if n else 0).astype(dtype))


def partner(rng, x, shape):
    return tensor(rng, shape, x.values.dtype if rng.random() < 0.9 else np.float64)


def broadcasting(rng, shape):
    shape = [pick(rng, [n, n, 1]) if n != 1 else pick(rng, [1, 3]) for n in shape]
    return tuple(shape[pick(rng, [0, 0, 1]) :])


# Each of these draws one step for the tensor `x`, or None if it does not apply.


def transposing(rng, x):
    axes = rng.permutation(x.values.ndim).tolist()
    return Step(f"transpose {axes}", sl.transpose, (axes,), x.each(lambda a: a.transpose(axes)))


def reshaping(rng, x):
    n = x.values.size
    first = pick(rng, [d for d in range(1, 9) if n % d == 0])
    shape = pick(rng, [(n,), (first, n // first), (n // first, first), (first, 1, n // first)])
    return Step(f"reshape {shape}", sl.reshape, (shape,), x.each(lambda a: a.reshape(shape)))


def subscripting(rng, x):
    def item(n):
        ends = [pick(rng, [None, None, int(rng.integers(-n - 1, n + 2))]) for _ in "ab"]
        options = [slice(None), slice(*ends), slice(*ends, pick(rng, [-2, -1, 2, 3]))] * 2
        ids = rng.integers(-n, max(n, 1), pick(rng, [(3,), (3,), (2, 1), (1,)]))
        picks = [rng.random(n) < 0.7, ids, ids, int(ids.flat[0])] if n else []
        return pick(rng, options + picks)

    key = [item(n) for n in x.values.shape[: rng.integers(1, 4)]]
    if rng.random() < 0.15:
        key.insert(rng.integers(len(key) + 1), None)
    key = tuple(key)
    try:
        expected = x.each(lambda a: a[key])
    except IndexError:
        return None
    expected = expected if expected.values.ndim else expected.values
    return Step(f"x[{key}]", lambda t: sl.as_sparse(t)[key], (), expected)


def taking(rng, x):
    if not x.values.ndim:
        return None
    axis = int(rng.integers(x.values.ndim))
    ids = ids_below(rng, x.values.shape[axis], pick(rng, [(size(rng),), (2, 2)]))
    ids = np.sort(ids) if rng.random() < 0.3 else ids
    return Step(f"take {axis}", sl.take, (ids, axis), x.each(lambda a: a.take(ids, axis)))


def joining(rng, x):
    if not (shape := list(x.values.shape)):
        return None
    axis, way = int(rng.integers(len(shape))), pick(rng, [1, -1])
    shape[axis] = size(rng)
    other, y = partner(rng, x, tuple(shape))
    expected = Dense(*(np.concatenate(pair[::way], axis) for pair in zip(x, y, strict=True)))
    return Step(f"concat {axis}", lambda *ts: sl.concat(ts[::way], axis), (other,), expected)


def merging(rng, x):
    other, y = partner(rng, x, x.values.shape)
    options = [(sl.add, np.add), (sl.put, lambda a, b: np.where(y.stored, b, a))]
    if x.values.dtype.kind != "c":
        options += [(sl.maximum, np.maximum), (sl.minimum, np.minimum)]
    if x.values.dtype.kind != "b":
        options += [(lambda a, b: sl.as_sparse(a) - b, np.subtract)]
    function, witness = pick(rng, options)
    expected = Dense(witness(x.values, y.values), x.stored | y.stored)
    return Step(f"merge {function.__name__}", function, (other,), expected)


def multiplying(rng, x):
    other, y = partner(rng, x, broadcasting(rng, x.values.shape))
    if rng.random() < 0.5:
        other, y = awkward(rng, y.values.copy()), Dense(y.values, np.ones_like(y.stored))
    expected, way = Dense(x.values * y.values, x.stored & y.stored), pick(rng, [1, -1])
    return Step("multiply", lambda *ts: sl.multiply(*ts[::way]), (other,), expected)


def comparing(rng, x):
    other, y = partner(rng, x, x.values.shape)
    function = pick(rng, [operator.ne, operator.lt][: 1 if x.values.dtype.kind == "c" else 2])
    flags = np.asarray(function(x.values, y.values))
    return Step("compare", lambda a, b: function(sl.as_sparse(a), b), (other,), Dense(flags, flags))


def mapping(rng, x):
    dtype, kind = pick(rng, ["float32", "float64", "int64", "bool"]), x.values.dtype.kind
    options = {"/ 2": lambda t: t / 2, "* 2": lambda t: 2 * t}
    if kind != "c":
        options |= {"abs": abs, dtype: lambda t: t.astype(dtype)}
    if kind != "b":
        options |= {"neg": operator.neg, "t * t - t": lambda t: t * t - t}
    if kind in "iuf":
        options |= {"** 2": lambda t: t**2}
    name, function = pick(rng, list(options.items()))
    expected = Dense(np.asarray(function(x.values)), x.stored)
    return Step(name, lambda t: function(sl.as_sparse(t)), (), expected)


def keeping(rng, x):
    options = [sl.coalesce, lambda t: sl.concat([t]), lambda t: sl.random.dropout(t, 0)]
    function = pick(rng, options[: 3 if x.values.dtype.kind in "fc" else 2])
    return Step("the same", function, (), x) if x.values.ndim else None


def filling(rng, x):
    if not x.values.ndim or not x.values.size:
        return None
    values, stored = x.each(lambda a: a.reshape(len(a), -1).copy())
    empty = ~stored.any(1)
    values[empty, 0] = stored[empty, 0] = 1
    expected = Dense(values, stored).each(lambda a: a.reshape(x.values.shape))
    return Step("fill_empty_rows", sl.fill_empty_rows, (1,), expected)


def choosing(rng, x):
    if not x.values.ndim or x.values.dtype.kind == "c":
        return None
    k, keys = int(rng.integers(4)), np.where(x.stored, -x.values.astype(float), np.inf)
    kept = x.stored & (keys.argsort(stable=True).argsort() < k)
    return Step(f"top_k {k}", sl.top_k, (k,), Dense(x.values * kept, kept))


def product(rng, x):
    if not (shape := x.values.shape):
        return None
    way, batch = pick(rng, [1, -1]), broadcasting(rng, shape[:-2])
    inner = shape[-1] if way == 1 or len(shape) == 1 else shape[-2]
    other, y = partner(rng, x, pick(rng, [(inner,), *[(*batch, *(inner, size(rng))[::way])] * 3]))
    expected = Dense(*(np.asarray(np.matmul(*pair[::way])) for pair in zip(x, y, strict=True)))
    if rng.random() < 0.3:
        other, expected = awkward(rng, y.values.copy()), expected.values
    return Step(f"matmul {way}", lambda *ts: sl.matmul(*ts[::way]), (other,), expected)


def sampling(rng, x):
    if len(shape := x.values.shape) < 2:
        return None
    k, dtype = size(rng), x.values.dtype
    a, b = numbers(rng, (*shape[:-1], k), dtype), numbers(rng, (k, shape[-1]), dtype)
    expected, others = Dense((a @ b) * x.stored, x.stored), (awkward(rng, a), awkward(rng, b))
    return Step("sampled_matmul", lambda t, a, b: sl.sampled_matmul(a, b, t), others, expected)


def reducing(rng, x):
    kinds = ["sum", "any", "all", "count", "max", "min"][: 4 if x.values.dtype.kind == "c" else 6]
    kind, axes, keep = pick(rng, kinds), some_axes(rng, x.values.ndim), rng.random() < 0.5
    zeros, how = bool(rng.random() < 0.5 and x.values.size), {"axis": axes, "keepdims": keep}
    counted, stored = x.stored | zeros, np.asarray(x.stored.any(**how))
    if kind in ("max", "min"):
        worst = (np.min if kind == "max" else np.max)(x.values, initial=0)
        how |= {"initial": worst}
    witness, values = (np.sum, counted) if kind == "count" else (getattr(np, kind), x.values)
    values = witness(values, where=counted, **how)
    expected = Dense(np.asarray(values * stored), stored)
    options, name = {"keepdims": keep, "implicit_zeros": zeros}, f"{kind} {axes} {keep} {zeros}"
    if rng.random() < 0.5:
        return Step(name, lambda t: sl.reduce_sparse(t, kind, axes, **options), (), expected)
    function = getattr(sl, f"reduce_{kind}")
    return Step(name, lambda t: function(t, axes, empty=0, **options), (), expected.values)


def densifying(rng, x):
    return Step("to_dense", sl.to_dense, (), x.values)


def sparsifying(x):
    return Step("from_dense", sl.from_dense, (), Dense(x, np.asarray(x != 0)))


STEPS = [transposing, reshaping, subscripting, taking, joining, product, reducing] * 2
STEPS += [merging, multiplying, comparing, mapping, filling, choosing, sampling, densifying]
STEPS += [merging, subscripting, keeping]


def is_exact(values):
    """Whether later steps can neither round nor overflow."""
    limit = 12 if values.dtype.itemsize <= 2 else 200
    return values.size <= 400 and values.ndim <= 4 and np.all(abs(values.astype(complex)) <= limit)


def chain(seed, dtypes=NUMBERS, length=6):
    """A tensor, and steps that each take the result of the one before."""
    rng = np.random.default_rng(seed)
    shape = tuple(size(rng) for _ in range(pick(rng, [1, 2, 2, 2, 2, 3])))
    first, x = tensor(rng, shape, np.dtype(pick(rng, dtypes)))
    steps = []
    while len(steps) < length:
        step = pick(rng, STEPS)(rng, x) if type(x) is Dense else sparsifying(x)
        if step is None:
            continue
        expected = step.expected
        expected = expected.each(np.asarray) if type(expected) is Dense else np.asarray(expected)
        if is_exact(expected.values if type(expected) is Dense else expected):
            steps.append(step._replace(expected=(x := expected)))
    return first, steps
