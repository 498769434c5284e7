"""The CPU's kernels, which large input takes, give what the definitions give."""

import copy
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends

from ..cases import CASES
from ..support import assert_same, sample

M = 150_000


def both_ways(monkeypatch, function, *args, **kwargs):
    """The definition on NumPy's loops, against the kernels."""
    results = []
    for large in (np.inf, 1):
        monkeypatch.setattr(backends.get("numpy"), "large", large)
        results.append(function(*copy.deepcopy(args), **kwargs))
    assert_same(results[1], results[0], exact_dtype=True)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("random")])
def test_every_case_in_every_dtype(name, monkeypatch, three_threads):
    """Each dtype compiles kernels of its own, so the rarer ones take turns among the ops."""
    for example in CASES[name]:
        for dtype in {*sample(example.dtypes, 2, name), *{"float32", "bool"} & {*example.dtypes}}:
            args, kwargs = example.on("numpy", dtype)
            both_ways(monkeypatch, example.fn, *args, **kwargs)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint64", "bool", "complex64"])
@pytest.mark.parametrize("layout", [np.sort, np.copy])
def test_wide_rows_in_other_dtypes(dtype, layout, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    table, ids = rng.integers(-100, 100, (40, 9)).astype(dtype), layout(rng.integers(0, 6, 40))
    for op in (sl.segment_any, sl.segment_min if dtype != "complex64" else sl.segment_mean):
        both_ways(monkeypatch, op, table, ids, 7)
    both_ways(monkeypatch, sl.embedding_bag, table, ids[::-1], ids, 7)
    both_ways(monkeypatch, sl.matmul, sl.from_dense(table.T), table)


@pytest.mark.parametrize("layout", ["shuffled", "sorted", "one segment", "power law"])
@pytest.mark.parametrize(("width", "n"), [((), 50), ((), 10**5), ((3,), 50), ((21,), 10**4)])
def test_layouts_with_nan_and_infinities(layout, width, n, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    ids = rng.zipf(1.3, 3000) % n if layout == "power law" else rng.integers(0, n, 3000)
    ids = {"sorted": np.sort(ids), "one segment": ids * 0 + 7}.get(layout, ids).astype(np.int32)
    values = rng.integers(-9, 9, (3000, *width)).astype(np.float32)
    values.flat[rng.choice(values.size, 6)] = [np.nan, np.inf, -np.inf] * 2
    for op in (sl.segment_mean, sl.segment_max, sl.segment_argmax, sl.segment_softmax):
        both_ways(monkeypatch, op, values, ids, n)
        both_ways(monkeypatch, op, values, sl.Segments(ids, n))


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
    for op in (sl.add, sl.maximum, sl.minimum, sl.multiply):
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


@pytest.mark.parametrize("kind", [object, "U", "S", "T", "category", "str", "fresh objects"])
def test_numbering_strings(kind):
    import pandas as pd

    words = np.array([f"w{n}\0x" * (n % 3) for n in range(3000)], object)
    keys = np.random.default_rng(0).choice(words, 70_000)
    if kind == "fresh objects":
        given = ["".join(key) for key in keys]
    else:
        given = pd.Series(keys, dtype=kind) if kind in ("category", "str") else keys.astype(kind)
    places = {}
    expected = [places.setdefault(key, len(places)) for key in list(given)]
    values, inverse = sl.unique(given)
    assert (values.tolist(), inverse.tolist()) == (list(places), expected)


@pytest.mark.parametrize("k", [0, 1, 7, 300])
def test_the_largest_of_long_rows(k, monkeypatch, three_threads):
    x = np.random.default_rng(k).choice([np.nan, np.inf, -np.inf, *range(40)], (250, 300))
    both_ways(monkeypatch, sl.top_k, x, k)


@pytest.mark.parametrize("boundaries", [0, 5, 40])
@pytest.mark.parametrize("shape", [(700,), (100, 7), (2, 300)])
def test_buckets_of_few_and_many_boundaries(shape, boundaries, monkeypatch, three_threads):
    x = np.random.default_rng(0).integers(-5, 50, shape) / 2
    both_ways(monkeypatch, sl.bucketize, x, np.arange(boundaries) / 2)


@pytest.mark.parametrize("axis", [None, 0, 2, (2, 1)])
def test_means_whose_weights_hide_nan(axis, monkeypatch, three_threads):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-9, 9, (2, 5, 6, 4)).astype(np.float32)
    for w in (weights, weights > 3):
        both_ways(monkeypatch, sl.safe_mean, np.where(w == 0, np.nan, x), w, axis)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_lines_out_of_order_or_with_repeats(form, monkeypatch, three_threads):
    import scipy.sparse

    rng, make = np.random.default_rng(0), getattr(scipy.sparse, f"{form}_array")
    for _ in range(200):
        offsets = np.append(0, rng.integers(0, 3, 3).cumsum())
        x = make((rng.random(offsets[-1]), rng.integers(0, 3, offsets[-1]), offsets), (3, 3))
        both_ways(monkeypatch, sl.coalesce, x)
        assert sl.coalesce(x).indices.tolist() == np.argwhere(x.toarray()).tolist()
        assert np.allclose(sl.to_dense(x), x.toarray())


@pytest.mark.parametrize("dtype", ["bool", "float32", "int64", "complex128"])
def test_rows_of_any_length_are_taken_and_written_out(dtype, monkeypatch, three_threads):
    import scipy.sparse

    monkeypatch.setattr(backends.get("numpy"), "large", 1)
    rng = np.random.default_rng(0)
    for _ in range(20):
        dense = rng.integers(1, 9, (30, 70)) * (rng.random((30, 70)) < rng.random((30, 1)))
        dense, ids = dense.astype(dtype), rng.integers(-2, 33, 40)
        x, real = scipy.sparse.csr_array(dense), (ids >= 0) & (ids < 30)
        taken = sl.take(x, ids, drop_invalid=True)
        assert np.array_equal(sl.to_dense(taken), dense[ids % 30] * real[:, None])
        assert np.array_equal(sl.to_dense(x, fill=1), np.where(dense, dense, 1))
    with pytest.raises(ValueError, match="Id 30 at position 1"):
        sl.take(x, [0, 30])


def test_bags_that_are_kept_tell_their_words_apart_and_let_them_go():
    rng = np.random.default_rng(0)
    table, ids = rng.integers(-9, 9, (50, 16)).astype(float), rng.integers(0, 9000, 20_000)
    bags = sl.Segments(ids, 9000)
    for _ in range(3):
        words, expected = sl.Segments(rng.integers(0, 50, len(ids)), 50), np.zeros((9000, 16))
        np.add.at(expected, ids, table[words.ids])
        for _ in range(2):
            assert np.array_equal(sl.embedding_bag(table, words, bags), expected)
        assert len(bags._kept["picks in order"]) == 1


def test_a_wrong_call_is_reported_in_the_name_of_the_op():
    with pytest.raises(TypeError, match="segment_sum.* missing .*'ids'"):
        sl.segment_sum(np.ones(2))
