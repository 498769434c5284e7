"""What a back end needs to remember until the running op returns."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any


class Call:
    """One call of an op. Only a TensorFlow graph, whose checks run later, adds to it."""

    guards: tuple[Callable[[Any], Any], ...] = ()
    """Applied to each array that the op returns."""
    _scopes: tuple[AbstractContextManager[Any], ...] = ()

    def enter(self, scope: AbstractContextManager[Any]) -> None:
        """Stay in `scope` until the op returns. An `ExitStack` would slow every small call."""
        scope.__enter__()
        self._scopes = (scope, *self._scopes)

    def close(self) -> None:
        for scope in self._scopes:
            scope.__exit__(None, None, None)


running: ContextVar[Call | None] = ContextVar("running", default=None)
