"""Each contestant's best idioms for each race.

A contestant is a generator. It converts the inputs to its own types, which is not timed, and
yields calls, which are. Sorted ids may be converted to offsets, and coalesced entries to CSR.
A call returns dense arrays, sparse ones of its own kind, or (indices, values).
"""

import math

import numpy as np
import scipy.sparse

import sparse_lab as sl


def offsets_of(ids, n):
    """The offsets of sorted ids, and None for others."""
    return None if (ids[1:] < ids[:-1]).any() else np.searchsorted(ids, np.arange(n + 1))


def kept_axes(x, axis):
    return [a for a in range(x.ndim) if a != axis], math.prod(x.shape) // x.shape[axis]


def flat_ids(indices, x, axis):
    first, *rest = kept_axes(x, axis)[0]
    return indices[:, first] * x.shape[rest[0]] + indices[:, rest[0]] if rest else indices[:, first]


def ours(op, given, backend):
    d = {name: sl.to(x, backend) if hasattr(x, "shape") else x for name, x in given.items()}
    if op == "embedding_bag":
        yield lambda: sl.embedding_bag(
            d["table"], d["ids"], d["bags"], d["n"], weights=d["weights"]
        )
    else:
        yield lambda: getattr(sl, op)(*d.values())


def numpy(op, d, np=np):
    """NumPy, or CuPy in its place."""
    d = {name: np.asarray(x) if hasattr(x, "strides") else x for name, x in d.items()}

    def at(ufunc, start, values, ids, n):
        out = np.full((n, *values.shape[1:]), start, values.dtype)
        ufunc.at(out, ids, values)
        return out

    if op.startswith("segment"):
        values, ids, n = d.values()
        if op == "segment_softmax":

            def softmax():
                weights = np.exp(values - at(np.maximum, -np.inf, values, ids, n)[ids])
                return weights / at(np.add, 0, weights, ids, n)[ids]

            yield softmax
        elif op == "segment_mean":
            yield lambda: np.bincount(ids, values, n) / np.maximum(np.bincount(ids, None, n), 1)
        else:
            ufunc, start = (np.add, 0) if op == "segment_sum" else (np.maximum, -np.inf)
            yield lambda: at(ufunc, start, values, ids, n)
            if np.__name__ == "numpy" and (offsets := offsets_of(ids, n)) is not None:
                yield lambda: ufunc.reduceat(values, offsets[:-1])
    elif op == "reduce_max":
        x, axis = d.values()
        indices, values, n = np.asarray(x.indices), np.asarray(x.values), kept_axes(x, axis)[1]
        yield lambda: at(np.maximum, 0, values, flat_ids(indices, x, axis), n)
    elif op == "from_dense":

        def from_dense():
            flat = np.flatnonzero(d["dense"] != 0)
            return np.stack(np.divmod(flat, d["dense"].shape[1]), 1), d["dense"].ravel()[flat]

        yield from_dense
    elif op == "unique":
        yield lambda: np.unique(d["keys"], return_inverse=True)


def cupy(op, d):
    import cupy
    import cupyx.scipy.sparse

    yield from numpy(op, d, cupy)
    if op in ("matmul", "add"):
        x = cupyx.scipy.sparse.csr_matrix(d["x"].to_scipy())
        y = cupy.asarray(d["dense"]) if op == "matmul" else type(x)(d["y"].to_scipy())
        yield lambda: x @ y if op == "matmul" else x + y


def scipy_sparse(op, d):
    if op == "segment_sum":
        values, ids, n = d.values()
        m = len(ids)
        ones, steps = np.ones(m, values.dtype), np.arange(m + 1, dtype=ids.dtype)
        by_column = scipy.sparse.csc_array((ones, ids, steps), (n, m))
        matrix = by_column if offsets_of(ids, n) is None else by_column.tocsr()
        yield lambda: matrix @ values
    elif op == "embedding_bag":
        parts = (d["weights"], d["ids"], offsets_of(d["bags"], d["n"]))
        matrix = scipy.sparse.csr_array(parts, (d["n"], len(d["table"])))
        yield lambda: matrix @ d["table"]
    elif op == "reduce_max":
        x, axis = d.values()
        shape = (x.shape[0], -1) if axis == 0 else (-1, x.shape[-1])
        matrix = x.to_scipy().reshape(shape).tocsr()
        yield lambda: matrix.max(min(axis, 1)).toarray()
    elif op == "coalesce":
        matrix = d["x"].to_scipy().reshape((-1, d["x"].shape[-1]))
        yield matrix.tocsr
    elif op in ("matmul", "add"):
        x = d["x"].to_scipy().tocsr()
        y = d["dense"] if op == "matmul" else d["y"].to_scipy().tocsr()
        yield lambda: x @ y if op == "matmul" else x + y
    elif op == "from_dense":
        yield lambda: scipy.sparse.coo_array(d["dense"])


def groupies(op, d):
    from numpy_groupies import aggregate_nb

    if op in ("segment_sum", "segment_max", "segment_mean") and d["values"].ndim == 1:
        yield lambda: aggregate_nb(d["ids"], d["values"], op[8:], size=d["n"])


def pydata(op, d):
    import sparse

    def coo(x, **options):
        return sparse.COO(np.ascontiguousarray(x.indices.T), x.values.copy(), x.shape, **options)

    if op == "coalesce":
        coordinates = np.ascontiguousarray(d["x"].indices.T)
        yield lambda: sparse.COO(coordinates, d["x"].values.copy(), d["x"].shape)
    elif op == "from_dense":
        yield lambda: sparse.COO.from_numpy(d["dense"])
    elif op in ("reduce_max", "matmul", "add"):
        x, y = coo(d["x"]), coo(d["y"]) if op == "add" else d.get("dense")
        calls = {"reduce_max": lambda: x.max(d["axis"]).todense(), "matmul": lambda: x @ y}
        yield calls.get(op, lambda: x + y)


def pytorch(op, d, device="cpu"):
    import torch

    def move(x):
        return torch.tensor(x, device=device)

    def coo(x):
        return torch.sparse_coo_tensor(move(x.indices.T.copy()), move(x.values), x.shape)

    if op in ("segment_sum", "segment_max", "segment_mean"):
        values, ids, n = move(d["values"]), move(d["ids"]).long(), d["n"]
        shape, kind = (n, *values.shape[1:]), op[8:].replace("max", "amax")
        spread = ids.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
        start = -math.inf if kind == "amax" else 0
        options = {"include_self": kind != "mean"}
        yield lambda: values.new_full(shape, start).scatter_reduce_(
            0, spread, values, kind, **options
        )
        if kind == "sum":
            yield lambda: values.new_zeros(shape).index_add_(0, ids, values)
        if (offsets := offsets_of(d["ids"], n)) is not None:
            offsets = move(offsets)
            yield lambda: torch.segment_reduce(values, op[8:], offsets=offsets, unsafe=True)
    elif op == "embedding_bag":
        table, ids, weights = move(d["table"]), move(d["ids"]), move(d["weights"])
        offsets = move(offsets_of(d["bags"], d["n"])[:-1])
        bag = torch.nn.functional.embedding_bag
        yield lambda: bag(ids, table, offsets, mode="sum", per_sample_weights=weights)
    elif op == "reduce_max":
        x, axis = d.values()
        indices, values, n = move(x.indices.T.copy()).T, move(x.values), kept_axes(x, axis)[1]
        yield lambda: values.new_zeros(n).scatter_reduce_(
            0, flat_ids(indices, x, axis), values, "amax"
        )
    elif op == "coalesce":
        yield coo(d["x"]).coalesce
    elif op == "matmul":
        x, dense = coo(d["x"]).coalesce().to_sparse_csr(), move(d["dense"])
        yield lambda: x @ dense
    elif op == "add":
        x, y = coo(d["x"]).coalesce(), coo(d["y"]).coalesce()
        yield lambda: x + y
        rows = x.to_sparse_csr(), y.to_sparse_csr()
        yield lambda: rows[0] + rows[1]
    elif op == "from_dense":
        yield move(d["dense"]).to_sparse
    elif op == "unique":
        keys = move(d["keys"])
        yield lambda: torch.unique(keys, sorted=False, return_inverse=True)


def geometric(op, d, device="cpu"):
    import torch
    from torch_geometric import utils

    if op.startswith("segment"):
        values, ids = (torch.tensor(x, device=device) for x in (d["values"], d["ids"].astype(int)))
        if op == "segment_softmax":
            yield lambda: utils.softmax(values, ids, num_nodes=d["n"])
        else:
            yield lambda: utils.scatter(values, ids, 0, d["n"], op[8:])


def jax(op, d):
    import jax
    import jax.numpy as jnp
    from jax.ops import segment_max, segment_sum

    jax.config.update("jax_enable_x64", True)

    def jitted(function, *arrays):
        compiled, arrays = jax.jit(function), [jnp.asarray(x) for x in arrays]
        return lambda: compiled(*arrays).block_until_ready()

    if op.startswith("segment"):
        values, ids, n = d.values()
        options = {"num_segments": n, "indices_are_sorted": offsets_of(ids, n) is not None}

        def reduce(values, ids):
            if op == "segment_max":
                return segment_max(values, ids, **options)
            if op == "segment_softmax":
                weights = jnp.exp(values - segment_max(values, ids, **options)[ids])
                return weights / segment_sum(weights, ids, **options)[ids]
            total = segment_sum(values, ids, **options)
            if op == "segment_mean":
                return total / jnp.maximum(segment_sum(jnp.ones_like(values), ids, **options), 1)
            return total

        yield jitted(reduce, values, ids)
    elif op in ("embedding_bag", "matmul"):
        if op == "matmul":
            n, parts = d["x"].shape[0], (d["dense"], *d["x"].indices.T[::-1], d["x"].values)
        else:
            n, parts = d["n"], (d["table"], d["ids"], d["bags"], d["weights"])
        yield jitted(lambda t, i, b, w: segment_sum(t[i] * w[:, None], b, n, True), *parts)
    elif op == "reduce_max":
        x, axis = d.values()
        n = kept_axes(x, axis)[1]
        yield jitted(lambda i, v: segment_max(v, flat_ids(i, x, axis), n), x.indices, x.values)


def tensorflow(op, given):
    import tensorflow as tf

    d = {name: sl.to(x, "tensorflow") if hasattr(x, "shape") else x for name, x in given.items()}
    if op == "segment_softmax":
        values, ids, n = d.values()

        def softmax():
            weights = tf.exp(values - tf.gather(tf.math.unsorted_segment_max(values, ids, n), ids))
            return weights / tf.gather(tf.math.unsorted_segment_sum(weights, ids, n), ids)

        yield softmax
    elif op.startswith("segment"):
        yield lambda: getattr(tf.math, f"unsorted_{op}")(*d.values())
        if offsets_of(given["ids"], d["n"]) is not None:
            yield lambda: getattr(tf.math, op)(d["values"], d["ids"])
    elif op == "embedding_bag":
        rows = lambda: tf.gather(d["table"], d["ids"]) * d["weights"][:, None]  # noqa: E731
        yield lambda: tf.math.unsorted_segment_sum(rows(), d["bags"], d["n"])
    elif op == "coalesce":

        def coalesce():
            x = tf.sparse.reorder(d["x"])
            strides = np.cumprod([1, *x.shape[:0:-1]])[::-1]
            cells, ids = tf.unique(tf.reduce_sum(x.indices * strides, 1))
            indices = tf.transpose(tf.unravel_index(cells, x.dense_shape))
            return indices, tf.math.segment_sum(x.values, ids)

        yield coalesce
    else:
        own = {
            "reduce_max": tf.sparse.reduce_max,
            "matmul": tf.sparse.sparse_dense_matmul,
            "add": tf.sparse.add,
            "from_dense": tf.sparse.from_dense,
            "unique": tf.unique,
        }
        yield lambda: own[op](*d.values())
