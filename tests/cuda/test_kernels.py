"""The CUDA kernels on simulated devices with whole warps: their results, and what they cost."""

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends, simulator
from sparse_lab.backends.cuda.backend import Cuda
from sparse_lab.backends.cuda.simulated import SimArray
from sparse_lab.course import doctor

from ..support import NUMBERS, assert_same, call
from .devices import LAYOUTS, device, ids_of, name_of, teamwork

WARPS = {"block": 64, "most_blocks": 2, "piece": 8}
NEVER = 10**9


def on_both(fn, *args, **kwargs):
    assert_same(call("cuda-sim", fn, *args, **kwargs), fn(*args, **kwargs), True)


def values_of(shape, dtype="float32"):
    """Their sums and products are exact, in any order."""
    return np.random.default_rng(1).choice([-2, -1, -0.5, 0.5, 1, 2], shape).astype(dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("op", "row", "large", "kernels"),
    [
        (sl.segment_sum, (), NEVER, {"by_ids"}),
        (sl.segment_prod, (2,), NEVER, {"by_ids"}),
        (sl.segment_min, (), NEVER, {"by_ids"}),
        (sl.segment_mean, (3, 3), 0, {"by_offsets"}),
        (sl.segment_softmax, (2,), NEVER, {"by_ids", "each"}),
    ],
)
def test_any_layout_gives_the_cpu_s_results(op, row, large, kernels, layout):
    with device(**WARPS, large=large) as launches:
        on_both(op, values_of((70, *row)), ids_of(layout, 70, 6), 7)
    assert {name_of(launch.kernel) for launch in launches} >= kernels


@pytest.mark.parametrize("row", [(), (3,), (33,)])
@pytest.mark.parametrize("lengths", [[0, 3, 8, 0, 1, 0], [0, 75, 0, 8, 9, 0]])
def test_teams_of_any_shape_take_short_segments_and_split_long_ones(lengths, row):
    segments, values = sl.Segments.from_lengths(lengths), values_of((sum(lengths), *row))
    with device(**WARPS) as launches:
        on_both(sl.segment_sum, values, segments)
        offsets = [launch.args[7] for launch in teamwork(launches)]
        assert len(offsets) == (1 if max(lengths) <= 8 else 3)
        assert max(np.diff(each).max() for each in offsets) <= 8
        if row != (33,) or max(lengths) <= 8:
            on_both(sl.segment_softmax, values, segments)
            assert name_of(launches[-1].kernel) == ("softmax" if len(offsets) == 1 else "each")


@pytest.mark.parametrize("large", [0, NEVER])
@pytest.mark.parametrize("combine", ["sum", "mean", "sqrtn", "max"])
def test_bags_with_padding_among_the_ids_and_the_bags(combine, large):
    words, bags = ids_of("shuffled", 24, 7) - 1, ids_of("skewed", 24, 6)[::-1] - 1
    weights = None if combine == "max" else values_of(24)
    with device(block=8, piece=4, large=large):
        options = {"weights": weights, "combine": combine, "drop_invalid": True}
        on_both(sl.embedding_bag, values_of((5, 8)), words, bags, 4, **options)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_the_ends_of_every_dtype_survive_both_kernels(dtype):
    kind = np.dtype(dtype).kind
    if kind in "iu":
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 2 + 1, 1]
    else:
        ends = [-np.inf, np.inf, np.nan, -np.nan, -0.0, -2, -3] if kind == "f" else [0, 1, 2]
    pairs = np.array([[a, b] for a in ends for b in ends], dtype).T  # two blocks get one each
    n, ops = pairs.shape[1], [sl.segment_sum, sl.segment_prod, sl.segment_max, sl.segment_min]
    for op in ops[: 2 if kind == "c" else 4]:
        on_both(op, pairs.ravel(), np.tile(np.arange(n), 2), n + 1)
        on_both(op, pairs.T.ravel(), sl.Segments.from_lengths([2] * n + [0]))


@pytest.mark.parametrize("segments", [np.zeros(33, int), sl.Segments.from_lengths([33])])
@pytest.mark.parametrize(("dtype", "big"), [("float32", 2**24), ("float16", 2**11)])
def test_a_sum_is_rounded_once(segments, dtype, big):
    values = np.array([big, *[0.125] * 32], dtype)
    with device(piece=4):
        assert_same(call("cuda-sim", sl.segment_sum, values, segments), [big + 4], tolerance=1e-9)


@pytest.mark.parametrize("segments", [np.array([0, 0, 1]), sl.Segments.from_lengths([2, 1])])
def test_bfloat16_is_read_like_any_other_half(segments):
    dtype = pytest.importorskip("ml_dtypes", reason="bfloat16 comes with TensorFlow").bfloat16
    values = np.array([1.5, -2, 3], dtype)
    for op in (sl.segment_sum, sl.segment_max, sl.segment_mean):
        found = call("cuda-sim", op, values, segments).get()
        assert found.dtype == dtype
        assert found.tolist() == op(values, segments).tolist()


@pytest.mark.parametrize("large", [0, NEVER])
@pytest.mark.parametrize("bad", [-1, 3, 2**40])
def test_a_bad_id_is_named_and_touches_no_memory(bad, large):
    table, good, wrong = values_of((3, 8)), np.array([0, 1, 2]), np.array([0, bad, 2])
    for ids, bags, name in (wrong, good, "ids"), (good, wrong, "bags"):
        with device(large=large), pytest.raises(ValueError, match=f"{bad} at position 1 of {name}"):
            call("cuda-sim", sl.embedding_bag, table, ids, bags, 3)


# What they cost.


def counted(launch, arrays):
    return simulator.count(simulator.launch(*launch), arrays)


@pytest.mark.parametrize("n", [3, 20, 150, 500])
@pytest.mark.parametrize("keep", [False, True])
def test_a_sorted_sum_reads_its_input_once(keep, n):
    values, ids = values_of(1024), ids_of("sorted", 1024, n).astype(np.int32)
    large = 0 if keep else NEVER
    with device(block=Cuda.block, most_blocks=2, piece=512, large=large) as launches:
        on_both(sl.segment_sum, values, sl.Segments(ids, n) if keep else ids, n)
    (launch,) = teamwork(launches)
    assert name_of(launch.kernel) == ("by_tiles" if keep else "by_ids")
    occupied = sum(x.nbytes for x in launch.args[1:] if isinstance(x, np.ndarray)) / 32
    assert values.nbytes / 32 <= counted(launch, None).sectors_read <= 1.1 * occupied


def test_tiles_of_a_narrow_dtype_start_with_a_sector_too():
    segments = sl.Segments.from_lengths([41] * 64)  # the second block starts within a sector
    with device(block=128, most_blocks=2, piece=512) as launches:
        on_both(sl.segment_sum, values_of(segments.size, "int8"), segments)
    assert counted(*teamwork(launches), ["table"]).sectors_read <= 1.2 * segments.size / 32


def test_a_common_id_gets_few_atomics():
    ids = ids_of("skewed", 4096, 10**5)
    with device(block=Cuda.block, most_blocks=2) as launches:
        on_both(sl.segment_sum, values_of(4096), ids)
    (launch,) = teamwork(launches)
    assert 0 < counted(launch, ["totals"]).hottest_address <= np.bincount(ids).max() / 20


@pytest.fixture
def reads(monkeypatch):
    found = []
    for name in ("get", "__bool__", "__int__"):
        real = getattr(SimArray, name)
        monkeypatch.setattr(SimArray, name, lambda x, real=real: found.append(x) or real(x))
    return found


@pytest.mark.parametrize("large", [0, NEVER])
@pytest.mark.parametrize("width", [1, 8])
def test_a_few_plain_ids_take_one_read_back_and_kept_ones_none(large, width, reads, monkeypatch):
    monkeypatch.setattr(backends.get("cuda-sim"), "large", large)
    values, ids = sl.to(np.ones((2, width)), "cuda-sim"), sl.to([1, 0], "cuda-sim")

    def calls(ids):
        yield sl.segment_sum(values, ids, 2)
        yield sl.segment_max(values, ids, 2)
        yield sl.embedding_bag(values, ids, ids, 2)

    counts = [len(reads) for _ in calls(ids)]
    assert counts == [1, 2, 3] or large != NEVER
    list(calls(segments := sl.Segments(ids, 2)))
    reads.clear()
    list(calls(segments))
    assert reads == []


# The simulated device.


def test_with_no_gpu_nothing_falls_back_in_silence():
    try:
        x = sl.to([1.0], "cuda")
    except RuntimeError as error:
        assert "cuda-sim" in str(error)
    else:
        assert hasattr(x, "__cuda_array_interface__")


def test_the_simulator_is_as_strict_as_a_gpu():
    x = sl.to([1.0, 2.0], "cuda-sim")
    with pytest.raises(TypeError, match="Fetch it"):
        np.asarray(x)
    with pytest.raises(TypeError, match="A host array met a device array"):
        x + np.ones(2)


def test_writing_to_the_indices_changes_nothing():
    x = sl.to(sl.from_dense([[5, 0], [0, 0]]), "cuda-sim")
    x.indices[0] = 1
    assert_same(x.indices, [[0, 0]])
    assert_same(sl.reduce_sum(x, 1), [5, 0])


def test_the_doctor_goes_by_what_a_kernel_gives():
    with device() as launches:
        assert doctor.fault("cuda-sim") == ""
    assert launches
    with device(runs=False):
        assert "it gives [0.0, 0.0]" in doctor.fault("cuda-sim")
