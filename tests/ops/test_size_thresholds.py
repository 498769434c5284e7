"""The paths that depend on a layout or a size, against dense NumPy, on generated input.

SPARSE_LAB_EXAMPLES gives more inputs, and SPARSE_LAB_THOROUGH every dtype and real sizes.
"""

import os

import numpy as np
import pytest
import scipy.sparse
from ml_dtypes import bfloat16

import sparse_lab as sl
from sparse_lab import backends

from ..support import NUMBERS, home

THOROUGH = bool(os.environ.get("SPARSE_LAB_THOROUGH"))
TURNS = int(os.environ.get("SPARSE_LAB_EXAMPLES", 30)) // 3
DTYPES = [*NUMBERS, bfloat16] if THOROUGH else ["float32"]
equal = np.testing.assert_array_equal


@pytest.fixture(params=["forced", "real"] if THOROUGH else ["forced"])
def scales(request, monkeypatch, three_threads):
    """A generator and a factor for the sizes, for each turn."""
    if request.param == "real":
        return [(np.random.default_rng(0), 5000)]
    monkeypatch.setattr(backends.get("numpy"), "large", 1)
    return [(np.random.default_rng(seed), 1) for seed in range(TURNS)]


@pytest.fixture
def home_backend():
    return "numpy"


def matrix(rng, shape, dtype):
    """Small numbers of both signs, in rows that range from empty to full."""
    stored = rng.random(shape) < rng.choice([0, 0.1, 0.6, 1], (*shape[:-1], 1))
    return (rng.choice([-2, -1, 1, 3], shape) * stored).astype(dtype)


def some_ids(rng, scale, layout):
    size, n = (int(rng.choice([0, 1, 70, 200])) if scale == 1 else 30 * scale), rng.integers(1, 40)
    ids = rng.choice(rng.integers(0, n, n), size).astype(rng.choice(["int32", "int64"]))
    if layout == "shuffled":
        return ids, int(n)
    ids.sort()
    if layout != "sorted" and size:
        ids[-size // 9 :] = rng.choice([-1, n, 2**31 - 1])
    return (rng.permutation(ids) if layout == "padded" else ids), int(n)


def same(actual, expected):
    actual = home(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    equal(*(x.astype(np.float32) if x.dtype == bfloat16 else x for x in (actual, expected)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_compressed_matrices(dtype, scales, home_backend):
    for rng, scale in scales:
        shape = (scale, 70) if scale > 1 else tuple(rng.choice([0, 1, 9, 70], 2).tolist())
        a, b = matrix(rng, shape, dtype), matrix(rng, shape, dtype)
        picks = rng.integers(-2, shape[0] + 2, rng.choice([0, 3, 20 * scale]), np.int32)
        real = (picks >= 0) & (picks < shape[0])
        picked = np.zeros((len(picks), shape[1]), dtype)
        picked[real] = a[picks[real]]
        for form in (scipy.sparse.csr_array, scipy.sparse.csc_array):
            cells = form(a != 0)
            values = a[a != 0] if form is scipy.sparse.csr_array else a.T[a.T != 0]
            x, y = sl.as_sparse(cells).with_values(values), sl.from_dense(b)
            if home_backend != "numpy":
                x = x.with_values(sl.to(values, home_backend))
            same(sl.to_dense(x, fill=1), np.where(a != 0, a, a.dtype.type(1)))
            same(sl.to_dense(sl.take(x, picks, drop_invalid=True)), picked)
            same(sl.to_dense(sl.multiply(x, y)), a * b)
            same(sl.to_dense(sl.multiply(sl.coalesce(x), y)), a * b)
            if not real.all():
                with pytest.raises(ValueError, match=f"at position {real.argmin()} of ids"):
                    sl.take(x, picks)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_no_result_shares_memory_with_scipy(form, scales):
    for rng, scale in scales:
        dense = matrix(rng, (max(scale, 9), 40), np.float32)
        x, rows = getattr(scipy.sparse, f"{form}_array")(dense), np.arange(len(dense))
        nothing, full = sl.from_dense(0 * dense), dense.copy()
        full[~dense.any(1), 0] = 5
        results = [sl.take(x, rows), sl.coalesce(x), sl.add(x, nothing), sl.put(nothing, x)]
        results += [sl.multiply(x, sl.from_dense(1 + 0 * dense))]
        written, filled = sl.to_dense(x), sl.fill_empty_rows(x, 5)
        x.data[:] = x.indices[:] = x.indptr[:] = 0
        equal([written, *map(sl.to_dense, results)], [dense] * 6)
        equal(sl.to_dense(filled), full)


@pytest.mark.parametrize("layout", ["shuffled", "sorted", "padded", "padded at the end"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_entries_by_segment(dtype, layout, scales, home_backend):
    padded = layout.startswith("padded")
    for rng, scale in scales:
        ids, n = some_ids(rng, scale, layout)
        values, real = rng.integers(-4, 5, len(ids)).astype(dtype), (ids >= 0) & (ids < n)
        order = np.flatnonzero(real)[np.argsort(ids[real], kind="stable")]
        counts = np.bincount(ids[real], minlength=n)
        places = np.split(order, counts.cumsum()[:-1])
        x, given = sl.to(values, home_backend), sl.to(ids, home_backend)
        kept = sl.Segments(given, n, drop_invalid=padded)
        for segments in (given, kept, kept):  # the second time, it has learnt more
            args, options = (x, segments, n), {"drop_invalid": padded}
            in_order, sorted_ids = sl.sort_by_segment(*args, **options)
            same(in_order, values[order])
            same(sorted_ids, ids[order].astype(np.int64))
            same(sl.segment_count(segments, n, **options), counts)
            if values.dtype.kind == "c":
                continue
            medians = [np.median(values[i].astype(float)) if len(i) else 0 for i in places]
            found = home(sl.segment_quantile(*args, q=0.5, **options))
            np.testing.assert_allclose(found.astype(float), medians)
            winners = [i[values[i].argmax()] if len(i) else -1 for i in places]
            equal(home(sl.segment_argmax(*args, **options)), winners)
        table = rng.integers(-4, 5, n).astype(dtype)
        spread = np.where(real, table[np.where(real, ids, 0)], table.dtype.type(0))
        same(kept.spread(sl.to(table, home_backend)), spread)
        same(sl.Segments.from_lengths(counts).spread(table), table.repeat(counts))


@pytest.mark.parametrize("dtype", ["datetime64[s]", "timedelta64[ms]", "U3", "S2"])
def test_sorting_what_is_no_number(dtype, scales):
    for rng, scale in scales:
        ids, n = some_ids(rng, scale, "shuffled")
        values = rng.integers(-9, 99, len(ids)).astype(dtype)
        equal(sl.sort_by_segment(values, ids, n)[0], values[np.argsort(ids, kind="stable")])


@pytest.mark.parametrize("row", [(3,), (0,), (2, 9)])
def test_variances_and_medians_of_rows(row, scales, home_backend):
    for rng, scale in scales:
        ids, n = some_ids(rng, scale, rng.choice(["shuffled", "padded"]))
        values = rng.normal(1000, 1, (len(ids), *row))
        args = sl.to(values, home_backend), ids, n
        for op, of_a_group in (
            (sl.segment_var, np.var),
            (lambda *args, **options: sl.segment_quantile(*args, q=0.5, **options), np.median),
        ):
            groups = [values[ids == s] for s in range(n)]
            expected = [of_a_group(x, 0) if x.size else np.zeros(row) for x in groups]
            np.testing.assert_allclose(home(op(*args, drop_invalid=True)), expected, 1e-9, 1e-20)


def test_bad_ids_and_coordinates_are_named(scales, home_backend):
    for rng, scale in scales:
        size = 30 * scale
        ids, at = np.sort(rng.integers(0, 5, size)), rng.choice([0, size // 2, size - 1])
        ids[at] = rng.choice([-1, 5, 2**32, -(2**63)])
        ids, values = sl.to(ids, home_backend), np.ones(size)
        for op in (sl.sort_by_segment, sl.segment_var, sl.segment_argmax):
            with pytest.raises(ValueError, match=f"at position {at} of ids"):
                op(values, ids, 5)
        with pytest.raises(ValueError, match=f"at position {at} of ids"):
            sl.segment_count(ids, 5)
        indices = np.zeros((size, 2), np.int64, order=rng.choice(["C", "F"]))
        indices[:, rng.integers(2)] = home(ids)
        with pytest.raises(ValueError, match=f"of entry {at} is outside"):
            sl.SparseTensor(sl.to(indices, home_backend), values, (5, 5))


def test_batched_products(scales, home_backend):
    for rng, scale in scales:
        m, k, p, batch = (scale, 50, 4, 2) if scale > 1 else rng.choice([0, 1, 2, 5], 4).tolist()
        a, b = matrix(rng, (m, k), np.float32), matrix(rng, (batch, k, p), np.float32)
        for x in (sl.from_dense(a), scipy.sparse.csr_array(a), scipy.sparse.csc_array(a)):
            same(sl.matmul(x, sl.to(b, home_backend)), a @ b)
            same(sl.matmul(sl.to(b.mT, home_backend), x.T), b.mT @ a.T)
            same(sl.to_dense(sl.matmul(x, sl.to(sl.from_dense(b), home_backend))), a @ b)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_a_product_that_overflows_beside_implicit_zeros(dtype, backend):
    huge = np.finfo(dtype).max
    x = sl.from_dense(np.array([[huge, huge, 2], [huge, huge, 0], [np.inf, 0, 1]], dtype))
    found = home(sl.reduce_prod(sl.to(x, backend), 1, implicit_zeros=True))
    assert found[:2].tolist() == [np.inf, 0] and np.isnan(found[2])


def test_a_reshape_that_needs_no_copy_makes_none():
    """Else looking up a few rows would cost as much as the whole table."""
    cpu, table = backends.get("numpy"), np.zeros((8, 3, 2))
    for view in (table[::2], np.broadcast_to(table[0], (4, 3, 2))):
        assert np.shares_memory(cpu.reshape(view, (4, 6)), table)
