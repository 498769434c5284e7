"""A case of the table as a function of its float tensors."""

import numpy as np
import torch

import sparse_lab as sl

from ..support import leaves, retyped


def as_function(example, dtype="float64", fn=None, device="cpu"):
    """The function, which gives the dense forms of all float results, and its arguments."""
    data, random = [], np.random.default_rng(0)

    def is_data(x):
        return x.dtype == np.float64 and getattr(x, "values", x).size

    def collect(x):
        if is_data(x):
            values = getattr(x, "values", x)
            apart = values * random.uniform(0.99, 1, values.shape)  # a tie has no second derivative
            data.append(
                torch.tensor(retyped(np.array(apart), dtype), device=device).requires_grad_()
            )

    def function(*data):
        remaining = iter(data)

        def given(x):
            if not is_data(x):
                return sl.to(x, "pytorch").to(device)
            if isinstance(x, np.ndarray):
                return next(remaining)
            return sl.to(x.with_values(next(remaining)), "pytorch")

        args, kwargs = example.mapped(given)
        results = leaves((fn or example.fn)(*args, **kwargs))
        results = [x.to_dense() for x in results if x.is_floating_point() or x.is_complex()]
        return tuple(torch.where(x.isfinite(), x, 0) for x in results)

    example.mapped(collect)
    return function, data
