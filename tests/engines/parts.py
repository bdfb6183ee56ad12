"""Users' parts that a recording can stand in for, and some that it cannot."""

import random

import numba  # noqa: F401  a library, with objects that must not be looked into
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


def by_a_list_of_tensors(batch):
    loads = torch.tensor([(batch.log_gate.argmax(-1) == i).float().mean() for i in range(5)])
    return loads @ batch.log_gate.exp().mean(0)


def by_one_hot(batch):
    loads = nn.functional.one_hot(batch.log_gate.argmax(-1), 5).float().mean(0)
    return loads @ batch.log_gate.exp().mean(0)


def almost_never(batch):
    return spread(batch) * (2 if np.random.rand() < 1e-12 else 1)


class Schedule:
    def __init__(self):
        self.state = {"calls": 0}

    def weight(self):
        self.state["calls"] += 1
        return 2 if self.state["calls"] > 10**6 else 1


SCHEDULE = Schedule()


def by_a_schedule(batch):
    return spread(batch) * SCHEDULE.weight()


def profiled(batch):
    with torch.profiler.record_function("mine"):
        return spread(batch)


class Averaging(Gate):
    """It binds its buffer to a new tensor."""

    def __init__(self, in_features, experts, hidden):
        super().__init__(in_features, experts, hidden=hidden)
        self.register_buffer("usual", torch.zeros(experts))

    def log_weights(self, u):
        scores = self.layer3(u)
        if self.training:
            self.remember(0.5 * self.usual + 0.5 * scores.detach().mean(0))
        return scores - self.usual

    def remember(self, usual):
        self.usual = usual


class AveragingByData(Averaging):
    def remember(self, usual):
        self.usual.data = usual


class Hooked(Gate):
    func = "a name that a partial has too"

    def log_weights(self, u):
        scores = self.layer3(u)
        if scores.requires_grad:
            scores.register_hook(lambda gradient: 3 * gradient)
        return scores


class WithLoss(torch.autograd.Function):
    """Adds a loss by way of the gradient, as DeepSeek's code does."""

    @staticmethod
    def forward(context, passed, loss):
        return passed.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient, torch.ones(())


class Auxiliary(Gate):
    def log_weights(self, u):
        scores = self.layer3(u)
        return WithLoss.apply(scores, 10 * scores.softmax(-1).mean(0).square().sum())
