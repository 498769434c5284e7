"""Bad input gets an error that names the cause, on every back end."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparse_lab as sl

from ..support import call
from . import stress

ROOT = Path(__file__).parents[2]
a = np.array
X = sl.from_dense([[1.0, 0, 2], [0, 3, 0]])
HUGE = sl.SparseTensor([[0, 0, 0]], [1.0], (5_000_000,) * 3)
TWO = a([1.0, 2.0])

REFUSED = [
    (sl.segment_sum, TWO, a([0, 5]), 3, ValueError, r"Id 5 at position 1 .* < 3.*drop_invalid"),
    (sl.segment_max, TWO, a([-1, 0]), ValueError, "Id -1 at position 0"),
    (sl.segment_sum, TWO[None], a([[0, 9]]), 3, ValueError, r"Id 9 at position \(0, 1\)"),
    (sl.segment_sum, TWO, a([0, 2**64 - 1], np.uint64), ValueError, "Id 18446744073709551615"),
    (sl.segment_sum, TWO, a([0, 2**63 - 1]), ValueError, "Id 9223372036854775807"),
    (sl.segment_sum, TWO, [0, 2**70], ValueError, "does not fit in 64 bits"),
    (sl.segment_sum, TWO, a([0.0, 1.0]), TypeError, r"integers.*float64.*astype\(int\)"),
    (sl.segment_sum, TWO, a([True, False]), TypeError, "integers.*bool"),
    (sl.segment_sum, TWO, [0, None], TypeError, "position 1 holds None.*dropna"),
    (sl.segment_sum, TWO, a([0, 1, 2]), ValueError, r"shape \(3,\).*\(2,\)"),
    (sl.segment_sum, TWO, a([0, 1]), -1, ValueError, "num_segments.* -1"),
    (sl.segment_sum, TWO, a([0, 1]), 2.0, TypeError, "num_segments must be an integer"),
    (sl.segment_sum, TWO, a([0, 10**12]), ValueError, "over 100 times.*sl.unique"),
    (sl.segment_mean, np.ones((2, 0)), a([0, 10**12]), ValueError, "over 100 times"),
    (sl.segment_sum, X, a([0, 1]), TypeError, "Expected a dense.*to_dense"),
    (sl.segment_max, TWO * 1j, a([0, 1]), TypeError, "real numbers.*complex128"),
    (sl.segment_max, a([1]), [0], {"empty": np.nan}, ValueError, "empty=nan .* int64"),
    (sl.segment_max, a([1]), [0], {"empty": 0.5}, ValueError, "empty=0.5"),
    (sl.segment_max, np.uint8([1]), [0], {"empty": -1}, ValueError, "empty=-1 .* uint8"),
    (sl.segment_max, np.float16([1]), [0], {"empty": 1e9}, ValueError, "float16"),
    (sl.segment_any, TWO, [0, 0], {"empty": 2}, ValueError, "empty=2 .* bool"),
    (sl.gather, TWO, a([2]), ValueError, "Id 2 at position 0 .* < 2"),
    (sl.gather, a(1.0), a([0]), ValueError, "1 or more axes"),
    (sl.gather, np.ones((1, 10**5)), np.zeros(10**5, int), ValueError, "embedding_bag"),
    (sl.scatter, TWO, a([0, 3]), 3, ValueError, "Id 3"),
    (sl.rowwise_segment_sum, a([TWO, TWO]), a([[0, 2], [0, 1]]), 2, ValueError, r"Id 2 .*\(0, 1\)"),
    (sl.ids_from_lengths, a([1, -2]), ValueError, "length -2 at position 1"),
    (sl.ids_from_lengths, a([2**62] * 4), ValueError, "too large"),
    (sl.ids_from_lengths, a([10**12]), ValueError, "over 100 times"),
    (sl.ids_from_offsets, a([0, 3, 2]), ValueError, "position 2 holds 2"),
    (sl.ids_from_offsets, a([1, 3]), ValueError, "start at 0"),
    (sl.ids_from_offsets, a([], int), ValueError, "empty"),
    (sl.deduplicate, TWO, TypeError, "id of each row"),
    (sl.embedding_bag, TWO, a([2]), a([0]), ValueError, "Id 2 at position 0 of ids"),
    (sl.embedding_bag, TWO, a([0]), a([4]), 4, ValueError, "Id 4 at position 0 of bags"),
    (sl.embedding_bag, TWO, a([0]), a([0]), {"weights": TWO}, ValueError, r"weights \(2,\)"),
    (sl.embedding_bag, TWO, [0], [0], {"weights": [1], "combine": "max"}, ValueError, "no weights"),
    (sl.embedding_bag, TWO, [0], [0], {"combine": "avg"}, ValueError, "sum, mean, sqrtn, max"),
    (sl.SparseTensor, a([[0], [1]]), a([1.0]), (2,), ValueError, r"2 indices.*\(1,\)"),
    (sl.SparseTensor, a([[0, 3]]), a([1.0]), (2, 3), ValueError, r"\(0, 3\) of entry 0.*\(2, 3\)"),
    (sl.SparseTensor, a([[-1]]), a([1.0]), (2,), ValueError, r"\(-1,\) of entry 0"),
    (sl.SparseTensor, a([0, 1]), TWO, (2,), ValueError, r"\(nnz, 1\), but has shape \(2,\)"),
    (sl.SparseTensor, a([[0]]), a([1.0]), (-2,), ValueError, "Size 0 of the shape"),
    (sl.coalesce, sl.SparseTensor([[0], [0]], np.int8([99, 99]), [1]), ValueError, "198.*int8"),
    (sl.reduce_max, TWO, TypeError, "sl.from_dense"),
    (sl.reduce_max, X, 2, ValueError, r"no axis 2 in shape \(2, 3\)"),
    (sl.reduce_max, X, (0, -2), ValueError, "twice"),
    (sl.reduce_max, X, 0.5, TypeError, "axis must be an integer"),
    (sl.reduce_max, HUGE, 0, ValueError, "over 100 times.*reduce_sparse"),
    (sl.reduce_count, HUGE, {"implicit_zeros": True}, ValueError, "does not fit int64"),
    (sl.reduce_sparse, X, "median", ValueError, "no reduction 'median'"),
    (sl.to_dense, HUGE, ValueError, "over 100 times.*Stay sparse"),
    (sl.from_dense, a([1]), 0.5, ValueError, "ignore_value=0.5"),
    (sl.from_ragged, [1, 2], TypeError, "row 0 is 1"),
    (sl.merge, [a([0]), a([1])], [TWO[:1], TWO], 3, ValueError, "Example 1 has 2 values, but 1"),
    (sl.merge, [a([3])], [TWO[:1]], 3, ValueError, "Id 3 at position 0 of coordinates"),
    (sl.bucketize, TWO, [3, 1], ValueError, "must increase.* position 1"),
    (sl.retain, X, a([True]), ValueError, r"3 entries.*\(1,\)"),
    (sl.retain, X, a([0, 1, 2]), TypeError, "bools"),
    (sl.fill_empty_rows, sl.empty((10**12, 2)), 0, ValueError, "over 100 times"),
    (sl.fill_empty_rows, sl.empty((2, 0)), 0, ValueError, "no cell to fill"),
    (sl.put, TWO, X, ValueError, r"\(2,\).*\(2, 3\)"),
    (sl.transpose, X, (0,), ValueError, "each axis"),
    (sl.reshape, X, (4, -1), ValueError, r"6 cells.*\(4, -1\)"),
    (sl.reshape, X, (-1, -1), ValueError, "Only one"),
    (sl.reshape, HUGE, -1, ValueError, r"2\*\*63"),
    (sl.concat, [X, sl.transpose(X)], 0, ValueError, r"\(2, 3\) and \(3, 2\)"),
    (sl.concat, [], 0, ValueError, "one or more"),
    (sl.add, X, sl.transpose(X), ValueError, r"\(2, 3\) and \(3, 2\)"),
    (sl.matmul, X, TWO, ValueError, r"\(2, 3\) and \(2,\)"),
    (sl.matmul, sl.empty((10**12, 2)), TWO, ValueError, "over 100 times"),
    (sl.top_k, TWO, 3, ValueError, r"k=3.*\(2,\)"),
    (sl.random.dropout, X, 1.5, ValueError, "rate must be between 0 and 1"),
    (sl.random.normal, (2, 2), np.nan, ValueError, "density"),
    (sl.random.normal, (10**6, 10**6), 0.5, ValueError, "Lower the density"),
    (sl.random.mask, (2, 2), 0.5, [], ValueError, "at least one value"),
    (sl.safe_divide, TWO, np.ones(3), ValueError, r"\(2,\) and \(3,\) do not broadcast"),
    (sl.greater, np.ones((10**6, 1)), np.ones(10**6), ValueError, "over 100 times"),
    (sl.where, TWO, 1, 0, TypeError, "condition must hold bools"),
    (sl.assert_greater, a([[3, 1]]), 2, ValueError, r"position \(0, 1\) a is 1 and b is 2"),
]


@pytest.mark.parametrize("refused", REFUSED, ids=lambda r: f"{r[0].__name__}-{r[-1][:24]}")
def test_is_refused(refused, backend):
    fn, *args, error, message = refused
    kwargs = args.pop() if isinstance(args[-1], dict) else {}
    with pytest.raises(error, match=message):
        call(backend, fn, *args, **kwargs)


def test_missing_keys_are_not_taken_for_strings():
    with pytest.raises(TypeError, match="position 1 holds nan.*dropna"):
        sl.unique(["a", np.nan])
    with pytest.raises(TypeError, match="sl.unique"):
        sl.segment_sum([1], ["a"])


def test_a_mask_is_not_lost():
    with pytest.raises(TypeError, match="filled"):
        sl.segment_sum(np.ma.masked_equal([1, 2], 2), [0, 0])


def test_two_devices_do_not_mix():
    tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
    with pytest.raises(TypeError, match="'tensorflow' and 'cuda-sim'"):
        sl.segment_sum(tf.ones(2), sl.to([0, 1], "cuda-sim"))
    with pytest.raises(ValueError, match="no back end 'gpu'.*cuda-sim"):
        sl.to([0], "gpu")


def test_the_size_limit_is_one_setting(monkeypatch):
    monkeypatch.setattr(sl.settings, "max_result_bytes", 1000)
    with pytest.raises(ValueError, match="max_result_bytes"):
        sl.segment_sum([1.0], [0], 1000)
    assert len(sl.segment_sum(np.ones(100), np.zeros(100, int), 1000)) == 1000


def test_no_spoiled_argument_crashes_hangs_or_gets_an_obscure_error(backend):
    command = [sys.executable, "-m", stress.__name__, backend]
    *faults, summary = subprocess.check_output(command, text=True, cwd=ROOT).splitlines()
    assert faults == []
    assert int(summary.split()[0]) > 3000
