"""Runs what Inductor has compiled, by its C interface and without Python's lock.

torch's own loader holds that lock through every step, so workers would take turns.
"""

import ctypes
import tempfile
import weakref
import zipfile
from ctypes import c_int32, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from moebench.engines.torch.stand_ins import Steps, Unfit

_CALLING_BACK = b"aoti_torch_proxy_executor_call_function"
_pointer_in = ctypes.PYFUNCTYPE(c_size_t, ctypes.py_object, c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Package:
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            (name,) = [name for name in archive.namelist() if name.endswith(".so")]
            code = Path(archive.extract(name, folder))  # which checks its sum
            self.library, calls_back = ctypes.CDLL(str(code)), _CALLING_BACK in code.read_bytes()
        self.loaded = None
        if calls_back:  # for a rare operation, such as an SVD, which only torch's loader can serve
            from torch._inductor import aoti_load_package  # slow to import

            self.loaded = aoti_load_package(str(path))

    def bound_to(self, arguments: list[Tensor]) -> Steps:
        if self.loaded:
            return partial(_loop_in_python, self.loaded, arguments)
        library, model, outputs = self.library, c_void_p(), c_size_t()
        create = library.AOTInductorModelContainerCreateWithDevice
        if create(ctypes.byref(model), c_size_t(1), b"cpu", None):
            raise Unfit("the compiled code cannot be loaded")
        library.AOTInductorModelContainerGetNumOutputs(model, ctypes.byref(outputs))
        if outputs.value:
            raise Unfit("the compiler cannot change its tensors in place")
        share, run = library.aoti_torch_assign_tensors_out, library.AOTInductorModelContainerRun
        share.argtypes, run.argtypes = [c_size_t] * 2, [c_size_t] * 7
        share.restype = run.restype = c_int32
        capsules = torch._C._aoti.unsafe_alloc_void_ptrs_from_tensors(arguments)
        handles = np.array([_pointer_in(each, None) for each in capsules], np.uintp)

        def steps(count: int) -> None:
            if not _loop(share, run, model.value, handles, count):
                raise Unfit("the compiled code fails")

        weakref.finalize(steps, library.AOTInductorModelContainerDelete, model).atexit = False
        free = torch._C._aoti.alloc_tensors_by_stealing_from_void_ptrs
        weakref.finalize(steps, free, capsules).atexit = False  # a worker may still be running
        return steps


def _loop_in_python(step: Any, arguments: list[Tensor], count: int) -> None:
    for _ in range(count):
        step(*arguments)


@njit(nogil=True)
def _loop(share: Any, run: Any, model: int, handles: np.ndarray, count: int) -> bool:
    """A run takes its tensors' handles for good, so each gets new ones."""
    lent = np.empty_like(handles)
    for _ in range(count):
        for at in range(len(handles)):
            share(handles[at], lent[at:].ctypes.data)
        if run(model, lent.ctypes.data, len(lent), 0, 0, 0, 0):
            return False
    return True
