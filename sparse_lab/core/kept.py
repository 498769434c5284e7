"""Lets an object work something out when it is first asked, and keep it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import get, running, using, xp


class Keeper:
    """An immutable object on one back end."""

    backend: str
    _scope: Any
    _kept: dict[Any, Any]

    def keep(self, key: Any, compute: Callable[[], Any]) -> Any:
        """What is kept under `key`, or else the result of `compute`, run on that back end."""
        if key in self._kept:
            return self._kept[key]
        with using(backend := get(self.backend)):
            found, lasts = backend.compute_for(self._scope, compute)
        return self._kept.setdefault(key, found) if lasts else found

    def knows(self, key: Any) -> bool:
        return key in self._kept

    def for_pickle(self, name: str) -> Any:
        """A kept array, safe to send to another process.

        PyTorch moves what it sends into shared memory, away from the kernels' view of it. So it
        gets a copy, which must live until that process has started.
        """
        return self.keep((name, "for pickle"), lambda: xp.read_only(getattr(self, name)))


def kept(compute: Callable[[Any], Any]) -> Any:
    """A property of a `Keeper`. Outside the ops nobody can write to it, so it cannot go stale."""
    name = compute.__name__

    def read(self: Keeper) -> Any:
        found: Any = self._kept.get(name)
        if found is None:
            found = self.keep(name, lambda: compute(self))
        if running.get() or not hasattr(found, "dtype"):
            return found
        if isinstance(found.dtype, np.dtype) and found.dtype == np.int32:
            # The kernels save memory with it, but a caller's `rows * width` would overflow.
            found = self.keep((name, "int64"), lambda: found.astype(np.int64))
        return get(self.backend).read_only(found)

    return property(read, doc=compute.__doc__)
