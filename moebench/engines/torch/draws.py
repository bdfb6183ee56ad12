"""Dropout and noise as tensors. They are the hash's draws that the kernels make too."""

import math

import torch
from torch import Tensor

from moebench.engines.shuffle import FIRST_NOISE, MULTIPLIERS, dropout_threshold, scramble

_SIGN = -(2**31)


def threshold_of(dropout: float, device: str) -> Tensor:
    return torch.tensor(dropout_threshold(dropout) + _SIGN, dtype=torch.int32, device=device)


def is_kept(keys: Tensor, columns: Tensor, threshold: Tensor) -> Tensor:
    """`scramble` in 32 bits, whose products wrap round. In 64 it takes a sixth of a step."""
    value = keys.int()[..., None] + columns.int()
    for shift, multiplier in zip((16, 15), MULTIPLIERS, strict=True):
        value = _folded(value, shift) * multiplier
    return _folded(value, 15) ^ _SIGN >= threshold


def _folded(value: Tensor, shift: int) -> Tensor:
    return value ^ ((value >> shift) & (2 ** (32 - shift) - 1))


def normal_draws(keys: Tensor, experts: int) -> Tensor:
    """[..., experts], by Box and Muller's method."""
    salts = FIRST_NOISE + 2 * torch.arange(experts, device=keys.device)
    radius, angle = ((scramble(keys[..., None] + salts + j).double() + 0.5) / 2**32 for j in (0, 1))
    return ((-2 * radius.log()).sqrt() * (math.tau * angle).cos()).float()
