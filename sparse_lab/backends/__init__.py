"""The back ends, and how the arguments of a call choose among them."""

import functools
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import numpy as np

from .common import Backend

_CLASSES = {
    "numpy": ("cpu.backend", "Cpu"),
    "cuda": ("cuda.gpu", "Gpu"),
    "cuda-sim": ("cuda.simulated", "Simulator"),
    "tensorflow": ("tensorflow.backend", "TensorFlow"),
    "pytorch": ("pytorch.backend", "PyTorch"),
}
NAMES = tuple(_CLASSES)
_ON_THE_HOST = {np.ndarray, int, float, bool, str, type(None)}  # these need no closer look

running: ContextVar[Backend | None] = ContextVar("running", default=None)
"""The back end of the op that is running, if one is."""


class _Running:
    def __getattribute__(self, name: str) -> Any:
        return getattr(running.get() or get("numpy"), name)


xp = cast(Backend, _Running())
"""Stands for the running op's back end, so that `xp.exp` is NumPy's or PyTorch's, say."""


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Make `xp` stand for `backend`, in code that no op has called."""
    token = running.set(backend)
    try:
        yield
    finally:
        running.reset(token)


@contextmanager
def using_home_of(*arrays: Any) -> Iterator[Backend]:
    """`using` the back end that `arrays` live on, and their device."""
    with using(backend := backend_of(*arrays)), backend.beside(arrays):
        yield backend


@functools.cache
def get(name: str) -> Backend:
    """The back end called `name`. Its framework is imported now, and not before."""
    if name not in _CLASSES:
        raise ValueError(f"There is no back end {name!r}. Choose from {', '.join(NAMES)}.")
    module, cls = _CLASSES[name]
    return getattr(importlib.import_module(f".{module}", __name__), cls)()


def backend_of(*arrays: Any) -> Backend:
    """The back end that `arrays` live on. Host data may accompany any of them."""
    chosen = "numpy"
    for array in arrays:
        if type(array) in _ON_THE_HOST or (home := _home(array)) in ("numpy", chosen):
            continue
        if chosen != "numpy":
            raise TypeError(
                f"The arguments are on two back ends, {chosen!r} and {home!r}. "
                f"Move them to one, for example with sl.to(x, {chosen!r})."
            )
        chosen = home
    return get(chosen)


def _home(x: Any) -> str:
    if isinstance(x, (list, tuple)):
        # A sample of each kind is enough for rows of plain numbers, which may be millions.
        plain = set(map(type, x)) <= _ON_THE_HOST | {list, tuple}
        return backend_of(*(x[:1] if plain and len(x) > 100 else x)).name
    # Going by the name of the module needs no import of TensorFlow.
    package = type(x).__module__.partition(".")[0]
    if package == "sparse_lab":
        return getattr(x, "backend", "numpy")
    if package == "cupy":
        return "cuda"
    if package in ("tensorflow", "keras") and not hasattr(x, "as_numpy_dtype"):
        return "tensorflow"
    if isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):  # subclasses too
        return "pytorch"
    is_jax = package in ("jax", "jaxlib")  # host data, wherever it lies
    return "cuda" if not is_jax and hasattr(x, "__cuda_array_interface__") else "numpy"
