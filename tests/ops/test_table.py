"""Every op and recipe, on every back end, in every dtype that it takes."""

import numpy as np

import sparse_lab as sl
from sparse_lab import backends

from ..support import assert_on, assert_same, home, leaves, retyped
from ..table import every_case

ALSO_ON_FORMULAS = True


@every_case()
def test_agrees_with_the_oracle(example, backend, monkeypatch):
    for dtype in example.dtypes:
        if dtype == "str" and backend not in ("numpy", "tensorflow"):
            continue
        args, kwargs = example.on(backend, dtype)
        given = [x for x in leaves([args, kwargs]) if hasattr(x, "shape")]
        before = [home(x) for x in given]
        host_args, host_kwargs = example.on("numpy", dtype)
        host_kwargs.pop("backend", None)
        try:
            with monkeypatch.context() as patch:
                forbid_downloads(patch, backend)
                result = example.fn(*args, **kwargs)
            assert_on(result, backend)
            expected = example.oracle(*host_args, **host_kwargs)
            assert_same(example.summary(result), expected, example.exact_dtype)
            assert_same(given, before, exact_dtype=True)
        except Exception as error:
            error.add_note(f"with {dtype} data")
            raise


@every_case(lambda example: not example.fn.__module__.endswith("random"))
def test_int32_gives_what_int64_does(example, backend):
    dtype = "float64" if "float64" in example.dtypes else example.dtypes[0]

    def narrowed(x):
        x = retyped(x, dtype)
        fits = isinstance(x, np.ndarray) and x.dtype == np.int64 and (abs(x) < 2**15).all()
        return sl.to(x.astype(np.int32) if fits else x, backend)

    args, kwargs = example.on(backend, dtype)
    narrow_args, narrow_kwargs = example.mapped(narrowed)
    expected = example.summary(example.fn(*args, **kwargs))
    assert_same(example.summary(example.fn(*narrow_args, **kwargs | narrow_kwargs)), expected)


def forbid_downloads(patch, backend):
    """Let an op read back a flag, a size or the bounds of its ids, and no more."""
    if backend == "numpy":
        return
    xp = backends.get(backend)
    download = xp.to_numpy

    def small_download(x):
        assert np.prod(xp.shape(x)) <= 4, "an op copied an array to the host"
        return download(x)

    patch.setattr(xp, "to_numpy", small_download)
