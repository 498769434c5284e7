"""The "cuda-sim" back end: the CUDA kernels, run on the CPU by `sparse_lab.simulator`.

Its arrays are as strict as CuPy's. They do not mix with host arrays, and do not turn into one
unasked, so a forgotten transfer fails here as it would on a GPU.
"""

from typing import Any

import numpy as np

from ... import simulator
from ..interface import Array, Function
from .fused import Fused


class SimArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A host array that pretends to be in GPU memory. `sl.to(x, "numpy")` brings it home."""

    backend = "cuda-sim"

    def __init__(self, memory: Any) -> None:
        self._memory = np.asarray(memory)

    def get(self) -> np.ndarray:
        return self._memory.copy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError('This array is on the simulated GPU. Fetch it with sl.to(x, "numpy").')

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _on_device(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _on_device(function)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._memory, name)
        return _on_device(found) if callable(found) else _marked(found)

    def __getitem__(self, key: Any) -> Any:
        return _on_device(self._memory.__getitem__)(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _on_device(self._memory.__setitem__)(key, value)

    def __len__(self) -> int:
        return len(self._memory)

    def __bool__(self) -> bool:
        return bool(self._memory)

    def __int__(self) -> int:
        return int(self._memory)

    def __float__(self) -> float:
        return float(self._memory)

    def __repr__(self) -> str:
        text = np.array2string(self._memory, separator=", ", prefix="SimArray(")
        return f"SimArray({text}, dtype={self.dtype})"


def _marked(x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(_marked(item) for item in x)
    return SimArray(x) if isinstance(x, (np.ndarray, np.generic)) else x


def _unmarked(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(_unmarked(item) for item in x)
    if isinstance(x, np.ndarray):
        raise TypeError('A host array met a device array. Move it with sl.to(x, "cuda-sim").')
    return x._memory if isinstance(x, SimArray) else x


def _on_device(function: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        options = {name: _unmarked(value) for name, value in kwargs.items()}
        return _marked(function(*_unmarked(args), **options))

    return call


class _OnDevice:
    """A module or a generator whose functions take and return `SimArray`."""

    def __init__(self, host: Any) -> None:
        self._host = host

    def __getattr__(self, name: str) -> Function:
        return _on_device(getattr(self._host, name))


class Simulator(Fused):
    name = "cuda-sim"
    lib = _OnDevice(np)
    # Every thread costs time here, so the device is tiny, and so is what it calls long or large.
    block, most_blocks, piece, large = 2, 2, 32, 64

    def asarray(self, x: Any) -> Array:
        if isinstance(x, (list, tuple)) and x and isinstance(x[0], SimArray):
            return self.lib.stack([self.asarray(row) for row in x])
        return x if isinstance(x, SimArray) else SimArray(self.numbers(x).copy())

    def address(self, x: Array) -> int:
        return x.ctypes.data

    def random(self, seed: Any) -> Any:
        return _OnDevice(np.random.default_rng(seed))

    def launch(self, kernel: Function, blocks: int, *args: Any) -> None:
        flat = [x.ravel() if isinstance(x, np.ndarray) else x for x in _unmarked(args)]
        simulator.launch(kernel, flat, blocks, self.block)
