"""The way to the CUDA kernels, with stand-ins: the simulator for CuPy, CPU tensors for CUDA's.

No GPU takes part.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import torch

import sparse_lab as sl
from sparse_lab import backends
from sparse_lab.backends.cuda.simulated import SimArray
from sparse_lab.backends.pytorch import memory
from sparse_lab.ops import products

from ..support import assert_same
from ..table import every_case
from .calls import as_function

OPS = (sl.gather, sl.segment_max, sl.segment_softmax, sl.embedding_bag, sl.matmul, sl.coalesce)


@every_case(lambda example: example.fn in OPS)
def test_both_passes_run_on_the_cuda_kernels(example, monkeypatch):
    def both_passes():
        function, data = as_function(example)
        (result,) = function(*data)
        return result, torch.autograd.grad(result.square().sum(), data)

    expected, simulator, shared = both_passes(), backends.get("cuda-sim"), []

    def from_dlpack(tensor):
        shared.append(tensor)
        return SimArray(tensor.numpy())

    with monkeypatch.context() as patch:
        patch.setattr(memory, "get", lambda name: simulator)
        patch.setattr(products, "MOST_PAIRS", 5)
        patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        patch.setattr(simulator.lib, "from_dlpack", from_dlpack, raising=False)
        patch.setattr(torch, "from_dlpack", lambda array: torch.from_numpy(array.get()))
        found = both_passes()
    assert shared or example.fn is sl.matmul  # two dense factors go to PyTorch
    assert_same(found, expected, exact_dtype=True)


def test_kernels_run_on_the_tensors_gpu_and_pytorchs_stream(monkeypatch):
    events = []

    @contextmanager
    def from_external(stream):
        events.append(stream)
        yield
        events.append("left")

    gpu = SimpleNamespace(
        lib=SimpleNamespace(
            cuda=SimpleNamespace(Stream=SimpleNamespace(from_external=from_external))
        ),
        compute_for=lambda number, call: (events.append(f"GPU {number}") or call(), True),
    )
    monkeypatch.setattr(memory, "get", {"cuda": gpu}.get)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda place: f"stream of {place}")
    backends.get("pytorch").compute_for(
        torch.device("cuda:1"), lambda: memory.on_kernels(events.append, "job")
    )
    assert events == ["GPU 1", "stream of cuda:1", "job", "left"]
