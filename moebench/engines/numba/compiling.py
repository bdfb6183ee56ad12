"""What the two kernels share: their argument, and their cache on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.core.registry import cpu_target
from numba.extending import is_jitted

from moebench.core.digests import PACKAGE, digest, python_files
from moebench.engines.numba.cache import CheckedFiles
from moebench.engines.numba.simd import OPTIONS

_SOURCES = (
    "engines/numba",
    "engines/gate_form.py",
    "settings/train.py",
    "engines/shuffle.py",
    "model/argmax.py",
    "model/gates.py",
    "model/gaussian.py",
    "model/knapsack.py",
    "model/objectives.py",
    "model/penalties.py",
)
# numba's cache sees edits to a kernel's own file alone, but is keyed on its closure too.
SOURCE = digest([f.read_text("utf-8") for f in python_files(PACKAGE / name for name in _SOURCES)])


class Epochs(NamedTuple):
    """Consecutive epochs; each array has a row for each."""

    first: int
    keys: np.ndarray
    orders: np.ndarray
    rate_factors: np.ndarray  # [epochs, batches]
    warm: np.ndarray
    progress: np.ndarray


def compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """On its first call, unless it is in the cache."""
    dispatcher = njit(nogil=True, **OPTIONS)(kernel)
    if is_jitted(dispatcher):  # which NUMBA_DISABLE_JIT prevents
        with suppress(RuntimeError):  # there is no folder that numba can write to
            dispatcher.enable_caching()
            dispatcher._cache._cache_file = CheckedFiles(dispatcher._cache._cache_file)
    return dispatcher


def wide_registers() -> int:
    """How many wide vectors the registers hold. That shapes tiles, and changes no sum."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return 32 if "+avx512f" in features else 8
