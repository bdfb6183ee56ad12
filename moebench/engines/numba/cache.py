"""A check round numba's cache files, which it would trust in any state and never make again."""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.serialize import dumps


class CheckedFiles:
    """A damaged entry counts as absent, so numba compiles the kernel and saves it anew.

    An entry has a checksum, since altered machine code would run, and its key, since numba
    writes the index first and may leave it pointing at an older kernel.
    """

    def __init__(self, files: IndexDataCacheFile) -> None:
        self.files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        try:
            if (entry := self.files.load(key)) is None:
                return None
            checksum, content = entry
            if checksum == hashlib.sha256(content).digest():
                version, its_key, kernel = pickle.loads(content)
                if (version, its_key) == (numba.__version__, key):
                    return kernel
        except Exception:  # a damaged pickle may raise anything
            with suppress(OSError):
                self.flush()  # saving reads the index too
        return None

    def save(self, key: Any, kernel: Any) -> None:
        content = dumps((numba.__version__, key, kernel))
        with suppress(Exception):  # on a full disk, say; the kernel is compiled and can run
            self.files.save(key, (hashlib.sha256(content).digest(), content))
