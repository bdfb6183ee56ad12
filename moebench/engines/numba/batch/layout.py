"""The batch kernel's memory. A batch passes through it in blocks of rows.

Weights are stored [inputs, outputs], and a block's values [units, rows], so that all but the
products is the same instruction on sixteen rows.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from moebench.engines.numba.simd import WIDE_LANES, aligned_zeros, padded
from moebench.model.argmax import NODES, coarse_rule
from moebench.model.knapsack import Knapsack
from moebench.model.mixture import Mixture

BLOCK = 64  # rows


class Sizes(NamedTuple):
    dense: int  # features that enter through a matrix product
    ramps: int
    sparse: int  # features that enter by their non-zeros
    hidden: int
    experts: int
    classes: int  # none in a regression
    margins: int  # one for each expert or, with more than two classes, for each expert and class
    first_margin: int  # `hidden`, padded: where the margins follow the first layer's units
    outputs: int  # of the first layer, padded


class Weights(NamedTuple):
    """A bias is one row. Also the layout of gradients and moments."""

    first: np.ndarray  # W1 beside the experts; its rows are the dense features, ramps, sparse ones
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray
    w3: np.ndarray
    b3: np.ndarray  # or a knapsack's `share_bias`
    raised: np.ndarray  # its `raised_bias`
    intercepts: np.ndarray  # of a regression's experts, as is the next
    sigmas: np.ndarray  # `sigma_bias`


GATE_PARTS = Weights._fields.index("intercepts")


class Block(NamedTuple):
    """Each is [units, BLOCK], or [BLOCK] if it has one number a row."""

    x: np.ndarray  # the dense features, then the ramps
    first: np.ndarray  # the units after the ReLU, then the margins; later the deltas of both
    u: np.ndarray
    u_delta: np.ndarray
    hidden_delta: np.ndarray
    scores: np.ndarray  # W3 u, later its delta
    odds: np.ndarray  # the gate's softmax, not yet divided by its sum
    naming: np.ndarray  # what `guided`'s first term, or the z-loss, adds to the scores' delta
    losses: np.ndarray  # of each expert; under the likelihood, ln of its probability of the label
    log_weights: np.ndarray  # under the likelihood, before a response gate's floor is added
    log_gate: np.ndarray
    pulls: np.ndarray  # there, the slope of the objective in `log_weights`
    is_kept: np.ndarray  # by a sparse gate
    means: np.ndarray  # of a regression's experts
    sigma_slopes: np.ndarray  # of their losses in `sigma_bias`; later the deltas
    is_label: np.ndarray  # for each class, or the one target; under a knapsack, b or f
    over_norm: np.ndarray  # 1/‖x‖, negated for the first of two classes; 1 in a regression
    shares: np.ndarray  # of the batch's mean; 0 for padding
    keys: np.ndarray  # for dropout
    squares: np.ndarray  # of the features that dropout keeps
    u_shrink: np.ndarray  # the multiple of u that Frobenius' norm takes from its delta
    by_row: np.ndarray  # [BLOCK, outputs] room for a transposed copy
    zeros: np.ndarray  # [outputs]
    floors: np.ndarray  # [experts] a knapsack's π
    loads: np.ndarray  # [experts] the share of the batch whose top expert each is
    sigmas: np.ndarray  # [3, experts] 1/σ, ln σ, and the slope of that in `sigma_bias`
    rule: np.ndarray  # [2, NODES] the quadrature's nodes and weights
    by_node: np.ndarray  # [classes + 1, NODES, lanes] each class's hazards, then the integrand


def sizes_of(model: Mixture, dense: int, ramps: int) -> Sizes:
    """A ranked gate's first stage has no margins, and its second no hidden units."""
    gate, margins = model.gate, 0 if model.expert_weight is None else len(model.expert_weight)
    features = gate.in_features
    start = padded(gate.hidden, WIDE_LANES)
    counts = gate.hidden, gate.experts, model.task.classes, margins
    return Sizes(
        dense, ramps, features - dense, *counts, start, start + padded(margins, WIDE_LANES)
    )


def zero_weights(sizes: Sizes) -> Weights:
    h, n = sizes.first_margin, padded(sizes.experts, WIDE_LANES)
    first = sizes.dense + sizes.ramps + sizes.sparse, sizes.outputs
    shapes = first, (1, h), (h, h), (1, h), (h, n), (1, n), (1, WIDE_LANES)
    of_experts = [(1, 0 if sizes.classes else n)] * 2
    return Weights(*(aligned_zeros(*shape) for shape in (*shapes, *of_experts)))


def new_block(sizes: Sizes) -> Block:
    inputs, h, n = sizes.dense + sizes.ramps, sizes.hidden, sizes.experts
    units = {"x": inputs, "first": sizes.outputs, "is_label": max(1, sizes.classes)}
    units |= dict.fromkeys(("u", "u_delta", "hidden_delta"), h)
    units |= dict.fromkeys(("scores", "odds", "naming", "losses"), n)
    units |= dict.fromkeys(("log_weights", "log_gate", "pulls", "is_kept"), n)
    units |= dict.fromkeys(("means", "sigma_slopes"), 0 if sizes.classes else n)
    return Block(
        **{name: aligned_zeros(padded(count, WIDE_LANES), BLOCK) for name, count in units.items()},
        over_norm=aligned_zeros(BLOCK),
        shares=aligned_zeros(BLOCK),
        keys=np.zeros(BLOCK, np.uint32),
        squares=aligned_zeros(BLOCK),
        u_shrink=aligned_zeros(BLOCK),
        by_row=aligned_zeros(BLOCK, padded(max(sizes.outputs, sizes.dense, n), WIDE_LANES)),
        zeros=aligned_zeros(sizes.outputs),
        floors=aligned_zeros(n),
        loads=aligned_zeros(n),
        sigmas=aligned_zeros(3, n),
        rule=torch.stack(coarse_rule(torch.zeros((), dtype=torch.float32, device="cpu"))).numpy(),
        by_node=aligned_zeros(sizes.classes + 1, NODES, WIDE_LANES),
    )


def copy_weights(
    model: Mixture, weights: Weights, inputs: np.ndarray, ramps: np.ndarray, into_model: bool
) -> None:
    """`inputs` has the feature in each row of `weights.first`, and −1 for each of the `ramps`."""
    gate, start, whole = model.gate, len(weights.w2), slice(None)
    units, is_feature = weights.first[:, : gate.hidden], inputs >= 0
    # A parameter and which of its inputs, then an array and which of its rows.
    parts: list[tuple[Any, ...]] = []
    if (linear := model.expert_weight) is not None:
        margins = weights.first[:, start : start + len(linear)]
        parts.append((linear, inputs[is_feature], margins, is_feature))
    if len(ramps):
        parts.append((gate.network.ramp_weight, ramps, units, ~is_feature))
    if isinstance(gate, Knapsack):
        upper = list(zip(gate.parameters(), (weights.b3, weights.raised), strict=True))
    else:
        parts.append((gate.layer1.weight, inputs[is_feature], units, is_feature))
        layers = gate.layer1.bias, *gate.layer2.parameters(), *gate.layer3.parameters()
        upper = list(zip(layers, weights[1 : GATE_PARTS - 1], strict=True))
    for group in model.gaussian.groups if model.gaussian else ():
        upper += [(group.intercept_bias, weights.intercepts), (group.sigma_bias, weights.sigmas)]
    for parameter, packed in upper:
        rows = parameter.shape[1] if parameter.ndim == 2 else 1
        parts.append((parameter, whole, packed[:rows, : len(parameter)], whole))
    for parameter, theirs, packed, ours in parts:
        view = parameter.detach().numpy().reshape(len(parameter), -1).T
        if into_model:
            view[theirs] = packed[ours]
        else:
            packed[ours] = view[theirs]
