"""The kernels and fused paths that large input takes give what the definitions give."""

import copy
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends
from sparse_lab.ops import frame

from ..cases import CASES
from ..support import assert_same, call

M = 150_000


def both_ways(monkeypatch, function, *args, backend="numpy", **kwargs):
    """The definition on NumPy's loops, against the kernels, the shortcuts, and the two together."""
    results = []
    for shortcuts, large in itertools.product([{}, frame._SHORTCUTS], [np.inf, 1]):
        with monkeypatch.context() as patch:
            patch.setattr(frame, "_SHORTCUTS", shortcuts)
            patch.setattr(backends.get(backend), "large", large)
            results.append(call(backend, function, *copy.deepcopy(args), **kwargs))
        assert_same(results[-1], results[0], exact_dtype=True)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("random")])
def test_every_case_on_the_kernels(name, monkeypatch, three_threads):
    for example in CASES[name]:
        args, kwargs = example.on("numpy")
        kwargs.pop("backend", None)
        both_ways(monkeypatch, example.fn, *args, **kwargs)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint64", "bool", "complex64"])
def test_other_dtypes_on_the_kernels(dtype, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    table, ids = rng.integers(-100, 100, (40, 9)).astype(dtype), rng.integers(0, 6, 40)
    ordered = dtype != "complex64"
    for op in (sl.segment_sum, sl.segment_min if ordered else sl.segment_mean):
        both_ways(monkeypatch, op, table[:, 0], ids, 7)
    both_ways(monkeypatch, sl.embedding_bag, table, ids[::-1], ids, 7)
    both_ways(monkeypatch, sl.matmul, sl.from_dense(table.T), table)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_on_the_shortcuts(dtype, backend, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    table, ids = rng.integers(-(2**31), 2**31, (12, 3)).astype(dtype), rng.integers(0, 4, 12)
    x = sl.from_dense(table.T)
    for op in (sl.segment_sum, sl.segment_mean, sl.segment_max, sl.segment_softmax):
        both_ways(monkeypatch, op, table, ids, 5, backend=backend)
    for op in (sl.reduce_sum, sl.reduce_min):
        both_ways(monkeypatch, op, x, 1, backend=backend)
    both_ways(monkeypatch, sl.matmul, x, table, backend=backend)


@pytest.mark.parametrize("layout", ["shuffled", "sorted", "one segment", "power law"])
@pytest.mark.parametrize(("width", "n"), [((), 50), ((), 10**5), ((3,), 50), ((21,), 10**4)])
def test_layouts_with_nan_and_infinities(layout, width, n, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    ids = rng.zipf(1.3, 3000) % n if layout == "power law" else rng.integers(0, n, 3000)
    ids = {"sorted": np.sort(ids), "one segment": ids * 0 + 7}.get(layout, ids).astype(np.int32)
    values = rng.integers(-9, 9, (3000, *width)).astype(np.float32)
    values.flat[rng.choice(values.size, 6)] = [np.nan, np.inf, -np.inf] * 2
    for op in (sl.segment_sum, sl.segment_max, sl.segment_softmax):
        both_ways(monkeypatch, op, values, ids, n)


def test_fused_softmax(backend, monkeypatch):
    values = np.array([[np.inf, -np.inf], [3, -np.inf], [np.inf, 1], [np.nan, 1e30], [2, -1e30]])
    for x in (values, values[:, 0], values[:, :, None].astype(np.float32)):
        both_ways(monkeypatch, sl.segment_softmax, x, np.array([0, 0, 2, 3, 3]), 5, backend=backend)


@pytest.mark.parametrize("spread", [1, 10**4, 2**50])
def test_sorting_and_labelling_keys(spread, monkeypatch, three_threads):
    keys = np.random.default_rng(0).integers(-4000, 4000, 20_000) * spread
    both_ways(monkeypatch, sl.unique, keys)
    both_ways(monkeypatch, sl.sort_by_segment, np.arange(len(keys)), abs(keys))


def large_sum(seed):
    rng = np.random.default_rng(seed)
    return sl.segment_sum(rng.random(4 * M), rng.integers(0, 1000, 4 * M)).tobytes()


def test_results_repeat_exactly_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(large_sum, [0, 1] * 4)) == [large_sum(0), large_sum(1)] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_has_threads_of_its_own():
    code = (
        f"import multiprocessing; from {__name__} import large_sum; before = large_sum(0)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    assert pool.apply_async(large_sum, [0]).get(60) == before"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("sizes", [(300, 300), (300, 0), (3, 300), (300, 3)])
def test_merging_two_tensors(sizes, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    a, b = (sl.SparseTensor(rng.integers(0, 9, (n, 3)), rng.random(n), (9, 9, 9)) for n in sizes)
    odd = [x.with_values(rng.choice([np.nan, np.inf, -np.inf, -1, 2], x.nnz)) for x in (a, b)]
    for op in (sl.add, sl.maximum, sl.minimum):
        both_ways(monkeypatch, op, a, b)
        both_ways(monkeypatch, op, *odd)
    assert sl.add(a, b).indices.tolist() == np.argwhere(sl.to_dense(a) + sl.to_dense(b)).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(600,), (20, 30), (1, 600)])
def test_sorting_floats(shape, dtype, monkeypatch, three_threads):
    choices = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-44, -1e-44, 3e38, -2, 2])
    choices = np.append(choices, [2 + 1e-15, -2 - 1e-15]).astype(dtype)
    x = np.random.default_rng(0).choice(choices, shape)
    both_ways(monkeypatch, backends.get("numpy").argsort, x)


def test_plain_arguments_take_the_shortcuts(monkeypatch, three_threads):
    monkeypatch.setattr(backends.get("numpy"), "large", 1)
    values, ids, x = (
        np.ones(2),
        np.array([1, 0]),
        sl.SparseTensor([[1, 0], [0, 0]], [1.0, 2], (2, 2)),
    )
    arguments = {"segment": (values, ids, 2), "reduce": (x, 1), "embedding": (values, ids, ids, 2)}
    arguments |= {"matmul": (x, values), "coalesce": (x,), "unique": (ids,), "from": (values,)}
    arguments |= dict.fromkeys(["add", "maximum", "minimum"], (x, x))
    for op, shortcut in frame._SHORTCUTS.items():
        assert shortcut(*arguments[op.__name__.split("_")[0]]) is not None


def test_a_wrong_call_is_reported_in_the_name_of_the_op():
    with pytest.raises(TypeError, match="segment_sum.* missing .*'ids'"):
        sl.segment_sum(np.ones(2))
