"""Saturated experts make denormal numbers, which many CPUs take slowly."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """For this thread alone."""
    was_flushing = math.ulp(0.0) * 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
