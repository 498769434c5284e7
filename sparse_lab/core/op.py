"""`@op`, which puts the checks and the finishing around an op's idea."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from ..backends import backend_of, get, running
from ..backends.interface import Function
from .docstrings import completed

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Function)


def op(
    frame: Callable[Concatenate[Function, P], R], **settings: Any
) -> Callable[[Function], Callable[P, R]]:
    """Make the decorated function the *body* of an op: the idea alone, on checked arguments.

    `frame(body, ...)` has the parameters that callers see. It checks them, calls the body, and
    finishes the result. The `settings` become attributes of the body, for the frame to read.
    """

    def decorate(body: Function) -> Callable[P, R]:
        # Under the op's name, so that a call with the wrong arguments is reported in that name.
        named = FunctionType(frame.__code__, frame.__globals__, None, frame.__defaults__)
        named.__kwdefaults__, named.__qualname__ = frame.__kwdefaults__, body.__name__
        vars(body).update(settings)
        run: Any = _op(named, body)
        _, *parameters = (signature := inspect.signature(frame)).parameters.values()
        run.__signature__ = signature.replace(parameters=parameters)
        run.__doc__ = completed(body.__doc__, frame.__doc__)
        return run

    return decorate


def recipe(body: Callable[P, R]) -> Callable[P, R]:
    """Make `body` an op that has no frame, because the ops that it calls do its checking."""
    body.__doc__ = completed(body.__doc__)
    return _op(operator.call, body)


def _op(frame: Function, body: Function) -> Any:
    jobs: dict[Any, Function] = {}
    name = body.__name__

    @functools.wraps(body)
    def run(*args: Any, **kwargs: Any) -> Any:
        if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
            from ..backends.pytorch import compiled

            return compiled.call(run, name, args, kwargs)
        chosen = kwargs.get("backend")
        backend = backend_of(*args, *kwargs.values()) if chosen is None else get(chosen)
        if (job := jobs.get(backend)) is None:
            fused = body if frame is operator.call else backend.fused(body)
            if fused is not body:
                fused = functools.update_wrapper(fused, body)
            # Infinities and NaN have a defined meaning here, so NumPy need not warn of them.
            job = jobs[backend] = functools.partial(np.errstate(all="ignore")(frame), fused)
        outermost, token = running.get() is None, running.set(backend)
        try:
            return backend.run(job, args, kwargs, outermost)
        finally:
            running.reset(token)

    # Ops never branch on a symbolic tensor, so TensorFlow's AutoGraph can leave them alone.
    vars(run).update(autograph_info__=None, frame=frame)
    return run


def with_body(original: Any, body: Function) -> Function:
    """The op `original` around another body, which no back end replaces. The tracer needs it."""
    vars(body).update(vars(original.__wrapped__))
    return _op(operator.call, functools.wraps(original)(functools.partial(original.frame, body)))


OP_CODE = recipe(lambda: None).__code__
"""What every op runs first, and so what tells an op from other functions."""


def bookkeeping(helper: F) -> F:
    """Mark a helper that only checks or repacks. `sl.explain` neither opens it nor draws it."""
    vars(helper)["is_bookkeeping"] = True
    return helper
