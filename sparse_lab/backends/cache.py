"""Keeps compiled kernels on disk, safely among any number of processes.

Numba's own cache numbers its files through an index with no lock, so one process can be handed
another's code. Here a file is named by all that it depends on, and appears whole or not at all.
"""

import hashlib
import os
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_SOURCES = sorted(Path(__file__).parent.glob("**/*.py"))
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest(), numba.__version__


class KernelCache(FunctionCache):
    """A cache that cannot be read or written costs a compilation, and nothing else."""

    def load(self, *key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._file(key).read_bytes())
        return None

    def save(self, data: Any, *key: Any) -> None:
        file = self._file(key)
        draft = file.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            try:
                draft.write_bytes(dumps(data))
                os.replace(draft, file)
            finally:
                draft.unlink(missing_ok=True)

    def _file(self, key: Any) -> Path:
        key = _VERSION, self._impl.filename_base, key
        return Path(self.cache_path, hashlib.sha256(repr(key).encode()).hexdigest()[:32] + ".nbc")

    # What Numba calls for a CPU kernel

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        saved = self.load(str(sig), target_context.codegen().magic_tuple())
        return saved and self._impl.rebuild(target_context, saved)

    def save_overload(self, sig: Any, data: Any) -> None:
        self.save(self._impl.reduce(data), str(sig), data.codegen.magic_tuple())
