"""Tells which function is being called: by what it is, never by what the source calls it."""

import functools
import operator
import sys
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from sparse_lab.core.op import OP_CODE
from sparse_lab.core.segments import Segments
from sparse_lab.trace.values import HOMES

HELPER, BOOKKEEPING = "helper", "bookkeeping"
_MODULES = {
    **{name: name for name in ("math", "builtins", "torch", "jax.ops", "jax.nn")},
    **{f"tf{part}": f"tensorflow{part}" for part in ("", ".math", ".sparse", ".nn")},
    "np": "numpy",
    "jnp": "jax.numpy",
}


def is_op(fn: Any) -> bool:
    """Tell whether `fn` is an op or a recipe."""
    return isinstance(fn, FunctionType) and fn.__code__ is OP_CODE


def in_library(fn: Any) -> bool:
    """Tell whether `fn` is one of the ops or recipes, or a helper of theirs."""
    module = getattr(fn, "__module__", None) or ""
    return module.startswith(("sparse_lab.core", "sparse_lab.ops", "sparse_lab.recipes"))


def identify(fn: Any) -> str:
    """Return a function's family and name, or "" for a stranger.

    The library's helpers are only `HELPER` or `BOOKKEEPING`, so that nothing can go by their names.

    Examples
    --------
    >>> [identify(f) for f in (np.add.at, np.exp, np.bincount, np.ones(1).cumsum, zip, identify)]
    ['at.add', 'ufunc.exp', 'np.bincount', 'method.cumsum', 'builtins.zip', '']
    >>> [identify(f) for f in (sl.gather, sl.Segments([0]).sum, sl.to)]
    ['sl.gather', 'Segments.sum', 'bookkeeping']
    """
    if isinstance(fn, np.ufunc):
        return f"ufunc.{fn.__name__}" if fn.signature is None and fn.nout == 1 else ""
    if isinstance(fn, MethodType) and in_library(fn):
        return fn.__qualname__
    if isinstance(fn, FunctionType) and in_library(fn):
        if is_op(fn):
            return f"sl.{fn.__name__}"
        return BOOKKEEPING if hasattr(fn, "is_bookkeeping") else HELPER
    if fn is Segments:
        return "Segments"
    if isinstance(fn, BuiltinFunctionType | MethodType):
        owner, name = type(fn.__self__), getattr(fn, "__name__", "")
        if owner is np.ufunc:
            return f"{name}.{fn.__self__.__name__}"  # type: ignore[attr-defined]
        if owner.__name__ == "_IndexUpdateRef":
            return f"jax.at.{name}"
        if owner is list or issubclass(owner, dict):
            return f"{'list' if owner is list else 'dict'}.{name}"
        foreign = owner.__module__.partition(".")[0] in HOMES and hasattr(fn.__self__, "dtype")
        if foreign or owner is np.ndarray or issubclass(owner, np.generic):
            return f"method.{name.lstrip('_')}"
    loaded = tuple(family for family in _MODULES if _MODULES[family].split(".")[0] in sys.modules)
    return _well_known(loaded).get(id(fn), "")


def module(family: str) -> Any:
    """Return the module of a family of functions, such as "tf.math". It is loaded already."""
    top, _, rest = _MODULES[family].partition(".")
    return operator.attrgetter(rest)(sys.modules[top]) if rest else sys.modules[top]


@functools.cache
def _well_known(families: tuple[str, ...]) -> dict[int, str]:
    """Name the public functions of some modules. Of several names, the function's own wins."""
    names: dict[int, str] = {}
    for family in families:
        for name, member in vars(module(family)).items():
            own = callable(member) and getattr(member, "__name__", None) == name
            if family == "builtins" and getattr(member, "__module__", None) != "builtins":
                continue
            if callable(member) and name[0] != "_" and (own or id(member) not in names):
                names[id(member)] = f"{family}.{name}"
    return names


def works_in_place(callee: str) -> bool:
    """Tell whether a known function writes to its first argument, as ``np.add.at`` does."""
    return callee.startswith("at.") or (callee.endswith("_") and "np." not in callee)  # np.ix_
