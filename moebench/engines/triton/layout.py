"""The kernel's memory: a stack of runs' weights, padded."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from moebench.model.mixture import Mixture


class Tile(NamedTuple):
    """The sizes that the kernel is compiled for."""

    hidden: int
    experts: int
    cells: int  # of a row, taken at once


# The first fits in one program's registers; all smaller models take it, and so share its launches
# and its one compilation. The others spill a few registers.
TILES = (Tile(64, 128, 32), Tile(64, 256, 16), Tile(128, 128, 16))


def tile_for(hidden: int, experts: int) -> Tile | None:
    """The least padded size that holds such a model, if any does."""
    return next((t for t in TILES if hidden <= t.hidden and experts <= t.experts), None)


def packed(models: Sequence[Mixture], tile: Tile, device: str) -> list[Tensor]:
    """The models' weights, in the shapes and order of the kernel's first arguments."""
    d, h, n = models[0].gate.in_features, tile.hidden, tile.experts
    shapes = (d, h), (h,), (h, h), (h,), (h, n), (n,), (d, n)
    weights = [
        torch.zeros(len(models), *shape, dtype=torch.float32, device=device) for shape in shapes
    ]
    for parameter, place in _pairs(models, weights):
        place.copy_(parameter)
    return weights


def unpack(weights: Sequence[Tensor], models: Sequence[Mixture]) -> None:
    for parameter, place in _pairs(models, weights):
        parameter.copy_(place)


def _pairs(models: Sequence[Mixture], weights: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """Views of each parameter and of its place in the stack, in the same shape."""
    for run, model in enumerate(models):
        assert model.linear
        one, two, three = model.gate.layer1, model.gate.layer2, model.gate.layer3
        views = one.weight.T, one.bias, two.weight, two.bias, three.weight.T, three.bias
        for view, stack in zip((*views, model.linear.weight.T), weights, strict=True):
            yield view.detach(), stack[run][tuple(map(slice, view.shape))]
