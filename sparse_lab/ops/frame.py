"""The decorators that every op wears."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..backends import backend_of
from ..backends.call import Call, running
from .tensor import SparseTensor

P = ParamSpec("P")
R = TypeVar("R")


def op(body: Callable[P, R]) -> Callable[P, R]:
    """Make `body` an op: quiet about infinities, and returning its back end's sparse type."""

    @functools.wraps(body)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        outermost, call = running.get() is None, Call()
        token = running.set(call)
        try:
            # Infinities and NaN have a defined meaning here, so NumPy need not warn of them.
            with np.errstate(all="ignore"), call.scopes:
                return _deliver(body(*args, **kwargs), call, outermost)
        finally:
            running.reset(token)

    # Ops never branch on a symbolic tensor, so TensorFlow's AutoGraph can leave them alone.
    vars(run).update(is_op=True, autograph_info__=None)
    return run


def _deliver(result: Any, call: Call, outermost: bool) -> Any:
    if type(result) is tuple:
        return tuple(_deliver(part, call, outermost) for part in result)
    if isinstance(result, SparseTensor):
        if call.guards:
            result = result.with_values(_deliver(result.values, call, outermost))
        return backend_of(result.values).export_sparse(result) if outermost else result
    for guard in call.guards:
        result = guard(result)
    return result


def documented(parameters: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Put the description that a family of ops shares where a docstring says `{parameters}`."""

    def fill(function: Callable[P, R]) -> Callable[P, R]:
        text = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = text.replace("{parameters}", textwrap.dedent(parameters).strip())
        return function

    return fill
