"""No input loses its digits or its mask on the way in, and none is copied for nothing."""

import datetime
import operator
import tracemalloc

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import recipes

from ..support import call, home

pd = pytest.importorskip("pandas", reason="pandas is not installed")
BIG = 2**60 + 1


@pytest.mark.parametrize("keys", [[2**63 + 1, 2**63 + 2, 5], [[2**63 + 1, 2**63 + 2, np.int8(5)]]])
def test_large_integers_stay_apart(keys):
    assert sl.unique(keys)[0].tolist() == [2**63 + 1, 2**63 + 2, 5]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (pd.Series([BIG, BIG + 1, None], dtype="Int64"), "position 2 holds <NA>"),
        ([BIG, BIG + 1, np.nan], "losing digits"),
        ([2**63 + 1, 2**63 + 2, -1], "losing digits"),
        ([np.array([2**63 + 1], np.uint64), np.array([-1])], "losing digits"),
        (pd.DataFrame({"key": [BIG], "other": [0.5]}), "losing digits"),
        (pd.Series(["a", "b", None] * 30_000), "position 2 holds"),
        ([np.datetime64("3000-01-01"), np.datetime64(1, "ns")], "3000-01-01 does not fit"),
        ((np.timedelta64(1, "ns"), np.timedelta64(10**6, "D")), "1000000 days does not fit"),
        ([[np.datetime64("1500"), np.datetime64(1, "ns")]], "1500 does not fit"),
        ([b"1", 1], "position 1 holds 1"),
        ([b"nan", np.nan], "position 1 holds nan"),
    ],
)
def test_keys_that_would_merge_are_refused(keys, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sl.unique(keys)


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize("form", [list, tuple, lambda keys: pd.Series(keys, dtype=object)])
@pytest.mark.parametrize("keys", [[b"a\0", b"a", b"\0", b""], ["a\0", "a", "\0", ""]])
def test_keys_keep_a_nul_at_their_end(keys, form, repeats):
    values, inverse = sl.unique(given := form(keys * repeats))
    assert (values.tolist(), inverse.tolist()) == (keys, [0, 1, 2, 3] * repeats)
    assert sl.to_dense(x := sl.from_dense(given)).tolist() == keys * repeats
    assert x.nnz == 3 * repeats
    assert sl.to_dense(sl.from_ragged([given, given[:1]]))[1, :2].tolist() == [keys[0], keys[3]]
    assert sl.gather(given, [0, -1], drop_invalid=True).tolist() == [keys[0], keys[3]]
    assert np.asarray(x[3]).item() == keys[3]
    with pytest.raises(ValueError, match="ends in a NUL"):
        sl.from_dense(given, ignore_value=keys[0])


def test_one_tensorflow_string_keeps_a_nul_at_its_end():
    tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
    assert sl.to(tf.constant(b"a\0"), "numpy").item() == b"a\0"


@pytest.mark.parametrize("sign", ["ne", "gt", "lt"])
def test_signed_and_unsigned_integers_compare_exactly(backend, sign):
    compare = getattr(operator, sign)
    a, b = np.array([2**63 + 1, BIG, BIG, 5], np.uint64), np.array([2**63 - 1, BIG + 1, BIG, -5])
    x, y = (sl.as_sparse(sl.to(sl.from_dense(values), backend)) for values in (a, b))
    assert home(sl.to_dense(compare(x, y))).tolist() == list(map(compare, a.tolist(), b.tolist()))
    assert (x == np.int64(BIG - 1)).nnz == 0


def test_ragged_rows_keep_their_digits():
    assert sl.from_ragged([np.array([BIG]), np.array([])]).values.tolist() == [BIG]
    assert (
        sl.from_ragged([np.array([BIG]), np.array([BIG], np.uint64)]).values.tolist() == [BIG] * 2
    )
    assert sl.from_ragged([np.array(["a"]), np.array([])]).values.tolist() == ["a"]
    assert sl.from_ragged([np.zeros(0, np.float32), []]).dtype == np.float32
    with pytest.raises(ValueError, match="losing digits"):
        sl.from_ragged([np.array([BIG]), np.array([0.5])])


def test_a_batch_of_empty_documents_holds_no_floats():
    bags = recipes.bag_of_words(np.ones((3, 2)), sl.from_ragged([[], []]))
    assert bags.tolist() == [[0, 0], [0, 0]]


def test_a_series_of_sizes_is_read_by_position():
    ratings = pd.DataFrame({"user": [0, 1], "film": [2, 0]})
    x = sl.SparseTensor(ratings, [4, 5], ratings.max() + 1)
    assert x.shape == (2, 3)
    assert sl.reshape(x, pd.Series([6, 1], index=[1, 0])).shape == (6, 1)
    assert sl.transpose(x, pd.Series([1, 0], index=[1, 0])).shape == (3, 2)


def test_missing_numbers_in_a_series_are_nan():
    totals = sl.segment_sum(pd.Series([1, None, 2], dtype="Int64"), [0, 1, 1])
    np.testing.assert_array_equal(totals, [1, np.nan])


def test_astype_gives_only_dtypes_that_the_ops_take():
    assert sl.from_dense([1, 0]).astype(np.dtype(np.float32).newbyteorder()).dtype == np.float32


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda x: x[sl.Segments([0, -1], 2, drop_invalid=True)], "Write sl.take"),
        (lambda x: x * None, "Expected an array, a list or a number, but got None"),
        (lambda x: sl.unique({"a": 1}.keys()), "but got dict_keys"),
        (lambda x: sl.random.dropout(x, 0.5, np.random.default_rng(0)), "seed must be an integer"),
    ],
)
def test_the_wrong_kind_of_thing_is_named(mistake, says):
    with pytest.raises((TypeError, IndexError), match=says):
        mistake(sl.from_dense([1, 2]))


def test_large_floats_are_no_lost_integers():
    assert sl.segment_sum([1e300, 2, 2**60], [0, 1, 2]).tolist() == [1e300, 2, 2**60]


@pytest.mark.parametrize(
    "nest", [lambda m: [m, m], lambda m: ([m], [m]), lambda m: [1, m[1]], lambda m: [m.data, m]]
)
def test_a_mask_inside_a_list_is_not_lost(nest):
    with pytest.raises(TypeError, match="mask"):
        sl.segment_sum(nest(np.ma.masked_equal([1, 2], 2)), [0, 0])


DAYS = np.array(["2021-03-04", "NaT", "1999-01-01", "2021-03-04", "NaT"], "datetime64[D]")


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize(
    "keys",
    [
        DAYS,
        DAYS - DAYS[0],
        pd.Series(DAYS),
        pd.Series(DAYS).fillna(DAYS[0] + 1).dt.tz_localize("UTC"),
        [datetime.date(2020, 1, day) for day in (5, 1, 9, 5, 1)],
        [*DAYS[:4], DAYS[4].astype("datetime64[ns]")],
        [datetime.time(hour) for hour in (5, 1, 9, 5, 1)],
    ],
)
def test_dates_are_keys(keys, repeats):
    keys = keys * repeats if isinstance(keys, list) else keys.take(np.tile(range(5), repeats))
    values, inverse = sl.unique(keys)
    assert inverse.tolist() == [0, 1, 2, 0, 1] * repeats
    assert sl.gather(values, inverse).tolist() == np.asarray(keys).tolist()


def test_a_repeated_true_stays_one_in_a_wider_dtype(backend):
    twice, ints = sl.SparseTensor([[0], [0]], [True, True], (1,)), sl.from_dense([5])
    assert home(sl.to_dense(call(backend, sl.concat, [twice, ints]))).tolist() == [1, 5]
    assert home(sl.to_dense(call(backend, sl.add, twice, ints))).tolist() == [6]
    assert home(call(backend, sl.put, np.array([5]), twice)).tolist() == [1]
    assert home(call(backend, sl.matmul, twice, np.array([5]))).tolist() == 5


def test_many_wide_rows_of_bools():
    assert sl.segment_any(np.ones((8192, 8)), np.arange(8192) // 4).sum() == 2048 * 8


@pytest.mark.parametrize("ids", [3, 1024, 5000])
@pytest.mark.parametrize(
    "awkward", [lambda t: t.astype(np.float16), np.asfortranarray, lambda t: t[:, ::2]]
)
def test_a_lookup_costs_what_it_reads(awkward, ids):
    table, rows = awkward(np.ones((200_000, 64), np.float32)), np.arange(ids)
    for lookup in (
        lambda: sl.embedding_bag(table, rows, rows // 4),
        lambda: sl.gather(table, rows),
    ):
        assert lookup().sum(dtype=float) == ids * table.shape[1]
        tracemalloc.start()
        lookup()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < table.nbytes / 5


@pytest.mark.parametrize("repeats", [1, 70_000])
def test_bfloat16_on_the_host(repeats):
    bfloat16 = pytest.importorskip("ml_dtypes", reason="it comes with TensorFlow").bfloat16
    values, ids = np.ones(repeats, bfloat16), np.zeros(repeats, int)
    for result, expected in [
        (sl.segment_mean(values, ids, 2, empty=2), [1, 2]),
        (sl.segment_max(values, ids, 2), [1, -np.inf]),
        (sl.segment_logsumexp(values[:1], ids[:1], 2), [1, -np.inf]),
        (sl.scatter(values, ids, 2, fill=3), [1, 3]),
        (sl.to_dense(sl.from_dense(values))[:1], [1]),
        (sl.unique(values)[0], [1]),
    ]:
        assert (result.dtype, result.tolist()) == (bfloat16, expected)
