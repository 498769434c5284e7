"""Refuses a result that would swamp the machine, before any of it is allocated."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.base import Array, Backend, Shape


@dataclass(slots=True)
class Settings:
    """The library's one setting, as `sl.settings`.

    Attributes
    ----------
    max_result_bytes : int
        A larger result is refused if it is also over 100 times the size of its inputs.

    Examples
    --------
    >>> sl.settings.max_result_bytes == 2**30
    True
    """

    max_result_bytes: int = 1 << 30


settings = Settings()


def volume(xp: Backend, shape: Shape) -> Any:
    """How many cells a shape has: an exact int or, with unknown sizes, a float64 tensor."""
    if all(isinstance(size, int) for size in shape):
        return math.prod(shape)
    return math.prod(xp.astype(size, np.float64) for size in shape)


def check_size(xp: Backend, shape: Shape, dtype: Any, instead: str, *inputs: Array) -> None:
    """Refuse a huge result of `shape` from small `inputs`, and say what to do `instead`."""
    # An axis of length 0 must not hide the others: arrays of ids along them are still made.
    sizes = tuple(max(size, 1) if isinstance(size, int) else size for size in shape)
    needed = volume(xp, sizes) * np.dtype(dtype).itemsize
    if isinstance(needed, int) and needed <= settings.max_result_bytes:
        return
    given = [volume(xp, xp.shape(x)) * xp.dtype(x).itemsize for x in inputs]
    allowed = sum(size * 100.0 for size in given)
    xp.require(
        (needed * 1.0 <= float(settings.max_result_bytes)) | (needed * 1.0 <= allowed),
        "A result of shape {shape} would take {needed} bytes, over 100 times its inputs. "
        "{instead} If you do want it, raise sl.settings.max_result_bytes.",
        shape=shape,
        needed=needed,
        instead=instead,
    )
