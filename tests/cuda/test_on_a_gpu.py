"""What only hardware can show: no lost updates under load, and CuPy's conventions."""

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends

from ..support import assert_same, call

ENTRIES = 100_000_000


@pytest.fixture(autouse=True)
def cupy():
    try:
        return backends.get("cuda").lib
    except RuntimeError as error:
        pytest.skip(str(error))


def make_ids(layout, random):
    if layout == "one segment":
        return np.zeros(ENTRIES, np.int32)
    if layout == "power law":
        return (random.zipf(1.3, ENTRIES) % 100_000).astype(np.int32)
    ids = random.integers(0, 100_000, ENTRIES)
    return np.sort(ids) if layout == "sorted" else ids


@pytest.mark.parametrize("layout", ["shuffled", "sorted", "one segment", "power law"])
def test_agrees_with_the_cpu_under_load(layout):
    random = np.random.default_rng(0)
    values, ids = random.standard_normal(ENTRIES, np.float32), make_ids(layout, random)
    for op in (sl.segment_sum, sl.segment_max, sl.segment_argmin, sl.segment_logsumexp):
        assert_same(call("cuda", op, values, ids), op(values, ids), tolerance=1e-5)


def test_runs_on_the_current_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        values = cupy.ones(ENTRIES, np.float32)
        assert_same(sl.segment_sum(values, cupy.zeros(ENTRIES, np.int32)), [ENTRIES])


def test_takes_another_library_s_array_without_a_copy(cupy):
    x = cupy.arange(4.0)

    class Foreign:
        __cuda_array_interface__ = x.__cuda_array_interface__

    assert sl.to(Foreign(), "cuda").data.ptr == x.data.ptr
