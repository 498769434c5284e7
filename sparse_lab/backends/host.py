"""Turns what people pass from the host (lists, Series, views) into plain NumPy arrays."""

import datetime
import sys
from typing import Any

import numpy as np

from . import dtypes

_PLAIN = {np.dtype(code) for code in "?bBhHiIlLqQefdFD"}
_NUMBERS = (int, float, complex, np.number, np.bool_)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def host_array(x: Any) -> np.ndarray:
    """`x` as an array, with all its digits. It is not copied if it is one already."""
    if type(x) is np.ndarray and x.dtype in _PLAIN:
        return x
    if hasattr(x, "nnz"):
        raise TypeError(
            f"Expected a dense array, but got a sparse tensor of shape {x.shape}. "
            "Pass its .values, or sl.to_dense(x)."
        )
    if "numpy.ma" in sys.modules and _is_masked(x):
        raise TypeError("A masked array would lose its mask. Pass x.filled(value) instead.")
    try:
        array = np.asarray(x)
    except ValueError as error:
        advice = "For rows of unequal length, use sl.from_ragged."
        raise ValueError(f"This is not an array: {error} {advice}") from None
    except TypeError as error:
        if not type(error).__module__.startswith("jax"):
            raise
        raise TypeError(
            "JAX is not a back end: its arrays are read as host data, which jax.grad, jit and vmap "
            "cannot trace. Call sparse_lab outside them, or use TensorFlow or PyTorch."
        ) from None
    if array.dtype.kind == "O" or (array.dtype is not getattr(x, "dtype", 0) and _suspect(array)):
        objects = x.astype(object) if hasattr(x, "astype") else x
        array = _from_objects(np.asarray(objects, dtype=object))
    if array.dtype.kind in "mM" and isinstance(x, (list, tuple)):
        _check_times(x, array)
    if dtypes.family(array.dtype) == "V" or array.dtype.name in ("float128", "complex256"):
        raise TypeError(
            f"The dtype {array.dtype} is not supported. "
            "Convert to bool, integers, floats of up to 64 bits, complex numbers or strings."
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def text_objects(x: Any) -> np.ndarray | None:
    """Python strings in a list, a Series or an array, unconverted. None for anything else."""
    if isinstance(x, list) and x and isinstance(x[0], str):
        return np.fromiter(x, object, len(x))
    holds_objects = getattr(getattr(x, "dtype", None), "kind", "") == "O"
    if not holds_objects or hasattr(x, "filled"):
        return None
    objects = np.asarray(x)
    return objects if objects.size and type(objects.item(0)) is str else None


def _is_masked(x: Any) -> bool:
    if not isinstance(x, (list, tuple)):
        return np.ma.is_masked(x)
    nests = any(issubclass(kind, (list, tuple, np.ma.MaskedArray)) for kind in set(map(type, x)))
    return nests and any(map(_is_masked, x))


def _suspect(array: np.ndarray) -> bool:
    """NumPy turns NaN among strings into "nan", cuts NULs off their ends, and rounds 2**63 + 1."""
    if array.dtype.char in "dD":
        return bool(((abs(array) >= 2**53) & (abs(array) < np.inf)).any())
    return array.dtype.kind in "US"


def _check_times(items: Any, array: np.ndarray) -> None:
    """NumPy gives all times the finest of their units, in which a distant one wraps around."""
    if {getattr(item, "dtype", "") for item in items} == {array.dtype}:
        return
    for given, kept in zip(map(host_array, items), array, strict=True):
        if kept.astype(given.dtype).tobytes() != given.tobytes():
            raise ValueError(
                f"{given} does not fit in {array.dtype}, which another value needs. "
                "Convert all to one unit with astype."
            )


def _from_objects(objects: np.ndarray) -> np.ndarray:
    items = objects.ravel().tolist()
    kinds = set(map(type, items))
    options = {"strings": str, "bytes": bytes, "times": _TIMES}.items()
    found = (pair for pair in options if any(issubclass(kind, pair[1]) for kind in kinds))  # type: ignore[arg-type]
    name, expected = next(found, ("numbers", _NUMBERS))
    if not all(issubclass(kind, expected) for kind in kinds):  # type: ignore[arg-type]
        if not objects.ndim:
            raise TypeError(f"Expected an array, a list or a number, but got {items[0]!r:.60}.")
        position = [isinstance(item, expected) for item in items].index(False)  # type: ignore[arg-type]
        raise TypeError(
            f"Expected {name}, but position {position} holds {items[position]!r}. Drop or fill a "
            "missing value (in pandas: dropna or fillna). Convert anything else with str or float."
        )
    if name == "times" or (name == "bytes" and any(item.endswith(b"\0") for item in items)):
        return objects  # no other dtype keeps a time zone, or a NUL at the end
    if name != "numbers":
        return np.array(items, np.dtypes.StringDType() if expected is str else None).reshape(
            objects.shape
        )
    whole = [int(item) for item in items if isinstance(item, (int, np.integer))]
    unsigned = (
        whole and len(whole) == len(items) and min(whole) >= 0 and 2**63 <= max(whole) < 2**64
    )
    array = np.array(whole, np.uint64) if unsigned else np.array(items)
    lost = [n for n in whole if abs(n) >= 2**64 or (array.dtype.kind in "fc" and float(n) != n)]
    if lost or array.dtype.kind == "O":
        raise ValueError(
            f"{(lost or [min(whole)])[0]} does not fit in 64 bits beside the other values, "
            "without losing digits. If some are missing, drop or fill them. Else convert to float."
        )
    return array.reshape(objects.shape)
