"""NumPy's everyday functions, on tensors."""

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from .. import dtypes
from ..common import Backend
from ..host import host_array
from ..interface import Array, Function, Shape
from .memory import (
    NUMPY_DTYPES,
    TORCH_DTYPES,
    as_tensor,
    device,
    is_inexact,
    kernels,
    on_kernels,
    to_numpy,
)


def by_kernels(name: str, *args: Any, **kwargs: Any) -> Any:
    return on_kernels(functools.partial(getattr(kernels(), name), **kwargs), *args)


def _floats_by(native: Function, name: str, *args: Any, **kwargs: Any) -> Array:
    """Floats need PyTorch's gradients. For the rest it has gaps, and the kernels have none."""
    if any(map(is_inexact, args)):
        return native(*args, **kwargs)
    return by_kernels(name, *args, **kwargs)


def _alike(a: Any, b: Any) -> list[Array]:
    """Two operands as tensors. A Python number takes the other's dtype."""
    like = a if isinstance(a, torch.Tensor) else b
    return [x if isinstance(x, torch.Tensor) else like.new_full((), x) for x in (a, b)]


_SAME_NAME = (
    *("exp", "expm1", "log", "log1p", "sqrt", "floor", "erfc", "isnan", "isinf", "isfinite"),
    *("any", "all", "stack", "concatenate", "broadcast_to"),
)
_FOR_FLOATS = {
    "abs": torch.abs,
    "matmul": torch.matmul,
    "where": torch.where,
    "maximum": lambda a, b: torch.maximum(*_alike(a, b)),
    "minimum": lambda a, b: torch.minimum(*_alike(a, b)),
    "flip": lambda x, axis: torch.flip(x, [axis]),
}
_WITHOUT_GRADIENTS = (
    *("cumsum", "argsort", "nonzero", "searchsorted"),
    *("count", "expand", "unique", "bounds", "is_sorted"),
)
_FUNCTIONS = {
    **{name: getattr(torch, name) for name in _SAME_NAME},
    **{name: functools.partial(_floats_by, native, name) for name, native in _FOR_FLOATS.items()},
    **{name: functools.partial(by_kernels, name) for name in _WITHOUT_GRADIENTS},
    "transpose": lambda x, axes=None: x.permute([*range(x.ndim)][::-1] if axes is None else axes),
    "reshape": torch.reshape,
    "copy": lambda x: x.clone(memory_format=torch.contiguous_format),
    "read_only": torch.clone,
    "stop_gradient": torch.detach,
    "to_numpy": to_numpy,
}


class TorchArrays(Backend):
    def __init__(self) -> None:
        vars(self).update(_FUNCTIONS)

    def asarray(self, x: Any) -> Array:
        if isinstance(x, torch.Tensor):
            if x.layout != torch.strided or x.is_nested:
                raise TypeError(
                    "Expected a dense tensor, but got a sparse or nested one. "
                    "Pass its values, or sl.to_dense(x)."
                )
            return x.to(device.get()) if x.is_cpu and not x.ndim else x
        if isinstance(x, (list, tuple)) and any(isinstance(row, torch.Tensor) for row in x):
            return torch.stack([self.asarray(row) for row in x])
        if (array := host_array(x)).dtype not in TORCH_DTYPES:
            raise TypeError(
                f"PyTorch has no strings or times, but got {array.dtype}. "
                "Number them first with sl.unique."
            )
        # A copy, because PyTorch would not notice a change before the backward pass.
        return as_tensor(array.copy()).to(device.get())

    def dtype(self, x: Array) -> np.dtype:
        if x.dtype not in NUMPY_DTYPES:
            raise TypeError(f"The dtype {x.dtype} is not supported. Convert to a wider one.")
        return NUMPY_DTYPES[x.dtype]

    def shape(self, x: Array, any_rank: bool = False) -> Shape:
        return tuple(x.shape)

    def astype(self, x: Array, dtype: Any) -> Array:
        return self.asarray(x).to(TORCH_DTYPES[np.dtype(dtype)])

    def arange(self, n: int, dtype: Any = np.int64) -> Array:
        return self.astype(torch.arange(n, device=device.get()), dtype)

    def full(self, shape: Sequence[int], value: Any, dtype: Any) -> Array:
        fill = value if isinstance(value, torch.Tensor) else np.array(value, dtype)
        return self.astype(fill, dtype).expand(tuple(shape)).clone()

    def sum(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        if not is_inexact(x):
            return by_kernels("sum", x, axis, keepdims)
        if axis == ():  # which PyTorch takes for all the axes
            return x
        wide = TORCH_DTYPES[dtypes.widest(self.dtype(x))]
        return torch.sum(x, axis, keepdims, dtype=wide).to(x.dtype)

    def random(self, seed: Any) -> Any:
        """With no seed, it follows `torch.manual_seed`."""
        generator = None if seed is None else torch.Generator(device.get()).manual_seed(seed)
        like = {"generator": generator, "dtype": torch.float64, "device": device.get()}
        return SimpleNamespace(
            random=functools.partial(torch.rand, **like),
            standard_normal=functools.partial(torch.randn, **like),
        )
