"""The kernel's memory: weights transposed, rows padded to whole vectors, buffers aligned."""

from typing import NamedTuple

import numpy as np
import torch

from moebench.engines.numba.simd import LANES, aligned_zeros, padded
from moebench.model.argmax import NODES, coarse_rule
from moebench.model.mixture import Mixture

_NEVER_CHOSEN = -1e30  # the bias of a padding expert


class Sizes(NamedTuple):
    features: int
    hidden: int
    experts: int
    classes: int
    margins: int  # one for each expert or, with more than two classes, for each expert and class


class Weights(NamedTuple):
    """Each is [inputs, outputs]; a bias is one row."""

    w1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray
    w3: np.ndarray
    b3: np.ndarray
    experts: np.ndarray


class Scratch(NamedTuple):
    """One example's intermediate values."""

    hidden: np.ndarray  # [h] before the ReLU, later its delta
    active: np.ndarray  # the hidden units that the ReLU lets through
    activations: np.ndarray  # their values
    u: np.ndarray  # [h]
    u_delta: np.ndarray  # [h]
    scaled: np.ndarray  # [h] a layer's inputs times the step
    partial: np.ndarray  # [h, LANES] unfinished dot products
    scores: np.ndarray  # [n] W3 u, after the tanh for `box`
    softmax: np.ndarray  # [n] not yet divided by its sum; later the scores' delta
    margins: np.ndarray  # [margins] later the experts' delta
    densities: np.ndarray  # [margins] the loss's slopes times −√(2π); for two, exp(−margin²/2)
    losses: np.ndarray  # [n]
    floors: np.ndarray  # [n] what `response` gives every expert; 0 for padding
    zeros: np.ndarray  # [margins]
    counting: np.ndarray  # 0, 1, 2, ...
    # For more than two classes:
    classes: int
    rule: np.ndarray  # [2, nodes] the quadrature's nodes and weights
    hazards: np.ndarray  # [classes, nodes] of one expert: exp(−z²/2)/N(z)
    steps: np.ndarray  # [n] each expert's share of the row, times the rate


def zero_weights(sizes: Sizes) -> Weights:
    d, h, n = sizes.features, padded(sizes.hidden, LANES), padded(sizes.experts, LANES)
    shapes = (d, h), (1, h), (h, h), (1, h), (h, n), (1, n), (d, padded(sizes.margins, LANES))
    return Weights(*(aligned_zeros(*shape) for shape in shapes))


def new_scratch(sizes: Sizes, floor: float) -> Scratch:
    h, n = padded(sizes.hidden, LANES), padded(sizes.experts, LANES)
    floats = {
        name: aligned_zeros(h) for name in ("hidden", "activations", "u", "u_delta", "scaled")
    }
    floats |= {
        name: aligned_zeros(n) for name in ("scores", "softmax", "losses", "floors", "steps")
    }
    floats |= {
        name: aligned_zeros(padded(sizes.margins, LANES))
        for name in ("margins", "densities", "zeros")
    }
    floats["floors"][: sizes.experts] = floor
    return Scratch(
        **floats,
        active=np.zeros(h, np.uint32),
        partial=aligned_zeros(h, LANES),
        counting=np.arange(h, dtype=np.uint32),
        classes=sizes.classes,
        rule=torch.stack(coarse_rule(torch.zeros((), dtype=torch.float32, device="cpu"))).numpy(),
        hazards=aligned_zeros(sizes.classes, NODES),
    )


def copy_in(model: Mixture, weights: Weights) -> None:
    weights.b3[:] = _NEVER_CHOSEN
    for parameter, packed in _pairs(model, weights):
        packed[:] = parameter


def copy_out(weights: Weights, model: Mixture) -> None:
    for parameter, packed in _pairs(model, weights):
        parameter[:] = packed


def _pairs(model: Mixture, weights: Weights) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of each parameter and of its place in the kernel's memory, in the same shape."""
    pairs = []
    for parameter, packed in zip(model.parameters(), weights, strict=True):
        view = torch.atleast_2d(parameter.detach()).numpy()
        view = view.T if parameter.ndim == 2 else view
        pairs.append((view, packed[: view.shape[0], : view.shape[1]]))
    return pairs
