"""The guided objective.

Expert i stands for class c if the two are equal modulo the lesser of n and K.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from moebench.model.gates import Gate

if TYPE_CHECKING:
    from moebench.model.mixture import Mixture


def guided_objective(mixture: "Mixture", x: Tensor, y: Tensor) -> Tensor:
    """The sum of three terms for each row, under which the gate learns before the experts settle.

    The gate's scores learn to name an expert of the row's class. The gate also minimises the
    mixture's loss, and each expert its log loss on its share of the row.
    """
    scores, shares = _scores_and_shares(mixture.gate, x)
    is_label = y[..., None, None] == torch.arange(mixture.classes, device=y.device)
    is_own = (_stands_for(mixture, y.device) & is_label).any(-1)
    naming = scores.logsumexp(-1) - scores.masked_fill(~is_own, -torch.inf).logsumexp(-1)
    log_right = (mixture.log_beliefs(x) * is_label).sum(-1)
    return naming - (shares * log_right.detach().expm1() + shares.detach() * log_right).sum(-1)


def named_classes(mixture: "Mixture", x: Tensor) -> Tensor:
    """[..., K]: how well the first term is learned. It bypasses g(x), so no figure may show it."""
    scores, logs = mixture.gate.layer3(mixture.gate.network(x)), mixture.log_beliefs(x)
    among_own = logs.masked_fill(~_stands_for(mixture, x.device), -torch.inf).softmax(-1)
    return (scores.softmax(-1)[..., None] * among_own).sum(-2)


def _scores_and_shares(gate: Gate, x: Tensor) -> tuple[Tensor, Tensor]:
    """W3 u + b3 and g(x), from one pass of the network unless the gate has a way of its own."""
    u = gate.network(x)
    has_own_way = type(gate).log_probabilities is not Gate.log_probabilities
    return gate.layer3(u), (gate.log_probabilities(x) if has_own_way else gate.route(u)).exp()


def _stands_for(mixture: "Mixture", device: torch.device) -> Tensor:
    """[n, K]."""
    sizes = mixture.gate.experts, mixture.classes
    experts, classes = (torch.arange(size, device=device) % min(sizes) for size in sizes)
    return experts[:, None] == classes
