"""The "cuda" back end: Numba compiles the kernels, and CuPy holds the arrays and launches.

Numba's own launch wraps every array anew, which takes far longer than a small kernel runs.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from types import FunctionType
from typing import Any

import numba.cuda
import numpy as np

from ..cache import KernelCache
from ..interface import Array, Function
from .fused import Fused


class Gpu(Fused):
    name = "cuda"

    def __init__(self) -> None:
        advice = 'The "cuda-sim" back end runs the same kernels with no GPU.'
        try:
            import cupy
        except ImportError as error:
            raise RuntimeError(
                f'The "cuda" back end needs an NVIDIA GPU and `pip install ".[gpu]"`. {advice}'
            ) from error
        try:
            # The processors hold 3, 4, 6 or 8 blocks at a time, and 24 make whole rounds of each.
            self.most_blocks = 24 * cupy.cuda.Device().attributes["MultiProcessorCount"]
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(f'The "cuda" back end found no GPU ({error}). {advice}') from error
        self.lib, self._several = cupy, cupy.cuda.runtime.getDeviceCount() > 1
        super().__init__()

    def asarray(self, x: Any) -> Array:
        if type(x) is self.lib.ndarray:
            return x
        if hasattr(x, "__cuda_array_interface__"):
            return self.lib.asarray(x)  # shares the memory
        if isinstance(x, (list, tuple)) and x and hasattr(x[0], "__cuda_array_interface__"):
            return self.lib.stack([self.asarray(row) for row in x])
        return self.lib.asarray(self.numbers(x))

    def address(self, x: Array) -> int:
        return x.data.ptr

    def erfc(self, x: Array) -> Array:
        from cupyx.scipy.special import erfc

        return erfc(x)

    def launch(self, kernel: Function, blocks: int, *args: Any) -> None:
        ready = [self.lib.asarray(x, order="C") if hasattr(x, "dtype") else x for x in args]
        kinds, words = packed(ready)
        _loaded(self.lib, self.scope(), kernel, kinds)((blocks,), (self.block,), words)

    # CuPy works on the current GPU, so the one that holds the arguments becomes that.

    def run(self, job: Function, args: Any, kwargs: Any, outermost: bool) -> Any:
        found = set(self._devices([*args, *kwargs.values()])) if outermost and self._several else ()
        if len(found) > 1:
            raise TypeError(f"The arguments are on the GPUs {sorted(found)}. Move them to one.")
        return self.compute_for(min(found, default=None), lambda: job(*args, **kwargs))[0]

    def scope(self) -> int:
        return self.lib.cuda.runtime.getDevice()

    def compute_for(self, scope: Any, compute: Callable[[], Any]) -> tuple[Any, bool]:
        if scope is None:
            return compute(), True
        with self.lib.cuda.Device(scope):
            return compute(), True

    def _devices(self, items: Sequence[Any]) -> Iterator[int]:
        for x in items:
            if isinstance(x, (list, tuple)):
                yield from self._devices(x)
            elif getattr(x, "backend", None) == self.name:
                yield getattr(x, "pattern", x)._scope
            elif address := getattr(x, "__cuda_array_interface__", {"data": [0]})["data"][0]:
                yield self.lib.cuda.runtime.pointerGetAttributes(address).device


def packed(args: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """What each argument is, and the 64-bit words that the compiled kernel takes for them.

    Atomics need the result to be a Numba array: two unused words, then its size, the size of an
    item, its address, shape and stride. Every other array is just its address.
    """
    out, *others = args
    words = [0, 0, out.size, out.itemsize, out.data.ptr, out.size, out.itemsize]
    words += [x.data.ptr if hasattr(x, "dtype") else x or 0 for x in others]
    return tuple(getattr(x, "dtype", type(x)) for x in args), tuple(words)


def compiled(kernel: Function, kinds: Sequence[Any], capability: str) -> tuple[str, Any]:
    """The kernel as PTX, and a linker that makes machine code of it.

    The driver could do that too, but refuses PTX from a compiler that is newer than itself.
    """
    from cuda.core import Linker, LinkerOptions, ObjectCode

    plain = {int: numba.int64, type(None): numba.none}
    types = [
        numba.types.CPointer(numba.from_dtype(kind)) if isinstance(kind, np.dtype) else plain[kind]
        for kind in kinds[1:]
    ]
    signature = numba.from_dtype(kinds[0])[::1], *types
    # Told that four blocks at a time will do, the compiler spends registers on overlapping reads.
    target: dict[str, Any] = {"cc": divmod(int(capability), 10), "launch_bounds": (Gpu.block, 4)}
    ptx, _ = numba.cuda.compile_ptx(kernel, signature, **target)
    options = LinkerOptions(arch=f"sm_{capability}", verbose=True)
    return ptx, Linker(ObjectCode.from_ptx(ptx.encode()), options=options)


@functools.cache
def _loaded(cupy: Any, device: int, kernel: Function, kinds: tuple[Any, ...]) -> Any:
    capability, cache = cupy.cuda.Device(device).compute_capability, None
    toolkit = version("numba-cuda"), cupy.cuda.runtime.runtimeGetVersion()
    key = made_of(kernel), kinds, capability, toolkit
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        cache = KernelCache(kernel)
    if not (saved := cache and cache.load(*key)):
        ptx, linker = compiled(kernel, kinds, capability)
        saved = bytes(linker.link("cubin").code), re.findall(r"\.entry ([\w$]+)", ptx)[0]
        if cache:
            cache.save(saved, *key)
    module = cupy.cuda.Module()
    module.load(saved[0])
    return module.get_function(saved[1])


def made_of(x: Any) -> Any:
    """What tells a kernel from the others that the same source makes: the values that it holds."""
    if not isinstance(x, FunctionType):
        return x
    return x.__qualname__, [made_of(cell.cell_contents) for cell in x.__closure__ or ()]
