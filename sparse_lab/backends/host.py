"""Turns what people pass from the host (lists, Series, views) into plain NumPy arrays."""

from typing import Any

import numpy as np


def host_array(x: Any) -> np.ndarray:
    """`x` as an array of numbers, bools or strings. It is not copied if it is one already."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf" and x.dtype.isbuiltin and x.itemsize <= 8:
        return x
    if hasattr(x, "nnz"):
        raise TypeError(
            f"Expected a dense array, but got a sparse tensor of shape {x.shape}. "
            "Pass its .values, or sl.to_dense(x)."
        )
    if hasattr(x, "filled") and np.ma.is_masked(x):
        raise TypeError("A masked array would lose its mask. Pass x.filled(value) instead.")
    try:
        array = np.asarray(x)
    except ValueError as error:
        advice = "For rows of unequal length, use sl.from_ragged."
        raise ValueError(f"This is not an array: {error} {advice}") from None
    # NumPy would quietly turn the NaN of ["a", nan] into the string "nan".
    if array.dtype.kind == "O" or (array.dtype.kind == "U" and not isinstance(x, np.ndarray)):
        array = _from_objects(np.asarray(x, dtype=object))
    if array.dtype.kind not in "biufcUST" or array.dtype.name in ("float128", "complex256"):
        raise TypeError(
            f"The dtype {array.dtype} is not supported. "
            "Convert to bool, integers, floats of up to 64 bits, complex numbers or strings."
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_objects(objects: np.ndarray) -> np.ndarray:
    items = objects.ravel().tolist()
    expected = next((t for t in (str, bytes) if any(isinstance(i, t) for i in items)), None)
    for position, item in enumerate(items):
        if not isinstance(item, expected or (int, float, complex, np.number, np.bool_)):
            raise TypeError(
                f"Expected {'strings' if expected else 'numbers'}, but position {position} holds "
                f"{item!r}. If that marks a missing value, drop or fill it first "
                "(in pandas: dropna or fillna)."
            )
    array = np.array(items, dtype=np.dtypes.StringDType() if expected is str else None)
    if array.dtype.kind == "O":
        raise ValueError(f"{max(items, key=abs)} does not fit in 64 bits.")
    return array.reshape(objects.shape)
