"""Users' parts that a recording can stand in for, and some that it cannot."""

import random

import numpy as np
import torch
from torch import nn

from moebench import Gate

CALLS = 0
HISTORY = []


class Box(Gate):
    def ldp_log_probabilities(self, u):
        bounded = (u @ self.layer3.weight.T).tanh()
        return (self.epsilon / 4 * bounded + self.layer3.bias).log_softmax(-1)


class Shifted(Gate):
    """It has a constant in its code, and one that is no buffer."""

    def __init__(self, in_features, experts, hidden):
        super().__init__(in_features, experts, hidden=hidden)
        self.offsets = torch.randn(experts)

    def log_weights(self, u):
        temperature = torch.tensor(1.5).add_(1)
        return self.layer3(u) / temperature + self.offsets


class NoisyBestTwo(Gate):
    def log_weights(self, u):
        scores = self.layer3(u)
        scores = scores + torch.randn_like(scores) if self.training else scores
        return scores.masked_fill(scores < scores.topk(2).values[..., 1:], -torch.inf)


class Crowded(Gate):
    """In training, an expert that the batch favours is held back."""

    def log_weights(self, u):
        scores = self.layer3(u)
        return scores - 3 * scores.softmax(-1).mean(0) if self.training else scores


def normalised(in_features, hidden):
    layers = nn.Linear(in_features, hidden), nn.BatchNorm1d(hidden), nn.Dropout(0.2), nn.Tanh()
    return nn.Sequential(*layers)


def spread(batch):
    return batch.log_gate.exp().std(0).sum()


def orthogonal(batch):
    """Inductor has no code of its own for this."""
    return torch.linalg.svdvals(batch.mixture.gate.layer3.weight).var()


def by_item(batch):
    return spread(batch) * (2 if spread(batch).item() > 0.1 else 1)


def by_numpy(batch):
    return spread(batch) * float(np.mean(batch.y.numpy()))


def by_list(batch):
    return spread(batch) * sum(batch.y.tolist())


def by_mask(batch):
    return batch.log_gate[batch.y == 1].exp().square().sum()


def after_a_while(batch):
    global CALLS
    CALLS += 1
    return spread(batch) * (2 if CALLS > 10**6 else 1)


def logging(batch):
    HISTORY.append(batch.loss.detach())
    return spread(batch)


def by_pythons_draw(batch):
    return spread(batch) * (1 + 1e-9 * random.random())


def by_numpys_draws(batch):
    return spread(batch) * torch.tensor(1 + 1e-12 * np.random.default_rng().random(1)).sum()
