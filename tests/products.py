"""Products with their gradients on both frameworks. As a program, it prints their peak memory."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab.ops import products

from .benchmarks.measure import peak_megabytes


def cells(rng, nnz, shape):
    """In any order, and with repeats."""
    return np.stack([rng.integers(0, size, nnz) for size in shape], axis=1)


def sparse_times_sparse(n):
    """A function of two arrays, and those, for matrices of n × n at 15% density."""
    rng, nnz = np.random.default_rng(0), n * n * 15 // 100
    of_a, of_b = cells(rng, nnz, (n, n)), cells(rng, nnz, (n, n))

    def multiply(u, v):
        return sl.matmul(sl.SparseTensor(of_a, u, (n, n)), sl.SparseTensor(of_b, v, (n, n)))

    return multiply, rng.random((2, nnz), np.float32)


def sampled(n):
    rng = np.random.default_rng(0)
    pattern = sl.ones(cells(rng, n * n * 15 // 100, (n, n)), (n, n))
    return lambda a, b: sl.sampled_matmul(a, b, pattern), rng.random((2, n, n), np.float32)


def both_passes(route, multiply, data):
    if route == "pytorch":
        import torch

        data = [torch.tensor(x, requires_grad=True) for x in data]
        return lambda: multiply(*data).sum().backward()
    import tensorflow as tf

    def slopes(*data):
        with tf.GradientTape() as tape:
            tape.watch(data)
            values = multiply(*data).values
        return values, tape.gradient(values, data)

    if route == "graph":
        unknown = [tf.TensorSpec([None] * x.ndim) for x in data]
        slopes = tf.function(slopes, autograph=False).get_concrete_function(*unknown)
    return lambda: slopes(*map(tf.constant, data))


def peaks(*routes):
    """The megabytes of each job, in a process that has no freed memory to use again."""
    if np.isnan(peak_megabytes(lambda: None)):
        pytest.skip("peak memory is read from Linux, with glibc")
    command = [sys.executable, "-m", __name__, *routes]
    plain = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}  # whose allocator gives nothing back
    return json.loads(subprocess.check_output(command, env=plain))


if __name__ == "__main__":
    products.MOST_PAIRS, found = 1 << 15, {}
    for route in sys.argv[1:]:
        for job in (sparse_times_sparse, sampled):
            call = both_passes(route, *job(300))
            call()  # which loads the kernels, or optimises the graph
            found[f"{job.__name__} {route}"] = peak_megabytes(call)
    print(json.dumps(found))
