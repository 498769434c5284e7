"""The four back ends, and how the arguments of a call choose among them."""

import functools
import importlib
from typing import Any

import numpy as np

from .base import Backend

_CLASSES = {
    "numpy": ("cpu", "Cpu"),
    "cuda": ("cuda", "Gpu"),
    "cuda-sim": ("simulator", "Simulator"),
    "tensorflow": ("tensorflow", "TensorFlow"),
}
NAMES = tuple(_CLASSES)
_ON_THE_HOST = {np.ndarray, int, type(None)}  # the usual cases, which need no closer look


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
        return _home(x[0]) if x else "numpy"
    # Going by the name of the module needs no import of TensorFlow.
    package = type(x).__module__.partition(".")[0]
    if package in ("tensorflow", "keras"):
        return "tensorflow"
    if package == "sparse_lab":
        return getattr(x, "backend", "numpy")
    return "cuda" if hasattr(x, "__cuda_array_interface__") else "numpy"
