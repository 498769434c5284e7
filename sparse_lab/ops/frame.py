"""The decorators that every op wears."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..backends import backend_of
from ..backends.base import OutOfRange
from ..backends.call import Call, running
from .tensor import SparseTensor

P = ParamSpec("P")
R = TypeVar("R")
_SHORTCUTS: dict[Any, Callable[..., Any]] = {}


def op(body: Callable[P, R]) -> Callable[P, R]:
    """Make `body` an op: quiet about infinities, and returning its back end's sparse type."""

    @functools.wraps(body)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return _run(body, _SHORTCUTS.get(run), args, kwargs)

    # Ops never branch on a symbolic tensor, so TensorFlow's AutoGraph can leave them alone.
    vars(run)["autograph_info__"] = None
    return run


OP_CODE = op(lambda: None).__code__
"""What every op runs first, and so what tells an op from other functions."""


@np.errstate(all="ignore")  # infinities and NaN have a defined meaning here
def _run(body: Callable[..., R], shortcut: Any, args: Any, kwargs: Any) -> R:
    try:
        if shortcut and (result := shortcut(*args, **kwargs)) is not None:
            return result
    except (TypeError, OutOfRange):
        pass  # arguments that it does not take, or a bad id, which the op's own checks will name
    outermost, call = running.get() is None, Call()
    token = running.set(call)
    try:
        with call.scopes:
            return _deliver(body(*args, **kwargs), call, outermost)
    finally:
        running.reset(token)


def shortcut_of(
    target: Callable[..., Any], *bound: Any
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let a function try each call of the op `target` first, as `f(*bound, *args, **kwargs)`."""

    def register(shortcut: Callable[P, R]) -> Callable[P, R]:
        _SHORTCUTS[target] = functools.partial(shortcut, *bound)
        return shortcut

    return register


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
