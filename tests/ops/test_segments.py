"""`sl.Segments`, and what a tensor keeps: the same results as plain ids, and never stale."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import sparse_lab as sl
from sparse_lab import backends

from .. import oracle
from ..cases import CASES
from ..support import assert_same, call, home, leaves
from .test_properties import KINDS, tensors

ALSO_ON_KERNELS = True
ID_NAMES = {"ids", "bags"}
TAKING_IDS = [
    pytest.param(example, id=f"{name}-{i}")
    for name, examples in CASES.items()
    for i, example in enumerate(examples)
    if ID_NAMES & set(inspect.signature(example.fn).parameters)
]


def with_ids(example, backend, change):
    args, kwargs = example.on(backend)
    bound = inspect.signature(example.fn).bind(*args, **kwargs).arguments
    return {name: change(x) if name in ID_NAMES else x for name, x in bound.items()}


@pytest.mark.parametrize("example", TAKING_IDS)
@pytest.mark.parametrize("made_on_the_host", [False, True])
def test_segments_go_wherever_ids_go(example, made_on_the_host, backend):
    padded = example.kwargs.get("drop_invalid", False)

    def wrap(ids):
        return sl.Segments(home(ids) if made_on_the_host else ids, drop_invalid=padded)

    arguments = with_ids(example, backend, wrap)
    if made_on_the_host and not any(hasattr(x, "dtype") for x in arguments.values()):
        arguments = {n: sl.to(x, backend) if n in ID_NAMES else x for n, x in arguments.items()}
    args, kwargs = example.on(backend)
    for _ in range(2):  # the second time, with what they have kept
        assert_same(example.fn(**arguments), example.fn(*args, **kwargs), exact_dtype=True)


@pytest.mark.parametrize("example", TAKING_IDS)
def test_every_op_that_takes_ids_can_skip_padding(example):
    assert "drop_invalid" in inspect.signature(example.fn).parameters


def test_what_padding_gives(backend):
    values, ids = np.array([1.0, np.nan, 1.0, 5.0]), np.array([1, -1, 1, 0])
    for op, args, expected in [
        (sl.segment_softmax, (values, ids), [0.5, 0, 0.5, 1]),
        (sl.segment_log_softmax, (values, ids), [np.log(0.5), -np.inf, np.log(0.5), 0]),
        (sl.gather, (values[2:], ids), [5, 0, 5, 1]),
        (sl.gather, (values[:0], ids), [0] * 4),
        (sl.rowwise_segment_sum, (values.reshape(2, 2), ids.reshape(2, 2), 2), [[0, 1], [5, 1]]),
        (sl.offsets_from_ids, (ids,), [0, 1, 3]),
        (sl.sort_by_segment, (values, ids), ([5, 1, 1], [0, 1, 1])),
        (sl.deduplicate, (values, ids), ([2, 5], [1, 0])),
        (sl.mask_rows, (values, ids, np.array([0])), ([1, 1], [1, 1])),
    ]:
        assert_same(call(backend, op, *args, drop_invalid=True), expected)


@given(st.lists(st.integers(0, 4), max_size=12))
def test_what_they_know(backend, ids):
    lengths = [ids.count(id_) for id_ in range(6)]
    offsets = np.cumsum([0, *lengths])
    for segments, given_ids in [
        (sl.Segments(sl.to(np.array(ids, int), backend), 6), ids),
        (sl.Segments.from_lengths(sl.to(lengths, backend)), sorted(ids)),
        (sl.Segments.from_offsets(sl.to(offsets, backend)), sorted(ids)),
    ]:
        known = [segments.ids, segments.counts, segments.offsets, segments.order]
        order = sorted(range(len(ids)), key=given_ids.__getitem__)
        assert [home(x).tolist() for x in known] == [given_ids, lengths, list(offsets), order]
        assert (segments.num_segments, len(segments)) == (6, len(ids))
        assert segments.is_sorted == (given_ids == sorted(ids))


def test_they_are_checked_and_counted_once(monkeypatch):
    edges, xp = sl.Segments([1, 0, 1], 2), backends.get("numpy")
    sl.segment_mean([1, 2, 3], edges)
    for primitive in ("bounds", "count"):
        monkeypatch.setattr(xp, primitive, None)
    assert sl.segment_mean([1, 2, 5], edges).tolist() == [2, 3]
    assert sl.gather([7, 8], edges).tolist() == [8, 7, 8]


def spoil(array):
    try:
        array[0] = 1
    except (TypeError, ValueError) as error:
        assert "read-only" in str(error) or "item assignment" in str(error)


def test_nothing_that_a_caller_can_write_to_changes_them(backend):
    ids, offsets = sl.to([0, 0, 1], backend), sl.to([0, 2, 3], backend)
    x = sl.as_sparse(sl.from_dense(sl.to([[1, 2], [0, 4]], backend)))
    every = [sl.Segments(ids), sl.Segments.from_offsets(offsets), x.segments(0)]
    for segments in every:
        handed_out = [segments.ids, segments.counts, segments.offsets, segments.order, x.indices]
        handed_out += [sl.segment_count(segments), sl.offsets_from_ids(segments)]
        for array in [ids, offsets, *handed_out, sl.sort_by_segment([1, 2, 4], segments)[1]]:
            spoil(array)
        assert home(sl.segment_mean([1, 2, 4], segments)).tolist() == [1.5, 4]
    assert home(sl.to_dense(x)).tolist() == [[1, 2], [0, 4]]


def test_their_methods_check_what_a_caller_gives_them(backend):
    segments = sl.Segments(sl.to([2, 0, 2], backend))
    assert home(segments.sum([1, 2, 4], divide_by=segments.counts)).tolist() == [2, 0, 2.5]
    assert home(segments.spread(segments.min([1, 2, 4]))).tolist() == [1, 2, 1]
    for attempt, message in [
        (lambda: segments.sum([1, 2]), "Each value needs one id"),
        (lambda: segments.sum([1, 2, 3], [1]), "one number for each segment"),
        (lambda: segments.spread([1, 2]), "Id 2 at position 0"),
        (lambda: sl.segment_sum([1, 2, 3], segments, 2), "Id 2 at position 0"),
        (lambda: sl.Segments(sl.to([0, -1], backend)), "Id -1 at position 1"),
        (lambda: sl.Segments.from_offsets(sl.to([0, 2, 1], backend)), "position 2 holds 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


def test_they_can_be_pickled():
    segments = pickle.loads(pickle.dumps(sl.Segments([1, -1, 1], 3, drop_invalid=True)))
    assert sl.segment_sum([1, 2, 4], segments).tolist() == [0, 5, 0]


def in_format(x, form):
    """SciPy's form of `x`, with its repeats and its order within a line."""
    if form == "coo":
        return x.to_scipy()
    axis = int(form == "csc")
    order = np.argsort(x.indices[:, axis], kind="stable")
    offsets = np.searchsorted(x.indices[order, axis], np.arange(x.shape[axis] + 1))
    parts = x.values[order], x.indices[order, 1 - axis].astype(np.int32), offsets.astype(np.int32)
    return getattr(scipy.sparse, f"{form}_array")(parts, shape=x.shape)


@pytest.mark.parametrize("backend", ["numpy", "kernels"], indirect=True)
@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
@pytest.mark.filterwarnings("ignore:invalid value")  # in the oracle
class TestSciPy:
    matrices = tensors(st.tuples(st.integers(1, 3), st.integers(1, 3)), dtypes=("float32", "bool"))

    @given(x=matrices, axis=st.sampled_from([None, 0, 1]), kind=st.sampled_from(KINDS))
    def test_its_formats_need_no_converting(self, backend, form, x, axis, kind):
        given = in_format(x, form)
        actual = getattr(sl, f"reduce_{kind}")(given, axis)
        assert_same(actual, oracle.reduce(kind, x, axis), exact_dtype=True)
        assert_same(sl.coalesce(given), oracle.coalesce(x))
        assert_same(sl.concat([given, given], axis or 0), oracle.concat([x, x], axis or 0))
        ones = np.ones(x.shape[::-1], x.dtype)
        assert_same(sl.matmul(given, ones), oracle.matmul(x, ones))
        assert_same(given @ sl.from_dense(ones), oracle.matmul(x, sl.from_dense(ones)))

    def test_no_result_shares_its_memory(self, backend, form):
        x = sl.from_dense([[1.0, 0], [2, 3]])
        for name, examples in CASES.items():
            for example in examples:
                args = [in_format(a, form) if is_matrix(a) else a for a in example.args]
                if any(map(scipy.sparse.issparse, args)):
                    expected = example.fn(*example.args, **example.kwargs)
                    actual = example.fn(*args, **example.kwargs)
                    for m in filter(scipy.sparse.issparse, args):
                        for array in (
                            m.data,
                            *(m.coords if form == "coo" else [m.indices]),
                        ):
                            array[...] = 0
                    if name != "retain":  # its mask follows the order of the entries
                        assert_same(actual, expected)
        given = in_format(x, form)
        (given.coords[0] if form == "coo" else given.indices)[0] = 7
        with pytest.raises(ValueError, match="Id 7 at position 0 of the coordinates"):
            sl.matmul(given, np.ones(2))


def is_matrix(x):
    return isinstance(x, sl.SparseTensor) and x.ndim == 2


@pytest.mark.parametrize("n", [3, 70_001])
def test_callers_get_int64_at_every_size(n):
    diagonal = sl.as_sparse(scipy.sparse.eye_array(n, format="csr"))
    for segments in [sl.Segments.from_lengths([1] * n), diagonal.segments(0), diagonal.segments(1)]:
        assert (segments.ids * 2**30)[-1] == (n - 1) * 2**30
        assert segments.offsets.dtype == np.int64
        assert not segments.ids.flags.writeable


def test_a_tensor_loses_no_attribute():
    with pytest.raises(AttributeError, match="immutable"):
        del sl.from_dense([1]).values


def test_long_rows_that_hold_real_entries_are_not_refused_as_too_large(monkeypatch):
    import scipy.sparse

    monkeypatch.setattr(sl.settings, "max_result_bytes", 1000)
    ones = np.ones(5000)
    assert sl.as_sparse(scipy.sparse.csr_array(ones[None])).indices[-1].tolist() == [0, 4999]
    assert sl.coalesce(sl.SparseTensor(np.zeros((5000, 1), int), ones, (1,))).values == [5000]
    assert sl.segment_cumsum(ones, sl.Segments.from_lengths([5000]))[-1] == 5000
    with pytest.raises(ValueError, match="over 100 times"):
        sl.Segments.from_lengths([5000]).ids  # noqa: B018


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_ids_of_any_shape_give_what_their_vector_does(shape, backend):
    ids = np.arange(6)[: np.prod(shape, dtype=int)] % 2
    values = np.stack([ids + 1.0, np.arange(len(ids))], 1)
    needed = {"segment_quantile": {"q": 0.5}, "segment_top_k": {"k": 2}}
    for name in dir(sl):
        if name.startswith("segment_") and name not in ("segment_count", "segment_sample"):
            op, options = getattr(sl, name), needed.get(name, {})
            found = call(backend, op, values.reshape(*shape, 2), ids.reshape(shape), **options)
            for part, flat in zip(leaves(found), leaves(op(values, ids, **options)), strict=True):
                assert_same(home(part).reshape(flat.shape), flat)
