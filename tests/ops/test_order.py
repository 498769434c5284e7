"""Order within a segment, `axis=`, and the one-liners of docs/ops.md."""

import itertools
import re
import statistics
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import sparse_lab as sl

from .. import oracle
from ..support import assert_same, call, home

ALSO_ON_KERNELS = True
INF, NAN = np.inf, np.nan
POOLS = {
    "float32": [0, -0.0, 1, 1, -2, 0.5, 3, INF, -INF, NAN],
    "float64": [0, 1, 1, -2, 0.5, 3, 7, INF, -INF, NAN],
    "int64": [0, 1, 1, -2, 3, 2**63 - 1, -(2**63)],
}
FLAGS, COUNTS = st.booleans(), st.integers(0, 4)
METHODS = st.sampled_from(["linear", "lower", "higher", "nearest", "midpoint"])
OPTIONS = {
    "cumsum": {"exclusive": FLAGS},
    "cumprod": {"exclusive": FLAGS},
    "cummax": {"exclusive": FLAGS},
    "cummin": {"exclusive": FLAGS},
    "rank": {"descending": FLAGS},
    "top_k": {"k": COUNTS | st.just(40), "largest": FLAGS, "empty": st.none() | COUNTS},
    "quantile": {"q": st.sampled_from([0, 0.5, 1, [], [0.75, 0.25]]), "method": METHODS},
    "var": {"ddof": COUNTS, "empty": st.none() | COUNTS},
    "std": {"ddof": st.just(1)},
}


@pytest.mark.parametrize("name", OPTIONS)
@settings(max_examples=settings.default.max_examples // 2)
@given(data=st.data())
def test_generated_input(name, backend, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    m, n, padded = rng.integers(14), int(rng.integers(1, 5)), bool(rng.integers(2))
    ids = rng.integers(-padded, n + padded, m)
    row = [(), (), (2,), (2, 1), (0,)][rng.integers(5)]
    dtype, axis = rng.choice(list(POOLS)), int(rng.integers(len(row) + 1))
    pool = POOLS[dtype][
        : -2 if name in ("var", "std") and dtype == "int64" else rng.choice([5, 99])
    ]
    values = np.moveaxis(rng.choice(np.array(pool, dtype), (m, *row)), 0, axis)
    options = data.draw(st.fixed_dictionaries(OPTIONS[name]))
    options |= {"axis": axis - rng.choice([0, values.ndim]), "drop_invalid": padded}
    meaning = getattr(oracle, f"segment_{name}", partial(oracle.running, name[3:]))
    actual = call(backend, getattr(sl, f"segment_{name}"), values, ids, n, **options)
    assert_same(actual, meaning(values, ids, n, **options), exact_dtype=True)


@pytest.mark.parametrize(
    ("dtype", "huge"), [("float32", 1e8), ("float64", 1e300), ("float32", INF), ("float64", NAN)]
)
def test_one_segment_never_spoils_another(dtype, huge, backend):
    values, ids = np.array([huge, 1, 1, 1], dtype), np.array([0, 1, 1, 1])
    assert home(call(backend, sl.segment_cumsum, values, ids))[1:].tolist() == [1, 2, 3]
    before = call(backend, sl.segment_cumsum, values, ids, exclusive=True)
    assert home(before).tolist() == [0, 0, 1, 2]
    assert home(call(backend, sl.segment_var, values, ids))[1] == 0


def test_a_variance_survives_an_offset_and_an_outlier(backend):
    values = np.array([1e9 + 1, 1e9 + 2, 1e9 + 3] + [1e9 + 0.1] * 37)
    assert_same(call(backend, sl.segment_std, values, np.repeat([0, 1], [3, 37]), ddof=1), [1.0, 0])
    if backend == "numpy":
        values = np.append(1e9, np.random.default_rng(0).normal(size=30_000))
        assert_same(sl.segment_var(values, [0] * len(values)), [values.var()], tolerance=1e-11)
    halves = np.array([-1000, 1000], np.float16)  # their variance is too large for float16
    assert_same(call(backend, sl.segment_std, halves, np.array([0, 0])), halves[1:], True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("form", [np.asarray, sl.Segments])
def test_large_input_with_long_and_short_segments(dtype, form, three_threads):
    rng = np.random.default_rng(0)
    ids, values = rng.zipf(1.3, 70_000) % 300, rng.integers(-999, 999, 70_000).astype(dtype)
    values[rng.choice(70_000, 3)] = [NAN, INF, -INF] if dtype != "int64" else [2**62, -(2**62), 0]
    ranks, sums = sl.segment_rank(values, form(ids)), sl.segment_cumsum(values, form(ids))
    quartiles = sl.segment_quantile(values, form(ids), q=[0.25, 0.5])
    tops = [sl.segment_top_k(values, form(ids), k=k)[1] for k in (3, 200)]
    for id_ in np.unique(ids):
        own = np.flatnonzero(ids == id_)
        assert_same(ranks[own], values[own].argsort(kind="stable").argsort())
        assert_same(sums[own], values[own].cumsum())
        assert_same(quartiles[id_], np.quantile(values[own], [0.25, 0.5]))
        for top in tops:
            best = own[oracle.in_order(values[own].tolist(), True)][: top.shape[1]]
            assert top[id_].tolist() == [*best, *[-1] * (top.shape[1] - len(best))]


@pytest.mark.parametrize("weights", [None, [1, 2, 0, 5]])
def test_a_sample_draws_each_pair_as_often_as_it_should(weights):
    n, shares = 4000, np.array(weights or [1] * 4, float)
    ids = np.tile(np.arange(n), 4)
    drawn = sl.segment_sample(ids, k=2, weights=weights and np.repeat(weights, n), seed=0)
    assert (ids[drawn] == np.arange(n)[:, None]).all()
    seen = Counter(map(tuple, (drawn // n).tolist()))
    for a, b in itertools.product(range(4), repeat=2):
        chance = (a != b) * shares[a] / shares.sum() * shares[b] / (shares.sum() - shares[a])
        assert abs(seen[a, b] - n * chance) <= 4 * (n * chance) ** 0.5


def test_a_sample_is_seeded_and_skips_padding_and_zero_weights(backend):
    ids, weights = np.array([[0, 2, -1], [2, 2, 0]]), np.array([[1, 1e-300, NAN], [0, 1e300, 1]])
    draw = partial(call, backend, sl.segment_sample, ids, k=3, weights=weights, drop_invalid=True)
    assert np.sort(home(draw(seed=1))).tolist() == [[-1, 0, 5], [-1, -1, -1], [-1, 1, 4]]
    many = partial(call, backend, sl.segment_sample, np.zeros(20, int), k=20)
    assert home(many(seed=1)).tolist() == home(many(seed=1)).tolist() != home(many(seed=2)).tolist()


@pytest.mark.parametrize(
    "op",
    [sl.segment_sum, sl.segment_argmax, sl.segment_logsumexp, sl.segment_softmax, sl.gather]
    + [partial(sl.scatter, size=3), partial(sl.segment_quantile, q=[0, 0.5])],
)
@pytest.mark.parametrize("axis", [1, -3])
def test_an_axis_gives_what_each_slice_does(op, axis, backend):
    values, ids = np.random.default_rng(0).normal(size=(2, 3, 2, 1)), [[2, 0], [-1, 2], [1, 0]]
    expected = np.stack([op(part, ids, drop_invalid=True) for part in values])
    assert_same(call(backend, op, values, np.array(ids), axis=axis, drop_invalid=True), expected)


def test_sorting_along_an_axis():
    values, ids = sl.sort_by_segment([[1, 2, 3], [4, 5, 6]], [1, 0, 1], axis=-1)
    assert (values.tolist(), ids.tolist()) == ([[2, 1, 3], [5, 4, 6]], [0, 1, 1])


def test_top_k_of_a_huge_sparse_tensor(backend):
    cells = [[7, 9], [7, 2], [10**8, 5], [7, 4], [7, 9]]
    x = sl.SparseTensor(cells, [-1, -3, -8, -3, -3], (10**9, 10**9))
    assert_same(call(backend, sl.top_k, x, 1), sl.SparseTensor(cells[1:3], [-3, -8], x.shape))


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        (sl.segment_sum, {"axis": 2}, "no axis 2"),
        (sl.segment_sum, {"axis": 1}, r"from axis 1 on .* but it is \(2, 3\)"),
        (sl.segment_sum, {"axis": None}, "one integer"),
        (sl.segment_quantile, {"q": 50}, "between 0 and 1, but holds 50"),
        (sl.segment_quantile, {"q": 0, "method": "hazen"}, "Choose from linear"),
        (sl.segment_var, {"ddof": -1}, "ddof"),
        (sl.segment_top_k, {"k": 10**10}, "Ask for fewer"),
        (sl.embedding_bag, {}, "Give the bag"),
        (lambda x, ids: sl.segment_sample(ids, k=1, weights=-x[:, 0]), {}, "weight -1.0 at"),
    ],
)
def test_bad_options_are_named(op, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        op(np.ones((2, 3)), [0, 1], **options)


@pytest.mark.parametrize("name", ["cumsum", "var", "rank", "top_k", "quantile"])
def test_a_bad_id_is_named(name, backend):
    options = {"top_k": {"k": 1}, "quantile": {"q": 1}}.get(name, {})
    with pytest.raises(ValueError, match="Id -1 at position 2"):
        call(
            backend, getattr(sl, f"segment_{name}"), np.ones(3), np.array([0, 1, -1]), 2, **options
        )


PAGE = (Path(__file__).parents[2] / "docs/ops.md").read_text("utf-8")
ONE_LINERS = dict(re.findall(r"^\| (\w+)[^|`]* \| `(sl\..*)` \|$", PAGE, re.MULTILINE))
FOR_EACH_SEGMENT = {
    "median": statistics.median,
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
    "sumofsquares": lambda x: x @ x,
    "nanmean": np.nanmean,
    "anynan": lambda x: np.isnan(x).any(),
    "allnan": lambda x: np.isnan(x).all(),
    "nunique": lambda x: len(set(x)),
    "mode": statistics.mode,
    "trapezoid": np.trapezoid,
    "skew": scipy.stats.skew,
    "kurt": scipy.stats.kurtosis,
    "two": lambda x: [x[x <= 0].sum(), x[x > 0].sum()],
}
FOR_EACH_ENTRY = {"nancumsum": np.nancumsum, "cumcount": lambda x: range(len(x)), "sort": sorted}


@pytest.mark.parametrize("dtype", [float, np.int8])
@pytest.mark.parametrize("name", ONE_LINERS | FOR_EACH_SEGMENT | FOR_EACH_ENTRY)
def test_the_manual_s_one_liners(name, dtype):
    rng = np.random.default_rng(0)
    v, ids = rng.integers(-3, 4, 40) * 40.0, rng.integers(0, 4, 40)
    if "nan" in name and dtype is float:
        v[(ids == 1) & ((v > 0) | (name == "allnan"))] = NAN
    result = eval(ONE_LINERS[name], {"sl": sl, "np": np, "v": v.astype(dtype), "ids": ids, "n": 5})
    for id_ in range(4):
        own = id_ if name in FOR_EACH_SEGMENT else ids == id_
        expected = (FOR_EACH_SEGMENT | FOR_EACH_ENTRY)[name](v[ids == id_])
        np.testing.assert_allclose(result[own], expected, atol=1e-12)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_the_manual_s_line_for_an_index_of_the_values_shape(dim):
    *setup, line = re.findall(r">>> (.*)", PAGE[PAGE.index(">>> at, shape") :])[:3]
    x, index = np.random.default_rng(0).integers(0, 5, (2, 2, 3, 4))
    names = {"sl": sl, "np": np, "x": x, "index": index, "dim": dim, "n": 6}
    exec("\n".join(setup), names)
    shape = list(x.shape)
    shape[dim] = 6
    expected = np.full(shape, np.iinfo(np.int64).min)
    for cell in np.ndindex(x.shape):
        target = list(cell)
        target[dim] = index[cell]
        expected[*target] = max(expected[*target], x[cell])
    assert_same(eval(line, names), expected)
    index[0, 0, 0] = 6  # it must not pass for the next row's 0
    with pytest.raises(ValueError, match="invalid entry"):
        eval(line, names)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_a_zero_among_finite_factors_gives_zero(backend, dtype):
    huge, rng = np.finfo(dtype).max / 2, np.random.default_rng(0)
    columns = np.full((40, 5), huge, dtype)
    columns[[0, 39, 17, 0, 0], range(5)] = 0
    columns[30, 3:] = np.inf, np.nan
    zero = np.cumsum(columns == 0, 0) > 0
    spoilt = np.cumsum(~np.isfinite(columns), 0) > 0
    shuffle = rng.permuted(np.arange(200).reshape(40, 5), axis=1).ravel()
    values, ids = columns.ravel()[shuffle], shuffle % 5
    zero, spoilt = zero.ravel()[shuffle], spoilt.ravel()[shuffle]

    running = home(call(backend, sl.segment_cumprod, values, ids))
    np.testing.assert_array_equal(running == 0, zero & ~spoilt)
    assert np.isnan(running[spoilt]).all()
    matrix = sl.SparseTensor(np.argwhere(columns != 1), columns.ravel(), columns.shape)
    for fn, *args in (
        (sl.segment_prod, values, ids),
        (sl.segment_prod, columns, np.zeros(40, int)),
        (sl.reduce_prod, matrix, 0),
        (lambda values, ids: sl.Segments(ids).prod(values), values, ids),
        (lambda x: sl.reduce_prod(x, 0, implicit_zeros=True), sl.from_dense(columns)),
        (lambda x: sl.to_dense(sl.reduce_sparse(x, "prod", 0)), matrix),
    ):
        whole = home(call(backend, fn, *args)).ravel()
        assert whole.dtype == dtype and (whole[:3] == 0).all() and np.isnan(whole[3:]).all()
