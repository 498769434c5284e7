"""Our CPU and CUDA kernels work on a tensor's own memory, and PyTorch takes over their results."""

from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

import ml_dtypes
import numpy as np
import torch

from .. import get, using
from ..common import Backend
from ..interface import Function, Rows

CPU, BFLOAT16 = torch.device("cpu"), np.dtype(ml_dtypes.bfloat16)
_NAMES = [BFLOAT16.name, *(np.dtype(code).name for code in "?bBhHiIqQefdFD")]
TORCH_DTYPES = {np.dtype(name): getattr(torch, name) for name in _NAMES}
NUMPY_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}

device: ContextVar[torch.device] = ContextVar("device", default=CPU)
"""Where the running op's tensors are."""


def kernels() -> Any:
    """The back end whose kernels run on that device."""
    return get("numpy" if device.get().type == "cpu" else "cuda")


def on_kernels(job: Function, *args: Any) -> Any:
    """`job(*args)`, run by that back end. No gradient passes through."""
    backend, place = kernels(), device.get()

    def call() -> Any:
        # On one stream, PyTorch's kernels and ours need not wait for each other.
        stream = None if place.type == "cpu" else torch.cuda.current_stream(place)
        with backend.lib.cuda.Stream.from_external(stream) if stream else nullcontext():
            return as_tensor(job(*map(as_array, args)))

    with using(backend):
        return backend.compute_for(place.index, call)[0]


def as_array(x: Any) -> Any:
    """A view of a tensor for the kernels, or of the tensors in a list, `Rows` or `Segments`."""
    if isinstance(x, torch.Tensor):
        _check_memory(x)
        if x.is_cpu:
            return to_numpy(x)
        x = x.float() if x.dtype == torch.bfloat16 else x  # as the CUDA kernels would read it
        return kernels().lib.from_dlpack(x.detach().resolve_conj().resolve_neg())
    if type(x) is Rows:
        return Rows(*map(as_array, x))
    if type(x) in (tuple, list):
        return type(x)(map(as_array, x))
    return _twin(x) if hasattr(x, "num_segments") else x


def _check_memory(x: torch.Tensor) -> None:
    try:
        x.detach().data_ptr()
        is_plain = not torch.jit.is_tracing()  # a trace would take our results for constants
    except RuntimeError:
        is_plain = False
    if not is_plain:
        raise TypeError(
            "The kernels work on a tensor's memory, where torch.func, torch.jit.trace and "
            "torch.export cannot follow. Use torch.autograd or torch.compile."
        )


def _twin(segments: Any) -> Any:
    """The same segments for the kernels. What they learn, such as the order, is kept with it."""
    name = "offsets" if segments.is_compressed else "unchecked"
    if not segments.knows("twin"):
        known = {name: as_array(getattr(segments, name))}
        if segments.knows("is_sorted"):
            known["is_sorted"] = segments.is_sorted
        ids = known.pop("unchecked", None)
        twin = Backend.group(ids, segments.num_segments, segments.size, **known)
        twin.padded = segments.padded
        segments.keep("twin", lambda: twin)
    twin = segments.keep("twin", None)
    twin.lasting = segments.lasting
    return twin


def to_numpy(x: torch.Tensor) -> np.ndarray:
    if x.dtype == torch.bfloat16:
        return x.detach().resolve_neg().view(torch.int16).numpy(force=True).view(BFLOAT16)
    return x.numpy(force=True)


def as_tensor(x: Any) -> Any:
    """A kernel's result, with its arrays as tensors."""
    if type(x) in (tuple, list):
        return type(x)(map(as_tensor, x))
    if not hasattr(x, "strides"):
        return x
    x = x.copy() if min(x.strides, default=0) < 0 else x
    if not isinstance(x, (np.ndarray, np.generic)):
        return torch.from_dlpack(x)
    if x.dtype == BFLOAT16:
        return as_tensor(x.view(np.int16)).view(torch.bfloat16).detach()
    array = np.require(x, requirements="W")
    return torch.from_numpy(array.view(x.dtype.str))  # of the two names for uint64, it knows one


def is_inexact(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


class UnsignedOperators(torch.overrides.TorchFunctionMode):
    """PyTorch has no `<` or `+` for uint16, uint32 and uint64. So NumPy or CuPy steps in."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return func(*args, **kwargs or {})
        except NotImplementedError:
            if not hasattr(np.ndarray, name := f"__{func.__name__.strip('_')}__"):
                raise
            return on_kernels(lambda x, *others: getattr(x, name)(*others), *args)
