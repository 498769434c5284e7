"""The way from a kernel to a GPU, as far as it goes with none: real compilers, and a mock CuPy."""

import importlib
import inspect
import operator
import os
import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends
from sparse_lab.backends import like_numpy
from sparse_lab.backends.cuda import arrays, backend, formulas, fused, gpu
from sparse_lab.core.segments import trusted_segments

from ..support import NUMBERS, call
from .devices import device, name_of, teamwork

KERNELS = {"by_ids", "by_offsets", "by_tiles", "dots", "softmax"}


def needed(module):
    if os.environ.get("SPARSE_LAB_REQUIRE_PTX"):
        return importlib.import_module(module)
    return pytest.importorskip(module, reason=f"{module} comes with the gpu extra")


@pytest.fixture
def compiler(monkeypatch):
    needed("numba_cuda")
    # A device function asks the driver which GPU to compile for.
    oldest = SimpleNamespace(compute_capability=(7, 5))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: oldest)


def on_gpu(x, address=None):
    """What a launch needs to know of a CuPy array."""
    if not isinstance(x, np.ndarray):
        return x
    data = SimpleNamespace(ptr=address or x.ctypes.data)
    return SimpleNamespace(dtype=x.dtype, size=x.size, itemsize=x.itemsize, data=data)


def launches_for(dtype):
    """Every kernel with every kind of argument, on a device of the real shape."""
    real, ids = np.dtype(dtype).kind != "c", np.array([1, 0] * 20)
    values, table = np.ones(40, dtype), np.ones((40, 96), dtype)
    lengths = sl.Segments.from_lengths([30, 10])
    with device(runs=False, block=256, most_blocks=24, piece=32, large=2000) as launches:
        for op in (sl.segment_sum, sl.segment_prod, *[sl.segment_max, sl.segment_min] * real):
            call("cuda-sim", op, values, ids.astype(np.int32))
            call("cuda-sim", op, values, lengths)
        call("cuda-sim", sl.embedding_bag, values, ids, ids, weights=np.ones(40))
        call("cuda-sim", sl.embedding_bag, table, ids, ids * 0, weights=np.ones(40, np.float32))
        call("cuda-sim", sl.segment_mean, table, ids)
        call("cuda-sim", sl.sampled_matmul, table, table.T, sl.from_dense(np.eye(40)))
        if real:
            call("cuda-sim", sl.segment_softmax, values, ids)
            call("cuda-sim", sl.segment_softmax, values, lengths)
    expected = KERNELS if real else {"by_offsets", "by_tiles"}
    assert {name_of(launch.kernel) for launch in launches} >= expected
    return launches


def formula_launches_for(dtype):
    values, ids = np.arange(40).astype(dtype), np.array([1, 0] * 20)
    table, x = values.reshape(20, 2), sl.from_dense(values.reshape(2, 4, 5))
    ops = [sl.segment_cumsum, sl.segment_var, sl.sort_by_segment]
    real = np.dtype(dtype).kind != "c"
    ops += [sl.segment_argmax, sl.segment_softmax, sl.segment_log_softmax, sl.segment_rank] * real
    with device(large=0) as launches:
        for op in ops:
            call("cuda-sim", op, values, ids.astype(np.int32))
        call("cuda-sim", sl.segment_argmin if real else sl.gather, table, ids[:20])
        call("cuda-sim", sl.embedding_bag, table, ids, np.sort(ids))
        call("cuda-sim", sl.unique, values if real else ids)
        call("cuda-sim", sl.add, x, x)
        if real:
            call("cuda-sim", sl.segment_top_k, values, np.arange(40) % 8, k=2)
        call("cuda-sim", sl.matmul, x[0], x[0].T)
        assert call("cuda-sim", sl.from_dense, values.reshape(2, 4, 5)).indices.size
    return [launch for launch in launches if not teamwork([launch])]


def test_the_launches_that_are_compiled_cover_every_formula():
    made = str([gpu.made_of(launch.kernel) for launch in formula_launches_for("float32")])
    names = re.findall(r"def (\w+)\(i, ", inspect.getsource(formulas))
    assert {name for name in names if f"{name}'" not in made} == {"split", "cell_of"}  # helpers


COMPILED = set()  # dtypes have some launches in common


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_launch_compiles_with_no_spills_and_fits_its_parameters(dtype, compiler):
    for launch in launches_for(dtype) + formula_launches_for(dtype):
        kinds, words = gpu.packed([on_gpu(x) for x in launch.args])
        if (launch.kernel, kinds) in COMPILED:
            continue
        ptx, linker = gpu.compiled(launch.kernel, kinds, "90")
        assert linker.link("cubin").code.startswith(b"\x7fELF")
        local = re.findall(r"(\d+) bytes (?:stack frame|spill)", linker.get_info_log())
        assert set(local) == {"0"}
        assert re.findall(r"\.param \.[a-z](\d+) ", ptx.split(".entry")[1]) == ["64"] * len(words)
        assert all(type(word) is int for word in words)
        if teamwork([launch]):
            assert ("atom." in ptx) == (name_of(launch.kernel) == "by_ids")
        if "add_pairs" in str(gpu.made_of(launch.kernel)):  # which tells 0.0 from -0.0
            assert "fma." not in ptx
        COMPILED.add((launch.kernel, kinds))


def test_the_result_is_packed_as_numba_packs_an_array(compiler, monkeypatch):
    from numba import cuda, float32

    out = SimpleNamespace(size=5, dtype=np.dtype("f4"), ptr=4096, shape=(5,))
    out._layout, words = SimpleNamespace(strides_in_bytes=(4,)), []
    wrapped = SimpleNamespace(to_device=lambda *_: out)
    monkeypatch.setattr(cuda.dispatcher, "wrap_arg", lambda _: wrapped)
    kernel = SimpleNamespace(extensions=[])
    cuda.dispatcher._Kernel._prepare_args(kernel, float32[::1], out, 0, [], words)
    assert gpu.packed([on_gpu(np.zeros(5, "f4"), 4096)])[1] == tuple(words)


@pytest.fixture
def two_gpus(monkeypatch):
    """The back end on a mock CuPy. The thousands of an address are the number of its GPU."""
    current, cupy = [0], mock.MagicMock()

    class Device:
        attributes, compute_capability = {"MultiProcessorCount": 2}, "75"

        def __init__(self, number=0):
            self.number = number

        def __enter__(self):
            current.append(self.number)

        def __exit__(self, *error):
            current.pop()

    cupy.cuda.Device, cupy.asarray, runtime = Device, lambda x, **_: x, cupy.cuda.runtime
    runtime.getDeviceCount, runtime.getDevice = lambda: 2, lambda: current[-1]
    runtime.pointerGetAttributes = lambda address: SimpleNamespace(device=address // 1000)
    with mock.patch.dict("sys.modules", cupy=cupy):
        return gpu.Gpu()


def test_an_op_runs_on_the_gpu_that_holds_its_arguments(two_gpus):
    first, second, empty = (
        SimpleNamespace(__cuda_array_interface__={"data": (at, False)}) for at in (8, 1008, 0)
    )
    with backends.using(two_gpus), two_gpus.lib.cuda.Device(1):
        made_there = trusted_segments(np.zeros(1), 1)

    def where(*args, **kwargs):
        return int(two_gpus.run(lambda *_, **__: two_gpus.scope(), args, kwargs, True))

    assert [where(first), where(second), where([0, 1], x=[empty, second])] == [0, 1, 1]
    assert [where(made_there), where([0, 1])] == [1, 0]
    assert made_there._scope == 1 and not two_gpus.in_graph()
    with pytest.raises(TypeError, match=r"on the GPUs \[0, 1\]"):
        where(first, made_there)


def test_segments_from_the_host_are_moved_once_to_each_gpu(two_gpus):
    segments, copies = sl.Segments([0, 1, 0]), []
    for number in (0, 1, 0):
        with two_gpus.lib.cuda.Device(number):
            copies.append(segments.on(two_gpus))
        values = SimpleNamespace(__cuda_array_interface__={"data": (1000 * number + 8, False)})
        assert two_gpus.run(lambda *_: two_gpus.scope(), (values, copies[-1]), {}, True) == number
    assert copies[0] is copies[2] is not copies[1]


def test_a_kernel_is_loaded_once_for_each_gpu_and_then_only_launched(compiler, two_gpus):
    with device() as launches:
        call("cuda-sim", sl.segment_sum, np.ones(3), np.arange(3))
    kernel, args = launches[0].kernel, [on_gpu(x) for x in launches[0].args]
    for number in (0, 1, 0):
        with two_gpus.lib.cuda.Device(number):
            two_gpus.launch(kernel, 7, *args)
    module = two_gpus.lib.cuda.Module.return_value
    assert module.load.call_count == 2
    assert module.get_function.call_args.args[0].encode() + b"\0" in module.load.call_args.args[0]
    launched = module.get_function.return_value.call_args_list
    assert launched == [mock.call((7,), (256,), gpu.packed(args)[1])] * 3


def test_a_second_process_finds_each_kernel_on_disk(compiler, two_gpus, monkeypatch, tmp_path):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    with device() as launches:
        for op in (sl.segment_max, sl.segment_min):  # one source, and the same arguments
            call("cuda-sim", op, np.ones(3), np.arange(3))

    def loaded():
        gpu._loaded.cache_clear()
        for kernel, args, *_ in launches:
            two_gpus.launch(kernel, 1, *map(on_gpu, args))
        return two_gpus.lib.cuda.Module.return_value.load.call_args_list[-2:]

    first = loaded()
    monkeypatch.setattr(gpu, "compiled", None)
    assert loaded() == first and first[0] != first[1]


def test_cupy_has_every_name_that_the_back_end_uses():
    cupy = needed("cupy")

    modules = like_numpy, arrays, backend, fused, gpu
    source = "".join(inspect.getsource(module) for module in modules)
    used = set(re.findall(r"(?:self\.lib|\bcupy)\.([\w.]*\w)", source))
    assert {"argsort", "cuda.Module"} <= used
    for name in used | set(like_numpy._AS_THEY_ARE):
        operator.attrgetter(name)(cupy)
