"""Users' gates without ε, objectives and penalties: sound ones, and ones with a fault."""

import torch
from torch import nn

import moebench


class BestK(moebench.Gate):
    def __init__(self, in_features, experts, hidden, k=2):
        super().__init__(in_features, experts, hidden=hidden)
        self.k = k

    def log_weights(self, u):
        scores = self.layer3(u)
        return scores.masked_fill(scores < scores.topk(self.k).values[..., -1:], -torch.inf)


class Dense(moebench.Gate):
    def log_weights(self, u):
        return self.layer3(u).log_softmax(-1)


class Noisy(moebench.ResponseGate):
    """Its parent has an ε, and it has none."""

    def log_weights(self, u):
        scores = self.layer3(u)
        return scores + torch.randn_like(scores) if self.training else scores


class Hashed(moebench.Gate):
    def log_weights(self, u):
        return nn.functional.one_hot((u[..., 0] > 0).long(), self.experts).to(u).log()


class ByRow(moebench.ResponseGate):
    """It claims an ε, but routes in its own way at any."""

    def log_probabilities(self, x):
        return (x[..., : self.experts] / 100).tanh().log_softmax(-1)


class OneShort(moebench.Gate):
    def log_weights(self, u):
        return self.layer3(u)[..., 1:]


class Nobody(moebench.Gate):
    def log_weights(self, u):
        return self.layer3(u) - torch.inf


def made(in_features, experts, epsilon, hidden):
    return Dense(in_features, experts, epsilon, hidden)


def expected_loss(batch):
    return (batch.log_gate.exp() * batch.loss).sum(-1)


def likelihood(batch, scale=1.0):
    return -scale * (batch.log_gate + batch.log_likelihood).logsumexp(-1)


def branching(batch):
    """The same, in a way that no stack of runs can take."""
    return likelihood(batch) if batch.y.sum().item() >= 0 else None


def a_mean(batch):
    return likelihood(batch).mean()


def a_nan(batch):
    return likelihood(batch) * torch.nan


def a_nan_gradient(batch):
    return (0 * likelihood(batch)).sqrt()


def detached(batch):
    return likelihood(batch).detach()


def entropy(batch):
    """0 × −inf, where an expert is not used."""
    return (batch.log_gate.exp() * batch.log_gate).sum(-1).mean()


def counted(batch):
    return batch.log_gate.argmax(-1).float().mean() + 1


def variance(batch):
    return batch.log_gate.exp().var(0).sum()


def misspelled(batch):
    return batch.log_gates


def no_batch():
    return 0


def balance(batch, weight=1.0):
    load = batch.log_gate.exp().mean(0)
    return weight * len(load) * load.square().sum()


def ridge(batch, weight=1.0):
    return weight * batch.mixture.experts.weight.square().sum()


class OwnKeys(moebench.Gate):
    def __init__(self, in_features, experts, hidden):
        super().__init__(in_features, experts, hidden=hidden)
        self.keys = torch.nn.Parameter(torch.randn(experts, hidden))

    def log_weights(self, u):
        return u @ self.keys.T
