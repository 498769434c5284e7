"""CUDA tensors give what CPU tensors give, forward and backward."""

import pytest
import torch

import sparse_lab as sl

from ..support import assert_same, leaves, retyped
from ..table import every_case
from .calls import as_function

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@every_case(lambda example: not example.makes_arrays)
def test_results_stay_on_the_gpu_and_agree_with_the_cpu(example):
    def on(device):
        dtype = "float64" if "float64" in example.dtypes else example.dtypes[0]
        args, kwargs = example.mapped(lambda x: sl.to(retyped(x, dtype), "pytorch").to(device))
        result = example.fn(*args, **kwargs)
        assert all(leaf.device.type == device for leaf in leaves(result))
        return example.summary(result)

    assert_same(on("cuda"), on("cpu"), exact_dtype=True)


@every_case(lambda example: example.gradient)
def test_gradients_agree_with_the_cpu(example):
    def on(device):
        function, data = as_function(example, device=device)
        loss = sum(result.square().sum() for result in function(*data))
        return torch.autograd.grad(loss, data, materialize_grads=True)

    assert_same(on("cuda"), on("cpu"), tolerance=1e-9)


def test_runs_on_pytorchs_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        values = torch.ones(50_000_000, device="cuda", dtype=torch.float64)
        totals = sl.segment_sum(values, torch.zeros_like(values, dtype=torch.int32), 1)
        assert totals.tolist() == [50_000_000]
