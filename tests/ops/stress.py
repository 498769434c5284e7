"""Spoils each argument of each case in many ways, and prints every call that is not met well.

A call is met well if it returns, or if the library itself raises a ValueError or a TypeError.
Run as a module, so that a crash or a memory cap affects this process alone.
"""

import faulthandler
import sys
import traceback
from dataclasses import replace

import numpy as np

import sparse_lab as sl

from .. import recipe_cases
from ..support import each
from ..table import CASES

MEMORY_CAP, SECONDS = 2 << 30, 20


def spoiled(x):
    yield from {"None": None, "text": "3", "a dict": {}, "NaN": np.nan, "absurd": 10**15}.items()
    yield from {"negative": -7, "beyond int64": 10**30, "[]": []}.items()
    if isinstance(x, np.ndarray):
        yield from {"an extra axis": x[..., None], "one short": x[1:], "flat": x.ravel()}.items()
        yield from {
            "a scalar": np.zeros((), x.dtype),
            "empty": x[:0],
            "strings": x.astype(str),
        }.items()
        yield from {"complex": x + 1j, "floats": x + 0.5, "bools": x > 0}.items()
        yield "sparse", sl.from_dense(x)
        if x.dtype.kind == "i":
            yield from {"far ids": x + 2**62, "large ids": x + 10**11, "low ids": x - 2**62}.items()
    if isinstance(x, sl.SparseTensor):
        yield "dense", sl.to_dense(x)
        yield "a huge shape", sl.SparseTensor(x.indices, x.values, (10**12,) * x.ndim)
        yield "an extra axis", sl.reshape(x, (*x.shape, 1))
        yield from {"flat": sl.reshape(x, -1), "no axes": sl.empty(())}.items()
        yield "strings", sl.coalesce(x).with_values(sl.coalesce(x).values.astype(str))
        yield "complex", x.with_values(x.values + 1j)
    if isinstance(x, (list, tuple)):
        yield from {"absurd sizes": (10**12,) * len(x), "one short": x[1:]}.items()
        for how, bad in spoiled(x[0]) if x else ():
            yield f"first item: {how}", [bad, *x[1:]]


def calls(example):
    if "float64" not in example.dtypes:  # or every call would be refused for that alone
        example = replace(example, args=example.on("numpy", "int64")[0])
    for i, given in enumerate(example.args):
        for how, bad in spoiled(given):
            yield (
                f"argument {i}: {how}",
                (*example.args[:i], bad, *example.args[i + 1 :]),
                example.kwargs,
            )
    for name, given in example.kwargs.items():
        for how, bad in spoiled(given):
            yield f"{name}: {how}", example.args, example.kwargs | {name: bad}


def is_clear(error):
    last = traceback.extract_tb(error.__traceback__)[-1]
    if last.filename == recipe_cases.__file__:  # a case's own wrapper, before any library code
        return True
    ours = last.filename.startswith(sl.__path__[0]) and last.line.startswith("raise")
    return ours and type(error) in (ValueError, TypeError)


def main(backend):
    if backend == "numpy" and sys.platform == "linux":  # TensorFlow reserves more than the cap
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    count = 0
    for name, (example, *_) in CASES.items():
        for what, args, kwargs in calls(example):
            count += 1
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            try:
                args, kwargs = each(lambda x: sl.to(x, backend), (args, kwargs))
                example.fn(*args, **kwargs)
            except Exception as error:
                if not is_clear(error):
                    last = traceback.extract_tb(error.__traceback__)[-1]
                    print(f"{name}, {what}: {error!r:.110} in {last.name}")
    faulthandler.cancel_dump_traceback_later()
    print(count, "calls")


if __name__ == "__main__":
    main(sys.argv[1])
