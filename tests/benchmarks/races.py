"""The inputs of the races. Each maker returns the op's name and its arguments on the host."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

import sparse_lab as sl

DATA = Path(__file__).parents[3] / "shared" / "data"


def make_ids(rng, m, n, layout, dtype=np.int32):
    if layout == "power-law":
        return rng.permutation(n).astype(dtype)[(rng.zipf(1.2, m) - 1) % n]
    ids = rng.integers(0, n, m, dtype)
    return np.sort(ids) if layout == "sorted" else ids


def segments(op, m, n, rng, scale, *, width=(), layout="shuffled", ids="int32", dtype="float32"):
    m, n = int(m * scale), int(n * scale) if n > 1000 else n
    values = rng.standard_normal((m, *width), dtype)
    return op, {"values": values, "ids": make_ids(rng, m, n, layout, ids), "n": n}


def bags(rng, scale, *, layout="shuffled", sizes=(1e6, 1e5, 5e4)):
    m, words, n = (int(size * scale) for size in sizes)
    return "embedding_bag", {
        "table": rng.standard_normal((words, 64), np.float32),
        "ids": make_ids(rng, m, words, layout, np.int64),
        "bags": make_ids(rng, m, n, "sorted", np.int64),
        "weights": rng.random(m, np.float32),
        "n": n,
    }


def tensor(rng, nnz, shape, coalesced=True):
    """Values are positive, so that peers which count missing cells as 0 have the same maxima."""
    flat = rng.integers(0, np.prod(shape), int(nnz))
    indices = np.stack(np.unravel_index(flat, shape), axis=1)
    x = sl.SparseTensor(indices, 1 + rng.random(len(flat), np.float32), shape)
    return sl.coalesce(x) if coalesced else x


def cube_max(axis, rng, scale):
    return "reduce_max", {"x": tensor(rng, 2e6 * scale, (int(500 * scale), 400, 300)), "axis": axis}


def coalesce(rng, scale):
    return "coalesce", {"x": tensor(rng, 2e6 * scale, (int(500 * scale), 400, 300), False)}


def matmul(rng, scale, width=(64,)):
    side = int(1e5 * scale)
    dense = rng.standard_normal((side, *width), np.float32)
    return "matmul", {"x": tensor(rng, 1e6 * scale, (side // 2, side)), "dense": dense}


def from_dense(rng, scale):
    x = rng.random((int(4000 * scale), 4000), np.float32)
    return "from_dense", {"dense": np.where(x > 0.95, x, 0)}


def add(rng, scale):
    shape = (int(2e4 * scale), 20_000)
    return "add", {"x": tensor(rng, 1e6 * scale, shape), "y": tensor(rng, 1e6 * scale, shape)}


def unique(rng, scale, spread=1):
    return "unique", {"keys": rng.integers(0, int(1e5 * scale), int(4e6 * scale)) * spread}


def narrow(op, n=1e5, **options):
    return partial(segments, f"segment_{op}", 4e6, n, **options)


def wide(op, n=2e4, **options):
    return partial(segments, f"segment_{op}", 5e5, n, width=(64,), **options)


LARGE = {
    "segment sum, 4M into 100k": narrow("sum"),
    "segment sum, sorted": narrow("sum", layout="sorted"),
    "segment sum, power-law": narrow("sum", layout="power-law"),
    "segment sum, into 16": narrow("sum", 16),
    "segment sum, into 4M": narrow("sum", 4e6),
    "segment sum, int64 ids": narrow("sum", ids="int64"),
    "segment sum, float64": narrow("sum", dtype="float64"),
    "segment max, 4M into 100k": narrow("max"),
    "segment max, sorted": narrow("max", layout="sorted"),
    "segment mean, 4M into 100k": narrow("mean"),
    "segment softmax, 4M into 100k": narrow("softmax"),
    "segment softmax, power-law": narrow("softmax", layout="power-law"),
    "segment sum, 500k × 64 into 20k": wide("sum"),
    "segment sum, wide, sorted": wide("sum", layout="sorted"),
    "segment sum, wide, power-law": wide("sum", layout="power-law"),
    "segment sum, wide, into 16": wide("sum", 16),
    "segment max, wide": wide("max"),
    "embedding bag, 1M ids of 100k × 64": bags,
    "embedding bag, power-law": partial(bags, layout="power-law"),
    "reduce_max, 2M of 500 × 400 × 300, last axis": partial(cube_max, 2),
    "reduce_max, first axis": partial(cube_max, 0),
    "coalesce, 2M shuffled": coalesce,
    "matmul, 1M entries × 64 columns": matmul,
    "from_dense, 5% of 4000 × 4000": from_dense,
    "add, 1M and 1M entries": add,
    "unique, 4M of 100k": unique,
    "unique, 64-bit keys": partial(unique, spread=92_233_720_368),
}


def matrix_file(path, op, rng, scale):
    if path.suffix == ".mtx":
        x = sl.as_sparse(scipy.io.mmread(path, spmatrix=False))
    else:
        x = sl.ones(np.loadtxt(path, int)[:, :2], (2708, 2708))
    x = sl.coalesce(x.with_values(abs(x.values).astype(np.float32)))
    if op == "reduce_max":
        return op, {"x": x, "axis": 1}
    return op, {"x": x, "dense": rng.standard_normal((x.shape[1], 64), np.float32)}


# Thousands of entries, not millions: these measure the fixed cost of a call.
FILES = {
    f"{op}, {path.stem}": partial(matrix_file, path, op)
    for path in sorted([*DATA.glob("*.mtx"), *DATA.glob("cora_net.txt")])
    for op in ("reduce_max", "matmul")
}
