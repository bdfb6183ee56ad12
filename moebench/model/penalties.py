"""The usual penalties. Each is a function of a batch with one value, as a user's is."""

import torch
from torch import Tensor

from moebench.model.mixture import Batch

LEAST_ERROR = 1e-6


def balance(batch: Batch) -> Tensor:
    """n Σ_i f_i P_i, which is 1 at an even load: Fedus et al., arXiv:2101.03961."""
    experts = torch.arange(batch.log_gate.shape[-1], device=batch.y.device)
    is_top = (batch.log_gate.argmax(-1, keepdim=True) == experts).to(batch.log_gate.dtype)
    return len(experts) * (batch.mean(is_top) * batch.mean(batch.log_router.exp())).sum()


def entropy(batch: Batch) -> Tensor:
    """Minus the mean entropy of g. A choice of one expert has none, so there it is the router's."""
    logs = batch.log_router if batch.mixture.gate.experts_a_row == 1 else batch.log_gate
    return batch.mean((logs.exp() * logs.clamp_min(-1e4)).sum(-1))  # 0 × −inf would be NaN


def z_loss(batch: Batch) -> Tensor:
    """Zoph et al., arXiv:2202.08906."""
    return batch.mean(batch.scores.logsumexp(-1).square())


def mean_error(batch: Batch) -> Tensor:
    """ln of the squared error of a regression's mean, on which the likelihood spends little."""
    mean = (batch.log_gate.softmax(-1) * batch.means).sum(-1)
    return (batch.mean((mean - batch.y).square()) + LEAST_ERROR).log()
