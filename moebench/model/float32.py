"""Plain float32 arithmetic, whatever the calling program has asked of torch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

_LOCK = threading.Lock()
_callers_settings = ExitStack()  # closing it puts them back
_open_blocks = 0


@contextmanager
def full_float32() -> Iterator[None]:
    """No TF32, bfloat16 or autocast, float32 by default, and cuDNN's sums in a fixed order.

    But for autocast, these settings hold for the whole process. So of blocks that nest, or
    overlap in several threads, the last to end hands them back.
    """
    global _open_blocks
    try:
        with _LOCK:
            _open_blocks += 1
            if _open_blocks == 1:
                _take_over()
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        with _LOCK:
            _open_blocks -= 1
            if not _open_blocks:
                _callers_settings.close()


def _take_over() -> None:
    _change(torch.get_default_dtype, torch.set_default_dtype, torch.float32)
    for name, value in {"enabled": True, "benchmark": False, "deterministic": True}.items():
        _change_cudnn(name, value)
    if not hasattr(torch.backends, "fp32_precision"):  # before torch 2.9
        _change(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest")
        _change_cudnn("allow_tf32", False)
        return
    # A precision that is not set reads as its parent's, so the parents are cleared first.
    for backend in ("generic", "cuda", "mkldnn"):
        _change(*_precision(backend, "all"), "none")
    for backend in ("cuda", "mkldnn"):
        _change(*_precision(backend, "matmul"), "ieee")
    # The older switch must agree with those, or torch raises wherever it is read.
    _change(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest")
    _change(*_precision("generic", "all"), "ieee")
    for backend in ("cuda", "mkldnn"):
        for operation in ("conv", "rnn"):
            read, write = _precision(backend, operation)
            if read() != "ieee":  # cuDNN's default follows its parent, and cannot be set again
                _change(read, write, "ieee")


def _change(read: Callable[[], Any], write: Callable[[Any], object], value: Any) -> None:
    _callers_settings.callback(write, read())
    write(value)


def _change_cudnn(name: str, value: bool) -> None:
    cudnn = torch.backends.cudnn
    _change(partial(getattr, cudnn, name), partial(setattr, cudnn, name), value)


def _precision(backend: str, operation: str) -> tuple[Callable[[], str], Callable[[str], object]]:
    """Not through `torch.backends`, where `mkldnn.fp32_precision` reads one and writes another."""
    return (
        partial(torch._C._get_fp32_precision_getter, backend, operation),
        partial(torch._C._set_fp32_precision_setter, backend, operation),
    )
