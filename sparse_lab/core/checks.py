"""Checks of dense arguments. Each returns what it was given, in the form that the ops expect."""

import cmath
import functools
import operator
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..backends import backend_of, common, dtypes, get, xp
from ..backends.interface import Array, Shape, Size
from .limits import check_size
from .op import bookkeeping

NUMBERS, REALS, INTEGERS, KEYS, ANYTHING = "biufc", "biuf", "iu", "biufst", "biufcs"
_WANTED = {
    NUMBERS: "numbers or bools",
    REALS: "real numbers or bools, which have an order",
    INTEGERS: "integers",
    KEYS: "real numbers, bools, strings or times",
    ANYTHING: "numbers, bools or strings",
    "b": "bools",
}
_TO_INTEGERS = {
    "f": " If they are whole numbers, drop any missing ones and convert with .astype(int).",
    "s": " To number strings, use sl.unique.",
}


@bookkeeping
def check_array(x: Any, name: str, families: str = NUMBERS, rank: int = 0) -> Array:
    """`x` on the back end, with a dtype from `families` and at least `rank` axes."""
    array = xp.asarray(x)
    if (dtype := xp.dtype(array)).kind not in families and dtypes.family(dtype) not in families:
        if dtype.kind == "f" and 0 in tuple(array.shape):  # as [] is
            return xp.astype(array, bool if families == "b" else np.int64)
        advice = _TO_INTEGERS.get(dtypes.family(dtype), "") if families == INTEGERS else ""
        raise TypeError(f"{name} must hold {_WANTED[families]}, but its dtype is {dtype}.{advice}")
    if rank and len(xp.shape(array)) < rank:
        raise ValueError(f"{name} needs {rank} or more axes, but has shape {xp.shape(array)}.")
    return array


@bookkeeping
def check_vector(x: Any, name: str, families: str = NUMBERS) -> Array:
    """`x` on the back end, with exactly one axis."""
    array = check_array(x, name, families)
    if len(xp.shape(array)) != 1:
        raise ValueError(f"{name} must have one axis, but has shape {xp.shape(array)}.")
    return array


@bookkeeping
def check_same(first: Shape, second: Shape, message: str, **fields: Any) -> None:
    """Require two shapes to be equal. `message` may show `{first}` and `{second}`."""
    if not xp.in_graph() and first == second:
        return
    flags = [len(first) == len(second), *map(operator.eq, first, second)]
    unknown = [flag for flag in flags if flag is not True]  # a graph leaves some of them open
    equal = all(f is not False for f in unknown) and functools.reduce(operator.and_, unknown, True)
    xp.require(equal, message, first=first, second=second, **fields)


@bookkeeping
def check_count(n: Any, name: str) -> Size:
    """A size as an int, or as an int64 scalar if only a running graph will know it."""
    if type(n) is not int and not isinstance(n, np.integer):
        home = backend_of(n)
        array = home.asarray(n) if isinstance(n, int) or hasattr(n, "dtype") else None
        if array is None or home.dtype(array).kind not in INTEGERS or home.shape(array) != ():
            raise TypeError(f"{name} must be an integer, but is {n!r}.")
        if home.known(array == array) is None:
            n = home.astype(array, np.int64)
            home.require(n >= 0, name + " cannot be negative, but is {n}.", n=n)
            return n
    if not 0 <= int(n) < 2**63:
        raise ValueError(f"{name} must be between 0 and 2**63 - 1, but is {int(n)}.")
    return int(n)


@bookkeeping
def check_seed(seed: Any) -> Any:
    """The back end's generator for `seed`."""
    return xp.random(None if seed is None else check_count(seed, "seed"))


@bookkeeping
def check_shape(shape: Any) -> Shape:
    """A shape as a tuple of sizes."""
    sizes = listed(shape)
    return tuple(check_count(size, f"Size {axis} of the shape") for axis, size in enumerate(sizes))


@bookkeeping
def listed(sizes: Any) -> list[Any]:
    """One number or several, in a sequence or an array, as a list."""
    if not hasattr(sizes, "dtype"):
        return list(sizes) if isinstance(sizes, Iterable) else [sizes]
    array = backend_of(sizes).asarray(sizes)  # `series[0]` would go by label
    shape = array.shape  # a tensor in a graph cannot be iterated
    return [array[i] for i in range(shape[0])] if len(shape) else [sizes]


@bookkeeping
def check_iterable(items: Any, name: str) -> Iterable[Any]:
    if not isinstance(items, Iterable) or getattr(items, "shape", None) == ():
        raise TypeError(f"{name} must be a list or another iterable, but is {items!r}.")
    return items


@bookkeeping
def check_axes(axis: Any, shape: Shape) -> tuple[int, ...]:
    """One axis, several, or all for None, as a tuple without negative numbers."""
    rank = len(shape)
    if type(axis) is int and -rank <= axis < rank:
        return (axis % rank,)
    if axis is None:
        return tuple(range(rank))
    try:
        given = [operator.index(a) for a in listed(axis)]
    except TypeError:
        raise TypeError(f"axis must be an integer or several, but is {axis!r}.") from None
    for a in given:
        if not -rank <= a < rank:
            raise ValueError(
                f"There is no axis {a} in shape {shape}. Its axes are {list(range(rank))}, "
                "or the same counted back from -1."
            )
    axes = tuple(a % rank for a in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis={axis!r} names an axis of shape {shape} twice.")
    return axes


@bookkeeping
def check_scalar(value: Any, dtype: np.dtype, name: str) -> Any:
    """`value` as a Python scalar, provided that `dtype` can hold it."""
    if getattr(value, "requires_grad", False):
        raise TypeError(
            f"{name} is a constant, so it would lose its gradient. "
            "To learn it, put it in afterwards with sl.where. Otherwise pass its .detach()."
        )
    if hasattr(value, "dtype") and value.shape == ():
        value = backend_of(value).to_numpy(value).item()
    family = dtypes.family(dtype)
    if family == "s":
        text = "" if value is None or (isinstance(value, int) and value == 0) else value
        if not isinstance(text, (str, bytes)):
            raise TypeError(f"The values are strings, so {name} must be one, but it is {value!r}.")
        if (encoded := text.encode() if isinstance(text, str) else text).endswith(b"\0"):
            raise ValueError(f"{name}={value!r} ends in a NUL, which NumPy would cut off.")
        return encoded if dtype.kind in "SO" else encoded.decode()
    if not isinstance(value, (int, float, complex)):
        raise TypeError(f"{name} must be a single number, but is {value!r}.")
    try:
        with np.errstate(all="ignore"):
            held = np.array(value, dtype).item()
        fits = np.isfinite(held) == np.isfinite(value + 0.0) if family in "fc" else held == value
    except (OverflowError, TypeError, ValueError):
        fits = False
    if not fits:
        raise ValueError(
            f"{name}={value!r} does not fit the dtype {dtype}. "
            "Choose another value, or convert the values to a dtype that holds it."
        )
    return held


@bookkeeping
def check_dtype(dtype: Any) -> np.dtype:
    """A NumPy, TensorFlow or PyTorch dtype as a NumPy one."""
    if type(dtype).__module__ == "torch":
        return get("pytorch").dtype(SimpleNamespace(dtype=dtype))
    dtype = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    if dtypes.family(dtype) != "s":  # in this machine's byte order, or refused
        return get("numpy").asarray(np.empty(0, dtype)).dtype
    return np.dtype(str) if dtype.kind == "O" else dtype


@bookkeeping
def check_operands(families: str = NUMBERS, **operands: Any) -> list[Array]:
    """The operands in the dtype that NumPy would combine them in."""
    arrays = {name: check_array(x, name, families) for name, x in operands.items()}
    # A Python number takes on the dtype of the arrays, so 0.5 does not widen float32.
    plain = {name: x for name, x in operands.items() if type(x) in (bool, int, float, complex)}
    typed = [xp.dtype(x) for name, x in arrays.items() if name not in plain]
    dtype = common_dtype(*typed, *plain.values())
    if not all(_in_range_of(dtype, x) for x in plain.values()):  # as 300 is not in uint8
        dtype = common_dtype(*map(xp.dtype, arrays.values()))
    return [xp.astype(x, dtype) for x in arrays.values()]


@bookkeeping
def check_comparable(a: Any, b: Any, families: str = REALS) -> list[Array]:
    """Operands of one dtype that compare as `a` and `b` do, and that every back end can order."""
    check_broadcast(*(both := check_operands(families, a=a, b=b)))
    if xp.dtype(both[0]).kind == "f":
        given = [xp.asarray(a), xp.asarray(b)]
        if {xp.dtype(x).kind for x in given} == {"i", "u"}:
            # No integer dtype holds both uint64 and int64, and float64 rounds. Its signs are exact.
            negative = (both[0] < 0) | (both[1] < 0)
            both = [
                xp.where(negative, xp.astype(x >= 0, np.uint64), xp.astype(exact, np.uint64))
                for x, exact in zip(both, given, strict=True)
            ]
    if xp.has_gradients and (dtype := xp.dtype(both[0])).kind in "bu":
        return [xp.astype(x, np.int64) + (-(2**63) if dtype == np.uint64 else 0) for x in both]
    return both


def _in_range_of(dtype: np.dtype, number: Any) -> bool:
    """Whether `dtype` holds `number` without wrapping around, overflowing or underflowing."""
    if dtypes.family(dtype) in INTEGERS:
        return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
    held = np.array(number).astype(dtype).item()
    return cmath.isinf(held) == cmath.isinf(number) and (held == 0) == (number == 0)


@bookkeeping
def common_dtype(*parts: Any) -> np.dtype:
    """NumPy's `result_type` of dtypes and Python numbers, which never mixes in strings."""
    typed = [part for part in parts if isinstance(part, np.dtype)]
    families = {dtypes.family(dtype) for dtype in typed}
    if "s" in families and (len(families) > 1 or len(typed) < len(parts)):
        raise TypeError(f"Strings and numbers do not mix, but got {', '.join(map(str, parts))}.")
    if len(set(typed)) == 1 and families == {"f"} and complex not in map(type, parts):
        return typed[0]
    return np.result_type(*parts)


per_row = bookkeeping(common.per_row)


@bookkeeping
def check_broadcast(*arrays: Array) -> None:
    """Require the arrays to broadcast. Sizes that a graph does not know yet are left to it."""
    shapes = [xp.shape(x, any_rank=True) for x in arrays]
    if not all(isinstance(s, tuple) and all(isinstance(n, int) for n in s) for s in shapes):
        return
    instead = "Check the axes, or gather only the pairs that you need."
    check_size(broadcast_shape(*shapes), xp.dtype(arrays[0]), instead, *arrays)


@bookkeeping
def broadcast_shape(*shapes: Shape, what: str = "The shapes") -> Shape:
    """The shape that these broadcast to. A size that a graph does not know yet is not 1."""
    common: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(common) - len(shape)):
            if size is common[axis] or is_one(size):
                continue
            if is_one(common[axis]):
                common[axis] = size
            elif (size == common[axis]) is not True:
                fields = {f"shape{i}": shape for i, shape in enumerate(shapes)}
                names = " and ".join(f"{{{name}}}" for name in fields)
                rule = "Counted from the last axis, sizes must be equal or 1."
                message = f"{what} {names} do not broadcast. {rule}"
                check_same((size,), (common[axis],), message, **fields)
    return tuple(common)


@bookkeeping
def is_one(*sizes: Size) -> bool:
    """Whether one of the sizes is known to be 1, so that its axis broadcasts."""
    return 1 in [size for size in sizes if type(size) is int]
